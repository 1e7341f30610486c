//! Matrices and their factors, stored in single precision because a solve is limited by memory bandwidth.
//! The arithmetic stays in double precision, so the solve remains a linear map, as GMRES needs.

use multiversion::multiversion;

use super::block::{Block, apply, to_single};

/// A block and its column.
type Entry = ([[f32; 4]; 4], u32);

pub struct Rows {
    lengths: Vec<u32>,
    entries: Vec<Entry>,
}

impl Rows {
    pub fn new<'a>(capacity: usize, rows: impl Iterator<Item = impl Iterator<Item = (&'a Block, usize)>>) -> Self {
        let round = |(block, column): (&Block, usize)| (to_single(block), column as u32);
        let mut entries = Vec::with_capacity(capacity);
        let lengths = rows.map(|row| {
            let start = entries.len();
            entries.extend(row.map(round));
            (entries.len() - start) as u32
        });
        Self { lengths: lengths.collect(), entries }
    }

    fn rows(&self) -> impl Iterator<Item = &[Entry]> {
        let mut rest = &self.entries[..];
        self.lengths.iter().map(move |&length| rest.split_off(..length as usize).expect("the lengths add up"))
    }
}

/// Incomplete LU factors, each in the order of its use.
pub struct Factors {
    /// Without the diagonal.
    pub lower: Rows,
    /// From the last row to the first. Each row ends with its inverted diagonal block.
    pub upper: Rows,
}

/// What is left of `b` after subtracting `matrix` times `x`.
#[multiversion(targets("x86_64+avx2"))]
pub fn remainder(matrix: &Rows, x: &[[f64; 4]], b: &[[f64; 4]]) -> Vec<[f64; 4]> {
    let mut rest = Vec::with_capacity(b.len());
    for (&b, entries) in b.iter().zip(matrix.rows()) {
        rest.push(eliminate(x, b, entries));
    }
    rest
}

/// Overwrites a right-hand side with the approximate solution.
#[multiversion(targets("x86_64+avx2"))]
pub fn substitute(factors: &Factors, x: &mut [[f64; 4]]) {
    for (row, entries) in factors.lower.rows().enumerate() {
        x[row] = eliminate(x, x[row], entries);
    }
    for (row, entries) in (0..x.len()).rev().zip(factors.upper.rows()) {
        let ((inverse, _), entries) = entries.split_last().expect("each row has its diagonal");
        x[row] = apply(inverse, &eliminate(x, x[row], entries));
    }
}

#[inline(always)]
fn eliminate(x: &[[f64; 4]], mut rest: [f64; 4], entries: &[Entry]) -> [f64; 4] {
    for (block, column) in entries {
        let known = apply(block, &x[*column as usize]);
        (0..4).for_each(|k| rest[k] -= known[k]);
    }
    rest
}
