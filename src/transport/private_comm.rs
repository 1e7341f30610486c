//! Messages of whole words on a communicator of ampi's own, counted so that none is left behind when ampi stops.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use crate::error::Result;
use crate::ffi::{Call, Comm, Outbox, Peer, Unit};
use crate::support::pool::Bytes;

pub(crate) struct PrivateComm {
    pub comm: Rc<Comm>,
    outbox: RefCell<Outbox>,
    /// Messages sent less messages received, which sums to zero over the ranks once none is under way.
    balance: Cell<u64>,
}

impl PrivateComm {
    pub fn new(comm: Comm) -> Self {
        Self { comm: comm.into(), outbox: RefCell::default(), balance: Cell::new(0) }
    }

    /// It never blocks.
    pub fn send(&self, bytes: Bytes, world_rank: u32, tag: i32) -> Result<()> {
        let to = Peer::new(Some(world_rank as usize), Some(tag));
        self.outbox.borrow_mut().send(&self.comm, bytes, Unit::words(), to)?;
        self.balance.set(self.balance.get().wrapping_add(1));
        Ok(())
    }

    /// The next message from this rank, whose send has been started.
    pub fn receive(&self, world_rank: u32, tag: i32) -> Result<Bytes> {
        Ok(self.take(Peer::new(Some(world_rank as usize), Some(tag)), true)?.expect("the call blocks").1)
    }

    /// A message from any rank with its sender, if one has come.
    pub fn poll(&self, tag: i32) -> Result<Option<(u32, Bytes)>> {
        self.take(Peer::new(None, Some(tag)), false)
    }

    fn take(&self, from: Peer, blocks: bool) -> Result<Option<(u32, Bytes)>> {
        let Some((message, found)) = self.comm.matched_probe(from, blocks)? else { return Ok(None) };
        let mut bytes = Bytes::new(found.bytes);
        Call::ReceiveMatched { message, bytes: &mut bytes, unit: Unit::words() }.run()?.check()?;
        self.count_received();
        Ok(Some((found.envelope.map_or(0, |(sender, _)| sender as u32), bytes)))
    }

    /// For a message that was taken off the communicator in another way.
    pub fn count_received(&self) {
        self.balance.set(self.balance.get().wrapping_sub(1));
    }

    /// Frees the sends that have left, and says whether all have.
    pub fn release_sends(&self) -> Result<bool> {
        self.outbox.borrow_mut().release_oldest()
    }

    /// Has `take_one` take all that is under way. It says whether there was a message. This is collective.
    pub fn drain(&self, take_one: impl Fn() -> Result<bool>) -> Result<()> {
        while self.comm.total(self.balance.get())? != 0 {
            while take_one()? {}
        }
        while !self.release_sends()? {}
        Ok(())
    }
}
