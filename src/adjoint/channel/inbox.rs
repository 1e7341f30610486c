//! How adjoint messages are named, and the table that they wait in.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::task::Poll;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::support::pool::Bytes;
use crate::wire::RecordingId;

/// Names a sweep, alike on all its ranks.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct SweepId {
    pub recording: RecordingId,
    /// It counts the recording's sweeps, from 0.
    pub number: u32,
}

/// Names an adjoint message within its sweep.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Address {
    /// The forward message or collective that it answers.
    pub key: u64,
    /// Tells apart the messages of one key: the lane of an edge, the round of a schedule, or a constant below.
    pub round: u32,
    /// The world rank at the other end.
    pub peer: u32,
}

impl Address {
    /// From a schedule to the sweep on the same rank: the adjoints of that rank's operand.
    pub const OPERAND: u32 = 0;
    /// Schedules wait for the rounds from here on. The sweep itself waits for the lower ones.
    pub const FIRST_SCHEDULED: u32 = 1 << 31;
    /// From the sweep to a schedule on the same rank: the adjoints of that rank's result.
    pub const RESULT: u32 = Self::FIRST_SCHEDULED;
    /// From one group of an intercommunicator to the other.
    pub const BETWEEN_GROUPS: u32 = Self::FIRST_SCHEDULED + 1;
    /// The message is about imports. Those of one sender are used in the order in which they were sent.
    pub const IMPORTS: u32 = u32::MAX - 1;
    /// The message holds no adjoints, but a [`Notice`](super::Notice).
    pub(super) const NOTICE: u32 = u32::MAX;
}

/// The messages that have arrived for one sweep, and have not been used yet.
pub(crate) struct Inbox {
    pub sweep: SweepId,
    messages: RefCell<FxHashMap<Address, Bytes>>,
    imports: RefCell<VecDeque<(Address, Bytes)>>,
    /// The keys of the schedules that have new messages.
    woken: RefCell<Vec<u64>>,
    abort: RefCell<Option<Error>>,
    awaited: Cell<u32>,
}

impl Inbox {
    pub(super) fn new(sweep: SweepId) -> Self {
        let (messages, imports, woken, abort, awaited) = Default::default();
        Self { sweep, messages, imports, woken, abort, awaited }
    }

    pub fn insert(&self, from: Address, bytes: Bytes) {
        if from.round == Address::IMPORTS {
            return self.imports.borrow_mut().push_back((from, bytes));
        }
        if from.round >= Address::FIRST_SCHEDULED {
            self.woken.borrow_mut().push(from.key);
        }
        self.messages.borrow_mut().insert(from, bytes);
    }

    /// The message, if it has arrived.
    pub fn take(&self, from: Address) -> Option<Bytes> {
        let message = self.messages.borrow_mut().remove(&from);
        if message.is_none() {
            self.set_awaited(from.peer);
        }
        message
    }

    /// As [`take`](Self::take), for a schedule, which is suspended until the message is there.
    pub async fn receive(&self, from: Address) -> Bytes {
        std::future::poll_fn(|_| self.take(from).map_or(Poll::Pending, Poll::Ready)).await
    }

    /// The oldest message about imports whose key `is_wanted`.
    pub fn next_about_imports(&self, is_wanted: impl Fn(u64) -> bool) -> Option<(Address, Bytes)> {
        let queue = &mut *self.imports.borrow_mut();
        queue.remove(queue.iter().position(|(from, _)| is_wanted(from.key))?)
    }

    /// The world rank whose message was last asked for in vain.
    pub fn awaited(&self) -> u32 {
        self.awaited.get()
    }

    /// Notes whom the sweep waits for, where no [`take`](Self::take) shows it.
    pub fn set_awaited(&self, rank: u32) {
        self.awaited.set(rank);
    }

    /// The key of a schedule that has got a message since it last ran.
    pub fn next_woken(&self) -> Option<u64> {
        self.woken.borrow_mut().pop()
    }

    /// Notes that the sweep has failed on another rank. The first error is kept.
    pub(super) fn abort(&self, error: Error) {
        self.abort.borrow_mut().get_or_insert(error);
    }

    pub fn take_abort(&self) -> Option<Error> {
        self.abort.take()
    }
}
