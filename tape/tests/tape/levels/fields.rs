//! Fields over the life of a recording, what loops store, and what they refuse.

use ampi_tape::{Arithmetic, Elementary, ErrorKind, Field, Kernel, Map, Real, Tape, parallel, pause, preaccumulate};

struct Square;

impl Kernel for Square {
    type Input<A: Arithmetic> = [A; 1];
    type Output<A: Arithmetic> = [A; 1];

    fn evaluate<A: Arithmetic>(&self, [x]: [A; 1]) -> [A; 1] {
        [x * x]
    }
}

struct Sum;

impl Kernel for Sum {
    type Input<A: Arithmetic> = ([A; 1], [A; 1]);
    type Output<A: Arithmetic> = [A; 1];

    fn evaluate<A: Arithmetic>(&self, ([x], [y]): Self::Input<A>) -> [A; 1] {
        [x + y]
    }
}

type Column = Field<Real, 1>;

fn squared(field: &Column) -> Column {
    let mut squares = Field::zeros(field.len());
    Square.for_each(field.read(..), squares.write(..)).unwrap();
    squares
}

fn sum_of_squares(field: &Column) -> Real {
    let mut total = Field::zeros(1);
    Square.for_each(field.read(..), total.increment(0)).unwrap();
    total.to_vec()[0][0]
}

fn gradient(tape: &Tape, objective: Real, input: &Column) -> Vec<f64> {
    tape.gradient(objective).unwrap();
    tape.field_adjoint(input).unwrap().concat()
}

#[test]
fn rows_that_are_not_written_keep_their_derivatives() {
    let tape = Tape::new();
    let x = tape.field_input(&[[1.0], [2.0], [3.0], [4.0]]);
    let mut y = x.clone();
    Square.for_each(x.read(0..2), y.write(1..3)).unwrap();
    Square.for_each(Field::constant(&[[5.0]]).read(0), y.increment(3)).unwrap();
    assert_eq!(y.to_vec().concat(), [1.0, 1.0, 4.0, 29.0]);
    assert_eq!(gradient(&tape, sum_of_squares(&y), &x), [6.0, 32.0, 0.0, 58.0]);
}

#[test]
fn a_map_can_write() {
    struct Spread;
    impl Kernel for Spread {
        type Input<A: Arithmetic> = [A; 1];
        type Output<A: Arithmetic> = [[A; 1]; 2];

        fn evaluate<A: Arithmetic>(&self, [x]: [A; 1]) -> [[A; 1]; 2] {
            [[x * 2.0], [A::constant(7.0)]]
        }
    }
    let tape = Tape::new();
    let x = tape.field_input(&[[1.0]; 100]);
    let mut y = x.clone();
    Spread.for_each(x.read(0..40), y.write(&Map::new((0..40).map(|item| [item + 10, 99 - item])))).unwrap();
    let expected = (0..100).map(|row| match row {
        0..10 => 10.0,
        10..40 => 8.0,
        50..60 => 2.0,
        _ => 0.0,
    });
    assert_eq!(gradient(&tape, sum_of_squares(&y), &x), expected.collect::<Vec<_>>());
}

#[test]
fn sweeps_repeat_and_go_range_by_range() {
    let tape = Tape::new();
    let start = tape.position();
    let x = tape.field_input(&[[2.0], [3.0]]);
    let y = squared(&x);
    let middle = tape.position();
    let (first, second) = (sum_of_squares(&y), y.to_vec()[1][0]);

    tape.seed(&first, &1.0).unwrap();
    tape.sweep_between(middle, tape.position()).unwrap();
    assert_eq!(tape.field_adjoint(&x).unwrap(), [[0.0]; 2]);
    tape.sweep_between(start, middle).unwrap();
    assert_eq!(tape.field_adjoint(&x).unwrap(), [[32.0], [108.0]]);

    // What a sweep leaves half-way must not survive clearing.
    tape.clear_adjoints();
    assert_eq!(tape.field_adjoint(&x).unwrap(), [[0.0]; 2]);
    tape.seed(&first, &1.0).unwrap();
    tape.sweep_between(middle, tape.position()).unwrap();
    assert_eq!(gradient(&tape, second, &x), [0.0, 6.0]);

    tape.set_directions(2);
    tape.seed_direction(0, &second, &1.0).unwrap();
    tape.seed_direction(1, &first, &1.0).unwrap();
    tape.sweep().unwrap();
    assert_eq!(
        [0, 1].map(|direction| tape.field_adjoint_direction(direction, &x).unwrap().concat()),
        [[0.0, 6.0], [32.0, 108.0]]
    );
    assert_eq!(tape.field_adjoint_direction(2, &x).unwrap_err().kind(), ErrorKind::InvalidArgument);
    assert_eq!(tape.field_adjoint(&y).unwrap_err().kind(), ErrorKind::NotAnInput);
}

