//! Which variables of other ranks and threads a tape has used, and under which slots.

use std::ops::Range;

use super::blocks::BLOCK;
use super::{Error, ErrorKind, Id, Result, Slot};

/// The entries of a source's cache. It is a prime, so that no usual stride crowds into a few of them.
const CACHED: usize = 1021;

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
    pub fn count_below(&self, slot: Slot) -> u32 {
        slot.saturating_sub(self.slot).div_ceil(self.slot_step).min(self.count)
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

/// The imports from one block of identifiers, and so from one tape.
pub struct Source {
    pub block: Id,
    /// The owner's world rank, or none for another thread of this process.
    pub rank: Option<u32>,
    /// The identifiers below this place in the block are not known to be live.
    lowest: u32,
    runs: Vec<ImportRun>,
    /// Offsets and their slots. Which entries collide depends on differences alone, and so not on the random start.
    cache: Box<[(u32, Slot); CACHED]>,
}

impl Source {
    /// The imports with these `slots`, in order.
    pub fn within(&self, slots: Range<Slot>) -> impl Iterator<Item = ImportRun> {
        let first = self.runs.partition_point(|run| run.slot <= slots.start).saturating_sub(1);
        let end = self.runs.partition_point(|run| run.slot < slots.end);
        self.runs[first..end.max(first)].iter().filter_map(move |run| run.within(&slots))
    }

    /// False if that would take more memory.
    #[inline(always)]
    fn push(&mut self, offset: u32, slot: Slot) -> bool {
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
}

#[derive(Default)]
pub struct ImportLog {
    /// By ascending block.
    sources: Vec<Source>,
    last_used: usize,
    /// The caches count only from this slot on.
    cached_from: Slot,
    bytes: usize,
}

impl ImportLog {
    pub fn sources(&self) -> &[Source] {
        &self.sources
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The slot that stands for `id`. If that is `next`, the import is new, and the caller must make the variable.
    ///
    /// None unless `id` has been [admitted](Self::admit), or is like one that has.
    #[inline(always)]
    pub fn slot(&mut self, id: Id, next: Slot) -> Option<Slot> {
        if id.wrapping_sub(self.sources.get(self.last_used)?.block) >= BLOCK {
            let index = self.sources.partition_point(|source| source.block <= id).checked_sub(1)?;
            self.last_used = (id - self.sources[index].block < BLOCK).then_some(index)?;
        }
        let source = &mut self.sources[self.last_used];
        let offset = (id - source.block) as u32;
        let index = (offset % CACHED as u32) as usize;
        match source.cache[index] {
            (cached, slot) if cached == offset && slot > self.cached_from => Some(slot),
            _ => (offset >= source.lowest && source.push(offset, next)).then(|| {
                source.cache[index] = (offset, next);
                next
            }),
        }
    }

    /// Makes room for one more import from `block`, whose identifiers from `lowest` on may be live.
    pub fn admit(&mut self, block: Id, rank: Option<u32>, lowest: Id) -> Result<()> {
        let index = self.sources.binary_search_by_key(&block, |source| source.block).unwrap_or_else(|index| {
            let cache = Box::new([(0, 0); CACHED]);
            self.bytes += size_of::<Source>() + size_of_val(&*cache);
            self.sources.insert(index, Source { block, rank, lowest: 0, runs: Vec::new(), cache });
            index
        });
        let source = &mut self.sources[index];
        source.lowest = (lowest - block) as u32;
        let before = source.runs.capacity();
        let refusal = |_| Error::new(ErrorKind::Full, "the tape is full: the system refused memory for its imports");
        source.runs.try_reserve(1).map_err(refusal)?;
        self.bytes += (source.runs.capacity() - before) * size_of::<ImportRun>();
        Ok(())
    }

    /// Makes every use from the slot `next` on import again, so that a range from there holds all imports that it uses.
    #[inline]
    pub fn forget_cached(&mut self, next: Slot) {
        self.cached_from = next - 1;
    }

    /// Forgets the imports from `slot` on.
    #[inline]
    pub fn truncate(&mut self, slot: Slot) {
        self.forget_cached(slot);
        self.sources.retain_mut(|source| {
            while source.runs.pop_if(|run| run.slot >= slot).is_some() {}
            let Some(last) = source.runs.last_mut() else {
                self.bytes -= size_of::<Source>() + size_of_val(&*source.cache);
                self.bytes -= source.runs.capacity() * size_of::<ImportRun>();
                return false;
            };
            last.count = last.count_below(slot);
            source.cache.fill((0, 0));
            true
        });
        self.last_used = 0;
    }

    /// How many imports have these `slots`.
    pub fn count(&self, slots: Range<Slot>) -> usize {
        self.sources.iter().flat_map(|source| source.within(slots.clone())).map(|run| run.count as usize).sum()
    }
}
