//! The adjoint of a converged iteration or residual, from one recorded step.
//!
//! ```
//! use ampi::fixed_point::FixedPoint;
//! use ampi::{Distributed, Sum};
//!
//! # ampi::testing::on_ranks(2, |world| {
//! // u = u / 2 + p has converged to u = 2 p, and the objective is the sum of all u.
//! let p = Distributed::replicated([3.0]);
//! let adjoint = FixedPoint::of_iteration().solve(world, &[6.0], &p, |u, p| {
//!     Ok((vec![u[0] * 0.5 + p.replicated[0]], world.all_reduce(u[0], Sum)?))
//! })?;
//! assert!((adjoint.gradient()?.replicated[0] - 4.0).abs() < 1e-8);
//! # Ok(()) });
//! ```

mod entry;
mod linearization;

use std::fmt;

use ampi_tape::{Real, constants};

pub use entry::Step;
pub use linearization::Linearization;

use super::Distributed;
use super::linear::{Convergence, Gmres, Watcher, add_scaled, norm};
use crate::communicator::Communicator;
use crate::error::{At, Result, Site, ensure};

type Preconditioner<'a> = dyn FnMut(&mut [f64]) + 'a;

/// How the adjoint equation Aᵀ ψ = (∂J/∂u)ᵀ is solved, by repeated sweeps. All ranks give the same options.
///
/// A is I − ∂G/∂u for an iteration u = G(u, p), and ∂R/∂u for a residual R(u, p) = 0.
#[must_use]
pub struct FixedPoint<'a> {
    is_residual: bool,
    uses_gmres: bool,
    limits: Gmres,
    first_guess: Option<Vec<f64>>,
    precondition: Box<Preconditioner<'a>>,
    watcher: Option<Box<Watcher<'a>>>,
}

impl<'a> FixedPoint<'a> {
    /// For a step that gives the next iterate. The adjoint is iterated too, unless [`gmres`](Self::gmres) is asked for.
    pub fn of_iteration() -> Self {
        let (limits, precondition) = (Gmres::new(1e-10), Box::new(|_: &mut [f64]| ()));
        Self { is_residual: false, uses_gmres: false, limits, first_guess: None, precondition, watcher: None }
    }

    /// For a step that gives the residual. The adjoint is found by GMRES.
    pub fn of_residual() -> Self {
        Self { is_residual: true, uses_gmres: true, ..Self::of_iteration() }
    }

    /// Uses GMRES, with a restart after so many iterations. That of [`of_residual`](Self::of_residual) is 30.
    pub fn gmres(self, restart: usize) -> Self {
        Self { uses_gmres: true, limits: self.limits.restart(restart), ..self }
    }

    /// Uses plain iteration: each adds the preconditioned residual to ψ.
    pub fn plain_iteration(self) -> Self {
        Self { uses_gmres: false, ..self }
    }

