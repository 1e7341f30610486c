//! Appends operations to the innermost recording.
//!
//! The inlined path serves operands of the current run while there is room. Everything else goes out of line.
//! Each function takes identifiers of `Real<V>`s, and gives the result's.

#![allow(unsafe_code)]

use smallvec::{SmallVec, smallvec};

use super::cursor::{self, Cursor, UNKNOWN};
use super::entry::{Entry, MAX_BLOCK_OUTPUTS, block_words, fits_header};
use super::memory::{AHEAD, LINE, prefetch};
use super::opaque::Handle;
use super::partial::{Partial, as_plain, plain, words};
use super::run::Run;
use super::stack::{self, Stack};
use super::{CONSTANT, Id, Slot};

/// Appends an entry of one output.
///
/// # Safety
/// As [`Cursor::append`].
#[inline(always)]
unsafe fn append<V: Partial, const N: usize>(cursor: &Cursor, entry: Entry, partials: [V; N]) -> Id {
    // SAFETY: passed on to the caller. A `V` is made of 8-byte words.
    unsafe { cursor.append(entry, 1, N * words::<V>(), |data| data.cast::<[V; N]>().write(partials)) }
}

/// An operation with one partial, a plain number.
#[inline(always)]
pub fn scaled<V: Partial>(a: Id, factor: f64) -> Id {
    if !fits_header(factor) {
        return unary(a, plain::<V>(factor));
    }
    operation(
        a,
        a,
        |a, _| Entry::Scaled(a, factor),
        [] as [V; 0],
        || general(a, CONSTANT, plain::<V>(factor), V::zeroed()),
    )
}

#[inline(always)]
pub fn unary<V: Partial>(a: Id, partial: V) -> Id {
    operation(a, a, |a, _| Entry::Unary(a), [partial], || general(a, CONSTANT, partial, V::zeroed()))
}

#[inline(always)]
pub fn binary<V: Partial>(a: Id, b: Id, by_a: V, by_b: V) -> Id {
    operation(a, b, Entry::Binary, [by_a, by_b], || general(a, b, by_a, by_b))
}

/// `a + b`, or `a - b` if `NEGATE`.
#[inline(always)]
pub fn sum<V: Partial, const NEGATE: bool>(a: Id, b: Id) -> Id {
    let entry = |a, b| if NEGATE { Entry::Difference(a, b) } else { Entry::Sum(a, b) };
    operation(a, b, entry, [] as [V; 0], || general(a, b, plain::<V>(1.0), plain::<V>(if NEGATE { -1.0 } else { 1.0 })))
}

#[inline(always)]
fn operation<V: Partial, const N: usize>(
    a: Id,
    b: Id,
    entry: impl FnOnce(Slot, Slot) -> Entry,
    partials: [V; N],
    otherwise: impl FnOnce() -> Id,
) -> Id {
    cursor::with(
        #[inline(always)]
        // SAFETY: the entry and its partials belong together.
        |cursor| unsafe { cursor.append_or_else(a, b, entry, partials, otherwise) },
    )
}

/// [`any_operation`], out of line.
///
/// The usual convention of x86-64 saves no floating-point register, so the mere chance of this call would send all
/// the user's numbers through the stack. That of Windows saves ten.
#[cfg(target_arch = "x86_64")]
#[cold]
#[inline(never)]
#[allow(improper_ctypes_definitions, reason = "only Rust calls it")]
extern "win64-unwind" fn general<V: Partial>(a: Id, b: Id, by_a: V, by_b: V) -> Id {
    any_operation(a, b, by_a, by_b)
}

#[cfg(not(target_arch = "x86_64"))]
use any_operation as general;

