//! Operators, comparisons, sums and formatting, alike for [`Dual`] and [`Real`].

use std::cmp::Ordering;
use std::fmt;
use std::iter::{Product, Sum};
use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Rem, RemAssign, Sub, SubAssign};

use super::chain::Chain;
use super::{Dual, Real, Value, rules};

/// One operator between two types, by value and by reference.
macro_rules! operator {
    ([$($generics:tt)*] $trait:ident $method:ident, |$a:ident: $left:ty, $b:ident: $right:ty| -> $number:ty $body:block) => {
        operator!(@one [$($generics)*] $trait $method $left, $right, $number, |$a, $b| $body);
        operator!(@one [$($generics)*] $trait $method &$left, $right, $number, |a, b| $trait::$method(*a, b));
        operator!(@one [$($generics)*] $trait $method $left, &$right, $number, |a, b| $trait::$method(a, *b));
        operator!(@one [$($generics)*] $trait $method &$left, &$right, $number, |a, b| $trait::$method(*a, *b));
    };
    (@one [$($generics:tt)*] $trait:ident $method:ident $left:ty, $right:ty, $number:ty, |$a:ident, $b:ident| $body:expr) => {
        impl<$($generics)*> $trait<$right> for $left {
            type Output = $number;

            #[inline(always)]
            fn $method(self, $b: $right) -> $number {
                let $a = self;
                $body
            }
        }
    };
}

macro_rules! assigning {
    ($generics:tt $number:ty: $($trait:ident $method:ident $operator:tt),*) => {$(
        assigning!(@one $generics $number, $number, $trait $method $operator);
        assigning!(@one $generics $number, &$number, $trait $method $operator);
        assigning!(@one $generics $number, f64, $trait $method $operator);
        assigning!(@one $generics $number, &f64, $trait $method $operator);
    )*};
    (@one [$($generics:tt)*] $number:ty, $right:ty, $trait:ident $method:ident $operator:tt) => {
        impl<$($generics)*> $trait<$right> for $number {
            #[inline(always)]
            fn $method(&mut self, other: $right) {
                *self = *self $operator other;
            }
        }
    };
}

macro_rules! comparison {
    ([$($generics:tt)*] $left:ty, $right:ty) => {
        impl<$($generics)*> PartialEq<$right> for $left {
            comparison!(@methods $right, bool: eq ne);
        }

        impl<$($generics)*> PartialOrd<$right> for $left {
            comparison!(@methods $right, Option<Ordering>: partial_cmp);
            comparison!(@methods $right, bool: lt le gt ge);
        }
    };
    (@methods $right:ty, $result:ty: $($method:ident)*) => {$(
        #[inline(always)]
        #[track_caller]
        #[allow(clippy::partialeq_ne_impl, reason = "the default `ne` would hide its caller's location")]
        fn $method(&self, other: &$right) -> $result {
            let (left, right) = self.compared(Into::<Self>::into(*other));
            left.$method(&right)
        }
    )*};
}

macro_rules! fold {
    ([$($generics:tt)*] $number:ty, $trait:ident $method:ident, $operation:expr) => {
        impl<$($generics)*> $trait for $number {
            fn $method<I: Iterator<Item = Self>>(terms: I) -> Self {
                // `f64`'s empty sum is -0.0. Starting from the same value gives the same bits.
                terms.fold(Self::constant(std::iter::empty::<f64>().$method()), $operation)
            }
        }

        impl<'a, $($generics)*> $trait<&'a Self> for $number {
            fn $method<I: Iterator<Item = &'a Self>>(terms: I) -> Self {
                terms.copied().$method()
            }
        }
    };
}

macro_rules! formatting {
    ([$($generics:tt)*] $number:ty, $trait:ident) => {
        impl<$($generics)*> fmt::$trait for $number {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::$trait::fmt(&self.value(), formatter)
            }
        }
    };
}

macro_rules! negation {
    ([$($generics:tt)*] $operand:ty, $number:ty) => {
        impl<$($generics)*> Neg for $operand {
            type Output = $number;

            #[inline(always)]
            fn neg(self) -> $number {
                self.scaled(-self.primal, -1.0)
            }
        }
    };
}

macro_rules! operators {
    ($generics:tt $number:ty) => {
        operator!($generics Add add, |a: $number, b: $number| -> $number { a.added(b, a.primal + b.primal) });
        operator!($generics Add add, |a: $number, b: f64| -> $number { a.scaled(a.primal + b, 1.0) });
        operator!($generics Add add, |a: f64, b: $number| -> $number { b + a });

        operator!($generics Sub sub, |a: $number, b: $number| -> $number { a.subtracted(b, a.primal - b.primal) });
        operator!($generics Sub sub, |a: $number, b: f64| -> $number { a.scaled(a.primal - b, 1.0) });
        operator!($generics Sub sub, |a: f64, b: $number| -> $number { b.scaled(V::constant(a) - b.primal, -1.0) });

        operator!($generics Mul mul, |a: $number, b: $number| -> $number {
            a.binary(b, a.primal * b.primal, [b.primal, a.primal])
        });
        operator!($generics Mul mul, |a: $number, b: f64| -> $number { a.scaled(a.primal * b, b) });
        operator!($generics Mul mul, |a: f64, b: $number| -> $number { b * a });

        operator!($generics Div div, |a: $number, b: $number| -> $number {
            let quotient = a.primal / b.primal;
            a.binary(b, quotient, rules::div(a.primal, b.primal, quotient))
        });
        operator!($generics Div div, |a: $number, b: f64| -> $number { a.scaled(a.primal / b, b.recip()) });
        operator!($generics Div div, |a: f64, b: $number| -> $number {
            let quotient = V::constant(a) / b.primal;
            b.unary(quotient, rules::div(V::constant(a), b.primal, quotient)[1])
        });

        operator!($generics Rem rem, |a: $number, b: $number| -> $number {
            let remainder = a.primal % b.primal;
            a.binary(b, remainder, rules::rem(a.primal, b.primal, remainder))
        });
        operator!($generics Rem rem, |a: $number, b: f64| -> $number { a % <$number>::constant(b) });
        operator!($generics Rem rem, |a: f64, b: $number| -> $number { <$number>::constant(a) % b });

        assigning!($generics $number:
            AddAssign add_assign +, SubAssign sub_assign -, MulAssign mul_assign *, DivAssign div_assign /,
            RemAssign rem_assign %
        );
        negation!($generics $number, $number);
        negation!($generics &$number, $number);
        comparison!($generics $number, $number);
        comparison!($generics $number, f64);
        fold!($generics $number, Sum sum, Add::add);
        fold!($generics $number, Product product, Mul::mul);
        formatting!($generics $number, Display);
        formatting!($generics $number, LowerExp);
        formatting!($generics $number, UpperExp);
    };
}

operators!([V: Value, const N: usize] Dual<V, N>);
operators!([V: Value] Real<V>);
