//! [`Dual`] and [`Real`] as nalgebra's `RealField`.

use num_traits::{Float, FloatConst, One, ToPrimitive, Zero};
use simba::scalar::{ComplexField, Field, RealField, SubsetOf};
use simba::simd::{PrimitiveSimdValue, SimdValue};

use crate::scalar::{Dual, Real, Value};

/// Methods that are `Float`'s or `FloatConst`'s, under the names on the left.
macro_rules! forward {
    (unary $($name:ident)*) => {
        forward!(renamed (): $($name = $name),*);
    };
    (renamed $arguments:tt: $($name:ident = $float:ident),*) => {
        $(forward!(@one $name $float $arguments);)*
    };
    (@one $name:ident $float:ident ($($argument:ident),*)) => {
        #[inline]
        fn $name(self, $($argument: Self),*) -> Self {
            Float::$float(self, $($argument),*)
        }
    };
    (constants $($name:ident = $constant:ident),*) => {$(
        #[inline]
        fn $name() -> Self {
            <Self as FloatConst>::$constant()
        }
    )*};
    (queries $($name:ident)*) => {$(
        #[inline]
        fn $name(&self) -> bool {
            Float::$name(*self)
        }
    )*};
}

macro_rules! subset {
    ([$($generics:tt)*] $subset:ty, $number:ty, $from_superset:expr) => {
        impl<$($generics)*> SubsetOf<$number> for $subset {
            fn to_superset(&self) -> $number {
                <$number as num_traits::NumCast>::from(*self).expect("a float converts to a scalar")
            }

            fn from_superset_unchecked(number: &$number) -> Self {
                $from_superset(number).expect("a scalar converts to a float")
            }

            fn is_in_subset(_: &$number) -> bool {
                true
            }
        }
    };
}

macro_rules! field {
    ([$($generics:tt)*] $number:ty) => {
        subset!([$($generics)*] f32, $number, ToPrimitive::to_f32);
        subset!([$($generics)*] f64, $number, ToPrimitive::to_f64);
        subset!([$($generics)*] $number, $number, |number: &$number| Some(*number));

        impl<$($generics)*> Field for $number {}
        impl<$($generics)*> PrimitiveSimdValue for $number {}

        #[allow(unsafe_code, reason = "the trait declares two methods unsafe; these need nothing of their callers")]
        impl<$($generics)*> SimdValue for $number {
            const LANES: usize = 1;
            type Element = Self;
            type SimdBool = bool;

            fn splat(element: Self) -> Self {
                element
            }

            fn extract(&self, _: usize) -> Self {
                *self
            }

            unsafe fn extract_unchecked(&self, _: usize) -> Self {
                *self
            }

            fn replace(&mut self, _: usize, element: Self) {
                *self = element;
            }

            unsafe fn replace_unchecked(&mut self, _: usize, element: Self) {
                *self = element;
            }

            fn select(self, condition: bool, other: Self) -> Self {
                if condition { self } else { other }
            }
        }

        impl<$($generics)*> ComplexField for $number {
            type RealField = Self;

            forward!(unary
                floor ceil round trunc fract signum abs recip sqrt cbrt exp exp2 exp_m1 ln log2 log10 ln_1p
                sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh
            );
            forward!(renamed (): modulus = abs, norm1 = abs);
            forward!(renamed (other): hypot = hypot, log = log, powf = powf, powc = powf);
            forward!(renamed (factor, term): mul_add = mul_add);
            forward!(queries is_finite);

            fn from_real(real: Self) -> Self {
                real
            }

            fn real(self) -> Self {
                self
            }

            fn imaginary(self) -> Self {
                Self::zero()
            }

            fn conjugate(self) -> Self {
                self
            }

            fn modulus_squared(self) -> Self {
                self * self
            }

            fn argument(self) -> Self {
                if self >= 0.0 { Self::zero() } else { Self::PI() }
            }

            /// The magnitude and the sign, whose product must have the derivative of `self`. `abs` would lose it at zero.
            fn to_exp(self) -> (Self, Self) {
                if self >= 0.0 { (self, Self::one()) } else { (-self, -Self::one()) }
            }

            fn scale(self, factor: Self) -> Self {
                self * factor
            }

            fn unscale(self, factor: Self) -> Self {
                self / factor
            }

            fn sin_cos(self) -> (Self, Self) {
                Float::sin_cos(self)
            }

            fn powi(self, n: i32) -> Self {
                Float::powi(self, n)
            }

            fn try_sqrt(self) -> Option<Self> {
                (self >= 0.0).then(|| Float::sqrt(self))
            }
        }

        impl<$($generics)*> RealField for $number {
            forward!(queries is_sign_positive is_sign_negative);
            forward!(renamed (other): copysign = copysign, max = max, min = min, atan2 = atan2);
            forward!(renamed (low, high): clamp = clamp);
            forward!(constants
                pi = PI, two_pi = TAU, frac_pi_2 = FRAC_PI_2, frac_pi_3 = FRAC_PI_3, frac_pi_4 = FRAC_PI_4,
                frac_pi_6 = FRAC_PI_6, frac_pi_8 = FRAC_PI_8, frac_1_pi = FRAC_1_PI, frac_2_pi = FRAC_2_PI,
                frac_2_sqrt_pi = FRAC_2_SQRT_PI, e = E, log2_e = LOG2_E, log10_e = LOG10_E, ln_2 = LN_2, ln_10 = LN_10
            );

            fn min_value() -> Option<Self> {
                Some(Float::min_value())
            }

            fn max_value() -> Option<Self> {
                Some(Float::max_value())
            }
        }
    };
}

field!([V: Value, const N: usize] Dual<V, N>);
field!([V: Value] Real<V>);
