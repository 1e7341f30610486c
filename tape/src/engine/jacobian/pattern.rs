//! A preaccumulation's tape, and what it has in common with the tapes of other calls: all but the stored partials.

#![allow(unsafe_code)]

use multiversion::multiversion;

use crate::engine::Slot;
use crate::engine::capture_table::RESERVED;
use crate::engine::entry::{Entry, PREVIOUS, Unit, block_units, units};
use crate::engine::statement_batch::Batch;
use crate::engine::statement_kinds::{KindId, Operand};
use crate::engine::stream::Stream;

/// A finished preaccumulation.
pub struct LocalTape<'a> {
    pub(super) stream: &'a Stream,
    /// One more than the highest slot.
    pub(super) slots: usize,
    /// How many of the reserved variables are inputs.
    pub(super) inputs: usize,
    pub(super) outputs: &'a [Slot],
}

impl<'a> LocalTape<'a> {
    /// # Safety
    /// `stream` must be a preaccumulation's of `f64` without opaque entries, and have so many `slots`.
    #[inline]
    pub unsafe fn new(stream: &'a Stream, slots: usize, inputs: usize, outputs: &'a [Slot]) -> Self {
        assert!(inputs <= RESERVED && RESERVED < slots);
        Self { stream, slots, inputs, outputs }
    }

    /// All entries, if they lie in one chunk.
    #[inline]
    pub(super) fn only_chunk(&self) -> Option<&'a [Unit]> {
        (self.stream.end(0).chunk == 1).then(|| self.stream.chunk(1))
    }
}

/// One step of a sweep: the result's adjoint, times the partial, is added to the operand's.
pub struct Term {
    pub result: usize,
    pub operand: usize,
    pub partial: Partial,
}

#[derive(Clone, Copy)]
pub enum Partial {
    Known(f64),
    /// It lies on the tape from this byte on.
    Stored {
        byte: usize,
        is_negated: bool,
    },
}

pub struct Pattern {
    slots: usize,
    inputs: usize,
    outputs: Box<[Slot]>,
    units: usize,
    /// The last piece ends with the tape, and so may overlap the one before.
    pieces: Box<[Piece]>,
}

const PIECE: usize = 16;

/// Some units of a tape, and which of their bits count.
#[repr(C, align(64))]
struct Piece {
    units: [Unit; PIECE],
    mask: [Unit; PIECE],
}

impl Piece {
    #[inline(always)]
    fn note_differences(&self, units: &[Unit; PIECE], differences: &mut [Unit; PIECE]) {
        for (k, difference) in differences.iter_mut().enumerate() {
            *difference |= (units[k] ^ self.units[k]) & self.mask[k];
        }
    }
}

/// The whole pieces of `units`, and one that ends with them.
#[inline(always)]
fn in_pieces(units: &[Unit]) -> Option<(&[[Unit; PIECE]], &[Unit; PIECE])> {
    Some((units.as_chunks().0, units.last_chunk()?))
}

impl Pattern {
    /// The pattern of a tape in one chunk that is not tiny, and its terms in the order of [`lanes`](super::lanes).
    pub fn of(tape: &LocalTape<'_>) -> Option<(Self, Vec<Term>)> {
        let units = tape.only_chunk()?;
        let mut reader = Reader { slot: tape.slots, terms: Vec::new(), mask: vec![Unit::MAX; units.len()] };
        let mut unread = units;
        while !unread.is_empty() {
            // SAFETY: these are whole entries.
            let (entry, before) = unsafe { Entry::last_of(unread) };
            unread = &before[..before.len() - reader.entry(entry, before)];
        }
        let ((whole, last), (masks, last_mask)) = (in_pieces(units)?, in_pieces(&reader.mask)?);
        let pieces = whole.iter().zip(masks).chain([(last, last_mask)]).map(|(&units, &mask)| Piece { units, mask });
        let LocalTape { slots, inputs, outputs, .. } = *tape;
        Some((
            Self { slots, inputs, outputs: outputs.into(), units: units.len(), pieces: pieces.collect() },
            reader.terms,
        ))
    }

    #[inline]
    pub fn has_size_of(&self, tape: &LocalTape<'_>) -> bool {
        self.slots == tape.slots
            && self.inputs == tape.inputs
            && tape.only_chunk().is_some_and(|units| units.len() == self.units)
    }

