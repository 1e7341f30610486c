//! Forward mode.

#![allow(unsafe_code)]

use bytemuck::{Pod, Zeroable};

use super::chain::Chain;
use super::{Private, Value};
use crate::engine::partial::Partial;

/// A number with `N` tangents: its derivatives in `N` directions, carried forward through every operation.
///
/// Comparisons look at the value alone. In memory, the tangents follow the value.
///
/// ```
/// use ampi_tape::Dual;
///
/// let x = Dual::new(3.0, [1.0, 0.0]);
/// let y = Dual::new(4.0, [0.0, 1.0]);
/// assert_eq!(x.hypot(y).tangents(), [0.6, 0.8]);
/// ```
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Dual<V: Value = f64, const N: usize = 1> {
    pub(super) primal: V,
    tangents: [V; N],
}

// SAFETY: a `Dual` is `N + 1` values of one `Pod` type side by side, so it has no padding and no invalid bit pattern.
unsafe impl<V: Value, const N: usize> Zeroable for Dual<V, N> {}
// SAFETY: as above.
unsafe impl<V: Value, const N: usize> Pod for Dual<V, N> {}

impl<V: Value, const N: usize> Dual<V, N> {
    /// A number with the given tangents.
    #[inline]
    pub const fn new(primal: V, tangents: [V; N]) -> Self {
        Self { primal, tangents }
    }

    /// A number whose tangents are zero.
    #[inline]
    pub fn passive(primal: V) -> Self {
        Self::new(primal, [V::zero(); N])
    }

    /// The derivatives, one for each direction.
    #[inline]
    pub fn tangents(self) -> [V; N] {
        self.tangents
    }

    /// A plain loop, since a build without link-time optimization may leave `array::from_fn` a call for each tangent.
    #[inline(always)]
    fn changed(mut self, primal: V, change: impl Fn(V, usize) -> V) -> Self {
        for k in 0..N {
            self.tangents[k] = change(self.tangents[k], k);
        }
        Self { primal, ..self }
    }
}

impl<V: Value> Dual<V> {
    /// The number to differentiate by: its tangent is 1.
    #[inline]
    pub fn variable(primal: V) -> Self {
        Self::new(primal, [V::one()])
    }

    /// The derivative.
    #[inline]
    pub fn tangent(self) -> V {
        self.tangents[0]
    }
}

impl<V: Value, const N: usize> Chain<V> for Dual<V, N> {
    #[inline(always)]
    fn is_surely_constant(self) -> bool {
        false
    }

    #[inline(always)]
    fn note_conversion(self) {}

    #[inline(always)]
    fn note_tie(self, _: Self) {}

    #[inline(always)]
    fn scaled(self, result: V, factor: f64) -> Self {
        if factor.is_normal() {
            self.changed(
                result,
                #[inline(always)]
                |tangent, _| tangent * factor,
            )
        } else {
            self.unary(result, V::constant(factor))
        }
    }

    #[inline(always)]
    fn unary(self, result: V, partial: V) -> Self {
        Self::new(result, partial.chain_products(self.tangents, Private))
    }

    #[inline(always)]
    fn binary(self, other: Self, result: V, partials: [V; 2]) -> Self {
        self.unary(result, partials[0]).added(other.unary(result, partials[1]), result)
    }

    #[inline(always)]
    fn added(self, other: Self, result: V) -> Self {
        self.changed(
            result,
            #[inline(always)]
            |tangent, k| tangent + other.tangents[k],
        )
    }

    #[inline(always)]
    fn subtracted(self, other: Self, result: V) -> Self {
        self.changed(
            result,
            #[inline(always)]
            |tangent, k| tangent - other.tangents[k],
        )
    }

    #[inline]
    fn nary<const M: usize>(operands: [Self; M], result: V, partials: [V; M]) -> Self {
        (0..M).fold(Self::passive(result), |sum, i| sum.added(operands[i].unary(result, partials[i]), result))
    }
}

impl<V: Value, const N: usize> Value for Dual<V, N> {}

impl<V: Value, const N: usize> Partial for Dual<V, N> {
    #[inline(always)]
    fn chain_product(self, other: Self, _: Private) -> Self {
        self.binary(other, self.primal.chain_product(other.primal, Private), [other.primal, self.primal])
    }
}
