//! The machinery behind [`Tape`](crate::Tape), free of the value type wherever it can be.
//!
//! A variable has an *identifier*, which its `Real` carries and which is never reused in the process, and a *slot*,
//! its place among one recording's adjoints. Slots count up from 1 in the order of the entries, so an entry stores
//! only its operands. Slot 0 takes the adjoints of constants, and is never read.
//!
//! From the bottom up: [`memory`], [`ids`] and [`entry`]; the [`stream`] of entries, the [`adjoints`] and the [`sweep`];
//! a [`recording`]; the thread's [`cursor`] into its innermost recording and its [`stack`] of them; and
//! [`record`] and [`reverse`], which the public calls use.

pub mod adjoints;
pub mod buffer;
pub mod call_site;
pub mod cursor;
pub mod detached;
pub mod entry;
mod error;
pub mod expired;
pub mod finite_check;
pub mod ids;
pub mod memory;
pub mod opaque;
pub mod partial;
pub mod pool;
mod position;
pub mod record;
pub mod recording;
pub mod regions;
pub mod reverse;
pub mod stack;
pub mod stream;
pub mod sweep;
pub mod swept;
pub mod ties;

pub use error::{Error, ErrorKind, Failure, Result};
pub use position::Position;

/// A variable's name in the process.
pub type Id = u64;

/// A variable's place in its recording.
pub type Slot = u32;

/// The identifier of every constant.
pub const CONSTANT: Id = 0;

/// Slots stay below this, which leaves an entry one bit beside each.
pub const SLOT_LIMIT: u64 = 1 << 31;
