//! What communication leaves on the tape, and the reverse sweep over it.
//!
//! The rules that the sweep keeps to, and their reasons, are in docs/architecture.md.

mod agreement;
mod any_tape;
mod channel;
mod diagnosis;
mod event;
mod journal;
mod line;
mod link;
mod membership;
mod patience;
mod record;
mod recorder;
mod replicated;
mod rule;
mod schedule;
mod scope;
mod sweep;
mod tickets;

pub(crate) use agreement::Objectives;
pub(crate) use event::{Completed, Description, Edge, Flow, Joined, Schedule, Sizes};
pub(crate) use membership::Membership;
pub(crate) use patience::Backoff;
pub use record::Position;
pub(crate) use record::Record;
pub(crate) use recorder::Recorder;
pub(crate) use rule::{Replay, Rule, winners};
pub(crate) use sweep::sweep;
pub(crate) use tickets::Ticket;
