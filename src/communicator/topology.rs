//! Grids and graphs of ranks, which say who the neighbours in a neighbour collective are.

use std::ops::Deref;

use rustc_hash::FxHashMap;

use super::balance::balanced_sizes;
use super::{Communicator, check_rank};
use crate::context::Neighbour;
use crate::error::{At, Result, Site, ensure};
use crate::wire::mix;

/// One axis of a [`Cartesian`] grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dimension {
    size: usize,
    is_periodic: bool,
}

impl Dimension {
    /// So many ranks in a line.
    pub fn bounded(size: usize) -> Self {
        Self { size, is_periodic: false }
    }

    /// So many ranks in a ring.
    pub fn periodic(size: usize) -> Self {
        Self { size, is_periodic: true }
    }

    /// The number of ranks along it.
    pub fn size(self) -> usize {
        self.size
    }

    /// Whether its ends are neighbours.
    pub fn is_periodic(self) -> bool {
        self.is_periodic
    }

    fn moved(self, coordinate: usize, steps: isize) -> Option<usize> {
        match self.is_periodic {
            true => Some((coordinate + steps.rem_euclid(self.size as isize) as usize) % self.size),
            false => coordinate.checked_add_signed(steps).filter(|&moved| moved < self.size),
        }
    }
}

/// A [`Communicator`] whose ranks form a grid, in row-major order.
///
/// The neighbours are, for each dimension, the lower and then the upper one. What a rank sends down arrives as the
/// block from above, also where both are the same rank.
///
/// ```
/// use ampi::Dimension;
/// # ampi::testing::on_ranks(3, |world| {
/// let ring = world.cartesian(&[Dimension::periodic(3)])?.expect("all ranks are in the grid");
/// let mut neighbours = [0; 2];
/// ring.neighbor_all_gather_into(&ring.rank(), &mut neighbours)?;
/// assert_eq!(neighbours.map(Some), [ring.shifted(0, -1)?, ring.shifted(0, 1)?]);
/// # Ok(()) });
/// ```
#[derive(Clone, Debug)]
pub struct Cartesian {
    communicator: Communicator,
    dimensions: Vec<Dimension>,
}

impl Communicator {
    /// Arranges the first ranks in a grid, in their order. It is collective, and the ranks that are left get `None`.
    #[doc(alias = "MPI_Cart_create")]
    #[track_caller]
    pub fn cartesian(&self, dimensions: &[Dimension]) -> Result<Option<Cartesian>> {
        self.make("cartesian", |context| {
            context.refuse_intercommunicator()?;
            let needed = dimensions.iter().fold(1_usize, |ranks, dimension| ranks.saturating_mul(dimension.size));
            ensure!(
                (1..=self.size()).contains(&needed),
                InvalidArgument,
                "the grid has {needed} places, but there are {} ranks",
                self.size()
            );
            let axes: Vec<_> = dimensions.iter().map(|dimension| (dimension.size, dimension.is_periodic)).collect();
            let Some(raw) = context.raw.cartesian(&axes)? else { return Ok(None) };
            // The neighbours come in the order down, up for each axis, and a block's lane is the index of the direction
            // in which it travels. A block from the lower neighbour travels up, so for sources the last bit is flipped.
            let neighbours = |flip: u32| {
                let lanes = 0..2 * dimensions.len() as u32;
                let rank = |lane: u32| shifted(dimensions, self.rank(), lane as usize / 2, [-1, 1][lane as usize % 2]);
                lanes.map(|lane| Neighbour { rank: rank(lane), lane: lane ^ flip }).collect()
            };
            let communicator = Self::new(self.adopt(raw)?.with_topology(neighbours(1), neighbours(0))?);
            Ok(Some(Cartesian { communicator, dimensions: dimensions.into() }))
        })
    }

    /// The same ranks, each with the neighbours that it receives from and sends to. It is collective.
    ///
    /// A neighbour may be listed more than once. Such edges match in order.
    ///
    /// # Errors
    /// On all ranks, if an edge is not listed at both its ends.
    #[doc(alias = "MPI_Dist_graph_create_adjacent")]
    #[track_caller]
    pub fn graph(&self, sources: &[usize], destinations: &[usize]) -> Result<Self> {
        self.make("graph", |context| {
            context.refuse_intercommunicator()?;
            // An edge's hash is added at one end and subtracted at the other, so the sum is zero if both list it.
            let own = self.rank() as u64;
            let outward = destinations.iter().map(|&to| mix([own, to as u64]));
            let inward = sources.iter().map(|&from| mix([from as u64, own]).wrapping_neg());
            let unmatched = context.raw.all_reduce_sum(outward.chain(inward).fold(0, u64::wrapping_add))?;
            sources.iter().chain(destinations).try_for_each(|&rank| check_rank("neighbour", rank, self.size()))?;
            ensure!(unmatched == 0, Mismatch, "an edge of the graph is listed at one of its ends only");
            let raw = |ranks: &[usize]| ranks.iter().map(|&rank| rank as i32).collect::<Vec<_>>();
            let graph = self.adopt(context.raw.graph(&raw(sources), &raw(destinations))?)?;
            graph.with_topology(in_order(sources), in_order(destinations)).map(Self::new)
        })
    }

