//! Tests on real ranks under plain `cargo test` or `cargo nextest`.
//!
//! A test calls [`on_ranks`], which starts the test binary again under `mpiexec` and runs the body on every rank. The
//! test fails, with all that the ranks printed, if one of them panics or returns an error, or if the job hangs.
//!
//! ```
//! // The body of a #[test] function:
//! ampi::testing::on_ranks(3, |world| {
//!     assert_eq!(world.size(), 3);
//!     Ok(())
//! });
//! ```
//!
//! [`Job`] has the options, and [`Launcher`] starts any other program in the same way.

mod job;
mod launcher;
#[cfg(doctest)]
mod manual;
#[cfg(test)]
mod tests;

use std::error::Error;

pub use job::Job;
pub use launcher::{Launcher, terminate};

use crate::communicator::Communicator;

/// Runs `body` on `ranks` real ranks, with the defaults of [`Job`].
///
/// # Panics
/// If a rank fails, or the job takes more than two minutes.
#[track_caller]
pub fn on_ranks(ranks: usize, body: impl FnOnce(&Communicator) -> Result<(), Box<dyn Error>>) {
    Job::new([ranks]).run(body);
}
