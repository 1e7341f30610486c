//! A linear system whose vectors have any shape.

use std::fmt;

use ampi_tape::{Real, Scalar, values};

use crate::communicator::Communicator;
use crate::drivers::implicit::{self, Equations, Form, Method, Parameters, Solved, State};
use crate::drivers::scope::InScope;
use crate::drivers::shapes::same;
use crate::drivers::vectors::{add_scaled, dot, finite_or_zero, norm};
use crate::error::{Result, ensure};
use crate::op::{LogicalOr, Sum};
use crate::request::Private;

/// A larger relative residual means that the solver and the product do not describe the same system.
const LARGEST_RESIDUAL: f64 = 1e-3;

pub(super) fn check_residual(private: &Communicator, residual: &[f64], b: &[f64]) -> Result<()> {
    let (left, whole) = (norm(private, residual)?, norm(private, b)?);
    ensure!(
        left <= LARGEST_RESIDUAL * whole,
        NotConverged,
        "|b - A x| is {left:.1e} and |b| is {whole:.1e}: the solver has not converged, or is of another matrix"
    );
    Ok(())
}

type Solver<'a, X> = Box<dyn FnMut(&X) -> Result<X> + 'a>;

/// A x = b, where A depends on parameters: the product with A for every scalar, and your solvers on `f64`.
///
/// ```
/// use ampi::linear::System;
/// use ampi::{Communicator, Equations, Result, Scalar};
///
/// /// A matrix with one entry on each rank's diagonal.
/// struct Diagonal;
///
/// impl<T: Scalar> Equations<T> for Diagonal {
///     type State = T;
///     type Parameters = T;
///
///     fn evaluate(&self, _: &Communicator, x: &T, a: &T) -> Result<T> {
///         Ok(*a * *x)
///     }
/// }
///
/// # ampi::testing::on_ranks(2, |world| {
/// let recording = world.record()?;
/// let (a, b) = recording.input(&(2.0, 6.0));
/// let x = System::symmetric(Diagonal, |b| Ok(b / 2.0)).solution(world, &b, &a)?;
/// assert_eq!(recording.gradient_of_sum(x)?.of(&(a, b))?, (-1.5, 0.5));
/// # Ok(()) });
/// ```
#[must_use]
pub struct System<'a, E: Equations<f64>> {
    product: E,
    solvers: Solvers<'a, E::State>,
}

struct Solvers<'a, X> {
    solve: Solver<'a, X>,
    solve_transposed: Option<Solver<'a, X>>,
}

impl<'a, E: Equations<f64> + 'a> System<'a, E> {
    /// `product` gives A x. The solvers give the x with A x = b and with Aᵀ x = b. They may communicate, also by raw MPI.
    pub fn new(
        product: E,
        solve: impl FnMut(&E::State) -> Result<E::State> + 'a,
        solve_transposed: impl FnMut(&E::State) -> Result<E::State> + 'a,
    ) -> Self {
        Self {
            product,
            solvers: Solvers { solve: Box::new(solve), solve_transposed: Some(Box::new(solve_transposed)) },
        }
    }

    /// As [`new`](Self::new), for an A that is its own transpose.
    pub fn symmetric(product: E, solve: impl FnMut(&E::State) -> Result<E::State> + 'a) -> Self {
        Self { product, solvers: Solvers { solve: Box::new(solve), solve_transposed: None } }
    }

    /// The x with A x = `b`, and its derivatives of any order by `b` and the `parameters`. It is collective, as
    /// [`Communicator::call_external`] is.
    ///
    /// The tape gets one entry. The product is recorded only while a sweep is there.
    ///
    /// # Errors
    /// On all ranks, if a solver or the product fails, or if x leaves a relative residual above 10⁻³.
    #[track_caller]
    pub fn solution<T: Scalar>(
        self,
        world: &impl InScope<'a>,
        b: &State<E, T>,
        parameters: &Parameters<E, T>,
    ) -> Result<State<E, T>>
    where
        E: Equations<T> + Equations<T::Untaped> + Equations<Real<T::Untaped>>,
    {
        let (Self { product, mut solvers }, host) = (self, world.host(Private));
        implicit::solution::<E, T, _>(host, &host.world.caller("System::solution"), Some(b), parameters, |parameters| {
            let (private, b): (_, State<E, f64>) = (host.world.private()?, same(values(b)));
            let solved = Solved::new(host.world, product, private.agree_on(|| (solvers.solve)(&b))?, parameters);
            let (b, x) =
                private.agree_on(|| Ok((solved.lengths.vector(&b)?, solved.lengths.vector(&solved.state)?)))?;
            let mut residual = private.agree_on(|| solved.evaluate::<f64>(&x, &solved.parameters))?;
            add_scaled(&mut residual, -1.0, &b);
            check_residual(&private, &residual, &b).map(|()| (solved, solvers))
        })
    }
}

impl<E: Equations<f64>> Method<E> for Solvers<'_, E::State> {
    fn form(&self) -> Form {
        Form::Residual
    }

    fn solve(&mut self, solved: &Solved<E>, b: &[f64]) -> Result<Vec<f64>> {
        call(&mut self.solve, solved, b)
    }

    fn solve_transposed(&mut self, solved: &Solved<E>, b: &[f64], is_value: bool) -> Result<Vec<f64>> {
        let adjoint = call(self.solve_transposed.as_mut().unwrap_or(&mut self.solve), solved, b)?;
        if is_value {
            check_transposed(solved, &adjoint, b)?;
        }
        Ok(adjoint)
    }
}

fn call<E: Equations<f64>>(solver: &mut Solver<'_, E::State>, solved: &Solved<E>, b: &[f64]) -> Result<Vec<f64>> {
    let private = solved.world.private()?;
    // Seeds and tangents are often zero, and many solvers would divide by that.
    if !private.all_reduce(b.iter().any(|&entry| entry != 0.0), LogicalOr)? {
        return Ok(b.into());
    }
    private.agree_on(|| solved.lengths.vector(&solver(&solved.shaped(b))?))
}

/// If Aᵀ ψ = b, then ψ · A x = b · x. So one product can show that a matrix is not symmetric after all.
///
/// The solution serves as x, because then the test also holds for a singular A whose solver projects its right-hand side.
fn check_transposed<E: Equations<f64>>(solved: &Solved<E>, adjoint: &[f64], b: &[f64]) -> Result<()> {
    let (private, x) = (solved.world.private()?, solved.lengths.vector(&solved.state)?);
    let product = private.agree_on(|| solved.evaluate::<f64>(&x, &solved.parameters))?;
    let [left, right] = private.all_reduce([dot(adjoint, &product), dot(b, &x)], Sum)?;
    let least_residual = finite_or_zero((left - right).abs() / norm(&private, &x)? / norm(&private, b)?);
    ensure!(
        least_residual <= LARGEST_RESIDUAL,
        NotConverged,
        "|b - Aᵀ x| is at least {least_residual:.1e} |b|: the transposed solver has not converged, or is of another matrix"
    );
    Ok(())
}

impl<E: Equations<f64>> fmt::Debug for System<'_, E> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("System").finish_non_exhaustive()
    }
}
