//! The inputs that a preaccumulation has found so far.
//!
//! A preaccumulation is short, and many of its operands come from outside. So it begins with [`RESERVED`] variables, and
//! hands them out as it meets inputs, from the last one down, to be near the operations. That takes no entry and no look
//! at the thread's stack.

use std::ops::Range;

use super::statement_batch::{ALIASES, Alias};
use super::{CONSTANT, Id, Slot};

/// So many inputs fit the table. Any more are captured as in other nested recordings. C's `AMPI_DETAIL_CAPTURES` is the same.
pub const RESERVED: usize = 256;

/// C's `ampi_detail_captures` is the start of it, and statements capture as [`capture`](Self::capture) does.
#[repr(C)]
pub struct CaptureTable {
    /// The first identifier and the length of the current run of the recording around it.
    enclosing: [Id; 2],
    /// How many reserved variables are still unused.
    unused: u64,
    /// Own identifiers ascend from one preaccumulation to the next, so older aliases need not be cleared.
    aliases: Box<[Alias; ALIASES]>,
    /// What each reserved variable stands for.
    inputs: [Id; RESERVED],
    /// Identifiers of another tape that the recording around it would import without asking.
    imported: Range<Id>,
    /// The identifier of the first reserved variable.
    first_own: Id,
}

impl CaptureTable {
    #[cold]
    pub fn new() -> Box<Self> {
        let aliases = vec![Alias::default(); ALIASES].try_into().ok().expect("it has this length");
        let (inputs, unused) = ([CONSTANT; RESERVED], RESERVED as u64);
        Box::new(Self { enclosing: [0; 2], unused, aliases, inputs, imported: 0..0, first_own: CONSTANT })
    }

    #[inline(always)]
    pub fn begin(&mut self, enclosing: Range<Id>, imported: Range<Id>, first_own: Id) {
        self.enclosing = [enclosing.start, enclosing.end - enclosing.start];
        (self.unused, self.imported, self.first_own) = (RESERVED as u64, imported, first_own);
    }

    #[inline]
    pub fn inputs(&self) -> &[Id] {
        &self.inputs[self.unused as usize..]
    }

    /// The slots of so many [`inputs`](Self::inputs).
    #[inline(always)]
    pub fn slots(inputs: usize) -> Range<usize> {
        RESERVED + 1 - inputs..RESERVED + 1
    }

    /// The slot of one of the preaccumulation's own identifiers.
    #[inline(always)]
    pub fn slot_of(&self, own_id: Id) -> Slot {
        (own_id - self.first_own) as Slot + 1
    }

    #[inline]
    pub fn aliases(&mut self) -> *mut Alias {
        self.aliases.as_mut_ptr()
    }

    /// As [`capture`](Self::capture), but None unless the recording around it is known to accept `id`.
    #[inline(always)]
    pub fn capture_accepted(&mut self, id: Id) -> Option<Id> {
        let [first, count] = self.enclosing;
        if id.wrapping_sub(first) < count || self.imported.contains(&id) { self.capture(id) } else { None }
    }

    /// The own identifier for `id`, which becomes an input unless it is one. None if the table is full.
    #[inline(always)]
    pub fn capture(&mut self, id: Id) -> Option<Id> {
        let (alias, mut known) = (self.aliases[id as usize % ALIASES], None);
        if alias.own_id >= self.first_own {
            if alias.id == id {
                return Some(alias.own_id);
            }
            // Another input has the alias, and may have taken it from this one.
            std::hint::cold_path();
            known = (self.unused..RESERVED as u64).find(|&index| self.inputs[index as usize % RESERVED] == id);
        }
        let index = match known {
            Some(index) => index,
            None => {
                *self.inputs.get_mut((self.unused as usize).wrapping_sub(1))? = id;
                self.unused -= 1;
                self.unused
            }
        };
        self.aliases[id as usize % ALIASES] = Alias { id, own_id: self.first_own + index };
        Some(self.first_own + index)
    }
}
