//! The memory of fields and their adjoints, which each thread keeps for reuse: fresh pages cost more than most loops.

use std::cell::{Cell, RefCell};
use std::mem::take;
use std::ops::{Deref, DerefMut, Range};
use std::thread::{self, ThreadId};

use super::Result;
use super::memory;

/// The allocator serves fewer words than this well enough.
const SMALLEST_KEPT: usize = 1 << 12;

/// The words of a page, and at how many places in one a buffer may start.
const PAGE: usize = 512;
const STARTS: usize = 7;

/// The words of a cache line.
const LINE: usize = 8;

thread_local! {
static TURN: Cell<usize> = const { Cell::new(0) };
    static SPARES: RefCell<Vec<Box<[f64]>>> = const { RefCell::new(Vec::new()) };
}

/// Frees the memory that this thread keeps.
pub fn release_spares() {
    SPARES.take();
}

/// `f64` words, whose memory goes back to the thread.
pub struct Buffer {
    memory: Box<[f64]>,
    used: Range<usize>,
    /// Only the thread that asked for it keeps it. One that just drops buffers would hoard them.
    home: ThreadId,
}

impl Buffer {
    /// A buffer that holds whatever it held last.
    pub fn dirty(words: usize) -> Result<Self> {
        Self::dirty_aligned_at(words, 0)
    }

    /// As [`dirty`](Self::dirty). If it is large, a cache line starts at the word `first`.
    pub fn dirty_aligned_at(words: usize, first: usize) -> Result<Self> {
        spare(with_slack(words))
            .map_or_else(|| Self::untouched(words, first), |spare| Ok(Self::within(spare, words, first)))
    }

    /// A buffer of zeros.
    pub fn zeroed(words: usize) -> Result<Self> {
        Self::zeroed_aligned_at(words, 0)
    }

    /// As [`dirty_aligned_at`](Self::dirty_aligned_at), with zeros.
    pub fn zeroed_aligned_at(words: usize, first: usize) -> Result<Self> {
        let Some(spare) = spare(with_slack(words)) else { return Self::untouched(words, first) };
        let mut buffer = Self::within(spare, words, first);
        buffer.fill(0.0);
        Ok(buffer)
    }

    /// Zeros from the system, which supplies a page of them only when it is written.
    pub fn untouched(words: usize, first: usize) -> Result<Self> {
        let mut memory = memory::zeroed_in_small_pages(with_slack(words))?;
        let start = boundary(&memory, words);
        // No more than is used, since a huge page is supplied whole.
        memory::prefer_huge_pages(bytemuck::cast_slice_mut(&mut memory[start..][..words]));
        Ok(Self::within(memory, words, first))
    }

    /// The first word at which a cache line starts.
    pub fn aligned_word(&self) -> usize {
        (self.as_ptr().addr() / size_of::<f64>()).wrapping_neg() % LINE
    }

    /// Successive buffers start at different places in their pages. If a loop's arrays did not, their numbers would compete
    /// for the same sets of the cache, and loads would wait for stores to other arrays.
    fn within(memory: Box<[f64]>, words: usize, first: usize) -> Self {
        let mut start = boundary(&memory, words);
        if words >= SMALLEST_KEPT {
            let turn = TURN.replace((TURN.get() + 1) % STARTS);
            start += turn * (PAGE / STARTS / LINE * LINE) + first.wrapping_neg() % LINE;
        }
        Self { memory, used: start..start + words, home: thread::current().id() }
    }
}

/// To how many words a buffer of this size is aligned.
fn alignment(words: usize) -> usize {
    [memory::HUGE_PAGE / size_of::<f64>(), PAGE].into_iter().find(|&page| words >= page.max(SMALLEST_KEPT)).unwrap_or(1)
}

/// The words that are allocated. Those before the boundary are never touched.
fn with_slack(words: usize) -> usize {
    if words < SMALLEST_KEPT { words } else { words.saturating_add(alignment(words) + PAGE) }
}

/// The first aligned word.
fn boundary(memory: &[f64], words: usize) -> usize {
    (memory.as_ptr().addr() / size_of::<f64>()).wrapping_neg() % alignment(words)
}

/// If no spare has this size, as much of other sizes is freed, so that spares never raise the peak by much.
fn spare(words: usize) -> Option<Box<[f64]>> {
    let find = |spares: &RefCell<Vec<Box<[f64]>>>| {
        let spares = &mut *spares.borrow_mut();
        if let Some(found) = spares.iter().rposition(|spare| spare.len() == words) {
            return Some(spares.remove(found));
        }
        let mut freed = 0;
        spares.retain(|spare| {
            let is_kept = freed >= words;
            freed += spare.len();
            is_kept
        });
        None
    };
    (words >= SMALLEST_KEPT).then(|| SPARES.try_with(find).ok())??
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.len() >= SMALLEST_KEPT && self.home == thread::current().id() {
            _ = SPARES.try_with(|spares| spares.borrow_mut().push(take(&mut self.memory)));
        }
    }
}

impl Deref for Buffer {
    type Target = [f64];

    #[inline]
    fn deref(&self) -> &[f64] {
        &self.memory[self.used.clone()]
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f64] {
        &mut self.memory[self.used.clone()]
    }
}
