//! Sparse matrices of blocks, as they are assembled and factored.

use std::array::from_fn;
use std::ops::Range;

use super::block::{Block, add_scaled, inverse, is_zero, product};
use super::rounded::{Factors, Rows};

/// A square matrix with a block for each point and two for each edge, in compressed rows.
pub struct BlockMatrix {
    starts: Vec<usize>,
    diagonals: Vec<usize>,
    columns: Vec<usize>,
    blocks: Vec<Block>,
}

impl BlockMatrix {
    /// A zero matrix with the pattern of ILU(1): it also has entries between the later neighbours of each point.
    /// `edges` must be sorted.
    pub fn zeros(size: usize, edges: &[[usize; 2]]) -> Self {
        let fill = edges.chunk_by(|a, b| a[0] == b[0]).flat_map(|star| {
            (0..star.len()).flat_map(move |k| star[..k].iter().map(move |edge| [edge[1], star[k][1]]))
        });
        let edges = edges.iter().copied().chain(fill);
        let mut entries: Vec<_> = edges.flat_map(|[a, b]| [(a, b), (b, a)]).chain((0..size).map(|k| (k, k))).collect();
        entries.sort_unstable();
        entries.dedup();
        let place = |wanted| entries.partition_point(|&entry| entry < wanted);
        Self {
            starts: (0..=size).map(|row| place((row, 0))).collect(),
            diagonals: (0..size).map(|row| place((row, row))).collect(),
            columns: entries.iter().map(|&(_, column)| column).collect(),
            blocks: vec![Block::default(); entries.len()],
        }
    }

    fn row(&self, row: usize) -> Range<usize> {
        self.starts[row]..self.starts[row + 1]
    }

    fn find(&self, row: usize, column: usize) -> Option<usize> {
        let entries = self.starts.get(row..row + 2)?;
        (entries[0]..entries[1]).find(|&entry| self.columns[entry] == column)
    }

    pub fn clear(&mut self) {
        self.blocks.fill(Block::default());
    }

    /// Adds a multiple of `block`, unless the matrix has no such entry: couplings to ghosts are left out.
    pub fn add(&mut self, row: usize, column: usize, factor: f64, block: &Block) {
        if let Some(entry) = self.find(row, column) {
            add_scaled(&mut self.blocks[entry], factor, block);
        }
    }

    /// Multiplies one row of blocks from the left.
    pub fn transform_row(&mut self, row: usize, by: &Block) {
        self.row(row).for_each(|entry| self.blocks[entry] = product(by, &self.blocks[entry]));
    }

    /// Becomes the matrix of a coarser mesh, each of whose points is a group of `fine`'s.
    pub fn coarsen(&mut self, fine: &Self, group_of: &[usize]) {
        self.clear();
        for (row, &group) in group_of.iter().enumerate() {
            fine.used(row).for_each(|entry| self.add(group, group_of[fine.columns[entry]], 1.0, &fine.blocks[entry]));
        }
    }

    /// A row's entries, without the empty room for fill.
    fn used(&self, row: usize) -> impl Iterator<Item = usize> {
        self.row(row).filter(|&entry| !is_zero(&self.blocks[entry]))
    }

    pub fn rounded(&self) -> Rows {
        self.rounded_rows((0..self.diagonals.len()).map(|row| self.used(row)))
    }

    fn rounded_rows(&self, rows: impl Iterator<Item = impl Iterator<Item = usize>>) -> Rows {
        let rows = rows.map(|row| row.map(|entry| (&self.blocks[entry], self.columns[entry])));
        Rows::new((self.blocks.len() + self.diagonals.len()) / 2, rows)
    }

    pub fn transpose(&mut self) {
        for row in 0..self.diagonals.len() {
            for entry in self.starts[row]..self.diagonals[row] {
                let mirror = self.find(self.columns[entry], row).expect("the pattern is symmetric");
                self.blocks.swap(entry, mirror);
            }
        }
        self.blocks.iter_mut().for_each(|block| *block = from_fn(|column| from_fn(|row| block[row][column])));
    }

    /// Overwrites the matrix with its incomplete factors, whose diagonal blocks are kept inverted.
    pub fn factor(&mut self) -> Factors {
        for row in 0..self.diagonals.len() {
            for lower in self.starts[row]..self.diagonals[row] {
                let pivot = self.columns[lower];
                let multiplier = product(&self.blocks[lower], &self.blocks[self.diagonals[pivot]]);
                self.blocks[lower] = multiplier;
                for upper in self.diagonals[pivot] + 1..self.starts[pivot + 1] {
                    if let Some(entry) = self.find(row, self.columns[upper]) {
                        let update = product(&multiplier, &self.blocks[upper]);
                        add_scaled(&mut self.blocks[entry], -1.0, &update);
                    }
                }
            }
            self.blocks[self.diagonals[row]] = inverse(self.blocks[self.diagonals[row]]);
        }
        let (rows, diagonals) = (0..self.diagonals.len(), &self.diagonals);
        let upper = |row: usize| (diagonals[row] + 1..self.starts[row + 1]).chain([diagonals[row]]);
        Factors {
            lower: self.rounded_rows(rows.clone().map(|row| self.starts[row]..diagonals[row])),
            upper: self.rounded_rows(rows.rev().map(upper)),
        }
    }
}
