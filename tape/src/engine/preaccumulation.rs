//! Begins a preaccumulation, and ends it in the quick way if it can.
//!
//! Mostly only the cursor writes to a preaccumulation, and leaves nothing to clear but the stream. It is then *parked*
//! instead of closed, and the next one starts with little more than new identifiers.

#![allow(unsafe_code)]

use std::any::TypeId;
use std::mem::take;

use super::capture_table::{CaptureTable, RESERVED};
use super::entry::HEADER_UNITS;
use super::jacobian::{LocalTape, Workspace, lanes_for};
use super::recording::{Recording, ValueType};
use super::run::Run;
use super::stack::{self, Stack};
use super::stream::Boundary;
use super::{CONSTANT, Id, Slot, TapeId};

/// The most outputs that share a sweep of the usual kind.
pub const MOST_DIRECTIONS: usize = 16;

/// The least size of the first chunk. Only a tape in one chunk is compiled.
const FIRST_CHUNK_UNITS: usize = 1 << 15;

/// Where the entry of the reserved variables ends.
const AFTER_RESERVED: Boundary = Boundary { chunk: 1, offset: HEADER_UNITS as u32, slot: RESERVED as Slot + 1 };

/// The bits of a `Real<f64>`, so that those of C need no copy. Only the identifier counts, which is last.
pub type RealBits = [Id; 2];

/// Nests a preaccumulation in the innermost recording, if that is taking entries of this type. Gives its name.
pub fn begin(value_type: &'static ValueType) -> Option<TapeId> {
    stack::try_with(|stack| {
        stack.innermost().filter(|outer| outer.is_recording() && outer.value_type.id == value_type.id)?;
        stack.push();
        let (loan, [outer, local]) = (stack.loans, stack.innermost_two()?);
        if take(&mut local.status.is_parked) && outer.settings.memory_limit.is_none() {
            local.take_new_name();
            local.ids.current.end += RESERVED as Id;
            local.value_type = value_type;
            local.settings = outer.settings;
        } else {
            open(local, outer);
        }
        local.status.preaccumulating_since = Some(loan);
        let (enclosing, imported) = (outer.ids.current.start..outer.ids.current.end, outer.imports.admitted_lately());
        local.capture_table.get_or_insert_with(CaptureTable::new).begin(enclosing, imported, local.name.0);
        Some(local.name)
    })?
}

#[inline(never)]
fn open(local: &mut Recording, outer: &Recording) {
    let mut settings = outer.nested_settings();
    // The reserved variables are not the program's.
    let reserved_bytes = RESERVED * MOST_DIRECTIONS * outer.value_type.words * size_of::<f64>();
    settings.memory_limit = settings.memory_limit.map(|limit| limit.saturating_add(reserved_bytes));
    local.open(outer.value_type, settings);
    local.status.is_local = true;
    let reserved = local.stream.reserve(FIRST_CHUNK_UNITS);
    local.absorb(0, reserved);
    local.fresh(RESERVED);
}

/// Ends the preaccumulation `name`, and turns those `results` that it made into the outputs of a block on the tape around it.
///
/// False if that takes a sweep of the usual kind. The preaccumulation is then still open.
pub fn try_finish(name: TapeId, results: &mut [RealBits]) -> bool {
    let finish = |stack: &mut Stack| {
        let mut workspace = stack.workspace.take().unwrap_or_default();
        let finished = finish_in(stack, &mut workspace, name, results);
        stack.workspace = Some(workspace);
        finished
    };
    stack::try_with(finish).flatten().is_some()
}

