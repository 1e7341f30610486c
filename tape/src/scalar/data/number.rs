//! The elements that the arithmetic reductions work on.

use std::ops::{Add, Mul};

use super::Element;
use crate::scalar::{Dual, Real, Value};
use num_traits::Float;

/// What can be summed, multiplied and compared across ranks: integers, `f32`, scalars, and arrays of these, by entry.
///
/// Complex numbers can be summed and multiplied, but not compared.
pub trait Number: Element + Sealed {
    #[doc(hidden)]
    const IS_COMPLEX: bool = false;

    /// Integers wrap. A tie goes to `left`, and a NaN loses.
    #[doc(hidden)]
    fn fold_pair(fold: Fold, left: Self, right: Self) -> Self;

    #[doc(hidden)]
    fn has_nan(this: &Self) -> bool;
}

pub trait Sealed {}

/// The ways to combine two [`Number`]s.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Fold {
    Sum,
    Product,
    Min,
    Max,
}

macro_rules! numbers {
    ($([$($generics:tt)*] $number:ty),* => $add:path, $multiply:path, |$this:ident| $has_nan:expr) => {$(
        impl<$($generics)*> Sealed for $number {}

        impl<$($generics)*> Number for $number {
            #[inline]
            fn fold_pair(fold: Fold, left: Self, right: Self) -> Self {
                match fold {
                    Fold::Sum => $add(left, right),
                    Fold::Product => $multiply(left, right),
                    Fold::Min if right < left => right,
                    Fold::Max if right > left => right,
                    Fold::Min | Fold::Max => if Self::has_nan(&left) { right } else { left },
                }
            }

            #[inline]
            fn has_nan($this: &Self) -> bool {
                $has_nan
            }
        }
    )*};
}

numbers!([] i8, [] i16, [] i32, [] i64, [] isize => Self::wrapping_add, Self::wrapping_mul, |_this| false);
numbers!([] u8, [] u16, [] u32, [] u64, [] usize => Self::wrapping_add, Self::wrapping_mul, |_this| false);
numbers!([] f32, [] f64 => Add::add, Mul::mul, |this| this.is_nan());
numbers!([V: Value] Real<V>, [V: Value, const N: usize] Dual<V, N> => Add::add, Mul::mul, |this| Float::is_nan(*this));

impl<E: Number, const N: usize> Sealed for [E; N] {}

impl<E: Number, const N: usize> Number for [E; N] {
    const IS_COMPLEX: bool = E::IS_COMPLEX;

    #[inline]
    fn fold_pair(fold: Fold, left: Self, right: Self) -> Self {
        std::array::from_fn(|index| E::fold_pair(fold, left[index], right[index]))
    }

    #[inline]
    fn has_nan(this: &Self) -> bool {
        this.iter().any(E::has_nan)
    }
}
