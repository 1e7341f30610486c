//! How entries are coded.
//!
//! An entry is its data and then a [`Header`], so that it can be read backwards. Both are made of 32-bit [`Unit`]s. An
//! operation names an operand by its *offset*: the operand's slot less the result's. Most operands are recent, so most
//! headers are one unit. The lowest four bits of the last unit are its *tag*, a kind and a form.
//!
//! | Kind | Form | The other 28 bits | The unit before | Data |
//! |---|---|---|---|---|
//! | sum, difference, product | near | both offsets, in 14 bits each | | for a product, two partials |
//! | | first | the first offset; the second is -1 | | |
//! | | second | the second offset; the first is -1 | | |
//! | | long | the second offset | the first offset | |
//! | other | unary | the offset | | one partial |
//! | | scaled | the offset, and which of eight [factors](FACTORS) is the partial | | |
//! | | group | 0: fresh variables | outputs | |
//! | | | 1: an opaque entry | outputs | its index |
//! | | | 2: statements | 0 | a [batch](super::statement_batch) |
//! | | | 2 + outputs: a block | inputs | the partials, output by output; the inputs' slots |
//!
//! An offset is negative, so a field holds just its low bits. An operation whose offsets fit no form is written as a block.

#![allow(unsafe_code)]

use std::hint::{assert_unchecked, cold_path};

/// What a stream is made of. Nothing in it is aligned to more than this.
pub type Unit = u32;

/// The units of a `T`.
pub const fn units<T>() -> usize {
    size_of::<T>() / size_of::<Unit>()
}

/// The units of the longest header.
pub const HEADER_UNITS: usize = 2;

/// The offset of the result of the entry before.
pub const PREVIOUS: isize = -1;

const TAG_BITS: u32 = 4;
pub const NEAR_BITS: u32 = 14;
const FAR_BITS: u32 = Unit::BITS - TAG_BITS;

const NEAR: Unit = 0b0000;
const FIRST: Unit = 0b0100;
const SECOND: Unit = 0b1000;
const LONG: Unit = 0b1100;
const UNARY: Unit = 0b0000;
/// The tag's highest bit already belongs to the factor.
const SCALED: Unit = 0b0100;
const GROUP: Unit = 0b1000;

const FACTORS: [f64; 8] = [0.5, 1.0, 2.0, 4.0, -0.5, -1.0, -2.0, -4.0];
const FACTOR_SHIFT: u32 = TAG_BITS - 1;
const SCALED_BITS: u32 = Unit::BITS - FACTOR_SHIFT - FACTORS.len().ilog2();

const FRESH: u32 = 0;
const OPAQUE: u32 = 1;
const STATEMENTS: u32 = 2;

/// The most outputs that one block can have.
pub const MAX_BLOCK_OUTPUTS: usize = (1 << FAR_BITS) - 1 - STATEMENTS as usize;

/// The units of a block's data, with partials of the type `V`.
#[inline(always)]
pub fn block_units<V>(inputs: usize, outputs: usize) -> usize {
    inputs * outputs * units::<V>() + inputs
}

/// The kinds of operation with two operands.
#[derive(Clone, Copy)]
pub enum Pair {
    Sum = 0b01,
    /// To the sweep, any function with two partials is a product.
    Product = 0b10,
    Difference = 0b11,
}

/// One of the [`FACTORS`].
#[derive(Clone, Copy)]
pub struct Factor(Unit);

impl Factor {
    pub const ONE: Self = Self::new(1.0).unwrap();
    pub const MINUS_ONE: Self = Self::new(-1.0).unwrap();

    /// For a literal this is settled at compile time.
    #[inline(always)]
    pub const fn new(value: f64) -> Option<Self> {
        const EXPONENT: u32 = f64::MANTISSA_DIGITS - 1;
        let steps = value.to_bits().wrapping_sub(FACTORS[0].to_bits());
        if steps & !(1 << 63 | 3 << EXPONENT) == 0 {
            Some(Self((steps >> 61 | (steps >> EXPONENT) & 3) as Unit))
        } else {
            None
        }
    }
}

/// Whether `offset` is negative, and a field of so many `bits` holds it.
#[inline(always)]
fn fits(offset: i64, bits: u32) -> bool {
    offset as u64 >= u64::MAX << bits
}

/// The header of an operation whose only `offset` has so many `bits`.
#[inline(always)]
fn single(offset: i64, bits: u32, tag: Unit) -> Option<Header> {
    if !fits(offset, bits) {
        cold_path();
        return None;
    }
    Some(Header::Short((offset as Unit) << (Unit::BITS - bits) | tag))
}

