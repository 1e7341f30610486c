//! The elementary functions, and the traits of `num_traits` and `approx`, alike for [`Dual`] and [`Real`].

use std::num::FpCategory;

use approx::{AbsDiffEq, RelativeEq, UlpsEq};
use num_complex::Complex;
use num_traits::{Float, FloatConst, FromPrimitive, Inv, MulAdd, Num, NumCast, One, Signed, ToPrimitive, Zero};

use super::chain::Chain;
use super::function_names::{with_binary_functions, with_step_functions, with_unary_functions};
use super::holomorphic::Holomorphic;
use super::rules;
use super::{Dual, Elementary, Private, Real, Scalar, Value, sealed};

macro_rules! unary {
    ($($name:ident)*) => {$(
        #[doc = concat!("As [`f64::", stringify!($name), "`].")]
        #[inline]
        pub fn $name(self) -> Self {
            let result = self.primal.$name();
            if self.is_surely_constant() { Self::passive(result) } else { self.unary(result, rules::$name(self.primal, result)) }
        }
    )*};
}

macro_rules! binary {
    ($($name:ident)*) => {$(
        #[doc = concat!("As [`f64::", stringify!($name), "`].")]
        #[inline]
        pub fn $name(self, other: impl Into<Self>) -> Self {
            let other = other.into();
            let result = self.primal.$name(other.primal);
            if self.is_surely_constant() && other.is_surely_constant() {
                Self::passive(result)
            } else if self.is_surely_constant() {
                other.unary(result, rules::$name(self.primal, other.primal, result)[1])
            } else if other.is_surely_constant() {
                self.unary(result, rules::$name(self.primal, other.primal, result)[0])
            } else {
                self.binary(other, result, rules::$name(self.primal, other.primal, result))
            }
        }
    )*};
}

macro_rules! step {
    ($($name:ident)*) => {$(
        #[doc = concat!("As [`f64::", stringify!($name), "`]. The result is a constant.")]
        #[inline]
        pub fn $name(self) -> Self {
            Self::constant(self.value().$name())
        }
    )*};
}

macro_rules! extremum {
    ($($name:ident $is_second:ident),*) => {$(
        #[doc = concat!("As [`f64::", stringify!($name), "`]. In a tie the derivative is that of `self`.")]
        #[inline]
        #[track_caller]
        pub fn $name(self, other: impl Into<Self>) -> Self {
            let other = other.into();
            let (first, second) = self.compared(other);
            let winner = if rules::$is_second(first, second) { other } else { self };
            winner.scaled(self.primal.$name(other.primal), 1.0)
        }
    )*};
}

/// Methods that pass on to the inherent ones, or to those of `f64`.
macro_rules! forward {
    (unary $($name:ident)*) => {$(
        #[inline]
        fn $name(self) -> Self {
            Self::$name(self)
        }
    )*};
    (binary $($name:ident)*) => {$(
        #[inline]
        #[track_caller]
        fn $name(self, other: Self) -> Self {
            Self::$name(self, other)
        }
    )*};
    (constants $trait:ident: $($name:ident)*) => {$(
        #[inline]
        fn $name() -> Self {
            Self::constant(<f64 as $trait>::$name())
        }
    )*};
    (queries $($name:ident $result:ty),*) => {$(
        #[inline]
        fn $name(self) -> $result {
            Float::$name(self.value())
        }
    )*};
    (conversions $($name:ident $result:ty),*) => {$(
        #[inline]
        fn $name(&self) -> Option<$result> {
            self.note_conversion();
            self.value().$name()
        }
    )*};
    (constructors $($name:ident $source:ty),*) => {$(
        #[inline]
        fn $name(source: $source) -> Option<Self> {
            f64::$name(source).map(Self::constant)
        }
    )*};
}

