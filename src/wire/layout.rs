//! Layouts: which positions of a buffer travel, and in which order.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use ampi_tape::hook::RowList;
use ampi_tape::{Data, DataMut, Element, Map};

use crate::error::{At, Result, Site, ensure, error};

/// A list of positions in a buffer, as a derived datatype of MPI's is. Cloning it is cheap.
///
/// A layout only says where elements lie. The other side may use any layout, or none, with the same sequence of basic
/// types. A position may be sent twice, but not received twice.
///
/// A reference to a layout also names rows of a [`Field`](crate::Field), as in `field.get(&layout)`.
///
/// ```
/// use ampi::Layout;
/// # ampi::testing::on_ranks(2, |world| {
/// let mut grid = [0, 1, 2, 3, 4, 5].map(|cell| cell + 10 * world.rank());
/// let column = Layout::strided(2, 1, 3);
/// if world.rank() == 0 {
///     world.send(&column.shifted(2).over(&grid)?, 1)?;
/// } else {
///     world.receive_into(&mut column.over(&mut grid)?, 0)?;
///     assert_eq!(grid, [2, 11, 12, 5, 14, 15]);
/// }
/// # Ok(()) });
/// ```
#[doc(alias = "MPI_Datatype")]
#[derive(Clone, Debug)]
pub struct Layout {
    positions: Arc<Positions>,
    extent: usize,
}

#[derive(Debug)]
struct Positions {
    list: Vec<usize>,
    /// The length that a buffer needs.
    end: usize,
    is_contiguous: bool,
    repeated: OnceLock<Option<usize>>,
    /// The list as fields take it, which the tape then shares.
    map: OnceLock<Map<1>>,
}

impl Layout {
    /// These positions, in this order: how a mesh code names its halo.
    #[doc(alias = "MPI_Type_indexed")]
    pub fn indexed(positions: impl IntoIterator<Item = usize>) -> Self {
        let list: Vec<usize> = positions.into_iter().collect();
        let end = list.iter().max().map_or(0, |last| last.saturating_add(1));
        let is_contiguous = list.windows(2).all(|pair| pair[0].checked_add(1) == Some(pair[1]));
        let positions = Positions { list, end, is_contiguous, repeated: OnceLock::new(), map: OnceLock::new() };
        Self { positions: Arc::new(positions), extent: end }
    }

    /// The first `count` positions.
    pub fn contiguous(count: usize) -> Self {
        Self::indexed(0..count)
    }

    /// `count` blocks of `length` positions each, whose starts are `stride` apart.
    #[doc(alias = "MPI_Type_vector")]
    pub fn strided(count: usize, length: usize, stride: usize) -> Self {
        Self::contiguous(length).of_elements_at((0..count).map(|block| block.saturating_mul(stride)))
    }

    /// A box in a row-major array of this `shape`, with a range for each dimension. Its extent is the whole array.
    #[doc(alias = "MPI_Type_create_subarray")]
    #[track_caller]
    pub fn subarray(shape: &[usize], ranges: &[Range<usize>]) -> Result<Self> {
        let fits = shape.len() == ranges.len()
            && shape.iter().zip(ranges).all(|(&size, range)| range.start <= range.end && range.end <= size);
        if !fits {
            return Err(error!(InvalidArgument, "the ranges {ranges:?} do not lie in an array of shape {shape:?}")
                .at(Site::here("Layout::subarray")));
        }
        let dimensions = shape.iter().zip(ranges).map(|(&size, range)| Self::indexed(range.clone()).resized(size));
        Ok(dimensions.fold(Self::contiguous(1), |outer, inner| outer.of(&inner)))
    }

