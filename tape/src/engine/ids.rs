//! The identifiers of one tape: which are live, and which slot each has.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::blocks::{self, BLOCK, Claim, Published};
use super::input_pages::LeadingInputs;
use super::run::{Run, at_or_before, find};
use super::{Id, SLOT_LIMIT, Slot, TapeId, lock};

/// The identifiers of one recording after another. A recording has one run, and one more for each rewind.
pub struct Ids {
    pub current: Run,
    pub leading_inputs: LeadingInputs,
    earlier: Vec<Run>,
    /// The first identifier of the block that the current run lies in.
    block: Id,
    published: Arc<Published>,
}

impl Ids {
    pub fn new() -> Self {
        let Claim { published, block, unused } = blocks::claim();
        let current = Run { start: unused, end: unused, first_slot: 1 };
        Self { current, leading_inputs: LeadingInputs::default(), earlier: Vec::new(), block, published }
    }

    /// Starts a run, where it has room for all slots. The gap before it keeps the marks of positions apart.
    #[inline]
    pub fn start_run(&mut self, first_slot: Slot) {
        let mut start = self.current.end + 1;
        if start - self.block + SLOT_LIMIT > BLOCK || blocks::is_of_earlier_deal(self.block) {
            self.block = blocks::claim_next(self.published.clone()).block;
            start = self.block;
        }
        self.current = Run { start, end: start, first_slot };
        self.published.live_from.store(start, Ordering::Relaxed);
        if first_slot == 1 {
            self.leading_inputs.begin(self.block, start);
        }
    }

    /// Tells other threads which recording these variables belong to.
    #[inline]
    pub fn publish(&self, recording: TapeId) {
        self.published.recording.store(recording.0, Ordering::Relaxed);
    }

    /// Ends the life of every identifier.
    #[inline]
    pub fn close(&mut self) {
        self.current.start = self.current.end;
        self.published.live_from.store(Id::MAX, Ordering::Relaxed);
        if !self.earlier.is_empty() {
            self.earlier.clear();
            lock(&self.published.earlier).clear();
        }
    }

    /// The slot that the next variable gets.
    #[inline]
    pub fn next_slot(&self) -> Slot {
        self.current.slots().end as Slot
    }

    #[inline]
    pub fn slot(&self, id: Id) -> Option<Slot> {
        self.current.slot(id).or_else(|| find(&self.earlier, id))
    }

    /// The run that `id` lies in.
    pub fn run_of(&self, id: Id) -> Option<Run> {
        let run = if id >= self.current.start { &self.current } else { at_or_before(&self.earlier, id)? };
        (id < run.end).then_some(*run)
    }

    pub fn runs(&self) -> impl Iterator<Item = Run> {
        self.earlier.iter().copied().chain([self.current])
    }

    /// Whether `id` is from the block in use, so that no other tape can have it.
    pub fn is_from_own_block(&self, id: Id) -> bool {
        id.wrapping_sub(self.block) < BLOCK
    }

    /// Whether a run lies in the block that begins with `block`.
    pub fn has_run_in(&self, block: Id) -> bool {
        self.block == block || at_or_before(&self.earlier, block + (BLOCK - 1)).is_some_and(|run| run.start >= block)
    }

    /// The identifiers that finished recordings took from the block in use.
    #[inline]
    pub fn finished(&self) -> Range<Id> {
        self.block..self.earlier.first().unwrap_or(&self.current).start.max(self.block)
    }

    /// Names the present end of the recording. A rewind to here does not change the name.
    #[inline]
    pub fn mark(&self) -> Id {
        match self.earlier.last() {
            Some(run) if self.current.start == self.current.end => run.end,
            _ => self.current.end,
        }
    }

    /// Whether `mark` is of this recording, and not behind a rewind.
    #[inline]
    pub fn has_mark(&self, mark: Id) -> bool {
        if mark >= self.current.start {
            return mark <= self.current.end;
        }
        at_or_before(&self.earlier, mark).is_some_and(|run| mark <= run.end)
    }

    /// Ends the life of the identifiers from `mark` on, which must be one that [`has_mark`](Self::has_mark).
    pub fn rewind(&mut self, mark: Id) {
        self.earlier.push(self.current);
        let kept = self.earlier.partition_point(|run| run.start <= mark) - 1;
        let last = Run { end: mark, ..self.earlier[kept] };
        for runs in [&mut self.earlier, &mut *lock(&self.published.earlier)] {
            runs.truncate(kept);
            runs.push(last);
        }
        self.start_run(last.slots().end as Slot);
    }
}

impl Drop for Ids {
    fn drop(&mut self) {
        self.close();
        blocks::give_back(Claim { published: self.published.clone(), block: self.block, unused: self.current.end });
    }
}
