//! Complex elementary functions whose derivatives are right on the axes and at zero exponents.
//!
//! The methods of [`Complex`] take shortcuts there, which give the right value and a wrong derivative. These functions
//! give the methods' values, bit for bit, with the complex derivative. On a branch cut it is the derivative on the
//! side that the value belongs to. The operators, `inv`, `powi` and `conj` take no shortcuts, and need no replacement.
//!
//! ```
//! use ampi_tape::Tape;
//! use ampi_tape::complex::{self, Complex};
//!
//! let tape = Tape::new();
//! let z = tape.input(&Complex::new(4.0, 0.0));
//! assert_eq!(tape.gradient(complex::sqrt(z).im)?.of(&z)?, Complex::new(0.0, 0.25));
//! # Ok::<(), ampi_tape::Error>(())
//! ```

use std::f64::consts::{LN_2, LN_10};

pub use num_complex::Complex;
use num_traits::Zero;

use crate::scalar::Scalar;
use crate::scalar::holomorphic::Holomorphic;
use crate::scalar::shape::values;

/// Each row names a method of `Complex<f64>`, and gives its derivative from the argument and the result.
macro_rules! functions {
    ($($(#[$doc:meta])* $visibility:vis fn $name:ident($z:pat, $w:pat) = $derivative:expr;)*) => {$(
        #[doc = concat!("As [`Complex::", stringify!($name), "`].")]
        $(#[$doc])*
        $visibility fn $name<T: Scalar>(z: Complex<T>) -> Complex<T> {
            #[derive(Clone, Copy)]
            struct Function;

            impl Holomorphic<1> for Function {
                fn value(self, [z]: [Complex<f64>; 1]) -> Complex<f64> {
                    z.$name()
                }

                fn derivatives<T: Scalar>(self, [$z]: [Complex<T>; 1], $w: Complex<T>) -> [Complex<T>; 1] {
                    [$derivative]
                }
            }

            Function.at([z])
        }
    )*};
}

functions! {
    /// It is `1 / z`, without squares that could overflow.
    fn finv(_, w) = -(w * w);
    pub fn sqrt(_, w) = finv(w + w);
    pub fn cbrt(_, w) = finv(w * w * T::constant(3.0));
    pub fn exp(_, w) = w;
    pub fn exp2(_, w) = w * T::constant(LN_2);
    pub fn ln(z, _) = finv(z);
    pub fn log2(z, _) = finv(z) / T::constant(LN_2);
    pub fn log10(z, _) = finv(z) / T::constant(LN_10);
    pub fn sin(z, _) = cos(z);
    pub fn cos(z, _) = -sin(z);
    pub fn tan(z, _) = square(finv(cos(z)));
    pub fn asin(z, w) = finv(on_branch(z, root_of_one_minus_square(z), values(&w).cos()));
    pub fn acos(z, w) = -finv(on_branch(z, root_of_one_minus_square(z), values(&w).sin()));
    pub fn atan(z, _) = square(finv(root_of_one_minus_square(times_i(z))));
    pub fn sinh(z, _) = cosh(z);
    pub fn cosh(z, _) = sinh(z);
    pub fn tanh(z, _) = square(finv(cosh(z)));
    pub fn asinh(z, w) = finv(on_branch(z, root_of_one_minus_square(times_i(z)), values(&w).cosh()));
    pub fn acosh(z, w) = finv(on_branch(z, times_i(root_of_one_minus_square(z)) * z.im.signum(), values(&w).sinh()));
    pub fn atanh(z, _) = square(finv(root_of_one_minus_square(z)));
}

/// The magnitude, as [`Complex::norm`]. Its derivative at 0 is 0.
#[doc(alias = "norm")]
pub fn abs<T: Scalar>(z: Complex<T>) -> T {
    z.re.hypot(z.im)
}

/// The angle, as [`Complex::arg`]. Its derivative at 0 is 0.
pub fn arg<T: Scalar>(z: Complex<T>) -> T {
    z.im.atan2(z.re)
}

/// As [`Complex::powf`].
pub fn powf<T: Scalar>(base: Complex<T>, exponent: T) -> Complex<T> {
    Power::RealExponent.at([base, Complex::new(exponent, T::zero())])
}

/// As [`Complex::powc`].
pub fn powc<T: Scalar>(base: Complex<T>, exponent: Complex<T>) -> Complex<T> {
    Power::ComplexExponent.at([base, exponent])
}

/// The two have the same derivatives, but their values round differently.
#[derive(Clone, Copy)]
enum Power {
    RealExponent,
    ComplexExponent,
}

impl Holomorphic<2> for Power {
    fn value(self, [base, exponent]: [Complex<f64>; 2]) -> Complex<f64> {
        match self {
            Self::RealExponent => base.powf(exponent.re),
            Self::ComplexExponent => base.powc(exponent),
        }
    }

    fn derivatives<T: Scalar>(self, [base, exponent]: [Complex<T>; 2], power: Complex<T>) -> [Complex<T>; 2] {
        [times(exponent, self.at([base, exponent - T::one()])), times(power, ln(base))]
    }
}

/// A product in which zero times anything is zero, as the derivatives of a power of 0 need.
fn times<T: Scalar>(a: Complex<T>, b: Complex<T>) -> Complex<T> {
    let product = a * b;
    if values(&product).is_nan() && (a.is_zero() || b.is_zero()) { Complex::zero() } else { product }
}

fn square<T: Scalar>(z: Complex<T>) -> Complex<T> {
    z * z
}

fn times_i<T: Scalar>(z: Complex<T>) -> Complex<T> {
    Complex::new(-z.im, z.re)
}

/// `1 - z²` cancels near ±1 and overflows early, while the derivative of the factored form cancels near 0.
fn root_of_one_minus_square<T: Scalar>(z: Complex<T>) -> Complex<T> {
    if values(&z).norm_sqr() < 0.25 { sqrt(-square(z) + T::one()) } else { sqrt(-z + T::one()) * sqrt(z + T::one()) }
}

/// `root` or `-root`, whichever points the way of `estimate`, if `z` lies on an axis.
///
/// The branch cuts lie there, and num-complex does not always take the side that the sign of a zero names. The
/// derivative of the inverse function at the value, such as cos(asin z), has the right sign but less accuracy.
fn on_branch<T: Scalar>(z: Complex<T>, root: Complex<T>, estimate: Complex<f64>) -> Complex<T> {
    let is_opposite = (values(&root) * estimate.conj()).re < 0.0;
    if is_opposite && (z.re.is_zero() || z.im.is_zero()) { -root } else { root }
}
