//! The entry that holds statements, which C and C++ write inline.
//!
//! A statement is its data and then its kind, with no padding, and makes one variable. Its operands are *offsets*:
//! slots counted from the first of the current run. A batch is statements, padded to whole words, then a word with their
//! length and that first slot, and then the header.

#![allow(unsafe_code)]

use std::ptr::null_mut;

use super::entry::Entry;
use super::feed::Feed;
use super::memory::prefetch;
use super::partial::{Partial, Private};
use super::statement_kinds::{ADDITION, FRESH, Kind, KindId, Operand, Reverse};
use super::{Id, Slot};

/// Where a thread writes statements. C's `ampi_cursor` has the same layout.
#[repr(C)]
pub struct StatementCursor {
    /// Where the next statement goes.
    pub free: *mut u8,
    /// A statement may reach up to here.
    pub end: *mut u8,
    /// An identifier less this is its offset, if that is below `count`. The next variable has the offset `count`.
    pub first_id: Id,
    /// How many variables the current run has.
    pub count: u64,
    /// The offset of slot 0, which takes the adjoints of constants.
    pub constant_offset: i32,
    /// Whether the recording is paused, so that all results are constants.
    pub is_paused: bool,
}

impl StatementCursor {
    /// It has no room and knows no identifier, so every statement with a variable asks the library.
    pub const CLOSED: Self =
        Self { free: null_mut(), end: null_mut(), first_id: 0, count: 0, constant_offset: 0, is_paused: false };
}

/// The words of a batch besides its statements.
pub const TRAILING_WORDS: usize = 2;

/// Completes the batch of `bytes` at `start`, and gives its end.
///
/// # Safety
/// There must be room for the padding and the trailing words.
pub unsafe fn seal(start: *mut u64, bytes: usize, first_slot: Slot) -> *mut u64 {
    let trailer: [u64; TRAILING_WORDS] =
        [bytemuck::cast([bytes as u32, first_slot]), Entry::Statements.encode().to_word()];
    // SAFETY: passed on to the caller.
    unsafe {
        let end = start.add(bytes.div_ceil(size_of::<u64>()));
        end.cast::<[u64; TRAILING_WORDS]>().write(trailer);
        end.add(TRAILING_WORDS)
    }
}

pub struct Batch<'a> {
    /// The statements that have not been swept.
    pub statements: &'a [u8],
    first_slot: Slot,
    /// The words before the header.
    pub words: usize,
}

impl<'a> Batch<'a> {
    /// The batch whose header would follow `words`, without the last `swept_bytes` of its statements.
    #[inline]
    pub fn ending_with(words: &'a [u64], swept_bytes: u32) -> Self {
        let (&last, before) = words.split_last().expect("a batch has a length");
        let [bytes, first_slot]: [u32; 2] = bytemuck::cast(last);
        let padded = (bytes as usize).div_ceil(size_of::<u64>());
        let statements = &bytemuck::cast_slice(&before[before.len() - padded..])[..(bytes - swept_bytes) as usize];
        Self { statements, first_slot, words: padded + 1 }
    }