    /// The ranks that a neighbour collective's blocks come from, in order. `None` lies beyond the edge of a grid.
    #[doc(alias = "MPI_Dist_graph_neighbors")]
    pub fn sources(&self) -> Vec<Option<usize>> {
        self.context.topology.iter().flat_map(|topology| &topology.sources).map(|source| source.rank).collect()
    }

    /// The ranks that a neighbour collective's blocks go to, as for [`sources`](Self::sources).
    pub fn destinations(&self) -> Vec<Option<usize>> {
        self.context.topology.iter().flat_map(|topology| &topology.destinations).map(|to| to.rank).collect()
    }
}

/// The neighbours of a graph. The edges to one rank get the lanes 0, 1, 2, ..., so that they match in order.
fn in_order(ranks: &[usize]) -> Vec<Neighbour> {
    let mut seen = FxHashMap::<usize, u32>::default();
    let mut lane = |rank| *seen.entry(rank).and_modify(|lane| *lane += 1).or_default();
    ranks.iter().map(|&rank| Neighbour { rank: Some(rank), lane: lane(rank) }).collect()
}

fn stride(dimensions: &[Dimension], axis: usize) -> usize {
    dimensions[axis + 1..].iter().map(|dimension| dimension.size).product()
}

fn coordinate(dimensions: &[Dimension], rank: usize, axis: usize) -> usize {
    rank / stride(dimensions, axis) % dimensions[axis].size
}

fn shifted(dimensions: &[Dimension], rank: usize, axis: usize, steps: isize) -> Option<usize> {
    let (own, stride) = (coordinate(dimensions, rank, axis), stride(dimensions, axis));
    Some(rank - own * stride + dimensions[axis].moved(own, steps)? * stride)
}

impl Cartesian {
    /// Sizes for a grid of `ranks` ranks in so many dimensions: as close to each other as can be, the largest first.
    ///
    /// It makes no MPI call, so it gives the same sizes with any library, on any thread.
    #[doc(alias = "MPI_Dims_create")]
    #[track_caller]
    pub fn balanced_sizes(ranks: usize, dimensions: usize) -> Result<Vec<usize>> {
        let balance = || -> Result<_> {
            ensure!(
                ranks > 0 && (1..=64).contains(&dimensions),
                InvalidArgument,
                "no grid has {ranks} ranks in {dimensions} dimensions"
            );
            ensure!(i32::try_from(ranks).is_ok(), TooLarge, "{ranks} ranks are more than MPI can number");
            Ok(balanced_sizes(ranks, dimensions))
        };
        balance().at(Site::here("balanced_sizes"))
    }

    /// The axes.
    #[doc(alias = "MPI_Cart_get")]
    pub fn dimensions(&self) -> &[Dimension] {
        &self.dimensions
    }

    /// Where `rank` is, if there is such a rank.
    #[doc(alias = "MPI_Cart_coords")]
    pub fn coordinates_of(&self, rank: usize) -> Option<Vec<usize>> {
        let axes = 0..self.dimensions.len();
        (rank < self.size()).then(|| axes.map(|axis| coordinate(&self.dimensions, rank, axis)).collect())
    }

    /// Where this rank is.
    pub fn coordinates(&self) -> Vec<usize> {
        self.coordinates_of(self.rank()).expect("this rank is in the grid")
    }

    /// The rank at these coordinates, if they lie in the grid.
    #[doc(alias = "MPI_Cart_rank")]
    pub fn rank_at(&self, coordinates: &[usize]) -> Option<usize> {
        let step = |rank, (axis, &at): (&Dimension, &usize)| (at < axis.size).then(|| rank * axis.size + at);
        self.dimensions.iter().zip(coordinates).try_fold(0, step).filter(|_| coordinates.len() == self.dimensions.len())
    }

    /// The rank so many steps along an axis. Beyond the edge it is `None`, which sends and receives take as nobody.
    #[doc(alias = "MPI_Cart_shift")]
    #[track_caller]
    pub fn shifted(&self, axis: usize, steps: isize) -> Result<Option<usize>> {
        self.check_axis(axis).at(Site::here("shifted"))?;
        Ok(shifted(&self.dimensions, self.rank(), axis, steps))
    }

    fn check_axis(&self, axis: usize) -> Result<()> {
        ensure!(
            axis < self.dimensions.len(),
            InvalidArgument,
            "the axis is {axis}, but the grid has {}",
            self.dimensions.len()
        );
        Ok(())
    }

    /// The part of the grid that runs through this rank along these axes, such as its row. It is collective.
    #[doc(alias = "MPI_Cart_sub")]
    #[track_caller]
    pub fn along(&self, axes: &[usize]) -> Result<Self> {
        axes.iter().try_for_each(|&axis| self.check_axis(axis)).at(Site::here("along"))?;
        let kept = || (0..self.dimensions.len()).filter(|axis| axes.contains(axis));
        let offset = |axis| coordinate(&self.dimensions, self.rank(), axis) * stride(&self.dimensions, axis);
        let part = self.split(self.rank() - kept().map(offset).sum::<usize>(), 0)?.expect("every rank has a colour");
        let dimensions: Vec<_> = kept().map(|axis| self.dimensions[axis]).collect();
        Ok(part.cartesian(&dimensions)?.expect("the part fills its grid"))
    }
}

impl Deref for Cartesian {
    type Target = Communicator;

    fn deref(&self) -> &Communicator {
        &self.communicator
    }
}

impl From<Cartesian> for Communicator {
    fn from(grid: Cartesian) -> Self {
        grid.communicator
    }
}
