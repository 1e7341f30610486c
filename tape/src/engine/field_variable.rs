//! A field as the tape sees it.
//!
//! A field takes one slot, whatever its size. Its adjoints are kept outside the tape's, and exist only from the sweep's
//! first contribution to them until the sweep passes the entry that made the field. The slot's own adjoint serves as a
//! flag: 1 if they are valid, and 0 if not. So clearing the tape's adjoints clears the field's too.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use super::buffer::Buffer;
use super::memory::{Meter, Metered};
use super::{CONSTANT, Id, Result, TapeId};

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
}

/// The adjoints of a field, direction by direction.
pub struct FieldAdjoints {
    pub buffer: Buffer,
    _metered: Metered,
}

/// Holds a field's adjoints between the entries that add to them and the entry that made the field.
pub struct AdjointCell {
    adjoints: Mutex<Option<FieldAdjoints>>,
    /// The `f64` words of one direction.
    pub words: usize,
    /// The word at which loops over the field most likely start.
    first: usize,
    meter: Arc<Meter>,
}

impl AdjointCell {
    pub fn metered(words: usize, first: usize, meter: Arc<Meter>) -> Arc<Self> {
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

    /// Adds `seeds` to the adjoints of one of so many `directions`. `flag` is the adjoint of the field's slot.
    ///
    /// With one direction, the first seeds become the adjoints without a copy.
    pub fn add(&self, flag: &mut f64, [direction, directions]: [usize; 2], seeds: Buffer) -> Result<()> {
        let adjoints = match self.take(&[*flag]) {
            None if directions == 1 => FieldAdjoints { _metered: self.meter.hold(size_of_val(&*seeds)), buffer: seeds },
            earlier => {
                let mut sums = earlier.map_or_else(|| self.zeros(directions), Ok)?;
                sums.buffer[direction * self.words..].iter_mut().zip(&*seeds).for_each(|(sum, seed)| *sum += seed);
                sums
            }
        };
        (*flag, *self.lock()) = (1.0, Some(adjoints));
        Ok(())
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
