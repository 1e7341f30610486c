//! Loops over grids and regular maps, against the same loops written with indices and operators.

use std::array::from_fn;

use ampi_tape::{Arithmetic, Dual, ErrorKind, Field, Grid, Kernel, Map, Real, Scalar, Tape, Value};

use super::{assert_close, noise};

fn random<V: Value, const W: usize>(len: usize, seed: usize) -> Vec<[V; W]> {
    (0..len).map(|row| from_fn(|k| <V as Scalar>::constant(0.5 + noise(seed + row * W + k)))).collect()
}

/// A sum in which each number has a weight of its own.
fn weighted<T: Scalar, const W: usize>(rows: &[[T; W]]) -> T {
    rows.as_flattened().iter().zip(0..).map(|(&x, k)| x * x * noise(k)).sum()
}

fn bits<T: Scalar, const W: usize>(rows: &[[T; W]]) -> Vec<u64> {
    rows.as_flattened().iter().map(|x| x.value().to_bits()).collect()
}

/// Mixes a stencil's numbers with a coefficient of the item's and one of the whole loop's. Each round makes it longer.
struct Mix<const K: usize, const W: usize> {
    rounds: usize,
}

impl<const K: usize, const W: usize> Kernel for Mix<K, W> {
    type Input<A: Arithmetic> = ([[A; W]; K], [A; 1], [A; 1]);
    type Output<A: Arithmetic> = ([[A; W]; K], [A; 1]);

    fn evaluate<A: Arithmetic>(&self, (u, [own], [shared]): Self::Input<A>) -> Self::Output<A> {
        let mix = |sum: A, &x: &A| (sum * shared + x.max(own)) / (x + 2.0);
        let mixed = (0..self.rounds).fold(own, |sum, _| u.as_flattened().iter().fold(sum, mix));
        (from_fn(|k| from_fn(|w| mixed * u[(k + 1) % K][w] - u[k][W - 1 - w].sqrt())), [mixed])
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    Indices,
    Stencil,
    Threads,
    Map,
    MapOnThreads,
}

struct Case<const D: usize, const K: usize> {
    inside: Grid<D>,
    offsets: [[isize; D]; K],
    rounds: usize,
}

impl<const D: usize, const K: usize> Case<D, K> {
    /// Each item's rows, worked out from the coordinates.
    fn rows(&self) -> Vec<[usize; K]> {
        let (sizes, ranges) = (self.inside.sizes(), self.inside.ranges());
        let point =
            |row: usize| -> [usize; D] { from_fn(|d| row / sizes[d + 1..].iter().product::<usize>() % sizes[d]) };
        let inside = (0..sizes.iter().product()).map(point).filter(|at| (0..D).all(|d| ranges[d].contains(&at[d])));
        let row =
            |at: [usize; D], by: [isize; D]| (0..D).fold(0, |row, d| row * sizes[d] + at[d].wrapping_add_signed(by[d]));
        inside.map(|at| self.offsets.map(|by| row(at, by))).collect()
    }

    /// The bits of the results, and the gradient.
    fn run<V: Value, const W: usize>(&self, way: Way, seed: impl Fn(&mut V)) -> (Vec<u64>, Vec<V>) {
        let (tape, kernel, rows) = (Tape::<V>::new(), Mix::<K, W> { rounds: self.rounds }, self.rows());
        let mut start = random::<V, W>(self.inside.sizes().iter().product(), 1);
        start.as_flattened_mut().iter_mut().for_each(seed);
        let inputs = tape.input(&(start, random::<V, 1>(rows.len(), 2), random::<V, 1>(1, 3)));
        let (u, own, shared): &(Vec<[Real<V>; W]>, _, _) = &inputs;
        let (mut sums, mut total) = (u.clone(), vec![[Scalar::constant(0.0)]]);
        if way == Way::Indices {
            for (rows, &own) in rows.iter().zip(own) {
                let (terms, [term]) = kernel.evaluate((rows.map(|row| u[row]), own, shared[0]));
                rows.iter().zip(terms).for_each(|(&row, terms)| (0..W).for_each(|w| sums[row][w] += terms[w]));
                total[0][0] += term;
            }
        } else {
            let (stencil, map) = (self.inside.stencil(self.offsets).unwrap(), Map::new(rows));
            let (u, own, shared, mut to, mut sum) =
                (Field::new(u), Field::new(own), Field::new(shared), Field::new(u), Field::zeros(1));
            macro_rules! run {
                ($method:ident, $place:expr) => {
                    kernel.$method(
                        (u.read($place), own.read(..), shared.read(0)),
                        (to.increment($place), sum.increment(0)),
                    )
                };
            }
            match way {
                Way::Stencil => run!(for_each, &stencil),
                Way::Threads => run!(par_for_each, &stencil),
                Way::Map => run!(for_each, &map),
                _ => run!(par_for_each, &map),
            }
            .unwrap();
            (sums, total) = (to.to_vec(), sum.to_vec());
        }
        let (by_u, by_own, by_shared) = tape.gradient(weighted(&sums) + total[0][0]).unwrap().of(&inputs).unwrap();
        ([bits(&sums), bits(&total)].concat(), [by_u.concat(), by_own.concat(), by_shared.concat()].concat())
    }

