//! Index maps.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use super::coverage::Coverage;
use super::tile::Tile;

/// The `K` rows that each item of a loop touches, such as the two ends of each edge.
///
/// Make it once. Its clones, and the tapes that record loops over it, share its memory. Where the rows count up
/// with the items, as in a mesh that is numbered line by line, loops run as on a [`Grid`](super::Grid).
#[derive(Clone)]
pub struct Map<const K: usize>(pub(super) Arc<MapTable>);

impl<const K: usize> Map<K> {
    /// A map from each item's rows. Loops refuse it if one is 2³² or more.
    pub fn new(items: impl IntoIterator<Item = [usize; K]>) -> Self {
        const { assert!(K > 0, "a map gives each item at least one row") };
        Self(Arc::new(MapTable::new(items.into_iter().flatten(), K)))
    }

    /// The number of items.
    pub fn len(&self) -> usize {
        self.0.items()
    }

    /// Whether there are no items.
    pub fn is_empty(&self) -> bool {
        self.0.rows.is_empty()
    }
}

impl<const K: usize> FromIterator<[usize; K]> for Map<K> {
    fn from_iter<I: IntoIterator<Item = [usize; K]>>(items: I) -> Self {
        Self::new(items)
    }
}

impl<const K: usize> fmt::Debug for Map<K> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.0.rows.chunks(K)).finish()
    }
}

/// A shorter run of items is not worth a tile.
const SHORTEST_LINE: usize = 8;
/// Code is generated for each pattern of offsets between a tile's columns, which pays only for this many items.
const FEWEST_ALIKE: usize = 256;

/// A map of any number of columns.
pub struct MapTable {
    /// The rows of the first item, then those of the second, and so on.
    pub rows: Vec<u32>,
    pub columns: usize,
    pub highest: Option<usize>,
    /// The regular tiles, in order.
    tiles: Vec<Tile>,
    coverage: OnceLock<Coverage>,
}

impl MapTable {
    pub fn new(rows: impl Iterator<Item = usize>, columns: usize) -> Self {
        let mut highest = None;
        let rows = rows.inspect(|&row| highest = highest.max(Some(row))).map(|row| row as u32).collect();
        let mut table = Self { rows, columns, highest, tiles: Vec::new(), coverage: OnceLock::new() };
        table.tiles = table.find_tiles();
        table
    }

    pub fn items(&self) -> usize {
        self.rows.len() / self.columns
    }

    fn rows_of(&self, item: usize) -> &[u32] {
        &self.rows[item * self.columns..][..self.columns]
    }

    /// By how much the rows rise from one item to another, if all do alike.
    fn rise(&self, from: usize, to: usize) -> Option<u32> {
        let mut rises = self.rows_of(from).iter().zip(self.rows_of(to)).map(|(from, to)| to.checked_sub(*from));
        let first = rises.next()??;
        rises.all(|rise| rise == Some(first)).then_some(first)
    }

    fn find_tiles(&self) -> Vec<Tile> {
        let (mut tiles, mut first) = (Vec::<Tile>::new(), 0);
        for end in (1..=self.items()).filter(|&end| end == self.items() || self.rise(end - 1, end) != Some(1)) {
            let line = std::mem::replace(&mut first, end)..end;
            match tiles.last_mut() {
                Some(tile) if self.continues(tile, &line) => tile.extents[1] += 1,
                _ if line.len() >= SHORTEST_LINE => tiles.push(Tile::regular(line.start, [line.len(), 1, 1])),
                _ => {}
            }
        }
        let offsets = |tile: &Tile| -> Vec<_> {
            let rows = self.rows_of(tile.first);
            rows.iter().map(|row| row.wrapping_sub(rows[0])).collect()
        };
        let mut alike = FxHashMap::<_, usize>::default();
        tiles.iter().for_each(|tile| *alike.entry(offsets(tile)).or_default() += tile.items().len());
        tiles.retain(|tile| alike[&offsets(tile)] >= FEWEST_ALIKE);
        tiles
    }

    /// Whether `line` can be the next line of `tile`.
    fn continues(&self, tile: &Tile, line: &Range<usize>) -> bool {
        let length = tile.extents[0];
        tile.items().end == line.start
            && line.len() == length
            && self.rise(line.start - length, line.start).is_some_and(|stride| {
                stride as usize >= length && self.rise(tile.first, tile.first + length) == Some(stride)
            })
    }

    /// The tile that starts at `item`.
    pub fn tile_from(&self, item: usize) -> Tile {
        match self.tiles.get(self.tiles.partition_point(|tile| tile.items().end <= item)) {
            Some(tile) if tile.first <= item => tile.rest(item),
            next => Tile::irregular(item..next.map_or(self.items(), |tile| tile.first)),
        }
    }

    pub fn coverage(&self) -> &Coverage {
        let end = self.highest.map_or(0, |highest| highest + 1);
        self.coverage.get_or_init(|| Coverage::new(self.rows.iter().map(|&row| row as usize), end))
    }
}
