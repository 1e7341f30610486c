//! How large a recording is.

use std::fmt;

use indexmap::IndexMap;

use crate::engine::Slot;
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
    /// How often a comparison found a variable exactly equal to another number, here or in a nested recording that
    /// has ended. Code that takes a shortcut at such a tie gives the shortcut's derivative.
    #[cfg_attr(feature = "serde", serde(default))]
    pub ties: usize,
    /// Where the ties happened while [they were being located](crate::Tape::set_locate_ties), the earliest first.
    #[cfg_attr(feature = "serde", serde(default))]
    pub tie_places: Vec<TiePlace>,
    /// How often a value of another rank or thread was imported. Each import is also one of the variables.
    #[cfg_attr(feature = "serde", serde(default))]
    pub imports: usize,
    /// How many tapes the recording has: its own, and one for each thread that recorded beside others.
    #[cfg_attr(feature = "serde", serde(default))]
    pub threads: usize,
}

/// A comparison that tied exactly on a variable. It displays as one line for a report.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct TiePlace {
    /// The file, line and column of the comparison, which may lie in another crate.
    pub comparison: String,
    /// The innermost call in the program's own code: its file, line and column, or, in a build without debug
    /// information, its function.
    pub caller: Option<String>,
    /// The innermost [named region](crate::region).
    pub region: Option<String>,
    /// The share of [`Statistics::ties`].
    pub count: usize,
}

impl fmt::Display for TiePlace {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = if self.count == 1 { "" } else { "s" };
        write!(formatter, "{} exact tie{plural} at {}", self.count, self.comparison)?;
        if let Some(caller) = self.caller.as_ref().filter(|caller| !caller.ends_with(&self.comparison)) {
            write!(formatter, ", called from {caller}")?;
        }
        self.region.iter().try_for_each(|region| write!(formatter, ", in region {region:?}"))
    }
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
    /// The share of [`Statistics::imports`].
    #[cfg_attr(feature = "serde", serde(default))]
    pub imports: usize,
}

impl Statistics {
    pub(crate) fn of(recording: &Recording) -> Self {
        let sum = |figure: fn(&Recording) -> usize| recording.tapes().map(figure).sum();
        Self {
            entries: sum(|tape| tape.extent().entries),
            variables: sum(Recording::variables),
            bytes: recording.bytes(),
            allocated_bytes: sum(|tape| {
                tape.stream.allocated_bytes() + tape.adjoints.capacity() * size_of::<f64>() + tape.outside_bytes()
            }),
            imports: sum(|tape| tape.imports.count(0..Slot::MAX)),
            threads: recording.tapes().count(),
            stale_uses: recording.status.stale_uses,
            regions: regions(recording),
            ties: recording.status.ties.count,
            tie_places: tie_places(recording),
        }
    }
}

fn tie_places(recording: &Recording) -> Vec<TiePlace> {
    let places = recording.status.ties.places.iter().map(|((site, region), &count)| TiePlace {
        comparison: site.location.to_string(),
        caller: site.user_frame.as_deref().map(String::from),
        region: region.as_deref().map(String::from),
        count,
    });
    places.collect()
}

fn regions(recording: &Recording) -> Vec<RegionStatistics> {
    let mut regions = IndexMap::<&str, RegionStatistics>::new();
    for tape in recording.tapes() {
        for (mark, end) in tape.marks.stretches(tape.extent()) {
            let Some(name) = mark.label.region.as_deref().filter(|_| mark.at != end) else { continue };
            let region =
                regions.entry(name).or_insert_with(|| RegionStatistics { name: name.into(), ..Default::default() });
            let adjoint_bytes = (end.variables - mark.at.variables) * tape.stride() * size_of::<f64>();
            region.entries += end.entries - mark.at.entries;
            region.bytes += end.held.saturating_sub(mark.at.held) + adjoint_bytes;
            region.imports += tape.imports.count(mark.at.variables as Slot + 1..end.variables as Slot + 1);
        }
    }
    regions.into_values().collect()
}
