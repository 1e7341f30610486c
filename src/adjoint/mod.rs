//! What communication leaves on the tape, and the reverse sweep over it.
//!
//! Mirroring each call backwards pairs messages wrongly, or deadlocks, in many legal programs. So the sweep owes
//! nothing to the order, tags or modes of the forward calls. It keeps to these rules:
//!
//! 1. Adjoints travel on one private communicator, the [`channel`]. The [`journal`] keeps a communicator's id and
//!    ranks, never its handle.
//! 2. An adjoint message names the forward message that it answers, and is sorted into a table on arrival.
//! 3. Adjoint sends never block.
//! 4. The adjoint of a collective is a [`schedule`] of such messages. All schedules are open from the start of the
//!    sweep: a rank relays in every wait, and blocks only for what is owed to it.
//! 5. A sweep opens with an [`agreement`] that every message and collective in its range has its partner. A rank that
//!    fails, or closes its recording, tells its neighbours in a tree, and they pass that on.
//! 6. A long wait says what it waits for, and a time limit turns it into an error ([`patience`]).
//! 7. Before an adjoint that communicates by itself, its ranks meet ([`Record::meet`]).

mod agreement;
mod channel;
mod diagnosis;
mod event;
mod journal;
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

pub(crate) use event::{Completed, Description, Edge, Flow, Joined, Schedule, Sizes};
pub(crate) use membership::Membership;
pub(crate) use patience::Backoff;
pub use record::Position;
pub(crate) use record::{Record, Ticket};
pub(crate) use recorder::Recorder;
pub(crate) use rule::{Replay, Rule, winners};
pub(crate) use sweep::sweep;