/// Any operation of up to two operands, in the shortest entry that holds it.
#[cold]
fn any_operation<V: Partial>(a: Id, b: Id, by_a: V, by_b: V) -> Id {
    #[inline(never)]
    fn search<V: Partial>(a: Id, b: Id) -> [Slot; 2] {
        let mut slots = [0; 2];
        if prepare::<V>(&[a, b], &mut slots, 2 * words::<V>(), 1) { slots } else { [0; 2] }
    }
    if a == CONSTANT && b == CONSTANT {
        return CONSTANT;
    }
    let slots =
        cursor::with(|cursor| cursor.find_pair::<V>([a, b], 2 * words::<V>())).unwrap_or_else(|| search::<V>(a, b));
    if slots == [0; 2] {
        return CONSTANT;
    }
    // SAFETY: either way there is room for the longest of these, in a recording of `V`.
    cursor::with(|cursor| unsafe {
        match (slots, [by_a, by_b]) {
            ([a, 0], [partial, _]) | ([0, a], [_, partial]) => match as_plain(partial) {
                Some(factor) if fits_header(factor) => append::<V, 0>(cursor, Entry::Scaled(a, factor), []),
                _ => append(cursor, Entry::Unary(a), [partial]),
            },
            ([a, b], partials) => match partials.map(as_plain) {
                [Some(1.0), Some(1.0)] => append::<V, 0>(cursor, Entry::Sum(a, b), []),
                [Some(1.0), Some(-1.0)] => append::<V, 0>(cursor, Entry::Difference(a, b), []),
                _ => append(cursor, Entry::Binary(a, b), partials),
            },
        }
    })
}

/// Finds the operands' slots, and makes room for an entry with `data` words. False if nothing is to be recorded.
#[inline(always)]
fn prepare<V: Partial>(operands: &[Id], slots: &mut [Slot], data: usize, outputs: usize) -> bool {
    if operands.iter().all(|&id| id == CONSTANT) || cursor::with(|cursor| cursor.is_paused()) {
        return false;
    }
    let (mut any_active, mut all_known) = (false, true);
    for (slot, &id) in slots.iter_mut().zip(operands) {
        *slot = cursor::with(|cursor| cursor.find(id));
        any_active |= *slot != 0;
        all_known &= *slot != UNKNOWN;
    }
    let is_ready = all_known && cursor::with(|cursor| cursor.has_room::<V>(data));
    any_active && (is_ready || prepare_on_stack::<V>(operands, slots, data, outputs))
}

#[inline(never)]
fn prepare_on_stack<V: Partial>(operands: &[Id], slots: &mut [Slot], data: usize, outputs: usize) -> bool {
    let prepared = stack::try_with(|stack| {
        find_on_stack(stack, operands, slots);
        slots.iter().any(|&slot| slot != 0)
            && stack.innermost().is_some_and(|recording| recording.make_room_for::<V>(data + 1, outputs))
    });
    prepared == Some(true)
}

/// Finds those of the operands' `slots` that are [`UNKNOWN`].
pub fn find_on_stack(stack: &mut Stack, operands: &[Id], slots: &mut [Slot]) {
    for (slot, &id) in slots.iter_mut().zip(operands).filter(|(slot, _)| **slot == UNKNOWN) {
        *slot = stack.operand(id);
    }
}

/// A function with a dense `jacobian`, output by output. Gives the first of the outputs' consecutive identifiers.
///
/// # Panics
/// If there are no outputs or more than [`MAX_BLOCK_OUTPUTS`], or the Jacobian has another size.
#[inline]
pub fn block<V: Partial>(inputs: &[Id], outputs: usize, jacobian: &[V]) -> Option<Id> {
    block_in_place(inputs.len(), |input| inputs[input], outputs, |partials| partials.copy_from_slice(jacobian))
}

