//! A slow sweep that stops where a NaN or an infinity enters the adjoints.

use std::ops::Range;

use super::entry::Entry;
use super::regions::{Label, Marks};
use super::statement_batch::Batch;
use super::stream::Stream;
use super::sweep::Progress;
use super::{Error, ErrorKind, Slot};

/// An adjoint that is not finite.
#[derive(Clone)]
pub struct NonFinite {
    pub adjoint: f64,
    /// Whether it was there before the entry was swept.
    pub is_incoming: bool,
    /// What an opaque entry knows of the place.
    pub label: Label,
}

impl NonFinite {
    /// The first word of `adjoints` that is not finite.
    pub fn among(adjoints: &[f64]) -> Option<Self> {
        let adjoint = *adjoints.iter().find(|word| !word.is_finite())?;
        Some(Self { adjoint, is_incoming: false, label: Label::default() })
    }

    /// Completes the place, for a finding at the entry that made `slot`.
    pub fn located(mut self, marks: &Marks, slot: Slot) -> Self {
        if let Some(mark) = marks.find(slot) {
            self.label.region = self.label.region.or_else(|| mark.label.region.clone());
            self.label.item = self.label.item.or(mark.label.item);
        }
        self
    }

    pub fn into_error(self, marks: &Marks, slot: Slot) -> Error {
        let Self { adjoint, is_incoming, label } = self.located(marks, slot);
        let region = label.region.map_or("outside any region".into(), |name| format!("in region {name:?}"));
        let item = label.item.map_or(String::new(), |item| format!(", item {item}"));
        let cause = if is_incoming { "was seeded or received for" } else { "comes from the derivative of" };
        let message =
            format!("the first adjoint that is not finite, {adjoint}, {cause} variable {slot}, {region}{item}");
        Error::new(ErrorKind::NotFinite, message)
    }
}

/// The entry or statement that a sweep takes next.
pub struct DecodedEntry {
    pub outputs: Range<usize>,
    /// The slots of its operands, unless it is opaque.
    pub operands: Vec<Slot>,
}

impl DecodedEntry {
    /// # Safety
    /// The progress must be that of a sweep of `stream`, which has an entry left.
    #[allow(unsafe_code)]
    pub unsafe fn before(stream: &Stream, Progress { at: mut end, swept_bytes }: Progress) -> Self {
        while end.offset == 0 {
            end.chunk -= 1;
            end.offset = stream.chunk(end.chunk).len() as u32;
        }
        // SAFETY: passed on to the caller.
        let (entry, data) = unsafe { Entry::last_of(&stream.chunk(end.chunk)[..end.offset as usize]) };
        let slot = |offset: isize| (end.slot - 1).wrapping_add_signed(offset as i32);
        let operands = match entry {
            Entry::Sum(offsets, _) | Entry::Product(offsets) => offsets.map(slot).into(),
            Entry::Scaled(a, _) | Entry::Unary(a) => vec![slot(a)],
            Entry::Fresh { .. } | Entry::Opaque { .. } => Vec::new(),
            Entry::Statements => {
                Batch::ending_with(data, swept_bytes).last_terms().map(|(slot, _)| slot as Slot).collect()
            }
            Entry::Block { inputs, .. } => data[data.len() - inputs as usize..].to_vec(),
        };
        Self { outputs: (end.slot - entry.outputs()) as usize..end.slot as usize, operands }
    }

    /// Looks at the outputs' adjoints, with `stride` words a slot.
    pub fn check_outputs(&self, adjoints: &[f64], stride: usize) -> Option<NonFinite> {
        let finding = NonFinite::among(&adjoints[self.outputs.start * stride..self.outputs.end * stride])?;
        Some(NonFinite { is_incoming: true, ..finding })
    }

    /// Looks at the operands' adjoints, with `stride` words a slot.
    pub fn check_operands(&self, adjoints: &[f64], stride: usize) -> Option<NonFinite> {
        let mut variables = self.operands.iter().filter(|&&slot| slot != 0);
        variables.find_map(|&slot| NonFinite::among(&adjoints[slot as usize * stride..][..stride]))
    }
}
