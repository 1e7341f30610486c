//! The imports from one block of identifiers, in the order in which they were made.

use std::ops::Range;

use super::{Id, Slot};

/// Imports whose identifiers and slots both advance in equal steps. The arithmetic wraps, so a step may be backwards.
#[derive(Clone, Copy)]
pub struct ImportRun {
    /// The first identifier's place in its block.
    pub offset: u32,
    pub offset_step: u32,
    pub slot: Slot,
    pub slot_step: Slot,
    pub count: u32,
}

impl ImportRun {
    #[inline(always)]
    pub fn offset_at(&self, index: u32) -> u32 {
        self.offset.wrapping_add(self.offset_step.wrapping_mul(index))
    }

    #[inline(always)]
    pub fn slot_at(&self, index: u32) -> Slot {
        self.slot.wrapping_add(self.slot_step.wrapping_mul(index))
    }

    /// How many of the imports have a slot below `slot`.
    #[inline]
    pub fn count_below(&self, slot: Slot) -> u32 {
        // Most runs are short, and lie on one side. They need no division.
        match slot.saturating_sub(self.slot) {
            0 => 0,
            beyond if u64::from(beyond) >= u64::from(self.slot_step) * u64::from(self.count) => self.count,
            beyond => beyond.div_ceil(self.slot_step),
        }
    }

    fn within(&self, slots: &Range<Slot>) -> Option<Self> {
        let [first, end] = [slots.start, slots.end].map(|slot| self.count_below(slot));
        (first < end).then(|| Self {
            offset: self.offset_at(first),
            slot: self.slot_at(first),
            count: end - first,
            ..*self
        })
    }
}

#[derive(Default)]
pub struct ImportList {
    pub block: Id,
    /// The owner's world rank, or none for another thread of this process.
    pub rank: Option<u32>,
    pub(super) runs: Vec<ImportRun>,
}

impl ImportList {
    /// The imports with these `slots`, in order.
    pub fn within(&self, slots: Range<Slot>) -> impl Iterator<Item = ImportRun> {
        let first = self.runs.partition_point(|run| run.slot <= slots.start).saturating_sub(1);
        let end = self.runs.partition_point(|run| run.slot < slots.end);
        self.runs[first..end.max(first)].iter().filter_map(move |run| run.within(&slots))
    }

    /// False if that would take more memory.
    #[inline(always)]
    pub(super) fn push(&mut self, offset: u32, slot: Slot) -> bool {
        let has_room = self.runs.len() < self.runs.capacity();
        match self.runs.last_mut() {
            Some(run) if offset == run.offset_at(run.count) && slot == run.slot_at(run.count) => run.count += 1,
            Some(run) if run.count == 1 => {
                (run.offset_step, run.slot_step, run.count) = (offset.wrapping_sub(run.offset), slot - run.slot, 2);
            }
            _ if has_room => self.runs.push(ImportRun { offset, offset_step: 1, slot, slot_step: 1, count: 1 }),
            _ => return false,
        }
        true
    }

    /// Forgets the imports from `slot` on.
    #[inline]
    pub(super) fn truncate(&mut self, slot: Slot) {
        while self.runs.pop_if(|run| run.slot >= slot).is_some() {}
        if let Some(last) = self.runs.last_mut() {
            last.count = last.count_below(slot);
        }
    }
}
