//! Appends operations to the innermost recording.
//!
//! The inlined path serves constants and operands of the current run while there is room. Everything else goes out of line.
//! A debug build inlines none of it, which would only fill the stack. Each function takes identifiers of `Real<V>`s, and gives the result's.

#![allow(unsafe_code)]

use smallvec::{SmallVec, smallvec};

use super::cursor::{self, Cursor, UNKNOWN};
use super::entry::{Factor, HEADER_UNITS, Header, MAX_BLOCK_OUTPUTS, Pair, Unit, block_units, units};
use super::memory::{AHEAD, LINE, prefetch};
use super::opaque::Handle;
use super::partial::{Partial, as_plain, plain};
use super::place::Place;
use super::run::Run;
use super::stack::{self, Stack};
use super::{CONSTANT, Id, Slot};

#[cfg(test)]
thread_local! {
    /// How often this thread has left the fast path.
    pub static SLOW_PATHS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

#[inline(always)]
fn count_slow_path() {
    #[cfg(test)]
    SLOW_PATHS.set(SLOW_PATHS.get() + 1);
}

/// An operation with one partial, a plain number.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn scaled<V: Partial>(a: Id, factor: f64) -> Id {
    try_scaled::<V>(a, factor).unwrap_or_else(|| otherwise(a, plain::<V>(factor)))
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub fn unary<V: Partial>(a: Id, partial: V) -> Id {
    try_unary(a, partial).unwrap_or_else(|| otherwise(a, partial))
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub fn binary<V: Partial>(a: Id, b: Id, by_a: V, by_b: V) -> Id {
    if let Some(id) = try_at(
        #[inline(always)]
        |place| place.product([a, b], [by_a, by_b]),
    ) {
        return id;
    }
    let alone = if b == CONSTANT { Some((a, by_a)) } else { (a == CONSTANT).then_some((b, by_b)) };
    match alone {
        Some((CONSTANT, _)) => CONSTANT,
        Some((id, partial)) if let Some(id) = try_unary(id, partial) => id,
        _ => general(a, b, by_a, by_b),
    }
}

/// `a + b`, or `a - b` if `NEGATE`.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn sum<V: Partial, const NEGATE: bool>(a: Id, b: Id) -> Id {
    if let Some(id) = try_at::<V, 0>(
        #[inline(always)]
        |place| place.sum::<NEGATE>([a, b]),
    ) {
        return id;
    }
    let sign = if NEGATE { Factor::MINUS_ONE } else { Factor::ONE };
    let alone = if b == CONSTANT { Some((a, Factor::ONE)) } else { (a == CONSTANT).then_some((b, sign)) };
    match alone {
        Some((CONSTANT, _)) => CONSTANT,
        Some((id, factor)) if let Some(id) = try_factor::<V>(id, factor) => id,
        _ => general(a, b, plain::<V>(1.0), plain::<V>(if NEGATE { -1.0 } else { 1.0 })),
    }
}

/// The result of an operation whose only operand is not on the fast path.
#[inline(always)]
fn otherwise<V: Partial>(a: Id, partial: V) -> Id {
    if a == CONSTANT { CONSTANT } else { general(a, CONSTANT, partial, V::zeroed()) }
}

#[inline(always)]
fn try_at<V: Partial, const N: usize>(append: impl FnOnce(Place<'_, V, N>) -> Option<Id>) -> Option<Id> {
    cursor::with(
        #[inline(always)]
        |cursor| append(Place::new(cursor)?),
    )
}

#[inline(always)]
fn try_unary<V: Partial>(a: Id, partial: V) -> Option<Id> {
    try_at(
        #[inline(always)]
        |place| place.unary(a, partial),
    )
}

#[inline(always)]
fn try_factor<V: Partial>(a: Id, factor: Factor) -> Option<Id> {
    try_at::<V, 0>(
        #[inline(always)]
        |place| place.scaled(a, factor),
    )
}

#[inline(always)]
fn try_scaled<V: Partial>(a: Id, factor: f64) -> Option<Id> {
    match Factor::new(factor) {
        Some(factor) => try_factor::<V>(a, factor),
        None => try_unary(a, plain::<V>(factor)),
    }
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
        if prepare::<V>(&[a, b], &mut slots, block_units::<V>(2, 1), 1) { slots } else { [0; 2] }
    }
    count_slow_path();
    if cursor::with(Cursor::is_paused) {
        return CONSTANT;
    }
    let slots = cursor::with(|cursor| cursor.find_pair::<V>([a, b], block_units::<V>(2, 1)))
        .unwrap_or_else(|| search::<V>(a, b));
    if slots == [0; 2] {
        return CONSTANT;
    }
    // SAFETY: either way there is room for the longest entry, in a recording of `V`.
    cursor::with(|cursor| unsafe { append_shortest(cursor, slots, [by_a, by_b]) })
}

/// # Safety
/// The recording must be of `V`, have the `slots`, and have room for a block of them.
#[inline(always)]
unsafe fn append_shortest<V: Partial>(cursor: &Cursor, slots: [Slot; 2], partials: [V; 2]) -> Id {
    let run = cursor.current_run();
    let offset = |slot: Slot| i64::from(slot) - i64::from(run.first_slot) - run.count as i64;
    let ([a, b], [by_a, by_b]) =
        if slots[0] == 0 { ([slots[1], 0], [partials[1], partials[0]]) } else { (slots, partials) };
    let pair = |kind| Header::pair(kind, offset(a), offset(b));
    let (header, stored) = match (b, as_plain(by_a), as_plain(by_b)) {
        (0, factor, _) => match factor.and_then(Factor::new).and_then(|factor| Header::scaled(offset(a), factor)) {
            None => (Header::unary(offset(a)), 1),
            scaled => (scaled, 0),
        },
        (_, Some(1.0), Some(1.0)) => (pair(Pair::Sum), 0),
        (_, Some(1.0), Some(-1.0)) => (pair(Pair::Difference), 0),
        _ => (pair(Pair::Product), 2),
    };
    // SAFETY: passed on to the caller. Each entry's data is the start of the block's.
    unsafe {
        cursor.free().cast::<[V; 2]>().write_unaligned([by_a, by_b]);
        let Some(header) = header else {
            cursor.free().add(units::<[V; 2]>()).cast::<[Slot; 2]>().write([a, b]);
            return cursor.append(Header::block(2, 1), 1, block_units::<V>(2, 1));
        };
        cursor.append(header, 1, stored * units::<V>())
    }
}

/// Finds the operands' slots, and makes room for an entry with `data` units. False if nothing is to be recorded.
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
            && stack.innermost().is_some_and(|recording| recording.make_room_for::<V>(data + HEADER_UNITS, outputs))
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
    block_in_place::<V>(
        inputs.len(),
        |input| inputs[input],
        outputs,
        |units| units.copy_from_slice(bytemuck::cast_slice(jacobian)),
    )
}

