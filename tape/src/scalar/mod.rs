//! The number types, and the bounds that code generic over them uses.
//!
//! Every [`Scalar`] is also a [`Shape`], [`Data`] and a [`Structure`], and those traits speak of scalars in turn. So they
//! are all defined here. Their implementations for containers are one layer up, in `containers/`.

mod arithmetic;
mod chain;
pub(crate) mod data;
mod dual;
mod elementary;
mod float;
pub(crate) mod function_names;
pub(crate) mod holomorphic;
pub(crate) mod numbers;
mod operator_macro;
mod operators;
mod parts;
mod polygamma;
mod real;
pub(crate) mod rules;
pub(crate) mod shape;
pub(crate) mod structure;
pub(crate) mod terms;

use std::fmt::{Debug, Display, LowerExp, UpperExp};
use std::iter::{Product, Sum};
use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Rem, RemAssign, Sub, SubAssign};

use bytemuck::Pod;
use num_complex::Complex;
use num_traits::{Float, FloatConst, FromPrimitive, NumAssignOps};

pub use arithmetic::Arithmetic;
pub use dual::Dual;
pub use elementary::Elementary;
pub(crate) use parts::Parts;
pub use real::Real;

pub use data::{Data, DataMut, Element, Number};
pub use numbers::Numbers;
pub(crate) use operator_macro::operator;
pub use shape::Shape;
pub use structure::Structure;

use self::holomorphic::Holomorphic;
use crate::engine::partial::Partial;
pub(crate) use crate::engine::partial::{Private, words};

pub(crate) mod sealed {
    use num_complex::Complex;

    use super::holomorphic::Holomorphic;
    use super::terms::Term;
    use super::{Elementary, Private};

    pub trait Scalar: Sized {
        fn apply_elementary<const N: usize>(function: &impl Elementary<N>, x: [Self; N], _: Private) -> Self;

        fn apply_holomorphic<const N: usize>(
            function: impl Holomorphic<N>,
            z: [Complex<Self>; N],
            _: Private,
        ) -> Complex<Self>;
    }

    pub trait Arithmetic: Sized {
        /// A loop's adjoint program overrides this, to have the term as one instruction.
        #[inline(always)]
        fn apply_term(term: Term, operands: [Self; 3], _: Private) -> Self
        where
            Self: super::Arithmetic,
        {
            term.at(operands)
        }
    }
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
pub trait Value: Partial + Scalar + Shape<With<Real<Self>> = Real<Self>> + Pod {}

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

    #[inline]
    fn apply_holomorphic<const N: usize>(
        function: impl Holomorphic<N>,
        z: [Complex<Self>; N],
        _: Private,
    ) -> Complex<Self> {
        function.value(z)
    }
}

impl Value for f64 {}
