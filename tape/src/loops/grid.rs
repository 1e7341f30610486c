//! Structured grids: boxes of points, and stencils around them.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::coverage::Coverage;
use super::tile::Tile;
use crate::engine::{Error, ErrorKind, Result};

/// A box of points in a structured grid of 1 to 3 dimensions. As a [`Place`](super::Place), it has an item for each point.
///
/// A field on the grid has a row for each point of the whole grid, with the last index running fastest. No map is stored.
///
/// ```
/// use ampi_tape::Grid;
///
/// let grid = Grid::new([4, 5]);
/// let interior = grid.within([1..3, 1..4])?;
/// assert_eq!((grid.len(), interior.len()), (20, 6));
/// assert_eq!(interior.row([1, 2]), Some(7));
/// let cross = interior.stencil([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]])?;
/// # Ok::<(), ampi_tape::Error>(())
/// ```
#[derive(Clone)]
pub struct Grid<const D: usize> {
    sizes: [usize; D],
    ranges: [Range<usize>; D],
    pub(super) table: Arc<GridTable>,
}

impl<const D: usize> Grid<D> {
    /// All points of a grid with so many along each axis.
    ///
    /// # Panics
    /// If there are more than `isize::MAX` points.
    pub fn new(sizes: [usize; D]) -> Self {
        const { assert!(1 <= D && D <= 3, "a grid has 1 to 3 dimensions") };
        let points = sizes.iter().try_fold(1_isize, |points, &size| points.checked_mul(size.max(1).try_into().ok()?));
        assert!(points.is_some(), "a grid of {sizes:?} has too many points");
        Self::boxed(sizes, sizes.map(|size| 0..size))
    }

    fn boxed(sizes: [usize; D], ranges: [Range<usize>; D]) -> Self {
        Self { table: Arc::new(GridTable::new(sizes, &ranges, vec![0])), sizes, ranges }
    }

    /// Another box of the same grid. The ranges count from the grid's corner.
    ///
    /// # Errors
    /// If a range runs backwards, or past the grid's end.
    pub fn within(&self, ranges: [Range<usize>; D]) -> Result<Self> {
        if ranges.iter().zip(self.sizes).any(|(range, size)| range.start > range.end || range.end > size) {
            let message = format!("the box {ranges:?} does not lie in a grid of {:?} points", self.sizes);
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        Ok(Self::boxed(self.sizes, ranges))
    }

    /// The box without its outermost `layers` of points on every side, such as those of a halo.
    #[must_use]
    pub fn interior(&self, layers: usize) -> Self {
        let shrunk = |Range { start, end }: Range<usize>| {
            let start = start.saturating_add(layers).min(end);
            start..end.saturating_sub(layers).max(start)
        };
        Self::boxed(self.sizes, self.ranges.clone().map(shrunk))
    }

    /// For each point of the box, the points at these offsets from it.
    ///
    /// # Errors
    /// If one of them lies outside the grid.
    pub fn stencil<const K: usize>(&self, offsets: [[isize; D]; K]) -> Result<Stencil<K>> {
        const { assert!(K > 0, "a stencil has at least one offset") };
        let (Self { sizes, ranges, .. }, mut distances) = (self, vec![0; K]);
        for (offset, distance) in offsets.iter().zip(&mut distances).filter(|_| !self.is_empty()) {
            for ((&along, range), &size) in offset.iter().zip(ranges).zip(sizes) {
                if range.start.checked_add_signed(along).is_none_or(|start| start > size - range.len()) {
                    let message =
                        format!("from the box {ranges:?}, the offset {offset:?} leaves a grid of {sizes:?} points");
                    return Err(Error::new(ErrorKind::InvalidArgument, message));
                }
                *distance = *distance * size as isize + along;
            }
        }
        Ok(Stencil(Arc::new(GridTable::new(*sizes, ranges, distances))))
    }

    /// The number of points in the box.
    pub fn len(&self) -> usize {
        self.table.items()
    }

    /// Whether the box has no points.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The whole grid's points along each axis.
    pub fn sizes(&self) -> [usize; D] {
        self.sizes
    }

    /// The box's indices along each axis.
    pub fn ranges(&self) -> [Range<usize>; D] {
        self.ranges.clone()
    }

    /// The indices of the box's points, in the order of a loop's items.
    pub fn points(&self) -> impl Iterator<Item = [usize; D]> + use<D> {
        let ranges = self.ranges();
        (0..self.len()).map(move |mut item| {
            let mut point = [0; D];
            for (index, range) in point.iter_mut().zip(&ranges).rev() {
                (*index, item) = (range.start + item % range.len(), item / range.len());
            }
            point
        })
    }

    /// The row of a field that belongs to `point`, if that lies in the box.
    pub fn row(&self, point: [usize; D]) -> Option<usize> {
        let is_inside = point.iter().zip(&self.ranges).all(|(index, range)| range.contains(index));
        is_inside.then(|| point.iter().zip(self.sizes).fold(0, |row, (index, size)| row * size + index))
    }
}

impl<const D: usize> fmt::Debug for Grid<D> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Grid").field("sizes", &self.sizes).field("ranges", &self.ranges).finish()
    }
}

