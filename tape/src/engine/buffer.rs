//! The memory of fields and their adjoints, which each thread keeps for reuse: fresh pages cost more than most loops.

use std::cell::RefCell;
use std::mem::take;
use std::ops::{Deref, DerefMut};
use std::thread::{self, ThreadId};

use super::{Result, memory};

/// The allocator serves fewer words than this well enough.
const SMALLEST_KEPT: usize = 1 << 12;

thread_local! {
    static SPARES: RefCell<Vec<Box<[f64]>>> = const { RefCell::new(Vec::new()) };
}

/// Frees the memory that this thread keeps.
pub fn release_spares() {
    SPARES.take();
}

/// `f64` words, whose memory goes back to the thread.
pub struct Buffer {
    words: Box<[f64]>,
    /// Only the thread that asked for it keeps it. One that just drops buffers would hoard them.
    home: ThreadId,
}

impl Buffer {
    fn new(words: Box<[f64]>) -> Self {
        Self { words, home: thread::current().id() }
    }

    /// A buffer that holds whatever it held last.
    pub fn dirty(words: usize) -> Result<Self> {
        spare(words).map_or_else(|| memory::zeroed(words), Ok).map(Self::new)
    }

    /// A buffer of zeros.
    pub fn zeroed(words: usize) -> Result<Self> {
        let Some(mut spare) = spare(words) else { return memory::zeroed(words).map(Self::new) };
        spare.fill(0.0);
        Ok(Self::new(spare))
    }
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
            _ = SPARES.try_with(|spares| spares.borrow_mut().push(take(&mut self.words)));
        }
    }
}

impl Deref for Buffer {
    type Target = [f64];

    #[inline]
    fn deref(&self) -> &[f64] {
        &self.words
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f64] {
        &mut self.words
    }
}
