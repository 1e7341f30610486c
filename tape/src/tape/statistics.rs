//! How large a recording is.

use indexmap::IndexMap;

use crate::engine::recording::Recording;

/// The size of a recording, from [`Tape::statistics`](crate::Tape::statistics).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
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
    /// The shares of the [named regions](crate::region) that recorded something, in the order in which they first did.
    pub regions: Vec<RegionStatistics>,
}

/// What was recorded in all regions of one name, but not in regions inside them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct RegionStatistics {
    /// The name given to [`region`](crate::region).
    pub name: String,
    /// The share of [`Statistics::entries`].
    pub entries: usize,
    /// The share of [`Statistics::bytes`].
    pub bytes: usize,
}

impl Statistics {
    pub(crate) fn of(recording: &Recording) -> Self {
        let allocated_words = recording.stream.capacity() + recording.adjoints.capacity();
        let extent = recording.extent();
        Self {
            entries: extent.entries,
            variables: extent.variables,
            bytes: recording.bytes(),
            allocated_bytes: allocated_words * size_of::<u64>() + recording.outside_bytes(),
            stale_uses: recording.status.stale_uses,
            regions: regions(recording),
        }
    }
}

fn regions(recording: &Recording) -> Vec<RegionStatistics> {
    let mut regions = IndexMap::<&str, RegionStatistics>::new();
    for (mark, end) in recording.marks.stretches(recording.extent()) {
        if let Some(name) = mark.label.region.as_deref().filter(|_| mark.at != end) {
            let region =
                regions.entry(name).or_insert_with(|| RegionStatistics { name: name.into(), entries: 0, bytes: 0 });
            let adjoint_bytes = (end.variables - mark.at.variables) * recording.stride() * size_of::<f64>();
            region.entries += end.entries - mark.at.entries;
            region.bytes += end.held.saturating_sub(mark.at.held) + adjoint_bytes;
        }
    }
    regions.into_values().collect()
}
