//! The reverse sweep over the entries of a stream.

#![allow(unsafe_code)]

use std::ops::Range;

use super::Slot;
use super::directions::{Directions, Narrow, Wide};
use super::entry::{Entry, Unit, block_units, units};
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
                (1, None) => sweep_chunk::<V, Narrow<V>, false>(entries, progress, adjoints, 1, &mut Feed::default()),
                (1, Some(feed)) => sweep_chunk::<V, Narrow<V>, true>(entries, progress, adjoints, 1, feed),
                (_, None) => {
                    sweep_chunk::<V, Wide<V>, false>(entries, progress, adjoints, directions, &mut Feed::default())
                }
                (_, Some(feed)) => sweep_chunk::<V, Wide<V>, true>(entries, progress, adjoints, directions, feed),
            }
        };
        progress.at.offset = floor + left as u32;
        if interruption.is_some() {
            return interruption;
        }
    }
    None
}

/// Sweeps `entries` from their end, and says how many units are left.
///
/// # Safety
/// `entries` must be whole entries for `V` that end at `progress`, and `all` must hold the adjoints of the
/// slots before that.
#[inline(never)]
unsafe fn sweep_chunk<V: Partial, D: Directions<V>, const IS_FED: bool>(
    entries: &[Unit],
    progress: &mut Progress,
    all: &mut [f64],
    directions: usize,
    callers_feed: &mut Feed<'_>,
) -> (usize, Option<Interruption>) {
    let Range { start: floor, end: mut unit } = entries.as_ptr_range();
    let (mut feed, mut interruption) = (*callers_feed, None);
    // SAFETY: each header is preceded by the data that it announces, and names only slots before its own.
    unsafe {
        let (first, length) = (all.as_mut_ptr(), all.len());
        let mut adjoints = D::new(first.cast(), directions);
        let all = || std::slice::from_raw_parts_mut(first, length);
        adjoints.move_to(progress.at.slot as usize);
        let mut due = feed.next_due();
        while unit > floor {
            let end = unit;
            let goes_on = Entry::decode(
                end,
                #[inline(always)]
                |entry, header| {
                    let slot = adjoints.slot();
                    if IS_FED && slot as Slot - entry.outputs() <= due {
                        let first_output = slot as Slot - entry.outputs();
                        feed.add_down_to(first_output, all(), adjoints.count() * words::<V>());
                        adjoints.move_to(slot);
                        due = feed.next_due();
                        if first_output <= due {
                            interruption = Some(Interruption::Before(first_output));
                            return false;
                        }
                    }
                    unit = header;
                    match entry {
                        Entry::Sum(offsets, sign) => adjoints.pass(offsets, |adjoint| [adjoint, adjoint * sign]),
                        Entry::Product(offsets) => {
                            unit = unit.sub(units::<[V; 2]>());
                            let partials = unit.cast::<[V; 2]>().read_unaligned();
                            adjoints.pass(offsets, |adjoint| adjoint.chain_products(partials, Private));
                        }
                        Entry::Scaled(a, factor) => adjoints.pass([a], |adjoint| [adjoint * factor]),
                        Entry::Unary(a) => {
                            prefetch(unit.wrapping_sub(AHEAD));
                            unit = unit.sub(units::<V>());
                            let partial = unit.cast::<V>().read_unaligned();
                            adjoints.pass([a], |adjoint| [partial.chain_product(adjoint, Private)]);
                        }
                        Entry::Block { inputs, outputs } => {
                            let (inputs, outputs) = (inputs as usize, outputs as usize);
                            let data = block_units::<V>(inputs, outputs);
                            unit = unit.sub(data);
                            (0..data)
                                .step_by(LINE)
                                .for_each(|line| prefetch(unit.wrapping_sub(AHEAD).wrapping_add(line)));
                            sweep_block::<V, D>(unit.cast(), inputs, slot - outputs..slot, first.cast(), directions);
                            adjoints.move_to(slot - outputs);
                        }
                        Entry::Fresh { outputs } => adjoints.move_to(slot - outputs as usize),
                        Entry::Opaque { outputs } => {
                            unit = unit.sub(1);
                            let outputs = slot - outputs as usize..slot;
                            adjoints.move_to(outputs.start);
                            interruption = Some(Interruption::Opaque(OpaqueEntry { index: *unit as usize, outputs }));
                            return false;
                        }
                        Entry::Statements => {
                            // The copies keep the loop's own variables in registers.
                            let (mut next_slot, mut fed) = (slot, feed);
                            let mut batch =
                                Batch::ending_with(&entries[..unit.offset_from_unsigned(floor)], progress.swept_bytes);
                            let bytes = batch.statements.len() as u32 + progress.swept_bytes;
                            batch.sweep::<IS_FED>(&mut next_slot, all(), adjoints.count(), &mut fed);
                            adjoints.move_to(next_slot);
                            (feed, due) = (fed, fed.next_due());
                            (unit, progress.swept_bytes) = match batch.statements.len() as u32 {
                                0 => (unit.sub(batch.units), 0),
                                left => (end, bytes - left),
                            };
                        }
                    }
                    true
                },
            );
            if !goes_on {
                break;
            }
        }
        (progress.at.slot, *callers_feed) = (adjoints.slot() as Slot, feed);
        (unit.offset_from_unsigned(floor), interruption)
    }
}

/// # Safety
/// `partials` must point to the data of a block of this size, and `adjoints` must hold all slots up to its outputs.
#[inline(never)]
unsafe fn sweep_block<V: Partial, D: Directions<V>>(
    partials: *const V,
    inputs: usize,
    outputs: Range<usize>,
    adjoints: *mut V,
    directions: usize,
) {
    let adjoints = D::new(adjoints, directions);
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
                let partial = |row: usize| rows.add(row * slots.len() + input).read_unaligned();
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
