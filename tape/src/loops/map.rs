//! Index maps.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::program::LANES;

/// The `K` rows that each item of a loop touches, such as the two ends of each edge.
///
/// Make it once. Its clones, and the tapes that record loops over it, share its memory.
#[derive(Clone)]
pub struct Map<const K: usize>(pub(super) Arc<MapTable>);

impl<const K: usize> Map<K> {
    /// A map from each item's rows. Loops refuse it if one is 2³² or more.
    pub fn new(items: impl IntoIterator<Item = [usize; K]>) -> Self {
        const { assert!(K > 0, "a map gives each item at least one row") };
        let mut highest = None;
        let rows = items.into_iter().flatten().inspect(|&row| highest = highest.max(Some(row)));
        let rows = rows.map(|row| row as u32).collect();
        Self(Arc::new(MapTable::new(rows, K, highest)))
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

/// A map of any number of columns.
pub struct MapTable {
    /// The rows of the first item, then those of the second, and so on.
    pub rows: Vec<u32>,
    pub columns: usize,
    pub highest: Option<usize>,
    /// For each block of `LANES` items and each column: the first row, if the rows count up from there. The sweep then
    /// copies them as one slice.
    pub runs: Vec<Option<u32>>,
    repeated: OnceLock<Option<usize>>,
}

impl MapTable {
    fn new(rows: Vec<u32>, columns: usize, highest: Option<usize>) -> Self {
        let run = |block: &[u32], column: usize| {
            let first = block[column];
            let rows = block[column..].iter().step_by(columns).map(|&row| u64::from(row));
            rows.eq((u64::from(first)..).take(LANES)).then_some(first)
        };
        let runs = rows.chunks(LANES * columns).flat_map(|block| (0..columns).map(|column| run(block, column)));
        Self { runs: runs.collect(), rows, columns, highest, repeated: OnceLock::new() }
    }

    pub fn items(&self) -> usize {
        self.rows.len() / self.columns
    }

    pub fn for_each_span(&self, mut visit: impl FnMut(Range<usize>)) {
        for (block, runs) in self.rows.chunks(LANES * self.columns).zip(self.runs.chunks(self.columns)) {
            for (column, run) in runs.iter().enumerate() {
                let mut span = |first: u32, len| visit(first as usize..first as usize + len);
                match *run {
                    Some(first) => span(first, LANES),
                    None => block[column..].iter().step_by(self.columns).for_each(|&row| span(row, 1)),
                }
            }
        }
    }

    /// A row that occurs more than once.
    pub fn repeated(&self) -> Option<usize> {
        *self.repeated.get_or_init(|| {
            let mut seen = vec![false; self.highest? + 1];
            self.rows.iter().map(|&row| row as usize).find(|&row| std::mem::replace(&mut seen[row], true))
        })
    }
}
