//! A converged state as one entry of a larger recording.

use std::any::type_name;

use ampi_tape::external::{External, Failure};
use ampi_tape::{Dual, Real, Scalar, constants};

use super::{FixedPoint, Linearization, check_convergence};
use crate::communicator::Communicator;
use crate::error::Result;

/// One step of an iteration, or a residual, written once for every scalar `T`.
pub trait Step<T> {
    /// This rank's part of the next iterate or of the residual. All that it depends on must be among the arguments.
    fn evaluate(&self, world: &Communicator, state: &[T], parameters: &[T]) -> Result<Vec<T>>;
}

impl FixedPoint<'static> {
    /// Gives a converged `state` its first derivatives by the `parameters`, such as the state before an implicit step.
    ///
    /// The tape gets one entry, and each sweep solves the adjoint there. A solve that does not converge is an error of
    /// that sweep. With `Dual` it solves for the tangent, with the same method but no preconditioner. It is collective,
    /// as [`Communicator::call_external`] is.
    #[track_caller]
    pub fn attach<S, T>(self, world: &Communicator, step: S, state: &[f64], parameters: &[T]) -> Result<Vec<T>>
    where
        S: Step<Real> + Step<Dual> + 'static,
        T: Scalar,
    {
        let entry = Entry { options: self, world: world.clone(), step, state: state.into(), parameters: Vec::new() };
        world.external(&world.caller("FixedPoint::attach"), type_name::<S>(), entry, parameters)
    }
}

struct Entry<S> {
    options: FixedPoint<'static>,
    world: Communicator,
    step: S,
    state: Vec<f64>,
    parameters: Vec<f64>,
}

fn duals(values: &[f64], tangents: &[f64]) -> Vec<Dual> {
    values.iter().zip(tangents).map(|(&value, &tangent)| Dual::new(value, [tangent])).collect()
}

impl<S: Step<Real> + Step<Dual> + 'static> External for Entry<S> {
    fn value(&mut self, parameters: &[f64]) -> Result<Vec<f64>, Failure> {
        self.parameters = parameters.into();
        Ok(self.state.clone())
    }

    fn adjoint(&mut self, of_state: &[f64], of_parameters: &mut [f64]) -> Result<(), Failure> {
        let Self { options, world, step, state, parameters } = self;
        let by_state =
            Linearization::record(world, state, |u| step.evaluate(world, u, &constants::<Real, _>(parameters)))?;
        let (adjoint, standing) = options.solve_transposed(world, &by_state, of_state)?;
        check_convergence(standing)?;
        drop(by_state);
        let by_parameters =
            Linearization::record(world, parameters, |p| step.evaluate(world, &constants::<Real, _>(state), p))?;
        of_parameters.copy_from_slice(&by_parameters.transposed_product(&options.weights(&adjoint))?);
        Ok(())
    }

    fn tangent(&mut self, of_parameters: &[f64], of_state: &mut [f64]) -> Result<(), Failure> {
        let Self { options, world, step, state, parameters } = self;
        let tangents = |state: Vec<Dual>, parameters: Vec<Dual>| {
            Ok(step.evaluate(world, &state, &parameters)?.into_iter().map(Dual::tangent).collect::<Vec<_>>())
        };
        let source = options.weights(&tangents(constants::<Dual, _>(state), duals(parameters, of_parameters))?);
        if source.len() != state.len() {
            return Err(format!("the step gives {} entries for a state of {}", source.len(), state.len()).into());
        }
        let FixedPoint { is_residual, uses_gmres, limits, .. } = *options;
        let mut by_state = |direction: &[f64]| tangents(duals(state, direction), constants::<Dual, _>(parameters));
        let mut bare = FixedPoint { is_residual, uses_gmres, limits, ..FixedPoint::of_iteration() };
        let (tangent, standing) = bare.iterate(world, &mut by_state, &source, vec![0.0; state.len()])?;
        check_convergence(standing)?;
        of_state.copy_from_slice(&tangent);
        Ok(())
    }

    fn bytes(&self) -> usize {
        size_of::<Self>() + size_of_val(&*self.state) + size_of_val(&*self.parameters)
    }
}
