//! Entries that bring their own reverse function.

use std::rc::Rc;
use std::sync::Arc;

use super::finite_check::NonFinite;
use super::{Result, Slot};

/// An entry that the sweep cannot read: an external function, a parallel map, a whole loop.
pub trait Opaque {
    /// Adds to the adjoints of the inputs. No recording is borrowed meanwhile, so this may open tapes and run users' code.
    fn reverse(&self, reversal: OpaqueAdjoints<'_>) -> Result<()>;

    /// As [`reverse`](Self::reverse), but reports an adjoint that it made NaN or infinite. A slot has `stride` words.
    ///
    /// An entry that knows its inputs can look at fewer, and one that has items can name the item.
    fn reverse_checked(&self, reversal: OpaqueAdjoints<'_>, stride: usize) -> Result<Option<NonFinite>> {
        self.reverse(OpaqueAdjoints { earlier: &mut *reversal.earlier, ..reversal })?;
        Ok(NonFinite::among(&reversal.earlier[stride..]))
    }
}

/// What an opaque entry is reversed with. Adjoints are `f64` words, by slot and then by direction.
pub struct OpaqueAdjoints<'a> {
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
