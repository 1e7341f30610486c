//! The entries that turn single variables into a field, and back.

use std::sync::Arc;

use super::variable::{AdjointCell, FieldOperand, FieldVariable};
use crate::engine::opaque::{Handle, Opaque, OpaqueAdjoints};
use crate::engine::run::Run;
use crate::engine::{Id, Result, Slot, cursor, record};
use crate::scalar::{Value, words};

/// `len` numbers of a field, from the index `first` on, that came from consecutive slots from `slot` on.
struct Span {
    first: usize,
    slot: Slot,
    len: u32,
}

/// The entry of `Field::new`.
struct Packing {
    spans: Vec<Span>,
    field: Arc<AdjointCell>,
    value_words: usize,
}

/// Records that a field was made of the numbers `ids`. None if all count as constants.
pub fn pack<V: Value>(ids: impl ExactSizeIterator<Item = Id>) -> Option<FieldVariable> {
    let (current_run, count) = (cursor::with(|cursor| cursor.current_run()), ids.len());
    let mut spans: Vec<Span> = Vec::new();
    for (first, id) in ids.enumerate() {
        match (record::operand(current_run, id), spans.last_mut()) {
            (0, _) => {}
            (slot, Some(last)) if slot == last.slot + last.len && first == last.first + last.len as usize => {
                last.len += 1;
            }
            (slot, _) => spans.push(Span { first, slot, len: 1 }),
        }
    }
    if spans.is_empty() {
        return None;
    }
    spans.shrink_to_fit();
    let (bytes, field) = (size_of_val(&*spans), AdjointCell::new(count * words::<V>()));
    let entry = Packing { spans, field: field.clone(), value_words: words::<V>() };
    FieldVariable::new(record::opaque::<V>(&Handle::Shared(Arc::new(entry)), 1, bytes)?.start, field)
}

impl Opaque for Packing {
    fn reverse(&self, tape_adjoints: OpaqueAdjoints<'_>) -> Result<()> {
        let Some(adjoints) = self.field.take(tape_adjoints.outputs) else { return Ok(()) };
        let (words, stride) = (self.value_words, self.value_words * tape_adjoints.directions);
        for (direction, field) in adjoints.buffer.chunks_exact(self.field.words).enumerate() {
            for span in &self.spans {
                let from = &field[span.first * words..][..span.len as usize * words];
                add(
                    &mut tape_adjoints.earlier[span.slot as usize * stride + direction * words..],
                    stride,
                    from,
                    words,
                    words,
                );
            }
        }
        Ok(())
    }
}

/// The entry of `Field::to_vec`.
struct Unpacking {
    field: FieldOperand,
    value_words: usize,
}

/// Records that `field` was taken apart, and gives its numbers' identifiers. None if it counts as a constant.
pub fn unpack<V: Value>(field: &FieldVariable) -> Option<Run> {
    let count = field.cell.words / words::<V>();
    let entry = Unpacking { field: field.operand().filter(|_| count > 0)?, value_words: words::<V>() };
    record::opaque::<V>(&Handle::Shared(Arc::new(entry)), count, size_of::<Unpacking>())
}

impl Opaque for Unpacking {
    fn reverse(&self, mut tape_adjoints: OpaqueAdjoints<'_>) -> Result<()> {
        let (words, stride) = (self.value_words, self.value_words * tape_adjoints.directions);
        let mut adjoints = self.field.take_or_zeros(&tape_adjoints, words)?;
        let fields = adjoints.buffer.chunks_exact_mut(tape_adjoints.outputs.len() / tape_adjoints.directions);
        for (direction, field) in fields.enumerate() {
            add(field, words, &tape_adjoints.outputs[direction * words..], stride, words);
        }
        self.field.put(adjoints, &mut tape_adjoints, words);
        Ok(())
    }
}

/// Adds `from` to `to`, in groups of `words` that start at every `from_stride`th and `to_stride`th word. It stops when
/// either side ends.
pub fn add(to: &mut [f64], to_stride: usize, from: &[f64], from_stride: usize, words: usize) {
    let add_all = |to: &mut [f64], from: &[f64]| to.iter_mut().zip(from).for_each(|(to, from)| *to += from);
    if to_stride == words && from_stride == words {
        return add_all(to, from);
    }
    to.chunks_mut(to_stride).zip(from.chunks(from_stride)).for_each(|(to, from)| add_all(to, &from[..words]));
}
