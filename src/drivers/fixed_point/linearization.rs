//! A recorded function as its transposed Jacobian.

use ampi_tape::{Real, Statistics};

use crate::communicator::Communicator;
use crate::drivers::stale::DriverRecording;
use crate::error::{At, Result, Site};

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
    recording: DriverRecording,
    inputs: Vec<Real>,
    outputs: Vec<Real>,
    /// Whether any rank has used a value from an earlier recording. Only then need the products be checked.
    has_expired_values: bool,
}

/// What errors call the recorded function.
pub(super) const STEP: &str = "the step of the fixed point";

impl Linearization {
    /// Records `function` at this rank's part of the `state`. It is collective, and the recording lasts as long as this.
    #[track_caller]
    pub fn record(
        world: &Communicator,
        state: &[f64],
        function: impl FnOnce(&[Real]) -> Result<Vec<Real>>,
    ) -> Result<Self> {
        Self::new(world, state, function).at(Site::here("Linearization::record"))
    }

    pub(super) fn new(
        world: &Communicator,
        state: &[f64],
        function: impl FnOnce(&[Real]) -> Result<Vec<Real>>,
    ) -> Result<Self> {
        let (private, recording) = (world.private()?, DriverRecording::new(world)?);
        let inputs = recording.input(state);
        let mut outputs = private.sharing_panic(|| function(&inputs));
        recording.capture(outputs.iter_mut().flatten());
        let (outputs, [expired, ..]) =
            private.agree_and_sum(outputs, [recording.expired_values().len() as i64, 0, 0])?;
        Ok(Self { recording, inputs, outputs, has_expired_values: expired > 0 })
    }

    /// The transposed Jacobian times `weights`, which has an entry for each of this rank's outputs. It is collective.
    #[track_caller]
    pub fn transposed_product(&self, weights: &[f64]) -> Result<Vec<f64>> {
        self.sweep(weights).at(Site::here("transposed_product"))
    }

    /// As [`transposed_product`](Self::transposed_product), for a caller that names its own call in errors.
    #[track_caller]
    pub(super) fn sweep(&self, weights: &[f64]) -> Result<Vec<f64>> {
        let recording = &self.recording;
        recording.clear_adjoints();
        recording.sweep_seeded(recording.seed(&self.outputs, weights).err())?;
        if self.has_expired_values {
            recording.refuse_stale(STEP)?;
        }
        recording.adjoint(&self.inputs)
    }

    /// The derivatives by the state of an objective that the function computed, which is the same on all ranks.
    #[track_caller]
    pub fn gradient(&self, objective: Real) -> Result<Vec<f64>> {
        self.sweep_objective(objective).at(Site::here("Linearization::gradient"))
    }

    #[track_caller]
    pub(super) fn sweep_objective(&self, mut objective: Real) -> Result<Vec<f64>> {
        self.recording.capture([&mut objective]);
        let gradient = self.recording.gradient(objective)?;
        self.recording.refuse_stale(STEP)?;
        Ok(gradient.of(&self.inputs)?)
    }

    /// How large this rank's recording is.
    pub fn statistics(&self) -> Statistics {
        self.recording.statistics()
    }

    /// The adjoints that the last product left at `values` of an enclosing recording.
    pub(super) fn adjoints_of(&self, values: &[Real]) -> Result<Vec<f64>> {
        self.recording.adjoint(values)
    }

    pub(super) fn outputs(&self) -> usize {
        self.outputs.len()
    }
}
