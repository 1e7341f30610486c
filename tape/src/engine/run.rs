//! Consecutive identifiers with consecutive slots.

use std::ops::Range;

use super::{Id, Slot};

#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub start: Id,
    pub end: Id,
    pub first_slot: Slot,
}

impl Run {
    #[inline]
    pub fn slot(&self, id: Id) -> Option<Slot> {
        let offset = id.wrapping_sub(self.start);
        (offset < self.end - self.start).then(|| self.first_slot + offset as Slot)
    }

    #[inline]
    pub fn slots(&self) -> Range<usize> {
        self.first_slot as usize..self.first_slot as usize + (self.end - self.start) as usize
    }
}

/// The last of the ascending `runs` that starts at `id` or before.
#[inline]
pub fn at_or_before(runs: &[Run], id: Id) -> Option<&Run> {
    runs[..runs.partition_point(|run| run.start <= id)].last()
}

/// The slot of `id` among ascending `runs`.
#[inline]
pub fn find(runs: &[Run], id: Id) -> Option<Slot> {
    at_or_before(runs, id)?.slot(id)
}
