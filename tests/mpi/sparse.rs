//! Sparse Jacobians and Hessians, against entries that are worked out by hand.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;

use ampi::function::Function;
use ampi::sparse::{Matrix, Pattern};
use ampi::testing::{Job, on_ranks};
use ampi::{Cartesian, Communicator, Dimension, Distributed, Error, ErrorKind, Grid, Halo, Result, Scalar, Sum};

use crate::{refused, ring};

type Entries = BTreeMap<(usize, usize), f64>;

/// The matrix has just the `expected` entries in its rows, in order.
#[track_caller]
fn assert_entries(matrix: &Matrix, expected: &Entries) {
    let own: Vec<_> = expected.iter().filter(|((row, _), _)| matrix.rows().contains(row)).collect();
    assert_eq!(
        matrix.entries().map(|(row, column, _)| (row, column)).collect::<Vec<_>>(),
        own.iter().map(|(at, _)| **at).collect::<Vec<_>>()
    );
    for (found, (at, expected)) in matrix.values().iter().zip(own) {
        assert!((found - expected).abs() <= 1e-12 * expected.abs(), "at {at:?}: {found} for {expected}");
    }
    assert_eq!(matrix.row_starts().len(), matrix.rows().len() + 1);
}

fn value(index: usize) -> f64 {
    1.5 + (index as f64).sin()
}

/// At each point of a grid that is cut into boxes: u times the sum of its four neighbours.
struct Cross {
    own: Grid<2>,
    halo: Halo,
    runs: Cell<usize>,
}

impl Cross {
    fn new(world: &Communicator, counts: [usize; 2], sides: [usize; 2], axis: fn(usize) -> Dimension) -> Result<Self> {
        let ranks = world.cartesian(&counts.map(axis))?.unwrap();
        let own = Grid::new(sides.map(|side| side + 2)).interior(1);
        Ok(Self { halo: Halo::across_faces(&ranks, &own, 1)?, own, runs: Cell::new(0) })
    }

    fn padded<T: Scalar>(&self, own: &[T]) -> Result<Vec<T>> {
        let mut padded = vec![T::zero(); self.own.sizes().iter().product()];
        self.own.points().zip(own).for_each(|(point, &u)| padded[self.own.row(point).unwrap()] = u);
        self.halo.exchange(&mut padded).map(|()| padded)
    }

    /// For each own point, its place and its neighbours' in a padded array.
    fn stars(&self) -> impl Iterator<Item = (usize, [usize; 4])> {
        let line = self.own.sizes()[1];
        self.own
            .points()
            .map(|point| self.own.row(point).unwrap())
            .map(move |c| (c, [c - 1, c + 1, c - line, c + line]))
    }

    /// The point, the Jacobian and the Hessian, from a halo of the global indices.
    fn by_hand(&self, world: &Communicator) -> Result<(Distributed<f64>, Entries, Entries)> {
        let own = world.rank() * self.own.len()..(world.rank() + 1) * self.own.len();
        let numbers = self.padded(&own.clone().map(|index| index as f64 + 1.0).collect::<Vec<_>>())?;
        let (mut jacobian, mut hessian) = (Entries::new(), Entries::new());
        for (row, (_, around)) in own.clone().zip(self.stars()) {
            for column in around.into_iter().filter_map(|at| (numbers[at] as usize).checked_sub(1)) {
                *jacobian.entry((row, row)).or_default() += value(column);
                *jacobian.entry((row, column)).or_default() += value(row);
                *hessian.entry((row, column)).or_default() += 2.0;
            }
        }
        Ok((Distributed::local(own.map(value).collect::<Vec<_>>()), jacobian, hessian))
    }
}

impl<T: Scalar> Function<T> for Cross {
    fn evaluate(&self, _: &Communicator, x: &Distributed<T>) -> Result<Distributed<T>> {
        self.runs.set(self.runs.get() + 1);
        let u = self.padded(&x.local)?;
        Ok(Distributed::local(
            self.stars().map(|(c, around)| u[c] * around.iter().map(|&at| u[at]).sum::<T>()).collect::<Vec<_>>(),
        ))
    }
}

