//! The number types, and the bounds that code generic over them uses.

mod arithmetic;
mod chain;
mod dual;
mod elementary;
mod float;
mod operators;
mod parts;
mod real;
pub(crate) mod rules;

use std::fmt::{Debug, Display, LowerExp, UpperExp};
use std::iter::{Product, Sum};
use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Rem, RemAssign, Sub, SubAssign};

use bytemuck::Pod;
use num_traits::{Float, FloatConst, FromPrimitive, NumAssignOps};

pub use arithmetic::Arithmetic;
pub use dual::Dual;
pub use elementary::Elementary;
pub(crate) use parts::Parts;
pub use real::Real;

use crate::{Data, Number, Shape};
pub(crate) use sealed::Private;

pub(crate) mod sealed {
    use super::Elementary;

    /// An argument that users cannot name, which keeps them from calling a private supertrait's methods.
    #[derive(Clone, Copy)]
    pub struct Private;

    pub trait Scalar: Sized {
        fn apply_elementary<const N: usize>(function: &impl Elementary<N>, x: [Self; N], _: Private) -> Self;
    }

    pub trait Value: Copy {
        /// The product in the chain rule, where zero times anything is zero.
        fn chain_product(self, other: Self, _: Private) -> Self;

        /// The chain products with several others.
        #[inline(always)]
        fn chain_products<const N: usize>(self, others: [Self; N], _: Private) -> [Self; N] {
            std::array::from_fn(|k| others[k].chain_product(self, Private))
        }
    }

    pub trait Arithmetic {}
}

/// The bound of a program that runs on `f64`, [`Dual`] and [`Real`] alike.
///
/// Constants go on the right of an operator, or through [`constant`](Self::constant).
///
/// ```
/// use ampi_tape::{Dual, Scalar};
///
/// fn energy<T: Scalar>(speed: T) -> T {
///     speed.powi(2) * 0.5
/// }
///
/// assert_eq!(energy(3.0), 4.5);
/// assert_eq!(energy(Dual::variable(3.0)).tangent(), 3.0);
/// ```
pub trait Scalar:
    sealed::Scalar
    + Parts
    + Float
    + FloatConst
    + FromPrimitive
    + Number
    + Data<Item = Self>
    + Shape<Scalar = Self, With<Self> = Self, With<f64> = f64>
    + Sum
    + Product
    + for<'a> Sum<&'a Self>
    + for<'a> Product<&'a Self>
    + NumAssignOps
    + Add<f64, Output = Self>
    + Sub<f64, Output = Self>
    + Mul<f64, Output = Self>
    + Div<f64, Output = Self>
    + Rem<f64, Output = Self>
    + AddAssign<f64>
    + SubAssign<f64>
    + MulAssign<f64>
    + DivAssign<f64>
    + RemAssign<f64>
    + PartialOrd<f64>
    + Default
    + Debug
    + Display
    + LowerExp
    + UpperExp
{
    /// A number with no derivative.
    fn constant(value: f64) -> Self;

    /// The plain number, without its derivatives.
    fn value(self) -> f64;
}

/// A scalar that needs no tape: `f64` or a [`Dual`]. It is what a [`Real`] or a [`Dual`] computes with.
pub trait Value: sealed::Value + Scalar + Shape<With<Real<Self>> = Real<Self>> + Pod {}

/// The number of `f64` words in a `V`. The first is the plain value.
pub(crate) const fn words<V: Value>() -> usize {
    size_of::<V>() / size_of::<f64>()
}

impl Scalar for f64 {
    #[inline]
    fn constant(value: f64) -> Self {
        value
    }

    #[inline]
    fn value(self) -> f64 {
        self
    }
}

impl sealed::Scalar for f64 {
    #[inline]
    fn apply_elementary<const N: usize>(function: &impl Elementary<N>, x: [Self; N], _: Private) -> Self {
        function.value(x)
    }
}

impl Value for f64 {}

impl sealed::Value for f64 {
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
