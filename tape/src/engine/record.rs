//! Appends operations to the innermost recording.
//!
//! The inlined path serves operands of the current run while there is room. Everything else goes out of line.
//! Each function takes identifiers of `Real<V>`s, and gives the result's.

#![allow(unsafe_code)]

use super::cursor::{self, Cursor};
use super::entry::{Entry, MAX_BLOCK_OUTPUTS, block_words, fits_header};
use super::ids::Run;
use super::opaque::Handle;
use super::{CONSTANT, Id, Slot, stack};
use crate::Value;
use crate::scalar::words;

/// Appends an entry of one output.
///
/// # Safety
/// As [`Cursor::append`]. An operand with a slot proves that the recording's value type is `V`.
#[inline(always)]
unsafe fn append<V: Value, const N: usize>(cursor: &Cursor, entry: Entry, partials: [V; N]) -> Id {
    // SAFETY: passed on to the caller. A `V` is made of 8-byte words.
    unsafe { cursor.append(entry, 1, N * words::<V>(), |data| data.cast::<[V; N]>().write(partials)) }
}

/// An operation with one partial, a plain number.
#[inline(always)]
pub fn scaled<V: Value>(a: Id, factor: f64) -> Id {
    if !fits_header(factor) {
        return unary(a, V::constant(factor));
    }
    operation(
        a,
        a,
        |a, _| Entry::Scaled(a, factor),
        [] as [V; 0],
        || general(a, CONSTANT, V::constant(factor), V::zero()),
    )
}

#[inline(always)]
pub fn unary<V: Value>(a: Id, partial: V) -> Id {
    operation(a, a, |a, _| Entry::Unary(a), [partial], || general(a, CONSTANT, partial, V::zero()))
}

#[inline(always)]
pub fn binary<V: Value>(a: Id, b: Id, by_a: V, by_b: V) -> Id {
    operation(a, b, Entry::Binary, [by_a, by_b], || general(a, b, by_a, by_b))
}

/// `a + b`, or `a - b` if `NEGATE`.
#[inline(always)]
pub fn sum<V: Value, const NEGATE: bool>(a: Id, b: Id) -> Id {
    let entry = |a, b| if NEGATE { Entry::Difference(a, b) } else { Entry::Sum(a, b) };
    operation(a, b, entry, [] as [V; 0], || general(a, b, V::one(), V::constant(if NEGATE { -1.0 } else { 1.0 })))
}