macro_rules! float {
    ([$($generics:tt)*] $number:ty) => {
        impl<$($generics)*> $number {
            /// A number with no derivative.
            #[inline]
            pub fn constant(value: f64) -> Self {
                Self::passive(V::constant(value))
            }

            /// The plain number, without any derivative.
            #[inline]
            pub fn value(self) -> f64 {
                self.primal.value()
            }

            /// The number without its outermost derivative. For `V = f64` this is [`value`](Self::value).
            #[inline]
            pub fn primal(self) -> V {
                self.primal
            }

            /// As [`f64::powi`].
            #[inline]
            pub fn powi(self, n: i32) -> Self {
                let result = self.primal.powi(n);
                if self.is_surely_constant() { Self::passive(result) } else { self.unary(result, rules::powi(self.primal, n)) }
            }

            /// As [`f64::mul_add`].
            #[inline]
            pub fn mul_add(self, factor: Self, term: Self) -> Self {
                (self * factor).added(term, self.primal.mul_add(factor.primal, term.primal))
            }

            with_unary_functions!(unary);
            with_binary_functions!(binary);
            with_step_functions!(step);
            extremum!(min min_is_second, max max_is_second);
        }

        impl<$($generics)*> Scalar for $number {
            #[inline]
            fn constant(value: f64) -> Self {
                Self::constant(value)
            }

            #[inline]
            fn value(self) -> f64 {
                self.value()
            }
        }

        impl<$($generics)*> sealed::Scalar for $number {
            #[inline]
            fn apply_elementary<const M: usize>(function: &impl Elementary<M>, x: [Self; M], _: Private) -> Self {
                let primals = x.map(Self::primal);
                let result = function.at(primals);
                if x.iter().all(|x| x.is_surely_constant()) {
                    return Self::passive(result);
                }
                Self::nary(x, result, function.partials(primals, result))
            }

            fn apply_holomorphic<const M: usize>(
                function: impl Holomorphic<M>,
                z: [Complex<Self>; M],
                _: Private,
            ) -> Complex<Self> {
                let primals = z.map(|z| Complex::new(z.re.primal, z.im.primal));
                let w = function.at(primals);
                // By Cauchy and Riemann, one complex derivative gives all four real ones.
                let shares = z.into_iter().zip(function.derivatives(primals, w)).map(|(z, slope)| {
                    [z.re.binary(z.im, w.re, [slope.re, -slope.im]), z.re.binary(z.im, w.im, [slope.im, slope.re])]
                });
                let sum = shares.reduce(|a, b| [a[0].added(b[0], w.re), a[1].added(b[1], w.im)]);
                let [re, im] = sum.expect("a function has an argument");
                Complex::new(re, im)
            }
        }

        impl<$($generics)*> Float for $number {
            with_unary_functions!(forward, unary);
            with_step_functions!(forward, unary);
            with_binary_functions!(forward, binary);
            forward!(binary min max);
            forward!(constants Float: nan infinity neg_infinity neg_zero min_value min_positive_value max_value epsilon);
            forward!(queries
                is_nan bool, is_infinite bool, is_finite bool, is_normal bool, is_sign_positive bool,
                is_sign_negative bool, classify FpCategory, integer_decode (u64, i16, i8)
            );

            #[inline]
            fn powi(self, n: i32) -> Self {
                Self::powi(self, n)
            }

            #[inline]
            fn mul_add(self, factor: Self, term: Self) -> Self {
                Self::mul_add(self, factor, term)
            }

            #[inline]
            fn log(self, base: Self) -> Self {
                self.ln() / base.ln()
            }

            #[inline]
            fn abs_sub(self, other: Self) -> Self {
                if self <= other { Self::zero() } else { self - other }
            }

            #[inline]
            fn clamp(self, low: Self, high: Self) -> Self {
                let chosen = num_traits::clamp(self, low, high);
                chosen.scaled(chosen.primal, 1.0)
            }

            #[inline]
            fn sin_cos(self) -> (Self, Self) {
                (self.sin(), self.cos())
            }
        }

        impl<$($generics)*> FloatConst for $number {
            forward!(constants FloatConst:
                E FRAC_1_PI FRAC_1_SQRT_2 FRAC_2_PI FRAC_2_SQRT_PI FRAC_PI_2 FRAC_PI_3 FRAC_PI_4 FRAC_PI_6 FRAC_PI_8
                LN_10 LN_2 LOG10_E LOG2_E PI SQRT_2 TAU LOG10_2 LOG2_10
            );
        }

        impl<$($generics)*> Zero for $number {
            forward!(constants Zero: zero);

            #[inline]
            #[track_caller]
            fn is_zero(&self) -> bool {
                *self == 0.0
            }
        }

        impl<$($generics)*> One for $number {
            forward!(constants One: one);
        }

        impl<$($generics)*> Default for $number {
            forward!(constants Default: default);
        }

        impl<$($generics)*> From<f64> for $number {
            #[inline]
            fn from(value: f64) -> Self {
                Self::constant(value)
            }
        }

        impl<$($generics)*> Num for $number {
            type FromStrRadixErr = <f64 as Num>::FromStrRadixErr;

            fn from_str_radix(text: &str, radix: u32) -> Result<Self, Self::FromStrRadixErr> {
                f64::from_str_radix(text, radix).map(Self::constant)
            }
        }

        impl<$($generics)*> Signed for $number {
            fn abs(&self) -> Self {
                Self::abs(*self)
            }

            fn abs_sub(&self, other: &Self) -> Self {
                Float::abs_sub(*self, *other)
            }

            fn signum(&self) -> Self {
                Self::signum(*self)
            }

            #[track_caller]
            fn is_positive(&self) -> bool {
                Signed::is_positive(&self.compared(Self::zero()).0)
            }

            #[track_caller]
            fn is_negative(&self) -> bool {
                Signed::is_negative(&self.compared(Self::zero()).0)
            }
        }

        impl<$($generics)*> Inv for $number {
            type Output = Self;

            fn inv(self) -> Self {
                self.recip()
            }
        }

        impl<$($generics)*> MulAdd for $number {
            type Output = Self;

            fn mul_add(self, factor: Self, term: Self) -> Self {
                Self::mul_add(self, factor, term)
            }
        }

        impl<$($generics)*> ToPrimitive for $number {
            forward!(conversions to_i64 i64, to_u64 u64, to_i128 i128, to_u128 u128, to_f32 f32, to_f64 f64);
        }

        impl<$($generics)*> FromPrimitive for $number {
            forward!(constructors from_i64 i64, from_u64 u64, from_i128 i128, from_u128 u128, from_f32 f32, from_f64 f64);
        }

        impl<$($generics)*> NumCast for $number {
            #[inline]
            fn from<S: ToPrimitive>(source: S) -> Option<Self> {
                same_type(&source).or_else(|| match same_type(&source) {
                    Some(primal) => Some(Self::passive(primal)),
                    None => source.to_f64().map(Self::constant),
                })
            }
        }

        impl<$($generics)*> AbsDiffEq for $number {
            type Epsilon = Self;

            forward!(constants AbsDiffEq: default_epsilon);

            #[track_caller]
            fn abs_diff_eq(&self, other: &Self, epsilon: Self) -> bool {
                let (left, right) = self.compared(*other);
                left.abs_diff_eq(&right, epsilon.value())
            }
        }

        impl<$($generics)*> RelativeEq for $number {
            forward!(constants RelativeEq: default_max_relative);

            #[track_caller]
            fn relative_eq(&self, other: &Self, epsilon: Self, max_relative: Self) -> bool {
                let (left, right) = self.compared(*other);
                left.relative_eq(&right, epsilon.value(), max_relative.value())
            }
        }

        impl<$($generics)*> UlpsEq for $number {
            fn default_max_ulps() -> u32 {
                f64::default_max_ulps()
            }

            #[track_caller]
            fn ulps_eq(&self, other: &Self, epsilon: Self, max_ulps: u32) -> bool {
                let (left, right) = self.compared(*other);
                left.ulps_eq(&right, epsilon.value(), max_ulps)
            }
        }
    };
}

float!([V: Value, const N: usize] Dual<V, N>);
float!([V: Value] Real<V>);

/// `source`, if it is a `T`.
#[inline(always)]
#[allow(unsafe_code)]
fn same_type<S, T: Scalar>(source: &S) -> Option<T> {
    // SAFETY: `typeid` ignores only lifetimes, and no scalar has one, so `S` is `T`, which is `Copy`.
    (typeid::of::<S>() == typeid::of::<T>()).then(|| unsafe { std::mem::transmute_copy(source) })
}
