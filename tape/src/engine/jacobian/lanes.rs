//! Interprets a preaccumulation's tape. It clears each adjoint as it passes, so that the next sweep finds zeros.

#![allow(unsafe_code)]

use std::mem::replace;
use std::ops::{Add, Mul};

use multiversion::multiversion;

use super::pattern::LocalTape;
use crate::engine::capture_table::{CaptureTable, RESERVED};
use crate::engine::entry::{Entry, PREVIOUS, Unit, block_units, units};
use crate::engine::memory;
use crate::engine::statement_batch::Batch;
use crate::engine::statement_kinds::{Kind, KindId, Operand};

const MOST_LANES: usize = 8;

/// The lanes that a sweep for so many `outputs` has.
#[inline]
pub fn lanes_for(outputs: usize) -> usize {
    match outputs {
        0..=1 => 1,
        2..=4 => 4,
        _ => MOST_LANES,
    }
}

/// The memory of the adjoints. Between sweeps it is all zeros.
#[derive(Default)]
pub struct LaneAdjoints(Box<[f64]>);

impl LaneAdjoints {
    /// Writes the `jacobian`, output by output. False if memory is refused.
    pub fn sweep(&mut self, tape: &LocalTape<'_>, jacobian: &mut [f64]) -> bool {
        let lanes = lanes_for(tape.outputs.len());
        let words = tape.slots * lanes + MOST_LANES;
        if self.0.len() < words {
            let Ok(larger) = memory::zeroed(words.max(2 * self.0.len())) else { return false };
            self.0 = larger;
        }
        let unaligned = (self.0.as_ptr().addr() / size_of::<f64>()).wrapping_neg() % MOST_LANES;
        let adjoints = &mut self.0[unaligned..];
        match lanes {
            1 => in_lanes::<1>(tape, adjoints, jacobian),
            4 => in_lanes::<4>(tape, adjoints, jacobian),
            _ => in_lanes::<MOST_LANES>(tape, adjoints, jacobian),
        }
        true
    }
}

#[multiversion(targets("x86_64+avx512f+avx512dq+avx512vl", "x86_64+avx2"))]
fn in_lanes<const L: usize>(tape: &LocalTape<'_>, adjoints: &mut [f64], jacobian: &mut [f64]) {
    let LocalTape { stream, slots, inputs, outputs } = *tape;
    let adjoints = &mut adjoints.as_chunks_mut::<L>().0[..slots];
    for (outputs, rows) in outputs.chunks(L).zip(jacobian.chunks_mut(L * inputs)) {
        for (lane, &slot) in outputs.iter().enumerate() {
            adjoints[slot as usize][lane] = 1.0;
        }
        let first = adjoints.as_mut_ptr().cast::<Lanes<L>>();
        // SAFETY: each of the tape's slots has an adjoint.
        unsafe {
            let mut sweep = Sweep { first, own: first.add(slots - 1), adjoint: *first.add(slots - 1) };
            for chunk in (1..=stream.end(0).chunk).rev() {
                sweep.entries(stream.chunk(chunk));
            }
        }
        adjoints[0] = [0.0; L];
        for (input, adjoint) in adjoints[CaptureTable::slots(inputs)].iter_mut().enumerate() {
            let column = replace(adjoint, [0.0; L]);
            for (lane, partial) in column.into_iter().enumerate() {
                if let Some(entry) = rows.get_mut(lane * inputs + input) {
                    *entry = partial;
                }
            }
        }
    }
}

#[derive(Clone, Copy)]
#[repr(transparent)]
struct Lanes<const L: usize>([f64; L]);

impl<const L: usize> Lanes<L> {
    const ZERO: Self = Self([0.0; L]);
}

impl<const L: usize> Add for Lanes<L> {
    type Output = Self;

    #[inline(always)]
    fn add(mut self, other: Self) -> Self {
        for lane in 0..L {
            self.0[lane] += other.0[lane];
        }
        self
    }
}

impl<const L: usize> Mul<f64> for Lanes<L> {
    type Output = Self;

    #[inline(always)]
    fn mul(mut self, factor: f64) -> Self {
        for lane in 0..L {
            self.0[lane] *= factor;
        }
        self
    }
}

/// Its methods need adjoints for all slots up to `own`, and entries that name no others.
struct Sweep<const L: usize> {
    first: *mut Lanes<L>,
    /// The place of the next entry's last output. Its adjoint is not there, but in `adjoint`.
    own: *mut Lanes<L>,
    adjoint: Lanes<L>,
}

