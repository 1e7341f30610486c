//! The adjoints that one importer's tape owes to this tape, and when each falls due.

use std::collections::VecDeque;

use super::Peer;
use crate::engine::Slot;
use crate::engine::feed::{Expected, Feed, Targets};

/// A feed holds at most so many runs. The sweep may stop after the first, and then the others were looked at in vain.
const RUNS_IN_FEED: usize = 32;

impl Expected {
    fn after(self, count: u32) -> Self {
        let slot = self.targets.slot.wrapping_add(self.targets.step.wrapping_mul(count));
        Self { targets: Targets { slot, ..self.targets }, count: self.count - count, ..self }
    }

    /// How many are due at `slot` or above.
    fn count_due(&self, slot: Slot) -> u32 {
        match self.targets {
            Targets { lowest_due, .. } if lowest_due >= slot => self.count,
            targets if targets.due() < slot => 0,
            // Only slots that descend fall due at different times.
            targets => self.count.min((targets.slot - slot) / targets.step.wrapping_neg().max(1) + 1),
        }
    }
}

/// The importer sends the adjoints in the reverse of the order in which it imported. Each falls due at the highest slot
/// among its own and those imported earlier. So none is awaited before one that comes ahead of it, and each wait is for
/// an import that happened after the entry that waits.
#[derive(Clone)]
pub struct Inbound {
    pub peer: Peer,
    /// In the order of import, so the next to come is the last.
    expected: Vec<Expected>,
    highest_slot: Slot,
    arrived: VecDeque<Vec<f64>>,
    /// The words of the oldest batch that have been added.
    used: usize,
}

impl Inbound {
    pub fn new(peer: Peer) -> Self {
        Self { peer, expected: Vec::new(), highest_slot: 0, arrived: VecDeque::new(), used: 0 }
    }

    /// Expects `count` of this tape's variables, which were imported from the slot `first` on, `step` apart.
    pub fn expect_own(&mut self, first: Slot, step: Slot, count: u32) {
        let last = first.wrapping_add(step.wrapping_mul(count - 1));
        let lowest_due = self.highest_slot.max(first);
        self.highest_slot = lowest_due.max(last);
        let targets = Targets { slot: last, step: step.wrapping_neg(), lowest_due, highest_due: self.highest_slot };
        self.expected.push(Expected { targets, count, is_own: true });
    }

    /// Expects an adjoint that no entry waits for: a captured variable's, or a stale one's for slot 0.
    pub fn expect_other(&mut self, slot: Slot) {
        let due = self.highest_slot;
        if let Some(Expected { targets, count, is_own: false }) = self.expected.last_mut() {
            let step = targets.slot.wrapping_sub(slot);
            if *count == 1 || step == targets.step {
                (targets.slot, targets.step, *count) = (slot, step, *count + 1);
                return;
            }
        }
        let targets = Targets { slot, step: 0, lowest_due: due, highest_due: due };
        self.expected.push(Expected { targets, count: 1, is_own: false });
    }

    pub fn highest_slot(&self) -> Slot {
        self.highest_slot
    }

    /// Whether `test` holds for a slot of this tape's own variables. It is asked about ranges, and then about the slots
    /// in a range that it accepts.
    pub fn has_own_slot(&self, test: impl Fn(std::ops::Range<Slot>) -> bool) -> bool {
        self.expected.iter().filter(|run| run.is_own).any(|run| {
            let slot = |index| run.after(index).targets.slot;
            let (first, last) = (slot(0), slot(run.count - 1));
            test(first.min(last)..first.max(last) + 1) && (0..run.count).map(slot).any(|slot| test(slot..slot + 1))
        })
    }

    pub fn receive(&mut self, batch: Vec<f64>) {
        self.arrived.push_back(batch);
    }

    /// When the adjoint after the next `count` falls due, if there is one.
    pub fn due_after(&self, mut count: u32) -> Option<Slot> {
        for run in self.expected.iter().rev() {
            match count.checked_sub(run.count) {
                Some(rest) => count = rest,
                None => return Some(run.after(count).targets.due()),
            }
        }
        None
    }

    /// Some of the adjoints that have come and are due at `slot` or above, each of `stride` words.
    pub fn ready(&self, slot: Slot, stride: usize) -> Feed<'_> {
        let (Some((&run, later)), Some(batch)) = (self.expected.split_last(), self.arrived.front()) else {
            return Feed::default();
        };
        let (values, mut words) = (&batch[self.used..], 0);
        for run in self.expected.iter().rev().take(RUNS_IN_FEED) {
            let due = run.count_due(slot);
            words += due as usize * stride;
            if due < run.count || words >= values.len() {
                break;
            }
        }
        Feed { values: &values[..words.min(values.len())], run, later, stop: 0 }
    }

    /// Notes that so many `words` of what was [`ready`](Self::ready) have been added.
    pub fn consume(&mut self, words: usize, stride: usize) {
        let mut count = (words / stride) as u32;
        while let Some(whole) = self.expected.pop_if(|run| run.count <= count) {
            count -= whole.count;
        }
        if let Some(run) = self.expected.last_mut() {
            *run = run.after(count);
        }
        self.used += words;
        if self.arrived.front().is_some_and(|batch| batch.len() == self.used) {
            self.arrived.pop_front();
            self.used = 0;
        }
    }
}
