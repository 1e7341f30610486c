//! A recording's size and its waits, by region and over the ranks.

use std::fmt;

use ampi_tape::{Element, Structure, Value};
use indexmap::IndexMap;

use crate::communicator::Communicator;
use crate::error::{At, Result, Site};
use crate::recording::Recording;

/// So many regions are printed.
const MOST_ROWS: usize = 20;

/// One figure over the ranks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Element)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[ampi(crate = ampi_tape)]
#[non_exhaustive]
pub struct Spread {
    /// The sum.
    pub total: f64,
    /// The largest.
    pub max: f64,
    /// The lowest rank that has the largest.
    pub max_rank: usize,
}

/// What was recorded in the [regions](crate::region) of one name, but not in regions inside them.
#[derive(Clone, Debug, Default, PartialEq, Structure)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[ampi(crate = ampi_tape)]
#[non_exhaustive]
pub struct RegionProfile {
    /// The name, or `None` for all that lies outside any region.
    pub name: Option<String>,
    /// The tape's entries.
    pub entries: Spread,
    /// The tape's bytes.
    pub bytes: Spread,
    /// The active messages that were sent, and the collectives that were recorded.
    pub messages: Spread,
    /// The seconds that the sweeps so far have waited for their adjoints.
    pub seconds_waited: Spread,
    /// How often a value of another rank or thread was imported. Waits for importers count outside any region.
    #[cfg_attr(feature = "serde", serde(default))]
    pub imports: Spread,
}

/// From [`Recording::profile`]. It prints as a table whose length does not depend on the number of ranks.
///
/// ```
/// # ampi::testing::on_ranks(3, |world| {
/// let recording = world.record()?;
/// let x = recording.input(&2.0);
/// let _flux = ampi::region("flux");
/// recording.gradient(world.all_reduce(x * x, ampi::Sum)?)?;
/// let profile = recording.profile()?;
/// assert_eq!((profile.regions[1].name.as_deref(), profile.regions[1].messages.total), (Some("flux"), 3.0));
/// # Ok(()) });
/// ```
#[derive(Clone, Debug, Default, PartialEq, Structure)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[ampi(crate = ampi_tape)]
#[non_exhaustive]
pub struct Profile {
    /// How many ranks it covers.
    pub ranks: usize,
    /// What lies outside any region, and then each region.
    pub regions: Vec<RegionProfile>,
}

impl<V: Value> Recording<V> {
    /// The figures of this rank alone.
    pub fn local_profile(&self) -> Profile {
        let statistics = self.statistics();
        let figures = |entries, bytes, imports| [entries, bytes, 0, 0, imports].map(|figure: usize| figure as f64);
        let mut rows = IndexMap::from([(None, figures(statistics.entries, statistics.bytes, statistics.imports))]);
        for region in statistics.regions {
            let share = figures(region.entries, region.bytes, region.imports);
            rows[0] = std::array::from_fn(|index| rows[0][index] - share[index]);
            rows.insert(Some(region.name), share);
        }
        for (name, messages, seconds) in self.record.traffic_by_region() {
            rows.entry(name).or_default()[2..4].copy_from_slice(&[messages as f64, seconds]);
        }
        let own = |figure| Spread { total: figure, max: figure, max_rank: self.record.membership.rank };
        let row = |(name, figures): (_, [f64; 5])| {
            let [entries, bytes, messages, seconds_waited, imports] = figures.map(own);
            RegionProfile { name, entries, bytes, messages, seconds_waited, imports }
        };
        Profile { ranks: 1, regions: rows.into_iter().map(row).collect() }
    }

    /// The figures of all ranks, on all. It is collective, and takes O(log P) rounds.
    #[track_caller]
    pub fn profile(&self) -> Result<Profile> {
        self.local_profile().reduce(&self.communicator).at(Site::here("profile"))
    }
}

impl Profile {
    /// Merges all ranks' profiles up a binomial tree, and broadcasts the result.
    fn reduce(mut self, world: &Communicator) -> Result<Self> {
        let (private, rank) = (world.private()?, world.rank());
        for distance in (0..world.size().next_power_of_two().ilog2()).map(|step| 1 << step) {
            if rank & distance != 0 {
                private.send_structure(&self, rank - distance)?;
                break;
            } else if rank + distance < world.size() {
                self.merge(private.receive_structure(rank + distance)?.0);
            }
        }
        let mut all = Some(self);
        private.broadcast_structure(&mut all, 0).map(|()| all.unwrap_or_default())
    }

    /// Adds the figures of `other`, which covers higher ranks.
    fn merge(&mut self, other: Self) {
        let mut rows: IndexMap<_, _> = self.regions.drain(..).map(|row| (row.name.clone(), row)).collect();
        for mut theirs in other.regions {
            let ours = rows
                .entry(theirs.name.clone())
                .or_insert_with_key(|name| RegionProfile { name: name.clone(), ..Default::default() });
            for (ours, theirs) in ours.figures().into_iter().zip(theirs.figures()) {
                *ours =
                    Spread { total: ours.total + theirs.total, ..if theirs.max > ours.max { *theirs } else { *ours } };
            }
        }
        *self = Self { ranks: self.ranks + other.ranks, regions: rows.into_values().collect() };
    }
}

impl RegionProfile {
    fn figures(&mut self) -> [&mut Spread; 5] {
        [&mut self.entries, &mut self.bytes, &mut self.messages, &mut self.seconds_waited, &mut self.imports]
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "mean / largest (its rank), over {} rank(s)\n{:24}", self.ranks, "region")?;
        const COLUMNS: [(&str, f64, usize); 5] =
            [("entries", 1.0, 0), ("kB", 1e3, 1), ("messages", 1.0, 0), ("ms waited", 1e-3, 1), ("imports", 1.0, 0)];
        let columns = &COLUMNS[..COLUMNS.len() - usize::from(self.regions.iter().all(|row| row.imports.total == 0.0))];
        columns.iter().try_for_each(|(title, ..)| write!(formatter, "{title:>26}"))?;
        let mut rows = self.regions.clone();
        rows.sort_by(|a, b| b.bytes.total.total_cmp(&a.bytes.total));
        for row in rows.iter_mut().take(MOST_ROWS) {
            let name = row.name.as_ref().map_or("(outside any region)".into(), |name| name.escape_debug().to_string());
            write!(formatter, "\n{name:24.24}")?;
            for (figure, &(_, unit, digits)) in row.figures().into_iter().zip(columns) {
                let (mean, max) = (figure.total / unit / self.ranks as f64, figure.max / unit);
                write!(formatter, "{:>26}", format!("{mean:.digits$} / {max:.digits$} ({})", figure.max_rank))?;
            }
        }
        if rows.len() > MOST_ROWS {
            write!(formatter, "\nand {} smaller regions", rows.len() - MOST_ROWS)
        } else {
            Ok(())
        }
    }
}
