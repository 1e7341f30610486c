//! A converged state as one entry of a larger recording.

use std::any::{Any, type_name};

use ampi_tape::external::{External, Failure};
use ampi_tape::{Dual, Real, Scalar, constants, hook, values};

use super::iteration::check_convergence;
use super::linearization::Linearization;
use super::options::FixedPoint;
use super::state::Finding;
use crate::communicator::Communicator;
use crate::drivers::Distributed;
use crate::drivers::stale::DriverRecording;

use crate::drivers::vectors::duals;
use crate::error::{At, Result, ensure, error};

/// One step of an iteration, or a residual, written once for every scalar `T`.
pub trait Step<T> {
    /// This rank's part of the next iterate or of the residual.
    ///
    /// A live `Real` that the step holds gets its derivative, as the parameters do.
    fn evaluate(&self, world: &Communicator, state: &[T], parameters: &[T]) -> Result<Vec<T>>;
}

impl FixedPoint<'static> {
    /// Gives a converged `state` its first derivatives by the `parameters`, such as the state before an implicit step.
    ///
    /// The tape gets one entry, and each sweep solves the adjoint there. A solve that does not converge is an error of
    /// that sweep. With `Dual` it solves for the tangent, with the same method. It is collective,
    /// as [`Communicator::call_external`] is.
    ///
    /// [`solution`](Self::solution) does the same for any shape, and at any order.
    ///
    /// # Errors
    /// On all ranks, if the step fails, or if the state leaves a residual above the
    /// [`state_tolerance`](Self::state_tolerance).
    #[track_caller]
    pub fn attach<S, T>(self, world: &Communicator, step: S, state: &[f64], parameters: &[T]) -> Result<Vec<T>>
    where
        S: Step<Real> + Step<Dual> + 'static,
        T: Scalar,
    {
        let caller = world.caller("FixedPoint::attach");
        let (state, primal) = (state.into(), values(parameters));
        let mut entry = Entry {
            options: self,
            world: world.clone(),
            step,
            state,
            parameters: primal,
            held: Vec::new(),
            sizes: Vec::new(),
        };
        entry.examine::<T>().at(caller.site)?;
        let mut inputs = parameters.to_vec();
        if let Some(inputs) = (&mut inputs as &mut dyn Any).downcast_mut::<Vec<Real>>() {
            inputs.extend(&entry.held);
        }
        world.external(&caller, type_name::<S>(), entry, &inputs)
    }
}

/// An external function of the parameters, and then of the values that the step holds.
struct Entry<S> {
    options: FixedPoint<'static>,
    world: Communicator,
    step: S,
    state: Vec<f64>,
    parameters: Vec<f64>,
    /// The variables of the enclosing recordings that the step uses beside its arguments.
    held: Vec<Real>,
    /// The size of each equation's terms. It is kept only for tangents.
    sizes: Vec<f64>,
}

impl<S: Step<Real> + Step<Dual>> Entry<S> {
    /// Checks the state, and finds the values that the step holds. Of the two forms of the step, `T` picks its own.
    fn examine<T: Scalar>(&mut self) -> Result<()> {
        let is_taped = hook::is_taped::<T>();
        if !is_taped && self.options.state_tolerance == f64::INFINITY {
            return Ok(());
        }
        let finding = if !is_taped && size_of::<T>() > size_of::<f64>() {
            let inputs = [&self.state, &self.parameters].map(constants::<Dual, _>);
            let mut finding = self.evaluate_and_examine(&inputs)?.1;
            self.sizes = std::mem::take(&mut finding.sizes);
            finding
        } else {
            // All is active, for the reason given in `examine_closure`.
            let recording = DriverRecording::new(&self.world)?;
            let inputs = [&self.state, &self.parameters].map(|values| recording.input(values));
            let (outputs, finding) = self.evaluate_and_examine(&inputs)?;
            // A held value that is returned as it is has no slot yet.
            let mut lookup = hook::Lookup::new();
            outputs.iter().for_each(|output| _ = lookup.slot(output));
            recording.settle_imports()?;
            self.held = hook::captures(&recording.tape).into_iter().filter(|value| value.is_active()).collect();
            finding
        };
        let refusal = finding.refusal(&self.world, finding.is_far_off || finding.is_nonlinear);
        refusal.map_or(Ok(()), |refusal| Err(error!(NotConverged, "{refusal}")))
    }

    fn evaluate_and_examine<T: Scalar>(&self, [u, p]: &[Vec<T>; 2]) -> Result<(Vec<T>, Finding)>
    where
        S: Step<T>,
    {
        let Self { options, world, step, state, parameters, .. } = self;
        let evaluate = |u: &[T], p: &[T]| Step::<T>::evaluate(step, world, u, p);
        let outputs = world.private()?.agree_on(|| evaluate(u, p))?;
        let finding =
            options.examine(world, state, &Distributed::local(&**parameters), &values(&outputs), &mut |u, p| {
                Ok(values(&evaluate(&constants::<T, _>(u), &constants::<T, _>(&p.local))?))
            })?;
        Ok((outputs, finding))
    }
}

impl<S: Step<Real> + Step<Dual> + 'static> External for Entry<S> {
    fn value(&mut self, _: &[f64]) -> Result<Vec<f64>, Failure> {
        Ok(self.state.clone())
    }

    fn adjoint(&mut self, of_state: &[f64], of_inputs: &mut [f64]) -> Result<(), Failure> {
        let Self { options, world, step, state, parameters, held, .. } = self;
        let by_state =
            Linearization::new(world, state, |u| step.evaluate(world, u, &constants::<Real, _>(parameters)))?;
        let (adjoint, convergence) = options.solve_transposed(world, &by_state, state, of_state)?;
        check_convergence(convergence)?;
        drop(by_state);
        let by_parameters =
            Linearization::new(world, parameters, |p| step.evaluate(world, &constants::<Real, _>(state), p))?;
        let (of_parameters, of_held) = of_inputs.split_at_mut(parameters.len());
        of_parameters.copy_from_slice(&by_parameters.sweep(&options.weights(&adjoint))?);
        of_held.copy_from_slice(&by_parameters.adjoints_of(held)?);
        Ok(())
    }

    fn tangent(&mut self, of_parameters: &[f64], of_state: &mut [f64]) -> Result<(), Failure> {
        let Self { options, world, step, state, parameters, sizes, .. } = self;
        let tangents = |state: Vec<Dual>, parameters: Vec<Dual>| {
            Ok(step.evaluate(world, &state, &parameters)?.into_iter().map(Dual::tangent).collect::<Vec<_>>())
        };
        let private = &world.private()?;
        let source = private.agree_on(|| {
            let source = tangents(constants::<Dual, _>(state), duals(parameters, of_parameters))?;
            let (rows, wanted) = (source.len(), state.len());
            ensure!(rows == wanted, Tape, "the step gives {rows} entries for a state of {wanted}");
            Ok(options.weights(&source))
        })?;
        let by_state = |direction: &[f64]| tangents(duals(state, direction), constants::<Dual, _>(parameters));
        of_state.copy_from_slice(&options.solve_for_tangent(private, by_state, &source, sizes)?);
        Ok(())
    }

    fn bytes(&self) -> usize {
        size_of::<Self>() + size_of_val(&*self.state) + size_of_val(&*self.parameters) + size_of_val(&*self.held)
    }
}
