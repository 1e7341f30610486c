//! Rotations and determinants whose derivatives are right where nalgebra's take a shortcut.
//!
//! The values agree with nalgebra's to rounding.
//!
//! ```
//! use ampi_tape::{Tape, linalg};
//! use nalgebra::Vector3;
//!
//! let tape = Tape::new();
//! let scaled_axis = tape.input(&Vector3::<f64>::zeros());
//! let turned = linalg::rotation(scaled_axis) * Vector3::x();
//! assert_eq!(tape.gradient(turned.y)?.of(&scaled_axis)?, Vector3::z());
//! # Ok::<(), ampi_tape::Error>(())
//! ```

use nalgebra::{Dim, Matrix, Matrix3, Quaternion, RawStorage, Rotation3, UnitQuaternion, Vector3};

use crate::engine::{Error, ErrorKind, Result};
use crate::scalar::{Private, Scalar};

/// The rotation about `scaled_axis` by its length, as `Rotation3::new`. It is smooth through the angle 0.
pub fn rotation<T: Scalar>(scaled_axis: Vector3<T>) -> Rotation3<T> {
    let [w, x, y, z] = quaternion_parts(scaled_axis.into());
    let diagonal = |a: T, b: T| (a * a + b * b) * -2.0 + 1.0;
    let [[xy, yx], [yz, zy], [zx, xz]] =
        [[x, y, z], [y, z, x], [z, x, y]].map(|[a, b, c]| [(a * b - w * c) * 2.0, (a * b + w * c) * 2.0]);
    Rotation3::from_matrix_unchecked(Matrix3::new(
        diagonal(y, z),
        xy,
        xz,
        yx,
        diagonal(z, x),
        yz,
        zx,
        zy,
        diagonal(x, y),
    ))
}

/// The same rotation as a quaternion, as `UnitQuaternion::from_scaled_axis`.
pub fn unit_quaternion<T: Scalar>(scaled_axis: Vector3<T>) -> UnitQuaternion<T> {
    let [w, x, y, z] = quaternion_parts(scaled_axis.into());
    UnitQuaternion::new_unchecked(Quaternion::new(w, x, y, z))
}

/// cos(θ/2), and then the scaled axis times sin(θ/2) / θ, where θ is its length.
fn quaternion_parts<T: Scalar>([x, y, z]: [T; 3]) -> [T; 4] {
    let half_squared = (x * x + y * y + z * z) * 0.25;
    // θ has no derivative at 0, but both factors are power series in θ². Ten terms are exact to rounding here.
    let (cosine, factor) = if half_squared.value() < 1.0 {
        let series = |first: i32| {
            (0..10)
                .rev()
                .map(|k| f64::from(2 * k + first))
                .fold(T::one(), |rest, n| rest * half_squared / -(n * (n + 1.0)) + 1.0)
        };
        (series(1), series(2) * 0.5)
    } else {
        let angle = x.hypot(y).hypot(z);
        let (sine, cosine) = (angle * 0.5).sin_cos();
        (cosine, sine / angle)
    };
    [cosine, x * factor, y * factor, z * factor]
}

/// The determinant. Its gradient is the matrix of cofactors, whatever the rank.
///
/// # Errors
/// If the matrix is not square.
pub fn determinant<T: Scalar, R: Dim, C: Dim, S: RawStorage<T, R, C>>(matrix: &Matrix<T, R, C, S>) -> Result<T> {
    let (height, width) = matrix.shape();
    if height != width {
        return Err(Error::new(ErrorKind::InvalidArgument, format!("a {height} × {width} matrix has no determinant")));
    }
    let mut rows: Vec<Vec<T>> = (0..height).map(|i| (0..width).map(|j| matrix[(i, j)]).collect()).collect();

    // Gaussian elimination with complete pivoting leaves whatever is singular to the end. The last three rows, which
    // decide the first and second derivatives there, are expanded without a division.
    let mut product = T::one();
    while rows.len() > 3 {
        let (i, j) = largest_entry(&rows);
        if rows[i][j].value() == 0.0 {
            // The determinant of m × m zeros has no derivative below the order m.
            if rows.len() > T::mode(Private).order {
                return Ok(T::zero());
            }
            break;
        }
        let mut pivot_row = rows.remove(i);
        let pivot = pivot_row.remove(j);
        product *= with_sign(i + j, pivot);
        for row in &mut rows {
            let multiplier = row.remove(j) / pivot;
            row.iter_mut().zip(&pivot_row).for_each(|(entry, &above)| *entry -= multiplier * above);
        }
    }
    Ok(product * laplace_expansion(&rows, &(0..rows.len()).collect::<Vec<_>>()))
}

/// The row and column of the entry of the greatest magnitude, or of a NaN.
fn largest_entry<T: Scalar>(rows: &[Vec<T>]) -> (usize, usize) {
    let size = |&(i, j): &(usize, usize)| rows[i][j].value().abs();
    let places = (0..rows.len()).flat_map(|i| (0..rows.len()).map(move |j| (i, j)));
    places.max_by(|a, b| size(a).total_cmp(&size(b))).expect("there are rows")
}

/// The determinant of these `columns` of `rows`.
fn laplace_expansion<T: Scalar>(rows: &[Vec<T>], columns: &[usize]) -> T {
    let Some((first, others)) = rows.split_first() else { return T::one() };
    let term = |k: usize| first[columns[k]] * laplace_expansion(others, &[&columns[..k], &columns[k + 1..]].concat());
    (0..columns.len()).map(|k| with_sign(k, term(k))).sum()
}

fn with_sign<T: Scalar>(swaps: usize, x: T) -> T {
    if swaps.is_multiple_of(2) { x } else { -x }
}
