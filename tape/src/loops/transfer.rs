//! The entries that turn single variables into a field, and back.

use std::sync::Arc;

use super::variable::{Holder, Operand, Variable};
use crate::engine::ids::Run;
use crate::engine::opaque::{Handle, Opaque, OpaqueAdjoints};
use crate::engine::{Id, Result, Slot, cursor, record};
use crate::scalar::{Value, words};

/// Numbers of a field, from the one at `first` on, that came from consecutive slots.
struct Span {
    first: usize,
    slot: Slot,
    len: u32,
}

struct Packing {
    spans: Vec<Span>,
    field: Arc<Holder>,
    value_words: usize,
}

/// Records that a field was made of the numbers `ids`. None if all count as constants.
pub fn pack<V: Value>(ids: impl ExactSizeIterator<Item = Id>) -> Option<Variable> {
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
    let (bytes, field) = (size_of_val(&*spans), Holder::new(count * words::<V>()));
    let entry = Packing { spans, field: field.clone(), value_words: words::<V>() };
    Variable::new(record::opaque::<V>(&Handle::Shared(Arc::new(entry)), 1, bytes)?.start, field)
}

impl Opaque for Packing {
    fn reverse(&self, reversal: OpaqueAdjoints<'_>) -> Result<()> {
        let Some(adjoints) = self.field.take(reversal.outputs) else { return Ok(()) };
        let (words, stride) = (self.value_words, self.value_words * reversal.directions);
        for (direction, field) in adjoints.buffer.chunks_exact(self.field.words).enumerate() {
            for span in &self.spans {
                let from = &field[span.first * words..][..span.len as usize * words];
                add(
                    &mut reversal.earlier[span.slot as usize * stride + direction * words..],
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

struct Unpacking {
    field: Operand,
    value_words: usize,
}

/// Records that `field` was taken apart, and gives its numbers' identifiers. None if it counts as a constant.
pub fn unpack<V: Value>(field: &Variable) -> Option<Run> {
    let count = field.holder.words / words::<V>();
    let entry = Unpacking { field: field.operand().filter(|_| count > 0)?, value_words: words::<V>() };
    record::opaque::<V>(&Handle::Shared(Arc::new(entry)), count, size_of::<Unpacking>())
}

impl Opaque for Unpacking {
    fn reverse(&self, mut reversal: OpaqueAdjoints<'_>) -> Result<()> {
        let (words, stride) = (self.value_words, self.value_words * reversal.directions);
        let mut adjoints = self.field.take_or_zeros(&reversal, words)?;
        let fields = adjoints.buffer.chunks_exact_mut(reversal.outputs.len() / reversal.directions);
        for (direction, field) in fields.enumerate() {
            add(field, words, &reversal.outputs[direction * words..], stride, words);
        }
        self.field.put(adjoints, &mut reversal, words);
        Ok(())
    }
}

/// Adds groups of `words`, each side with its own distance between them, until either side ends.
pub fn add(to: &mut [f64], to_stride: usize, from: &[f64], from_stride: usize, words: usize) {
    let add_all = |to: &mut [f64], from: &[f64]| to.iter_mut().zip(from).for_each(|(to, from)| *to += from);
    if to_stride == words && from_stride == words {
        return add_all(to, from);
    }
    to.chunks_mut(to_stride).zip(from.chunks(from_stride)).for_each(|(to, from)| add_all(to, &from[..words]));
}
