//! What communication leaves on the tape, and the reverse sweep over it.
//!
//! The rules that the sweep keeps to, and their reasons, are in docs/architecture.md.

mod agreement;
mod any_tape;
mod channel;
mod comm_state;
mod diagnosis;
mod event;
mod journal;
mod line;
mod link;
mod open_requests;
mod record;
mod recorder;
mod replicated;
mod rule;
mod schedule;
mod sweep;

pub(crate) use agreement::Objectives;
pub(crate) use event::{CollectiveAdjoint, CollectiveEnd, CollectiveStart, Description, Edge, Schedule, Sizes};
pub(crate) use open_requests::OpenRequestGuard;
pub use record::Position;
pub(crate) use record::Record;
pub(crate) use recorder::Recorder;
pub(crate) use rule::{Replay, Rule, winners};
pub(crate) use sweep::sweep;