    /// Stops at this residual, relative to the right-hand side. The default is 10⁻¹⁰.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { limits: Gmres { tolerance, ..self.limits }, ..self }
    }

    /// Gives up after so many sweeps. The default is 1,000.
    pub fn max_iterations(self, iterations: usize) -> Self {
        Self { limits: self.limits.max_iterations(iterations), ..self }
    }

    /// Starts from this ψ, such as an earlier solve's [`iterate`](Adjoint::iterate), and not from zero.
    pub fn first_guess(self, adjoint: impl Into<Vec<f64>>) -> Self {
        Self { first_guess: Some(adjoint.into()), ..self }
    }

    /// `precondition` overwrites a vector with an approximation of A⁻ᵀ times it, and must be linear.
    pub fn preconditioner(self, precondition: impl FnMut(&mut [f64]) + 'a) -> Self {
        Self { precondition: Box::new(precondition), ..self }
    }

    /// Shows each iterate to `watcher`. With GMRES, forming it costs one more use of the preconditioner.
    pub fn watch(self, watcher: impl FnMut(&[f64], Convergence) + 'a) -> Self {
        Self { watcher: Some(Box::new(watcher)), ..self }
    }

    /// The gradient of an objective by the `parameters`, at this rank's part of the converged `state`. It is collective.
    ///
    /// `step` gives the next iterate or the residual, and an objective that is the same on all ranks. It is recorded
    /// twice: for the iteration with constant parameters, and then with a constant state.
    #[track_caller]
    pub fn solve(
        mut self,
        world: &Communicator,
        state: &[f64],
        parameters: &Distributed<f64>,
        mut step: impl FnMut(&[Real], &Distributed<Real>) -> Result<(Vec<Real>, Real)>,
    ) -> Result<Adjoint> {
        let site = Site::here("FixedPoint::solve");
        let mut objective = Real::ZERO;
        let linearization = Linearization::record(world, state, |state| {
            step(state, &parameters.map(|&value| Real::passive(value)))
                .map(|(outputs, value)| (objective = value, outputs).1)
        })?;
        let source = linearization.gradient(objective).at(site)?;
        let (iterate, convergence) = self.solve_transposed(world, &linearization, &source).at(site)?;
        let tape_bytes = linearization.statistics().bytes;
        drop(linearization);

        let mut pull_back = || {
            let recording = world.record()?;
            let parameters = recording.distributed_input(parameters);
            let (local, objective) = step(&constants::<Real, _>(state), &parameters)?;
            let weights = Distributed { local: self.weights(&iterate), replicated: vec![1.0] };
            recording.sweep_weighted(&Distributed { local, replicated: vec![objective] }, &[weights])?;
            recording.distributed_adjoint(0, &parameters)
        };
        let gradient = convergence.is_converged.then(|| pull_back().at(site)).transpose()?;
        Ok(Adjoint { iterate, convergence, gradient, tape_bytes, site })
    }

    /// What the step's outputs are seeded with, to get from ψ to the parameters' adjoints.
    fn weights(&self, adjoint: &[f64]) -> Vec<f64> {
        adjoint.iter().map(|&entry| if self.is_residual { -entry } else { entry }).collect()
    }

    fn solve_transposed(
        &mut self,
        world: &Communicator,
        step: &Linearization,
        b: &[f64],
    ) -> Result<(Vec<f64>, Convergence)> {
        let guess = self.first_guess.clone().unwrap_or_else(|| vec![0.0; b.len()]);
        let lengths = [guess.len(), step.outputs(), b.len()];
        world.private()?.agree((|| {
            ensure!(
                lengths == [b.len(); 3],
                InvalidArgument,
                "the first guess, the step and the state have the lengths {lengths:?}"
            );
            Ok(())
        })())?;
        self.iterate(world, &mut |weights| step.transposed_product(weights), b, guess)
    }

    /// Solves with the matrix whose step has the Jacobian products `by_step`.
    fn iterate(
        &mut self,
        world: &Communicator,
        by_step: &mut dyn FnMut(&[f64]) -> Result<Vec<f64>>,
        b: &[f64],
        mut x: Vec<f64>,
    ) -> Result<(Vec<f64>, Convergence)> {
        let (world, limits, is_residual) = (&world.private()?, self.limits, self.is_residual);
        let mut multiply = |x: &[f64]| {
            let product = by_step(x)?;
            Ok(if is_residual { product } else { x.iter().zip(product).map(|(x, product)| x - product).collect() })
        };
        if self.uses_gmres {
            let standing =
                limits.iterate(world, &mut multiply, &mut self.precondition, self.watcher.as_deref_mut(), b, &mut x)?;
            return Ok((x, standing));
        }
        let scale = norm(world, b)?;
        if scale == 0.0 {
            return Ok((vec![0.0; b.len()], limits.standing(0, 0.0)));
        }
        for iterations in 0.. {
            let mut residual = b.to_vec();
            add_scaled(&mut residual, -1.0, &multiply(&x)?);
            let standing = limits.standing(iterations, norm(world, &residual)? / scale);
            self.watcher.iter_mut().filter(|_| iterations > 0).for_each(|watcher| watcher(&x, standing));
            if !limits.goes_on(standing) {
                return Ok((x, standing));
            }
            (self.precondition)(&mut residual);
            add_scaled(&mut x, 1.0, &residual);
        }
        unreachable!("the iterations are limited")
    }
}

impl fmt::Debug for FixedPoint<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut options = formatter.debug_struct("FixedPoint");
        options.field("is_residual", &self.is_residual).field("uses_gmres", &self.uses_gmres);
        options.field("limits", &self.limits).finish_non_exhaustive()
    }
}

fn check_convergence(standing: Convergence) -> Result<()> {
    let Convergence { iterations, residual, is_converged } = standing;
    ensure!(
        is_converged,
        NotConverged,
        "the adjoint did not converge: its residual is {residual:.1e} after {iterations} iterations"
    );
    Ok(())
}

/// The result of [`FixedPoint::solve`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Adjoint {
    iterate: Vec<f64>,
    convergence: Convergence,
    gradient: Option<Distributed<f64>>,
    tape_bytes: usize,
    site: Site,
}

impl Adjoint {
    /// The total derivatives of the objective by the parameters.
    ///
    /// # Errors
    /// On all ranks, if the iteration did not converge.
    pub fn gradient(&self) -> Result<&Distributed<f64>> {
        check_convergence(self.convergence).at(self.site)?;
        Ok(self.gradient.as_ref().expect("it has converged"))
    }

    /// This rank's part of the last ψ, whether or not that converged.
    pub fn iterate(&self) -> &[f64] {
        &self.iterate
    }

    /// How far the iteration got.
    pub fn convergence(&self) -> Convergence {
        self.convergence
    }

    /// The size of this rank's recording of the step.
    pub fn tape_bytes(&self) -> usize {
        self.tape_bytes
    }
}
