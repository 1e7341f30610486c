//! Lets code that is generic over the scalar tell the modes apart.

use super::{Dual, Private, Real, Value};
use crate::engine::{CONSTANT, Id};

/// How a scalar carries derivatives.
#[derive(Clone, Copy)]
pub struct Mode {
    /// The highest order of its derivatives.
    pub order: usize,
    /// Whether it is a `Real`.
    pub is_taped: bool,
}

/// A scalar as a value and an identifier. Without a tape, the value is the whole scalar.
pub trait Parts: Sized {
    /// The scalar without its identifier.
    type Untaped: Value;

    fn mode(_: Private) -> Mode;

    fn split(self, _: Private) -> (Self::Untaped, Id);

    /// The inverse of `split`. `id` must be a constant's, or come from a tape of `Untaped` values: the sweep's memory
    /// safety rests on that.
    fn join(untaped: Self::Untaped, id: Id, _: Private) -> Self;
}

macro_rules! untaped {
    ([$($generics:tt)*] $scalar:ty, $order:expr) => {
        impl<$($generics)*> Parts for $scalar {
            type Untaped = Self;

            #[inline(always)]
            fn mode(_: Private) -> Mode {
                Mode { order: $order, is_taped: false }
            }

            #[inline(always)]
            fn split(self, _: Private) -> (Self, Id) {
                (self, CONSTANT)
            }

            #[inline(always)]
            fn join(untaped: Self, _: Id, _: Private) -> Self {
                untaped
            }
        }
    };
}

untaped!([] f64, 0);
untaped!([V: Value, const N: usize] Dual<V, N>, V::mode(Private).order + 1);

impl<V: Value> Parts for Real<V> {
    type Untaped = V;

    #[inline(always)]
    fn mode(_: Private) -> Mode {
        Mode { order: V::mode(Private).order + 1, is_taped: true }
    }

    #[inline(always)]
    fn split(self, _: Private) -> (V, Id) {
        (self.primal, self.id)
    }

    #[inline(always)]
    fn join(primal: V, id: Id, _: Private) -> Self {
        Self { primal, id }
    }
}
