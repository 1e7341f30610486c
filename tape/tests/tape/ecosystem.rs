//! The scalars in other crates.

use num_complex::Complex;

use crate::modes::{assert_gradient, function};

#[test]
fn complex_numbers_obey_cauchy_and_riemann() {
    let z = Complex::new(0.4, 1.1);
    let derivative = z.exp() * (z - 1.0) / (z * z) + 0.5 / z.sqrt();
    let f = function!(|x, y| {
        let z = Complex::new(x, y);
        (z.exp() / z + z.sqrt()).re
    });
    assert_gradient(&f, [z.re, z.im], [derivative.re, -derivative.im], "a complex function");
}

#[cfg(feature = "nalgebra")]
mod with_nalgebra {
    use ampi_tape::{Data, DataMut, Dual, Tape};
    use approx::assert_relative_eq;
    use nalgebra::{DMatrix, DVector, Matrix3, RealField};

    fn matrix() -> DMatrix<f64> {
        DMatrix::from_row_slice(3, 3, &[0.0, 2.0, 1.0, 3.0, 1.0, -1.0, 0.5, -2.0, 4.0])
    }

    #[test]
    fn a_solve_has_the_adjoint_of_its_transpose() {
        let (a, b, weights) =
            (matrix(), DVector::from_vec(vec![1.0, 2.0, 3.0]), DVector::from_vec(vec![1.0, -1.0, 0.5]));
        let b_adjoint = a.transpose().lu().solve(&weights).unwrap();
        let a_adjoint = -&b_adjoint * a.clone().lu().solve(&b).unwrap().transpose();
        let tape = Tape::new();
        let (a, b) = tape.input(&(a, b));
        for x in
            [a.clone().lu().solve(&b), a.clone().qr().solve(&b), a.clone().try_inverse().map(|inverse| inverse * &b)]
        {
            let gradient = tape.gradient(x.unwrap().dot(&weights.clone().cast())).unwrap();
            assert_relative_eq!(gradient.of(&a).unwrap(), a_adjoint, epsilon = 1e-13);
            assert_relative_eq!(gradient.of(&b).unwrap(), b_adjoint, epsilon = 1e-13);
        }
    }

    #[test]
    fn a_cholesky_factor_gives_jacobis_formula() {
        fn log_determinant<T: RealField + Copy>(a: Matrix3<T>) -> T {
            (a * a.transpose()).cholesky().unwrap().l().diagonal().map(|x| x.ln()).sum()
        }
        let a = Matrix3::from_iterator(matrix().iter().copied());
        let expected = a.try_inverse().unwrap();
        let tape = Tape::new();
        let inputs = tape.input(&a);
        assert_relative_eq!(
            tape.gradient(log_determinant(inputs)).unwrap().of(&inputs).unwrap(),
            expected.transpose(),
            epsilon = 1e-13
        );
        assert_relative_eq!(log_determinant(a.map(Dual::variable)).tangent(), expected.sum(), epsilon = 1e-13);
    }

    #[test]
    fn views_are_data_column_by_column() {
        let mut a = matrix();
        assert_eq!(Data::as_slice(&a.column(1)), Some(&[2.0, 1.0, -2.0][..]));
        assert_eq!(Data::as_slice(&a.row(1)), None);
        DataMut::for_each_mut(&mut a.view_mut((1, 1), (2, 2)), 1..3, |x| *x *= 10.0);
        let mut seen = Vec::new();
        Data::for_each(&a.rows(1, 2), 2..6, |&x| seen.push(x));
        assert_eq!(seen, [1.0, -20.0, -10.0, 4.0]);
    }
}

#[cfg(feature = "ndarray")]
mod with_ndarray {
    use ampi_tape::{Data, DataMut, Tape};
    use ndarray::{array, s};

    #[test]
    fn array_arithmetic_has_gradients_in_the_inputs_shape() {
        let a = array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]];
        let tape = Tape::new();
        let (transposed, scale) = tape.input(&(a.t(), 2.0));
        let y = (transposed.t().dot(&transposed) * scale).diag().sum();
        assert_eq!(tape.gradient(y).unwrap().of(&(&transposed, scale)).unwrap(), (&a.t() * 4.0, 91.0));
    }

    #[test]
    fn strided_views_are_data_in_logical_order() {
        let mut a = array![[1, 2, 3], [4, 5, 6]];
        assert_eq!(Data::as_slice(&a.row(1)), Some(&[4, 5, 6][..]));
        assert_eq!((Data::as_slice(&a.t()), Data::count(&a.column(0))), (None, 2));
        DataMut::for_each_mut(&mut a.slice_mut(s![.., ..;-2]), 1..3, |x| *x *= 10);
        let mut seen = Vec::new();
        Data::for_each(&*a.t(), 0..6, |&x| seen.push(x));
        assert_eq!(seen, [10, 4, 2, 5, 3, 60]);
    }
}

#[cfg(feature = "serde")]
#[test]
fn statistics_go_through_serde() {
    let tape = ampi_tape::Tape::new();
    let _region = ampi_tape::region("the \"wall\"");
    let _ = tape.input(&1.0);
    let json = serde_json::to_value(tape.statistics()).unwrap();
    assert_eq!(json["regions"], serde_json::json!([{"name": "the \"wall\"", "entries": 1, "imports": 0, "bytes": 16}]));
    assert_eq!(serde_json::from_value::<ampi_tape::Statistics>(json).unwrap(), tape.statistics());
}
