//! What keeps a walk from a huge allocation or a stack overflow.

use std::fmt;

/// The result of a walk over a structure.
pub type Walked<T = ()> = Result<T, Flaw>;

/// Why a structure cannot be taken apart or put together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Flaw {
    /// It nests too deeply.
    TooDeep,
    /// It takes more than this many bytes.
    TooLarge(usize),
    /// The parts do not make a structure of this type.
    Malformed(&'static str),
    /// What serde said of a field.
    Serde(Box<str>),
}

impl Flaw {
    pub(crate) const ACTIVE_KEY: Self = Self::Malformed("a key holds a `Real` or a `Dual`, but keys must be plain");
}

const MOST_LEVELS: usize = 512;
/// Half the stack that Rust gives a thread. Counting levels is not enough, since one level may hold a large array.
const MOST_STACK_BYTES: usize = 1 << 20;

impl fmt::Display for Flaw {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooDeep => write!(
                formatter,
                "the structure nests deeper than {MOST_LEVELS} levels or {MOST_STACK_BYTES} bytes of stack: keep a long chain in a `Vec`"
            ),
            Self::TooLarge(limit) => write!(formatter, "the structure takes more than the limit of {limit} bytes"),
            Self::Malformed(cause) => write!(formatter, "the structure is malformed: {cause}"),
            Self::Serde(cause) => write!(formatter, "serde cannot carry a field of the structure: {cause}"),
        }
    }
}

/// The heap and stack that a walk may still use. Writing and reading count in the same way, so that a sender refuses
/// what its receiver would.
pub(super) struct Budget {
    limit: usize,
    bytes_left: usize,
    levels: usize,
    stack_start: usize,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self { limit, bytes_left: limit, levels: 0, stack_start: stack_address() }
    }

    /// Counts the heap memory of `count` items. One of size zero counts as a byte, or a huge length could stall the reader.
    #[inline]
    pub fn spend<S>(&mut self, count: usize) -> Walked {
        match self.bytes_left.checked_sub(count.saturating_mul(size_of::<S>().max(1))) {
            Some(left) => self.bytes_left = left,
            None => return Err(Flaw::TooLarge(self.limit)),
        }
        Ok(())
    }

    #[inline]
    pub fn descend(&mut self) -> Walked {
        self.levels += 1;
        let is_too_deep = self.levels > MOST_LEVELS || self.stack_start.abs_diff(stack_address()) > MOST_STACK_BYTES;
        if is_too_deep { Err(Flaw::TooDeep) } else { Ok(()) }
    }

    #[inline]
    pub fn ascend(&mut self) {
        self.levels -= 1;
    }
}

#[inline(always)]
fn stack_address() -> usize {
    let marker = 0_u8;
    (&raw const marker).addr()
}