/// As [`block`], for so many `inputs` with the identifiers `id`. `fill` writes the Jacobian onto the tape.
///
/// All of it is inlined, so that a kernel's sizes are known. Neither function may record.
#[inline(always)]
pub fn block_in_place<V: Partial>(
    inputs: usize,
    id: impl Fn(usize) -> Id + Copy,
    outputs: usize,
    fill: impl FnOnce(&mut [V]),
) -> Option<Id> {
    assert!((1..=MAX_BLOCK_OUTPUTS).contains(&outputs));
    let (data, partials) = (block_words(inputs, outputs, words::<V>()), inputs * outputs);
    let slots_start = partials * words::<V>();
    cursor::with(
        #[inline(always)]
        // SAFETY: either way there is room in a recording of `V`, and the slots are in place. Any bits make a `V`.
        |cursor| unsafe {
            let is_ready = cursor.has_room::<V>(data)
                && write_slots(cursor.current_run(), inputs, id, cursor.free().add(slots_start).cast());
            (is_ready || prepare_block::<V>(inputs, id, slots_start, data, outputs)).then_some(())?;
            (0..data).step_by(LINE).for_each(|word| prefetch(cursor.free().wrapping_add(AHEAD + word)));
            fill(std::slice::from_raw_parts_mut(cursor.free().cast(), partials));
            Some(cursor.append(Entry::Block { inputs: inputs as u32, outputs: outputs as u32 }, outputs, data, |_| ()))
        },
    )
}

/// False if all inputs are constants, or if a variable lies outside the current run.
///
/// # Safety
/// `slots` must have room for the `inputs`.
#[inline(always)]
unsafe fn write_slots(
    current_run: cursor::CurrentRun,
    inputs: usize,
    id: impl Fn(usize) -> Id,
    slots: *mut Slot,
) -> bool {
    let mut constants = 0;
    for input in 0..inputs {
        let id = id(input);
        let slot = match current_run.slot(id) {
            Some(slot) => slot,
            None if id == CONSTANT => {
                std::hint::cold_path();
                constants += 1;
                0
            }
            None => return false,
        };
        // SAFETY: passed on to the caller.
        unsafe { slots.add(input).write(slot) };
    }
    constants < inputs
}

/// Makes room for a block's `data`, and writes its slots from the word `start` on. False if nothing is to be recorded.
#[cold]
#[inline(never)]
fn prepare_block<V: Partial>(
    inputs: usize,
    id: impl Fn(usize) -> Id,
    start: usize,
    data: usize,
    outputs: usize,
) -> bool {
    let ids: SmallVec<[Id; 32]> = (0..inputs).map(id).collect();
    let mut slots: SmallVec<[Slot; 32]> = smallvec![0; inputs];
    let is_ready = prepare::<V>(&ids, &mut slots, data, outputs);
    if is_ready {
        assert!(start + inputs.div_ceil(2) <= data);
        // SAFETY: `prepare` has made room for the data, in which the slots lie.
        cursor::with(|cursor| unsafe { cursor.free().add(start).cast::<Slot>().copy_from(slots.as_ptr(), inputs) });
    }
    is_ready
}

/// The slot of an operand in the innermost recording, or 0 if it counts as a constant.
#[inline]
pub fn operand(current_run: cursor::CurrentRun, id: Id) -> Slot {
    #[cold]
    fn outside_current_run(id: Id) -> Slot {
        match cursor::with(|cursor| cursor.find(id)) {
            UNKNOWN => stack::try_with(|stack| stack.operand(id)).unwrap_or(0),
            slot => slot,
        }
    }
    current_run.slot(id).unwrap_or_else(|| if id == CONSTANT { 0 } else { outside_current_run(id) })
}

/// An entry that holds `bytes` and makes `outputs` variables of `Real<V>`. Its inputs' slots come from [`operand`].
pub fn opaque<V: Partial>(handle: &Handle, outputs: usize, bytes: usize) -> Option<Run> {
    stack::with_innermost(|recording| {
        recording.is_recording_of::<V>().then(|| recording.opaque(handle, outputs, bytes))?
    })?
}

/// [`stack::note_tie`], out of line, with the calling convention of [`general`] and for the same reason.
#[cfg(target_arch = "x86_64")]
#[cold]
#[inline(never)]
#[allow(improper_ctypes_definitions, reason = "only Rust calls it")]
pub extern "win64-unwind" fn tie(a: Id, b: Id, location: &'static std::panic::Location<'static>) {
    stack::note_tie([a, b], location);
}

#[cfg(not(target_arch = "x86_64"))]
#[cold]
pub fn tie(a: Id, b: Id, location: &'static std::panic::Location<'static>) {
    stack::note_tie([a, b], location);
}