#[test]
fn stale_and_paused_fields_are_constants() {
    let finished = squared(&Tape::new().field_input(&[[2.0]]));
    let tape = Tape::new();
    let x = tape.field_input(&[[3.0]]);
    let before = tape.position();
    let rewound = squared(&x);
    tape.rewind(before).unwrap();
    let paused = {
        let _pause = pause();
        squared(&x)
    };
    assert_eq!(tape.position(), before);
    for (other, expected) in [(&finished, 14.0), (&rewound, 24.0), (&paused, 24.0)] {
        let mut sum = Field::zeros(1);
        Sum.for_each((x.read(..), other.read(..)), sum.write(..)).unwrap();
        assert_eq!(gradient(&tape, sum_of_squares(&sum), &x), [expected]);
    }
    assert_eq!(tape.statistics().stale_uses, 2);
    tape.set_strict(true);
    assert_eq!(tape.gradient(sum_of_squares(&rewound)).unwrap_err().kind(), ErrorKind::StaleValue);
}

#[test]
fn loops_run_inside_nested_recordings() {
    let tape = Tape::new();
    let x = tape.input(&[[1.0], [2.0]]);
    let inner = preaccumulate(|| sum_of_squares(&Field::new(&x)));
    let items: Vec<Real> = parallel::map(2, |item| sum_of_squares(&squared(&Field::new(&x[item..=item]))));
    assert_eq!(tape.gradient(inner + items[0] + items[1]).unwrap().of(&x).unwrap(), [[6.0], [36.0]]);
}

#[test]
fn an_active_field_stays_in_its_recording() {
    let tape = Tape::new();
    let x = tape.field_input(&[[1.0]]);
    let elsewhere = std::thread::scope(|scope| scope.spawn(|| Tape::new().gradient(sum_of_squares(&x))).join());
    assert_eq!(elsewhere.unwrap().unwrap_err().kind(), ErrorKind::ForeignValue);
    let error = tape.gradient(preaccumulate(|| sum_of_squares(&x))).unwrap_err();
    assert!(error.to_string().contains("a field of an enclosing recording"), "{error}");
}

#[test]
fn a_loop_is_one_entry_and_stores_only_what_its_sweep_reads() {
    const BYTES: usize = 80_000;
    let tape = Tape::new();
    let x = tape.field_input(&vec![[1.5]; BYTES / 8]);
    let size = || (tape.statistics().entries, tape.statistics().bytes / BYTES);
    let mut y = Field::zeros(x.len());
    Sum.for_each((x.read(..), x.read(..)), y.increment(..)).unwrap();
    assert_eq!(size(), (2, 0));
    Square.for_each(x.read(..), y.increment(..)).unwrap();
    Square.for_each(x.read(..), y.increment(..)).unwrap();
    assert_eq!(size(), (4, 1));
    assert_eq!(gradient(&tape, sum_of_squares(&y), &x)[0], 120.0);
    assert_eq!(size(), (6, 4), "the values and the adjoints of two fields");

    tape.set_memory_limit(Some(5 * BYTES));
    assert_eq!(tape.gradient(sum_of_squares(&squared(&y))).unwrap_err().kind(), ErrorKind::Full);
}

