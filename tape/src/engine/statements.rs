//! The slow path of a statement that C or C++ records.

#![allow(unsafe_code)]

use super::cursor::{self, CurrentRun, Cursor, UNKNOWN};
use super::entry::Unit;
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
        let is_ready = if found == operands.len() {
            is_active
        } else {
            prepare_on_stack(statements, operands, offsets, found, bytes)
        };
        let StatementCursor { first_id, count, aliases, .. } = *statements;
        if is_ready && !aliases.is_null() {
            for (&id, &offset) in operands.iter().zip(&*offsets) {
                if id.wrapping_sub(first_id) >= count
                    && let Ok(offset) = Id::try_from(offset)
                {
                    aliases.add(id as usize % ALIASES).write(Alias { id, own_id: first_id + offset });
                }
            }
        }
        is_ready
    }
}

/// Makes a variable without operands on the innermost tape, even if that is paused. It is a constant if the tape is full.
///
/// # Safety
/// As [`prepare`].
#[inline]
pub unsafe fn variable(statements: *mut StatementCursor) -> Id {
    // SAFETY: passed on to the caller. A cursor with room is lent by the innermost tape.
    unsafe {
        let open = &mut *statements;
        if open.end.addr() - open.free.addr() >= size_of::<KindId>() {
            open.free.cast::<KindId>().write_unaligned(FRESH);
            open.free = open.free.add(size_of::<KindId>());
            open.count += 1;
            return open.first_id + open.count - 1;
        }
        let id = stack::with_innermost(|recording| recording.fresh(1)).flatten().map_or(CONSTANT, |run| run.start);
        // This opens the cursor for the next one.
        prepare(statements, &[id], &mut [0], size_of::<KindId>());
        id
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
    let (mut found, mut is_active) = (0, false);
    loop {
        let run = CurrentRun { count: statements.count, ..cursor.current_run() };
        let known = cursor.find_quickly(run, &operands[found..], &mut offsets[found..]);
        (found, is_active) = (found + known, is_active || known > 0);
        let Some(&id) = operands.get(found) else { return (found, is_active) };
        let slot = cursor.find_in(run, id, || {
            // SAFETY: there is room for one such statement for each operand.
            unsafe { statements.free.cast::<KindId>().write_unaligned(FRESH) };
            statements.free = statements.free.wrapping_add(size_of::<KindId>());
            statements.count += 1;
        });
        if slot == UNKNOWN {
            return (found, is_active);
        }
        offsets[found] = slot.wrapping_sub(run.first_slot) as i32;
        (found, is_active) = (found + 1, is_active || slot != 0);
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