#[test]
fn a_five_point_stencil_takes_at_most_eight_directions() {
    Job::new([1, 3, 4, 6]).run(|world| {
        let sizes = Cartesian::balanced_sizes(world.size(), 2)?;
        let (boxes, strips) = ([sizes[0], sizes[1]], [world.size(), 1]);
        let (bounded, periodic): (fn(_) -> _, fn(_) -> _) = (Dimension::bounded, Dimension::periodic);
        for (counts, sides, axis) in [
            (boxes, [13, 17], bounded),
            (boxes, [9, 8], periodic),
            (strips, [1, 23], bounded),
            (boxes, [3, 4], bounded),
        ] {
            let (cross, mut pattern) = (Cross::new(world, counts, sides, axis)?, Pattern::new(world));
            let (at, jacobian, _) = cross.by_hand(world)?;
            // At zero all entries are zero, and the pattern must still be found.
            pattern.jacobian(&cross, &Distributed::local(vec![0.0; at.local.len()]))?;
            assert!(pattern.directions() <= 8, "{} directions for {counts:?} boxes of {sides:?}", pattern.directions());

            cross.runs.set(0);
            let (outputs, matrix) = pattern.jacobian(&cross, &at)?;
            assert_eq!((cross.runs.get(), pattern.searches()), (1, 1));
            assert_eq!((outputs, matrix.shape()), (cross.evaluate(world, &at)?, [world.size() * at.local.len(); 2]));
            assert_entries(&matrix, &jacobian);
        }
        Ok(())
    });
}

/// Where boxes meet, a few columns find no colour until those around them choose anew.
#[test]
fn many_large_boxes_take_at_most_eight_directions() {
    on_ranks(9, |world| {
        let (cross, mut pattern) = (Cross::new(world, [3, 3], [31, 50], Dimension::periodic)?, Pattern::new(world));
        let (at, jacobian, _) = cross.by_hand(world)?;
        assert_entries(&pattern.jacobian(&cross, &at)?.1, &jacobian);
        assert!(pattern.directions() <= 8, "{} directions", pattern.directions());
        Ok(())
    });
}

#[test]
fn a_search_takes_few_more_runs_for_many_more_points() {
    on_ranks(2, |world| {
        let runs = |side: usize| -> Result<usize> {
            let cross = Cross::new(world, [2, 1], [side, 2 * side], Dimension::bounded)?;
            let (at, jacobian, _) = cross.by_hand(world)?;
            assert_entries(&Pattern::new(world).jacobian(&cross, &at)?.1, &jacobian);
            Ok(cross.runs.get())
        };
        let (few, many) = (runs(20)?, runs(64)?);
        assert!(few < 30 && many <= few + 8, "{few} and {many} runs");
        Ok(())
    });
}

#[test]
fn a_hessian_has_both_triangles_and_a_pattern_may_be_given() {
    on_ranks(4, |world| {
        let cross = Cross::new(world, [2, 2], [4, 5], Dimension::bounded)?;
        let (at, jacobian, hessian) = cross.by_hand(world)?;
        let (gradient, matrix) = Pattern::new(world).hessian(&cross, &at)?;
        assert_entries(&matrix, &hessian);
        assert!(
            matrix.rows().zip(gradient.local).all(|(row, entry)| (entry - 2.0 * jacobian[&(row, row)]).abs() < 1e-12)
        );

        let columns = |row: usize| jacobian.range((row, 0)..(row + 1, 0)).map(|((_, column), _)| *column);
        let mut given = Pattern::given(world, matrix.rows().map(|row| columns(row).rev().chain([row])));
        assert_entries(&given.jacobian(&cross, &at)?.1, &jacobian);
        assert_eq!(given.searches(), 0);

        let invalid = ErrorKind::InvalidArgument;
        let lacking = matrix.rows().map(|row| columns(row).filter(move |&column| (row, column) != (41, 40)));
        refused(Pattern::given(world, lacking).jacobian(&cross, &at), invalid, &["row 41, column 40"]);
        refused(Pattern::given(world, [[0]]).jacobian(&cross, &at), invalid, &["1 rows on a rank that has 20"]);
        refused(Pattern::given(world, [[80]; 20]).jacobian(&cross, &at), invalid, &["column 80, but there are 80"]);
        let shorter = Distributed::local(&at.local[world.rank() / 3..]);
        refused(given.jacobian(&cross, &shorter), invalid, &["number of inputs has changed"]);
        let mut mixed = if world.rank() == 0 { Pattern::given(world, [[0]; 20]) } else { Pattern::new(world) };
        refused(mixed.jacobian(&cross, &at), ErrorKind::Mismatch, &["only 1 of 4 ranks"]);
        Ok(())
    });
}

