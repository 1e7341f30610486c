//! What the user gives to a checkpointed run, and gets from it.

use crate::communicator::Communicator;
use crate::drivers::Distributed;
use crate::error::Result;

/// A time loop, written once for every scalar `T`. Both functions may communicate, and run on all ranks in step.
pub trait TimeLoop<T> {
    /// This rank's state after the step `index`, from the one before it.
    ///
    /// All that changes from step to step must be in the state, and so must an objective that sums over time. The
    /// step must receive every message that it sends, and complete every request that it starts.
    fn step(&self, world: &Communicator, index: usize, state: &[T], parameters: &Distributed<T>) -> Result<Vec<T>>;

    /// This rank's share of the objective, from the last state.
    fn objective_share(&self, world: &Communicator, state: &[T], parameters: &Distributed<T>) -> Result<T>;
}

/// The result of [`Checkpoints::gradient_of_sum`](super::Checkpoints::gradient_of_sum).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[must_use]
pub struct Outcome<V> {
    /// The sum of the ranks' shares.
    pub objective: V,
    /// The derivatives by this rank's initial state.
    pub by_state: Vec<V>,
    /// The derivatives by the parameters.
    pub by_parameters: Distributed<V>,
    /// How often this call ran the step, taped or not.
    pub step_calls: usize,
}