/// The last unit of an operation with two operands.
#[inline(always)]
fn tagged(fields: i64, kind: Pair, form: Unit) -> Unit {
    ((fields as Unit) << TAG_BITS).wrapping_add(form | kind as Unit)
}

/// The offset in the highest `bits` of `unit`.
#[inline(always)]
fn high_field(unit: Unit, bits: u32) -> isize {
    (unit >> (Unit::BITS - bits)) as isize - (1 << bits)
}

/// The end of an entry. Those functions that give an `Option` take any offsets, and give `None` unless they fit.
#[derive(Clone, Copy)]
pub enum Header {
    Short(Unit),
    Long([Unit; HEADER_UNITS]),
}

impl Header {
    pub const STATEMENTS: [Unit; HEADER_UNITS] = group(0, STATEMENTS);

    #[inline(always)]
    pub fn pair(kind: Pair, a: i64, b: i64) -> Option<Self> {
        if fits(a & b, NEAR_BITS) { Some(Self::near(kind, a, b)) } else { Self::far(kind, a, b) }
    }

    /// Both offsets must be negative, and fit [`NEAR_BITS`].
    #[inline(always)]
    pub fn near(kind: Pair, a: i64, b: i64) -> Self {
        // The high bits of `a` take 1 from `b`.
        Self::Short(tagged(a + ((b + 1) << NEAR_BITS), kind, NEAR))
    }

    /// The shortest form but the near one.
    #[inline(always)]
    pub fn far(kind: Pair, a: i64, b: i64) -> Option<Self> {
        Some(if !fits(a & b, FAR_BITS) {
            return None;
        } else if b == PREVIOUS as i64 {
            Self::Short(tagged(a, kind, FIRST))
        } else if a == PREVIOUS as i64 {
            Self::Short(tagged(b, kind, SECOND))
        } else {
            Self::Long([a as Unit, tagged(b, kind, LONG)])
        })
    }

    #[inline(always)]
    pub fn unary(a: i64) -> Option<Self> {
        single(a, FAR_BITS, UNARY)
    }

    #[inline(always)]
    pub fn scaled(a: i64, Factor(factor): Factor) -> Option<Self> {
        single(a, SCALED_BITS, factor << FACTOR_SHIFT | SCALED)
    }

    #[inline(always)]
    pub fn fresh(outputs: usize) -> Self {
        Self::Long(group(outputs, FRESH))
    }

    pub fn opaque(outputs: usize) -> Self {
        Self::Long(group(outputs, OPAQUE))
    }

    #[inline(always)]
    pub fn block(inputs: usize, outputs: usize) -> Self {
        Self::Long(group(inputs, STATEMENTS + outputs as u32))
    }

    /// Gives its end.
    ///
    /// # Safety
    /// There must be room for it `at` this place.
    #[inline(always)]
    pub unsafe fn write(self, at: *mut Unit) -> *mut Unit {
        // SAFETY: passed on to the caller.
        unsafe {
            let (at, last) = match self {
                Self::Short(last) => (at, last),
                Self::Long([first, last]) => {
                    at.write(first);
                    (at.add(1), last)
                }
            };
            at.write(last);
            at.add(1)
        }
    }

    #[inline(always)]
    pub fn units(&self) -> &[Unit] {
        match self {
            Self::Short(unit) => std::slice::from_ref(unit),
            Self::Long(units) => units,
        }
    }
}

#[inline(always)]
const fn group(count: usize, code: u32) -> [Unit; HEADER_UNITS] {
    [count as Unit, code << TAG_BITS | GROUP]
}

/// A decoded [`Header`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Entry {
    /// A sum or a difference, with the sign of the second operand.
    Sum([isize; 2], f64),
    Product([isize; 2]),
    Scaled(isize, f64),
    Unary(isize),
    Fresh {
        outputs: u32,
    },
    Opaque {
        outputs: u32,
    },
    Statements,
    Block {
        inputs: u32,
        outputs: u32,
    },
}

impl Entry {
    /// Calls `take` with the entry before `end`, and with the start of its header.
    ///
    /// An inlined `take` is compiled once for each form. The tag is tested bit by bit, which is a third faster than a
    /// jump through a table.
    ///
    /// # Safety
    /// An entry must end at `end`.
    #[inline(always)]
    pub unsafe fn decode<R>(end: *const Unit, take: impl FnOnce(Self, *const Unit) -> R) -> R {
        const SIGNS: [f64; 4] = [0.0, 1.0, 0.0, -1.0];
        // SAFETY: passed on to the caller.
        unsafe {
            let (header, last) = (end.sub(1), *end.sub(1));
            if last & Pair::Sum as Unit != 0 {
                let sign = SIGNS[last as usize % SIGNS.len()];
                decode_pair(
                    header,
                    #[inline(always)]
                    |offsets, header| take(Self::Sum(offsets, sign), header),
                )
            } else if last & Pair::Product as Unit != 0 {
                decode_pair(
                    header,
                    #[inline(always)]
                    |offsets, header| take(Self::Product(offsets), header),
                )
            } else if last & SCALED != 0 {
                let factor = FACTORS[(last >> FACTOR_SHIFT) as usize % FACTORS.len()];
                take(Self::Scaled(high_field(last, SCALED_BITS), factor), header)
            } else if last & GROUP == 0 {
                take(Self::Unary(high_field(last, FAR_BITS)), header)
            } else {
                // A group is much work anyway, and so the loop over operations stays compact.
                cold_path();
                take(Self::group(*header.sub(1), last >> TAG_BITS), header.sub(1))
            }
        }
    }

