//! Entries that bring their own reverse function.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use super::Slot;
use crate::Result;

/// An entry that the sweep cannot read: an external function, a parallel map, a whole loop.
pub trait Opaque {
    /// Adds to the adjoints of the inputs. No recording is borrowed meanwhile, so this may open tapes and run users' code.
    fn reverse(&self, reversal: Reversal<'_>) -> Result<()>;
}

/// What an opaque entry is reversed with. Adjoints are `f64` words, by slot and then by direction.
pub struct Reversal<'a> {
    /// The adjoints of all slots before the entry's outputs.
    pub earlier: &'a mut [f64],
    /// The adjoints of the entry's outputs.
    pub outputs: &'a [f64],
    pub directions: usize,
}

/// An opaque entry, and whether it may be reversed on another thread, as inside a parallel map it must.
#[derive(Clone)]
pub enum Handle {
    Local(Rc<dyn Opaque>),
    Shared(Arc<dyn Opaque + Send + Sync>),
}

impl Handle {
    pub fn get(&self) -> &dyn Opaque {
        match self {
            Self::Local(entry) => &**entry,
            Self::Shared(entry) => &**entry,
        }
    }
}

/// An opaque entry in its recording.
pub struct Stored {
    pub handle: Handle,
    pub first_slot: Slot,
    pub bytes: usize,
}

impl<'a> Reversal<'a> {
    /// Splits `adjoints`, with `stride` words a slot, for an entry with the slots `outputs`.
    pub fn new(adjoints: &'a mut [f64], stride: usize, directions: usize, outputs: Range<usize>) -> Self {
        let (earlier, later) = adjoints.split_at_mut(outputs.start * stride);
        Self { earlier, outputs: &later[..outputs.len() * stride], directions }
    }
}