impl<const L: usize> Sweep<L> {
    #[inline(always)]
    unsafe fn entries(&mut self, entries: &[Unit]) {
        let (floor, mut unit) = (entries.as_ptr(), entries.as_ptr_range().end);
        // SAFETY: each header is preceded by the data that it announces.
        unsafe {
            while unit > floor {
                unit = Entry::decode(
                    unit,
                    #[inline(always)]
                    |entry, header| {
                        let adjoint = self.adjoint;
                        let partial = |back: usize| header.cast::<f64>().sub(back).read_unaligned();
                        let data = match entry {
                            Entry::Sum(offsets, sign) => self.pass(offsets, [adjoint, adjoint * sign], 0),
                            Entry::Product(offsets) => {
                                self.pass(offsets, [adjoint * partial(2), adjoint * partial(1)], 2)
                            }
                            Entry::Scaled(offset, factor) => self.pass([offset], [adjoint * factor], 0),
                            Entry::Unary(offset) => self.pass([offset], [adjoint * partial(1)], 1),
                            _ => self.group(entry, &entries[..header.offset_from_unsigned(floor)]),
                        };
                        header.sub(data)
                    },
                );
            }
        }
    }

    /// Adds `shares` to the operands of an operation with so many stored `partials`. Gives the units of its data.
    #[inline(always)]
    unsafe fn pass<const N: usize>(&mut self, offsets: [isize; N], shares: [Lanes<L>; N], partials: usize) -> usize {
        // SAFETY: passed on to the caller.
        unsafe {
            let own = self.own;
            (*own, self.own) = (Lanes::ZERO, own.sub(1));
            self.adjoint = if N == 2 && offsets[N - 1] == PREVIOUS {
                add(own.offset(offsets[0]), shares[0]);
                *self.own + shares[N - 1]
            } else {
                if N == 2 {
                    add(own.offset(offsets[N - 1]), shares[N - 1]);
                }
                if offsets[0] == PREVIOUS {
                    *self.own + shares[0]
                } else {
                    add(own.offset(offsets[0]), shares[0]);
                    *self.own
                }
            };
        }
        partials * units::<f64>()
    }

    /// Sweeps an entry that is no operation, and whose data ends `before` its header. Gives the units of that data.
    #[inline(always)]
    unsafe fn group(&mut self, entry: Entry, before: &[Unit]) -> usize {
        // SAFETY: passed on to the caller.
        unsafe {
            *self.own = self.adjoint;
            let data = match entry {
                Entry::Block { inputs, outputs } => self.block(inputs as usize, outputs as usize, before),
                Entry::Statements => self.statements(Batch::ending_with(before, 0)),
                // The inputs keep their adjoints.
                _ if self.own == self.first.add(RESERVED) => return 0,
                _ => {
                    (0..entry.outputs()).for_each(|_| _ = self.take());
                    0
                }
            };
            self.adjoint = *self.own;
            data
        }
    }

    /// Steps back over one variable, and gives its adjoint from memory.
    #[inline(always)]
    unsafe fn take(&mut self) -> Lanes<L> {
        let own = self.own;
        self.own = own.wrapping_sub(1);
        // SAFETY: passed on to the caller.
        unsafe { own.replace(Lanes::ZERO) }
    }

    #[inline(always)]
    unsafe fn block(&mut self, inputs: usize, outputs: usize, before: &[Unit]) -> usize {
        let data = &before[before.len() - block_units::<f64>(inputs, outputs)..];
        let (partials, slots) = (data.as_ptr().cast::<f64>(), &data[data.len() - inputs..]);
        // SAFETY: passed on to the caller.
        unsafe {
            for output in (0..outputs).rev() {
                let adjoint = self.take();
                for (input, &slot) in slots.iter().enumerate() {
                    add(
                        self.first.add(slot as usize),
                        adjoint * partials.add(output * inputs + input).read_unaligned(),
                    );
                }
            }
        }
        data.len()
    }

    #[inline(always)]
    unsafe fn statements(&mut self, batch: Batch<'_>) -> usize {
        let (floor, mut at) = (batch.statements.as_ptr(), batch.statements.as_ptr_range().end);
        // SAFETY: passed on to the caller. A statement is as its kind says.
        unsafe {
            let by_offset = self.first.add(batch.first_slot as usize);
            while at > floor {
                let kind = Kind::of(at.cast::<KindId>().sub(1).read_unaligned());
                at = at.sub(size_of::<KindId>() + kind.bytes());
                let adjoint = self.take();
                for &Operand { offset_at, partial_at, is_negated } in kind.operands() {
                    let offset = at.add(offset_at.into()).cast::<i32>().read_unaligned();
                    let partial = if partial_at == Operand::UNIT {
                        1.0
                    } else {
                        at.add(partial_at.into()).cast::<f64>().read_unaligned()
                    };
                    add(by_offset.offset(offset as isize), adjoint * if is_negated { -partial } else { partial });
                }
            }
        }
        batch.units
    }
}

#[inline(always)]
unsafe fn add<const L: usize>(sum: *mut Lanes<L>, share: Lanes<L>) {
    // SAFETY: passed on to the caller.
    unsafe { *sum = *sum + share };
}
