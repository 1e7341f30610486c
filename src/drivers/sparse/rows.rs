//! Lists of indices, one after another.

use std::ops::Range;

/// For each row, some columns.
#[derive(Clone, Debug, PartialEq)]
pub struct Rows {
    /// Where each row starts in `columns`, and then where the last one ends.
    pub starts: Vec<usize>,
    pub columns: Vec<usize>,
}

impl Rows {
    pub fn new() -> Self {
        Self::with_capacity(0, 0)
    }

    pub fn with_capacity(rows: usize, entries: usize) -> Self {
        let mut starts = Vec::with_capacity(rows + 1);
        starts.push(0);
        Self { starts, columns: Vec::with_capacity(entries) }
    }

    pub fn push(&mut self, columns: impl IntoIterator<Item = usize>) {
        self.columns.extend(columns);
        self.starts.push(self.columns.len());
    }

    /// Pushes the columns in ascending order, and each once.
    pub fn push_sorted(&mut self, columns: &mut [usize]) {
        columns.sort_unstable();
        self.push(columns.chunk_by(usize::eq).map(|alike| alike[0]));
    }

    /// From pairs of a row and a column, in any order. Each row keeps the order of its pairs.
    pub fn of_entries(count: usize, entries: impl Iterator<Item = (usize, usize)> + Clone) -> Self {
        let mut next = vec![0; count + 1];
        entries.clone().for_each(|(row, _)| next[row + 1] += 1);
        (0..count).for_each(|row| next[row + 1] += next[row]);
        let mut rows = Self { starts: next.clone(), columns: vec![0; next[count]] };
        for (row, column) in entries {
            rows.columns[next[row]] = column;
            next[row] += 1;
        }
        rows
    }

    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    /// Where a row lies in `columns`.
    pub fn span(&self, row: usize) -> Range<usize> {
        self.starts[row]..self.starts[row + 1]
    }

    pub fn row(&self, row: usize) -> &[usize] {
        &self.columns[self.span(row)]
    }

    pub fn iter(&self) -> impl Iterator<Item = &[usize]> + Clone {
        (0..self.len()).map(|row| self.row(row))
    }

    /// All pairs of a row and a column.
    pub fn entries(&self) -> impl Iterator<Item = (usize, usize)> + Clone {
        self.iter().enumerate().flat_map(|(row, columns)| columns.iter().map(move |&column| (row, column)))
    }

    /// Where an entry lies in `columns`. The row must be sorted.
    pub fn find(&self, row: usize, column: usize) -> Option<usize> {
        self.row(row).binary_search(&column).ok().map(|index| self.starts[row] + index)
    }

    /// The entries of both, sorted.
    pub fn union(&self, other: &Self) -> Self {
        let (mut union, mut both) = (Self::new(), Vec::new());
        for (own, others) in self.iter().zip(other.iter()) {
            both.splice(.., own.iter().chain(others).copied());
            union.push_sorted(&mut both);
        }
        union
    }
}
