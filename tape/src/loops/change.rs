//! What an entry keeps of a field that it has changed.

use std::sync::Arc;

use super::rows::FieldAccess;
use super::variable::{AdjointCell, FieldAdjoints, FieldOperand};
use crate::engine::opaque::OpaqueAdjoints;

/// The step from one state of a field to the next, in which some rows were added to or overwritten.
pub struct Change {
    pub access: FieldAccess,
    overwrites: bool,
    /// The field's variable before, if it was active.
    pub before: Option<FieldOperand>,
    /// The adjoints of its variable after.
    pub after: Arc<AdjointCell>,
    value_words: usize,
}

impl Change {
    /// `start` is the word of the adjoints that is to be aligned.
    pub fn new(
        access: &FieldAccess,
        overwrites: bool,
        before: Option<FieldOperand>,
        value_words: usize,
        start: usize,
    ) -> Self {
        let after = AdjointCell::new(access.len * access.width * value_words, start);
        Self { access: access.clone(), overwrites, before, after, value_words }
    }

    /// Hands the adjoints of the changed field to the field as it was before. Rows that were overwritten get none.
    pub fn pass_to_earlier_state(&self, mut seed: FieldAdjoints, tape_adjoints: &mut OpaqueAdjoints<'_>) {
        let Some(before) = &self.before else { return };
        let (FieldAccess { rows, len, width }, words) = (&self.access, self.after.words.max(1));
        let row = width * self.value_words;
        let add = |to: &mut [f64], from: &[f64]| to.iter_mut().zip(from).for_each(|(to, from)| *to += from);
        if let Some(mut earlier) = before.take(tape_adjoints, self.value_words) {
            for (to, from) in earlier.buffer.chunks_exact_mut(words).zip(seed.buffer.chunks_exact(words)) {
                if self.overwrites {
                    rows.for_each_gap(*len, |gap| {
                        add(&mut to[gap.start * row..gap.end * row], &from[gap.start * row..])
                    });
                } else {
                    add(to, from);
                }
            }
            seed = earlier;
        } else if self.overwrites {
            for field in seed.buffer.chunks_exact_mut(words) {
                rows.for_each_span(|span| field[span.start * row..span.end * row].fill(0.0));
            }
        }
        before.put(seed, tape_adjoints, self.value_words);
    }
}
