//! The gradient of a time loop that does not fit on one tape.
//!
//! Only one step is recorded at a time. The states before it come back from a few snapshots, by running steps again.
//!
//! ```
//! use ampi::checkpoint::{Checkpoints, TimeLoop};
//! use ampi::{Communicator, Distributed, Result, Scalar};
//!
//! struct Growth;
//!
//! impl<T: Scalar> TimeLoop<T> for Growth {
//!     fn step(&self, _: &Communicator, _: usize, state: &[T], p: &Distributed<T>) -> Result<Vec<T>> {
//!         Ok(vec![state[0] * p.replicated[0]])
//!     }
//!
//!     fn objective_share(&self, _: &Communicator, state: &[T], _: &Distributed<T>) -> Result<T> {
//!         Ok(state[0])
//!     }
//! }
//!
//! # ampi::testing::on_ranks(2, |world| {
//! let outcome = Checkpoints::binomial(3).gradient_of_sum(world, &Growth, 10, &[1.0], &Distributed::replicated([2.0]))?;
//! assert_eq!((outcome.objective, outcome.by_state[0]), (2048.0, 1024.0));
//! assert_eq!(outcome.by_parameters.replicated, [2.0 * 10.0 * 512.0]);
//! # Ok(()) });
//! ```

mod archive;
mod fingerprint;
mod replay;
mod reversal;
mod schedule;
mod store;
mod time_loop;

use std::fmt;

use ampi_tape::{Real, Value};

pub use store::{Folder, Memory, Store};
pub use time_loop::{Outcome, TimeLoop};

use super::Distributed;
use crate::communicator::Communicator;
use crate::error::{At, Result, Site};

/// How many states are kept, and where. All ranks give the same options.
#[must_use]
pub struct Checkpoints<'a> {
    snapshots: usize,
    store: Option<&'a mut dyn Store>,
    replay_tolerance: f64,
}

impl<'a> Checkpoints<'a> {
    /// Keeps at most so many states, the initial one among them, and runs the fewest steps that this allows.
    pub fn binomial(snapshots: usize) -> Self {
        Self { snapshots, store: None, replay_tolerance: 1e-9 }
    }

    /// Keeps the state before every step, so that each runs once untaped and once taped.
    pub fn every_step() -> Self {
        Self::binomial(usize::MAX)
    }

    /// Keeps the snapshots in `store` and not in memory, and with them the adjoint after each reversed step.
    ///
    /// A run that finds its own blocks there goes on from them. It removes them when it has finished.
    pub fn store(self, store: &'a mut dyn Store) -> Self {
        Self { store: Some(store), ..self }
    }

    /// By how much each entry of a state that is computed again may differ from the first, relatively. The default is 10⁻⁹.
    pub fn replay_tolerance(self, tolerance: f64) -> Self {
        Self { replay_tolerance: tolerance, ..self }
    }

    /// The objective after so many `steps`, and its derivatives. It is collective.
    ///
    /// With [`Dual`](crate::Dual)s for `V`, the derivatives' tangents are a Hessian-vector product.
    ///
    /// # Errors
    /// On all ranks, if a step fails, replays differently, depends on a stale value or leaves something in flight, or
    /// if the store fails or holds a block that is damaged or of another run.
    #[track_caller]
    pub fn gradient_of_sum<V: Value, L: TimeLoop<V> + TimeLoop<Real<V>>>(
        self,
        world: &Communicator,
        time_loop: &L,
        steps: usize,
        initial: &[V],
        parameters: &Distributed<V>,
    ) -> Result<Outcome<V>> {
        let mut memory = Memory::default();
        let Self { snapshots, replay_tolerance, store } = self;
        let is_resumable = store.is_some();
        let problem = reversal::Problem {
            world,
            time_loop,
            steps,
            initial,
            parameters,
            snapshots,
            replay_tolerance,
            is_resumable,
        };
        let store: &mut dyn Store = if let Some(store) = store { store } else { &mut memory };
        reversal::run(problem, store).at(Site::here("Checkpoints::gradient_of_sum"))
    }
}

impl fmt::Debug for Checkpoints<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Checkpoints").field("snapshots", &self.snapshots).finish_non_exhaustive()
    }
}
