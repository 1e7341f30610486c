//! The slow path of a statement that C or C++ records.

#![allow(unsafe_code)]

use super::cursor::{self, Cursor, UNKNOWN};
use super::entry::Unit;
use super::input_pages::LeadingInputs;
use super::statement_batch::{ALIASES, Alias, StatementCursor, TRAILING_UNITS};
use super::statement_kinds::{FRESH, KindId};
use super::{CONSTANT, Id, Slot, record, stack, team};

/// Finds the `offsets` of a statement's `operands`, and gives `statements` room for its `bytes`, the kind included.
///
/// False if nothing is to be recorded, so that the result is a constant.
///
/// # Safety
/// `statements` must be this thread's only statement cursor, start as `CLOSED`, and live as long as the thread. The
/// caller may append whole statements to it that name only offsets from here, or below its `count`.
#[inline]
pub unsafe fn prepare(statements: *mut StatementCursor, operands: &[Id], offsets: &mut [i32], bytes: usize) -> bool {
    let offsets = &mut offsets[..operands.len()];
    // SAFETY: passed on to the caller.
    unsafe {
        let (found, is_active) = cursor::with(|cursor| match cursor.is_lent_to(statements) {
            true => find_offsets(cursor, &mut *statements, operands, offsets, bytes),
            false => (0, false),
        });
        if found == operands.len() { is_active } else { prepare_on_stack(statements, operands, offsets, found, bytes) }
    }
}

/// Runs an `action` that closes `statements`. If they were open, it opens them again, which spares the next one a slow path.
///
/// # Safety
/// As [`prepare`].
#[inline]
pub unsafe fn keeping_open<R>(statements: *mut StatementCursor, action: impl FnOnce() -> R) -> R {
    let was_open = cursor::with(|cursor| cursor.is_lent_to(statements));
    let result = action();
    cursor::with(|cursor| {
        if was_open && cursor.has_room::<f64>(TRAILING_UNITS) {
            // SAFETY: a cursor with room is loaded and not lent, and this is room for an empty batch.
            unsafe { cursor.lend(statements, 0) };
        }
    });
    result
}

/// Makes an input on the innermost tape, even if that is paused. It is a constant if the tape is full.
///
/// The tape must be part of the `recording` with this number, for which [`next_input`] then serves.
///
/// # Safety
/// As [`prepare`].
pub unsafe fn input(statements: *mut StatementCursor, recording: u64) -> Id {
    let id = stack::with_innermost(|tape| tape.fresh(1)).flatten().map_or(CONSTANT, |run| run.start);
    // SAFETY: passed on to the caller. The cursor is closed before the tape changes or moves.
    unsafe {
        let is_open = prepare(statements, &[id], &mut [0], size_of::<KindId>());
        stack::peek(|tape| {
            tape.ids.leading_inputs.note(id, 1);
            if is_open {
                ((*statements).inputs_for, (*statements).leading_inputs) =
                    (recording, (&raw const tape.ids.leading_inputs).cast());
            }
        });
    }
    id
}

/// A quick way to one more [`input`] of the `recording`. None if the cursor has been closed since, or is full.
///
/// # Safety
/// As [`prepare`].
#[inline(always)]
pub unsafe fn next_input(statements: *mut StatementCursor, recording: u64) -> Option<Id> {
    // SAFETY: passed on to the caller. There is room, and `input` has set the pointer.
    unsafe {
        let open = &mut *statements;
        let has_room = open.end.addr() - open.free.addr() >= size_of::<KindId>();
        (has_room && recording != 0 && open.inputs_for == recording).then(|| {
            let id = open.first_id + open.count;
            open.append_fresh();
            (*open.leading_inputs.cast::<LeadingInputs>()).note(id, 1);
            id
        })
    }
}

