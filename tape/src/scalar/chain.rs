//! What [`Dual`](super::Dual) and [`Real`](super::Real) do differently: carry a derivative through one operation.

use super::{Scalar, Value};

/// The chain rule. Each function is given the operation's result, and attaches the derivative.
pub(super) trait Chain<V: Value>: Copy {
    /// Whether the number is known to have no derivative, so that its partials need not be computed.
    fn is_surely_constant(self) -> bool;

    /// Notes that a conversion is about to drop the derivative.
    fn note_conversion(self);

    /// Notes that the caller has found the two values equal.
    #[track_caller]
    fn note_tie(self, other: Self);

    /// Both values, for the caller to compare. A tie is noted.
    #[inline(always)]
    #[track_caller]
    fn compared(self, other: Self) -> (f64, f64)
    where
        Self: Scalar,
    {
        if self.value() == other.value() {
            self.note_tie(other);
        }
        (self.value(), other.value())
    }

    /// An operation with one partial, a plain number.
    fn scaled(self, result: V, factor: f64) -> Self;

    fn unary(self, result: V, partial: V) -> Self;

    fn binary(self, other: Self, result: V, partials: [V; 2]) -> Self;

    /// An operation with the partials 1 and 1.
    fn added(self, other: Self, result: V) -> Self;

    /// An operation with the partials 1 and -1.
    fn subtracted(self, other: Self, result: V) -> Self;

    fn nary<const M: usize>(operands: [Self; M], result: V, partials: [V; M]) -> Self;
}
