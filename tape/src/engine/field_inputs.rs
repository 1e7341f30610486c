//! A recording's input fields, and their adjoints.

use std::sync::Arc;

use super::Result;
use super::any_field::{AnyField, FieldSlot, buffer_of};
use super::buffer::Buffer;
use super::field_variable::{AdjointCell, FieldVariable};
use super::recording::Recording;

impl Recording {
    /// For the adjoints of a field of so many `words`, over which loops most likely start at the word `first`.
    pub fn adjoint_cell(&mut self, words: usize, first: usize) -> Arc<AdjointCell> {
        AdjointCell::metered(words, first, self.status.passing.get_or_insert_default().clone())
    }
    /// Makes a variable that shares the numbers of `field`, and whose adjoints a gradient keeps.
    pub fn input_field(&mut self, field: AnyField) -> AnyField {
        let cell = self.adjoint_cell(field.words().len(), field.values.buffer.aligned_word());
        let input = self.fresh(1).map(|run| FieldSlot {
            slot: run.first_slot,
            variable: FieldVariable { id: run.start, tape: self.name, cell, is_input: true },
        });
        self.field_inputs.extend(input.clone());
        AnyField { variable: input.map(|input| input.variable), ..field }
    }

    /// The adjoint of a field's slot, which is zero unless the field's own adjoints are valid.
    fn flag(&self, field: &FieldSlot) -> f64 {
        self.adjoints.used().get(field.slot as usize * self.stride()).copied().unwrap_or(0.0)
    }

    /// A copy of a field's adjoints in one direction.
    pub fn field_adjoints(&self, field: &FieldSlot, direction: usize) -> AnyField {
        let cell = &field.variable.cell;
        match cell.lock().as_ref().filter(|_| self.flag(field) != 0.0) {
            Some(adjoints) => AnyField::constant(buffer_of(&adjoints.buffer[direction * cell.words..][..cell.words])),
            None => AnyField::zeros(cell.words),
        }
    }

    /// Takes a field's adjoints in all directions away, and leaves zeros. Gives `None` if all are zero.
    pub fn take_field_adjoints(&self, field: &FieldSlot) -> Option<Buffer> {
        field.variable.cell.take(&[self.flag(field)]).map(|adjoints| adjoints.buffer)
    }

    pub fn seed_field(&mut self, field: &FieldSlot, direction: usize, seeds: Buffer) -> Result<()> {
        let (flag, directions) = (field.slot as usize * self.stride(), self.directions);
        field.variable.cell.add(&mut self.all_adjoints()?[flag], [direction, directions], seeds)
    }
}
