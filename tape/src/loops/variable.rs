//! A field as the tape sees it.
//!
//! A field takes one slot, whatever its size. Its adjoints are kept outside the tape's, and exist only from the sweep's
//! first contribution to them until the sweep passes the entry that made the field. The slot's own adjoint serves as a
//! flag: 1 if they are valid, and 0 if not. So clearing the tape's adjoints clears the field's too.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use crate::engine::buffer::Buffer;
use crate::engine::finite_check::NonFinite;
use crate::engine::memory::{Meter, Metered};
use crate::engine::opaque::OpaqueAdjoints;
use crate::engine::recording::Recording;
use crate::engine::run::Run;
use crate::engine::{CONSTANT, Error, ErrorKind, Id, Result, Slot, TapeId, stack};

/// The numbers of a field, shared by its clones and by the loops that need them in the sweep.
pub struct FieldValues {
    pub buffer: Buffer,
    /// Several entries may keep the buffer, but it counts towards the tape's size once. This is an output of the entry
    /// that counts it, so a rewind past that entry makes the buffer uncounted again.
    pub counted_by: AtomicU64,
    /// What the replay check of a time loop has made of the numbers. Whatever changes them must clear it.
    pub digest: OnceLock<[u64; 4]>,
}

impl FieldValues {
    pub fn new(buffer: Buffer) -> Arc<Self> {
        Arc::new(Self { buffer, counted_by: AtomicU64::new(CONSTANT), digest: OnceLock::new() })
    }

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

/// The adjoints of a field, direction by direction.
pub struct FieldAdjoints {
    pub buffer: Buffer,
    pub _metered: Metered,
}

/// Holds a field's adjoints between the entries that add to them and the entry that made the field.
pub struct AdjointCell {
    adjoints: Mutex<Option<FieldAdjoints>>,
    /// The `f64` words of one direction.
    pub words: usize,
    /// The word at which loops over the field most likely start.
    first: usize,
    pub meter: Arc<Meter>,
}

impl AdjointCell {
    /// For a field of the innermost recording, which must exist.
    pub fn new(words: usize, first: usize) -> Arc<Self> {
        let cell = stack::with_innermost(|recording| Self::on(recording, words, first));
        cell.expect("fields vary only in a recording")
    }

    pub fn on(recording: &mut Recording, words: usize, first: usize) -> Arc<Self> {
        let meter = recording.status.passing.get_or_insert_default().clone();
        Arc::new(Self { adjoints: Mutex::new(None), words, first, meter })
    }

    pub fn lock(&self) -> MutexGuard<'_, Option<FieldAdjoints>> {
        self.adjoints.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes the adjoints out, or gives `None` if all are zero. `flag` starts with the adjoint of the field's slot.
    pub fn take(&self, flag: &[f64]) -> Option<FieldAdjoints> {
        self.lock().take().filter(|_| flag[0] != 0.0)
    }

    pub fn zeros(&self, directions: usize) -> Result<FieldAdjoints> {
        let buffer = Buffer::zeroed_aligned_at(self.words * directions, self.first)?;
        Ok(FieldAdjoints { _metered: self.meter.hold(size_of_val(&*buffer)), buffer })
    }
}

/// An active field's identity on the tape.
#[derive(Clone)]
pub struct FieldVariable {
    pub id: Id,
    pub tape: TapeId,
    pub cell: Arc<AdjointCell>,
    pub is_input: bool,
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
