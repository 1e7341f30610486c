//! Sparse Jacobians and Hessians of a distributed [`Function`].
//!
//! Rows and columns have global indices: the local entries rank by rank, and then the replicated ones. The last rank has
//! the rows of those.
//!
//! ```
//! use ampi::function::Function;
//! use ampi::sparse::Pattern;
//! use ampi::{Communicator, Distributed, Result, Scalar};
//!
//! /// Each rank's input, times that of its left neighbour in a ring.
//! struct Neighbours;
//!
//! impl<T: Scalar> Function<T> for Neighbours {
//!     fn evaluate(&self, world: &Communicator, x: &Distributed<T>) -> Result<Distributed<T>> {
//!         let (mut left, rank, size) = (x.local[0], world.rank(), world.size());
//!         world.send_receive_replace(&mut left, (rank + 1) % size, (rank + size - 1) % size)?;
//!         Ok(Distributed::local([left * x.local[0]]))
//!     }
//! }
//!
//! # ampi::testing::on_ranks(3, |world| {
//! let mut pattern = Pattern::new(world);
//! let (_, jacobian) = pattern.jacobian(&Neighbours, &Distributed::local([world.rank() as f64 + 2.0]))?;
//! if world.rank() == 1 {
//!     assert_eq!((jacobian.columns(), jacobian.values()), (&[0, 1][..], &[3.0, 2.0][..]));
//! }
//! # Ok(()) });
//! ```

mod colouring;
mod matrix;
mod numbering;
mod plan;
mod probe;
pub(crate) mod products;
pub(crate) mod reverse;
mod rows;

use std::iter::repeat;
use std::sync::Arc;

use ampi_tape::{Dual, Real};

use super::Distributed;
use super::function::Function;
use super::vectors::random;
use crate::communicator::Communicator;
use crate::error::{At, Result, Site, ensure, error};
use crate::op::Sum;
pub use matrix::Matrix;
use numbering::Numbering;
use plan::Plan;
use probe::{Probe, Shape};
use products::{Hessian, Jacobian, Products};
use reverse::transposed;
use rows::Rows;

/// The pattern is searched about this far from the first point, where entries that are zero by chance are not.
const NEARBY: f64 = 1e-6;

/// Where one matrix has entries, and a colouring of its columns. Both are made at the first use, and then reused.
///
/// Each use checks that the matrix has no entry elsewhere, as it may where the function takes another branch. A pattern that
/// was found then grows, and one that was given is refused.
#[derive(Debug)]
pub struct Pattern {
    world: Communicator,
    given: Option<Rows>,
    prepared: Option<(Shape, Plan)>,
    searches: usize,
}

impl Pattern {
    /// A pattern that is to be found.
    pub fn new(world: &Communicator) -> Self {
        Self { world: world.clone(), given: None, prepared: None, searches: 0 }
    }

    /// A pattern with these global columns, in any order, for each of this rank's rows. All ranks must give theirs.
    pub fn given(world: &Communicator, rows: impl IntoIterator<Item: IntoIterator<Item = usize>>) -> Self {
        let mut given = Rows::new();
        rows.into_iter().for_each(|row| given.push_sorted(&mut Vec::from_iter(row)));
        Self { given: Some(given), ..Self::new(world) }
    }

    /// The function's outputs, and this rank's rows of their Jacobian. It is collective.
    ///
    /// # Errors
    /// If the function fails on any rank, if the numbers of inputs or outputs have changed, or if a given pattern does not
    /// fit them or lacks an entry.
    #[track_caller]
    pub fn jacobian<F>(&mut self, function: &F, at: &Distributed<f64>) -> Result<(Distributed<f64>, Matrix)>
    where
        F: Function<Dual<f64, 8>> + Function<Real>,
    {
        self.evaluate(&Jacobian(&self.world.clone(), function), at).at(Site::here("Pattern::jacobian"))
    }

    /// The gradient of the sum of the function's outputs, and this rank's rows of the Hessian, with both triangles. It is
    /// collective, and fails as [`jacobian`](Self::jacobian) does.
    #[track_caller]
    pub fn hessian<F>(&mut self, function: &F, at: &Distributed<f64>) -> Result<(Distributed<f64>, Matrix)>
    where
        F: Function<Real<Dual<f64, 8>>>,
    {
        self.evaluate(&Hessian(&self.world.clone(), function), at).at(Site::here("Pattern::hessian"))
    }

    /// The directions of each use: the colours, one for the check, and one for each replicated input. A run of the function
    /// takes eight. It is 0 before the first use.
    pub fn directions(&self) -> usize {
        self.prepared.as_ref().map_or(0, |(shape, plan)| plan.colours + 1 + shape.columns.replicated().len())
    }

