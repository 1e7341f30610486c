//! Which rows of a field each item of a loop touches.

use std::ops::{Range, RangeFull};
use std::sync::Arc;

use super::grid::{Grid, Stencil};
use super::map::{Map, MapTable};
use super::rows::Rows;
use crate::scalar::Private;

/// Which rows of a [`Field`](super::Field) each item of a loop touches.
///
/// | Place | Item `i` touches | The kernel sees |
/// |---|---|---|
/// | `..` | row `i` | `[A; W]` |
/// | `a..b` | row `a + i` | `[A; W]` |
/// | `r`, a `usize` | row `r`, as do all others | `[A; W]` |
/// | `&list`, of `usize` or a `Layout` | the list's row `i` | `[A; W]` |
/// | `&grid`, a [`Grid`] | the box's point `i` | `[A; W]` |
/// | `&stencil`, a [`Stencil<K>`] | `K` points around that one | `[[A; W]; K]` |
/// | `&map`, a [`Map<K>`] | the map's `K` rows | `[[A; W]; K]` |
///
/// A list of `usize` is copied at each use, and the others are shared.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not name rows of a field",
    note = "a place is `..`, a range, a row, or a reference to a list of rows, a `Layout`, a `Grid`, a `Stencil` or a `Map`"
)]
pub trait Place: Sealed {}

impl<P: Sealed> Place for P {}

pub trait Sealed {
    type Index: Index;

    /// Both forms of the place, for a field of `len` rows.
    fn resolve(self, len: usize, _: Private) -> (Self::Index, Rows);
}

/// An item of a loop.
#[derive(Clone, Copy)]
pub struct Item {
    pub number: usize,
    /// Added to `number`, modulo 2⁶⁴, it gives the first row of a range or a grid. It is the same for a whole line.
    pub shift: usize,
}

/// A place as the compiled kernel's loop uses it. Each kind is a type, so that the loop is compiled for it.
pub trait Index: Sync {
    /// An `R` for each row of an item.
    type Each<R>;

    fn fetch<R: Copy>(&self, item: Item, rows: &[R]) -> Self::Each<R>;

    fn store<R: Copy>(&self, item: Item, rows: &mut [R], values: Self::Each<R>, combine: impl Fn(&mut R, R));
}

/// A place that gives each item one row.
pub trait Single: Sync {
    fn row(&self, item: Item) -> usize;
}

impl<S: Single> Index for S {
    type Each<R> = R;

    #[inline(always)]
    fn fetch<R: Copy>(&self, item: Item, rows: &[R]) -> R {
        rows[self.row(item)]
    }

    #[inline(always)]
    fn store<R: Copy>(&self, item: Item, rows: &mut [R], value: R, combine: impl Fn(&mut R, R)) {
        combine(&mut rows[self.row(item)], value);
    }
}

/// The rows count up along a line.
pub struct Counting;

impl Single for Counting {
    #[inline(always)]
    fn row(&self, item: Item) -> usize {
        item.number.wrapping_add(item.shift)
    }
}

impl Single for usize {
    #[inline(always)]
    fn row(&self, _: Item) -> usize {
        *self
    }
}

impl Single for Arc<MapTable> {
    #[inline(always)]
    fn row(&self, item: Item) -> usize {
        self.rows[item.number] as usize
    }
}

/// A place that gives each item `K` rows: `C` finds that of a column.
pub struct Several<C, const K: usize>(C);

pub trait Columns: Sync {
    fn row(&self, item: Item, column: usize) -> usize;
}

impl<const K: usize> Columns for &[[u32; K]] {
    #[inline(always)]
    fn row(&self, item: Item, column: usize) -> usize {
        self[item.number][column] as usize
    }
}

/// How far each column lies from the first.
impl<const K: usize> Columns for [isize; K] {
    #[inline(always)]
    fn row(&self, item: Item, column: usize) -> usize {
        Counting.row(item).wrapping_add_signed(self[column])
    }
}

impl<C: Columns, const K: usize> Index for Several<C, K> {
    type Each<R> = [R; K];

    #[inline(always)]
    fn fetch<R: Copy>(&self, item: Item, rows: &[R]) -> [R; K] {
        let mut fetched = [rows[self.0.row(item, 0)]; K];
        for column in 1..K {
            fetched[column] = rows[self.0.row(item, column)];
        }
        fetched
    }

    #[inline(always)]
    fn store<R: Copy>(&self, item: Item, rows: &mut [R], values: [R; K], combine: impl Fn(&mut R, R)) {
        for column in 0..K {
            combine(&mut rows[self.0.row(item, column)], values[column]);
        }
    }
}

impl Sealed for Range<usize> {
    type Index = Counting;

    fn resolve(self, _: usize, _: Private) -> (Counting, Rows) {
        (Counting, Rows::Range(self))
    }
}

impl Sealed for RangeFull {
    type Index = Counting;

    fn resolve(self, len: usize, _: Private) -> (Counting, Rows) {
        (0..len).resolve(len, Private)
    }
}

impl Sealed for usize {
    type Index = Self;

    fn resolve(self, _: usize, _: Private) -> (Self, Rows) {
        (self, Rows::Shared(self))
    }
}

impl<const D: usize> Sealed for &Grid<D> {
    type Index = Counting;

    fn resolve(self, _: usize, _: Private) -> (Counting, Rows) {
        (Counting, Rows::Grid(self.table.clone()))
    }
}

impl<const K: usize> Sealed for &Stencil<K> {
    type Index = Several<[isize; K], K>;

    fn resolve(self, _: usize, _: Private) -> (Self::Index, Rows) {
        let offsets = &self.0.offsets;
        (Several(std::array::from_fn(|column| offsets[column] - offsets[0])), Rows::Grid(self.0.clone()))
    }
}

impl<'a, const K: usize> Sealed for &'a Map<K> {
    type Index = Several<&'a [[u32; K]], K>;

    fn resolve(self, _: usize, _: Private) -> (Self::Index, Rows) {
        (Several(self.0.rows.as_chunks().0), Rows::Mapped(self.0.clone()))
    }
}

/// A list of rows, to which a reference is a [`Place`].
pub trait RowList {
    /// The list as a map.
    fn to_map(this: &Self) -> Map<1>;
}

impl RowList for [usize] {
    fn to_map(this: &Self) -> Map<1> {
        this.iter().map(|&row| [row]).collect()
    }
}

impl<const N: usize> RowList for [usize; N] {
    fn to_map(this: &Self) -> Map<1> {
        RowList::to_map(this.as_slice())
    }
}

impl RowList for Vec<usize> {
    fn to_map(this: &Self) -> Map<1> {
        RowList::to_map(this.as_slice())
    }
}

impl<L: RowList + ?Sized> Sealed for &L {
    type Index = Arc<MapTable>;

    fn resolve(self, _: usize, _: Private) -> (Self::Index, Rows) {
        let Map(table) = L::to_map(self);
        (table.clone(), Rows::Mapped(table))
    }
}
