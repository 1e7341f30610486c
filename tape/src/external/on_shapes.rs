//! An adjoint function on the tape whose operands and results are scalars and whole fields.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};

use super::entry::{Stretch, active_inputs, active_stretches, append};
use crate::engine::any_field::{AnyField, buffer_of};
use crate::engine::field_variable::{AdjointCell, FieldVariable};
use crate::engine::opaque::{Handle, Opaque, OpaqueAdjoints};
use crate::engine::{CONSTANT, Error, Failure, Id, Result, Slot, TapeId, stack};
use crate::scalar::shape::Leaves;
use crate::scalar::{Real, Value, words};
use crate::tape::Tape;
use crate::tape::adjoints::{Adjoints, read};

/// The adjoints of the variables that a function holds beside its operands.
#[derive(Default)]
pub struct Held<V>(BTreeMap<Id, V>);

impl<V: Value> Held<V> {
    /// Adds what a sweep of the nested `tape` has left at the variables of the recordings around it.
    pub fn add_captures(&mut self, tape: &Tape<V>) -> Result<()> {
        let mut ids: Vec<Id> = tape.with(|recording| recording.captures.iter().map(|&(id, _)| id).collect());
        ids.retain(|&id| stack::is_live(id));
        let is_nonzero = |adjoint: &V| cast_slice::<V, f64>(&[*adjoint]).iter().any(|&word| word != 0.0);
        for (&id, adjoint) in ids.iter().zip(read::<V>(tape.name, 0, &ids)?).filter(|it| is_nonzero(&it.1)) {
            *self.0.entry(id).or_default() += adjoint;
        }
        Ok(())
    }

    /// Whether no held variable has an adjoint.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Gives the adjoints of a function's operands, and of what it holds, from those of its results.
pub type Pullback<V> = Box<dyn FnMut(Adjoints<V>) -> Result<(Adjoints<V>, Held<V>), Failure>>;

/// Turns `results` into variables that depend on `operands` by way of `pullback`, which holds so many `bytes`.
///
/// The entry is recorded even if no operand is active, or the tape is paused, since other ranks wait for it.
pub fn attach<V: Value>(
    name: &'static str,
    operands: &Leaves<Real<V>>,
    results: Leaves<V>,
    bytes: usize,
    pullback: Pullback<V>,
) -> Leaves<Real<V>> {
    let Some(tape) = stack::peek(|recording| recording.name) else {
        return Leaves { scalars: results.scalars.into_iter().map(Real::passive).collect(), fields: results.fields };
    };
    let operand = |field: &AnyField| field.variable.as_ref().and_then(|it| Some((it.operand()?.slot, it.cell.clone())));
    let cells: Vec<_> = results
        .fields
        .iter()
        .map(|field| AdjointCell::new(field.words().len(), field.values.buffer.aligned_word()))
        .collect();
    let entry = ShapeEntry {
        name,
        tape,
        stretches: active_stretches(&operands.scalars),
        operands: operands.fields.iter().map(operand).collect(),
        scalar_results: results.scalars.len(),
        results: cells.clone(),
        pullback: RefCell::new(pullback),
    };
    let (count, bytes) = (entry.scalar_results + cells.len(), bytes + size_of_val(&*entry.stretches));
    let handle = Handle::Local(Rc::new(entry));
    let mut variables = stack::with_open(tape, |recording| append::<V>(recording, &handle, count, bytes));
    let scalars = results.scalars.into_iter().map(|value| variables.next(value)).collect();
    let with_variable = |(field, cell)| {
        let id = variables.next(V::zero()).id;
        AnyField { variable: FieldVariable::new(id, cell).filter(|_| id != CONSTANT), ..field }
    };
    Leaves { scalars, fields: results.fields.into_iter().zip(cells).map(with_variable).collect() }
}

/// Its slots are those of the scalar results, and then one for each field among the results.
struct ShapeEntry<V> {
    name: &'static str,
    tape: TapeId,
    stretches: Box<[Stretch]>,
    /// The slot and the adjoints of each field among the operands, if it is active.
    operands: Vec<Option<(Slot, Arc<AdjointCell>)>>,
    scalar_results: usize,
    results: Vec<Arc<AdjointCell>>,
    pullback: RefCell<Pullback<V>>,
}

impl<V: Value> ShapeEntry<V> {
    /// The slot of a held variable, which must lie below `end`.
    fn slot_of_held(&self, id: Id, end: usize) -> Result<usize> {
        let slot = stack::with_open(self.tape, |it| it.ids.slot(id).or_else(|| it.captured.get(&id).copied()));
        slot.map(|slot| slot as usize).filter(|&slot| slot < end).ok_or_else(|| {
            let cause = "it holds a variable that was made after its call, or by another thread or an enclosing \
                         recording; give that one as a parameter";
            Error::external(self.name, cause.into())
        })
    }
}

impl<V: Value> Opaque for ShapeEntry<V> {
    fn reverse(&self, OpaqueAdjoints { earlier, outputs, directions }: OpaqueAdjoints<'_>) -> Result<()> {
        let stride = directions * words::<V>();
        let (of_scalars, flags) = outputs.split_at(self.scalar_results * stride);
        let take = |(cell, flag): (&Arc<AdjointCell>, _)| cell.take(flag).map(|adjoints| adjoints.buffer);
        let mut of_fields: Vec<_> = self.results.iter().zip(flags.chunks(stride)).map(take).collect();
        for direction in 0..directions {
            let fields = of_fields.iter_mut().zip(&self.results).map(|(all, cell)| match directions {
                1 => all.take(),
                _ => all.as_ref().map(|all| buffer_of(&all[direction * cell.words..][..cell.words])),
            });
            let scalars = cast_slice::<f64, V>(of_scalars).chunks(directions).map(|all| all[direction]).collect();
            let pulled = self.pullback.borrow_mut()(Leaves { scalars, fields: fields.collect() });
            let (adjoints, held) = pulled.map_err(|failure| Error::external(self.name, failure))?;

            let of_slots = cast_slice_mut::<f64, V>(earlier);
            for (operand, slot) in active_inputs(&self.stretches) {
                of_slots[slot * directions + direction] += adjoints.scalars[operand];
            }
            for (id, adjoint) in held.0 {
                of_slots[self.slot_of_held(id, of_slots.len() / directions)? * directions + direction] += adjoint;
            }
            for ((slot, cell), seeds) in
                self.operands.iter().zip(adjoints.fields).filter_map(|(a, b)| a.as_ref().zip(b))
            {
                cell.add(&mut earlier[*slot as usize * stride], [direction, directions], seeds)?;
            }
        }
        Ok(())
    }
}
