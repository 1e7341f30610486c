//! The adjoints of reduction ops.

use ampi_tape::hook::{self, Signature};

use super::any_tape::AnyTape;
use crate::error::{Result, error};
use crate::support::pool::Bytes;
use crate::wire::{Packer, Run, Unpacker, add_to_slots, read_slots};

/// How the adjoint of a reduction's result is shared out among its operands.
#[derive(Clone, Copy)]
pub(crate) enum Rule {
    /// Each operand gets all of it.
    Sum,
    /// For min and max: the lowest rank whose operand equals the result gets it. Each rank must know the result, and
    /// keeps its [`winners`].
    FirstWinner,
    /// For any op: the sweep computes the partial results again, and differentiates each step on a nested tape.
    Replay(Replay),
}

/// One bit for each word of `operand`: whether it equals `result`'s.
pub(crate) fn winners(operand: &[f64], result: &[f64]) -> Bytes {
    let mut bits = Bytes::new(8 * operand.len().div_ceil(64));
    let chunks = operand.chunks(64).zip(result.chunks(64));
    for (mask, (operand, result)) in bytemuck::cast_slice_mut::<f64, u64>(bits.words_mut()).iter_mut().zip(chunks) {
        *mask = operand
            .iter()
            .zip(result)
            .enumerate()
            .fold(0, |mask, (bit, (own, best))| mask | u64::from(own == best) << bit);
    }
    bits
}

/// Zeroes the adjoints, `width` words each, whose bit is not set.
pub(super) fn keep_winners(adjoints: &mut [f64], width: usize, winners: &[u64]) {
    for (chunk, &mask) in adjoints.chunks_mut(64 * width).zip(winners).filter(|&(_, &mask)| mask != u64::MAX) {
        let keep =
            |word: &mut f64, bit: usize| *word = f64::from_bits(word.to_bits() & (mask >> bit & 1).wrapping_neg());
        match width {
            1 => chunk.iter_mut().enumerate().for_each(|(bit, word)| keep(word, bit)),
            _ => chunk.iter_mut().enumerate().for_each(|(index, word)| keep(word, index / width)),
        }
    }
}

/// An op on packed items.
#[derive(Clone, Copy)]
pub(crate) struct Replay {
    pub item: &'static Signature,
    /// Takes a count of items, the left and the right operand, and where to write the result.
    pub combine: fn(usize, &mut Unpacker<'_>, &mut Unpacker<'_>, &mut Packer<'_>),
}

impl Replay {
    /// A few items at a time keep the tape in the cache.
    const ITEMS_AT_ONCE: usize = 512;

    /// The op's result on the first `items` items. It is as long as `left`, with its padding.
    pub(super) fn combined(&self, items: usize, left: &[u8], right: &[u8]) -> Bytes {
        let (mut result, mut no_slots) = (Bytes::new(left.len()), Vec::new());
        let (mut left, mut right) = (Unpacker::new(left, None), Unpacker::new(right, None));
        (self.combine)(items, &mut left, &mut right, &mut Packer::new(&mut result, &mut no_slots));
        result
    }

    /// The adjoints of the left and the right operand, given that of their combination.
    pub(super) fn pull_back(
        &self,
        tape: &dyn AnyTape,
        left: &[u8],
        right: &[u8],
        adjoint: &Bytes,
    ) -> Result<[Bytes; 2]> {
        let width = tape.width();
        let (item_bytes, item_words) = (self.item.bytes, self.item.reals * width);
        let total = adjoint.words().len() / item_words;
        let mut shares = [Bytes::new(adjoint.len()), Bytes::new(adjoint.len())];
        let (mut result, mut result_slots) = (Bytes::new(Self::ITEMS_AT_ONCE.min(total) * item_bytes), Vec::new());
        for first in (0..total).step_by(Self::ITEMS_AT_ONCE) {
            let items = Self::ITEMS_AT_ONCE.min(total - first);
            let (words, reals) = (first * item_words..(first + items) * item_words, items * self.item.reals);
            let scratch = tape.nested();
            let start = scratch.position();
            let variables = |bytes| {
                let fresh =
                    hook::fresh(reals).ok_or_else(|| error!(Tape, "no memory is left to replay a reduction"))?;
                Ok::<_, crate::error::Error>((
                    Run::consecutive(fresh.first_slot(), reals),
                    Unpacker::new(bytes, Some(fresh)),
                ))
            };
            let (left_slots, mut left) = variables(&left[first * item_bytes..])?;
            let (right_slots, mut right) = variables(&right[first * item_bytes..])?;
            result_slots.clear();
            let mut packer = Packer::new(&mut result, &mut result_slots);
            (self.combine)(items, &mut left, &mut right, &mut packer);
            packer.finish();

            scratch.with_adjoints(&mut |all| add_to_slots(all, &result_slots, width, &adjoint.words()[words.clone()]));
            scratch.sweep_between(start, scratch.position())?;
            for (share, slots) in shares.iter_mut().zip([left_slots, right_slots]) {
                scratch
                    .with_adjoints(&mut |all| read_slots(all, &[slots], width, &mut share.words_mut()[words.clone()]));
            }
        }
        Ok(shares)
    }
}