    /// The slot and the partial of each operand of the last statement.
    pub fn last_terms(&self) -> impl Iterator<Item = (usize, f64)> + use<'a> {
        let (before, id) = self.statements.split_last_chunk().expect("a statement ends with its kind");
        let (kind, first_slot) = (Kind::of(KindId::from_ne_bytes(*id)), self.first_slot);
        let terms = kind.terms(&before[before.len() - kind.bytes()..]);
        terms.map(move |(offset, partial)| (first_slot.wrapping_add_signed(offset) as usize, partial))
    }

    /// Sweeps the statements from the last on, which made the slot before `next_slot`. If `IS_FED`, `feed` may stop that
    /// early, and then some remain.
    ///
    /// # Safety
    /// The statements must be as their kinds say, and name only slots before their own. `adjoints` must hold those.
    #[inline(never)]
    pub unsafe fn sweep<const IS_FED: bool>(
        &mut self,
        next_slot: &mut usize,
        adjoints: &mut [f64],
        directions: usize,
        feed: &mut Feed<'_>,
    ) {
        let (start, mut at) = (self.statements.as_ptr(), self.statements.as_ptr_range().end);
        let (mut slot, mut due) = (*next_slot, feed.next_due() as usize);
        // SAFETY: passed on to the caller.
        let mut next = unsafe { NextKind::FRESH.before(at, start) };
        // With one direction, the adjoint before `slot`.
        let mut adjoint = adjoints[slot - 1];
        while at > start {
            if IS_FED && slot - 1 <= due {
                feed.add_down_to(slot as Slot - 1, adjoints, directions);
                (due, adjoint) = (feed.next_due() as usize, adjoints[slot - 1]);
                if slot - 1 <= due {
                    break;
                }
            }
            slot -= 1;
            // SAFETY: passed on to the caller.
            unsafe {
                let (end, all, kind) = (at, adjoints.as_mut_ptr(), next);
                at = at.sub(kind.bytes);
                next = kind.before(at, start);
                prefetch(at.wrapping_sub(4096));
                prefetch(all.wrapping_add(slot).wrapping_sub(256));
                let is_plain = directions == 1 && is_finite_and_not_zero(adjoint);
                if is_plain && kind.added_terms != 0 {
                    let sum = reverse_addition(at, kind.added_terms, adjoint, all.add(self.first_slot as usize));
                    adjoint += *sum;
                    *sum = adjoint;
                    // In a dot product the sum is the statement before, which a way through memory would stall.
                    if sum == all.add(slot - 1) {
                        continue;
                    }
                } else if is_plain && let Some(reverse) = kind.reverse {
                    reverse(at, adjoint, all.add(self.first_slot as usize));
                } else if directions > 1 || adjoint != 0.0 {
                    let statements = &self.statements[..end.offset_from_unsigned(start)];
                    Self { statements, ..*self }.sweep_last(slot, adjoints, directions);
                }
                adjoint = adjoints.as_ptr().add(slot - 1).read_volatile();
            }
        }
        self.statements = &self.statements[..at.addr() - start.addr()];
        *next_slot = slot;
    }

    /// The slow way, which serves any number of directions and keeps zero times infinity zero.
    #[inline(never)]
    fn sweep_last(&self, slot: usize, adjoints: &mut [f64], directions: usize) {
        let (earlier, own) = adjoints.split_at_mut(slot * directions);
        for (operand, partial) in self.last_terms() {
            for (sum, &adjoint) in earlier[operand * directions..][..directions].iter_mut().zip(&*own) {
                *sum += partial.chain_product(adjoint, Private);
            }
        }
    }
}

/// The kind of the statement that the sweep takes next.
///
/// It is read a step ahead, and looked up only when it changes. The processor can guess that branch, and so need not
/// wait for the table to learn where a statement begins.
#[derive(Clone, Copy)]
struct NextKind {
    id: KindId,
    /// With the kind itself.
    bytes: usize,
    reverse: Option<Reverse>,
    added_terms: u8,
}

impl NextKind {
    const FRESH: Self = Self { id: FRESH, bytes: size_of::<KindId>(), reverse: None, added_terms: 0 };

    /// That of the statement which ends at `at`, or this one if none is left.
    ///
    /// # Safety
    /// Whole statements must lie from `start` to `at`.
    #[inline(always)]
    unsafe fn before(self, at: *const u8, start: *const u8) -> Self {
        if at <= start {
            return self;
        }
        // SAFETY: a statement ends with its kind.
        let id = unsafe { at.cast::<KindId>().sub(1).read_unaligned() };
        if id == self.id {
            return self;
        }
        let kind = Kind::of(id);
        Self { id, bytes: size_of::<KindId>() + kind.bytes(), reverse: kind.reverse(), added_terms: kind.added_terms() }
    }
}

/// Adds the shares of the [added terms](Kind::added_terms), and gives the adjoint of what they were added to.
///
/// # Safety
/// `data` must be such a statement's, and `adjoints` must hold its offsets.
#[inline(always)]
unsafe fn reverse_addition(data: *const u8, terms: u8, adjoint: f64, adjoints: *mut f64) -> *mut f64 {
    // SAFETY: passed on to the caller.
    unsafe {
        let named_at = |byte: u16| adjoints.offset(data.add(byte.into()).cast::<i32>().read_unaligned() as isize);
        let add = |term: Operand| {
            *named_at(term.offset_at) += adjoint * data.add(term.partial_at.into()).cast::<f64>().read_unaligned();
        };
        add(ADDITION[1]);
        if terms > 1 {
            add(ADDITION[2]);
        }
        named_at(ADDITION[0].offset_at)
    }
}

#[inline(always)]
fn is_finite_and_not_zero(value: f64) -> bool {
    (value.to_bits() << 1).wrapping_sub(1) < (f64::INFINITY.to_bits() << 1) - 1
}