/// A bordered system in units far apart. Rank 1 has no unknowns.
struct Bordered;

const POINTS: [usize; 3] = [120, 0, 80];
const UNIT: f64 = 1e-30;

impl<T: Scalar> Function<T> for Bordered {
    /// Locally a x², and on rank 0 the sum of all cubes. Replicated: b times the sum of all x.
    fn evaluate(&self, world: &Communicator, x: &Distributed<T>) -> Result<Distributed<T>> {
        let [a, b] = [x.replicated[0], x.replicated[1]];
        let cubes = world.reduce(x.local.iter().map(|x| x.powi(3)).sum::<T>() * UNIT, Sum, 0)?;
        let local = x.local.iter().map(|&x| a * x * x).chain(cubes).collect();
        Ok(Distributed { local, replicated: vec![b * world.all_reduce(x.local.iter().sum::<T>(), Sum)?] })
    }
}

#[test]
fn reductions_and_replicated_inputs_take_few_directions() {
    on_ranks(3, |world| {
        let (first, [a, b]) = (POINTS[..world.rank()].iter().sum::<usize>(), [3.0, 5.0]);
        let at =
            Distributed { local: (first..first + POINTS[world.rank()]).map(value).collect(), replicated: vec![a, b] };
        let (mut jacobian, mut hessian) = (Entries::from([((201, 201), (0..200).map(value).sum())]), Entries::new());
        for (k, x) in (0..200).map(|k| (k, value(k))) {
            let row = k + usize::from(k >= 120);
            jacobian.extend([
                ((row, k), 2.0 * a * x),
                ((row, 200), x * x),
                ((120, k), 3.0 * x * x * UNIT),
                ((201, k), b),
            ]);
            hessian.extend([
                ((k, k), 2.0 * a),
                ((k, 200), 2.0 * x),
                ((200, k), 2.0 * x),
                ((k, 201), 1.0),
                ((201, k), 1.0),
            ]);
        }
        let (mut of_jacobian, mut of_hessian) = (Pattern::new(world), Pattern::new(world));
        let matrix = of_jacobian.jacobian(&Bordered, &at)?.1;
        assert_eq!((matrix.shape(), matrix.rows()), ([202; 2], [0..121, 121..121, 121..202][world.rank()].clone()));
        assert_entries(&matrix, &jacobian);
        assert_entries(&of_hessian.hessian(&Bordered, &at)?.1, &hessian);
        assert_eq!([of_jacobian.directions(), of_hessian.directions()], [4, 4]);
        Ok(())
    });
}

/// Each input, or where that is negative the left neighbour's. It refuses inputs above 7.
struct Upwind;

impl<T: Scalar> Function<T> for Upwind {
    fn evaluate(&self, world: &Communicator, x: &Distributed<T>) -> Result<Distributed<T>> {
        let ((left, right), mut other) = (ring(world), x.local[0]);
        world.send_receive_replace(&mut other, right, left)?;
        if x.local[0] > 7.0 {
            return Err(Error::other("too large"));
        }
        Ok(Distributed::local([if x.local[0] < 0.0 { other * 3.0 } else { x.local[0] * 2.0 }]))
    }
}

