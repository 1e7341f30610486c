//! Hands new identifiers to values.

use std::ops::Range;

use crate::engine::ids::Run;
use crate::engine::{CONSTANT, Id};
use crate::{Real, Value};

/// Identifiers that a recording has made and that no value has yet. Without any, values become constants.
pub(crate) struct Variables(Option<Range<Id>>);

impl Variables {
    pub fn new(run: Option<Run>) -> Self {
        Self(run.map(|run| run.start..run.end))
    }

    /// The next variable. `V` must be the recording's value type.
    #[inline]
    pub fn next<V: Value>(&mut self, primal: V) -> Real<V> {
        let id = self.0.as_mut().map_or(CONSTANT, |ids| ids.next().expect("more values came than were counted"));
        Real { primal, id }
    }
}
