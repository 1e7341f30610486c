//! A field whose scalar and width are erased.

use std::fmt;
use std::sync::Arc;

use super::buffer::Buffer;
use super::field_variable::{FieldValues, FieldVariable};
use super::{CONSTANT, Error, ErrorKind, Id, Result, Slot};

/// A field of any type, as the `f64` words of its numbers. A clone shares them.
#[derive(Clone)]
pub struct AnyField {
    pub(crate) values: Arc<FieldValues>,
    pub(crate) variable: Option<FieldVariable>,
}

/// Like a `Vec`, a field does not survive a lack of memory.
pub fn allocated(buffer: Result<Buffer>) -> Buffer {
    buffer.unwrap_or_else(|error| panic!("a field could not be made: {error}"))
}

/// A copy of `words`, in memory that the thread reuses.
pub fn buffer_of(words: &[f64]) -> Buffer {
    let mut buffer = allocated(Buffer::dirty(words.len()));
    buffer.copy_from_slice(words);
    buffer
}

impl AnyField {
    /// A field with no derivatives.
    pub fn constant(words: Buffer) -> Self {
        Self { values: FieldValues::new(words), variable: None }
    }

    /// A constant of so many zeros.
    pub fn zeros(words: usize) -> Self {
        Self::constant(allocated(Buffer::zeroed(words)))
    }

    /// The words of its numbers.
    pub fn words(&self) -> &[f64] {
        &self.values.buffer
    }

    /// The same numbers as a constant.
    pub fn passive(self) -> Self {
        Self { variable: None, ..self }
    }

    /// Only the variable. Keeping that does not force the field's next change to copy the numbers.
    pub fn without_values(self) -> Self {
        Self { variable: self.variable, ..Self::zeros(0) }
    }

    /// Whether it is, or was, a variable of a recording.
    pub fn has_variable(&self) -> bool {
        self.variable.is_some()
    }

    /// `compute` of the words. The result is kept until they change, so all callers must give the same function.
    pub fn digest(&self, compute: impl FnOnce(&[f64]) -> [u64; 4]) -> [u64; 4] {
        *self.values.digest.get_or_init(|| compute(self.words()))
    }

    pub(crate) fn id(&self) -> Id {
        self.variable.as_ref().map_or(CONSTANT, |variable| variable.id)
    }
}

impl fmt::Debug for AnyField {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.words().fmt(formatter)
    }
}

/// A field's variable, found on its tape.
#[derive(Clone)]
pub struct FieldSlot {
    pub slot: Slot,
    pub variable: FieldVariable,
}

pub fn no_input() -> Error {
    let message = "the field is no input of this recording; if it was changed, keep a clone of what `input` returned";
    Error::new(ErrorKind::NotAnInput, message)
}
