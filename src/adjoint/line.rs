//! Moves the channel's messages, in order between any two ranks.
//!
//! MPI delivers fastest into a receive that is waiting, so one always is. A message that is too long for it leaves an
//! empty one there, and goes under another tag.

use std::cell::RefCell;
use std::rc::Rc;

use crate::error::Result;
use crate::ffi::{Call, Collective, Comm, Counts, Flight, Peer, Routine, Unit};
use crate::support::backoff::Backoff;
use crate::support::pool::Bytes;
use crate::transport::PrivateComm;

const LONGEST_SHORT: usize = 2048;
const SHORT_TAG: i32 = 0;
const LONG_TAG: i32 = 1;

type Waiting = Flight<(Rc<Comm>, [u8; LONGEST_SHORT])>;

pub(super) struct Line {
    private: PrivateComm,
    waiting: RefCell<Waiting>,
}

fn listen(waiting: &mut Waiting) -> Result<()> {
    let from = Peer::new(None, Some(SHORT_TAG));
    waiting.launch(|(comm, bytes)| Ok(Call::Receive { comm, bytes, unit: Unit::words(), from }))
}

impl Line {
    pub fn new(comm: Comm) -> Result<Self> {
        let private = PrivateComm::new(comm);
        let mut waiting = Flight::new(Box::new((private.comm.clone(), [0; _])));
        listen(&mut waiting)?;
        Ok(Self { private, waiting: waiting.into() })
    }

    /// Sends one word or more, and never blocks.
    pub fn send(&self, mut bytes: Bytes, rank: u32) -> Result<()> {
        if bytes.len() > LONGEST_SHORT {
            self.private.send(std::mem::take(&mut bytes), rank, LONG_TAG)?;
        }
        self.private.send(bytes, rank, SHORT_TAG)
    }

    /// The next message with its sender, if one has come.
    pub fn receive(&self) -> Result<Option<(u32, Bytes)>> {
        let waiting = &mut *self.waiting.borrow_mut();
        let (has_landed, outcome) = (waiting.handle().test_checked()?, waiting.handle().outcome());
        let Some((sender, _)) = outcome.envelope.filter(|_| has_landed) else { return Ok(None) };
        let short = Bytes::copy_of(&waiting.state().expect("it has landed").1[..outcome.bytes]);
        listen(waiting)?;
        self.private.count_received();
        let bytes = if short.is_empty() { self.private.receive(sender as u32, LONG_TAG)? } else { short };
        Ok(Some((sender as u32, bytes)))
    }

    /// Gives the sends a moment to leave. Those of a failed sweep may never.
    pub fn flush(&self) -> Result<()> {
        for _ in 0..100 {
            if self.private.release_sends()? {
                break;
            }
        }
        Ok(())
    }

    /// Waits for all ranks. `poll` takes a message, and says whether there was one.
    pub fn meet(&self, poll: impl Fn() -> Result<bool>) -> Result<()> {
        let (sent, received) = (&mut Counts::default(), &Counts::default());
        let (comm, routine, unit) = (&*self.private.comm, Routine::Barrier, Unit::words());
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
        self.private.drain(poll)?;
        let waiting = &mut *self.waiting.borrow_mut();
        waiting.handle().cancel().and_then(|()| waiting.handle().wait())
    }
}