    /// How often the matrix has been searched for entries. While this stays the same, so does the pattern.
    pub fn searches(&self) -> usize {
        self.searches
    }

    pub(crate) fn evaluate(
        &mut self,
        products: &dyn Products,
        at: &Distributed<f64>,
    ) -> Result<(Distributed<f64>, Matrix)> {
        let (shape, plan) = match &mut self.prepared {
            Some(prepared) => prepared,
            empty => {
                let (shape, plan) = prepare(&self.world, self.given.clone(), products, at)?;
                self.searches += usize::from(self.given.is_none());
                empty.insert((shape, plan))
            }
        };
        let changed = || error!(InvalidArgument, "the number of inputs has changed; it needs a new `Pattern`");
        let [outputs, inputs] = shape.outputs_and_inputs();
        shape.private.agree(inputs.fits(at).then_some(()).ok_or_else(changed))?;
        let probe = Probe { shape, products, at };
        let mut evaluation = plan.evaluate(&probe)?;
        if !evaluation.is_complete {
            self.searches += 1;
            let found = probe.search()?;
            let missing = found.entries().find(|&(row, column)| plan.rows.find(row, column).is_none());
            let refusal = missing.filter(|_| self.given.is_some()).map(|(row, column)| {
                let [row, column] = shape.unreversed([shape.rows.owned().start + row, column]);
                error!(InvalidArgument, "the given pattern lacks the entry in row {row}, column {column}")
            });
            // If no entry is missing, the check has only seen rounding errors.
            if shape.private.agree_and_sum(refusal.map_or(Ok(()), Err), [missing.is_some().into(), 0, 0])?.1[0] > 0 {
                *plan = Plan::new(shape, plan.rows.union(&found))?;
                evaluation = plan.evaluate(&probe)?;
            }
        }
        let (vector, rows, values) = if shape.is_reversed {
            let (rows, values) = transposed(&shape.private, [inputs, outputs], &plan.rows, evaluation.values)?;
            (products.vector(at)?, Arc::new(rows), values)
        } else {
            (evaluation.vector, plan.rows.clone(), evaluation.values)
        };
        let size = [outputs, inputs].map(|numbering| numbering.replicated().end);
        Ok((vector, Matrix { shape: size, first_row: outputs.owned().start, rows, values }))
    }
}

fn prepare(
    world: &Communicator,
    given: Option<Rows>,
    products: &dyn Products,
    at: &Distributed<f64>,
) -> Result<(Shape, Plan)> {
    let private = world.private()?;
    let inputs = Numbering::of(&private, at)?;
    let givers = private.all_reduce(usize::from(given.is_some()), Sum)?;
    ensure!(givers % private.size() == 0, Mismatch, "only {givers} of {} ranks have given a pattern", private.size());
    let (outputs, is_reversed) = (Numbering::of(&private, &products.vector(at)?)?, !products.has_tangents());
    let (rows, columns) = if is_reversed { (inputs, outputs) } else { (outputs, inputs) };
    let shape = Shape { private, rows, columns, is_reversed, inputs: Default::default() };
    let [outputs, inputs] = shape.outputs_and_inputs();
    let rows = match given {
        Some(given) => {
            shape.private.agree(check_given(&shape, &given))?;
            if is_reversed { transposed(&shape.private, [outputs, inputs], &given, repeat(0.0))?.0 } else { given }
        }
        None => {
            let steps = inputs.vector(|column| NEARBY * random([column as u64, 1]).abs());
            let nearby = at.zip(&steps, |&x, step| if x == 0.0 { *step } else { x * (1.0 + step) });
            // The function may refuse a point that the user has not chosen.
            let search = |at| Probe { shape: &shape, products, at }.search();
            search(&nearby).or_else(|_| search(at))?
        }
    };
    Plan::new(&shape, rows).map(|plan| (shape, plan))
}

fn check_given(shape: &Shape, given: &Rows) -> Result<()> {
    let [outputs, inputs] = shape.outputs_and_inputs();
    let (rows, columns) = (outputs.owned().len(), inputs.replicated().end);
    ensure!(
        given.len() == rows,
        InvalidArgument,
        "the given pattern has {} rows on a rank that has {rows}",
        given.len()
    );
    let outside = given.columns.iter().find(|&&column| column >= columns);
    outside.map_or(Ok(()), |column| {
        Err(error!(InvalidArgument, "the given pattern names column {column}, but there are {columns}"))
    })
}
