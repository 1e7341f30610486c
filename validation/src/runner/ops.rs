//! The elements that reductions work on, and the cases' own ops.

use ampi::{Element, Located, Op, Scalar};

/// An element that stands for so many adjacent positions of the memory.
pub(super) trait Operand<T>: Element {
    const WIDTH: usize = 1;

    fn read(numbers: &[T], rank: usize) -> Self;
    fn write(&self, numbers: &mut [T]);
}

impl<T: Scalar> Operand<T> for T {
    fn read(numbers: &[T], _: usize) -> T {
        numbers[0]
    }

    fn write(&self, numbers: &mut [T]) {
        numbers[0] = *self;
    }
}

impl<T: Scalar> Operand<T> for [T; 2] {
    const WIDTH: usize = 2;

    fn read(numbers: &[T], _: usize) -> Self {
        [numbers[0], numbers[1]]
    }

    fn write(&self, numbers: &mut [T]) {
        numbers.copy_from_slice(self);
    }
}

impl<T: Scalar> Operand<T> for Located<T, i32> {
    fn read(numbers: &[T], rank: usize) -> Self {
        Located { value: numbers[0], location: rank as i32 }
    }

    fn write(&self, numbers: &mut [T]) {
        numbers[0] = self.value;
    }
}

pub(super) struct Hypot;

impl<T: Scalar> Op<T> for Hypot {
    const COMMUTATIVE: bool = true;

    fn combine(left: T, right: T) -> T {
        left.hypot(right)
    }
}

pub(super) struct Affine;

impl<T: Scalar> Op<[T; 2]> for Affine {
    const COMMUTATIVE: bool = false;

    fn combine([a, b]: [T; 2], [c, d]: [T; 2]) -> [T; 2] {
        [a * c, a * d + b]
    }
}
