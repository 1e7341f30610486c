//! Which variables of other ranks and threads a tape has used, and under which slots.

use std::ops::Range;

use super::blocks::BLOCK;
use super::statement_batch::{ALIASES, Alias};
use super::{CONSTANT, Error, ErrorKind, Id, Result, Slot};

/// The sizes of a source's cache. They are primes, so that no usual stride crowds into a few entries.
const CACHE_SIZES: [usize; 3] = [1021, 8191, 65521];

/// Offsets and their slots. Which entries collide depends on differences alone, and so not on the random start.
struct Cache {
    entries: Box<[(u32, Slot)]>,
    /// 2⁶⁴ over the size, rounded up, which turns a remainder into two products (Lemire, Kaser and Kurz, 2019).
    reciprocal: u64,
}

impl Cache {
    fn new(size: usize) -> Self {
        Self { entries: vec![(0, 0); size].into(), reciprocal: u64::MAX / size as u64 + 1 }
    }
}

/// All that a look at one source's cache needs. A loop can keep it in registers.
#[derive(Clone, Copy, Default)]
pub struct Cached<'a> {
    block: Id,
    entries: &'a [(u32, Slot)],
    reciprocal: u64,
    from: Slot,
}

impl Cached<'_> {
    #[inline(always)]
    fn index(self, offset: u32) -> usize {
        let fraction = self.reciprocal.wrapping_mul(offset.into());
        ((u128::from(fraction) * self.entries.len() as u128) >> u64::BITS) as usize
    }

    /// The slot of an earlier import of `id`.
    #[inline(always)]
    pub fn slot(self, id: Id) -> Option<Slot> {
        let offset = id.wrapping_sub(self.block);
        let &(cached, slot) = self.entries.get(self.index(offset as u32))?;
        (Id::from(cached) == offset && slot > self.from).then_some(slot)
    }
}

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

/// The imports from one block of identifiers, and so from one tape.
pub struct Source {
    pub block: Id,
    /// The owner's world rank, or none for another thread of this process.
    pub rank: Option<u32>,
    /// The identifiers below this place in the block are not known to be live.
    lowest: u32,
    runs: Vec<ImportRun>,
    cache: Cache,
}

impl Source {
    /// The imports with these `slots`, in order.
    pub fn within(&self, slots: Range<Slot>) -> impl Iterator<Item = ImportRun> {
        let first = self.runs.partition_point(|run| run.slot <= slots.start).saturating_sub(1);
        let end = self.runs.partition_point(|run| run.slot < slots.end);
        self.runs[first..end.max(first)].iter().filter_map(move |run| run.within(&slots))
    }

