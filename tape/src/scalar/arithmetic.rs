//! The branch-free bound of kernels and of elementary derivatives.

use std::ops::{Add, AddAssign, BitAnd, BitOr, Div, DivAssign, Mul, MulAssign, Neg, Not, Sub, SubAssign};

use num_traits::Float;

use super::function_names::{with_binary_functions, with_step_functions, with_unary_functions};
use super::{Elementary, Private, Scalar, sealed};

macro_rules! declare {
    ($arguments:tt $($name:ident)*) => {$(
        #[doc = concat!("As [`f64::", stringify!($name), "`].")]
        fn $name $arguments -> Self;
    )*};
}

/// Arithmetic without branches, which can run on several numbers at once. Every [`Scalar`] has it.
///
/// A comparison gives a mask, and [`select`](Self::select) takes the place of `if`.
///
/// ```
/// use ampi_tape::Arithmetic;
///
/// fn upwind<A: Arithmetic>(speed: A, left: A, right: A) -> A {
///     speed * A::select(speed.greater_equal(A::constant(0.0)), left, right)
/// }
///
/// assert_eq!(upwind(-2.0, 1.0, 3.0), -6.0);
/// ```
pub trait Arithmetic:
    sealed::Arithmetic
    + Copy
    + Neg<Output = Self>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Add<f64, Output = Self>
    + Sub<f64, Output = Self>
    + Mul<f64, Output = Self>
    + Div<f64, Output = Self>
    + AddAssign
    + SubAssign
    + MulAssign
    + DivAssign
    + AddAssign<f64>
    + SubAssign<f64>
    + MulAssign<f64>
    + DivAssign<f64>
{
    /// The result of a comparison: `bool` for a scalar. Masks combine with `&`, `|` and `!`.
    type Mask: Copy + BitAnd<Output = Self::Mask> + BitOr<Output = Self::Mask> + Not<Output = Self::Mask>;

    /// A number with no derivative.
    fn constant(value: f64) -> Self;

    /// `self < other`.
    fn less(self, other: Self) -> Self::Mask;

    /// `self <= other`.
    fn less_equal(self, other: Self) -> Self::Mask;

    /// `self == other`.
    fn equal(self, other: Self) -> Self::Mask;

    /// `self > other`.
    #[inline(always)]
    #[track_caller]
    fn greater(self, other: Self) -> Self::Mask {
        other.less(self)
    }

    /// `self >= other`.
    #[inline(always)]
    #[track_caller]
    fn greater_equal(self, other: Self) -> Self::Mask {
        other.less_equal(self)
    }

    /// One of two numbers. Nothing of the other, not even a NaN, reaches the value or the derivative.
    fn select(mask: Self::Mask, if_true: Self, if_false: Self) -> Self;

    /// Constants that depend on where `x` lies, such as the coefficients of a table's cell. They have no derivative.
    fn look_up<const N: usize, const M: usize>(x: [Self; N], table: impl Fn([f64; N]) -> [f64; M]) -> [Self; M];

    /// What [`Elementary::at`] calls.
    #[doc(hidden)]
    fn elementary<const N: usize>(function: &impl Elementary<N>, x: [Self; N], _: Private) -> Self;

    /// As [`f64::powi`].
    fn powi(self, n: i32) -> Self;

    declare!((self, other: Self) min max);
    with_unary_functions!(declare, (self));
    with_step_functions!(declare, (self));
    with_binary_functions!(declare, (self, other: Self));
}

macro_rules! unary {
    ($($name:ident)*) => {$(
        #[inline(always)]
        fn $name(self) -> Self {
            Float::$name(self)
        }
    )*};
}

macro_rules! binary {
    ($($name:ident)*) => {$(
        #[inline(always)]
        fn $name(self, other: Self) -> Self {
            Float::$name(self, other)
        }
    )*};
}

impl<T: Scalar> sealed::Arithmetic for T {}

impl<T: Scalar> Arithmetic for T {
    type Mask = bool;

    #[inline(always)]
    fn constant(value: f64) -> Self {
        <T as Scalar>::constant(value)
    }

    #[inline(always)]
    #[track_caller]
    fn less(self, other: Self) -> bool {
        self < other
    }

    #[inline(always)]
    #[track_caller]
    fn less_equal(self, other: Self) -> bool {
        self <= other
    }

    #[inline(always)]
    #[track_caller]
    fn equal(self, other: Self) -> bool {
        self == other
    }

    #[inline(always)]
    fn select(mask: bool, if_true: Self, if_false: Self) -> Self {
        if mask { if_true } else { if_false }
    }

    #[inline]
    fn look_up<const N: usize, const M: usize>(x: [Self; N], table: impl Fn([f64; N]) -> [f64; M]) -> [Self; M] {
        table(x.map(T::value)).map(<T as Scalar>::constant)
    }

    #[inline]
    fn elementary<const N: usize>(function: &impl Elementary<N>, x: [Self; N], private: Private) -> Self {
        T::apply_elementary(function, x, private)
    }

    #[inline(always)]
    fn powi(self, n: i32) -> Self {
        Float::powi(self, n)
    }

    binary!(min max);
    with_unary_functions!(unary);
    with_step_functions!(unary);
    with_binary_functions!(binary);
}