    #[inline(always)]
    fn group(count: u32, code: u32) -> Self {
        match code {
            FRESH => Self::Fresh { outputs: count },
            OPAQUE => Self::Opaque { outputs: count },
            STATEMENTS => Self::Statements,
            _ => Self::Block { inputs: count, outputs: code - STATEMENTS },
        }
    }

    /// The entry that `units` end with, and all that comes before its header.
    ///
    /// # Safety
    /// They must end with an entry.
    pub unsafe fn last_of(units: &[Unit]) -> (Self, &[Unit]) {
        let end = units.as_ptr_range().end;
        // SAFETY: passed on to the caller.
        unsafe { Self::decode(end, |entry, header| (entry, &units[..units.len() - end.offset_from_unsigned(header)])) }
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

/// Calls `take` with the offsets of an operation with two operands, and with the start of its header.
///
/// # Safety
/// `at` must be the last unit of such an entry.
#[inline(always)]
unsafe fn decode_pair<R>(at: *const Unit, take: impl FnOnce([isize; 2], *const Unit) -> R) -> R {
    // SAFETY: passed on to the caller. `Header::far` takes the forms in this order, so the later ones have no `PREVIOUS`.
    unsafe {
        let (last, far) = (*at, high_field(*at, FAR_BITS));
        if last & LONG == NEAR {
            let first = ((last >> TAG_BITS) % (1 << NEAR_BITS)) as isize - (1 << NEAR_BITS);
            take([first, high_field(last, NEAR_BITS)], at)
        } else if last & SECOND == 0 {
            take([far, PREVIOUS], at)
        } else if last & FIRST == 0 {
            assert_unchecked(far != PREVIOUS);
            take([PREVIOUS, far], at)
        } else {
            let first = *at.sub(1) as i32 as isize;
            assert_unchecked(first != PREVIOUS && far != PREVIOUS);
            take([first, far], at.sub(1))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decoded(header: Header) -> Entry {
        // SAFETY: only the header is read.
        let (entry, rest) = unsafe { Entry::last_of(header.units()) };
        assert!(rest.is_empty());
        entry
    }

    #[test]
    fn offsets_come_back_on_both_sides_of_every_limit() {
        let limits = [0, 1, NEAR_BITS, SCALED_BITS, FAR_BITS, 31, 32].map(|bits| -(1_i64 << bits));
        let offsets =
            || limits.into_iter().flat_map(|limit| [limit - 1, limit, limit + 1]).chain([1, i64::MAX, i64::MIN]);
        let within = |offset: i64, bits: u32| (-(1 << bits)..0).contains(&offset).then_some(offset as isize);
        for a in offsets() {
            assert_eq!(Header::unary(a).map(decoded), within(a, 28).map(Entry::Unary));
            for factor in FACTORS {
                let scaled = Header::scaled(a, Factor::new(factor).unwrap());
                assert_eq!(scaled.map(decoded), within(a, 26).map(|a| Entry::Scaled(a, factor)));
            }
            for b in offsets() {
                let both = within(a, 28).zip(within(b, 28)).map(<[isize; 2]>::from);
                for make in [Header::pair, Header::far] {
                    assert_eq!(make(Pair::Sum, a, b).map(decoded), both.map(|both| Entry::Sum(both, 1.0)));
                    assert_eq!(make(Pair::Difference, a, b).map(decoded), both.map(|both| Entry::Sum(both, -1.0)));
                    assert_eq!(make(Pair::Product, a, b).map(decoded), both.map(Entry::Product));
                }
            }
        }
    }

    #[test]
    fn no_other_number_is_a_factor() {
        for value in [0.0, 0.25, 8.0, 3.0, 1.0_f64.next_up(), 0.5_f64.next_down(), f64::INFINITY, f64::NAN] {
            assert!(Factor::new(value).is_none() && Factor::new(-value).is_none(), "{value}");
        }
    }
}