    fn bytes(&self) -> usize {
        size_of::<Self>() + size_of_val(&*self.cache.entries) + self.runs.capacity() * size_of::<ImportRun>()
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

/// A forecast that the latest run of imports goes on, as it does in a loop over a buffer that has arrived. An import
/// that fits it is only counted, and the log [catches up](ImportLog::catch_up) later.
#[derive(Clone, Copy)]
pub struct Forecast {
    /// The latest import.
    pub id: Id,
    pub slot: Slot,
    pub id_step: u32,
    pub slot_step: Slot,
    /// How many more imports it covers.
    pub left: u32,
}

impl Forecast {
    /// No import has its slot, or follows it.
    pub const NONE: Self = Self { id: CONSTANT, slot: 0, id_step: 0, slot_step: 0, left: 0 };
    const LENGTH: u32 = 1 << 16;
    /// Shorter runs are the mark of irregular use, where a forecast would only cost time.
    const AFTER_IMPORTS: u32 = 8;
}

#[derive(Default)]
pub struct ImportLog {
    /// By ascending block.
    sources: Vec<Source>,
    last_used: usize,
    /// The caches count only from this slot on.
    cached_from: Slot,
    /// It is empty until statements need it. Identifiers are never used again, so it need never be cleared.
    aliases: Vec<Alias>,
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
        let cached = self.cached();
        let offset = (id - cached.block) as u32;
        let index = cached.index(offset);
        if let Some(slot) = cached.slot(id) {
            return Some(slot);
        }
        let source = &mut self.sources[self.last_used];
        (offset >= source.lowest && source.push(offset, next)).then(|| {
            source.cache.entries[index] = (offset, next);
            next
        })
    }

    /// What follows the import that has just been made, if its run is long and stays inside its block.
    #[inline(always)]
    pub fn forecast(&self) -> Option<Forecast> {
        let source = &self.sources[self.last_used];
        let run = source.runs.last().filter(|run| run.count >= Forecast::AFTER_IMPORTS && run.offset_step > 0)?;
        let (offset, slot) = (run.offset_at(run.count - 1), run.slot_at(run.count - 1));
        offset.checked_add(run.offset_step.checked_mul(Forecast::LENGTH)?)?;
        let id = source.block + Id::from(offset);
        Some(Forecast { id, slot, id_step: run.offset_step, slot_step: run.slot_step, left: Forecast::LENGTH })
    }

    /// Logs the imports that `forecast` has counted. Nothing else may have changed the log since it was made.
    #[inline(never)]
    pub fn catch_up(&mut self, forecast: Forecast) {
        let Source { runs, cache, .. } = &mut self.sources[self.last_used];
        let (run, counted) = (runs.last_mut().expect("a forecast continues a run"), Forecast::LENGTH - forecast.left);
        run.count += counted;
        for index in run.count - counted.min(cache.entries.len() as u32)..run.count {
            let offset = run.offset_at(index);
            let place =
                Cached { entries: &cache.entries, reciprocal: cache.reciprocal, ..Cached::default() }.index(offset);
            cache.entries[place] = (offset, run.slot_at(index));
        }
    }

    /// The aliases for statements, or null while nothing is imported, and the first slot for which they count.
    pub fn aliases(&mut self) -> (*mut Alias, Slot) {
        if self.sources.is_empty() {
            return (std::ptr::null_mut(), 0);
        }
        self.aliases.resize(ALIASES, Alias::default());
        (self.aliases.as_mut_ptr(), self.cached_from + 1)
    }

    /// The cache of the source that was used last.
    #[inline(always)]
    pub fn cached(&self) -> Cached<'_> {
        self.sources.get(self.last_used).map_or_else(Cached::default, |Source { block, cache, .. }| Cached {
            block: *block,
            entries: &cache.entries,
            reciprocal: cache.reciprocal,
            from: self.cached_from,
        })
    }

    /// Makes room for one more import from `block`, whose identifiers from `lowest` on may be live.
    pub fn admit(&mut self, block: Id, rank: Option<u32>, lowest: Id) -> Result<()> {
        let index = self.sources.binary_search_by_key(&block, |source| source.block).unwrap_or_else(|index| {
            let source = Source { block, rank, lowest: 0, runs: Vec::new(), cache: Cache::new(CACHE_SIZES[0]) };
            self.bytes += source.bytes();
            self.sources.insert(index, source);
            index
        });
        let source = &mut self.sources[index];
        source.lowest = (lowest - block) as u32;
        let before = source.bytes();
        let refusal = |_| Error::new(ErrorKind::Full, "the tape is full: the system refused memory for its imports");
        source.runs.try_reserve(1).map_err(refusal)?;
        // Many runs are the mark of a stencil or a mesh, which comes back to a value after many others.
        let size = source.cache.entries.len();
        if let Some(&larger) = CACHE_SIZES.iter().find(|&&larger| larger > size && source.runs.len() > size) {
            source.cache = Cache::new(larger);
        }
        self.bytes += source.bytes() - before;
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
                self.bytes -= source.bytes();
                return false;
            };
            last.count = last.count_below(slot);
            source.cache.entries.fill((0, 0));
            true
        });
        self.last_used = 0;
    }

    /// How many imports have these `slots`.
    pub fn count(&self, slots: Range<Slot>) -> usize {
        self.sources.iter().flat_map(|source| source.within(slots.clone())).map(|run| run.count as usize).sum()
    }
}
