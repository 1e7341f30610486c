//! The reverse sweep over the entries of a stream.

#![allow(unsafe_code)]

use std::ops::Range;

use super::Slot;
use super::entry::{Entry, Header, block_words};
use super::memory::{AHEAD, LINE, prefetch};
use super::partial::{Partial, Private, as_plain, words};
use super::stream::{Boundary, Stream};

/// An opaque entry that the sweep has just passed, and that the caller must reverse before it goes on.
pub struct Interruption {
    pub index: usize,
    pub outputs: Range<usize>,
}

/// [`sweep`] for one value type.
pub type SweepFn = unsafe fn(&Stream, Boundary, &mut Boundary, &mut [f64], usize) -> Option<Interruption>;

/// Moves `place` back to `start`, or to before the next opaque entry, propagating `adjoints` on the way.
///
/// # Safety
/// `stream` must hold entries for `V`, and `start` and `place` must be boundaries in it, in that order.
pub unsafe fn sweep<V: Partial>(
    stream: &Stream,
    start: Boundary,
    place: &mut Boundary,
    adjoints: &mut [f64],
    directions: usize,
) -> Option<Interruption> {
    assert!(adjoints.len() >= place.slot as usize * directions * words::<V>());
    let adjoints = adjoints.as_mut_ptr().cast::<V>();
    while place.slot > start.slot {
        if place.offset == 0 {
            place.chunk -= 1;
            place.offset = stream.chunk(place.chunk).len() as u32;
        }
        let floor = if place.chunk == start.chunk { start.offset } else { 0 };
        let entries = &stream.chunk(place.chunk)[floor as usize..place.offset as usize];
        // SAFETY: these are whole entries, and the adjoints reach up to their last slot.
        let (left, interruption) = unsafe {
            if directions == 1 {
                sweep_chunk(entries, &mut place.slot, Narrow(adjoints))
            } else {
                sweep_chunk(entries, &mut place.slot, Wide(adjoints, directions))
            }
        };
        place.offset = floor + left as u32;
        if interruption.is_some() {
            return interruption;
        }
    }
    None
}

/// A way to reach the adjoints.
trait Directions<V: Partial>: Copy {
    fn count(self) -> usize;

    /// The adjoint of `slot` in direction `k`.
    fn at(self, slot: usize, k: usize) -> *mut V;

    /// Steps `slot` back over an entry of one output, and adds `shares` of that output's adjoint to the `operands`.
    ///
    /// With one direction, `last` is a copy of the adjoint before `slot`, and is kept so.
    ///
    /// # Safety
    /// The adjoints must hold all slots before `slot`, and the operands lie before the output.
    #[inline(always)]
    unsafe fn pass<const N: usize>(
        self,
        slot: &mut usize,
        _last: &mut V,
        operands: [Slot; N],
        shares: impl Fn(V) -> [V; N],
    ) {
        *slot -= 1;
        for k in 0..self.count() {
            // SAFETY: passed on to the caller.
            unsafe {
                for (operand, share) in operands.into_iter().zip(shares(*self.at(*slot, k))) {
                    *self.at(operand as usize, k) += share;
                }
            }
        }
    }
}

#[derive(Clone, Copy)]
struct Narrow<V>(*mut V);

#[derive(Clone, Copy)]
struct Wide<V>(*mut V, usize);

impl<V: Partial> Directions<V> for Narrow<V> {
    #[inline(always)]
    fn count(self) -> usize {
        1
    }

    #[inline(always)]
    fn at(self, slot: usize, _: usize) -> *mut V {
        self.0.wrapping_add(slot)
    }

    /// An operand is often the result of the entry before. Its adjoint then goes on in a register, as a way through
    /// memory would stall that entry.
    #[inline(always)]
    unsafe fn pass<const N: usize>(
        self,
        slot: &mut usize,
        last: &mut V,
        operands: [Slot; N],
        shares: impl Fn(V) -> [V; N],
    ) {
        *slot -= 1;
        let (before, shares) = (*slot - 1, shares(*last));
        let add = |i: usize| {
            // SAFETY: passed on to the caller.
            let adjoint = unsafe { &mut *self.at(operands[i] as usize, 0) };
            *adjoint += shares[i];
            *adjoint
        };
        *last = if N == 2 && operands[N - 1] as usize == before {
            add(0);
            add(N - 1)
        } else {
            if N == 2 {
                add(N - 1);
            }
            let first = add(0);
            // SAFETY: as above.
            if operands[0] as usize == before { first } else { unsafe { self.at(before, 0).read_volatile() } }
        };
    }
}

impl<V: Partial> Directions<V> for Wide<V> {
    #[inline(always)]
    fn count(self) -> usize {
        self.1
    }

    #[inline(always)]
    fn at(self, slot: usize, k: usize) -> *mut V {
        self.0.wrapping_add(slot * self.1 + k)
    }
}

