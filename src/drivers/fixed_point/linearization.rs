//! A recorded function as its transposed Jacobian.

use ampi_tape::{Real, Statistics};

use crate::communicator::Communicator;
use crate::error::Result;
use crate::recording::Recording;

/// One recording of a function, whose sweeps are products with its transposed Jacobian: the operator for a solver of
/// one's own.
///
/// ```
/// use ampi::fixed_point::Linearization;
/// # ampi::testing::on_ranks(3, |world| {
/// let step = Linearization::record(world, &[2.0], |u| Ok(vec![world.all_reduce(u[0] * u[0], ampi::Sum)?]))?;
/// assert_eq!(step.transposed_product(&[1.0])?, [3.0 * 4.0]);
/// # Ok(()) });
/// ```
#[derive(Debug)]
pub struct Linearization {
    recording: Recording,
    inputs: Vec<Real>,
    outputs: Vec<Real>,
}

impl Linearization {
    /// Records `function` at this rank's part of the `state`. It is collective, and the recording lasts as long as this.
    #[track_caller]
    pub fn record(
        world: &Communicator,
        state: &[f64],
        function: impl FnOnce(&[Real]) -> Result<Vec<Real>>,
    ) -> Result<Self> {
        let recording = world.record()?;
        let inputs = recording.input(state);
        Ok(Self { outputs: function(&inputs)?, inputs, recording })
    }

    /// The transposed Jacobian times `weights`, which has an entry for each of this rank's outputs. It is collective.
    #[track_caller]
    pub fn transposed_product(&self, weights: &[f64]) -> Result<Vec<f64>> {
        let (recording, site) = (&self.recording, crate::error::Site::here("transposed_product"));
        recording.clear_adjoints();
        let fault = recording.seed(&self.outputs, weights).err();
        recording.sweep_seeded(fault).map_err(|error| error.at(site))?;
        recording.adjoint(&self.inputs)
    }

    /// The derivatives by the state of an objective that the function computed, which is the same on all ranks.
    #[track_caller]
    pub fn gradient(&self, objective: Real) -> Result<Vec<f64>> {
        Ok(self.recording.gradient(objective)?.of(&self.inputs)?)
    }

    /// How large this rank's recording is.
    pub fn statistics(&self) -> Statistics {
        self.recording.statistics()
    }

    pub(super) fn outputs(&self) -> usize {
        self.outputs.len()
    }
}
