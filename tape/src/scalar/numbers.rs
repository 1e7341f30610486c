//! The fixed-size structures that kernels take and give.

use super::{Arithmetic, Private};

/// A fixed number of `A`s: one, or an array or a tuple of such structures.
pub trait Numbers<A>: Sealed<A> {}

impl<A, S: Sealed<A>> Numbers<A> for S {}

pub trait Sealed<A>: Copy {
    const COUNT: usize;

    /// Builds the structure from `number(first)`, `number(first + 1)` and so on.
    fn build(first: usize, number: &impl Fn(usize) -> A, _: Private) -> Self;

    /// Visits each number with its position, where the first has the position `first`.
    fn visit(&self, first: usize, visitor: &mut impl FnMut(usize, A), _: Private);

    fn get(&self, position: usize, _: Private) -> A;
}

/// The structure that holds `number` of each position.
#[inline(always)]
pub fn build<A, S: Numbers<A>>(number: impl Fn(usize) -> A) -> S {
    S::build(0, &number, Private)
}

/// Visits each number with its position.
#[inline(always)]
pub fn visit<A>(numbers: &impl Numbers<A>, mut visitor: impl FnMut(usize, A)) {
    numbers.visit(0, &mut visitor, Private);
}

/// The same structure, holding `f` of each number.
#[inline(always)]
pub fn convert<A, B, S: Numbers<B>>(numbers: &impl Numbers<A>, f: impl Fn(A) -> B) -> S {
    build(
        #[inline(always)]
        |position| f(numbers.get(position, Private)),
    )
}

impl<A: Arithmetic> Sealed<A> for A {
    const COUNT: usize = 1;

    #[inline(always)]
    fn build(first: usize, number: &impl Fn(usize) -> A, _: Private) -> Self {
        number(first)
    }

    #[inline(always)]
    fn visit(&self, first: usize, visitor: &mut impl FnMut(usize, A), _: Private) {
        visitor(first, *self);
    }

    #[inline(always)]
    fn get(&self, _: usize, _: Private) -> A {
        *self
    }
}

impl<A> Sealed<A> for () {
    const COUNT: usize = 0;

    fn build(_: usize, _: &impl Fn(usize) -> A, _: Private) {}

    fn visit(&self, _: usize, _: &mut impl FnMut(usize, A), _: Private) {}

    fn get(&self, _: usize, _: Private) -> A {
        unreachable!("there are no numbers")
    }
}

/// A `for` loop whose first rounds are written out. A kernel is fast only if the compiler knows each number's position,
/// but left to itself it neither unrolls a large body nor inlines `array::from_fn`.
macro_rules! unrolled {
    ($i:ident in $start:literal..$end:ident, $body:expr) => {
        unrolled!($i in $start..$end, $body, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15; 16)
    };
    ($i:ident in $start:literal..$end:ident, $body:expr, $($round:literal)*; $rest:literal) => {
        $(if const { $start + $round < $end } {
            let $i = std::convert::identity($start + $round);
            $body;
        })*
        if const { $start + $rest < $end } {
            for $i in $start + $rest..$end {
                $body;
            }
        }
    };
}

impl<A, S: Sealed<A>, const N: usize> Sealed<A> for [S; N] {
    const COUNT: usize = N * S::COUNT;

    #[inline(always)]
    fn build(first: usize, number: &impl Fn(usize) -> A, _: Private) -> Self {
        if const { N == 0 } {
            return std::array::from_fn(|_| unreachable!());
        }
        let mut parts = [S::build(first, number, Private); N];
        unrolled!(i in 1..N, parts[i] = S::build(first + i * S::COUNT, number, Private));
        parts
    }

    #[inline(always)]
    fn visit(&self, first: usize, visitor: &mut impl FnMut(usize, A), _: Private) {
        unrolled!(i in 0..N, self[i].visit(first + i * S::COUNT, visitor, Private));
    }

    #[inline(always)]
    fn get(&self, position: usize, _: Private) -> A {
        self[position / S::COUNT].get(position % S::COUNT, Private)
    }
}

/// Calls `$callback!` with the type parameters and the indices of each size of tuple.
macro_rules! for_tuples {
    ($callback:ident) => {
        $callback!(P 0 Q 1);
        $callback!(P 0 Q 1 R 2);
        $callback!(P 0 Q 1 R 2 S 3);
        $callback!(P 0 Q 1 R 2 S 3 U 4);
        $callback!(P 0 Q 1 R 2 S 3 U 4 X 5);
    };
}
pub(crate) use for_tuples;

macro_rules! tuple {
    ($($part:ident $index:tt)*) => {
        impl<A, $($part: Sealed<A>),*> Sealed<A> for ($($part,)*) {
            const COUNT: usize = 0 $(+ $part::COUNT)*;

            #[inline(always)]
            fn build(mut end: usize, number: &impl Fn(usize) -> A, _: Private) -> Self {
                ($({
                    end += $part::COUNT;
                    $part::build(end - $part::COUNT, number, Private)
                },)*)
            }

            #[inline(always)]
            fn visit(&self, mut end: usize, visitor: &mut impl FnMut(usize, A), _: Private) {
                $(
                    end += $part::COUNT;
                    self.$index.visit(end - $part::COUNT, visitor, Private);
                )*
            }

            #[inline(always)]
            fn get(&self, position: usize, _: Private) -> A {
                let mut end = 0;
                $(
                    end += $part::COUNT;
                    if position < end {
                        return self.$index.get(position + $part::COUNT - end, Private);
                    }
                )*
                unreachable!("there are only {end} numbers")
            }
        }
    };
}
for_tuples!(tuple);
