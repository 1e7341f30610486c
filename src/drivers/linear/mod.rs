//! Distributed linear solves, differentiated with no iteration on the tape.
//!
//! ```
//! use ampi::external::Failure;
//! use ampi::linear::{self, Solver};
//!
//! /// A matrix with one entry on each rank's diagonal.
//! struct Diagonal(f64);
//!
//! impl Solver for Diagonal {
//!     fn solve(&mut self, b: &[f64]) -> Result<Vec<f64>, Failure> {
//!         Ok(vec![b[0] / self.0])
//!     }
//!
//!     fn solve_transposed(&mut self, b: &[f64]) -> Result<Vec<f64>, Failure> {
//!         self.solve(b)
//!     }
//! }
//!
//! # ampi::testing::on_ranks(2, |world| {
//! let recording = world.record()?;
//! let (a, b) = recording.input(&(2.0, 6.0));
//! let x = linear::solve_with_matrix(world, Diagonal(2.0), &[b], |x| Ok(vec![a * x[0]]))?;
//! assert_eq!(recording.gradient_of_sum(x[0])?.of(&(a, b))?, (-1.5, 0.5));
//! # Ok(()) });
//! ```

mod gmres;
mod system;

use std::any::type_name;

use ampi_tape::external::{External, Failure};
use ampi_tape::{Scalar, constants, values};

use self::system::check_residual;
use crate::communicator::Communicator;
use crate::error::{At, Error, Result, ensure};
pub(super) use gmres::Callbacks;
pub use gmres::{Convergence, Gmres};
pub use system::System;

/// Solvers for a matrix A and for its transpose, on `f64`. Each rank passes and gets its own rows.
///
/// They may communicate, through ampi or raw MPI. The tape keeps the object until the recording ends.
///
/// A [`System`] takes solvers that borrow, and vectors of any shape.
pub trait Solver: 'static {
    /// The x with A x = b.
    fn solve(&mut self, b: &[f64]) -> Result<Vec<f64>, Failure>;

    /// The x with Aᵀ x = b.
    fn solve_transposed(&mut self, b: &[f64]) -> Result<Vec<f64>, Failure>;
}

/// The x with A x = b, and its derivatives by `b`. A is constant, so it needs no entries and costs no tape.
///
/// It is collective, as [`Communicator::call_external`] is.
#[track_caller]
pub fn solve<S: Solver, T: Scalar>(world: &Communicator, solver: S, b: &[T]) -> Result<Vec<T>> {
    world.external(&world.caller("linear::solve"), type_name::<S>(), Solve { solver, known: None }, b)
}

/// As [`solve`], with the derivatives by whatever A depends on too. `multiply` gives A x, and is recorded once.
///
/// # Errors
/// On all ranks, if a solver fails, or if its solution leaves a relative residual above 10⁻³ with `multiply`.
#[track_caller]
pub fn solve_with_matrix<S: Solver, T: Scalar>(
    world: &Communicator,
    mut solver: S,
    b: &[T],
    multiply: impl FnOnce(&[T]) -> Result<Vec<T>>,
) -> Result<Vec<T>> {
    let caller = world.caller("linear::solve_with_matrix");
    let linearize = || {
        let private = world.private()?;
        let x = private.agree_on(|| solver.solve(&values(b)).map_err(|failure| Error::of_failure(&failure)))?;
        let product = private.agree_on(|| {
            let product = multiply(&constants::<T, _>(&x))?;
            let (rows, wanted) = (product.len(), b.len());
            ensure!(rows == wanted, InvalidArgument, "the product has {rows} rows, and the right-hand side {wanted}");
            Ok(product)
        })?;
        // A x = b gives A dx = db - dA x, which is the derivative of this residual at a constant x.
        let residual: Vec<T> = b.iter().zip(product).map(|(&b, product)| b - product).collect();
        check_residual(&private, &values(&residual), &values(b))?;
        Ok::<_, Error>((x, residual))
    };
    let (x, residual) = linearize().at(caller.site)?;
    world.external(&caller, type_name::<S>(), Solve { solver, known: Some(x) }, &residual)
}

struct Solve<S> {
    solver: S,
    /// The solution, if it has been computed already.
    known: Option<Vec<f64>>,
}

fn copy(solution: Vec<f64>, target: &mut [f64]) -> Result<(), Failure> {
    if solution.len() != target.len() {
        return Err(format!("the solver gave {} rows, and {} are needed", solution.len(), target.len()).into());
    }
    target.copy_from_slice(&solution);
    Ok(())
}

impl<S: Solver> External for Solve<S> {
    fn value(&mut self, b: &[f64]) -> Result<Vec<f64>, Failure> {
        self.known.take().map_or_else(|| self.solver.solve(b), Ok)
    }

    fn adjoint(&mut self, of_x: &[f64], of_b: &mut [f64]) -> Result<(), Failure> {
        copy(self.solver.solve_transposed(of_x)?, of_b)
    }

    fn tangent(&mut self, of_b: &[f64], of_x: &mut [f64]) -> Result<(), Failure> {
        copy(self.solver.solve(of_b)?, of_x)
    }
}
