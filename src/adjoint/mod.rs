//! What communication leaves beside the tape, and the reverse sweep over it. README.md in this folder explains both.

// The forward run: each recording's journal of communication.
mod any_tape;
mod journal;
mod record;
mod recorder;
mod rule;

// The reverse sweep: adjoint messages, the adjoints of collectives, and the loop that drives them.
mod channel;
mod schedule;
mod sweep;

pub(crate) use journal::{
    Arena, CollectiveAdjoint, CollectiveEnd, CollectiveStart, Description, Edge, Schedule, Sizes,
};
pub use record::Position;
pub(crate) use record::{OpenRequestGuard, Record, Replicated};
pub(crate) use recorder::Recorder;
pub(crate) use rule::{Replay, Rule, winners};
pub(crate) use sweep::{Objectives, settle_imports, sweep};
