//! Complex functions that are given by their value and their complex derivatives.

use num_complex::Complex;

use super::{Private, Scalar};

/// What [`Elementary`](super::Elementary) is for real functions.
pub trait Holomorphic<const N: usize>: Copy {
    fn value(self, z: [Complex<f64>; N]) -> Complex<f64>;

    /// The derivative by each argument, where the function has `value`. Higher ones come from differentiating this.
    fn derivatives<T: Scalar>(self, z: [Complex<T>; N], value: Complex<T>) -> [Complex<T>; N];

    #[inline]
    fn at<T: Scalar>(self, z: [Complex<T>; N]) -> Complex<T> {
        T::apply_holomorphic(self, z, Private)
    }
}
