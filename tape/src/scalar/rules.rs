//! The one table of elementary derivatives.
//!
//! Every rule is branch-free and generic over [`Arithmetic`], so it serves tangents, the tape, higher orders and SIMD
//! lanes alike. A rule takes the arguments and the result, and gives the partial derivatives.
//!
//! Second derivatives come from differentiating a rule. Where that would cancel or underflow, the rule uses a [`Term`].

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LN_10, PI};

use super::polygamma::Polygamma;
use super::terms::{Term, is_nan, sign, times};
use super::{Arithmetic, Elementary};

macro_rules! unary_rules {
    ($($name:ident($x:pat, $y:pat) = $partial:expr;)*) => {$(
        #[inline(always)]
        pub fn $name<A: Arithmetic>($x: A, $y: A) -> A {
            $partial
        }
    )*};
}

// Adding 0.0 turns -0.0 into 0.0, which gives a one-sided infinite derivative its right sign.
unary_rules! {
    abs(x, _) = sign(x);
    recip(_, y) = -(y * y);
    sqrt(_, y) = A::constant(0.5) / (y + 0.0);
    cbrt(_, y) = (y * y * 3.0).recip();
    exp(_, y) = y;
    exp2(_, y) = y * LN_2;
    exp_m1(x, _) = x.exp();
    ln(x, y) = where_defined(y, (x + 0.0).recip());
    log2(x, y) = ln(x, y) / LN_2;
    log10(x, y) = ln(x, y) / LN_10;
    ln_1p(x, y) = ln(x + 1.0, y);
    sin(x, _) = x.cos();
    cos(x, _) = -x.sin();
    tan(_, y) = y * y + 1.0;
    asin(x, _) = Term::OneMinusSquare.of([x; 3]).sqrt().recip();
    acos(x, y) = -asin(x, y);
    atan(x, _) = Term::AtanSlope.of([x; 3]);
    sinh(x, _) = x.cosh();
    cosh(x, _) = x.sinh();
    tanh(x, _) = square(x.cosh().recip());
    asinh(x, _) = x.hypot(A::constant(1.0)).recip();
    acosh(x, _) = ((x - 1.0).sqrt() * (x + 1.0).sqrt()).recip();
    atanh(x, y) = where_defined(y, Term::OneMinusSquare.of([x; 3]).recip());
    fract(_, y) = where_defined(y, A::constant(1.0));
    to_degrees(_, _) = A::constant(180.0 / PI);
    to_radians(_, _) = A::constant(PI / 180.0);
    erf(x, _) = (-square(x)).exp() * FRAC_2_SQRT_PI;
    erfc(x, y) = -erf(x, y);
    gamma(x, y) = y * ln_gamma(x, y);
    ln_gamma(x, _) = Polygamma(0).at([x]);
}

#[inline(always)]
pub fn powi<A: Arithmetic>(x: A, n: i32) -> A {
    match n {
        0 => A::constant(0.0),
        i32::MIN => x.powf(A::constant(f64::from(n) - 1.0)) * f64::from(n),
        _ => x.powi(n - 1) * f64::from(n),
    }
}

#[inline(always)]
pub fn div<A: Arithmetic>(_: A, b: A, quotient: A) -> [A; 2] {
    [b.recip(), -quotient / b]
}

#[inline(always)]
pub fn rem<A: Arithmetic>(a: A, b: A, remainder: A) -> [A; 2] {
    [where_defined(remainder, A::constant(1.0)), ((remainder - a) / b).round()]
}

#[inline(always)]
pub fn powf<A: Arithmetic>(base: A, exponent: A, power: A) -> [A; 2] {
    [times(exponent, base.powf(exponent - 1.0)), Term::PowerTimesLog.of([base, exponent, power])]
}

#[inline(always)]
pub fn hypot<A: Arithmetic>(a: A, b: A, length: A) -> [A; 2] {
    [Term::Cosine.of([a, b, length]), Term::Cosine.of([b, a, length])]
}

#[inline(always)]
pub fn atan2<A: Arithmetic>(y: A, x: A, angle: A) -> [A; 2] {
    let (zero, length) = (A::constant(0.0), y.hypot(x));
    let flat = (length.equal(zero) | length.equal(A::constant(f64::INFINITY))) & !is_nan(angle);
    let [by_y, by_x] = [Term::Atan2Slope.of([x, y, length]), -Term::Atan2Slope.of([y, x, length])];
    [A::select(flat, zero, by_y), A::select(flat, zero, by_x)]
}

#[inline(always)]
pub fn copysign<A: Arithmetic>(magnitude: A, _: A, result: A) -> [A; 2] {
    [sign(magnitude) * result.signum(), A::constant(0.0)]
}

/// Whether `a.min(b)` is `b`. Ties go to `a`, and a NaN loses.
#[inline(always)]
pub fn min_is_second<A: Arithmetic>(a: A, b: A) -> A::Mask {
    b.less(a) | (is_nan(a) & !is_nan(b))
}

/// Whether `a.max(b)` is `b`. Ties go to `a`, and a NaN loses.
#[inline(always)]
pub fn max_is_second<A: Arithmetic>(a: A, b: A) -> A::Mask {
    b.greater(a) | (is_nan(a) & !is_nan(b))
}

/// NaN outside the function's domain. A formula such as `1 / x` for `ln` would be finite there, and look valid.
#[inline(always)]
fn where_defined<A: Arithmetic>(result: A, partial: A) -> A {
    A::select(is_nan(result), result, partial)
}

#[inline(always)]
fn square<A: Arithmetic>(x: A) -> A {
    x * x
}
