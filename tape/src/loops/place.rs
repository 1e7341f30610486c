//! Which rows of a field each item of a loop touches.

use std::ops::{Range, RangeFull};
use std::sync::Arc;

use super::map::{Map, MapTable};
use crate::scalar::Private;

/// Which rows of a [`Field`](super::Field) each item of a loop touches.
///
/// | Place | Item `i` touches | The kernel sees |
/// |---|---|---|
/// | `..` | row `i` | `[A; W]` |
/// | `a..b` | row `a + i` | `[A; W]` |
/// | `r`, a `usize` | row `r`, as do all others | `[A; W]` |
/// | `&map`, a [`Map<K>`] | the map's `K` rows | `[[A; W]; K]` |
pub trait Place: Sealed {}

impl<P: Sealed> Place for P {}

pub trait Sealed {
    type Index: Index;

    /// Both forms of the place, for a field of `len` rows.
    fn resolve(self, len: usize, _: Private) -> (Self::Index, Rows);
}

/// A place as the forward loop uses it. Each kind is a type, so that the loop is compiled for it.
pub trait Index: Copy + Sync {
    /// An `R` for each row of an item.
    type Each<R>;

    fn fetch<R: Copy>(self, item: usize, rows: &[R]) -> Self::Each<R>;

    fn store<R: Copy>(self, item: usize, rows: &mut [R], values: Self::Each<R>, combine: impl Fn(&mut R, R));
}

/// A place with its type erased, as the checks and the sweep use it.
#[derive(Clone)]
pub enum Rows {
    Range(Range<usize>),
    Shared(usize),
    Mapped(Arc<MapTable>),
}

impl Rows {
    /// The number of items, if the place fixes it.
    pub fn items(&self) -> Option<usize> {
        match self {
            Self::Range(range) => Some(range.len()),
            Self::Shared(_) => None,
            Self::Mapped(table) => Some(table.items()),
        }
    }

    /// The number of rows that an item touches.
    pub fn columns(&self) -> usize {
        if let Self::Mapped(table) = self { table.columns } else { 1 }
    }

    /// Why the place does not fit a field of `len` rows, as the end of a sentence.
    pub fn fault(&self, len: usize) -> Option<String> {
        let highest = match self {
            Self::Range(range) if range.start > range.end => return Some(format!("has the backward range {range:?}")),
            Self::Range(range) => range.end.checked_sub(1)?,
            Self::Shared(row) => *row,
            Self::Mapped(table) => match table.highest? {
                row if u32::try_from(row).is_err() => return Some(format!("names row {row}, which no map can hold")),
                row => row,
            },
        };
        (highest >= len).then(|| format!("names row {highest} of a field with {len} rows"))
    }

    /// Visits all rows that are touched, in ranges where they are known to be consecutive.
    pub fn for_each_span(&self, mut visit: impl FnMut(Range<usize>)) {
        match self {
            Self::Range(range) => visit(range.clone()),
            Self::Shared(row) => visit(*row..row + 1),
            Self::Mapped(table) => table.for_each_span(visit),
        }
    }

    /// A row that is touched more than once in a loop of so many `items`.
    pub fn repeated(&self, items: usize) -> Option<usize> {
        match self {
            Self::Range(_) => None,
            Self::Shared(row) => (items > 1).then_some(*row),
            Self::Mapped(table) => table.repeated(),
        }
    }
}

/// Item `i` touches row `first + i * STEP`.
#[derive(Clone, Copy)]
pub struct Stepping<const STEP: usize> {
    first: usize,
}

impl<const STEP: usize> Index for Stepping<STEP> {
    type Each<R> = R;

    #[inline(always)]
    fn fetch<R: Copy>(self, item: usize, rows: &[R]) -> R {
        rows[self.first + item * STEP]
    }

    #[inline(always)]
    fn store<R: Copy>(self, item: usize, rows: &mut [R], value: R, combine: impl Fn(&mut R, R)) {
        combine(&mut rows[self.first + item * STEP], value);
    }
}

impl<const K: usize> Index for &[[u32; K]] {
    type Each<R> = [R; K];

    #[inline(always)]
    fn fetch<R: Copy>(self, item: usize, rows: &[R]) -> [R; K] {
        let mut fetched = [rows[self[item][0] as usize]; K];
        for column in 1..K {
            fetched[column] = rows[self[item][column] as usize];
        }
        fetched
    }

    #[inline(always)]
    fn store<R: Copy>(self, item: usize, rows: &mut [R], values: [R; K], combine: impl Fn(&mut R, R)) {
        for column in 0..K {
            combine(&mut rows[self[item][column] as usize], values[column]);
        }
    }
}

impl Sealed for Range<usize> {
    type Index = Stepping<1>;

    fn resolve(self, _: usize, _: Private) -> (Self::Index, Rows) {
        (Stepping { first: self.start }, Rows::Range(self))
    }
}

impl Sealed for RangeFull {
    type Index = Stepping<1>;

    fn resolve(self, len: usize, _: Private) -> (Self::Index, Rows) {
        (0..len).resolve(len, Private)
    }
}

impl Sealed for usize {
    type Index = Stepping<0>;

    fn resolve(self, _: usize, _: Private) -> (Self::Index, Rows) {
        (Stepping { first: self }, Rows::Shared(self))
    }
}

impl<'a, const K: usize> Sealed for &'a Map<K> {
    type Index = &'a [[u32; K]];

    fn resolve(self, _: usize, _: Private) -> (Self::Index, Rows) {
        (self.0.rows.as_chunks().0, Rows::Mapped(self.0.clone()))
    }
}