    #[inline]
    pub fn matches(&self, tape: &LocalTape<'_>) -> bool {
        self.has_size_of(tape)
            && self.outputs.len() == tape.outputs.len()
            && self.outputs.iter().zip(tape.outputs).all(|(a, b)| a == b)
            && tape.only_chunk().is_some_and(|units| are_alike(&self.pieces, units))
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn are_alike(pieces: &[Piece], units: &[Unit]) -> bool {
    let (Some((whole, last)), Some(last_piece)) = (in_pieces(units), pieces.last()) else { return false };
    let mut differences = [0; PIECE];
    for (piece, units) in pieces.iter().zip(whole) {
        piece.note_differences(units, &mut differences);
        // Otherwise the compiler would put several pieces into one vector, and gather them.
        std::hint::black_box(());
    }
    last_piece.note_differences(last, &mut differences);
    differences == [0; PIECE]
}

/// Reads a tape from its end.
struct Reader {
    /// It has passed this slot and all above it.
    slot: usize,
    terms: Vec<Term>,
    mask: Vec<Unit>,
}

impl Reader {
    /// Gives the units of the entry's data, with which those `before` its header end.
    fn entry(&mut self, entry: Entry, before: &[Unit]) -> usize {
        let stored =
            |back: usize| Partial::Stored { byte: size_of_val(before) - back * size_of::<f64>(), is_negated: false };
        match entry {
            Entry::Sum(offsets, sign) => self.pair(offsets, [1.0, sign].map(Partial::Known)),
            Entry::Product(offsets) => self.pair(offsets, [stored(2), stored(1)]),
            Entry::Scaled(offset, factor) => self.operation([(offset, Partial::Known(factor))]),
            Entry::Unary(offset) => self.operation([(offset, stored(1))]),
            Entry::Block { inputs, outputs } => return self.block(inputs as usize, outputs as usize, before),
            Entry::Statements => return self.statements(before),
            Entry::Fresh { outputs } => self.slot -= outputs as usize,
            Entry::Opaque { .. } => unreachable!("a local tape has none"),
        }
        match entry {
            Entry::Product(_) => units::<[f64; 2]>(),
            Entry::Unary(_) => units::<f64>(),
            _ => 0,
        }
    }

    fn pair(&mut self, [a, b]: [isize; 2], [by_a, by_b]: [Partial; 2]) {
        self.operation(if b == PREVIOUS { [(a, by_a), (b, by_b)] } else { [(b, by_b), (a, by_a)] });
    }

    fn operation<const N: usize>(&mut self, operands: [(isize, Partial); N]) {
        self.slot -= 1;
        for (offset, partial) in operands {
            self.term(self.slot.wrapping_add_signed(offset), partial);
        }
    }

    fn block(&mut self, inputs: usize, outputs: usize, before: &[Unit]) -> usize {
        let data = block_units::<f64>(inputs, outputs);
        let start = size_of_val(&before[..before.len() - data]);
        for output in (0..outputs).rev() {
            self.slot -= 1;
            for (input, &slot) in before[before.len() - inputs..].iter().enumerate() {
                let byte = start + (output * inputs + input) * size_of::<f64>();
                self.term(slot as usize, Partial::Stored { byte, is_negated: false });
            }
        }
        data
    }

    fn statements(&mut self, before: &[Unit]) -> usize {
        let mut batch = Batch::ending_with(before, 0);
        let start = size_of_val(&before[..before.len() - batch.units]);
        let end = start + batch.statements.len();
        self.ignore(end..end.next_multiple_of(size_of::<Unit>()));
        while !batch.statements.is_empty() {
            self.slot -= 1;
            let kind = batch.last_kind();
            let own_start = batch.statements.len() - size_of::<KindId>() - kind.bytes();
            for ((slot, _), &Operand { partial_at, is_negated, .. }) in batch.last_terms().zip(kind.operands()) {
                let partial = match partial_at {
                    Operand::UNIT => Partial::Known(if is_negated { -1.0 } else { 1.0 }),
                    _ => Partial::Stored { byte: start + own_start + usize::from(partial_at), is_negated },
                };
                self.term(slot, partial);
            }
            batch.statements = &batch.statements[..own_start];
        }
        batch.units
    }

    fn term(&mut self, operand: usize, partial: Partial) {
        if let Partial::Stored { byte, .. } = partial {
            self.ignore(byte..byte + size_of::<f64>());
        }
        self.terms.push(Term { result: self.slot, operand, partial });
    }

    fn ignore(&mut self, bytes: std::ops::Range<usize>) {
        bytemuck::cast_slice_mut::<_, u8>(&mut self.mask)[bytes].fill(0);
    }
}
