//! What the C interface needs beyond the public API. It is no part of the stable API.

use std::any::Any;

use ampi_tape::Tape;

pub use crate::communicator::Attached;
use crate::communicator::Communicator;
use crate::drivers::Distributed;
use crate::drivers::sparse::products::OnReals;
use crate::drivers::sparse::reverse::Sweeps;
use crate::drivers::sparse::{Matrix, Pattern};
use crate::error::{Error, ErrorKind, Result};
use crate::recording::Recording;

/// An error of this rank.
pub fn error(kind: ErrorKind, cause: String) -> Error {
    Error::new(kind, cause)
}

/// The error that a caught panic stands for.
pub fn error_of_panic(panic: &(dyn Any + Send)) -> Error {
    Error::of_panic(panic)
}

/// The text of `error`, which names `call` in place of a line of Rust.
pub fn describe(error: &Error, call: &str) -> String {
    format!("{}: `{call}`: {}", error.who(), error.reason())
}

/// A recording's own tape.
#[inline]
pub fn tape(recording: &Recording) -> &Tape {
    &recording.tape
}

/// Takes part in a sweep that this rank cannot make, so that all ranks get its `fault`.
pub fn fail_sweep(recording: &Recording, fault: Error) -> Result<()> {
    recording.sweep_seeded(Some(fault))
}

/// Waits for all ranks, and gives `result` unless one of them has failed.
pub fn agree<T>(communicator: &Communicator, result: Result<T>) -> Result<T> {
    communicator.private()?.agree(result)
}

/// Runs the user's code, and gives `None` on all ranks if it fails on any.
pub fn try_on_all<T>(communicator: &Communicator, user_code: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
    communicator.private()?.try_on_all(user_code)
}

/// As [`Pattern::jacobian`], from sweeps alone. A pattern serves either this or that.
pub fn jacobian_by_sweeps(
    world: &Communicator,
    pattern: &mut Pattern,
    function: &OnReals<'_>,
    at: &Distributed<f64>,
) -> Result<(Distributed<f64>, Matrix)> {
    pattern.evaluate(&Sweeps::new(world, function), at)
}
