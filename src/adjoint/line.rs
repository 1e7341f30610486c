//! Moves the channel's messages, in order between any two ranks.
//!
//! MPI delivers fastest into a receive that is waiting, so one always is. A message that is too long for it leaves an
//! empty one there, and goes under another tag.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::Backoff;
use crate::error::Result;
use crate::ffi::{Call, Collective, Comm, Counts, Flight, Outbox, Peer, Routine, Unit};
use crate::pool::Bytes;

const LONGEST_SHORT: usize = 2048;
const SHORT_TAG: i32 = 0;
const LONG_TAG: i32 = 1;

type Waiting = Flight<(Rc<Comm>, [u8; LONGEST_SHORT])>;

pub(super) struct Line {
    comm: Rc<Comm>,
    waiting: RefCell<Waiting>,
    outbox: RefCell<Outbox>,
    /// Messages sent less messages received, which sums to zero over the ranks once none is under way.
    balance: Cell<u64>,
}

fn listen(waiting: &mut Waiting) -> Result<()> {
    let from = Peer::new(None, Some(SHORT_TAG));
    waiting.launch(|(comm, bytes)| Ok(Call::Receive { comm, bytes, unit: Unit::words(), from }))
}

impl Line {
    pub fn new(comm: Comm) -> Result<Self> {
        let comm = Rc::new(comm);
        let mut waiting = Flight::new(Box::new((comm.clone(), [0; _])));
        listen(&mut waiting)?;
        Ok(Self { comm, waiting: waiting.into(), outbox: RefCell::default(), balance: Cell::new(0) })
    }

    /// Sends one word or more, and never blocks.
    pub fn send(&self, mut bytes: Bytes, rank: u32) -> Result<()> {
        let (outbox, to) = (&mut *self.outbox.borrow_mut(), |tag| Peer::new(Some(rank as usize), Some(tag)));
        if bytes.len() > LONGEST_SHORT {
            outbox.send(&self.comm, std::mem::take(&mut bytes), Unit::words(), to(LONG_TAG))?;
        }
        outbox.send(&self.comm, bytes, Unit::words(), to(SHORT_TAG))?;
        self.balance.set(self.balance.get().wrapping_add(1));
        Ok(())
    }

    /// The next message with its sender, if one has come.
    pub fn receive(&self) -> Result<Option<(u32, Bytes)>> {
        let waiting = &mut *self.waiting.borrow_mut();
        let (has_landed, outcome) = (waiting.handle().test_checked()?, waiting.handle().outcome());
        let Some((sender, _)) = outcome.envelope.filter(|_| has_landed) else { return Ok(None) };
        let short = Bytes::copy_of(&waiting.state().expect("it has landed").1[..outcome.bytes]);
        listen(waiting)?;
        self.balance.set(self.balance.get().wrapping_sub(1));
        match short.is_empty() {
            true => self.comm.receive_words(Peer::new(Some(sender), Some(LONG_TAG)), true),
            false => Ok(Some((sender as u32, short))),
        }
    }

    /// Gives the sends a moment to leave. Those of a failed sweep may never.
    pub fn flush(&self) -> Result<()> {
        for _ in 0..100 {
            if self.outbox.borrow_mut().release_oldest()? {
                break;
            }
        }
        Ok(())
    }

    /// Waits for all ranks. `poll` takes a message, and says whether there was one.
    pub fn meet(&self, poll: impl Fn() -> Result<bool>) -> Result<()> {
        let (sent, received) = (&mut Counts::default(), &Counts::default());
        let (comm, routine, unit) = (&*self.comm, Routine::Barrier, Unit::words());
        let barrier = Collective { comm, routine, unit, is_varying: false, send: None, sent, receive: None, received };
        let mut backoff = Backoff::sleeping();
        let [met] = Call::run_together([Call::Collective(barrier)], || {
            if poll().is_ok_and(|has_found| !has_found) {
                backoff.pause();
            }
        })?;
        met.check()
    }

    /// Has `poll` take all that is under way, and stops listening. It is collective.
    pub fn close(&self, poll: impl Fn() -> Result<bool>) -> Result<()> {
        while self.comm.total(self.balance.get())? != 0 {
            while poll()? {}
        }
        let waiting = &mut *self.waiting.borrow_mut();
        waiting.handle().cancel().and_then(|()| waiting.handle().wait())?;
        self.outbox.borrow_mut().finish()
    }
}