    fn check<const W: usize>(&self) {
        println!("{:?} with {:?}, rows of {W}", self.inside, self.offsets);
        let threads = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
        let run = |way| threads.install(|| self.run::<f64, W>(way, |_| ()));
        let (values, gradient) = run(Way::Indices);
        for [way, on_threads] in [[Way::Stencil, Way::Threads], [Way::Map, Way::MapOnThreads]] {
            let found = run(way);
            assert!(found.0 == values, "{way:?} has other values");
            assert_close(&found.1, &gradient, 1e-12);
            assert!(run(on_threads) == found, "{on_threads:?} has other bits");
        }
    }
}

fn pick(seed: &mut usize, limit: usize) -> usize {
    *seed += 1;
    (noise(*seed) * 1e6) as usize % limit
}

/// A box of about 600 points or more, whose sides may touch the grid's.
fn random_case<const D: usize, const K: usize>(mut seed: usize) -> Case<D, K> {
    let reach = if D == 1 { 1 + seed % 20 } else { seed % 4 };
    let offsets = from_fn(|_| from_fn(|_| pick(&mut seed, 2 * reach + 1) as isize - reach as isize));
    let mut sides = [1; D];
    while sides.iter().product::<usize>() < 600 {
        sides[pick(&mut seed, D)] += 1 + pick(&mut seed, 12);
    }
    let starts: [usize; D] = from_fn(|_| reach + pick(&mut seed, 2));
    let grid = Grid::new(from_fn(|d| starts[d] + sides[d] + reach));
    Case {
        inside: grid.within(from_fn(|d| starts[d]..starts[d] + sides[d])).unwrap(),
        offsets,
        rounds: [1, 1, 12][seed % 3],
    }
}

#[test]
fn random_stencils_agree_with_indices() {
    for seed in (0..8).map(|case| 101 * case) {
        random_case::<1, 6>(seed).check::<1>();
        random_case::<2, 4>(seed).check::<1>();
        random_case::<3, 3>(seed).check::<1>();
        random_case::<2, 2>(seed).check::<3>();
    }
}

#[test]
fn thin_and_small_boxes_agree_with_indices() {
    let offsets = [[0, 0, 0], [0, 0, 1], [0, -1, 0], [1, 0, -1]];
    for ranges in
        [[0..30, 1..30, 3..4], [2..3, 1..30, 1..25], [0..30, 4..5, 1..24], [0..2, 1..3, 1..4], [0..0, 1..3, 1..4]]
    {
        Case { inside: Grid::new([31, 30, 26]).within(ranges).unwrap(), offsets, rounds: 1 }.check::<1>();
    }
}

#[test]
fn stencils_give_second_derivatives() {
    let case = random_case::<2, 3>(5);
    let along_ones = |way| case.run::<Dual, 2>(way, |x| *x = Dual::new(x.primal(), [1.0])).1;
    let [found, expected] =
        [Way::Stencil, Way::Indices].map(|way| along_ones(way).iter().map(|x| x.tangent()).collect::<Vec<_>>());
    assert_close(&found, &expected, 1e-12);
}

/// Its lines differ in length and in their offsets, and single items lie between them.
#[test]
fn a_map_may_be_regular_in_parts() {
    let periodic = |[di, dj]: [usize; 2]| (0..900).map(move |c| [c, (c / 30 + dj) % 30 * 30 + (c + di) % 30]);
    let falling = (0..20).flat_map(|line| (0..20).map(move |k| [800 - 30 * line + k, 802 - 30 * line + k]));
    let many_patterns = (0..12).flat_map(|gap| (0..300).map(move |k| [k + gap + 3, k]));
    let edges: Vec<_> = periodic([1, 0]).chain(periodic([0, 1])).chain(falling).chain(many_patterns).collect();
    let (tape, kernel, map) = (Tape::new(), Mix::<2, 1> { rounds: 1 }, Map::new(edges.iter().copied()));
    let (u, one) = (tape.input(&random::<f64, 1>(900, 0)), [Real::passive(1.0)]);
    let mut expected = u.clone();
    for ends in &edges {
        let (terms, _) = kernel.evaluate((ends.map(|end| u[end]), one, one));
        ends.iter().zip(terms).for_each(|(&end, [term])| expected[end][0] += term);
    }
    let (mut found, mut unused, ones) = (Field::new(&u), Field::zeros(1), Field::new(&[one]));
    kernel
        .for_each((Field::new(&u).read(&map), ones.read(0), ones.read(0)), (found.increment(&map), unused.increment(0)))
        .unwrap();
    assert!(bits(&found.to_vec()) == bits(&expected));
    let gradient = |sums: &[[Real; 1]]| tape.gradient(weighted(sums)).unwrap().of(&u).unwrap().concat();
    assert_close(&gradient(&found.to_vec()), &gradient(&expected), 1e-12);
}

struct Product;

type Five<A> = ([A; 1], [A; 1], [A; 1], [A; 1], [A; 1]);

impl Kernel for Product {
    type Input<A: Arithmetic> = (Five<A>, Five<A>);
    type Output<A: Arithmetic> = [A; 1];

