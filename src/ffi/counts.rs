//! Fits the blocks of a collective into MPI's counts and displacements, which are `int`s.
//!
//! Usually they count [`Unit`]s. If a buffer has more than 2³¹ − 1 of those, they count *granules* instead: the longest
//! run of units that divides every block's length and start. Ranks may choose different granules, since only the
//! sequences of basic types have to match (MPI 3.1, section 5.1).

use std::ffi::c_int;
use std::ops::Range;

use super::{Peer, Routine, Unit};
use crate::error::{Result, ensure, error};

const MOST: usize = c_int::MAX as usize;

/// The blocks of one buffer.
#[derive(Default)]
pub(super) struct BufferCounts {
    /// Each block's bytes and, for [`Routine::Pairwise`], its peer.
    pub blocks: Vec<(Range<usize>, Option<Peer>)>,
    pub counts: Vec<c_int>,
    /// They are filled in for the `v` forms only.
    pub displacements: Vec<c_int>,
    /// The byte of the buffer at which the displacement is 0.
    pub origin: usize,
    /// The bytes that the buffer must have.
    pub extent: usize,
}

impl BufferCounts {
    fn list(&mut self, blocks: impl Iterator<Item = (Range<usize>, Option<Peer>)>) {
        self.blocks.clear();
        self.blocks.extend(blocks);
        self.counts.clear();
        self.displacements.clear();
        self.origin = 0;
        self.extent = self.blocks.iter().map(|(bytes, _)| bytes.end).max().unwrap_or(0);
    }

    /// The count of a side whose blocks are equal.
    pub fn count(&self) -> Option<c_int> {
        self.counts.first().copied()
    }

    fn nonempty(&self) -> impl Iterator<Item = &Range<usize>> {
        self.blocks.iter().map(|(bytes, _)| bytes).filter(|bytes| !bytes.is_empty())
    }

    /// Counts the blocks in granules of so many bytes, or gives `None` if an `int` overflows.
    fn count_in(&mut self, granule: Unit, is_varying: bool) -> Option<()> {
        for (bytes, _) in &self.blocks {
            self.counts.push(granule.count(bytes.len()).try_into().ok()?);
        }
        debug_assert!(
            is_varying || self.counts.windows(2).all(|pair| pair[0] == pair[1]),
            "unequal blocks need the `v` form"
        );
        if is_varying {
            // Displacements may be negative, so moving the origin into the buffer doubles their reach.
            let origin =
                self.nonempty().map(|bytes| granule.count(bytes.start)).max().unwrap_or(0).saturating_sub(MOST);
            self.origin = origin * granule.size;
            for (bytes, _) in &self.blocks {
                let start = if bytes.is_empty() { origin } else { granule.count(bytes.start) };
                self.displacements.push(start.checked_signed_diff(origin)?.try_into().ok()?);
            }
        }
        Some(())
    }
}

/// The blocks of both buffers of a collective, as MPI takes them.
pub(crate) struct Counts {
    pub(super) sent: BufferCounts,
    pub(super) received: BufferCounts,
    pub(super) unit: Unit,
    /// In units.
    pub(super) granule: usize,
    /// Whether the call is in its `v` form.
    pub(super) is_varying: bool,
}

impl Default for Counts {
    fn default() -> Self {
        Self {
            sent: BufferCounts::default(),
            received: BufferCounts::default(),
            unit: Unit::of(None),
            granule: 1,
            is_varying: false,
        }
    }
}

impl Counts {
    /// Takes the bytes and the peer of each block that is sent and received, in a group of so many `ranks`.
    pub fn set(
        &mut self,
        (routine, is_varying): (Routine, bool),
        unit: Unit,
        ranks: usize,
        sent: impl Iterator<Item = (Range<usize>, Option<Peer>)>,
        received: impl Iterator<Item = (Range<usize>, Option<Peer>)>,
    ) -> Result<()> {
        self.sent.list(sent);
        self.received.list(received);
        (self.unit, self.granule, self.is_varying) = (unit, 1, is_varying);
        let mut units = unit.count(self.sent.extent.max(self.received.extent));
        match routine {
            Routine::Pairwise => return Ok(()),
            // The libraries forward many ranks' blocks as one message, whose count must not overflow either.
            Routine::Gather(_) | Routine::Scatter(_) if !is_varying => {
                let block = self.sent.nonempty().chain(self.received.nonempty()).next().map_or(0, Range::len);
                units = units.max(unit.count(block).saturating_mul(ranks));
            }
            _ => {}
        }
        if units > MOST {
            // MPI's own ops are defined on basic types only (MPI 3.1, section 5.9.2).
            ensure!(
                routine.op().is_none(),
                TooLarge,
                "{units} values are more than the {MOST} that MPI can reduce: reduce the data in parts"
            );
            let blocks = self.sent.nonempty().chain(self.received.nonempty());
            self.granule =
                unit.count(blocks.fold(0, |common, bytes| gcd(gcd(common, bytes.start), bytes.len()))).max(1);
        }
        let granule = Unit { size: unit.size * self.granule, ..unit };
        let counted = self.sent.count_in(granule, is_varying).and(self.received.count_in(granule, is_varying));
        counted.ok_or_else(|| {
            error!(
                TooLarge,
                "the blocks reach over {units} values, and MPI can count {MOST}: make their lengths and starts \
                 multiples of {}, or send the data in parts",
                units.div_ceil(MOST)
            )
        })
    }
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}
