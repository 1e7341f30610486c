//! The number that carries a kernel's whole Jacobian forward, one input in each SIMD lane.

use std::ops::Neg;

use super::operator;
use crate::scalar::rules::{self, with_binary_functions, with_step_functions, with_unary_functions};
use crate::scalar::{Private, sealed};
use crate::{Arithmetic, Elementary};

/// Unlike in a [`Dual`](crate::Dual), zero times infinity is NaN here. The caller starts over if one comes out.
#[derive(Clone, Copy)]
pub struct Lanes<const L: usize> {
    pub value: f64,
    pub tangents: [f64; L],
}

impl<const L: usize> Lanes<L> {
    /// The input at `position`.
    #[inline(always)]
    pub fn variable(value: f64, position: usize) -> Self {
        let mut variable = Self::constant(value);
        variable.tangents[position] = 1.0;
        variable
    }

    #[inline(always)]
    fn combine(mut self, other: Self, value: f64, tangent: impl Fn(f64, f64) -> f64) -> Self {
        for lane in 0..L {
            self.tangents[lane] = tangent(self.tangents[lane], other.tangents[lane]);
        }
        Self { value, ..self }
    }

    #[inline(always)]
    fn unary(self, value: f64, partial: f64) -> Self {
        self.combine(self, value, |tangent, _| tangent * partial)
    }

    #[inline(always)]
    fn binary(self, other: Self, value: f64, [first, second]: [f64; 2]) -> Self {
        self.combine(other, value, |a, b| a * first + b * second)
    }

    #[inline(always)]
    fn is_constant(self) -> bool {
        self.tangents.iter().fold(true, |all, &tangent| all & (tangent == 0.0))
    }
}

operator!(
    [const L: usize] Lanes<L>, Add add AddAssign add_assign,
    |a, b| a.combine(b, a.value + b.value, |a, b| a + b), Self { value: a.value + b, ..a }
);
operator!(
    [const L: usize] Lanes<L>, Sub sub SubAssign sub_assign,
    |a, b| a.combine(b, a.value - b.value, |a, b| a - b), Self { value: a.value - b, ..a }
);
operator!(
    [const L: usize] Lanes<L>, Mul mul MulAssign mul_assign,
    |a, b| a.binary(b, a.value * b.value, [b.value, a.value]), a.unary(a.value * b, b)
);
operator!(
    [const L: usize] Lanes<L>, Div div DivAssign div_assign,
    |a, b| a.binary(b, a.value / b.value, rules::div(a.value, b.value, a.value / b.value)), a.unary(a.value / b, b.recip())
);

impl<const L: usize> Neg for Lanes<L> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        self.combine(self, -self.value, |tangent, _| -tangent)
    }
}

macro_rules! functions {
    (unary $($name:ident)*) => {$(
        #[inline(always)]
        fn $name(self) -> Self {
            let value = self.value.$name();
            self.unary(value, rules::$name(self.value, value))
        }
    )*};
    (binary $($name:ident)*) => {$(
        /// A constant's partial is left out: that of an exponent is costly, and NaN for a negative base.
        #[inline(always)]
        fn $name(self, other: Self) -> Self {
            let value = self.value.$name(other.value);
            if other.is_constant() {
                self.unary(value, rules::$name(self.value, other.value, value)[0])
            } else {
                self.binary(other, value, rules::$name(self.value, other.value, value))
            }
        }
    )*};
    (steps $($name:ident)*) => {$(
        #[inline(always)]
        fn $name(self) -> Self {
            Self::constant(self.value.$name())
        }
    )*};
    (extrema $($name:ident $is_second:ident),*) => {$(
        #[inline(always)]
        fn $name(self, other: Self) -> Self {
            Self { value: self.value.$name(other.value), ..Self::select(rules::$is_second(self.value, other.value), other, self) }
        }
    )*};
    (comparisons $($name:ident)*) => {$(
        #[inline(always)]
        fn $name(self, other: Self) -> bool {
            self.value.$name(other.value)
        }
    )*};
}

impl<const L: usize> sealed::Arithmetic for Lanes<L> {}

impl<const L: usize> Arithmetic for Lanes<L> {
    type Mask = bool;

    #[inline(always)]
    fn constant(value: f64) -> Self {
        Self { value, tangents: [0.0; L] }
    }

    #[inline(always)]
    fn select(mask: bool, if_true: Self, if_false: Self) -> Self {
        let choose = |a, b| if mask { a } else { b };
        if_true.combine(if_false, choose(if_true.value, if_false.value), choose)
    }

    #[inline(always)]
    fn look_up<const N: usize, const M: usize>(x: [Self; N], table: impl Fn([f64; N]) -> [f64; M]) -> [Self; M] {
        table(x.map(|x| x.value)).map(Self::constant)
    }

    #[inline(always)]
    fn elementary<const N: usize>(function: &impl Elementary<N>, x: [Self; N], _: Private) -> Self {
        let values = x.map(|x| x.value);
        let value = function.value(values);
        let terms = x.into_iter().zip(function.partials(values, value));
        terms.fold(Self::constant(value), |sum, (x, partial)| sum.binary(x, value, [1.0, partial]))
    }

    #[inline(always)]
    fn powi(self, n: i32) -> Self {
        self.unary(self.value.powi(n), rules::powi(self.value, n))
    }

    functions!(comparisons less less_equal equal);
    functions!(extrema min min_is_second, max max_is_second);
    with_unary_functions!(functions, unary);
    with_step_functions!(functions, steps);
    with_binary_functions!(functions, binary);
}
