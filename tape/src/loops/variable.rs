//! A field as the tape sees it.
//!
//! A field takes one slot, whatever its size. Its adjoints live apart, and only from the sweep's first contribution
//! to them until the sweep passes the entry that made the field. The slot's own adjoint says whether they are valid, so
//! clearing the tape's adjoints clears them too.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::engine::buffer::Buffer;
use crate::engine::finite_check::NonFinite;
use crate::engine::memory::{Meter, Metered};
use crate::engine::opaque::OpaqueAdjoints;
use crate::engine::recording::{Recording, TapeId};
use crate::engine::{CONSTANT, Error, ErrorKind, Id, Result, Slot, stack};

/// The numbers of a field, shared by its clones and by the loops that need them in the sweep.
pub struct Values {
    pub buffer: Buffer,
    /// A variable of the last entry that counted the buffer as its own.
    pub counted_by: AtomicU64,
}

impl Values {
    pub fn new(buffer: Buffer) -> Arc<Self> {
        Arc::new(Self { buffer, counted_by: AtomicU64::new(CONSTANT) })
    }

    /// Whether the innermost recording counts the buffer already.
    pub fn is_counted(&self) -> bool {
        let id = self.counted_by.load(Ordering::Relaxed);
        stack::with_innermost(|recording| recording.ids.slot(id).is_some()) == Some(true)
    }
}

/// The adjoints of a field, direction by direction.
pub struct Adjoints {
    pub buffer: Buffer,
    _metered: Metered,
}

/// Where the adjoints of one field wait.
pub struct Holder {
    adjoints: Mutex<Option<Adjoints>>,
    /// The `f64` words of one direction.
    pub words: usize,
    meter: Arc<Meter>,
}

impl Holder {
    /// For a field of the innermost recording, which must exist.
    pub fn new(words: usize) -> Arc<Self> {
        stack::with_innermost(|recording| Self::on(recording, words)).expect("fields vary only in a recording")
    }

    pub fn on(recording: &mut Recording, words: usize) -> Arc<Self> {
        Arc::new(Self {
            adjoints: Mutex::new(None),
            words,
            meter: recording.status.passing.get_or_insert_default().clone(),
        })
    }

    pub fn lock(&self) -> MutexGuard<'_, Option<Adjoints>> {
        self.adjoints.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes the adjoints away, if the field's slot has the adjoints `marks`. None means all zero.
    pub fn take(&self, marks: &[f64]) -> Option<Adjoints> {
        self.lock().take().filter(|_| marks[0] != 0.0)
    }

    pub fn zeros(&self, directions: usize) -> Result<Adjoints> {
        let buffer = Buffer::zeroed(self.words * directions)?;
        Ok(Adjoints { _metered: self.meter.hold(size_of_val(&*buffer)), buffer })
    }
}

/// What makes a field active.
#[derive(Clone)]
pub struct Variable {
    pub id: Id,
    pub tape: TapeId,
    pub holder: Arc<Holder>,
    pub is_input: bool,
}

impl Variable {
    /// For a field that the innermost recording has just made.
    pub fn new(id: Id, holder: Arc<Holder>) -> Option<Self> {
        Some(Self { id, tape: stack::peek(|recording| recording.name)?, holder, is_input: false })
    }

    /// The field as an operand in the innermost recording. None if it counts as a constant.
    pub fn operand(&self) -> Option<Operand> {
        let slot = stack::try_with(|stack| {
            let slot = stack.operand(self.id);
            let recording = stack.innermost().filter(|_| slot != 0)?;
            if recording.name != self.tape {
                let message = "a field of an enclosing recording was used in a nested one; \
                               call `to_vec` outside, and `Field::new` inside";
                recording.poison(Error::new(ErrorKind::Unsupported, message));
                return None;
            }
            Some(slot)
        })??;
        Some(Operand { slot, holder: self.holder.clone() })
    }
}

/// A field that an entry depends on.
#[derive(Clone)]
pub struct Operand {
    pub slot: Slot,
    holder: Arc<Holder>,
}

impl Operand {
    /// Takes the adjoints away, to add to them and [`put`](Self::put) them back. None means all zero.
    pub fn take(&self, reversal: &OpaqueAdjoints<'_>, value_words: usize) -> Option<Adjoints> {
        self.holder.take(&reversal.earlier[self.mark(reversal, value_words)..])
    }

    pub fn take_or_zeros(&self, reversal: &OpaqueAdjoints<'_>, value_words: usize) -> Result<Adjoints> {
        self.take(reversal, value_words).map_or_else(|| self.holder.zeros(reversal.directions), Ok)
    }

    pub fn put(&self, adjoints: Adjoints, reversal: &mut OpaqueAdjoints<'_>, value_words: usize) {
        reversal.earlier[self.mark(reversal, value_words)] = 1.0;
        *self.holder.lock() = Some(adjoints);
    }

    /// The first adjoint that is not finite.
    pub fn watch(&self, reversal: &OpaqueAdjoints<'_>, value_words: usize) -> Option<NonFinite> {
        let is_valid = reversal.earlier[self.mark(reversal, value_words)] != 0.0;
        NonFinite::among(&self.holder.lock().as_ref().filter(|_| is_valid)?.buffer)
    }

    fn mark(&self, reversal: &OpaqueAdjoints<'_>, value_words: usize) -> usize {
        self.slot as usize * reversal.directions * value_words
    }
}
