//! The memory of fields, which they share until one of them changes.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use super::rows::FieldAccess;
use super::variable::FieldValues;
use crate::engine::any_field::allocated;
use crate::engine::buffer::Buffer;
use crate::engine::memory::prefetch;

/// Fewer words than this are zeroed at once.
const FEWEST_SHARED: usize = 1 << 12;
/// For how many sizes a thread keeps zeros.
const SIZES: usize = 8;

const GAPS_AHEAD: usize = 16;

thread_local! {
    /// Nothing writes to these, so the system supplies no pages for the large ones.
    static ZEROS: RefCell<Vec<Arc<FieldValues>>> = const { RefCell::new(Vec::new()) };
}

/// Zeros that are shared with other fields. So a loop that overwrites most of a new field need not clear it first.
pub fn zeros(words: usize) -> Arc<FieldValues> {
    let shared = |zeros: &RefCell<Vec<Arc<FieldValues>>>| {
        let zeros = &mut *zeros.borrow_mut();
        zeros.iter().find(|zeros| zeros.buffer.len() == words).cloned().unwrap_or_else(|| {
            zeros.truncate(SIZES - 1);
            zeros.insert(0, FieldValues::new(allocated(Buffer::untouched(words, 0))));
            zeros[0].clone()
        })
    };
    let shared = (words >= FEWEST_SHARED).then(|| ZEROS.try_with(shared).ok()).flatten();
    shared.unwrap_or_else(|| FieldValues::new(allocated(Buffer::zeroed(words))))
}

/// The word at which loops most likely start after a change at `access`, and which is therefore best aligned.
pub fn likely_start(values: &FieldValues, access: &FieldAccess) -> usize {
    if 2 * access.rows.count() <= access.len {
        return values.buffer.aligned_word();
    }
    access.rows.first() * (values.buffer.len() / access.len)
}

/// The numbers, copied first if a clone or the tape has them too.
pub fn unshared(values: &mut Arc<FieldValues>) -> &mut [f64] {
    let (words, shared) = detached(values, values.buffer.aligned_word());
    shared.into_iter().for_each(|shared| copy(words, &shared, None));
    words
}

/// Memory that nothing else shares. If it is new it is dirty, and the numbers come with it, to be [copied](copy).
pub fn detached(values: &mut Arc<FieldValues>, start: usize) -> (&mut [f64], Option<Arc<FieldValues>>) {
    let shared = Arc::get_mut(values).is_none().then(|| {
        let room = allocated(Buffer::dirty_aligned_at(values.buffer.len(), start));
        std::mem::replace(values, FieldValues::new(room))
    });
    let values = Arc::get_mut(values).expect("new memory has no other owner");
    values.digest.take();
    (&mut values.buffer, shared)
}

/// Copies all numbers but those of the rows at `replaced`.
pub fn copy(to: &mut [f64], from: &Arc<FieldValues>, replaced: Option<&FieldAccess>) {
    let is_zero = ZEROS.try_with(|zeros| zeros.borrow().iter().any(|zeros| Arc::ptr_eq(zeros, from))) == Ok(true);
    let (from, mut last) = (&*from.buffer, 0);
    let mut copy = |words: Range<usize>| {
        // A grid has many short gaps, whose stores would wait for their cache lines one after another.
        let ahead = words.start + GAPS_AHEAD * (words.start - std::mem::replace(&mut last, words.start));
        prefetch(to.as_ptr().wrapping_add(ahead));
        match &mut to[words.clone()] {
            to if is_zero => to.fill(0.0),
            to => {
                prefetch(from.as_ptr().wrapping_add(ahead));
                copy_words(to, &from[words]);
            }
        }
    };
    match replaced {
        Some(FieldAccess { rows, len, .. }) => {
            let row = from.len() / len;
            rows.for_each_gap(*len, |gap| copy(gap.start * row..gap.end * row));
        }
        None => copy(0..from.len()),
    }
}

/// The halo between two lines is too short to be worth a call.
#[inline(always)]
fn copy_words(to: &mut [f64], from: &[f64]) {
    match (to, from) {
        ([a, b], &[x, y]) => (*a, *b) = (x, y),
        ([a, b, c, d], &[x, y, z, w]) => (*a, *b, *c, *d) = (x, y, z, w),
        (to, from) => to.copy_from_slice(from),
    }
}