/// `K` points around each point of a box, from [`Grid::stencil`]. It is a [`Place`](super::Place).
#[derive(Clone)]
pub struct Stencil<const K: usize>(pub(super) Arc<GridTable>);

impl<const K: usize> fmt::Debug for Stencil<K> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Stencil").finish_non_exhaustive()
    }
}

/// A stencil of any size, on a grid of any dimension.
pub struct GridTable {
    /// The rows of a field on the grid.
    pub points: usize,
    /// The box's points along each axis.
    pub shape: Vec<usize>,
    /// For each column, how many rows it lies from the item's own point.
    pub offsets: Vec<isize>,
    /// The row of the first item's point.
    first: usize,
    /// As a [`Tile`]'s. Axes that lie end to end in memory count as one.
    extents: [usize; 3],
    strides: [usize; 3],
    coverage: OnceLock<Coverage>,
}

impl GridTable {
    fn new<const D: usize>(sizes: [usize; D], ranges: &[Range<usize>; D], offsets: Vec<isize>) -> Self {
        let (mut points, mut first, mut extents, mut strides, mut level) = (1, 0, [1; 3], [1; 3], 0);
        for (size, range) in sizes.iter().zip(ranges).rev() {
            if extents[level] * strides[level] != points {
                level += 1;
                strides[level] = points;
            }
            extents[level] *= range.len();
            first += range.start * points;
            points *= size;
        }
        let shape = ranges.iter().map(Range::len).collect();
        Self { points, shape, offsets, first, extents, strides, coverage: OnceLock::new() }
    }

    pub fn items(&self) -> usize {
        self.extents.iter().product()
    }

    pub fn tile(&self) -> Tile {
        Tile::regular(0, self.extents)
    }

    pub fn row(&self, item: usize, column: usize) -> usize {
        let ([length, lines, _], [_, line, plane]) = (self.extents, self.strides);
        let row = self.first + item % length + item / length % lines * line + item / length / lines * plane;
        row.wrapping_add_signed(self.offsets[column])
    }

    /// Visits the rows of the first column, line by line.
    #[inline]
    pub fn for_each_line(&self, mut visit: impl FnMut(Range<usize>)) {
        let ([length, lines, planes], first) = (self.extents, self.first.wrapping_add_signed(self.offsets[0]));
        for plane in (0..planes).filter(|_| length > 0) {
            for line in 0..lines {
                let start = first + line * self.strides[1] + plane * self.strides[2];
                visit(start..start + length);
            }
        }
    }

    /// The rows of all columns, item by item.
    pub fn rows(&self) -> impl Iterator<Item = usize> {
        (0..self.items()).flat_map(move |item| (0..self.offsets.len()).map(move |column| self.row(item, column)))
    }

    pub fn coverage(&self) -> &Coverage {
        self.coverage.get_or_init(|| Coverage::new(self.rows(), self.points))
    }
}
