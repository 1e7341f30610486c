//! The machinery behind [`Tape`](crate::Tape), free of the value type wherever it can be. `README.md` explains it.
//!
//! A variable has an *identifier*, which its `Real` carries and which is never reused in the job, and a *slot*, its
//! place among one tape's adjoints. Slots count up from 1 in the order of the entries, so an entry stores only its
//! operands. Slot 0 takes the adjoints of constants, and is never read.

pub mod adjoints;
pub mod any_field;
pub mod blocks;
pub mod buffer;
pub mod call_site;
pub mod capture_table;
pub mod cores;
pub mod cursor;
pub mod detached;
mod directions;
pub mod entry;
mod error;
pub mod expired;
pub mod feed;
mod field_inputs;
pub mod field_variable;
pub mod finite_check;
pub mod ids;
pub mod import_list;
pub mod import_log;
pub mod input_pages;
mod jacobian;
mod limits;
pub mod memory;
pub mod opaque;
pub mod origin;
pub mod partial;
mod place;
pub mod pool;
mod position;
pub mod preaccumulation;
pub mod record;
pub mod recording;
pub mod reduction;
pub mod regions;
pub mod reverse;
pub mod run;
mod seeding;
pub mod stack;
pub mod statement_batch;
pub mod statement_kinds;
pub mod statements;
pub mod stream;
pub mod sweep;
pub mod swept;
pub mod sync;
pub mod team;
mod thread_end;
pub mod ties;
mod variables;

pub use error::{Error, ErrorKind, Failure, Result};
pub use position::Position;
pub use sync::lock;

/// A variable's name in the job.
pub type Id = u64;

/// A variable's place on its tape.
pub type Slot = u32;

/// Names a recording. No two in a process have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TapeId(Id);

impl TapeId {
    /// The name as a number, which is never 0.
    #[inline]
    pub fn number(self) -> u64 {
        self.0
    }
}

/// The identifier of every constant.
pub const CONSTANT: Id = 0;

/// Slots stay below this, which leaves an entry one bit beside each.
pub const SLOT_LIMIT: u64 = 1 << 31;
