//! Dense 4 × 4 blocks.
//!
//! The hottest functions use plain loops. Without link-time optimization, as in the `demo` profile, an array's `map`, a
//! `zip` and `==` on arrays are not always inlined.

/// Stored by columns, so that a product with a vector is four vector operations.
pub type Block = [[f64; 4]; 4];

pub const IDENTITY: Block = [[1.0, 0.0, 0.0, 0.0], [0.0, 1.0, 0.0, 0.0], [0.0, 0.0, 1.0, 0.0], [0.0, 0.0, 0.0, 1.0]];

/// As `array::from_fn`.
#[inline(always)]
fn four<T>(entry: impl Fn(usize) -> T) -> [T; 4] {
    [entry(0), entry(1), entry(2), entry(3)]
}

#[inline(always)]
pub fn apply<F: Copy + Into<f64>>(block: &[[F; 4]; 4], x: &[f64; 4]) -> [f64; 4] {
    let mut sum = [0.0; 4];
    for row in 0..4 {
        let [a, b, c, d] = [block[0][row].into(), block[1][row].into(), block[2][row].into(), block[3][row].into()];
        sum[row] = (a * x[0] + b * x[1]) + (c * x[2] + d * x[3]);
    }
    sum
}

#[inline(always)]
pub fn product(left: &Block, right: &Block) -> Block {
    [apply(left, &right[0]), apply(left, &right[1]), apply(left, &right[2]), apply(left, &right[3])]
}

#[inline]
pub fn add_scaled(sum: &mut Block, factor: f64, block: &Block) {
    for k in 0..16 {
        sum[k / 4][k % 4] += factor * block[k / 4][k % 4];
    }
}

#[inline]
pub fn is_zero(block: &Block) -> bool {
    block.as_flattened().iter().all(|&entry| entry == 0.0)
}

#[inline]
pub fn to_single(block: &Block) -> [[f32; 4]; 4] {
    let mut single = [[0.0; 4]; 4];
    for k in 0..16 {
        single[k / 4][k % 4] = block[k / 4][k % 4] as f32;
    }
    single
}

/// Gauss-Jordan elimination on columns, with pivoting. A singular block gives entries that are not finite.
pub fn inverse(mut block: Block) -> Block {
    let mut inverse = IDENTITY;
    for k in 0..4 {
        let pivot =
            (k..4).fold(k, |best, column| if block[column][k].abs() > block[best][k].abs() { column } else { best });
        let factors: [f64; 4] = four(
            #[inline(always)]
            |column| block[if column == pivot { k } else { column }][k],
        );
        let scale = 1.0 / block[pivot][k];
        for matrix in [&mut block, &mut inverse] {
            matrix.swap(k, pivot);
            let unit: [f64; 4] = four(
                #[inline(always)]
                |row| matrix[k][row] * scale,
            );
            *matrix = four(
                #[inline(always)]
                |column| {
                    four(
                        #[inline(always)]
                        |row| matrix[column][row] - factors[column] * unit[row],
                    )
                },
            );
            matrix[k] = unit;
        }
    }
    inverse
}
