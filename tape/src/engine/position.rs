//! Places on a tape.

use std::cmp::Ordering;

use super::stream::Boundary;
use super::{Id, TapeId};

/// A place between two entries of a [`Tape`](crate::Tape), to sweep from, sweep to or rewind to.
///
/// On one tape, later positions compare greater.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    pub(crate) mark: Id,
    pub(crate) place: Boundary,
    pub(crate) extra_outputs: u32,
}

impl Position {
    #[inline]
    pub(crate) fn start_of(recording: TapeId) -> Self {
        Self { mark: recording.0, place: Boundary::START, extra_outputs: 0 }
    }
}

impl PartialEq for Position {
    fn eq(&self, other: &Self) -> bool {
        self.mark == other.mark
    }
}

impl Eq for Position {}

impl PartialOrd for Position {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Position {
    fn cmp(&self, other: &Self) -> Ordering {
        self.mark.cmp(&other.mark)
    }
}
