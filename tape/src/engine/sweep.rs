//! The reverse sweep over the entries of a stream.

#![allow(unsafe_code)]

use std::ops::Range;

use super::Slot;
use super::entry::{Entry, Header, block_words};
use super::feed::Feed;
use super::memory::{AHEAD, LINE, prefetch};
use super::partial::{Partial, Private, as_plain, words};
use super::statement_batch::Batch;
use super::stream::{Boundary, Stream};

/// How far a sweep has come.
#[derive(Clone, Copy)]
pub struct Progress {
    pub at: Boundary,
    /// If the entry before is a batch of statements: how much of it has been swept. The slot is then inside it.
    pub swept_bytes: u32,
}

impl From<Boundary> for Progress {
    #[inline]
    fn from(at: Boundary) -> Self {
        Self { at, swept_bytes: 0 }
    }
}

/// An opaque entry that the sweep has just passed, and that the caller must reverse before it goes on.
pub struct OpaqueEntry {
    pub index: usize,
    pub outputs: Range<usize>,
}

/// Why a sweep returns before its end.
pub enum Interruption {
    Opaque(OpaqueEntry),
    /// The feed has stopped it before the entry whose first variable has this slot.
    Before(Slot),
}

/// [`sweep`] for one value type.
pub type SweepFn =
    unsafe fn(&Stream, Boundary, &mut Progress, &mut [f64], usize, Option<&mut Feed<'_>>) -> Option<Interruption>;

/// Moves `progress` back to `start`, or to an interruption, propagating `adjoints` on the way.
///
/// # Safety
/// `stream` must hold entries for `V`, `start` must be a boundary in it, and `progress` a later one or one from here.
pub unsafe fn sweep<V: Partial>(
    stream: &Stream,
    start: Boundary,
    progress: &mut Progress,
    adjoints: &mut [f64],
    directions: usize,
    mut feed: Option<&mut Feed<'_>>,
) -> Option<Interruption> {
    assert!(adjoints.len() >= progress.at.slot as usize * directions * words::<V>());
    let (length, first) = (adjoints.len(), adjoints.as_mut_ptr().cast::<V>());
    let (narrow, wide) = (Narrow(first), Wide(first, directions));
    while progress.at.slot > start.slot {
        let at = &mut progress.at;
        if at.offset == 0 {
            at.chunk -= 1;
            at.offset = stream.chunk(at.chunk).len() as u32;
        }
        let floor = if at.chunk == start.chunk { start.offset } else { 0 };
        let entries = &stream.chunk(at.chunk)[floor as usize..at.offset as usize];
        // SAFETY: these are whole entries, and the adjoints reach up to their last slot.
        let (left, interruption) = unsafe {
            match (directions, &mut feed) {
                (1, None) => sweep_chunk::<V, false>(entries, progress, narrow, length, &mut Feed::default()),
                (1, Some(feed)) => sweep_chunk::<V, true>(entries, progress, narrow, length, feed),
                (_, None) => sweep_chunk::<V, false>(entries, progress, wide, length, &mut Feed::default()),
                (_, Some(feed)) => sweep_chunk::<V, true>(entries, progress, wide, length, feed),
            }
        };
        progress.at.offset = floor + left as u32;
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
/// `entries` must be whole entries for `V` that end at `progress`, and the `length` words of `adjoints` must hold all
/// slots before that.
unsafe fn sweep_chunk<V: Partial, const IS_FED: bool>(
    entries: &[u64],
    progress: &mut Progress,
    adjoints: impl Directions<V>,
    length: usize,
    callers_feed: &mut Feed<'_>,
) -> (usize, Option<Interruption>) {
    let Range { start: floor, end: mut word } = entries.as_ptr_range();
    let (mut slot, mut feed, mut interruption) = (progress.at.slot as usize, *callers_feed, None);
    // SAFETY: each header is preceded by the data that it announces, and names only slots before its own.
    unsafe {
        let all = || std::slice::from_raw_parts_mut(adjoints.at(0, 0).cast::<f64>(), length);
        let (mut last, mut due) = (*adjoints.at(slot - 1, 0), feed.next_due());
        while word > floor {
            let entry = word.sub(1).cast::<Header>().read().decode();
            if IS_FED && slot as Slot - entry.outputs() <= due {
                let first_output = slot as Slot - entry.outputs();
                feed.add_down_to(first_output, all(), adjoints.count() * words::<V>());
                (last, due) = (*adjoints.at(slot - 1, 0), feed.next_due());
                if first_output <= due {
                    interruption = Some(Interruption::Before(first_output));
                    break;
                }
            }
            word = word.sub(1);
            match entry {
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
                    let outputs = slot..slot + outputs as usize;
                    interruption = Some(Interruption::Opaque(OpaqueEntry { index: *word as usize, outputs }));
                    break;
                }
                Entry::Statements => {
                    // The copies keep the loop's own variables in registers.
                    let (mut next_slot, mut fed) = (slot, feed);
                    let mut batch =
                        Batch::ending_with(&entries[..word.offset_from_unsigned(floor)], progress.swept_bytes);
                    let bytes = batch.statements.len() as u32 + progress.swept_bytes;
                    batch.sweep::<IS_FED>(&mut next_slot, all(), adjoints.count(), &mut fed);
                    (slot, feed) = (next_slot, fed);
                    (last, due) = (*adjoints.at(slot - 1, 0), feed.next_due());
                    (word, progress.swept_bytes) = match batch.statements.len() as u32 {
                        0 => (word.sub(batch.words), 0),
                        left => (word.add(1), bytes - left),
                    };
                }
            }
        }
        (progress.at.slot, *callers_feed) = (slot as Slot, feed);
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
                    // A loop, since an iterator that is not inlined would send all it borrows through memory.
                    sum = V::zeroed();
                    for (row, seed) in seeds.into_iter().enumerate() {
                        sum += partial(row).chain_product(seed, Private);
                    }
                }
                *adjoints.at(slot as usize, k) += sum;
            }
        }
    }
    ROWS
}
