//! The entry that holds statements, which C and C++ write inline.
//!
//! A statement is its data and then its kind, with no padding, and makes one variable. Its operands are *offsets*:
//! slots counted from the first of the current run. A batch is statements, padded to whole units, then their
//! length and that first slot, and then the header.

#![allow(unsafe_code)]

use std::ptr::null_mut;

use super::entry::{HEADER_UNITS, Header, Unit};
use super::feed::Feed;
use super::input_pages::PageTable;
use super::memory::prefetch;
use super::partial::{Partial, Private};
use super::statement_kinds::{ADDITION, FRESH, Kind, KindId, Operand};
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
    /// Null, or the `ALIASES` of the tape. The place of an identifier is its remainder.
    pub aliases: *mut Alias,
    /// An alias counts only if its offset is this one or higher, and below `count`.
    pub aliases_from: u64,
    /// The inputs that have been imported by pages.
    pub pages: PageTable,
    /// Null, or the `CaptureTable` of a preaccumulation, whose aliases are those above.
    pub captures: *mut (),
    /// The number of the recording whose inputs may be written here, or 0, and the leading inputs of this thread's tape.
    pub(super) inputs_for: u64,
    pub(super) leading_inputs: *const (),
}

/// An identifier from outside the current run, and the tape's own for the same variable. With these, only the first use of
/// an import leaves the inline code.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Alias {
    pub id: Id,
    pub own_id: Id,
}

pub const ALIASES: usize = 1 << 12;

impl StatementCursor {
    /// It has no room and knows no identifier, so every statement with a variable asks the library.
    pub const CLOSED: Self = Self {
        free: null_mut(),
        end: null_mut(),
        first_id: 0,
        count: 0,
        constant_offset: 0,
        is_paused: false,
        aliases: null_mut(),
        aliases_from: 0,
        pages: PageTable::EMPTY,
        captures: null_mut(),
        inputs_for: 0,
        leading_inputs: std::ptr::null(),
    };
}

/// The units of a batch besides its statements.
pub const TRAILING_UNITS: usize = 2 + HEADER_UNITS;

/// Completes the batch of `bytes` at `start`, and gives its end.
///
/// # Safety
/// There must be room for the padding and the trailing units.
pub unsafe fn seal(start: *mut Unit, bytes: usize, first_slot: Slot) -> *mut Unit {
    let trailer = [[bytes as Unit, first_slot], Header::STATEMENTS];
    // SAFETY: passed on to the caller.
    unsafe {
        let end = start.add(bytes.div_ceil(size_of::<Unit>()));
        end.cast::<[Unit; TRAILING_UNITS]>().write(bytemuck::cast(trailer));
        end.add(TRAILING_UNITS)
    }
}

pub struct Batch<'a> {
    /// The statements that have not been swept.
    pub statements: &'a [u8],
    pub first_slot: Slot,
    /// The units before the header.
    pub units: usize,
}

impl<'a> Batch<'a> {
    /// The batch whose header would follow `units`, without the last `swept_bytes` of its statements.
    #[inline]
    pub fn ending_with(units: &'a [Unit], swept_bytes: u32) -> Self {
        let (before, &[bytes, first_slot]) = units.split_last_chunk().expect("a batch has a length");
        let padded = (bytes as usize).div_ceil(size_of::<Unit>());
        let statements = &bytemuck::cast_slice(&before[before.len() - padded..])[..(bytes - swept_bytes) as usize];
        Self { statements, first_slot, units: padded + 2 }
    }

