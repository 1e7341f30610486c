//! How entries are coded.
//!
//! An entry is its data, in 64-bit words, and then a [`Header`], so that it can be read backwards. The header has two
//! 31-bit fields, and a flag above each.
//!
//! | Entry | Flags | First field | Second field | Data |
//! |---|---|---|---|---|
//! | sum | 0, 0 | slot | slot | |
//! | difference | 1, 0 | slot | slot | |
//! | binary | 0, 1 | slot | slot | two partials |
//! | scaled | 1, 1 | slot | the top 31 bits of a normal `f64` whose others are zero | |
//! | unary | 1, 1 | slot | 0 | one partial |
//! | fresh | 1, 1 | outputs | 1 | |
//! | opaque | 1, 1 | outputs | 2 | its index |
//! | statements | 1, 1 | 0 | 3 | a [batch](super::statement_batch) |
//! | block | 1, 1 | inputs | 3 + outputs | the partials, output by output; the inputs' slots |

use super::Slot;

const FLAG: u32 = 1 << 31;
const UNARY: u32 = 0;
const FRESH: u32 = 1;
const OPAQUE: u32 = 2;
const STATEMENTS: u32 = 3;
/// The bits of an `f64` that a scaled entry leaves out.
const DROPPED_BITS: u32 = 33;
/// The second field of the smallest normal factor. All below it are codes.
const FIRST_FACTOR: u32 = (f64::MIN_POSITIVE.to_bits() >> DROPPED_BITS) as u32;

/// The most outputs that one block can have.
pub const MAX_BLOCK_OUTPUTS: usize = (FIRST_FACTOR - STATEMENTS - 1) as usize;

/// The last word of an entry.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Header(u32, u32);

/// A decoded [`Header`].
#[derive(Clone, Copy)]
pub enum Entry {
    Sum(Slot, Slot),
    Difference(Slot, Slot),
    Binary(Slot, Slot),
    Scaled(Slot, f64),
    Unary(Slot),
    Fresh { outputs: u32 },
    Opaque { outputs: u32 },
    Statements,
    Block { inputs: u32, outputs: u32 },
}

/// Whether a scaled entry can hold `factor`. For a literal this is settled at compile time.
#[inline(always)]
pub fn fits_header(factor: f64) -> bool {
    factor.to_bits().trailing_zeros() >= DROPPED_BITS && factor.is_normal()
}

/// The words of a block's data, with values of `value_words` words.
#[inline(always)]
pub fn block_words(inputs: usize, outputs: usize, value_words: usize) -> usize {
    inputs * outputs * value_words + inputs.div_ceil(2)
}

impl Entry {
    /// Flags are added and not or-ed in, which merges with the addition that made the slot.
    #[inline(always)]
    pub fn encode(self) -> Header {
        let other = |first: u32, second: u32| Header(first + FLAG, second + FLAG);
        match self {
            Self::Sum(a, b) => Header(a, b),
            Self::Difference(a, b) => Header(a + FLAG, b),
            Self::Binary(a, b) => Header(a, b + FLAG),
            Self::Scaled(a, factor) => other(a, (factor.to_bits() >> DROPPED_BITS) as u32),
            Self::Unary(a) => other(a, UNARY),
            Self::Fresh { outputs } => other(outputs, FRESH),
            Self::Opaque { outputs } => other(outputs, OPAQUE),
            Self::Statements => other(0, STATEMENTS),
            Self::Block { inputs, outputs } => other(inputs, STATEMENTS + outputs),
        }
    }

    /// How many variables the entry makes. Of a batch, the last statement counts.
    #[inline(always)]
    pub fn outputs(self) -> u32 {
        match self {
            Self::Fresh { outputs } | Self::Opaque { outputs } | Self::Block { outputs, .. } => outputs,
            _ => 1,
        }
    }
}

impl Header {
    #[inline(always)]
    pub fn decode(self) -> Entry {
        let Self(first, second) = self;
        if second < FLAG {
            return if first < FLAG { Entry::Sum(first, second) } else { Entry::Difference(first - FLAG, second) };
        }
        let second = second - FLAG;
        if first < FLAG {
            return Entry::Binary(first, second);
        }
        let first = first - FLAG;
        if second >= FIRST_FACTOR {
            Entry::Scaled(first, f64::from_bits(u64::from(second) << DROPPED_BITS))
        } else if second == UNARY {
            Entry::Unary(first)
        } else if second > STATEMENTS {
            Entry::Block { inputs: first, outputs: second - STATEMENTS }
        } else if second == FRESH {
            Entry::Fresh { outputs: first }
        } else if second == OPAQUE {
            Entry::Opaque { outputs: first }
        } else {
            Entry::Statements
        }
    }

    pub fn from_word(word: u64) -> Self {
        let [first, second] = bytemuck::cast(word);
        Self(first, second)
    }

    pub fn to_word(self) -> u64 {
        bytemuck::cast([self.0, self.1])
    }
}
