//! The halo of a structured grid that is cut up among the ranks of a Cartesian communicator.

use std::array::from_fn;

use ampi_tape::Grid;

use super::Halo;
use crate::communicator::Cartesian;
use crate::error::{At, Result, Site, ensure};
use crate::wire::Layout;

impl Halo {
    /// For so many `layers` of points around the box `own`, which the neighbours among `ranks` have. Those beyond the
    /// end of an axis that is not periodic stay as they are.
    ///
    /// All ranks call it. Its messages have a communicator of their own.
    ///
    /// # Errors
    /// If the dimensions differ in number, the box is thinner than the layers, or the grid has no room for them.
    #[track_caller]
    pub fn around<const D: usize>(ranks: &Cartesian, own: &Grid<D>, layers: usize) -> Result<Self> {
        Self::toward(ranks, own, layers, D, Site::here("Halo::around"))
    }

    /// As [`around`](Self::around), without the edges and corners, which a stencil along the axes does not read.
    #[track_caller]
    pub fn across_faces<const D: usize>(ranks: &Cartesian, own: &Grid<D>, layers: usize) -> Result<Self> {
        Self::toward(ranks, own, layers, 1, Site::here("Halo::across_faces"))
    }

    /// With the neighbours whose coordinates differ along at most so many `axes`.
    #[track_caller]
    fn toward<const D: usize>(
        ranks: &Cartesian,
        own: &Grid<D>,
        layers: usize,
        axes: usize,
        site: Site,
    ) -> Result<Self> {
        // It comes before the check, so that a rank which fails leaves no other waiting here.
        let mut halo = Self::new(&ranks.duplicate()?);
        check(ranks, own, layers).at(site)?;
        let (sizes, ranges) = (own.sizes(), own.ranges());
        for (steps, tag) in Grid::new([3; D]).points().map(|point| point.map(|index| index as isize - 1)).zip(0..) {
            if (1..=axes).contains(&steps.iter().filter(|&&step| step != 0).count()) {
                let parts: [_; D] = from_fn(|axis| match (steps[axis], ranges[axis].start, ranges[axis].end) {
                    (1, start, end) => (end - layers..end, start - layers..start),
                    (-1, start, end) => (start..start + layers, end..end + layers),
                    (_, start, end) => (start..end, start..end),
                });
                let (sent, received): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
                halo = halo.sending(Layout::subarray(&sizes, &sent)?, (neighbour(ranks, steps), tag));
                halo = halo
                    .receiving(Layout::subarray(&sizes, &received)?, (neighbour(ranks, steps.map(|step| -step)), tag));
            }
        }
        Ok(halo)
    }
}

fn check<const D: usize>(ranks: &Cartesian, own: &Grid<D>, layers: usize) -> Result<()> {
    let (dimensions, sizes, ranges) = (ranks.dimensions().len(), own.sizes(), own.ranges());
    ensure!(dimensions == D, InvalidArgument, "the grid has {D} dimensions, but the ranks have {dimensions}");
    for (range, size) in ranges.iter().zip(sizes) {
        let room = range.start.min(size - range.end);
        ensure!(
            room >= layers,
            InvalidArgument,
            "a grid of {sizes:?} has no room for {layers} layers around {ranges:?}"
        );
        ensure!(
            range.len() >= layers,
            InvalidArgument,
            "the box {ranges:?} is thinner than the {layers} layers that it sends"
        );
    }
    Ok(())
}

fn neighbour<const D: usize>(ranks: &Cartesian, steps: [isize; D]) -> Option<usize> {
    let axes = ranks.coordinates().into_iter().zip(ranks.dimensions()).zip(steps);
    let moved = axes.map(|((at, axis), step)| {
        let round = if axis.is_periodic() { axis.size() } else { 0 };
        let moved = (at + round).checked_add_signed(step)?;
        Some(moved.checked_rem(round).unwrap_or(moved))
    });
    ranks.rank_at(&moved.collect::<Option<Vec<_>>>()?)
}
