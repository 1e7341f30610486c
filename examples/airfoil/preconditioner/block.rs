//! Dense 4 × 4 blocks.

use std::array::from_fn;

/// Stored by columns, so that a product with a vector is four vector operations.
pub type Block = [[f64; 4]; 4];

pub const IDENTITY: Block = [[1.0, 0.0, 0.0, 0.0], [0.0, 1.0, 0.0, 0.0], [0.0, 0.0, 1.0, 0.0], [0.0, 0.0, 0.0, 1.0]];

#[inline(always)]
pub fn apply<F: Copy + Into<f64>>(block: &[[F; 4]; 4], x: &[f64; 4]) -> [f64; 4] {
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
pub fn inverse(mut block: Block) -> Block {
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
