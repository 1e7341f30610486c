//! How large a recording is.

use crate::engine::recording::Recording;

/// The size of a recording, from [`Tape::statistics`](crate::Tape::statistics).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// The recorded operations, blocks and groups of inputs.
    pub entries: usize,
    /// The values that have an adjoint.
    pub variables: usize,
    /// The memory that the entries and their adjoints need. The memory limit applies to this.
    pub bytes: usize,
    /// The memory that the tape has allocated, with what it keeps from earlier recordings.
    pub allocated_bytes: usize,
    /// How often a value from a finished recording, or from behind a rewind, was taken as a constant.
    pub stale_uses: usize,
}

impl Statistics {
    pub(crate) fn of(recording: &Recording) -> Self {
        let allocated_words = recording.stream.capacity() + recording.adjoints.capacity();
        Self {
            entries: recording.entries(),
            variables: recording.variables(),
            bytes: recording.bytes(),
            allocated_bytes: allocated_words * size_of::<u64>() + recording.status.charged,
            stale_uses: recording.status.stale_uses,
        }
    }
}