#[test]
fn a_pattern_grows_when_the_function_takes_another_branch() {
    on_ranks(3, |world| {
        let (mut pattern, on_rank_2) =
            (Pattern::new(world), |x: f64| Distributed::local([[1.0, 1.0, x][world.rank()]]));
        let mut expected = Entries::from([((0, 0), 2.0), ((1, 1), 2.0), ((2, 2), 2.0)]);
        assert_entries(&pattern.jacobian(&Upwind, &on_rank_2(7.0))?.1, &expected);
        assert!(pattern.jacobian(&Upwind, &on_rank_2(8.0)).unwrap_err().to_string().contains("too large"));
        expected.extend([((2, 1), 3.0), ((2, 2), 0.0)]);
        for _ in 0..2 {
            assert_entries(&pattern.jacobian(&Upwind, &on_rank_2(-1.0))?.1, &expected);
            assert_eq!(pattern.searches(), 2);
        }
        Ok(())
    });
}

/// Each output is a sum of products of two inputs from anywhere.
struct Quadratic {
    /// For each global row: two columns, and their factor.
    terms: Vec<Vec<(usize, usize, f64)>>,
    own_rows: [Range<usize>; 2],
}

impl<T: Scalar> Function<T> for Quadratic {
    fn evaluate(&self, world: &Communicator, x: &Distributed<T>) -> Result<Distributed<T>> {
        let all = [world.all_gather_varcount(&x.local[..])?.concat(), x.replicated.clone()].concat();
        let row = |row: usize| self.terms[row].iter().map(|&(a, b, factor)| all[a] * all[b] * factor).sum();
        let [local, replicated] = self.own_rows.clone().map(|rows| rows.map(row).collect());
        Ok(Distributed { local, replicated })
    }
}

/// This rank's local indices and the replicated ones, of which there may be none.
fn random_indices(world: &Communicator, random: &mut fastrand::Rng) -> [Range<usize>; 2] {
    let counts: Vec<_> = (0..world.size()).map(|_| random.usize(..60).saturating_sub(15)).collect();
    let [first, all] = [world.rank(), world.size()].map(|ranks| counts[..ranks].iter().sum());
    [first..first + counts[world.rank()], all..all + random.usize(..20).saturating_sub(10)]
}

#[test]
fn random_patterns_with_entries_of_any_size_are_found() {
    on_ranks(4, |world| {
        for seed in 0..12 {
            let random = &mut fastrand::Rng::with_seed(seed);
            let (own_rows, own_columns) = (random_indices(world, random), random_indices(world, random));
            let columns = ..own_columns[1].end;
            let mut row = |_| {
                let longest = if random.u8(..40) == 0 { columns.end } else { 4 };
                let terms = 0..random.usize(..longest);
                terms
                    .map(|_| (random.usize(columns), random.usize(columns), 10_f64.powi(random.i32(-20..20))))
                    .collect()
            };
            let function = Quadratic { terms: (0..own_rows[1].end).map(&mut row).collect(), own_rows };
            let (mut jacobian, mut hessian) = (Entries::new(), Entries::new());
            for (row, terms) in function.terms.iter().enumerate() {
                for (a, b, factor) in terms.iter().flat_map(|&(a, b, factor)| [(a, b, factor), (b, a, factor)]) {
                    *jacobian.entry((row, a)).or_default() += factor * value(b);
                    *hessian.entry((a, b)).or_default() += factor;
                }
            }
            let [local, replicated] = own_columns.map(|columns| columns.map(value).collect());
            let at = Distributed { local, replicated };
            assert_entries(&Pattern::new(world).jacobian(&function, &at)?.1, &jacobian);
            assert_entries(&Pattern::new(world).hessian(&function, &at)?.1, &hessian);
        }
        Ok(())
    });
}
