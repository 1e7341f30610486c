//! A driver's recording of the user's function, which finds the stale values that lose a derivative.

use std::fmt::Display;
use std::ops::Deref;
use std::sync::Once;

use ampi_tape::hook::shapes::{self, Adjoints, Leaves};
use ampi_tape::{Real, Shape, Value, hook};

use super::Distributed;
use crate::communicator::Communicator;
use crate::error::{Result, ensure};
use crate::recording::Recording;

/// When it ends its variables *expire*, so that later ones can tell them from other stale values.
#[derive(Debug)]
pub(super) struct DriverRecording<V: Value = f64>(Recording<V>);

impl<V: Value> DriverRecording<V> {
    #[track_caller]
    pub fn new(world: &Communicator) -> Result<Self> {
        let recording = world.record_with::<V>()?;
        // A program that turns strict mode off by name wants its stale values as constants.
        hook::capture_expired(&recording.tape, recording.record.settings().strict != Some(false));
        Ok(Self(recording))
    }

    /// Inputs for the leaves of `parameters`, whose last scalars are `replicated`. Only the `active` fields become variables.
    pub fn parameter_inputs(
        &self,
        parameters: &impl Shape<Scalar = V>,
        replicated: usize,
        active: &[bool],
    ) -> Leaves<Real<V>> {
        let Leaves { scalars, fields } = Leaves::of(parameters);
        let (own, replicated) = scalars.split_at(scalars.len() - replicated);
        let mut scalars = self.input(own);
        scalars.extend(self.replicated_input(replicated));
        let input = |(field, &is_active)| if is_active { shapes::input_field(&self.tape, field) } else { field };
        Leaves { scalars, fields: fields.into_iter().zip(active).map(input).collect() }
    }

    /// The adjoints of `inputs`. Those of fields are moved off the tape.
    pub fn take_adjoints(&self, inputs: &Leaves<Real<V>>) -> Result<Adjoints<V>> {
        let scalars = self.adjoint_row(0, &inputs.scalars)?;
        Ok(Leaves { scalars, fields: shapes::take_field_adjoints(&self.tape, &inputs.fields)? })
    }

    /// Gives a slot to each of the `outputs` that is itself an expired value.
    pub fn capture<'a>(&self, outputs: impl IntoIterator<Item = &'a mut Real<V>>) {
        outputs.into_iter().filter(|output| hook::is_expired(**output)).for_each(|output| *output *= 1.0);
    }

    /// Runs the user's `function` on all ranks.
    pub fn evaluate(&self, function: impl FnOnce() -> Result<Distributed<Real<V>>>) -> Result<Distributed<Real<V>>> {
        let mut outputs = self.communicator.private()?.agree_on(function)?;
        self.capture(outputs.local.iter_mut().chain(&mut outputs.replicated));
        Ok(outputs)
    }

    /// The values from earlier recordings of drivers that this one has used.
    pub fn expired_values(&self) -> Vec<Real<V>> {
        hook::captures(&self.tape).into_iter().filter(|&value| hook::is_expired(value)).collect()
    }

    /// Fails on all ranks if the last sweep left an adjoint at an expired value. The error names `function`.
    pub fn refuse_stale(&self, function: impl Display) -> Result<()> {
        let expired = self.expired_values();
        let check = |direction| {
            let adjoints = self.adjoint_row(direction, &expired)?;
            ensure!(
                bytemuck::cast_slice::<V, f64>(&adjoints).iter().all(|&adjoint| adjoint == 0.0),
                Tape,
                "{function} depends on a stale value, which was kept from an earlier call and has lost its derivative. \
                 Compute it in each call, or keep its `value()` if it is meant as a constant"
            );
            Ok(())
        };
        self.communicator.private()?.agree((0..self.directions()).try_for_each(check))
    }
}

impl<V: Value> Deref for DriverRecording<V> {
    type Target = Recording<V>;

    fn deref(&self) -> &Recording<V> {
        &self.0
    }
}

impl<V: Value> Drop for DriverRecording<V> {
    fn drop(&mut self) {
        static WARNING: Once = Once::new();
        hook::expire(&self.tape);
        // A value from one of the user's own recordings may well be meant as a constant.
        if self.record.settings().strict.is_none() && self.statistics().stale_uses > 0 {
            WARNING.call_once(|| {
                eprintln!(
                    "ampi: on rank {}, a driver's function used a stale value, which counts as a constant. \
                     Set the hint `ampi_strict` to make that an error, or to `false` to accept it",
                    self.record.membership.own()
                );
            });
        }
    }
}
