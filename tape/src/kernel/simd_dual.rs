//! The number that carries a kernel's whole Jacobian forward, one input in each SIMD lane.

use std::ops::Neg;

use crate::scalar::function_names::{with_binary_functions, with_step_functions, with_unary_functions};
use crate::scalar::operator;
use crate::scalar::rules;
use crate::scalar::{Arithmetic, Elementary, Private, sealed};

/// The lanes that are worked on, or skipped, together.
pub const GROUP: usize = 4;

pub type Group = [f64; GROUP];

/// The unit vectors, which are the tangents of a group's four inputs.
pub static UNITS: [Group; GROUP] =
    [[1.0, 0.0, 0.0, 0.0], [0.0, 1.0, 0.0, 0.0], [0.0, 0.0, 1.0, 0.0], [0.0, 0.0, 0.0, 1.0]];

/// A value with `G` groups of tangents.
///
/// To save a check in each operation, zero times infinity is NaN here. If a NaN comes out, the caller evaluates the
/// kernel again with [`Dual`](crate::Dual)s, for which that product is zero.
#[derive(Clone, Copy)]
pub struct SimdDual<const G: usize> {
    pub value: f64,
    /// A bit for each group that may be nonzero. It depends on no value, so in an inlined kernel the compiler knows
    /// it, and drops the work on all other groups.
    groups: u32,
    pub tangents: [Group; G],
}

#[inline(always)]
fn each(f: impl Fn(usize) -> f64) -> Group {
    [f(0), f(1), f(2), f(3)]
}

impl<const G: usize> SimdDual<G> {
    /// The input at `position`, given the [`UNITS`].
    #[inline(always)]
    pub fn variable(value: f64, position: usize, units: &[Group; GROUP]) -> Self {
        let mut variable = Self { groups: 1 << (position / GROUP), ..Self::constant(value) };
        variable.tangents[position / GROUP] = units[position % GROUP];
        variable
    }

    /// Each tangent is the sum of the shares that come from `self` and from `other`.
    #[inline(always)]
    fn combine(self, other: Self, value: f64, first: impl Fn(f64) -> f64, second: impl Fn(f64) -> f64) -> Self {
        let mut result = Self { groups: self.groups | other.groups, ..Self::constant(value) };
        for group in 0..G {
            let (a, b) = (self.tangents[group], other.tangents[group]);
            result.tangents[group] = match (self.groups >> group & 1, other.groups >> group & 1) {
                (0, 0) => [0.0; GROUP],
                (_, 0) => each(|lane| first(a[lane])),
                (0, _) => each(|lane| second(b[lane])),
                _ => each(|lane| first(a[lane]) + second(b[lane])),
            };
        }
        result
    }

    #[inline(always)]
    fn unary(self, value: f64, partial: f64) -> Self {
        self.binary(Self::constant(0.0), value, [partial, 0.0])
    }

    #[inline(always)]
    fn binary(self, other: Self, value: f64, [first, second]: [f64; 2]) -> Self {
        self.combine(other, value, |a| a * first, |b| b * second)
    }
}

operator!(
    [const G: usize] SimdDual<G>, Add add AddAssign add_assign,
    |a, b| a.combine(b, a.value + b.value, |a| a, |b| b), Self { value: a.value + b, ..a }
);
operator!(
    [const G: usize] SimdDual<G>, Sub sub SubAssign sub_assign,
    |a, b| a.combine(b, a.value - b.value, |a| a, |b| -b), Self { value: a.value - b, ..a }
);
operator!(
    [const G: usize] SimdDual<G>, Mul mul MulAssign mul_assign,
    |a, b| a.binary(b, a.value * b.value, [b.value, a.value]), a.unary(a.value * b, b)
);
operator!(
    [const G: usize] SimdDual<G>, Div div DivAssign div_assign,
    |a, b| a.binary(b, a.value / b.value, rules::div(a.value, b.value, a.value / b.value)), a.unary(a.value / b, b.recip())
);

impl<const G: usize> Neg for SimdDual<G> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        self.unary(-self.value, -1.0)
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
        #[inline(always)]
        fn $name(self, other: Self) -> Self {
            let value = self.value.$name(other.value);
            self.binary(other, value, rules::$name(self.value, other.value, value))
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

impl<const G: usize> sealed::Arithmetic for SimdDual<G> {}

impl<const G: usize> Arithmetic for SimdDual<G> {
    type Mask = bool;

    #[inline(always)]
    fn constant(value: f64) -> Self {
        Self { value, groups: 0, tangents: [[0.0; GROUP]; G] }
    }

    #[inline(always)]
    fn select(mask: bool, if_true: Self, if_false: Self) -> Self {
        let mut chosen = Self::constant(if mask { if_true.value } else { if_false.value });
        chosen.groups = if_true.groups | if_false.groups;
        for group in 0..G {
            let (a, b) = (if_true.tangents[group], if_false.tangents[group]);
            chosen.tangents[group] = each(|lane| if mask { a[lane] } else { b[lane] });
        }
        chosen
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