#[test]
fn a_kernel_may_borrow_a_table() {
    /// Linear between its values at 0, 1, 2 and so on.
    struct Table<'a>(&'a [f64]);
    impl Elementary<1> for Table<'_> {
        fn value(&self, [x]: [f64; 1]) -> f64 {
            self.0[x as usize] * (1.0 - x.fract()) + self.0[x as usize + 1] * x.fract()
        }

        fn partials<A: Arithmetic>(&self, x: [A; 1], _: A) -> [A; 1] {
            A::look_up(x, |[x]| [self.0[x as usize + 1] - self.0[x as usize]])
        }
    }
    impl Kernel for Table<'_> {
        type Input<A: Arithmetic> = [A; 1];
        type Output<A: Arithmetic> = [A; 1];

        fn evaluate<A: Arithmetic>(&self, x: [A; 1]) -> [A; 1] {
            [Elementary::at(self, x)]
        }
    }
    let tape = Tape::new();
    let x = tape.field_input(&(0..1500).map(|k| [f64::from(k) + 0.5]).collect::<Vec<_>>());
    let (mut total, squares) = (Field::zeros(1), (0..=1500).map(|k| f64::from(k * k)).collect::<Vec<_>>());
    Table(&squares).for_each(x.read(..), total.increment(0)).unwrap();
    Table(&squares).par_for_each(x.read(..), total.increment(0)).unwrap();
    drop(squares);
    assert!(gradient(&tape, total.to_vec()[0][0], &x).into_iter().eq((0..1500).map(|k| f64::from(4 * k + 2))));
}

#[test]
fn empty_loops_and_fields_do_nothing() {
    let tape = Tape::new();
    let (empty, x) = (tape.field_input(&[]), tape.field_input(&[[3.0]]));
    let mut y = x.clone();
    Square.for_each(empty.read(..), y.write(0)).unwrap();
    assert!(squared(&empty).to_vec().is_empty() && empty.to_vec().is_empty());
    assert_eq!(gradient(&tape, sum_of_squares(&y), &x), [6.0]);
    assert!(tape.field_adjoint(&empty).unwrap().is_empty());
}

#[test]
fn places_that_do_not_fit_are_refused() {
    struct First;
    impl Kernel for First {
        type Input<A: Arithmetic> = [[A; 1]; 1];
        type Output<A: Arithmetic> = [[A; 1]; 1];

        fn evaluate<A: Arithmetic>(&self, x: [[A; 1]; 1]) -> [[A; 1]; 1] {
            x
        }
    }
    let (x, mut y) = (Field::new(&[[1.0], [2.0], [3.0]]), Field::new(&[[4.0], [5.0]]));
    let map = |rows: [usize; 2]| Map::new(rows.map(|row| [row]));
    let (first, end) = (2, 1);
    let outcomes = [
        (Square.for_each(x.read(..), y.write(..)), "target 1 has 2 items, but argument 1 has 3"),
        (Square.for_each(x.read(2..4), y.write(..)), "argument 1 names row 3 of a field with 3 rows"),
        (Square.for_each(x.read(first..end), y.write(0)), "argument 1 has the backward range 2..1"),
        (Sum.for_each((x.read(0), x.read(3)), y.write(..)), "argument 2 names row 3"),
        (Square.for_each(x.read(..), y.write(1)), "target 1 would write row 1 twice"),
        (First.for_each(x.read(&map([0, 1])), y.increment(&map([0, 2]))), "target 1 names row 2 of a field with 2"),
        (First.for_each(x.read(&map([0, 1])), y.write(&map([1, 1]))), "target 1 would write row 1 twice"),
        (First.for_each(x.read(&map([0, usize::MAX])), y.write(&map([0, 1]))), "which no map can hold"),
    ];
    for (outcome, cause) in outcomes {
        let error = outcome.unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidArgument && error.to_string().contains(cause), "{error}");
    }
    assert_eq!(y.to_vec(), [[4.0], [5.0]]);
}

#[derive(ampi_tape::Shape)]
#[ampi(crate = ampi_tape)]
struct Model<T: ampi_tape::Scalar> {
    name: &'static str,
    scale: T,
    layers: Vec<(u32, Field<T, 1>)>,
}

fn column(values: &[f64]) -> Field<f64, 1> {
    Field::constant(values.as_chunks().0)
}

