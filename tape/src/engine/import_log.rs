//! Which variables of other ranks and threads a tape has used, and under which slots.
//!
//! The lists are the truth. The rest only saves work: a source's cache saves importing a value again, the forecast saves
//! logging each value of a buffer, and the aliases save a statement in C++ the call that asks the cache.

use std::ops::Range;

use super::blocks::BLOCK;
use super::import_list::{ImportList, ImportRun};
use super::input_pages::InputPages;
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

    /// The only entry that may hold `offset`.
    #[inline(always)]
    fn entry(&mut self, offset: u32) -> &mut (u32, Slot) {
        let fraction = self.reciprocal.wrapping_mul(offset.into());
        &mut self.entries[((u128::from(fraction) * self.entries.len() as u128) >> u64::BITS) as usize]
    }
}

/// The imports from one tape that were made one by one.
struct Source {
    list: ImportList,
    /// The identifiers below this place in the block are not known to be live.
    lowest: u32,
    cache: Cache,
}

impl Source {
    fn bytes(&self) -> usize {
        size_of::<Self>() + size_of_val(&*self.cache.entries) + self.list.runs.capacity() * size_of::<ImportRun>()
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
    pub pages: InputPages,
    bytes: usize,
}

impl ImportLog {
    pub fn lists(&self) -> impl Iterator<Item = &ImportList> {
        self.sources.iter().map(|source| &source.list).chain([&self.pages.list])
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes + self.pages.bytes()
    }

    /// The slot that stands for `id`. If that is `next`, the import is new, and the caller must make the variable.
    ///
    /// None unless its page has been imported, or it has been [admitted](Self::admit) or is like one that has.
    #[inline(always)]
    pub fn slot(&mut self, id: Id, next: Slot) -> Option<Slot> {
        if let Some((page, index)) = self.pages.place(id) {
            return Some(self.pages.first_slot(page)? + index);
        }
        if id.wrapping_sub(self.sources.get(self.last_used)?.list.block) >= BLOCK {
            let index = self.sources.partition_point(|source| source.list.block <= id).checked_sub(1)?;
            self.last_used = (id - self.sources[index].list.block < BLOCK).then_some(index)?;
        }
        let Source { list, lowest, cache } = &mut self.sources[self.last_used];
        let offset = (id - list.block) as u32;
        let entry = cache.entry(offset);
        if entry.0 != offset || entry.1 <= self.cached_from {
            *entry = (offset >= *lowest && list.push(offset, next)).then_some((offset, next))?;
        }
        Some(entry.1)
    }

    /// Identifiers that are like the latest import, so that [`slot`](Self::slot) needs no admission for them.
    #[inline]
    pub fn admitted_lately(&self) -> Range<Id> {
        self.sources.get(self.last_used).map_or(CONSTANT..CONSTANT, |Source { list, lowest, .. }| {
            list.block + Id::from(*lowest)..list.block + BLOCK
        })
    }

    /// What follows the import that has just been made, if its run is long and stays inside its block.
    #[inline(always)]
    pub fn forecast(&self) -> Option<Forecast> {
        let list = &self.sources[self.last_used].list;
        let run = list.runs.last().filter(|run| run.count >= Forecast::AFTER_IMPORTS && run.offset_step > 0)?;
        let (offset, slot) = (run.offset_at(run.count - 1), run.slot_at(run.count - 1));
        offset.checked_add(run.offset_step.checked_mul(Forecast::LENGTH)?)?;
        let id = list.block + Id::from(offset);
        Some(Forecast { id, slot, id_step: run.offset_step, slot_step: run.slot_step, left: Forecast::LENGTH })
    }

    /// Logs the imports that `forecast` has counted. Nothing else may have changed the log since it was made.
    #[inline(never)]
    pub fn catch_up(&mut self, forecast: Forecast) {
        let Source { list, cache, .. } = &mut self.sources[self.last_used];
        let (run, counted) =
            (list.runs.last_mut().expect("a forecast continues a run"), Forecast::LENGTH - forecast.left);
        run.count += counted;
        for index in run.count - counted.min(cache.entries.len() as u32)..run.count {
            let offset = run.offset_at(index);
            *cache.entry(offset) = (offset, run.slot_at(index));
        }
    }

    /// The aliases for statements, or null while nothing is imported, and the first slot for which they count.
    #[inline]
    pub fn aliases(&mut self) -> (*mut Alias, Slot) {
        if self.sources.is_empty() {
            return (std::ptr::null_mut(), 0);
        }
        self.aliases.resize(ALIASES, Alias::default());
        (self.aliases.as_mut_ptr(), self.cached_from + 1)
    }

    /// Makes room for one more import from `block`, whose identifiers from `lowest` on may be live.
    pub fn admit(&mut self, block: Id, rank: Option<u32>, lowest: Id) -> Result<()> {
        let index = self.sources.binary_search_by_key(&block, |source| source.list.block).unwrap_or_else(|index| {
            let list = ImportList { block, rank, runs: Vec::new() };
            let source = Source { list, lowest: 0, cache: Cache::new(CACHE_SIZES[0]) };
            self.bytes += source.bytes();
            self.sources.insert(index, source);
            index
        });
        let source = &mut self.sources[index];
        source.lowest = (lowest - block) as u32;
        let before = source.bytes();
        let refusal = |_| Error::new(ErrorKind::Full, "the tape is full: the system refused memory for its imports");
        source.list.runs.try_reserve(1).map_err(refusal)?;
        // Many runs are the mark of a stencil or a mesh, which comes back to a value after many others.
        let size = source.cache.entries.len();
        if let Some(&larger) = CACHE_SIZES.iter().find(|&&larger| larger > size && source.list.runs.len() > size) {
            source.cache = Cache::new(larger);
        }
        self.bytes += source.bytes() - before;
        Ok(())
    }

    /// Makes every use from the slot `next` on import again, so that a range from there holds all imports that it uses.
    #[inline]
    pub fn forget_cached(&mut self, next: Slot) {
        self.cached_from = next - 1;
        self.pages.forget();
    }

    /// Forgets the imports from `slot` on.
    #[inline]
    pub fn truncate(&mut self, slot: Slot) {
        self.forget_cached(slot);
        self.pages.list.truncate(slot);
        self.sources.retain_mut(|source| {
            source.list.truncate(slot);
            if source.list.runs.is_empty() {
                self.bytes -= source.bytes();
                return false;
            }
            source.cache.entries.fill((0, 0));
            true
        });
        self.last_used = 0;
    }

    /// How many imports have these `slots`.
    pub fn count(&self, slots: Range<Slot>) -> usize {
        self.lists().flat_map(|list| list.within(slots.clone())).map(|run| run.count as usize).sum()
    }
}
