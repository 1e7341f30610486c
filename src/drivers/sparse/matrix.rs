//! One rank's rows of a sparse matrix.

use std::ops::Range;
use std::sync::Arc;

use super::rows::Rows;

/// This rank's rows of a Jacobian or a Hessian, in compressed sparse row form.
///
/// Its three arrays are what `sprs`, `faer` and PETSc's `MatCreateMPIAIJWithArrays` take. Each row's columns are global,
/// ascending and distinct. An entry of the pattern may be zero.
#[derive(Clone, Debug, PartialEq)]
pub struct Matrix {
    pub(super) shape: [usize; 2],
    pub(super) first_row: usize,
    pub(super) rows: Arc<Rows>,
    pub(super) values: Vec<f64>,
}

impl Matrix {
    /// The numbers of rows and of columns of the whole matrix.
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// The global indices of this rank's rows.
    pub fn rows(&self) -> Range<usize> {
        self.first_row..self.first_row + self.rows.len()
    }

    /// Where each of this rank's rows starts in the other two arrays, from 0, and then where the last one ends.
    pub fn row_starts(&self) -> &[usize] {
        &self.rows.starts
    }

    /// The column of each entry.
    pub fn columns(&self) -> &[usize] {
        &self.rows.columns
    }

    /// The value of each entry.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// The global row, the column and the value of each entry.
    pub fn entries(&self) -> impl Iterator<Item = (usize, usize, f64)> {
        self.rows.entries().zip(&self.values).map(|((row, column), &value)| (self.first_row + row, column, value))
    }
}
