//! Inputs that several ranks share.
//!
//! Each rank has its own variable for such an input, whose adjoint is that rank's *share* of the derivative. A sweep
//! ends by giving every rank the sum of the shares. Before more is added, the sums must become shares again, or the
//! next sweep would count them once for each rank.

use std::rc::Rc;

use ampi_tape::hook::shapes::AnyField;
use bytemuck::cast_slice;
use xxhash_rust::xxh3::xxh3_64;

use crate::adjoint::any_tape::AnyTape;
use crate::support::pool::Bytes;
use crate::transport::Membership;
use crate::wire::{Run, add_to_slots, mix, read_slots};

/// The inputs that the same ranks share.
pub(crate) struct Replicated {
    pub sharers: Rc<Membership>,
    inputs: Vec<Input>,
    is_summed: bool,
}

/// What one call of `replicated_input` or `shared_input` declared.
struct Input {
    end: ampi_tape::Position,
    slots: Run,
    /// The scalars outside its fields.
    count: usize,
    /// The variable of each field, and the words of its numbers.
    fields: Vec<(AnyField, usize)>,
    first_value: f64,
    /// The hash of these and all earlier values.
    digest: u64,
}

impl Replicated {
    pub fn new(sharers: Rc<Membership>) -> Self {
        Self { sharers, inputs: Vec::new(), is_summed: false }
    }
    /// `words` are the scalars' values, and `end` is the tape's position after the declaration.
    pub fn push(
        &mut self,
        end: ampi_tape::Position,
        first_slot: u32,
        count: usize,
        words: &[f64],
        fields: Vec<AnyField>,
    ) {
        let Some(&first_value) = words.iter().chain(fields.iter().flat_map(AnyField::words)).next() else { return };
        let hashes =
            words.iter().map(|word| word.to_bits()).chain(fields.iter().map(|it| xxh3_64(cast_slice(it.words()))));
        let digest = hashes.fold(self.digest(), |digest, hash| mix([digest, hash]));
        let fields = fields.into_iter().map(|field| (field.clone().without_values(), field.words().len())).collect();
        self.inputs.push(Input { end, slots: Run::consecutive(first_slot, count), count, fields, first_value, digest });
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
        self.inputs.iter().filter(|input| input.count > 0).map(|input| input.slots).collect()
    }

    fn fields(&self) -> impl Iterator<Item = &(AnyField, usize)> {
        self.inputs.iter().flat_map(|input| &input.fields)
    }

    pub fn describe(&self) -> String {
        let firsts: Vec<f64> = self.inputs.iter().take(4).map(|input| input.first_value).collect();
        match self.count() {
            _ if self.fields().next().is_some() => {
                format!("fields and values, among them {firsts:?} (hash {:04x})", self.digest() as u16)
            }

            count if count == firsts.len() => format!("{firsts:?} (hash {:04x})", self.digest() as u16),
            count => format!("{count} values, among them {firsts:?} (hash {:04x})", self.digest() as u16),
        }
    }

    /// Turns the sums back into shares: the first rank keeps the sum, and the others get zero.
    pub fn sums_to_shares(&mut self, tape: &dyn AnyTape) {
        if std::mem::take(&mut self.is_summed) && self.sharers.rank > 0 {
            self.overwrite(tape, Bytes::zeros(self.count() * tape.width()).words());
            self.fields().for_each(|(field, _)| tape.move_field_adjoints(field, &mut []));
        }
    }

    /// The scalars' adjoints, and then the fields'. Those are gone from the tape until [`set_sums`](Self::set_sums).
    pub fn shares(&self, tape: &dyn AnyTape) -> Bytes {
        let (slots, width, directions) = (self.slots(), tape.width(), tape.directions());
        let mut shares = Bytes::zeros(self.count() * width + self.fields().map(|it| it.1 * directions).sum::<usize>());
        let (of_scalars, mut rest) = shares.words_mut().split_at_mut(self.count() * width);
        tape.with_adjoints(&mut |adjoints| read_slots(adjoints, &slots, width, of_scalars));
        for (field, words) in self.fields() {
            tape.move_field_adjoints(field, rest.split_off_mut(..words * directions).expect("there is room"));
        }
        shares
    }

    pub fn set_sums(&mut self, tape: &dyn AnyTape, sums: &Bytes) {
        let (of_scalars, mut rest) = sums.words().split_at(self.count() * tape.width());
        self.overwrite(tape, of_scalars);
        for (field, words) in self.fields() {
            tape.seed_field(
                field,
                rest.split_off(..words * tape.directions()).expect("they are as long as the shares"),
            );
        }
        self.is_summed = true;
    }

    fn overwrite(&self, tape: &dyn AnyTape, words: &[f64]) {
        let (slots, width) = (self.slots(), tape.width());
        tape.with_adjoints(&mut |adjoints| {
            slots.iter().filter_map(|run| run.words(width)).for_each(|range| adjoints[range].fill(0.0));
            add_to_slots(adjoints, &slots, width, words);
        });
    }
}
