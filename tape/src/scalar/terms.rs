//! Parts of first derivatives whose own derivatives are written by hand.
//!
//! A formula can be accurate while its automatic derivative is not. `(1 - x) * (1 + x)` is exact to rounding, but its
//! derivative `(1 - x) - (1 + x)` is 0 for any `x` below 10⁻¹⁶. As a [`Term`] it has the derivative `-2 * x`.

use super::{Arithmetic, Elementary, Private};

/// A function of up to three operands. A length or a power among them is only passed to save computing it again, so
/// its partial derivative is 0, and those of the first two operands are total.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Term {
    /// `1 - x²`, of `[x, _, _]`.
    OneMinusSquare,
    /// `1 / (1 + x²)`, of `[x, _, _]`.
    AtanSlope,
    /// `a / length`, of `[a, b, length]`, where `length` is `hypot(a, b)`. It is 0 at the origin.
    Cosine,
    /// `a / length²`, of the same.
    Atan2Slope,
    /// `power * ln(base)`, of `[base, exponent, power]`.
    PowerTimesLog,
}

impl Term {
    #[inline(always)]
    pub fn of<A: Arithmetic>(self, operands: [A; 3]) -> A {
        A::apply_term(self, operands, Private)
    }
}

impl Elementary<3> for Term {
    #[inline(always)]
    fn value(&self, [a, b, c]: [f64; 3]) -> f64 {
        match self {
            Self::OneMinusSquare => (1.0 - a) * (1.0 + a),
            Self::AtanSlope => (a * a + 1.0).recip(),
            Self::Cosine => f64::select((c == 0.0) | (a.is_infinite() & b.is_finite()), sign(a), a / c),
            Self::Atan2Slope => a / c / c,
            Self::PowerTimesLog => times(c, a.ln()),
        }
    }

    #[inline]
    fn partials<A: Arithmetic>(&self, [a, b, c]: [A; 3], value: A) -> [A; 3] {
        let zero = A::constant(0.0);
        let [by_a, by_b] = match self {
            Self::OneMinusSquare => [a * -2.0, zero],
            Self::AtanSlope => [times(a, value) * value * -2.0, zero],
            Self::Cosine => {
                let sine = Self::Cosine.of([b, a, c]);
                let turn = A::select(c.equal(zero), zero, sine / c);
                [sine * turn, -value * turn]
            }
            Self::Atan2Slope => [(b - a) / c * ((b + a) / c) / c / c, value * (b / c) / c * -2.0],
            Self::PowerTimesLog => [times(a.powf(b - 1.0), times(b, a.ln()) + 1.0), times(value, a.ln())],
        };
        [by_a, by_b, zero]
    }
}

/// A product in which zero times anything is zero.
#[inline(always)]
pub fn times<A: Arithmetic>(a: A, b: A) -> A {
    let (zero, product) = (A::constant(0.0), a * b);
    A::select(is_nan(product) & (a.equal(zero) | b.equal(zero)), zero, product)
}

#[inline(always)]
pub fn is_nan<A: Arithmetic>(x: A) -> A::Mask {
    !x.equal(x)
}

/// Like `signum`, but zero at zero.
#[inline(always)]
pub fn sign<A: Arithmetic>(x: A) -> A {
    A::select(x.equal(A::constant(0.0)), A::constant(0.0), x.signum())
}
