//! The entries between single variables and the rows of a field.

use std::sync::Arc;

use super::change::Change;
use super::rows::FieldAccess;
use super::variable::{AdjointCell, FieldOperand, FieldVariable};
use crate::engine::opaque::{Handle, Opaque, OpaqueAdjoints};
use crate::engine::run::Run;
use crate::engine::{Id, Result, Slot, cursor, record};
use crate::scalar::{Value, words};

/// `len` numbers of a list, from the index `first` on, that came from consecutive slots from `slot` on.
struct Span {
    first: usize,
    slot: Slot,
    len: u32,
}

/// The variables among a list of numbers.
pub struct Variables {
    spans: Vec<Span>,
    count: usize,
}

impl Variables {
    pub fn among(ids: impl ExactSizeIterator<Item = Id>) -> Self {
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
        spans.shrink_to_fit();
        Self { spans, count }
    }

    /// Adds the list's adjoints in one direction to the variables'.
    fn add(&self, list: &[f64], direction: usize, tape_adjoints: &mut OpaqueAdjoints<'_>) {
        let words = list.len() / self.count.max(1);
        let stride = words * tape_adjoints.directions;
        for span in &self.spans {
            let from = &list[span.first * words..][..span.len as usize * words];
            add(
                &mut tape_adjoints.earlier[span.slot as usize * stride + direction * words..],
                stride,
                from,
                words,
                words,
            );
        }
    }
}

/// Appends an entry that makes a field, and gives that field's variable.
fn append<V: Value, E: Opaque + Send + Sync + 'static>(
    entry: E,
    bytes: usize,
    cell: Arc<AdjointCell>,
) -> Option<FieldVariable> {
    FieldVariable::new(record::opaque::<V>(&Handle::Shared(Arc::new(entry)), 1, size_of::<E>() + bytes)?.start, cell)
}

/// The entry of `Field::new`.
struct Packing {
    variables: Variables,
    field: Arc<AdjointCell>,
}

/// Records that a field was made of a list of numbers. None if all count as constants.
pub fn pack<V: Value>(variables: Variables) -> Option<FieldVariable> {
    let field = (!variables.spans.is_empty()).then(|| AdjointCell::new(variables.count * words::<V>(), 0))?;
    let bytes = size_of_val(&*variables.spans);
    append::<V, _>(Packing { variables, field: field.clone() }, bytes, field)
}

impl Opaque for Packing {
    fn reverse(&self, mut tape_adjoints: OpaqueAdjoints<'_>) -> Result<()> {
        let Some(adjoints) = self.field.take(tape_adjoints.outputs) else { return Ok(()) };
        for (direction, field) in adjoints.buffer.chunks_exact(self.field.words).enumerate() {
            self.variables.add(field, direction, &mut tape_adjoints);
        }
        Ok(())
    }
}

/// The entry of `Field::set` and `Field::add`.
struct Placing {
    variables: Variables,
    change: Change,
}

/// Records that a list of numbers was put into rows of a field. None if the result counts as a constant.
pub fn place<V: Value>(
    variables: Variables,
    field: Option<&FieldVariable>,
    access: &FieldAccess,
    overwrites: bool,
    start: usize,
) -> Option<FieldVariable> {
    let before = field.and_then(FieldVariable::operand);
    let change = (before.is_some() || !variables.spans.is_empty())
        .then(|| Change::new(access, overwrites, before, words::<V>(), start))?;
    let (bytes, after) = (size_of_val(&*variables.spans), change.after.clone());
    append::<V, _>(Placing { variables, change }, bytes, after)
}

impl Opaque for Placing {
    fn reverse(&self, mut tape_adjoints: OpaqueAdjoints<'_>) -> Result<()> {
        let Change { access, after, .. } = &self.change;
        let Some(seed) = after.take(tape_adjoints.outputs) else { return Ok(()) };
        if !self.variables.spans.is_empty() {
            let row = after.words / access.len;
            for (direction, field) in seed.buffer.chunks_exact(after.words).enumerate() {
                let mut list = Vec::with_capacity(self.variables.count / access.width * row);
                access.rows.for_each_in_order(|span| list.extend(&field[span.start * row..span.end * row]));
                self.variables.add(&list, direction, &mut tape_adjoints);
            }
        }
        self.change.pass_to_earlier_state(seed, &mut tape_adjoints);
        Ok(())
    }
}

/// What is made of the rows that are taken out of a field.
#[derive(Clone, Copy, PartialEq)]
pub enum Taken {
    /// A variable for each number.
    Each,
    /// One for the sum of each column.
    Summed,
}

/// The entry of `Field::to_vec`, `Field::get` and `Field::sum`.
struct Unpacking {
    field: FieldOperand,
    access: FieldAccess,
    taken: Taken,
    value_words: usize,
}

/// Records that rows of `field` were taken out, and gives the results' identifiers. None if they count as constants.
pub fn unpack<V: Value>(field: &FieldVariable, access: FieldAccess, taken: Taken) -> Option<Run> {
    let rows = Some(access.rows.count()).filter(|&rows| rows > 0)?;
    let count = access.width * if taken == Taken::Each { rows } else { 1 };
    let entry = Unpacking { field: field.operand()?, access, taken, value_words: words::<V>() };
    record::opaque::<V>(&Handle::Shared(Arc::new(entry)), count, size_of::<Unpacking>())
}

impl Opaque for Unpacking {
    fn reverse(&self, mut tape_adjoints: OpaqueAdjoints<'_>) -> Result<()> {
        let (words, stride) = (self.value_words, self.value_words * tape_adjoints.directions);
        let (FieldAccess { rows, len, width }, row) = (&self.access, self.access.width * words);
        let mut adjoints = self.field.take_or_zeros(&tape_adjoints, words)?;
        for (direction, field) in adjoints.buffer.chunks_exact_mut(len * row).enumerate() {
            let (outputs, mut done) = (&tape_adjoints.outputs[direction * words..], 0);
            rows.for_each_in_order(|span| {
                let to = &mut field[span.start * row..span.end * row];
                match self.taken {
                    Taken::Each => add(to, words, &outputs[done * width * stride..], stride, words),
                    Taken::Summed => to.chunks_exact_mut(row).for_each(|to| add(to, words, outputs, stride, words)),
                }
                done += span.len();
            });
        }
        self.field.put(adjoints, &mut tape_adjoints, words);
        Ok(())
    }
}

/// Adds `from` to `to`, in groups of `words` that start at every `from_stride`th and `to_stride`th word. It stops when
/// either side ends.
#[inline]
fn add(to: &mut [f64], to_stride: usize, from: &[f64], from_stride: usize, words: usize) {
    let add_all = |to: &mut [f64], from: &[f64]| to.iter_mut().zip(from).for_each(|(to, from)| *to += from);
    if to_stride == words && from_stride == words {
        return add_all(to, from);
    }
    to.chunks_mut(to_stride).zip(from.chunks(from_stride)).for_each(|(to, from)| add_all(to, &from[..words]));
}
