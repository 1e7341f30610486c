//! A field's variable in the innermost recording, and as an operand of an entry.

use std::sync::Arc;
use std::sync::atomic::Ordering;

pub use crate::engine::field_variable::{AdjointCell, FieldAdjoints, FieldValues, FieldVariable};
use crate::engine::finite_check::NonFinite;
use crate::engine::opaque::OpaqueAdjoints;
use crate::engine::run::Run;
use crate::engine::{Error, ErrorKind, Id, Result, Slot, stack};

impl FieldValues {
    /// Whether the innermost recording counts the buffer already.
    fn is_counted(&self) -> bool {
        let id = self.counted_by.load(Ordering::Relaxed);
        stack::with_innermost(|recording| recording.ids.slot(id).is_some()) == Some(true)
    }
}

/// Has `append` record an entry that keeps `values`. It gets the bytes of those that the recording does not count yet.
pub fn keeping(values: &[Arc<FieldValues>], append: impl FnOnce(usize) -> Option<Run>) -> Option<Run> {
    let uncounted: Vec<_> = values.iter().filter(|values| !values.is_counted()).collect();
    let run = append(uncounted.iter().map(|values| size_of_val(&*values.buffer)).sum())?;
    uncounted.iter().for_each(|values| values.counted_by.store(run.start, Ordering::Relaxed));
    Some(run)
}

impl AdjointCell {
    /// For a field of the innermost recording, which must exist.
    pub fn new(words: usize, first: usize) -> Arc<Self> {
        let cell = stack::with_innermost(|recording| recording.adjoint_cell(words, first));
        cell.expect("fields vary only in a recording")
    }
}

impl FieldVariable {
    /// For a field that the innermost recording has just made.
    pub fn new(id: Id, cell: Arc<AdjointCell>) -> Option<Self> {
        Some(Self { id, tape: stack::peek(|recording| recording.name)?, cell, is_input: false })
    }

    /// The field as an operand in the innermost recording. None if it counts as a constant.
    pub fn operand(&self) -> Option<FieldOperand> {
        let slot = stack::try_with(|stack| {
            let slot = stack.operand(self.id);
            let recording = stack.innermost().filter(|_| slot != 0)?;
            if recording.name != self.tape {
                let message = "a field of an enclosing recording was used in a nested one, or a stale field in a driver; \
                               call `to_vec` outside, and `Field::new` inside";
                recording.poison(Error::new(ErrorKind::Unsupported, message));
                return None;
            }
            Some(slot)
        })??;
        Some(FieldOperand { slot, cell: self.cell.clone() })
    }
}

/// A field that an entry depends on.
#[derive(Clone)]
pub struct FieldOperand {
    pub slot: Slot,
    cell: Arc<AdjointCell>,
}

impl FieldOperand {
    /// Takes the adjoints out, to add to them and [`put`](Self::put) them back. Gives `None` if all are zero.
    pub fn take(&self, tape_adjoints: &OpaqueAdjoints<'_>, value_words: usize) -> Option<FieldAdjoints> {
        self.cell.take(&tape_adjoints.earlier[self.flag_index(tape_adjoints, value_words)..])
    }

    pub fn take_or_zeros(&self, tape_adjoints: &OpaqueAdjoints<'_>, value_words: usize) -> Result<FieldAdjoints> {
        self.take(tape_adjoints, value_words).map_or_else(|| self.cell.zeros(tape_adjoints.directions), Ok)
    }

    pub fn put(&self, adjoints: FieldAdjoints, tape_adjoints: &mut OpaqueAdjoints<'_>, value_words: usize) {
        tape_adjoints.earlier[self.flag_index(tape_adjoints, value_words)] = 1.0;
        *self.cell.lock() = Some(adjoints);
    }

    /// The first adjoint that is not finite.
    pub fn first_non_finite(&self, tape_adjoints: &OpaqueAdjoints<'_>, value_words: usize) -> Option<NonFinite> {
        let is_valid = tape_adjoints.earlier[self.flag_index(tape_adjoints, value_words)] != 0.0;
        NonFinite::among(&self.cell.lock().as_ref().filter(|_| is_valid)?.buffer)
    }

    /// Where the field's flag lies among the tape's adjoints.
    fn flag_index(&self, tape_adjoints: &OpaqueAdjoints<'_>, value_words: usize) -> usize {
        self.slot as usize * tape_adjoints.directions * value_words
    }
}
