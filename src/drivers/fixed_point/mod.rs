//! The adjoint of a converged iteration or residual, from one recorded step.
//!
//! ```
//! use ampi::fixed_point::FixedPoint;
//! use ampi::{Communicator, Equations, Result, Scalar};
//!
//! /// u = u / 2 + p, which converges to u = 2 p.
//! struct Halving;
//!
//! impl<T: Scalar> Equations<T> for Halving {
//!     type State = T;
//!     type Parameters = T;
//!
//!     fn evaluate(&self, _: &Communicator, u: &T, p: &T) -> Result<T> {
//!         Ok(*u * 0.5 + *p)
//!     }
//! }
//!
//! # ampi::testing::on_ranks(2, |world| {
//! let recording = world.record()?;
//! let p = recording.replicated_input(&3.0);
//! let u = FixedPoint::of_iteration().solution(world, Halving, &6.0, &p)?;
//! assert!((recording.gradient_of_sum(u)?.of(&p)? - 4.0).abs() < 1e-8);
//! # Ok(()) });
//! ```

mod entry;
mod iteration;
mod linearization;
mod options;
mod solution;
mod state;

use ampi_tape::{Real, constants, values};

pub use entry::Step;
pub use linearization::Linearization;
pub use options::FixedPoint;

use self::iteration::{System, check_convergence};
use self::linearization::STEP;
use self::state::{Equations, Evaluate, Finding};
use super::Distributed;
use super::linear::Convergence;
use super::stale::DriverRecording;
use super::vectors::add_scaled;
use crate::communicator::Communicator;
use crate::error::{At, Result, Site, ensure, error};