    /// The layouts' positions, one list after another.
    pub fn chain<'a>(layouts: impl IntoIterator<Item = &'a Self>) -> Self {
        Self::indexed(layouts.into_iter().flat_map(Self::positions).copied())
    }

    /// The same positions, with another extent: the step from one copy of it to the next in [`of`](Self::of).
    #[doc(alias = "MPI_Type_create_resized")]
    #[must_use]
    pub fn resized(&self, extent: usize) -> Self {
        Self { positions: self.positions.clone(), extent }
    }

    /// The positions moved up by `offset`, with the same extent.
    #[must_use]
    pub fn shifted(&self, offset: usize) -> Self {
        self.of_elements_at([offset]).resized(self.extent)
    }

    /// Nests: at each position of this layout stands a copy of `inner`, and positions count in `inner`'s extent.
    ///
    /// `Layout::contiguous(n).of(&inner)` is `inner` n times over.
    #[doc(alias = "MPI_Type_contiguous")]
    #[must_use]
    pub fn of(&self, inner: &Self) -> Self {
        let starts = self.positions().iter().map(|position| position.saturating_mul(inner.extent));
        inner.of_elements_at(starts).resized(self.extent.saturating_mul(inner.extent))
    }

    /// A copy of this layout at each start. A position that overflows becomes `usize::MAX`, which fits no buffer.
    fn of_elements_at(&self, starts: impl IntoIterator<Item = usize>) -> Self {
        Self::indexed(
            starts
                .into_iter()
                .flat_map(|start| self.positions().iter().map(move |position| start.saturating_add(*position))),
        )
    }

    /// The positions, in the order in which they travel.
    pub fn positions(&self) -> &[usize] {
        &self.positions.list
    }

    /// The number of positions.
    pub fn count(&self) -> usize {
        self.positions().len()
    }

    /// The step from one copy to the next. It is one more than the highest position, unless it was set.
    pub fn extent(&self) -> usize {
        self.extent
    }

    fn repeated_position(&self) -> Option<usize> {
        *self.positions.repeated.get_or_init(|| {
            let mut sorted = self.positions().to_vec();
            sorted.sort_unstable();
            sorted.windows(2).find(|pair| pair[0] == pair[1]).map(|pair| pair[0])
        })
    }

    /// Fails unless a buffer of `length` elements can be received into through it.
    pub(crate) fn check_receiving(&self, length: usize) -> Result<()> {
        self.check_fit(length).and_then(|()| crate::wire::check_writable(self.repeated_position()))
    }

    /// Lays it over a buffer, borrowed or owned. The result is sent and received like any other data.
    ///
    /// # Errors
    /// If a position lies past the buffer's end.
    #[track_caller]
    pub fn over<D: Data>(&self, buffer: D) -> Result<Laid<D>> {
        self.check_fit(D::count(&buffer)).at(Site::here("Layout::over"))?;
        Ok(Laid { buffer, layout: self.clone() })
    }

    pub(crate) fn check_fit(&self, length: usize) -> Result<()> {
        let end = self.positions.end;
        ensure!(
            end <= length,
            InvalidArgument,
            "the layout names position {}, but the buffer has {length} elements",
            end - 1
        );
        Ok(())
    }

    /// Copies its elements out of `field`, which stays in use while a request sends the copy.
    #[track_caller]
    pub fn pack<E: Element>(&self, field: &[E]) -> Result<Vec<E>> {
        self.check_fit(field.len()).at(Site::here("Layout::pack"))?;
        Ok(self.positions().iter().map(|&position| field[position]).collect())
    }

    /// As [`pack`](Self::pack), into a buffer of exactly its length, such as a persistent request's.
    #[track_caller]
    pub fn pack_into<E: Element>(&self, field: &[E], packed: &mut [E]) -> Result<()> {
        self.check_packed(field.len(), packed.len()).at(Site::here("Layout::pack_into"))?;
        packed.iter_mut().zip(self.positions()).for_each(|(item, &position)| *item = field[position]);
        Ok(())
    }

    /// Copies `packed` to its positions in `field`.
    #[track_caller]
    pub fn unpack<E: Element>(&self, packed: &[E], field: &mut [E]) -> Result<()> {
        let checked = self.check_packed(field.len(), packed.len()).and_then(|()| self.check_receiving(field.len()));
        checked.at(Site::here("Layout::unpack"))?;
        packed.iter().zip(self.positions()).for_each(|(item, &position)| field[position] = *item);
        Ok(())
    }

    fn check_packed(&self, field: usize, packed: usize) -> Result<()> {
        ensure!(
            packed == self.count(),
            InvalidArgument,
            "the layout has {} positions, but the packed buffer {packed} elements",
            self.count()
        );
        self.check_fit(field)
    }

    fn as_range(&self) -> Option<Range<usize>> {
        self.positions.is_contiguous.then(|| self.positions.end - self.count()..self.positions.end)
    }
}

impl RowList for Layout {
    fn to_map(this: &Self) -> Map<1> {
        this.positions.map.get_or_init(|| RowList::to_map(this.positions())).clone()
    }
}

impl PartialEq for Layout {
    fn eq(&self, other: &Self) -> bool {
        (self.positions(), self.extent) == (other.positions(), other.extent)
    }
}

impl Eq for Layout {}

/// A buffer with a [`Layout`] over it, from [`Layout::over`].
#[derive(Clone, Debug)]
pub struct Laid<D> {
    buffer: D,
    layout: Layout,
}

impl<D> Laid<D> {
    /// The whole buffer.
    pub fn buffer(&self) -> &D {
        &self.buffer
    }

    /// The whole buffer, to be changed but not resized.
    pub fn buffer_mut<E>(&mut self) -> &mut [E]
    where
        D: AsMut<[E]>,
    {
        self.buffer.as_mut()
    }

    /// Gives the buffer back.
    pub fn into_buffer(self) -> D {
        self.buffer
    }
}

impl<D: Data> Data for Laid<D> {
    type Item = D::Item;

    fn count(this: &Self) -> usize {
        this.layout.count()
    }

    fn as_slice(this: &Self) -> Option<&[D::Item]> {
        D::as_slice(&this.buffer)?.get(this.layout.as_range()?)
    }

    #[inline]
    fn for_each(this: &Self, range: Range<usize>, mut visit: impl FnMut(&D::Item)) {
        for &position in &this.layout.positions()[range] {
            D::for_each(&this.buffer, position..position + 1, &mut visit);
        }
    }
}

impl<D: DataMut> DataMut for Laid<D> {
    fn as_mut_slice(this: &mut Self) -> Option<&mut [D::Item]> {
        D::as_mut_slice(&mut this.buffer)?.get_mut(this.layout.as_range()?)
    }

    #[inline]
    fn for_each_mut(this: &mut Self, range: Range<usize>, mut visit: impl FnMut(&mut D::Item)) {
        for &position in &this.layout.positions()[range] {
            D::for_each_mut(&mut this.buffer, position..position + 1, &mut visit);
        }
    }

    fn repeated_position(this: &Self) -> Option<usize> {
        this.layout.repeated_position().or_else(|| D::repeated_position(&this.buffer))
    }
}
