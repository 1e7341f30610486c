//! The one table of elementary derivatives.
//!
//! Every rule is branch-free and generic over [`Arithmetic`], so it serves tangents, the tape, higher orders and SIMD
//! lanes alike. A rule takes the arguments and the result, and gives the partial derivatives.

use std::f64::consts::{LN_2, LN_10, PI};

use super::Arithmetic;

/// Calls `$callback!` with the names of the differentiable functions of one argument. Each has a rule here.
macro_rules! with_unary_functions {
    ($callback:ident $(, $extra:tt)*) => {
        $callback! {
            $($extra)* abs recip sqrt cbrt exp exp2 exp_m1 ln log2 log10 ln_1p sin cos tan asin acos atan
            sinh cosh tanh asinh acosh atanh fract to_degrees to_radians
        }
    };
}

/// Calls `$callback!` with the names of the differentiable functions of two arguments. Each has a rule here.
macro_rules! with_binary_functions {
    ($callback:ident $(, $extra:tt)*) => {
        $callback! { $($extra)* powf hypot atan2 copysign }
    };
}

/// Calls `$callback!` with the names of the functions whose derivative is zero.
macro_rules! with_step_functions {
    ($callback:ident $(, $extra:tt)*) => {
        $callback! { $($extra)* floor ceil round trunc signum }
    };
}

pub(crate) use {with_binary_functions, with_step_functions, with_unary_functions};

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
    asin(x, _) = one_minus_square(x).sqrt().recip();
    acos(x, y) = -asin(x, y);
    atan(x, _) = (x * x + 1.0).recip();
    sinh(x, _) = x.cosh();
    cosh(x, _) = x.sinh();
    tanh(x, _) = square(x.cosh().recip());
    asinh(x, _) = x.hypot(A::constant(1.0)).recip();
    acosh(x, _) = ((x - 1.0).sqrt() * (x + 1.0).sqrt()).recip();
    atanh(x, y) = where_defined(y, one_minus_square(x).recip());
    fract(_, y) = where_defined(y, A::constant(1.0));
    to_degrees(_, _) = A::constant(180.0 / PI);
    to_radians(_, _) = A::constant(PI / 180.0);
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
    [times(exponent, base.powf(exponent - 1.0)), times(power, base.ln())]
}

#[inline(always)]
pub fn hypot<A: Arithmetic>(a: A, b: A, length: A) -> [A; 2] {
    let (zero, infinity) = (A::constant(0.0), A::constant(f64::INFINITY));
    let alone_infinite = |a: A, b: A| a.abs().equal(infinity) & b.abs().less(infinity);
    let [by_a, by_b] =
        [A::select(alone_infinite(a, b), sign(a), a / length), A::select(alone_infinite(b, a), sign(b), b / length)];
    [A::select(length.equal(zero), zero, by_a), A::select(length.equal(zero), zero, by_b)]
}

#[inline(always)]
pub fn atan2<A: Arithmetic>(y: A, x: A, angle: A) -> [A; 2] {
    let (zero, length) = (A::constant(0.0), y.hypot(x));
    let flat = (length.equal(zero) | length.equal(A::constant(f64::INFINITY))) & !is_nan(angle);
    [A::select(flat, zero, x / length / length), A::select(flat, zero, -y / length / length)]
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

/// A product in which zero times anything is zero.
#[inline(always)]
pub fn times<A: Arithmetic>(a: A, b: A) -> A {
    let (zero, product) = (A::constant(0.0), a * b);
    A::select(is_nan(product) & (a.equal(zero) | b.equal(zero)), zero, product)
}

#[inline(always)]
fn is_nan<A: Arithmetic>(x: A) -> A::Mask {
    !x.equal(x)
}

/// Like `signum`, but zero at zero.
#[inline(always)]
fn sign<A: Arithmetic>(x: A) -> A {
    A::select(x.equal(A::constant(0.0)), A::constant(0.0), x.signum())
}

/// Keeps a formula that is finite outside the function's domain from passing for a derivative there.
#[inline(always)]
fn where_defined<A: Arithmetic>(result: A, partial: A) -> A {
    A::select(is_nan(result), result, partial)
}

#[inline(always)]
fn square<A: Arithmetic>(x: A) -> A {
    x * x
}

/// Factored, because `1 - x * x` cancels near 1.
#[inline(always)]
fn one_minus_square<A: Arithmetic>(x: A) -> A {
    (-x + 1.0) * (x + 1.0)
}
