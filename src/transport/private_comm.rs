//! Messages of whole words on a communicator of ampi's own, counted so that none is left behind when ampi stops.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use crate::error::Result;
use crate::ffi::{Call, CollectiveCall, Comm, Counts, OwnedSend, Peer, Routine, Unawaited, Unit};
use crate::support::backoff::Backoff;
use crate::support::pool::Bytes;

pub(crate) struct PrivateComm {
    pub comm: Rc<Comm>,
    sends: RefCell<Unawaited<OwnedSend>>,
    /// Messages sent less messages received, which sums to zero over the ranks once none is under way.
    balance: Cell<u64>,
}

impl PrivateComm {
    pub fn new(comm: Comm) -> Self {
        Self { comm: comm.into(), sends: RefCell::default(), balance: Cell::new(0) }
    }

    /// It never blocks.
    pub fn send(&self, bytes: Bytes, world_rank: u32, tag: i32) -> Result<()> {
        let to = Peer::new(Some(world_rank as usize), Some(tag));
        self.sends.borrow_mut().send(&self.comm, bytes, Unit::words(), to)?;
        self.balance.set(self.balance.get().wrapping_add(1));
        Ok(())
    }

    /// The next message from this rank. It blocks, so the caller must know that the send has been started.
    pub fn receive(&self, world_rank: u32, tag: i32) -> Result<Bytes> {
        Ok(self.take(Peer::new(Some(world_rank as usize), Some(tag)), true)?.expect("the call blocks").1)
    }

    /// A message from any rank with its sender, if one has come.
    pub fn poll(&self, tag: i32) -> Result<Option<(u32, Bytes)>> {
        self.take(Peer::new(None, Some(tag)), false)
    }

    /// Probes first, since the message's length is unknown.
    fn take(&self, from: Peer, blocks: bool) -> Result<Option<(u32, Bytes)>> {
        let Some((message, found)) = self.comm.matched_probe(from, blocks)? else { return Ok(None) };
        let mut bytes = Bytes::new(found.bytes);
        Call::ReceiveMatched { message, bytes: &mut bytes, unit: Unit::words() }.run()?.check()?;
        self.count_received();
        Ok(Some((found.envelope.map_or(0, |(sender, _)| sender as u32), bytes)))
    }

    /// Counts a message that the caller has received from [`comm`](Self::comm) by itself.
    pub fn count_received(&self) {
        self.balance.set(self.balance.get().wrapping_sub(1));
    }

    /// Frees the buffers of completed sends, and says whether all have completed.
    pub fn release_sends(&self) -> Result<bool> {
        self.sends.borrow_mut().release_oldest()
    }

    /// How many sends have not been seen to complete.
    pub fn unfinished_sends(&self) -> usize {
        self.sends.borrow().count()
    }

    /// Waits for all ranks, and meanwhile calls `take_one`, which receives a message and says whether there was one.
    pub fn barrier(&self, take_one: impl Fn() -> Result<bool>) -> Result<()> {
        let (comm, counts) = (&*self.comm, &mut Counts::default());
        let barrier = CollectiveCall { comm, routine: Routine::Barrier, counts, send: None, receive: None };
        let mut backoff = Backoff::sleeping();
        let [outcome] = Call::run_together([Call::Collective(barrier)], || {
            if take_one().is_ok_and(|has_found| !has_found) {
                backoff.pause();
            }
        })?;
        outcome.check()
    }

    /// Calls `take_one` until no message is under way between any two ranks. It is collective.
    ///
    /// MPI must not be finalised with a message that was sent but not received (MPI 3.1, section 8.7).
    pub fn drain(&self, take_one: impl Fn() -> Result<bool>) -> Result<()> {
        while self.comm.all_reduce_sum(self.balance.get())? != 0 {
            while take_one()? {}
        }
        while !self.release_sends()? {}
        Ok(())
    }
}
