//! The stretches of a loop in which rows count up with the items, so that no map need be read.

use std::ops::Range;

/// Consecutive items of a loop.
///
/// A regular tile has planes of lines of items. Along a line, each row that an item touches is one above the last
/// item's. From line to line, and from plane to plane, the rows of a place all rise by the same stride.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Tile {
    pub first: usize,
    /// The items of a line, the lines of a plane, and the planes.
    pub extents: [usize; 3],
    pub is_regular: bool,
}

impl Tile {
    pub fn regular(first: usize, extents: [usize; 3]) -> Self {
        Self { first, extents, is_regular: true }
    }

    pub fn irregular(items: Range<usize>) -> Self {
        Self { first: items.start, extents: [items.len(), 1, 1], is_regular: false }
    }

    pub fn items(&self) -> Range<usize> {
        self.first..self.first + self.extents.iter().product::<usize>()
    }

    pub fn lines(self) -> impl Iterator<Item = Range<usize>> {
        let length = self.extents[0];
        self.items().step_by(length).map(move |first| first..first + length)
    }

    /// What is left of a regular tile from `item` on, as far as that is a tile.
    pub fn rest(self, item: usize) -> Self {
        let ([length, lines, planes], done) = (self.extents, item - self.first);
        let extents = match (done % length, done / length % lines) {
            (0, 0) => [length, lines, planes - done / length / lines],
            (0, line) => [length, lines - line, 1],
            (along, _) => [length - along, 1, 1],
        };
        Self::regular(item, extents)
    }

    /// The largest tile that lies in all of `tiles`, which start at the same item. It uses them up.
    pub fn common(tiles: &mut [Self]) -> Self {
        let first = tiles[0].first;
        if let Some(length) = tiles.iter().filter(|tile| !tile.is_regular).map(|tile| tile.extents[0]).min() {
            return Self::irregular(first..first + length);
        }
        let next_extent = |_| {
            let least = tiles.iter().map(|tile| tile.extents[0]).min().unwrap_or(1);
            for Self { extents, .. } in tiles.iter_mut() {
                // A longer line can be cut into several, but what follows it then has another stride.
                *extents = if extents[0] == least { [extents[1], extents[2], 1] } else { [extents[0] / least, 1, 1] };
            }
            least
        };
        Self::regular(first, std::array::from_fn(next_extent))
    }
}
