//! The operators of the private types that kernels run on.

/// Implements an operator such as `+`, and its `+=`, between two `$number`s and with an `f64` on the right.
macro_rules! operator {
    (
        [$($generics:tt)*] $number:ty, $trait:ident $method:ident $assigning:ident $assign:ident,
        |$a:ident, $b:ident| $body:expr, $against_constant:expr
    ) => {
        $crate::scalar::operator!(@one [$($generics)*] $number, $number, $trait $method $assigning $assign, |$a, $b| $body);
        $crate::scalar::operator!(@one [$($generics)*] $number, f64, $trait $method $assigning $assign, |$a, $b| $against_constant);
    };
    (
        @one [$($generics:tt)*] $number:ty, $right:ty, $trait:ident $method:ident $assigning:ident $assign:ident,
        |$a:ident, $b:ident| $body:expr
    ) => {
        impl<$($generics)*> std::ops::$trait<$right> for $number {
            type Output = Self;

            #[inline(always)]
            fn $method(self, $b: $right) -> Self {
                let $a = self;
                $body
            }
        }

        impl<$($generics)*> std::ops::$assigning<$right> for $number {
            #[inline(always)]
            fn $assign(&mut self, other: $right) {
                *self = std::ops::$trait::$method(*self, other);
            }
        }
    };
}
pub(crate) use operator;