impl FixedPoint<'_> {
    /// The gradient of an objective by the `parameters`, at this rank's part of the converged `state`. It is collective.
    ///
    /// `step` gives the next iterate or the residual, and an objective that is the same on all ranks. It is called a
    /// few times to check the state, then with constant parameters for the iteration, and last with a constant state.
    #[track_caller]
    pub fn solve(
        mut self,
        world: &Communicator,
        state: &[f64],
        parameters: &Distributed<f64>,
        mut step: impl FnMut(&[Real], &Distributed<Real>) -> Result<(Vec<Real>, Real)>,
    ) -> Result<Adjoint> {
        let site = Site::here("FixedPoint::solve");
        let finding = self.examine_closure(world, state, parameters, &mut step).at(site)?;
        // The state of a linear problem does not enter its Jacobian, so the gradient may be right all the same.
        let refusal = finding.refusal(world, finding.is_far_off && finding.is_nonlinear);

        let mut objective = Real::ZERO;
        let by_state = |state: &[Real]| {
            step(state, &parameters.map(|&value| Real::passive(value)))
                .map(|(outputs, value)| (objective = value, outputs).1)
        };
        let linearization = Linearization::new(world, state, by_state).at(site)?;
        let source = linearization.sweep_objective(objective).at(site)?;
        let (iterate, convergence) = self.solve_transposed(world, &linearization, state, &source).at(site)?;
        let tape_bytes = linearization.statistics().bytes;
        drop(linearization);

        let mut pull_back = || {
            let recording = DriverRecording::new(world)?;
            let parameters = recording.distributed_input(parameters);
            let outputs = recording.evaluate(|| {
                let (local, objective) = step(&constants::<Real, _>(state), &parameters)?;
                Ok(Distributed { local, replicated: vec![objective] })
            })?;
            recording
                .sweep_weighted(&outputs, &[Distributed { local: self.weights(&iterate), replicated: vec![1.0] }])?;
            recording.refuse_stale(STEP)?;
            recording.adjoint(&parameters)
        };
        let gradient = convergence.is_converged.then(|| pull_back().at(site)).transpose()?;
        Ok(Adjoint { iterate, convergence, state_residual: finding.residual, refusal, gradient, tape_bytes, site })
    }

    /// Checks the state for [`solve`](Self::solve).
    fn examine_closure(
        &self,
        world: &Communicator,
        state: &[f64],
        parameters: &Distributed<f64>,
        step: &mut impl FnMut(&[Real], &Distributed<Real>) -> Result<(Vec<Real>, Real)>,
    ) -> Result<Finding> {
        // All is active in the first call, so whatever the step keeps from it is stale later, and is found. Were it
        // computed from constants, it would stay a constant and lose its derivative unseen.
        let recording = DriverRecording::new(world)?;
        let (u, p) = (recording.input(state), recording.distributed_input(parameters));
        let outputs = world.private()?.agree_on(|| step(&u, &p))?.0;
        self.examine(world, state, parameters, &values(&outputs), &mut |u, p| {
            Ok(values(&step(&constants::<Real, _>(u), &p.map(|&value| Real::passive(value)))?.0))
        })
    }

    /// Checks that the `state`, at which the step gives `outputs`, is converged.
    fn examine(
        &self,
        world: &Communicator,
        state: &[f64],
        parameters: &Distributed<f64>,
        outputs: &[f64],
        evaluate: &mut Evaluate<'_>,
    ) -> Result<Finding> {
        if self.state_tolerance == f64::INFINITY {
            return Ok(Finding::default());
        }
        let (private, is_residual) = (&world.private()?, self.is_residual);
        let evaluate = &mut |u: &[f64], p: &Distributed<f64>| evaluate(u, p);
        Equations { private, is_residual, state, parameters, evaluate }.examine(outputs, self.state_tolerance)
    }

    /// The seeds of the step's outputs that give the parameters' adjoints: ψ for an iteration, and −ψ for a residual.
    fn weights(&self, adjoint: &[f64]) -> Vec<f64> {
        adjoint.iter().map(|&entry| if self.is_residual { -entry } else { entry }).collect()
    }

    fn solve_transposed(
        &mut self,
        world: &Communicator,
        step: &Linearization,
        state: &[f64],
        b: &[f64],
    ) -> Result<(Vec<f64>, Convergence)> {
        let guess = self.guess(world, step.outputs(), b.len())?;
        // An entry of the residual is an objective per state, so its product with the state has the objective's unit.
        let by_step = &mut |seeds: &[f64]| step.sweep(seeds);
        self.iterate(System { world: &world.private()?, by_step, b, weights: state }, guess)
    }

    /// Where the adjoint starts, for a step with so many `outputs` and a state of this `length`.
    fn guess(&self, world: &Communicator, outputs: usize, length: usize) -> Result<Vec<f64>> {
        let guess = self.first_guess.clone().unwrap_or_else(|| vec![0.0; length]);
        let lengths = [guess.len(), outputs, length];
        world.private()?.agree_on(|| {
            ensure!(
                lengths == [length; 3],
                InvalidArgument,
                "the first guess, the step and the state have the lengths {lengths:?}"
            );
            Ok(guess)
        })
    }

    /// Solves A x = b. `tangents` gives those of the step for a state's, and `sizes` are those of the equations' terms.
    fn solve_for_tangent(
        &mut self,
        private: &Communicator,
        tangents: impl Fn(&[f64]) -> Result<Vec<f64>>,
        b: &[f64],
        sizes: &[f64],
    ) -> Result<Vec<f64>> {
        let zeros = vec![0.0; b.len()];
        // The tangent of a `Dual` that the step holds belongs to `b`, and not to each product.
        let of_held = private.agree_on(|| tangents(&zeros))?;
        let by_step = &mut |direction: &[f64]| {
            let mut product = tangents(direction)?;
            add_scaled(&mut product, -1.0, &of_held);
            Ok(product)
        };
        let weights: Vec<f64> = sizes.iter().map(|size| size.recip()).collect();
        let Self { is_residual, uses_gmres, limits, .. } = *self;
        let precondition = self.precondition_tangent.as_mut().map(|precondition| Box::new(precondition) as _);
        let mut bare = FixedPoint { is_residual, uses_gmres, limits, precondition, ..FixedPoint::of_iteration() };
        let (tangent, convergence) = bare.iterate(System { world: private, by_step, b, weights: &weights }, zeros)?;
        check_convergence(convergence).map(|()| tangent)
    }
}

/// The result of [`FixedPoint::solve`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Adjoint {
    iterate: Vec<f64>,
    convergence: Convergence,
    state_residual: Option<f64>,
    /// Why the state is refused, if it is.
    refusal: Option<String>,
    gradient: Option<Distributed<f64>>,
    tape_bytes: usize,
    site: Site,
}

impl Adjoint {
    /// The total derivatives of the objective by the parameters.
    ///
    /// # Errors
    /// On all ranks, if the iteration did not converge, or the state is far from solving its equations.
    pub fn gradient(&self) -> Result<&Distributed<f64>> {
        if let Some(refusal) = &self.refusal {
            return Err(error!(NotConverged, "{refusal}").at(self.site));
        }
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

    /// The norm of the state's own residual over that of its terms, unless that check is
    /// [off](FixedPoint::state_tolerance).
    pub fn state_residual(&self) -> Option<f64> {
        self.state_residual
    }

    /// The size of this rank's recording of the step.
    pub fn tape_bytes(&self) -> usize {
        self.tape_bytes
    }
}
