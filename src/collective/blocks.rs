//! Blocks of varying size and place: the `v` and `w` forms.

use std::ops::Range;
use std::sync::Arc;

use ampi_tape::Data;

use crate::error::Result;
use crate::wire::{Laid, Layout};

/// The parts of a buffer that go to or come from each rank, in place of MPI's counts and displacements.
///
/// A collective that is given a buffer with blocks [over](Self::over) it runs in its `v` form. All ranks must then
/// pass one, also those that are not the root; their blocks are ignored. Cloning it is cheap.
///
/// ```
/// use ampi::Blocks;
/// # ampi::testing::on_ranks(3, |world| {
/// let mut all = [0; 3];
/// let own = vec![world.rank(); world.rank()];
/// world.all_gather_into(&own, &mut Blocks::new([0, 1, 2]).over(&mut all))?;
/// assert_eq!(all, [1, 2, 2]);
/// # Ok(()) });
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Blocks {
    ranges: Arc<[Range<usize>]>,
    /// Two blocks that overlap.
    overlap: Option<[usize; 2]>,
}

impl Blocks {
    /// Blocks of so many elements, side by side from the start of the buffer.
    pub fn new(counts: impl IntoIterator<Item = usize>) -> Self {
        let mut end = 0_usize;
        let range = |count| {
            let start = end;
            end = end.saturating_add(count);
            start..end
        };
        Self { ranges: counts.into_iter().map(range).collect(), overlap: None }
    }

    /// Blocks anywhere in the buffer. They may overlap if they are only sent.
    pub fn at(ranges: impl IntoIterator<Item = Range<usize>>) -> Self {
        let ranges: Arc<[_]> = ranges.into_iter().collect();
        let mut order: Vec<usize> = (0..ranges.len()).filter(|&block| !ranges[block].is_empty()).collect();
        order.sort_by_key(|&block| ranges[block].start);
        let overlap = order.array_windows().copied().find(|&[first, next]| ranges[first].end > ranges[next].start);
        Self { ranges, overlap }
    }

    /// Each block's elements.
    pub fn ranges(&self) -> &[Range<usize>] {
        &self.ranges
    }

    /// The length that a buffer needs.
    pub fn extent(&self) -> usize {
        self.ranges.iter().map(|range| range.end).max().unwrap_or(0)
    }

    /// Lays them over a buffer, borrowed or owned. The collective checks that they fit.
    pub fn over<D: Data>(&self, buffer: D) -> Blocked<D> {
        Blocked { buffer, blocks: self.clone() }
    }

    /// A buffer with one block for each layout: the `w` form.
    ///
    /// # Errors
    /// If a position lies past the buffer's end.
    #[track_caller]
    pub fn of_layouts<D: Data>(layouts: &[Layout], buffer: D) -> Result<Blocked<Laid<D>>> {
        Ok(Self::new(layouts.iter().map(Layout::count)).over(Layout::chain(layouts).over(buffer)?))
    }

    pub(super) fn overlap(&self) -> Option<[usize; 2]> {
        self.overlap
    }

    /// Copies each block out of `all`.
    pub(super) fn split<E: Clone>(&self, all: &[E]) -> Vec<Vec<E>> {
        self.ranges.iter().map(|range| all[range.clone()].to_vec()).collect()
    }

    /// The parts, side by side in one buffer.
    pub(super) fn join<D: Data>(parts: &[D]) -> Blocked<Vec<D::Item>> {
        let blocks = Self::new(parts.iter().map(D::count));
        let mut all = Vec::with_capacity(blocks.extent());
        parts.iter().for_each(|part| D::for_each(part, 0..D::count(part), |item| all.push(*item)));
        blocks.over(all)
    }
}

/// A buffer with [`Blocks`] over it.
#[derive(Clone, Debug)]
pub struct Blocked<D> {
    pub(super) buffer: D,
    pub(super) blocks: Blocks,
}

impl<D> Blocked<D> {
    /// The blocks.
    pub fn blocks(&self) -> &Blocks {
        &self.blocks
    }

    /// The whole buffer.
    pub fn buffer(&self) -> &D {
        &self.buffer
    }

    /// The whole buffer, to be changed.
    pub fn buffer_mut(&mut self) -> &mut D {
        &mut self.buffer
    }

    /// Gives the buffer back.
    pub fn into_buffer(self) -> D {
        self.buffer
    }
}
