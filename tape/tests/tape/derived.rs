//! Derived shapes: inputs, seeds and gradients in a state's own form.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::marker::PhantomData;

use ampi_tape::{Dual, Element, Float, Real, Result, Scalar, Shape, Structure, Tape, constants, preaccumulate, values};

type Matrix<T> = [[T; 2]; 2];

#[derive(Element, Clone, Copy, Debug, PartialEq)]
#[ampi(crate = ampi_tape)]
enum Phase {
    Liquid = 7,
    Gas = -1,
}

#[derive(Element, Clone, Copy, Debug, PartialEq)]
#[ampi(crate = ampi_tape)]
struct Velocity<T = f64, const N: usize = 2>([T; N]);

#[derive(Element, Clone, Copy, Debug, PartialEq)]
#[ampi(crate = ampi_tape)]
struct Cell<T: Float> {
    phase: Phase,
    volume: f64,
    velocity: Velocity<T>,
    stress: Matrix<T>,
    source: (u8, T),
}

#[derive(Structure, Clone, Debug, PartialEq)]
#[ampi(crate = ampi_tape)]
enum Term<T> {
    Zero,
    Number(T),
    Product { left: Box<Self>, right: Box<Term<T>> },
}

#[derive(Structure, Clone, Debug, PartialEq)]
#[ampi(crate = ampi_tape)]
struct State<L, T>
where
    T: Scalar,
{
    label: L,
    cells: Vec<Cell<T>>,
    rows: Vec<Vec<(usize, T)>>,
    named: BTreeMap<String, Option<(T, bool)>>,
    history: VecDeque<T>,
    term: Term<T>,
    scalar: PhantomData<T>,
}

/// Its 12 scalars are `number(1)` to `number(12)`.
fn state(number: impl Fn(f64) -> f64) -> State<String, f64> {
    let (velocity, stress) = (Velocity([1.0, 2.0].map(&number)), [[3.0, 4.0], [5.0, 6.0]].map(|row| row.map(&number)));
    let [left, right] = [11.0, 12.0].map(|x| Box::new(Term::Number(number(x))));
    State {
        label: "inlet".into(),
        cells: vec![Cell { phase: Phase::Gas, volume: 0.5, velocity, stress, source: (3, number(7.0)) }],
        rows: vec![vec![], vec![(40, number(8.0))]],
        named: [("off".into(), None), ("on".into(), Some((number(9.0), true)))].into(),
        history: [number(10.0)].into(),
        term: Term::Product { left: Box::new(Term::Product { left, right }), right: Box::new(Term::Zero) },
        scalar: PhantomData,
    }
}

fn squares<T: Scalar>(state: &State<String, T>) -> State<String, T> {
    Shape::map_scalars(state, &mut |x| x * x)
}

#[test]
fn a_state_becomes_inputs_and_takes_seeds_and_gives_gradients_in_its_shape() -> Result<()> {
    let tape = Tape::new();
    let inputs: State<String, Real> = tape.input(&state(|x| x));
    assert_eq!(values(&inputs), state(|x| x));
    let outputs = preaccumulate(|| squares(&inputs));
    tape.seed(&outputs, &state(|x| x + 1.0))?;
    tape.sweep()?;
    assert_eq!(tape.input_adjoints().unwrap().of(&inputs)?, state(|x| 2.0 * x * (x + 1.0)));
    Ok(())
}

#[test]
fn scalars_are_visited_in_the_order_of_declaration() {
    let (duals, mut visited): (State<_, Dual>, _) = (constants(&state(|x| x)), Vec::new());
    Shape::for_each_scalar(&duals, &mut |x| visited.push((x.value(), x.tangent())));
    assert_eq!(visited, (1..=12).map(|x| (f64::from(x), 0.0)).collect::<Vec<_>>());
}

#[test]
fn seeds_in_a_hash_map_go_by_key() -> Result<()> {
    let numbers = |scale: f64| (0..50).map(|key| (key, scale * f64::from(key))).collect::<HashMap<u32, f64>>();
    let tape = Tape::new();
    let inputs = tape.input(&numbers(1.0));
    tape.seed(&inputs, &numbers(3.0))?;
    assert_eq!(tape.adjoint(&inputs)?, numbers(3.0));
    Ok(())
}

#[test]
fn a_shape_may_hold_what_cannot_be_sent() -> Result<()> {
    #[derive(Shape)]
    #[ampi(crate = ampi_tape)]
    struct Model<T>(std::rc::Rc<std::path::PathBuf>, Box<[(T, &'static str)]>);

    let tape = Tape::new();
    let model = tape.input(&Model(std::rc::Rc::new("mesh".into()), [(3.0, "mach")].into()));
    let gradient = tape.gradient(model.1[0].0.powi(2))?.of(&model)?;
    assert_eq!((gradient.0.to_str(), gradient.1[0]), (Some("mesh"), (6.0, "mach")));
    Ok(())
}