    fn evaluate<A: Arithmetic>(&self, fives: Self::Input<A>) -> [A; 1] {
        let of = |([a], [b], [c], [d], [e]): Five<A>| a * b.sin() * c * d / e;
        [of(fives.0) * of(fives.1)]
    }
}

/// Ten fields and their adjoints are more than a processor has registers for. One field may also come at several places.
#[test]
fn many_places_agree_with_indices() {
    for distinct in [10, 3, 1] {
        let tape = Tape::new();
        let arrays = tape.input(&(0..distinct).map(|seed| random::<f64, 1>(720, 7 * seed)).collect::<Vec<_>>());
        let (fields, mut found): (Vec<_>, _) =
            (arrays.iter().map(|rows| Field::new(rows)).collect(), Field::zeros(701));
        macro_rules! ten {
            ($of:ident) => {
                (($of(0), $of(1), $of(2), $of(3), $of(4)), ($of(5), $of(6), $of(7), $of(8), $of(9)))
            };
        }
        let read = |k: usize| fields[k % distinct].read(2 * k..2 * k + 701);
        Product.for_each(ten!(read), found.write(..)).unwrap();
        let at = |item: usize| {
            let of = |k: usize| arrays[k % distinct][2 * k + item];
            Product.evaluate(ten!(of))
        };
        let gradient =
            |rows: Vec<[Real; 1]>| tape.gradient(weighted(&rows)).unwrap().of(&arrays).unwrap().concat().concat();
        assert_close(&gradient(found.to_vec()), &gradient((0..701).map(at).collect()), 1e-12);
    }
}

/// Swaps two fields, forgets a number of a third, and adds to a fourth.
struct Shuffle;

impl Kernel for Shuffle {
    type Input<A: Arithmetic> = ([[A; 1]; 2], Self::Output<A>);
    type Output<A: Arithmetic> = ([A; 1], [A; 1], [A; 2], [A; 1]);

    fn evaluate<A: Arithmetic>(&self, ([[left], [right]], (a, b, [c, _], [d])): Self::Input<A>) -> Self::Output<A> {
        (b, a, [c * left, right], [d * d * right])
    }
}

#[test]
fn loops_in_place_agree_with_indices() {
    let threads = rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
    for (side, is_parallel) in [(4, false), (31, false), (31, true)] {
        threads.install(|| {
            let (tape, len, inside) = (Tape::new(), side * side, Grid::new([side; 2]).interior(1));
            let start = (from_fn::<_, 3, _>(|seed| random::<f64, 1>(len, seed)), random::<f64, 2>(len, 9));
            let inputs = tape.input(&start);
            let (mut ones, mut twos) = inputs.clone();
            let ([mut a, mut b, mut d], mut c) = (ones.each_ref().map(|rows| Field::new(rows)), Field::new(&twos));
            let stencil = inside.stencil([[0, -1], [0, 1]]).unwrap();
            for _ in 0..3 {
                // The first target is shared with the argument, and the second with nothing.
                let (around, before) = (a.clone(), ones[0].clone());
                let targets = (a.write(&inside), b.write(&inside), c.write(&inside), d.increment(&inside));
                if is_parallel {
                    Shuffle.par_for_each_in_place(around.read(&stencil), targets).unwrap();
                } else {
                    Shuffle.for_each_in_place(around.read(&stencil), targets).unwrap();
                }
                for row in (1..side - 1).flat_map(|j| (1..side - 1).map(move |i| j * side + i)) {
                    let own = (ones[0][row], ones[1][row], twos[row], ones[2][row]);
                    let (a, b, c, [d]) = Shuffle.evaluate(([before[row - 1], before[row + 1]], own));
                    (ones[0][row], ones[1][row], twos[row], ones[2][row]) = (a, b, c, [ones[2][row][0] + d]);
                }
            }
            let found = [a.to_vec().concat(), b.to_vec().concat(), d.to_vec().concat(), c.to_vec().concat()].concat();
            let expected = [ones.concat().concat(), twos.concat()].concat();
            assert!(found == expected);
            let gradient = |numbers: &[Real]| {
                let (ones, twos) = tape.gradient(weighted(numbers.as_chunks::<1>().0)).unwrap().of(&inputs).unwrap();
                [ones.concat().concat(), twos.concat()].concat()
            };
            assert_close(&gradient(&found), &gradient(&expected), 1e-12);
        });
    }
}

struct Doubling;

impl Kernel for Doubling {
    type Input<A: Arithmetic> = ((), [A; 1]);
    type Output<A: Arithmetic> = [A; 1];

