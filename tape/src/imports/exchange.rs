//! One sweep of all the tapes that a process has in a recording.

use std::sync::Arc;

use super::Step;
use super::lists::Lists;
use super::tape_sweep::TapeSweep;
use super::workers::{Mailboxes, Worker};
use crate::engine::reverse::{self, Sweep};
use crate::engine::{Error, ErrorKind, Position, Result, Slot, TapeId, stack};

/// The caller sweeps the recording's own tape piece by piece, and the workers' tapes run meanwhile.
///
/// After each call, and all through any wait, it must send what [`outgoing`](Self::outgoing) has.
pub struct Exchange {
    name: TapeId,
    own: TapeSweep,
    mailboxes: Arc<Mailboxes>,
    piece: Option<Sweep>,
}

impl Exchange {
    /// Adds the seeds that came with the `lists`, and starts the workers.
    pub fn new(lists: &mut Lists) -> Result<Self> {
        let (name, [start, end]) = (lists.name, lists.range);
        let workers = stack::with_open(name, |recording| {
            lists.hand_over(recording)?;
            let ranges = recording.workers.ranges(start, end);
            let sweeps =
                recording.workers.open.iter_mut().zip(ranges).map(|(tape, [start, end])| Sweep::new(tape, start, end));
            let sweeps = sweeps.collect::<Result<Vec<_>>>()?;
            let parts = recording.workers.open.drain(..).zip(sweeps).zip(&lists.tapes[1..]);
            Ok(parts
                .map(|((tape, sweep), lists)| Worker { tape, sweep, lists: TapeSweep::new(lists.clone(), false) })
                .collect::<Vec<_>>())
        })?;
        // Only this thread can send the workers' batches to other ranks.
        let own = TapeSweep::new(lists.tapes[0].clone(), !workers.is_empty() && lists.has_ranks());
        Ok(Self { name, own, mailboxes: Mailboxes::new(lists.routes.clone(), workers), piece: None })
    }

    /// Makes the entries from `start` to `end` the piece that [`advance`](Self::advance) sweeps.
    pub fn begin_piece(&mut self, start: Position, end: Position) -> Result<()> {
        self.piece = Some(stack::with_open(self.name, |recording| Sweep::new(recording, start, end))?);
        Ok(())
    }

    /// Goes on with the piece.
    pub fn advance(&mut self) -> Result<Step> {
        self.attempt(|exchange| match &mut exchange.piece {
            Some(piece) => exchange.own.advance(&mut exchange.name, piece),
            None => Ok(Step::Done),
        })
    }

    /// Adds the importers' adjoints to the variables from `slot` on, ahead of the entries that made them.
    pub fn settle(&mut self, slot: Slot) -> Result<Step> {
        self.attempt(|exchange| exchange.own.settle(&mut exchange.name, slot))
    }

    /// Makes batches of all adjoints that are final, as the caller must before it waits for anything else.
    pub fn flush(&mut self) -> Result<Step> {
        self.attempt(|exchange| exchange.own.flush(&mut exchange.name).map(|()| Step::Done))
    }

    /// After the last piece: adds what is due to variables before the range, and waits for the workers.
    pub fn finish(&mut self) -> Result<Step> {
        self.attempt(|exchange| match exchange.own.finish(&mut exchange.name)? {
            Step::Done if !exchange.mailboxes.have_finished()? => Ok(Step::Waiting(exchange.mailboxes.awaited_rank())),
            step => Ok(step),
        })
    }

    fn attempt(&mut self, action: impl FnOnce(&mut Self) -> Result<Step>) -> Result<Step> {
        self.mailboxes.have_finished()?;
        let step = action(self)?;
        let has_news = self.mailboxes.swap(0, &mut self.own);
        Ok(if has_news && step != Step::Done { Step::Paused } else { step })
    }

    /// The batches for other ranks. Those for one rank must arrive in this order.
    pub fn outgoing(&self) -> Vec<(u32, Vec<f64>)> {
        self.mailboxes.take_for_ranks()
    }

    /// Takes a batch from another rank.
    pub fn deliver(&self, rank: u32, words: Vec<f64>) {
        self.mailboxes.deliver(Some(rank), words);
    }

    fn complete(&mut self, attempt: impl Fn(&mut Self) -> Result<Step>) -> Result<()> {
        loop {
            match attempt(self)? {
                Step::Done => return Ok(()),
                Step::Paused => {}
                Step::Waiting(_) => std::thread::park(),
            }
        }
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        let tapes = self.mailboxes.stop();
        stack::try_with(|stack| stack.level(self.name).map(|level| stack.at(level).workers.open.extend(tapes)));
    }
}

/// Sweeps a recording that spans no other ranks from `end` back to `start`, with its workers' tapes.
#[inline]
pub fn sweep_between(name: TapeId, start: Position, end: Position) -> Result<()> {
    if stack::with_open(name, |recording| recording.workers.open.is_empty()) {
        return reverse::sweep_between(name, start, end);
    }
    let (mut lists, for_ranks) = Lists::new(name, start, end)?;
    if !for_ranks.is_empty() {
        return Err(Error::new(ErrorKind::Unsupported, "a tape that spans ranks is swept by its recording"));
    }
    lists.complete()?;
    let mut exchange = Exchange::new(&mut lists)?;
    exchange.begin_piece(start, end)?;
    exchange.complete(Exchange::advance)?;
    exchange.complete(Exchange::finish)
}
