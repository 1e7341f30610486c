//! What the C interface needs beyond the public API. It is no part of the stable API.

use std::any::Any;

pub use crate::communicator::Attached;
use crate::error::{Error, ErrorKind};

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
