//! Sparse matrices of 4 × 4 blocks, and their incomplete LU factors.

use std::array::from_fn;
use std::ops::Range;

use multiversion::multiversion;

/// Stored by columns, so that a product with a vector is four vector operations.
pub type Block = [[f64; 4]; 4];

pub const IDENTITY: Block = [[1.0, 0.0, 0.0, 0.0], [0.0, 1.0, 0.0, 0.0], [0.0, 0.0, 1.0, 0.0], [0.0, 0.0, 0.0, 1.0]];

#[inline(always)]
fn apply<F: Copy + Into<f64>>(block: &[[F; 4]; 4], x: &[f64; 4]) -> [f64; 4] {
    let mut sum = [0.0; 4];
    for row in 0..4 {
        let [a, b, c, d] = [block[0][row].into(), block[1][row].into(), block[2][row].into(), block[3][row].into()];
        sum[row] = (a * x[0] + b * x[1]) + (c * x[2] + d * x[3]);
    }
    sum
}

pub fn product(left: &Block, right: &Block) -> Block {
    from_fn(|column| apply(left, &right[column]))
}

pub fn add_scaled(sum: &mut Block, factor: f64, block: &Block) {
    sum.as_flattened_mut().iter_mut().zip(block.as_flattened()).for_each(|(sum, entry)| *sum += factor * entry);
}

/// Gauss-Jordan elimination on columns, with pivoting. A singular block gives entries that are not finite.
fn inverse(mut block: Block) -> Block {
    let mut inverse = IDENTITY;
    for k in 0..4 {
        let pivot =
            (k..4).fold(k, |best, column| if block[column][k].abs() > block[best][k].abs() { column } else { best });
        let factors = [0, 1, 2, 3].map(|column| block[if column == pivot { k } else { column }][k]);
        let scale = 1.0 / block[pivot][k];
        for matrix in [&mut block, &mut inverse] {
            matrix.swap(k, pivot);
            let unit = matrix[k].map(|entry| entry * scale);
            *matrix = from_fn(|column| from_fn(|row| matrix[column][row] - factors[column] * unit[row]));
            matrix[k] = unit;
        }
    }
    inverse
}

/// A square matrix with a block for each point and two for each edge, in compressed rows.
pub struct BlockMatrix {
    starts: Vec<usize>,
    diagonals: Vec<usize>,
    columns: Vec<usize>,
    blocks: Vec<Block>,
}

impl BlockMatrix {
    pub fn zeros(size: usize, edges: impl Iterator<Item = [usize; 2]>) -> Self {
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
            lower: Triangle::new(self, rows.clone().map(|row| self.starts[row]..diagonals[row])),
            upper: Triangle::new(self, rows.rev().map(upper)),
        }
    }
}

/// The strictly lower blocks in the order of their use, then the upper ones in theirs. A solve is bound by memory, so
/// they are rounded to single precision; its arithmetic stays double, and the solve linear.
pub struct Factors {
    lower: Triangle,
    /// From the last row to the first. Each row ends with its inverted diagonal block.
    upper: Triangle,
}

/// A block and its column.
type Entry = ([[f32; 4]; 4], u32);

#[derive(Default)]
struct Triangle {
    lengths: Vec<u32>,
    entries: Vec<Entry>,
}

impl Triangle {
    fn new<R: Iterator<Item = usize>>(matrix: &BlockMatrix, rows: impl Iterator<Item = R>) -> Self {
        let rounded = |entry: usize| matrix.blocks[entry].map(|column| column.map(|number| number as f32));
        let mut triangle = Self::default();
        triangle.entries.reserve((matrix.blocks.len() + matrix.diagonals.len()) / 2);
        for row in rows {
            let start = triangle.entries.len();
            triangle.entries.extend(row.map(|entry| (rounded(entry), matrix.columns[entry] as u32)));
            triangle.lengths.push((triangle.entries.len() - start) as u32);
        }
        triangle
    }

    fn rows(&self) -> impl Iterator<Item = &[Entry]> {
        let mut rest = &self.entries[..];
        self.lengths.iter().map(move |&length| rest.split_off(..length as usize).expect("the lengths add up"))
    }
}

impl Factors {
    /// Overwrites a right-hand side with the approximate solution.
    pub fn solve(&self, x: &mut [f64]) {
        substitute(self, x.as_chunks_mut().0);
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn substitute(factors: &Factors, x: &mut [[f64; 4]]) {
    for (row, entries) in factors.lower.rows().enumerate() {
        x[row] = eliminate(x, row, entries);
    }
    for (row, entries) in (0..x.len()).rev().zip(factors.upper.rows()) {
        let ((inverse, _), entries) = entries.split_last().expect("each row has its diagonal");
        x[row] = apply(inverse, &eliminate(x, row, entries));
    }
}

#[inline(always)]
fn eliminate(x: &[[f64; 4]], row: usize, entries: &[Entry]) -> [f64; 4] {
    let mut rest = x[row];
    for (block, column) in entries {
        let known = apply(block, &x[*column as usize]);
        (0..4).for_each(|k| rest[k] -= known[k]);
    }
    rest
}
