//! Reverse mode.

use std::fmt;

use bytemuck::{Pod, Zeroable};

use super::Value;
use super::chain::Chain;
use crate::engine::{CONSTANT, Id, record, stack};

/// A number whose operations are recorded on the thread's innermost [`Tape`](crate::Tape).
///
/// Comparisons look at the value alone. `Real<Dual>` gives second derivatives.
///
/// In memory it is the value, and then 8 bytes that name the variable in the whole job. A copy of these bytes keeps the
/// derivative on any rank of the recording, however it got there. Any bytes are safe to compute with, so it is a
/// [`bytemuck::Pod`].
///
/// ```
/// use ampi_tape::Tape;
///
/// let tape = Tape::new();
/// let x = tape.input(&3.0);
/// let y = x * x + 2.0 * x;
/// assert_eq!(y.value(), 15.0);
/// assert_eq!(tape.gradient(y)?.of(&x)?, 8.0);
/// # Ok::<(), ampi_tape::Error>(())
/// ```
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Real<V: Value = f64> {
    pub(crate) primal: V,
    pub(crate) id: Id,
}

// SAFETY: a `Value` is made of `f64`s and the identifier is a `u64`, so there is no padding. The tape checks every
// identifier before it uses one, so no bit pattern is invalid.
#[allow(unsafe_code)]
unsafe impl<V: Value> Zeroable for Real<V> {}
// SAFETY: as above.
#[allow(unsafe_code)]
unsafe impl<V: Value> Pod for Real<V> {}

impl Real {
    /// The constant 0, such as to fill a buffer with. Unlike `Real::default()`, it needs no type annotation.
    pub const ZERO: Self = Self::passive(0.0);

    /// The value and the name of its variable, as they lie in memory.
    #[inline]
    pub fn to_bytes(self) -> [u8; 16] {
        bytemuck::cast(self)
    }

    /// The inverse of [`to_bytes`](Self::to_bytes), on any rank. If the bytes name no live variable, it is a constant.
    #[inline]
    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        bytemuck::cast(bytes)
    }
}

impl<V: Value> Real<V> {
    /// A number that no tape knows, so that its adjoint goes nowhere.
    #[inline]
    pub const fn passive(primal: V) -> Self {
        Self { primal, id: CONSTANT }
    }

    /// Whether the number is a variable of an open recording, so that derivatives flow through it.
    ///
    /// Only its owner knows that of another rank's value, which counts as active until a sweep finds out.
    pub fn is_active(self) -> bool {
        stack::is_live(self.id)
    }
}

impl<V: Value> fmt::Debug for Real<V> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Real").field(&self.primal).finish()
    }
}

impl<V: Value> Chain<V> for Real<V> {
    #[inline(always)]
    fn is_surely_constant(self) -> bool {
        self.id == CONSTANT
    }

    #[inline]
    fn note_conversion(self) {
        if self.id != CONSTANT {
            stack::note_conversion(self.id, self.value());
        }
    }

    /// Two constants have no derivative to lose, and neither has a variable that is compared with itself.
    #[inline(always)]
    fn note_tie(self, other: Self) {
        std::hint::cold_path();
        // Seen through, this test would be merged with the caller's, and so be made for every comparison.
        if std::hint::black_box(self.id) != other.id {
            record::tie(self.id, other.id, std::panic::Location::caller());
        }
    }

    #[inline(always)]
    fn scaled(self, primal: V, factor: f64) -> Self {
        Self { primal, id: record::scaled::<V>(self.id, factor) }
    }

    #[inline(always)]
    fn unary(self, primal: V, partial: V) -> Self {
        Self { primal, id: record::unary(self.id, partial) }
    }

    #[inline(always)]
    fn binary(self, other: Self, primal: V, [first, second]: [V; 2]) -> Self {
        Self { primal, id: record::binary(self.id, other.id, first, second) }
    }

    #[inline(always)]
    fn added(self, other: Self, primal: V) -> Self {
        Self { primal, id: record::sum::<V, false>(self.id, other.id) }
    }

    #[inline(always)]
    fn subtracted(self, other: Self, primal: V) -> Self {
        Self { primal, id: record::sum::<V, true>(self.id, other.id) }
    }

    #[inline]
    fn nary<const M: usize>(operands: [Self; M], primal: V, partials: [V; M]) -> Self {
        Self { primal, id: record::block(&operands.map(|x| x.id), 1, &partials).unwrap_or(CONSTANT) }
    }
}
