//! The derivatives of a time loop that does not fit on one tape.
//!
//! Only one step is recorded at a time. The states before it come back from a few snapshots, by running steps again.
//!
//! ```
//! use ampi::checkpoint::{Checkpointed, Simulation};
//! use ampi::{Communicator, Result, Scalar};
//!
//! struct Growth;
//!
//! impl<T: Scalar> Simulation<T> for Growth {
//!     type State = T;
//!     type Parameters = T;
//!
//!     fn step(&self, _: &Communicator, _: usize, state: T, factor: &T) -> Result<T> {
//!         Ok(state * *factor)
//!     }
//! }
//!
//! # ampi::testing::on_ranks(2, |world| {
//! let recording = world.record()?;
//! let (initial, factor) = (recording.input(&1.0), recording.replicated_input(&2.0));
//! let last = Checkpointed::new(Growth, 3).run(world, 10, initial, &factor)?;
//! assert_eq!(recording.gradient_of_sum(last)?.of(&(initial, factor))?, (1024.0, 2.0 * 10.0 * 512.0));
//! # Ok(()) });
//! ```

mod archive;
mod checkpointed;
mod fingerprint;
mod replay;
mod resume;
mod reversal;
mod schedule;
mod simulation;
mod snapshots;
mod store;
mod time_loop;

pub use checkpointed::Checkpointed;
pub use simulation::{Progress, Simulation};
pub use store::{Folder, Memory, Store};
pub use time_loop::{Checkpoints, Outcome, TimeLoop};
