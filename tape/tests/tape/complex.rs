//! The complex elementary functions.

use ampi_tape::complex::{self, Complex};
use ampi_tape::{Dual, Real, Scalar, Tape, constants, values};

use crate::modes::{assert_gradient, assert_hessian, function, unit_tangents, unit_tangents_twice};

type C = Complex<f64>;
type Function<T> = fn(Complex<T>) -> Complex<T>;

/// A function for the tape and for tangents, and what num-complex has for it.
type Versions = (Function<Real<Dual<f64, 2>>>, Function<Dual<Dual<f64, 2>, 2>>, Function<f64>);

macro_rules! named {
    ($($name:ident)*) => {
        [$((concat!("complex::", stringify!($name)), (complex::$name, complex::$name, C::$name))),*]
    };
}

const FUNCTIONS: [(&str, Versions); 19] =
    named!(sqrt cbrt exp exp2 ln log2 log10 sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh);

/// Checks the value's bits, and each real derivative of both parts against the complex ones, by tape and by tangents.
#[track_caller]
fn assert_holomorphic((taped, forward, plain): Versions, z: C, [first, second]: [C; 2], tolerance: f64, name: &str) {
    let tape = Tape::new();
    let [re, im] = tape.input(&unit_tangents([z.re, z.im]));
    let w = taped(Complex::new(re, im));
    let bits = |w: C| [w.re, w.im].map(f64::to_bits);
    assert_eq!(bits(values(&w)), bits(plain(z)), "{name} at {z}");
    assert_eq!(tape.statistics().ties, 0);
    let by_tape = [w.re, w.im].map(|part| tape.gradient(part).unwrap().of(&[re, im]).unwrap());
    let [re, im] = unit_tangents_twice([z.re, z.im]);
    let w = forward(Complex::new(re, im));
    for parts in [by_tape, [w.re.tangents(), w.im.tangents()]] {
        let [re, im]: [[f64; 6]; 2] = bytemuck::cast(parts);
        let expected = [first, second, second * C::I, first * C::I, second * C::I, -second];
        for (k, expected) in expected.into_iter().enumerate() {
            let found = C::new(re[k], im[k]);
            assert!(
                (found - expected).norm() <= tolerance * expected.norm(),
                "{name} at {z}: {found} != {expected} ({k})"
            );
        }
    }
}

#[test]
fn derivatives_agree_with_mpmath_on_and_off_the_axes() {
    for (name, versions) in FUNCTIONS {
        let rows: Vec<_> = crate::accuracy::rows().filter(|row| row.0 == name).collect();
        assert!(rows.len() >= 6, "{name}");
        for (_, row) in rows {
            let [z, first, second] = [0, 2, 4].map(|k| C::new(row[k], row[k + 1]));
            assert_holomorphic(versions, z, [first, second], 1e-13, name);
        }
    }
}

#[test]
fn on_a_branch_cut_the_derivative_is_that_of_the_values_along_it() {
    for (name, versions) in FUNCTIONS {
        for (along, zero) in [-2.5, -0.6, 0.6, 2.5].into_iter().flat_map(|along| [(along, 0.0), (along, -0.0)]) {
            for is_real in [true, false] {
                let point = |along: f64| if is_real { C::new(along, zero) } else { C::new(zero, along) };
                let [before, at, after] = [-1e-4, 0.0, 1e-4].map(|step| versions.2(point(along + step)));
                let step = point(1e-4);
                let differences = [(after - before) / (step * 2.0), (after - at * 2.0 + before) / (step * step)];
                assert_holomorphic(versions, point(along), differences, 1e-4, name);
            }
        }
    }
}

#[test]
fn powers_at_zero_exponents_and_bases() {
    fn base<T: Scalar>() -> Complex<T> {
        constants(&C::new(2.0, 1.0))
    }
    fn whole<T: Scalar>(n: f64) -> Complex<T> {
        constants(&C::new(n, 0.0))
    }
    let (zero, ln) = (C::ZERO, C::new(5.0_f64.sqrt().ln(), 0.5_f64.atan()));
    let by_exponent: Versions = (|p| complex::powc(base(), p), |p| complex::powc(base(), p), |p| base().powc(p));
    assert_holomorphic(by_exponent, zero, [ln, ln * ln], 1e-15, "powc");
    let square: Versions = (|z| complex::powc(z, whole(2.0)), |z| complex::powc(z, whole(2.0)), |z| z.powc(whole(2.0)));
    for z in [zero, C::new(-3.0, 0.0), C::new(0.0, 2.0)] {
        assert_holomorphic(square, z, [z * 2.0, whole(2.0)], 1e-14, "a square");
    }

    let real_part = function!(|p| complex::powf(base(), p).re);
    assert_gradient(&real_part, [0.0], [ln.re], "powf");
    assert_hessian(&real_part, [0.0], [[(ln * ln).re]], "powf");
    // On the positive axis this is the real power.
    let both = function!(|x, p| complex::powf(Complex::new(x, T::zero()), p).re);
    assert_hessian(&both, [4.0, 0.0], [[0.0, 0.25], [0.25, 4.0_f64.ln().powi(2)]], "powf");
    assert_gradient(&both, [0.0, 1.0], [1.0, 0.0], "powf");
}

#[test]
fn magnitude_and_angle_on_the_axes() {
    assert_gradient(&function!(|x, y| complex::abs(Complex::new(x, y))), [0.0, -2.0], [0.0, -1.0], "abs");
    assert_gradient(&function!(|x, y| complex::arg(Complex::new(x, y))), [-2.0, 0.0], [0.0, -0.5], "arg");
}

#[test]
fn the_operators_of_num_complex_take_no_shortcuts() {
    fn f<T: Scalar>(z: Complex<T>) -> Complex<T> {
        z.powi(3) / z + z.conj().conj().inv()
    }
    for z in [C::new(2.0, 0.0), C::new(0.0, -3.0)] {
        assert_holomorphic((f, f, f), z, [z * 2.0 - z.powi(-2), z.powi(-3) * 2.0 + 2.0], 1e-14, "operators");
    }
}
