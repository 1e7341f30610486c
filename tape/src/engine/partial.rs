//! The numbers that a tape stores: partial derivatives and adjoints.

use std::iter::Sum;
use std::ops::{Add, AddAssign, Mul, Neg};

use bytemuck::Pod;

/// An argument that users cannot name, which keeps them from calling a private supertrait's methods.
#[derive(Clone, Copy)]
pub struct Private;

/// A partial derivative or an adjoint: an `f64`, followed by its tangents if the tape is of second order.
pub trait Partial:
    Pod + Add<Output = Self> + AddAssign + Mul<Output = Self> + Mul<f64, Output = Self> + Neg<Output = Self> + Sum
{
    /// The product in the chain rule, where zero times anything is zero.
    fn chain_product(self, other: Self, _: Private) -> Self;

    /// The chain products with several others.
    #[inline(always)]
    fn chain_products<const N: usize>(self, others: [Self; N], _: Private) -> [Self; N] {
        std::array::from_fn(|k| others[k].chain_product(self, Private))
    }
}

/// The number of `f64` words in a `V`. The first is the plain value.
pub const fn words<V: Partial>() -> usize {
    size_of::<V>() / size_of::<f64>()
}

/// `value`, with zero tangents.
#[inline(always)]
pub fn plain<V: Partial>(value: f64) -> V {
    let mut partial = V::zeroed();
    bytemuck::cast_slice_mut(std::slice::from_mut(&mut partial))[0] = value;
    partial
}

/// The value of `partial`, if all its tangents are zero.
#[inline(always)]
pub fn as_plain<V: Partial>(partial: V) -> Option<f64> {
    let (&value, tangents) = bytemuck::cast_slice::<V, f64>(std::slice::from_ref(&partial)).split_first()?;
    tangents.iter().all(|&tangent| tangent == 0.0).then_some(value)
}

impl Partial for f64 {
    #[inline(always)]
    fn chain_product(self, other: Self, _: Private) -> Self {
        let product = self * other;
        if product.is_nan() {
            std::hint::cold_path();
            if self == 0.0 || other == 0.0 {
                return 0.0;
            }
        }
        product
    }

    /// One comparison looks for a NaN in both.
    #[inline(always)]
    fn chain_products<const N: usize>(self, others: [Self; N], _: Private) -> [Self; N] {
        let (mut products, mut has_nan) = (others, false);
        for product in &mut products {
            *product *= self;
            has_nan |= product.is_nan();
        }
        if has_nan {
            std::hint::cold_path();
            for (product, other) in products.iter_mut().zip(others) {
                *product = if self == 0.0 || other == 0.0 { 0.0 } else { *product };
            }
        }
        products
    }
}
