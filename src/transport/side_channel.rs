//! ampi's own messages in the forward run, on a duplicate of the world: the bodies of structures, and partitions.
//!
//! A body is sent before the header that announces it. Bodies from one rank arrive in the order in which they were sent
//! (MPI 3.1, section 3.5), so both ends can number them by counting.

use std::cell::RefCell;
use std::sync::atomic::{AtomicI32, Ordering};

use rustc_hash::FxHashMap;

use super::PrivateComm;
use crate::error::Result;
use crate::ffi::{Comm, Peer};
use crate::support::pool::Bytes;

const BODY_TAG: i32 = SideChannel::CONSTRUCTOR_TAG + 1;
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
    /// Bodies that had to be received to get at a later one, and have not been asked for yet.
    early_bodies: RefCell<FxHashMap<BodyId, Bytes>>,
    /// Partitions that have arrived, by their sender's world rank and their key.
    partitions: RefCell<FxHashMap<(u32, u64), Vec<Bytes>>>,
}

fn count_up(counts: &RefCell<FxHashMap<u32, u64>>, rank: u32) -> u64 {
    *counts.borrow_mut().entry(rank).and_modify(|count| *count += 1).or_default()
}

impl SideChannel {
    /// The tag for `MPI_Comm_create_group` and `MPI_Intercomm_create` on this communicator. No message may use it.
    pub const CONSTRUCTOR_TAG: i32 = 0;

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

    /// Reserves `count` consecutive tags for good, and gives the first. `None` if they would pass `bound`.
    pub fn reserve_tags(count: i32, bound: i32) -> Option<i32> {
        static NEXT: AtomicI32 = AtomicI32::new(PARTITION_TAG + 1);
        let advance = |next: i32| next.checked_add(count).filter(|&end| end <= bound);
        NEXT.fetch_update(Ordering::Relaxed, Ordering::Relaxed, advance).ok()
    }

    /// Starts to send a body, and gives its [number](BodyId).
    pub fn post_body(&self, body: Bytes, world_rank: u32) -> Result<u64> {
        self.private.send(body, world_rank, BODY_TAG).map(|()| count_up(&self.bodies_sent, world_rank))
    }

    /// Gives the body if it has been received already. Otherwise it receives and keeps the sender's earlier bodies, so
    /// that this one is the next in MPI.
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

    /// Receives a body whose header has arrived.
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

    /// Starts to send a partition. `key` is appended to it, and the receiver files it under that.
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

    /// Receives the messages that nobody has asked for, which MPICH would deliver on a later communicator. It is collective.
    pub fn shut_down(&self) -> Result<()> {
        self.private.drain(|| Ok(self.private.poll(BODY_TAG)?.is_some() || self.private.poll(PARTITION_TAG)?.is_some()))
    }
}
