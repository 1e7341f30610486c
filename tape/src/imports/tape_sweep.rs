//! The sweep of one tape that has imports or importers.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::inbound::Inbound;
use super::outbound::{Batch, Outbound};
use super::{Peer, Step};
use crate::engine::feed::Feed;
use crate::engine::reverse::{Access, Outcome, Sweep};
use crate::engine::{Result, Slot};

/// A final adjoint is sent after at most so many more slots, or a pipeline would be swept one rank after another.
const INTERVAL: Slot = 1 << 15;

/// A tape's lists.
#[derive(Clone, Default)]
pub struct TapeLists {
    pub inbound: Vec<Inbound>,
    pub outbound: Vec<Outbound>,
}

pub struct TapeSweep {
    lists: TapeLists,
    /// The inbound lists by their next due slot. Ties go by index, so the order of additions is fixed.
    due: BinaryHeap<(Slot, Reverse<usize>)>,
    /// The outbound lists by their highest unsent slot.
    unsent: BinaryHeap<(Slot, usize)>,
    /// All that is due at this slot or above must be added before the sweep goes on.
    needed: Slot,
    /// The sweep has passed this slot and all above it.
    passed: Slot,
    /// Whether it pauses at intervals for the sake of other tapes too.
    is_relaying: bool,
    pub batches: Vec<Batch>,
}

impl TapeSweep {
    pub fn new(lists: TapeLists, is_relaying: bool) -> Self {
        let due =
            lists.inbound.iter().zip(0..).filter_map(|(list, at)| Some((list.due_after(0)?, Reverse(at)))).collect();
        let unsent = lists.outbound.iter().zip(0..).filter_map(|(list, at)| Some((list.highest_slot()?, at))).collect();
        Self { lists, due, unsent, needed: Slot::MAX, passed: Slot::MAX, is_relaying, batches: Vec::new() }
    }

    pub fn receive(&mut self, list: usize, batch: Vec<f64>) {
        self.lists.inbound[list].receive(batch);
    }

    /// The importer whose adjoints fall due next.
    pub fn awaited(&self) -> Peer {
        self.lists.inbound[self.due.peek()?.1.0].peer
    }

    /// Goes on with `sweep`, until it ends, must wait, or should send.
    pub fn advance(&mut self, tape: &mut impl Access, sweep: &mut Sweep) -> Result<Step> {
        let first_unsent =
            if self.is_relaying { Some(sweep.slot()) } else { self.unsent.peek().map(|&(slot, _)| slot) };
        let pause = first_unsent.map(|slot| slot.min(self.needed).saturating_sub(INTERVAL));
        loop {
            if let waiting @ Step::Waiting(_) = self.settle(tape, self.needed)? {
                return Ok(waiting);
            }
            let outcome = self.advance_fed(tape, sweep, pause)?;
            self.passed = sweep.slot();
            match outcome {
                Outcome::Done => return Ok(Step::Done),
                Outcome::Before(slot) => self.needed = slot,
                Outcome::AtOpaque => {}
            }
            if pause.is_some_and(|pause| outcome == Outcome::AtOpaque || self.needed <= pause) {
                return self.flush(tape).map(|()| Step::Paused);
            }
        }
    }

    /// The slot down to which the list `first` may be added ahead of all lists in the heap.
    fn turn_ends_at(&self, first: usize) -> Slot {
        self.due.peek().map_or(0, |&(due, Reverse(next))| due + Slot::from(next < first))
    }

    /// Sweeps while the first list in turn has adjoints at hand, and no other falls due.
    fn advance_fed(&mut self, tape: &mut impl Access, sweep: &mut Sweep, pause: Option<Slot>) -> Result<Outcome> {
        let Some((_, Reverse(first))) = self.due.pop() else {
            return sweep.advance(tape, pause.map(|stop| Feed { stop, ..Feed::default() }).as_mut());
        };
        let (stride, list) = (sweep.stride(), &self.lists.inbound[first]);
        let mut feed = list.ready(self.turn_ends_at(first), stride);
        let words = feed.values.len();
        let stops = [pause, self.due.peek().map(|&(due, _)| due), list.due_after((words / stride) as u32)];
        feed.stop = stops.into_iter().flatten().max().unwrap_or(0);
        let outcome = sweep.advance(tape, Some(&mut feed));
        self.consume(first, words - feed.values.len(), stride);
        outcome
    }

    fn consume(&mut self, index: usize, words: usize, stride: usize) {
        let list = &mut self.lists.inbound[index];
        list.consume(words, stride);
        self.due.extend(list.due_after(0).map(|due| (due, Reverse(index))));
    }

    /// Adds all that is due at `slot` or above. If some has not come, the batches are made ready to send.
    pub fn settle(&mut self, tape: &mut impl Access, slot: Slot) -> Result<Step> {
        if self.due.peek().is_none_or(|&(due, _)| due < slot) {
            return Ok(Step::Done);
        }
        let step = tape.with(|recording| {
            let (stride, adjoints) = (recording.stride(), recording.all_adjoints()?);
            while let Some(&(_, Reverse(first))) = self.due.peek().filter(|(due, _)| *due >= slot) {
                self.due.pop();
                let mut feed = self.lists.inbound[first].ready(slot.max(self.turn_ends_at(first)), stride);
                let words = feed.values.len();
                feed.add_down_to(0, adjoints, stride);
                self.consume(first, words, stride);
                if words == 0 {
                    return Ok(Step::Waiting(self.lists.inbound[first].peer));
                }
            }
            Ok(Step::Done)
        })?;
        if step != Step::Done {
            self.flush(tape)?;
        }
        Ok(step)
    }

    /// Makes batches of all imports that the sweep has passed.
    pub fn flush(&mut self, tape: &mut impl Access) -> Result<()> {
        while let Some(&(_, index)) = self.unsent.peek().filter(|(slot, _)| *slot >= self.passed) {
            self.unsent.pop();
            let list = &mut self.lists.outbound[index];
            self.batches.push(tape.with(|recording| {
                let stride = recording.stride();
                recording.all_adjoints().map(|adjoints| list.take_from(self.passed, adjoints, stride))
            })?);
            self.unsent.extend(list.highest_slot().map(|slot| (slot, index)));
        }
        Ok(())
    }

    /// After the last entry: sends the rest, and adds what is due to variables before the range.
    pub fn finish(&mut self, tape: &mut impl Access) -> Result<Step> {
        self.flush(tape)?;
        self.settle(tape, 0)
    }
}
