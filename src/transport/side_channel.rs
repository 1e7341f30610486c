//! ampi's own messages in the forward run: the bodies of structures, and partitions.

use std::cell::RefCell;
use std::sync::atomic::{AtomicI32, Ordering};

use rustc_hash::FxHashMap;

use super::PrivateComm;
use crate::error::Result;
use crate::ffi::{Comm, Peer};
use crate::support::pool::Bytes;

const BODY_TAG: i32 = SideChannel::MEETING_TAG + 1;
const PARTITION_TAG: i32 = BODY_TAG + 1;

/// Names a body: its sender's world rank, and how many that rank had sent to this one before.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct BodyId {
    pub sender: u32,
    pub number: u64,
}

pub(crate) struct SideChannel {
    private: PrivateComm,
    /// By world rank.
    bodies_sent: RefCell<FxHashMap<u32, u64>>,
    bodies_received: RefCell<FxHashMap<u32, u64>>,
    /// Those that came before one that was wanted.
    early_bodies: RefCell<FxHashMap<BodyId, Bytes>>,
    /// By their sender's world rank and their last word.
    partitions: RefCell<FxHashMap<(u32, u64), Vec<Bytes>>>,
}

fn count_up(counts: &RefCell<FxHashMap<u32, u64>>, rank: u32) -> u64 {
    *counts.borrow_mut().entry(rank).and_modify(|count| *count += 1).or_default()
}

impl SideChannel {
    /// The tag under which communicators are made. No message may use it.
    pub const MEETING_TAG: i32 = 0;

    pub fn new(comm: Comm) -> Self {
        Self {
            private: PrivateComm::new(comm),
            bodies_sent: RefCell::default(),
            bodies_received: RefCell::default(),
            early_bodies: RefCell::default(),
            partitions: RefCell::default(),
        }
    }

    /// A duplicate of the world.
    pub fn comm(&self) -> &Comm {
        &self.private.comm
    }

    /// The first of so many tags that this process never gives out again, unless they would pass `bound`.
    pub fn reserve_tags(count: i32, bound: i32) -> Option<i32> {
        static NEXT: AtomicI32 = AtomicI32::new(PARTITION_TAG + 1);
        let advance = |next: i32| next.checked_add(count).filter(|&end| end <= bound);
        NEXT.fetch_update(Ordering::Relaxed, Ordering::Relaxed, advance).ok()
    }

    /// Gives the body's [number](BodyId).
    pub fn post_body(&self, body: Bytes, world_rank: u32) -> Result<u64> {
        self.private.send(body, world_rank, BODY_TAG).map(|()| count_up(&self.bodies_sent, world_rank))
    }

    /// Puts the bodies before this one aside, and gives this one if it has been put aside itself.
    fn skip_to(&self, wanted: BodyId) -> Result<Option<Bytes>> {
        let sender = wanted.sender;
        if let Some(body) = self.early_bodies.borrow_mut().remove(&wanted) {
            return Ok(Some(body));
        }
        loop {
            let number = count_up(&self.bodies_received, sender);
            if number == wanted.number {
                return Ok(None);
            }
            let body = self.private.receive(sender, BODY_TAG)?;
            self.early_bodies.borrow_mut().insert(BodyId { sender, number }, body);
        }
    }

    /// A body whose send has been started.
    pub fn take_body(&self, id: BodyId) -> Result<Bytes> {
        self.skip_to(id)?.map_or_else(|| self.private.receive(id.sender, BODY_TAG), Ok)
    }

    /// Throws a body away without making room for it.
    pub fn refuse_body(&self, id: BodyId) -> Result<()> {
        if self.skip_to(id)?.is_none() {
            self.comm().drop_message(Peer::new(Some(id.sender as usize), Some(BODY_TAG)))?;
            self.private.count_received();
        }
        Ok(())
    }

    /// The message is filed under `key`, which is appended to it.
    pub fn post_partition(&self, mut message: Bytes, world_rank: u32, key: u64) -> Result<()> {
        message.append(&key.to_ne_bytes());
        self.private.send(message, world_rank, PARTITION_TAG)
    }

    /// Takes those of the partitions from this rank with this key that have arrived and are `wanted`.
    pub fn take_partitions(&self, from: (u32, u64), mut wanted: impl FnMut(&[u8]) -> bool) -> Result<Vec<Bytes>> {
        let table = &mut *self.partitions.borrow_mut();
        while let Some((sender, mut message)) = self.private.poll(PARTITION_TAG)? {
            let key = bytemuck::pod_read_unaligned(&message[message.len() - 8..]);
            message.truncate(message.len() - 8);
            table.entry((sender, key)).or_default().push(message);
        }
        let Some(messages) = table.get_mut(&from) else { return Ok(Vec::new()) };
        let taken = messages.extract_if(.., |message| wanted(message)).collect();
        messages.is_empty().then(|| table.remove(&from));
        Ok(taken)
    }

    /// Receives what nobody has asked for. MPICH would hand it to a later communicator. It is collective.
    pub fn shut_down(&self) -> Result<()> {
        self.private.drain(|| Ok(self.private.poll(BODY_TAG)?.is_some() || self.private.poll(PARTITION_TAG)?.is_some()))
    }
}
