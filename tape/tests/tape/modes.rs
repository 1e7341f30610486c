//! Runs one function through every way to differentiate it.

use ampi_tape::{Dual, Real, Scalar, Tape, parallel, preaccumulate};

/// A function of `N` scalars.
pub trait Function<const N: usize>: Sync {
    fn at<T: Scalar>(&self, x: [T; N]) -> T;
}

/// A [`Function`] from a closure, whose body may name the scalar type as `T`.
macro_rules! function {
    (|$($x:pat_param),*| $body:expr) => {{
        const N: usize = [$(stringify!($x)),*].len();
        struct Closure;
        impl $crate::modes::Function<N> for Closure {
            fn at<T: ampi_tape::Scalar>(&self, [$($x),*]: [T; N]) -> T {
                $body
            }
        }
        Closure
    }};
}
pub(crate) use function;

/// Infinities and NaNs must be met exactly, and so must zero.
#[track_caller]
pub fn assert_close(actual: &[f64], expected: &[f64], tolerance: f64, context: &str) {
    let close = |(&a, &e): (&f64, &f64)| {
        a == e || (a.is_nan() && e.is_nan()) || (e.is_finite() && (a - e).abs() <= tolerance * e.abs())
    };
    assert!(
        actual.len() == expected.len() && actual.iter().zip(expected).all(close),
        "{context}: {actual:?} != {expected:?}"
    );
}

pub fn unit_tangents<const N: usize>(x: [f64; N]) -> [Dual<f64, N>; N] {
    std::array::from_fn(|i| Dual::new(x[i], std::array::from_fn(|k| f64::from(i == k))))
}

pub fn unit_tangents_twice<const N: usize>(x: [f64; N]) -> [Dual<Dual<f64, N>, N>; N] {
    std::array::from_fn(|i| Dual::new(unit_tangents(x)[i], std::array::from_fn(|k| Dual::constant(f64::from(i == k)))))
}

fn by_tape<const N: usize>(x: [f64; N], f: &dyn Fn([Real; N]) -> Real) -> (f64, [f64; N]) {
    let tape = Tape::new();
    let x = tape.input(&x);
    let y = f(x);
    (y.value(), tape.gradient(y).unwrap().of(&x).unwrap())
}

/// Checks that all modes and levels give `f64`'s value, bit for bit, and `gradient`.
#[track_caller]
pub fn assert_gradient<const N: usize>(f: &impl Function<N>, x: [f64; N], gradient: [f64; N], context: &str) {
    let forward = f.at(unit_tangents(x));
    let results = [
        ("tangents", (forward.value(), forward.tangents())),
        ("operators", by_tape(x, &|x| f.at(x))),
        ("preaccumulated", by_tape(x, &|x| preaccumulate(|| f.at(x)))),
        ("parallel", by_tape(x, &|x| parallel::map(1, |_| f.at(x))[0])),
    ];
    let plain = f.at(x);
    for (mode, (value, found)) in results {
        let context = format!("{context} at {x:?}, {mode}");
        assert!(
            value.to_bits() == plain.to_bits() || (value.is_nan() && plain.is_nan()),
            "{context}: {value} != {plain}"
        );
        assert_close(&found, &gradient, 1e-14, &context);
    }
}

/// Checks the Hessian by tangents of adjoints, recorded plainly and preaccumulated, and by tangents of tangents.
#[track_caller]
pub fn assert_hessian<const N: usize>(f: &impl Function<N>, x: [f64; N], hessian: [[f64; N]; N], context: &str) {
    let tape = Tape::new();
    let inputs = tape.input(&unit_tangents(x));
    let of = |y| tape.gradient(y).unwrap().of(&inputs).unwrap().map(Dual::tangents);
    let forward = f.at(unit_tangents_twice(x)).tangents();
    let results = [
        ("operators", of(f.at(inputs))),
        ("preaccumulated", of(preaccumulate(|| f.at(inputs)))),
        ("tangents", forward.map(Dual::tangents)),
    ];
    for (mode, found) in results {
        assert_close(
            found.as_flattened(),
            hessian.as_flattened(),
            1e-13,
            &format!("Hessian of {context} at {x:?}, {mode}"),
        );
    }
}