/// How many of the first operands the cursor has found, and whether one of them is a variable. None, without room.
#[inline(always)]
fn find_offsets(
    cursor: &Cursor,
    statements: &mut StatementCursor,
    operands: &[Id],
    offsets: &mut [i32],
    bytes: usize,
) -> (usize, bool) {
    if statements.end.addr() - statements.free.addr() < bytes + operands.len() * size_of::<KindId>() {
        return (0, false);
    }
    let (mut run, mut is_active) = (cursor.current_run(), false);
    for (found, (offset, &id)) in offsets.iter_mut().zip(operands).enumerate() {
        run.count = statements.count;
        if let Some(known) = statements.offset(id) {
            (*offset, is_active) = (known, true);
            continue;
        }
        // SAFETY: there is room for one such statement for each operand.
        let slot = cursor.find_in(run, id, || unsafe { statements.append_fresh() });
        if slot == UNKNOWN {
            return (found, is_active);
        }
        (*offset, is_active) = (slot.wrapping_sub(run.first_slot) as i32, is_active || slot != 0);
        statements.remember(id, *offset);
    }
    (operands.len(), is_active)
}

impl StatementCursor {
    /// # Safety
    /// There must be room for a kind.
    #[inline(always)]
    unsafe fn append_fresh(&mut self) {
        // SAFETY: passed on to the caller.
        unsafe { self.free.cast::<KindId>().write_unaligned(FRESH) };
        self.free = self.free.wrapping_add(size_of::<KindId>());
        self.count += 1;
    }
    #[inline(always)]
    fn alias(&mut self, id: Id) -> Option<&mut Alias> {
        // SAFETY: while the cursor is lent, they are the tape's, and only this thread uses them.
        (!self.aliases.is_null()).then(|| unsafe { &mut *self.aliases.add(id as usize % ALIASES) })
    }

    /// The offset of a variable that is of the current run, or has an alias.
    #[inline(always)]
    fn offset(&mut self, id: Id) -> Option<i32> {
        let Self { first_id, count, aliases_from, .. } = *self;
        let own = id.wrapping_sub(first_id);
        if own < count {
            return Some(own as i32);
        }
        let aliased = self.alias(id).filter(|alias| alias.id == id)?.own_id.wrapping_sub(first_id);
        (aliases_from..count).contains(&aliased).then_some(aliased as i32)
    }

    /// Gives an operand from outside the current run an alias, if its `offset` lies in that run.
    #[inline(always)]
    fn remember(&mut self, id: Id, offset: i32) {
        let own_id = Id::try_from(offset).map(|offset| self.first_id + offset);
        if let (Some(alias), Ok(own_id)) = (self.alias(id), own_id) {
            *alias = Alias { id, own_id };
        }
    }
}

/// The rest of [`prepare`], once the first offsets have been `found`.
///
/// # Safety
/// As [`prepare`].
#[cold]
#[inline(never)]
unsafe fn prepare_on_stack(
    statements: *mut StatementCursor,
    operands: &[Id],
    offsets: &mut [i32],
    found: usize,
    bytes: usize,
) -> bool {
    // SAFETY: passed on to the caller.
    let constant_offset = || unsafe { (*statements).constant_offset };
    // The current run may change, so the offsets are slots meanwhile.
    let slots: &mut [Slot] = bytemuck::cast_slice_mut(offsets);
    slots[..found].iter_mut().for_each(|slot| *slot = slot.wrapping_sub(constant_offset() as Slot));
    slots[found..].fill(UNKNOWN);
    if operands.iter().all(|&id| id == CONSTANT) || !team::join_standing_invitation() {
        return false;
    }
    let (units, variables) = (bytes.div_ceil(size_of::<Unit>()) + TRAILING_UNITS, bytes / size_of::<KindId>());
    let is_ready = stack::try_with(|stack| {
        record::find_on_stack(stack, operands, slots);
        stack.innermost().is_some_and(|recording| recording.make_room_for::<f64>(units, variables))
    });
    cursor::with(|cursor| {
        if is_ready == Some(true) || cursor.is_paused() {
            // SAFETY: the stack has just loaded the cursor, and the rest is the caller's promise.
            unsafe { cursor.lend(statements, bytes) };
        }
    });
    let is_active = slots.iter().any(|&slot| slot != 0);
    slots.iter_mut().for_each(|slot| *slot = slot.wrapping_add_signed(constant_offset()));
    is_ready == Some(true) && is_active
}
