//! Inputs that all ranks share.
//!
//! Each rank has its own variable for such an input, whose adjoint is that rank's *share* of the derivative. A sweep
//! ends by giving every rank the sum of the shares. Before more is added, the sums must become shares again, or the
//! next sweep would count them once for each rank.

use crate::adjoint::any_tape::AnyTape;
use crate::support::pool::Bytes;
use crate::wire::{Run, add_to_slots, mix, read_slots};

#[derive(Default)]
pub(crate) struct Replicated {
    inputs: Vec<Input>,
    is_summed: bool,
}

/// What one call of `replicated_input` declared.
struct Input {
    end: ampi_tape::Position,
    slots: Run,
    count: usize,
    first_value: f64,
    /// The hash of these and all earlier values.
    digest: u64,
}

impl Replicated {
    /// `words` are the values, and `end` is the tape's position after the declaration.
    pub fn push(&mut self, end: ampi_tape::Position, first_slot: u32, count: usize, words: &[f64]) {
        let digest = words.iter().fold(self.digest(), |digest, word| mix([digest, word.to_bits()]));
        self.inputs.push(Input {
            end,
            slots: Run::consecutive(first_slot, count),
            count,
            first_value: words[0],
            digest,
        });
    }

    pub fn rewind(&mut self, position: ampi_tape::Position) {
        self.inputs.truncate(self.inputs.partition_point(|input| input.end <= position));
    }

    pub fn is_empty(&self) -> bool {
        self.inputs.is_empty()
    }

    /// A hash of all values, which the ranks compare.
    pub fn digest(&self) -> u64 {
        self.inputs.last().map_or(0, |input| input.digest)
    }

    fn count(&self) -> usize {
        self.inputs.iter().map(|input| input.count).sum()
    }

    fn slots(&self) -> Vec<Run> {
        self.inputs.iter().map(|input| input.slots).collect()
    }

    pub fn describe(&self) -> String {
        let firsts: Vec<f64> = self.inputs.iter().take(4).map(|input| input.first_value).collect();
        match self.count() {
            0 => "none".into(),
            count if count == firsts.len() => format!("{firsts:?} (hash {:04x})", self.digest() as u16),
            count => format!("{count} values, among them {firsts:?} (hash {:04x})", self.digest() as u16),
        }
    }

    /// Turns the sums back into shares: the first rank keeps the sum, and the others get zero.
    pub fn sums_to_shares(&mut self, tape: &dyn AnyTape, is_first_rank: bool) {
        if std::mem::take(&mut self.is_summed) && !is_first_rank {
            self.overwrite(tape, &Bytes::zeros(self.count() * tape.width()));
        }
    }

    pub fn shares(&self, tape: &dyn AnyTape) -> Bytes {
        let mut shares = Bytes::new(8 * self.count() * tape.width());
        let (slots, width) = (self.slots(), tape.width());
        tape.with_adjoints(&mut |adjoints| read_slots(adjoints, &slots, width, shares.words_mut()));
        shares
    }

    pub fn set_sums(&mut self, tape: &dyn AnyTape, sums: &Bytes) {
        self.overwrite(tape, sums);
        self.is_summed = true;
    }

    fn overwrite(&self, tape: &dyn AnyTape, words: &Bytes) {
        let (slots, width) = (self.slots(), tape.width());
        tape.with_adjoints(&mut |adjoints| {
            slots.iter().filter_map(|run| run.words(width)).for_each(|range| adjoints[range].fill(0.0));
            add_to_slots(adjoints, &slots, width, words.words());
        });
    }
}