#[inline(always)]
fn operation<V: Value, const N: usize>(
    a: Id,
    b: Id,
    entry: impl FnOnce(Slot, Slot) -> Entry,
    partials: [V; N],
    otherwise: impl FnOnce() -> Id,
) -> Id {
    cursor::with(
        #[inline(always)]
        // SAFETY: the entry is for `V`, and so is a recording in which a `Real<V>` has a slot.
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
extern "win64-unwind" fn general<V: Value>(a: Id, b: Id, by_a: V, by_b: V) -> Id {
    any_operation(a, b, by_a, by_b)
}

#[cfg(not(target_arch = "x86_64"))]
use any_operation as general;

/// Any operation of up to two operands, in the shortest entry that holds it.
#[cold]
fn any_operation<V: Value>(a: Id, b: Id, by_a: V, by_b: V) -> Id {
    let mut slots = [0; 2];
    if !prepare(&[a, b], &mut slots, 2 * words::<V>(), 1) {
        return CONSTANT;
    }
    let plain = |partial: V| {
        let tangents = &bytemuck::cast_slice::<V, f64>(std::slice::from_ref(&partial))[1..];
        tangents.iter().all(|&tangent| tangent == 0.0).then(|| partial.value())
    };
    // SAFETY: `prepare` has made room for the longest of these, and has found an operand with a slot.
    cursor::with(|cursor| unsafe {
        match (slots, [by_a, by_b]) {
            ([a, 0], [partial, _]) | ([0, a], [_, partial]) => match plain(partial) {
                Some(factor) if fits_header(factor) => append::<V, 0>(cursor, Entry::Scaled(a, factor), []),
                _ => append(cursor, Entry::Unary(a), [partial]),
            },
            ([a, b], partials) => match partials.map(plain) {
                [Some(1.0), Some(1.0)] => append::<V, 0>(cursor, Entry::Sum(a, b), []),
                [Some(1.0), Some(-1.0)] => append::<V, 0>(cursor, Entry::Difference(a, b), []),
                _ => append(cursor, Entry::Binary(a, b), partials),
            },
        }
    })
}

/// Finds the operands' slots, and makes room for an entry with `data` words. False if nothing is to be recorded.
#[inline(always)]
fn prepare(operands: &[Id], slots: &mut [Slot], data: usize, outputs: usize) -> bool {
    let (has_room, is_paused) = cursor::with(|cursor| (cursor.has_room(data), cursor.is_paused()));
    let (mut any_active, mut all_known) = (false, true);
    for (slot, &id) in slots.iter_mut().zip(operands) {
        *slot = cursor::with(|cursor| cursor.known_slot(id)).unwrap_or(0);
        any_active |= id != CONSTANT;
        all_known &= *slot != 0 || id == CONSTANT;
    }
    any_active && !is_paused && ((all_known && has_room) || prepare_on_stack(operands, slots, data, outputs))
}

#[inline(never)]
fn prepare_on_stack(operands: &[Id], slots: &mut [Slot], data: usize, outputs: usize) -> bool {
    let prepared = stack::try_with(|stack| {
        for (slot, &id) in slots.iter_mut().zip(operands) {
            if *slot == 0 && id != CONSTANT {
                *slot = stack.operand(id);
                cursor::with(|cursor| cursor.remember(id, *slot));
            }
        }
        slots.iter().any(|&slot| slot != 0)
            && stack.innermost().is_some_and(|recording| recording.reserve(data + 1, outputs))
    });
    prepared == Some(true)
}

/// A function with a dense `jacobian`, output by output. Gives the first of the outputs' consecutive identifiers.
///
/// # Panics
/// If there are no outputs or more than [`MAX_BLOCK_OUTPUTS`], or the Jacobian has another size.
#[inline]
pub fn block<V: Value>(inputs: &[Id], outputs: usize, jacobian: &[V]) -> Option<Id> {
    const ON_STACK: usize = 32;
    assert!(jacobian.len() == inputs.len() * outputs);
    let (mut few, mut many) = ([0; ON_STACK], Vec::new());
    let slots = few.get_mut(..inputs.len()).unwrap_or_else(|| {
        many.resize(inputs.len(), 0);
        &mut many
    });
    append_block(inputs, slots, outputs, |row| &jacobian[row * inputs.len()..])
}

/// As [`block`], for the first `inputs` of `ids` and of each `row`. All of it is inlined, with its sizes known.
#[inline(always)]
pub fn small_block<const L: usize>(
    ids: &[Id; L],
    inputs: usize,
    outputs: usize,
    row: impl Fn(usize) -> [f64; L],
) -> Option<Id> {
    append_block(&ids[..inputs], &mut [0; L][..inputs], outputs, row)
}

/// `row` must not record.
#[inline(always)]
fn append_block<V: Value, R: AsRef<[V]>>(
    inputs: &[Id],
    slots: &mut [Slot],
    outputs: usize,
    row: impl Fn(usize) -> R,
) -> Option<Id> {
    assert!((1..=MAX_BLOCK_OUTPUTS).contains(&outputs) && slots.len() == inputs.len());
    let data = block_words(inputs.len(), outputs, words::<V>());
    if !prepare(inputs, slots, data, outputs) {
        return None;
    }
    let entry = Entry::Block { inputs: inputs.len() as u32, outputs: outputs as u32 };
    Some(cursor::with(
        #[inline(always)]
        // SAFETY: `prepare` has made room for the partials and the slots, and has found an input with a slot.
        |cursor| unsafe {
            cursor.append(
                entry,
                outputs,
                data,
                #[inline(always)]
                |data| {
                    let (partials, count) = (data.cast::<V>(), inputs.len());
                    for output in 0..outputs {
                        partials
                            .add(output * count)
                            .copy_from_nonoverlapping(row(output).as_ref()[..count].as_ptr(), count);
                    }
                    partials.add(outputs * count).cast::<Slot>().copy_from_nonoverlapping(slots.as_ptr(), count);
                },
            )
        },
    ))
}

/// The slot of an operand in the innermost recording, or 0 if it counts as a constant.
#[inline]
pub fn operand(window: cursor::Window, id: Id) -> Slot {
    #[cold]
    fn outside_window(id: Id) -> Slot {
        stack::try_with(|stack| stack.operand(id)).unwrap_or(0)
    }
    window.slot(id).unwrap_or_else(|| if id == CONSTANT { 0 } else { outside_window(id) })
}

/// An entry that holds `bytes` and makes `outputs` variables of `Real<V>`. Its inputs' slots come from [`operand`].
pub fn opaque<V: Value>(handle: &Handle, outputs: usize, bytes: usize) -> Option<Run> {
    stack::with_innermost(|recording| {
        recording.is_recording_of::<V>().then(|| recording.opaque(handle, outputs, bytes))?
    })?
}