#[inline(always)]
fn finish_in(stack: &mut Stack, workspace: &mut Workspace, name: TapeId, results: &mut [RealBits]) -> Option<()> {
    let (loan, level) = (stack.loans, stack.open_recordings().len().wrapping_sub(1));
    let [outer, local] = stack.innermost_two()?;
    (local.name == name && suits_lanes(local) && sweep(local, results, workspace)).then_some(())?;
    let (own, table) = (local.ids.current, local.capture_table.take()?);
    outer.status.stale_uses += take(&mut local.status.stale_uses);
    if local.status.preaccumulating_since == Some(loan - 1) {
        park(local);
        stack.pop();
    } else {
        // It has no opaque entries, so this runs no user's code.
        stack.close(level);
    }
    let first = append_block(stack, level - 1, table.inputs(), workspace);
    stack.at(level).capture_table = Some(table);
    let (mut next, step) = first.map_or((CONSTANT, 0), |first| (first, 1));
    for [_, id] in results {
        if own.slot(*id).is_some() {
            (*id, next) = (next, next + step);
        }
    }
    Some(())
}

#[inline(always)]
fn suits_lanes(local: &Recording) -> bool {
    local.value_type.id == TypeId::of::<f64>()
        && local.status.poison.is_none()
        && local.opaques.is_empty()
        && local.captures.is_empty()
}

#[inline(always)]
fn park(local: &mut Recording) {
    local.ids.close();
    local.stream.truncate(AFTER_RESERVED);
    (local.status.extra_outputs, local.status.is_parked) = (RESERVED as u32 - 1, true);
}

/// Finds the outputs among the `results`, and the Jacobian. False if the lanes have failed.
#[inline(always)]
fn sweep(local: &Recording, results: &[RealBits], workspace: &mut Workspace) -> bool {
    let Workspace { sweeper, outputs, jacobian, .. } = workspace;
    let (own, inputs) = (local.ids.current, local.capture_table.as_ref().map_or(0, |table| table.inputs().len()));
    outputs.clear();
    for slot in results.iter().filter_map(|&[_, id]| own.slot(id)) {
        outputs.push(slot);
    }
    set_length(jacobian, outputs.len() * inputs);
    if jacobian.is_empty() {
        return true;
    }
    if local.settings.memory_limit.is_some_and(|limit| local.bytes_with(lanes_for(outputs.len())) > limit) {
        return false;
    }
    // SAFETY: the recording suits lanes.
    let tape = unsafe { LocalTape::new(&local.stream, local.ids.next_slot() as usize, inputs, outputs) };
    sweeper.sweep(&tape, jacobian)
}

/// Gives the identifier of the first output, unless nothing is recorded.
#[inline(always)]
fn append_block(stack: &mut Stack, level: usize, inputs: &[Id], workspace: &mut Workspace) -> Option<Id> {
    let Workspace { inputs: slots, outputs, jacobian, .. } = workspace;
    if jacobian.is_empty() {
        return None;
    }
    set_length(slots, inputs.len());
    let Run { start, end, first_slot } = stack.at(level).ids.current;
    let mut highest = 0;
    for (slot, id) in slots.iter_mut().zip(inputs) {
        let offset = id.wrapping_sub(start);
        (*slot, highest) = (first_slot.wrapping_add(offset as Slot), highest.max(offset));
    }
    (highest < end - start || find_slots(stack, level, inputs, slots)).then_some(())?;
    stack.at(level).block(slots, outputs.len(), jacobian)
}

/// For inputs that do not all lie in the current run. False if all count as constants.
#[inline(never)]
fn find_slots(stack: &mut Stack, level: usize, inputs: &[Id], slots: &mut [Slot]) -> bool {
    for (slot, &id) in slots.iter_mut().zip(inputs) {
        let outer = stack.at(level);
        let known = outer.ids.current.slot(id).or_else(|| outer.is_recording().then(|| outer.import_admitted(id))?);
        *slot = known.unwrap_or_else(|| stack.operand(id));
    }
    slots.iter().any(|&slot| slot != 0)
}

/// The length is mostly the last one again, and then this costs no call.
#[inline(always)]
fn set_length<T: Copy + Default>(list: &mut Vec<T>, length: usize) {
    if list.len() != length {
        list.resize(length, T::default());
    }
}