#[test]
fn a_field_is_one_input_of_any_shape() {
    let tape = Tape::new();
    let layers = vec![(7, column(&[1.0, 2.0])), (8, column(&[3.0; 10_000])), (9, column(&[]))];
    let (model, other) = tape.input(&(Model { name: "crust", scale: 5.0, layers }, 4.0));
    assert_eq!(tape.statistics().variables, 2 + 3);
    let computed = squared(&model.layers[0].1);
    let gradient = tape.gradient(model.scale * sum_of_squares(&model.layers[0].1) + other).unwrap();
    let adjoints = tape.adjoint(&model).unwrap();
    assert_eq!(tape.adjoint(&computed).unwrap_err().kind(), ErrorKind::NotAnInput);
    drop(tape);

    let (by_model, by_other) = gradient.of(&(&model, other)).unwrap();
    assert_eq!(by_other, 1.0);
    for Model { name, scale, layers } in [by_model, adjoints] {
        assert_eq!((name, scale, layers[0].0), ("crust", 5.0, 7));
        let layers: Vec<_> = layers.iter().map(|layer| layer.1.to_vec().concat()).collect();
        assert_eq!(layers, [vec![10.0, 20.0], vec![0.0; 10_000], vec![]]);
    }
    assert_eq!(gradient.of(&computed).unwrap_err().kind(), ErrorKind::NotAnInput);
    assert_eq!(gradient.of(&Column::constant(&[[1.0]])).unwrap().to_vec(), [[0.0]]);
}

#[test]
fn fields_seed_fields_in_each_direction() {
    let tape = Tape::new();
    let x = tape.input(&column(&[2.0, 3.0]));
    let y = squared(&x);
    tape.set_directions(2);
    for (direction, seeds) in [(0, [1.0, 0.0]), (1, [0.0, 1.0]), (1, [0.5, 1.0])] {
        tape.seed_direction(direction, &y, &column(&seeds)).unwrap();
    }
    for refused in [tape.seed(&(&y, &y), &(column(&[1.0; 2]), column(&[1.0; 3]))), tape.seed(&y, &[1.0; 2])] {
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::InvalidArgument);
    }
    tape.sweep().unwrap();
    let gradient = tape.input_adjoints().unwrap();
    let rows = [0, 1].map(|direction| gradient.of_direction(direction, &x).unwrap().to_vec().concat());
    assert_eq!(rows, [[4.0, 0.0], [2.0, 12.0]]);
}

#[test]
fn fields_change_their_scalar_with_their_shape() {
    let duals: Field<ampi_tape::Dual, 1> = ampi_tape::constants(&column(&[2.0, 3.0]));
    assert_eq!(duals.to_vec().concat().iter().map(|x| x.tangent()).sum::<f64>(), 0.0);
    assert_eq!(ampi_tape::values(&duals).to_vec(), [[2.0], [3.0]]);
    let tape = Tape::new();
    let x = tape.input(&column(&[2.0]));
    let constant: Column = ampi_tape::constants(&ampi_tape::values(&x));
    let gradient = tape.gradient(sum_of_squares(&x) + sum_of_squares(&constant)).unwrap();
    assert_eq!(gradient.of(&x).unwrap().to_vec(), [[4.0]]);
}

#[test]
fn a_field_is_refused_where_results_are_taken_scalar_by_scalar() {
    let ways: [fn(Real) -> Column; 2] = [
        |x| preaccumulate(|| squared(&Field::new(&[[x]]))),
        |x| parallel::map(1, |_| squared(&Field::new(&[[x]]))).remove(0),
    ];
    for way in ways {
        let tape = Tape::new();
        let error = tape.gradient(sum_of_squares(&way(tape.input(&2.0)))).unwrap_err();
        assert!(error.to_string().contains("call `to_vec` first"), "{error}");
    }
}

#[test]
fn a_constant_field_among_such_results_leaves_the_others_their_derivatives() {
    let ways: [fn(Real) -> (Column, Real); 2] =
        [|x| preaccumulate(|| (Field::zeros(2), x * x)), |x| parallel::map(1, |_| (Field::zeros(2), x * x)).remove(0)];
    for way in ways {
        let tape = Tape::new();
        let x = tape.input(&3.0);
        assert_eq!(tape.gradient(way(x).1).unwrap().of(&x).unwrap(), 6.0);
    }
}