    #[inline]
    pub fn last_kind(&self) -> &'static Kind {
        Kind::of(KindId::from_ne_bytes(*self.statements.last_chunk().expect("a statement ends with its kind")))
    }

    /// The slot and the partial of each operand of the last statement.
    pub fn last_terms(&self) -> impl Iterator<Item = (usize, f64)> + use<'a> {
        let (kind, first_slot) = (self.last_kind(), self.first_slot);
        let before = &self.statements[..self.statements.len() - size_of::<KindId>()];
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
        let (mut statements, mut slot, mut due) = (self.statements, *next_slot, feed.next_due() as usize);
        while !statements.is_empty() {
            if IS_FED && slot - 1 <= due {
                // Inputs and imports pass nothing on, so the adjoints of a whole row of them are added at once.
                let row = statements.as_rchunks().1.iter().rev().take_while(|&&id| id == FRESH.to_ne_bytes());
                let skipped = row.take((slot - 1).saturating_sub(feed.stop as usize)).count().saturating_sub(1);
                (statements, slot) = (&statements[..statements.len() - skipped * size_of::<KindId>()], slot - skipped);
                feed.add_down_to(slot as Slot - 1, adjoints, directions);
                due = feed.next_due() as usize;
                if slot - 1 <= due {
                    break;
                }
            }
            let mut left = statements.len();
            if directions == 1 {
                // No statement is shorter than its kind, so those that end above this byte cannot reach the due slot.
                let floor = if IS_FED { left.saturating_sub((slot - 1 - due) * size_of::<KindId>()) } else { 0 };
                // SAFETY: passed on to the caller.
                unsafe {
                    let (start, all) = (statements.as_ptr(), adjoints.as_mut_ptr());
                    let by_offset = all.add(self.first_slot as usize);
                    let (at, own) = sweep_quickly(start.add(left), start.add(floor), all.add(slot - 1), by_offset);
                    (left, slot) = (at.offset_from_unsigned(start), own.offset_from_unsigned(all) + 1);
                }
            }
            if left == statements.len() {
                slot -= 1;
                left -= Self { statements, ..*self }.sweep_last(slot, adjoints, directions);
            }
            statements = &statements[..left];
        }
        (self.statements, *next_slot) = (statements, slot);
    }

    /// The slow way, which serves any number of directions and keeps zero times infinity zero. Gives the bytes swept.
    #[inline(never)]
    fn sweep_last(&self, slot: usize, adjoints: &mut [f64], directions: usize) -> usize {
        prefetch(self.statements.as_ptr_range().end.wrapping_sub(4096));
        let (earlier, own) = adjoints.split_at_mut(slot * directions);
        for (operand, partial) in self.last_terms() {
            for (sum, &adjoint) in earlier[operand * directions..][..directions].iter_mut().zip(&*own) {
                *sum += partial.chain_product(adjoint, Private);
            }
        }
        size_of::<KindId>() + self.last_kind().bytes()
    }
}

/// Sweeps the statements that end from `at` down to just above `floor`, in one direction. The adjoint of the last is at
/// `own`. It stops at one that needs the slow way, and gives the `at` and `own` of those that remain.
///
/// Its variables just fit the registers that a call preserves, which is why it knows nothing of the feed.
///
/// # Safety
/// As [`Batch::sweep`], and `at` is above `floor`.
#[inline(never)]
unsafe fn sweep_quickly(
    mut at: *const u8,
    floor: *const u8,
    mut own: *mut f64,
    by_offset: *mut f64,
) -> (*const u8, *mut f64) {
    // SAFETY: passed on to the caller. Slot 0 comes before the first statement's.
    unsafe {
        let id_before = |at: *const u8| at.cast::<KindId>().sub(1).read_unaligned();
        let (mut id, mut adjoint) = (id_before(at), *own);
        let mut bytes = size_of::<KindId>() + Kind::of(id).bytes();
        loop {
            let (kind, end, output) = (Kind::of(id), at, own);
            let data = at.sub(bytes);
            (at, own) = (data, own.sub(1));
            // The next kind is read a step ahead, and its size only if it is another. The processor can guess that
            // branch, and then need not wait for the table to learn where a statement begins.
            while at > floor && id_before(at) != id {
                if id_before(at) != FRESH {
                    id = id_before(at);
                    bytes = size_of::<KindId>() + Kind::of(id).bytes();
                    break;
                }
                (at, own) = (at.sub(size_of::<KindId>()), own.sub(1));
            }
            prefetch(at.wrapping_sub(4096));
            prefetch(own.wrapping_sub(256));
            let is_plain = is_finite_and_not_zero(adjoint);
            if is_plain && let terms @ 1.. = kind.added_terms() {
                let sum = reverse_addition(data, terms, adjoint, by_offset);
                adjoint += *sum;
                *sum = adjoint;
                // In a dot product the sum is the statement before, which a way through memory would stall.
                if sum != own {
                    adjoint = own.read_volatile();
                }
            } else {
                if is_plain && let Some(reverse) = kind.reverse() {
                    reverse(data, adjoint, by_offset);
                } else if kind.bytes() > 0 && adjoint != 0.0 {
                    return (end, output);
                }
                adjoint = *own;
            }
            if at <= floor {
                return (at, own);
            }
        }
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