    fn evaluate<A: Arithmetic>(&self, ((), [x]): Self::Input<A>) -> [A; 1] {
        [x * 2.0]
    }
}

#[test]
fn a_loop_in_place_moves_only_a_shared_field() {
    let mut field = Field::<f64, 1>::constant(&[[1.0]; 5000]);
    let (address, copy) = (field.as_slice().as_ptr(), field.clone());
    Doubling.for_each_in_place((), field.write(1..5000)).unwrap();
    let moved = field.as_slice().as_ptr();
    Doubling.for_each_in_place((), field.write(2..5000)).unwrap();
    assert!(moved != address && field.as_slice().as_ptr() == moved);
    assert_eq!((copy.sum(..).unwrap(), field.sum(..).unwrap()), ([5000.0], [3.0 + 4.0 * 4998.0]));
}

/// New fields share their zeros, and take memory that others have left dirty.
#[test]
fn a_new_field_is_zero_where_no_loop_has_written() {
    let inside = Grid::new([20, 21, 22]).within([1..19, 0..20, 9..11]).unwrap();
    let (ones, rows): (_, Vec<_>) =
        (Field::constant(&[[1.0]; 720]), inside.points().filter_map(|at| inside.row(at)).collect());
    for _ in 0..3 {
        drop(Field::<f64, 1>::constant(&[[7.0]; 9240]));
        let mut field = Field::<f64, 1>::zeros(9240);
        field.set(&inside, ones.as_slice()).unwrap();
        assert!((0..9240).all(|row| field.as_slice()[row] == [f64::from(rows.contains(&row))]));
    }
}

#[test]
fn grids_that_do_not_fit_are_refused() {
    let (grid, mut field) = (Grid::new([4, 6]), Field::<f64, 1>::constant(&[[1.0]; 24]));
    let (other, kernel, inside) = (field.clone(), Mix::<2, 1> { rounds: 1 }, grid.interior(1));
    let (pair, upright, mut sum) =
        (inside.stencil([[0, 0], [0, 1]]).unwrap(), Grid::new([6, 4]).interior(1), Field::zeros(1));
    let (start, end) = (3, 2);
    let outcomes = [
        (grid.within([0..4, 2..7]).map(drop), "the box [0..4, 2..7] does not lie in a grid of [4, 6] points"),
        (grid.within([start..end, 0..6]).map(drop), "the box [3..2, 0..6] does not lie"),
        (inside.stencil([[0, 2]]).map(drop), "the offset [0, 2] leaves a grid of [4, 6]"),
        (inside.stencil([[isize::MIN, 0]]).map(drop), "leaves a grid"),
        (
            Doubling.for_each_in_place((), field.write(&Grid::new([5, 4]))),
            "a grid of 20 points over a field with 24 rows",
        ),
        (
            Doubling.for_each_in_place((), field.increment(&[3, 3])),
            "row 3 twice; in place, each item needs rows of its own",
        ),
        (
            kernel.for_each(
                (other.read(&pair), other.read(&upright), other.read(0)),
                (field.increment(&pair), sum.increment(0)),
            ),
            "argument 2 has a box of [4, 2], but argument 1 of [2, 4]",
        ),
        (
            kernel.for_each(
                (other.read(&pair), other.read(&inside), other.read(0)),
                (field.write(&pair), sum.increment(0)),
            ),
            "target 1 would write row 8 twice",
        ),
    ];
    for (outcome, cause) in outcomes {
        let error = outcome.unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidArgument && error.to_string().contains(cause), "{error}");
    }
    assert_eq!(field.as_slice(), [[1.0]; 24]);
}