/// As [`block`], for so many `inputs` with the identifiers `id`. `fill` writes the Jacobian onto the tape.
///
/// All of it is inlined, so that a kernel's sizes are known. Neither function may record.
#[inline(always)]
pub fn block_in_place<V: Partial>(
    inputs: usize,
    id: impl Fn(usize) -> Id + Copy,
    outputs: usize,
    fill: impl FnOnce(&mut [Unit]),
) -> Option<Id> {
    assert!((1..=MAX_BLOCK_OUTPUTS).contains(&outputs));
    let data = block_units::<V>(inputs, outputs);
    let slots_start = data - inputs;
    cursor::with(
        #[inline(always)]
        // SAFETY: either way there is room in a recording of `V`, and the slots are in place.
        |cursor| unsafe {
            let is_ready = cursor.has_room::<V>(data)
                && write_slots(cursor.current_run(), inputs, id, cursor.free().add(slots_start));
            (is_ready || prepare_block::<V>(inputs, id, slots_start, data, outputs)).then_some(())?;
            (0..data).step_by(LINE).for_each(|line| prefetch(cursor.free().wrapping_add(AHEAD + line)));
            fill(std::slice::from_raw_parts_mut(cursor.free(), slots_start));
            Some(cursor.append(Header::block(inputs, outputs), outputs, data))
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

/// Makes room for a block's `data`, and writes its slots from the unit `start` on. False if nothing is to be recorded.
#[cold]
#[inline(never)]
fn prepare_block<V: Partial>(
    inputs: usize,
    id: impl Fn(usize) -> Id,
    start: usize,
    data: usize,
    outputs: usize,
) -> bool {
    count_slow_path();
    let ids: SmallVec<[Id; 32]> = (0..inputs).map(id).collect();
    let mut slots: SmallVec<[Slot; 32]> = smallvec![0; inputs];
    let is_ready = prepare::<V>(&ids, &mut slots, data, outputs);
    if is_ready {
        assert!(start + inputs <= data);
        // SAFETY: `prepare` has made room for the data, in which the slots lie.
        cursor::with(|cursor| unsafe { cursor.free().add(start).copy_from(slots.as_ptr(), inputs) });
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
