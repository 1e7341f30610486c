//! Each thread's spare buffers and boxes. They are reused, so that after the first few a message allocates nothing.

use std::any::{Any, TypeId};
use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

/// Spare buffers are kept up to this many bytes in all.
const MOST_SPARE_BYTES: usize = 256 << 20;
/// Spare boxes are kept up to this many of each type.
const MOST_SPARE_BOXES: usize = 4096;

#[derive(Default)]
struct SpareBuffers {
    /// By the binary logarithm of their length.
    classes: Vec<Vec<Vec<f64>>>,
    bytes: usize,
}

type SpareBoxes = Vec<(TypeId, Vec<Box<dyn Any>>)>;

// A program in C++ may sweep, and finalize MPI, in a global's destructor. These are gone by then, and it does without.
thread_local! {
    static BUFFERS: RefCell<SpareBuffers> = RefCell::default();
    static BOXES: RefCell<SpareBoxes> = const { RefCell::new(Vec::new()) };
}

/// Frees the memory that is kept from this thread's finished recordings and messages, and from parallel maps.
pub fn release_memory() {
    // A box may hold buffers, which go to their pool.
    drop(BOXES.take());
    drop(BUFFERS.take());
    ampi_tape::release_memory();
}

/// Whether the system would give so many bytes and still have some to spare.
///
/// An arena that is refused memory asks for less and less, until nothing is left for MPI or for an error's text. So
/// one that is about to grow large asks here first.
pub(crate) fn has_room(bytes: usize) -> bool {
    const SMALL: usize = 1 << 20;
    const SPARE: usize = 16 << 20;
    let mut trial = Vec::<u8>::new();
    let is_granted = bytes < SMALL || trial.try_reserve_exact(bytes.saturating_add(SPARE)).is_ok();
    // An allocation that is never used could be optimised away.
    std::hint::black_box(&trial);
    is_granted
}

/// A pooled buffer, aligned for `f64`. What it holds at first is left over from earlier use.
#[derive(Default)]
pub(crate) struct Bytes {
    storage: Vec<f64>,
    len: usize,
}

impl Bytes {
    /// Every buffer can grow by this many bytes without moving.
    const SLACK: usize = 64;

    pub fn new(len: usize) -> Self {
        let words = (len + Self::SLACK).div_ceil(8).next_power_of_two();
        let spare = BUFFERS.try_with(|spare| {
            let spare = &mut *spare.borrow_mut();
            let storage = spare.classes.get_mut(words.ilog2() as usize)?.pop()?;
            spare.bytes -= 8 * words;
            Some(storage)
        });
        Self { storage: spare.ok().flatten().unwrap_or_else(|| vec![0.0; words]), len }
    }

    pub fn zeros(words: usize) -> Self {
        let mut zeros = Self::new(8 * words);
        zeros.fill(0);
        zeros
    }

    pub fn copy_of(bytes: &[u8]) -> Self {
        let mut copy = Self::new(bytes.len());
        copy.copy_from_slice(bytes);
        copy
    }

    pub fn words(&self) -> &[f64] {
        &self.storage[..self.len / 8]
    }

    pub fn words_mut(&mut self) -> &mut [f64] {
        &mut self.storage[..self.len / 8]
    }

    pub fn append(&mut self, tail: &[u8]) {
        let (old, new) = (self.len, self.len + tail.len());
        if new > 8 * self.storage.len() {
            let mut larger = Self::new(new);
            larger[..old].copy_from_slice(self);
            *self = larger;
        }
        self.len = new;
        self[old..].copy_from_slice(tail);
    }

    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }
}

impl Clone for Bytes {
    fn clone(&self) -> Self {
        Self::copy_of(self)
    }
}

impl Deref for Bytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.storage)[..self.len]
    }
}

impl DerefMut for Bytes {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.storage)[..self.len]
    }
}

impl Drop for Bytes {
    #[inline]
    fn drop(&mut self) {
        if !self.storage.is_empty() {
            keep_buffer(std::mem::take(&mut self.storage));
        }
    }
}

fn keep_buffer(storage: Vec<f64>) {
    // The pool is gone while its thread ends; the buffer is then simply freed.
    let _ = BUFFERS.try_with(|spare| {
        let spare = &mut *spare.borrow_mut();
        let class = storage.len().ilog2() as usize;
        if spare.bytes + 8 * storage.len() <= MOST_SPARE_BYTES {
            spare.classes.resize_with(spare.classes.len().max(class + 1), Vec::new);
            spare.bytes += 8 * storage.len();
            spare.classes[class].push(storage);
        }
    });
}

/// A box that was handed to [`keep_box`], as it was then, or else a new one.
#[inline]
pub(crate) fn spare_box<T: Default + 'static>() -> Box<T> {
    let spare = BOXES.try_with(|all| all.borrow_mut().iter_mut().find(|(id, _)| *id == TypeId::of::<T>())?.1.pop());
    spare.ok().flatten().and_then(|spare| spare.downcast().ok()).unwrap_or_default()
}

/// Keeps a box for [`spare_box`].
#[inline]
pub(crate) fn keep_box<T: 'static>(spare: Box<T>) {
    let _ = BOXES.try_with(|all| {
        let all = &mut *all.borrow_mut();
        match all.iter_mut().find(|(id, _)| *id == TypeId::of::<T>()) {
            Some((_, boxes)) if boxes.len() >= MOST_SPARE_BOXES => {}
            Some((_, boxes)) => boxes.push(spare),
            None => all.push((TypeId::of::<T>(), vec![spare])),
        }
    });
}

/// Scratch space that goes back to the pool when dropped. It keeps its capacity and its contents: clear it before use.
pub(crate) struct Pooled<T: Default + 'static>(Option<Box<T>>);

impl<T: Default + 'static> Default for Pooled<T> {
    fn default() -> Self {
        Self(Some(spare_box()))
    }
}

impl<T: Default + 'static> Deref for Pooled<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("emptied only by drop")
    }
}

impl<T: Default + 'static> DerefMut for Pooled<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect("emptied only by drop")
    }
}

impl<T: Default + 'static> Drop for Pooled<T> {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(keep_box);
    }
}
