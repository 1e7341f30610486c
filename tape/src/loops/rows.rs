//! Places with their types erased, as the checks, the sweep and generated code use them.

use std::ops::Range;
use std::sync::Arc;

use super::coverage::Coverage;
use super::grid::GridTable;
use super::map::MapTable;
use super::tile::Tile;

/// Which rows each item touches.
#[derive(Clone)]
pub enum Rows {
    Range(Range<usize>),
    Shared(usize),
    Mapped(Arc<MapTable>),
    Grid(Arc<GridTable>),
}

impl Rows {
    /// The number of items, if the place fixes it.
    pub fn items(&self) -> Option<usize> {
        match self {
            Self::Range(range) => Some(range.len()),
            Self::Shared(_) => None,
            Self::Mapped(table) => Some(table.items()),
            Self::Grid(table) => Some(table.items()),
        }
    }

    /// The number of rows that an item touches.
    pub fn columns(&self) -> usize {
        match self {
            Self::Range(_) | Self::Shared(_) => 1,
            Self::Mapped(table) => table.columns,
            Self::Grid(table) => table.offsets.len(),
        }
    }

    /// The number of rows that [`for_each_in_order`](Self::for_each_in_order) visits.
    pub fn count(&self) -> usize {
        self.items().unwrap_or(1) * self.columns()
    }

    /// By how much the rows rise from item to item, along a line of a regular tile.
    pub fn step(&self) -> usize {
        usize::from(!matches!(self, Self::Shared(_)))
    }

    #[inline]
    pub fn row(&self, item: usize, column: usize) -> usize {
        match self {
            Self::Range(range) => range.start + item,
            Self::Shared(row) => *row,
            Self::Mapped(table) => table.rows[item * table.columns + column] as usize,
            Self::Grid(table) => table.row(item, column),
        }
    }

    /// The first item's first row, or 0 if there is no item.
    pub fn first(&self) -> usize {
        if self.count() == 0 { 0 } else { self.row(0, 0) }
    }

    /// The tile that starts with `items`, which are the rest of the loop.
    fn tile(&self, items: Range<usize>) -> Tile {
        match self {
            Self::Range(_) | Self::Shared(_) => Tile::regular(items.start, [items.len(), 1, 1]),
            Self::Mapped(table) => table.tile_from(items.start),
            Self::Grid(table) => table.tile().rest(items.start),
        }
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
            Self::Grid(table) => {
                let points = table.points;
                return (points != len).then(|| format!("lays a grid of {points} points over a field with {len} rows"));
            }
        };
        (highest >= len).then(|| format!("names row {highest} of a field with {len} rows"))
    }

    /// Visits the rows item by item, in ranges where they are known to be consecutive. A shared row is one item.
    #[inline]
    pub fn for_each_in_order(&self, mut visit: impl FnMut(Range<usize>)) {
        match self {
            Self::Range(range) => visit(range.clone()),
            Self::Shared(row) => visit(*row..row + 1),
            Self::Mapped(table) => table.rows.iter().for_each(|&row| visit(row as usize..row as usize + 1)),
            Self::Grid(table) if table.offsets.len() == 1 => table.for_each_line(visit),
            Self::Grid(table) => table.rows().for_each(|row| visit(row..row + 1)),
        }
    }

    /// None if the items' own order is ascending.
    fn coverage(&self) -> Option<&Coverage> {
        match self {
            Self::Mapped(table) => Some(table.coverage()),
            Self::Grid(table) if table.offsets.len() > 1 => Some(table.coverage()),
            _ => None,
        }
    }

    /// Visits the rows that are touched, once each and in ascending order.
    #[inline]
    pub fn for_each_span(&self, visit: impl FnMut(Range<usize>)) {
        match self.coverage() {
            Some(coverage) => coverage.spans.iter().cloned().for_each(visit),
            None => self.for_each_in_order(visit),
        }
    }

    /// Visits the rows of a field of `len` that are not touched.
    #[inline]
    pub fn for_each_gap(&self, len: usize, mut visit: impl FnMut(Range<usize>)) {
        let mut start = 0;
        self.for_each_span(|span| visit(std::mem::replace(&mut start, span.end)..span.start));
        visit(start..len);
    }

    /// A row that is touched more than once in a loop of so many `items`.
    pub fn repeated(&self, items: usize) -> Option<usize> {
        match self {
            Self::Shared(row) => (items > 1).then_some(*row),
            _ => self.coverage()?.repeated,
        }
    }
}

/// Where in a field a loop works.
#[derive(Clone)]
pub struct FieldAccess {
    pub rows: Rows,
    /// How many rows the field has.
    pub len: usize,
    /// How many numbers a row has.
    pub width: usize,
}

/// Cuts a loop over `places`, of which there is at least one, into tiles.
pub fn tiles(places: &[FieldAccess], items: usize) -> impl Iterator<Item = Tile> {
    let (mut first, mut own) = (0, Vec::new());
    std::iter::from_fn(move || {
        (first < items).then(|| {
            own.clear();
            own.extend(places.iter().map(|place| place.rows.tile(first..items)));
            let tile = Tile::common(&mut own);
            first = tile.items().end;
            tile
        })
    })
}