/// Sweeps `entries` from their end, and says how many words are left.
///
/// # Safety
/// `entries` must be whole entries for `V` that end before `next_slot`, and `adjoints` must hold all slots before it.
unsafe fn sweep_chunk<V: Partial, D: Directions<V>>(
    entries: &[u64],
    next_slot: &mut Slot,
    adjoints: D,
) -> (usize, Option<Interruption>) {
    let Range { start: floor, end: mut word } = entries.as_ptr_range();
    let mut slot = *next_slot as usize;
    let mut interruption = None;
    // SAFETY: each header is preceded by the data that it announces, and names only slots before its own.
    unsafe {
        let mut last = *adjoints.at(slot - 1, 0);
        while word > floor {
            word = word.sub(1);
            match word.cast::<Header>().read().decode() {
                Entry::Sum(a, b) => adjoints.pass(&mut slot, &mut last, [a, b], |adjoint| [adjoint; 2]),
                Entry::Difference(a, b) => adjoints.pass(&mut slot, &mut last, [a, b], |adjoint| [adjoint, -adjoint]),
                Entry::Binary(a, b) => {
                    word = word.sub(2 * words::<V>());
                    let partials = word.cast::<[V; 2]>().read();
                    adjoints.pass(&mut slot, &mut last, [a, b], |adjoint| adjoint.chain_products(partials, Private));
                }
                Entry::Scaled(a, factor) => adjoints.pass(&mut slot, &mut last, [a], |adjoint| [adjoint * factor]),
                Entry::Unary(a) => {
                    word = word.sub(words::<V>());
                    let partial = word.cast::<V>().read();
                    adjoints.pass(&mut slot, &mut last, [a], |adjoint| [partial.chain_product(adjoint, Private)]);
                }
                Entry::Block { inputs, outputs } => {
                    let (inputs, outputs) = (inputs as usize, outputs as usize);
                    let data = block_words(inputs, outputs, words::<V>());
                    word = word.sub(data);
                    (0..data).step_by(LINE).for_each(|line| prefetch(word.wrapping_sub(AHEAD).wrapping_add(line)));
                    slot -= outputs;
                    sweep_block(word.cast(), inputs, slot..slot + outputs, adjoints);
                    last = *adjoints.at(slot - 1, 0);
                }
                Entry::Fresh { outputs } => {
                    slot -= outputs as usize;
                    last = *adjoints.at(slot - 1, 0);
                }
                Entry::Opaque { outputs } => {
                    word = word.sub(1);
                    slot -= outputs as usize;
                    interruption = Some(Interruption { index: *word as usize, outputs: slot..slot + outputs as usize });
                    break;
                }
            }
        }
        *next_slot = slot as Slot;
        (word.offset_from_unsigned(floor), interruption)
    }
}

/// # Safety
/// `partials` must point to the data of a block of this size, and `adjoints` must hold all slots up to its outputs.
#[inline(never)]
unsafe fn sweep_block<V: Partial>(
    partials: *const V,
    inputs: usize,
    outputs: Range<usize>,
    adjoints: impl Directions<V>,
) {
    // SAFETY: the slots follow the partials, and all of them lie before the outputs.
    unsafe {
        let slots = std::slice::from_raw_parts(partials.add(inputs * outputs.len()).cast::<Slot>(), inputs);
        let mut output = outputs.start;
        while output < outputs.end {
            let rows = partials.add((output - outputs.start) * inputs);
            output += match outputs.end - output {
                1 => sweep_rows::<V, 1>(rows, slots, output, adjoints),
                2 => sweep_rows::<V, 2>(rows, slots, output, adjoints),
                3 => sweep_rows::<V, 3>(rows, slots, output, adjoints),
                _ => sweep_rows::<V, 4>(rows, slots, output, adjoints),
            };
        }
    }
}

/// Sweeps `ROWS` outputs of a block from `first` on, whose adjoints stay in registers. Gives `ROWS`.
///
/// # Safety
/// `rows` must point to their partials by the inputs `slots`, and `adjoints` must hold all of these slots.
#[inline(always)]
unsafe fn sweep_rows<V: Partial, const ROWS: usize>(
    rows: *const V,
    slots: &[Slot],
    first: usize,
    adjoints: impl Directions<V>,
) -> usize {
    // SAFETY: passed on to the caller.
    unsafe {
        for k in 0..adjoints.count() {
            let seeds: [V; ROWS] = std::array::from_fn(|row| *adjoints.at(first + row, k));
            for (input, &slot) in slots.iter().enumerate() {
                let partial = |row: usize| *rows.add(row * slots.len() + input);
                let mut sum = (1..ROWS).fold(partial(0) * seeds[0], |sum, row| sum + partial(row) * seeds[row]);
                // Only a NaN can have come from zero times infinity, so one test serves all the products.
                if words::<V>() > 1 || as_plain(sum).is_none_or(f64::is_nan) {
                    std::hint::cold_path();
                    sum = (0..ROWS).map(|row| partial(row).chain_product(seeds[row], Private)).sum();
                }
                *adjoints.at(slot as usize, k) += sum;
            }
        }
    }
    ROWS
}
