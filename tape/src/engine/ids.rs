//! Identifiers: who hands them out, which are alive, and which slot each has.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};

use super::{Id, SLOT_LIMIT, Slot};

/// Identifiers are dealt out in blocks of `2^BLOCK_BITS`. Block 0 is nobody's, as it holds the constants' identifier.
const BLOCK_BITS: u32 = 40;

/// The owner of each block after the first.
static OWNERS: RwLock<Vec<Arc<Published>>> = RwLock::new(Vec::new());

/// What is left of the blocks of threads that have ended.
static LEFTOVERS: Mutex<Vec<(Arc<Published>, Id)>> = Mutex::new(Vec::new());

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What other threads can see of an [`Ids`]. They got its values by synchronising with it, so no ordering is needed.
struct Published {
    /// The start of the current run, or `Id::MAX` between recordings.
    live_from: AtomicU64,
    earlier: Mutex<Vec<Run>>,
}

/// Whether `id` belongs to an open recording of any thread.
pub fn is_live_anywhere(id: Id) -> bool {
    let owners = OWNERS.read().unwrap_or_else(PoisonError::into_inner);
    let owner = ((id >> BLOCK_BITS) as usize).checked_sub(1).and_then(|block| owners.get(block));
    owner
        .is_some_and(|owner| id >= owner.live_from.load(Ordering::Relaxed) || find(&lock(&owner.earlier), id).is_some())
}

/// Consecutive identifiers with consecutive slots.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub start: Id,
    pub end: Id,
    pub first_slot: Slot,
}

impl Run {
    #[inline]
    pub fn slot(&self, id: Id) -> Option<Slot> {
        (self.start <= id && id < self.end).then(|| self.first_slot + (id - self.start) as Slot)
    }

    #[inline]
    pub fn slots(&self) -> Range<usize> {
        self.first_slot as usize..self.first_slot as usize + (self.end - self.start) as usize
    }
}

/// The slot of `id` among ascending `runs`.
#[inline]
pub fn find(runs: &[Run], id: Id) -> Option<Slot> {
    runs[..runs.partition_point(|run| run.start <= id)].last()?.slot(id)
}

/// The identifiers of one recording after another.
///
/// A recording has one run, and one more for each rewind. The `SLOT_LIMIT` identifiers from the current run's start
/// are reserved for it, so one comparison tells whether an existing identifier is in it.
pub struct Ids {
    pub current: Run,
    earlier: Vec<Run>,
    published: Arc<Published>,
}

impl Ids {
    pub fn new() -> Self {
        let (published, end) = lock(&LEFTOVERS).pop().unwrap_or_else(|| {
            let published = Arc::new(Published { live_from: AtomicU64::new(Id::MAX), earlier: Mutex::default() });
            let start = claim_block(&published);
            (published, start)
        });
        Self { current: Run { start: end, end, first_slot: 1 }, earlier: Vec::new(), published }
    }

    /// Starts a run. The gap before it keeps the marks of positions apart.
    pub fn start_run(&mut self, first_slot: Slot) {
        let mut start = self.current.end + 1;
        if (start + 2 * SLOT_LIMIT) >> BLOCK_BITS != start >> BLOCK_BITS {
            start = claim_block(&self.published);
        }
        self.current = Run { start, end: start, first_slot };
        self.published.live_from.store(start, Ordering::Relaxed);
    }

    /// Ends the life of every identifier.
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

    pub fn runs(&self) -> impl Iterator<Item = Run> {
        self.earlier.iter().copied().chain([self.current])
    }

    /// Whether `id` is from the block in use, so that no other recording can have it.
    pub fn is_from_own_block(&self, id: Id) -> bool {
        id >> BLOCK_BITS == self.current.start >> BLOCK_BITS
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
        self.earlier[..self.earlier.partition_point(|run| run.start <= mark)].last().is_some_and(|run| mark <= run.end)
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
        lock(&LEFTOVERS).push((self.published.clone(), self.current.end));
    }
}

fn claim_block(owner: &Arc<Published>) -> Id {
    let mut owners = OWNERS.write().unwrap_or_else(PoisonError::into_inner);
    owners.push(owner.clone());
    let block = owners.len() as u64;
    assert!(block < Id::MAX >> BLOCK_BITS, "the process has used up all 2^64 identifiers of variables");
    block << BLOCK_BITS
}
