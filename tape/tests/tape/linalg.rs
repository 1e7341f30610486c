//! Rotations and determinants at the places where nalgebra takes a shortcut.

use ampi_tape::complex::Complex;
use ampi_tape::{Dual, ErrorKind, Real, Tape, linalg, values};
use approx::assert_relative_eq;
use nalgebra::{DMatrix, Matrix2x3, Matrix3, Rotation3, UnitQuaternion, Vector2, Vector3};

/// The values, gradients and Hessian products along `direction` of each of `f`'s results, one after another.
fn derivatives(f: impl Fn(&[Real<Dual>]) -> Vec<Real<Dual>>, point: &[f64], direction: &[f64]) -> Vec<f64> {
    let tape = Tape::new();
    let x = tape.input(&point.iter().zip(direction).map(|(&x, &dx)| Dual::new(x, [dx])).collect::<Vec<_>>());
    let mut all = Vec::new();
    for y in f(&x) {
        all.push(y.value());
        all.extend(tape.gradient(y).unwrap().of(&x).unwrap().iter().flat_map(|d| [d.value(), d.tangent()]));
    }
    all
}

#[test]
fn rotations_agree_with_the_exponential_series_at_and_near_zero() {
    type T = Real<Dual>;
    let series = |x: &[T]| {
        let cross = Vector3::from_column_slice(x).cross_matrix();
        let sum = (1..32)
            .rev()
            .fold(Matrix3::identity(), |rest, k| cross * rest / T::constant(k.into()) + Matrix3::identity());
        sum.as_slice().to_vec()
    };
    let matrix = |x: &[T]| linalg::rotation(Vector3::from_column_slice(x)).matrix().as_slice().to_vec();
    let quaternion = |x: &[T]| {
        linalg::unit_quaternion(Vector3::from_column_slice(x)).to_rotation_matrix().matrix().as_slice().to_vec()
    };
    for angle in [0.0, 1e-200, 1e-17, 1e-8, 1e-3, 1.999, 2.001, 3.5] {
        let (point, direction) = (Vector3::new(0.6, 0.0, -0.8) * angle, [0.3, -1.0, 0.5]);
        let expected = derivatives(series, point.as_slice(), &direction);
        assert_relative_eq!(derivatives(matrix, point.as_slice(), &direction)[..], expected[..], epsilon = 1e-13);
        assert_relative_eq!(derivatives(quaternion, point.as_slice(), &direction)[..], expected[..], epsilon = 1e-13);
        assert_relative_eq!(linalg::rotation(point), Rotation3::new(point), epsilon = 1e-15);
        assert_relative_eq!(linalg::unit_quaternion(point), UnitQuaternion::from_scaled_axis(point), epsilon = 1e-15);
    }
}

/// The sum over all permutations, of the rows from `taken.len()` on.
fn leibniz(a: &DMatrix<Real<Dual>>, taken: &[usize]) -> Real<Dual> {
    if taken.len() == a.nrows() {
        return Real::constant(1.0);
    }
    let term = |column: usize| {
        let inversions = taken.iter().filter(|&&earlier| earlier > column).count();
        a[(taken.len(), column)] * leibniz(a, &[taken, &[column]].concat()) * (-1.0_f64).powi(inversions as i32)
    };
    (0..a.nrows()).filter(|column| !taken.contains(column)).map(term).sum()
}

#[test]
fn a_determinant_has_both_derivatives_at_every_rank() {
    for (size, rank) in (1..=6).flat_map(|size| (0..=size).map(move |rank| (size, rank))) {
        let factor = |seed: f64| DMatrix::from_fn(size, rank, |i, j| (seed * ((i + 1) * (j + 2) + i * i) as f64).sin());
        let (left, right) = (factor(1.3), factor(0.7).transpose());
        // Singular to rounding, singular in whole numbers, and with rows of zeros.
        let whole = |factor: &DMatrix<f64>| factor.map(|x| (2.0 * x).round());
        let sparse = DMatrix::from_fn(size, size, |i, j| f64::from(i < rank && j == (i + 1) % size));
        for a in [&left * &right, whole(&left) * whole(&right), sparse] {
            let direction: Vec<f64> = (0..size * size).map(|k| ((k * k) as f64).cos()).collect();
            let matrix = |x: &[Real<Dual>]| DMatrix::from_column_slice(size, size, x);
            let found = derivatives(|x| vec![linalg::determinant(&matrix(x)).unwrap()], a.as_slice(), &direction);
            let expected = derivatives(|x| vec![leibniz(&matrix(x), &[])], a.as_slice(), &direction);
            assert_relative_eq!(found[..], expected[..], epsilon = 1e-13 * a.amax().max(1.0).powi(size as i32));
        }
    }
    assert_eq!(linalg::determinant(&DMatrix::<f64>::zeros(0, 0)).unwrap(), 1.0);
    assert_eq!(linalg::determinant(&Matrix2x3::<f64>::zeros()).unwrap_err().kind(), ErrorKind::InvalidArgument);
}

#[test]
fn nalgebras_own_shortcuts_are_counted_as_ties() {
    let tape = Tape::new();
    let (axis, singular) = tape.input(&(Vector3::<f64>::zeros(), DMatrix::from_element(4, 4, 1.0)));
    assert_eq!(values(Rotation3::new(axis).matrix()), Matrix3::identity());
    let after_the_rotation = tape.statistics().ties;
    assert_eq!(singular.determinant(), 0.0);
    assert!(0 < after_the_rotation && after_the_rotation < tape.statistics().ties);
}

#[test]
fn a_complex_matrix_is_a_shape() {
    let tape = Tape::new();
    let z = tape.input(&Vector2::new(Complex::new(1.0, 2.0), Complex::new(3.0, 4.0)));
    let gradient = tape.gradient((z[0] * z[1]).re).unwrap().of(&z).unwrap();
    assert_eq!(gradient, Vector2::new(Complex::new(3.0, -4.0), Complex::new(1.0, -2.0)));
}
