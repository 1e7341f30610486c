//! Hands new identifiers to values.

use std::ops::Range;

use crate::engine::run::Run;
use crate::engine::{CONSTANT, Id};
use crate::scalar::{Private, Real, Scalar, Value};

/// Identifiers that a recording has made and that no value has yet. Without any, values become constants.
pub(crate) struct Variables(Option<Range<Id>>);

impl Variables {
    pub fn new(run: Option<Run>) -> Self {
        Self(run.map(|run| run.start..run.end))
    }

    /// The next variable. `V` must be the recording's value type.
    #[inline]
    pub fn next<V: Value>(&mut self, primal: V) -> Real<V> {
        self.next_scalar(primal)
    }

    /// As [`next`](Self::next), in code that is generic over the scalar.
    #[inline]
    pub fn next_scalar<T: Scalar>(&mut self, untaped: T::Untaped) -> T {
        let id = self.0.as_mut().map_or(CONSTANT, |ids| ids.next().expect("more values came than were counted"));
        T::join(untaped, id, Private)
    }
}
