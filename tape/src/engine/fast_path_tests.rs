//! Counts how often operations leave the fast path.

use num_complex::Complex;
use num_traits::Float;

use super::record::SLOW_PATHS;
use crate::functions::{complex, special};
use crate::scalar::function_names::{with_binary_functions, with_step_functions, with_unary_functions};
use crate::{Arithmetic, Dual, Kernel, Real, Scalar, Tape, Value};

struct Mix;

impl Kernel for Mix {
    type Input<A: Arithmetic> = [A; 2];
    type Output<A: Arithmetic> = [A; 2];

    fn evaluate<A: Arithmetic>(&self, [a, b]: [A; 2]) -> [A; 2] {
        [a * b, a.hypot(b)]
    }
}

type Function<T> = (&'static str, fn(T, T) -> T);

fn functions<T: Scalar>() -> Vec<Function<T>> {
    let mut all: Vec<Function<T>> = Vec::new();
    macro_rules! push {
        (unary $($name:ident)*) => { $(all.push((stringify!($name), |a, _| Float::$name(a)));)* };
        (binary $($name:ident)*) => { $(all.push((stringify!($name), |a, b| Float::$name(a, b)));)* };
        (operators $($sign:tt)*) => {$(
            all.push((stringify!($sign), |a, b| a $sign b));
            all.extend::<[Function<T>; 2]>([("a factor", |a, _| a $sign 2.0), ("any f64", |a, _| a $sign 0.3)]);
        )*};
        (|$a:ident, $b:ident| $($body:expr),*) => { $(all.push((stringify!($body), |$a, $b| $body));)* };
    }
    with_unary_functions!(push, unary);
    with_step_functions!(push, unary);
    with_binary_functions!(push, binary);
    push!(binary min max log abs_sub);
    push!(operators + - * / %);
    push!(|a, b| -a + Float::powi(b, 3), a.mul_add(b, a), b.mul_add(b, a), Float::clamp(a, b, b + 1.0));
    push!(|a, b| [a, b].iter().sum(), [a, b].iter().product(), special::erf(a) * special::gamma(b));
    push!(|a, b| complex::sqrt(Complex::new(a, b)).im, Mix.at([a, b]).into_iter().sum());
    all
}

fn check_constants<V: Value>() {
    let values = [0.7, 0.4];
    for ((name, function), (_, tangent)) in functions::<Real<V>>().into_iter().zip(functions::<Dual<f64, 2>>()) {
        let expected = tangent(Dual::new(values[0], [1.0, 0.0]), Dual::new(values[1], [0.0, 1.0])).tangents();
        for is_variable in [[false, false], [true, false], [false, true], [true, true]] {
            let tape = Tape::<V>::new();
            let x = tape.input(&values.map(<V as Scalar>::constant));
            let [a, b] = [0, 1].map(|k| if is_variable[k] { x[k] } else { Real::constant(values[k]) });
            let before = SLOW_PATHS.get();
            let y = function(a, b);
            assert_eq!(SLOW_PATHS.get(), before, "{name} with {is_variable:?}");
            assert!(is_variable != [false; 2] || tape.statistics().entries == 1, "{name} records constants");
            let gradient = tape.gradient(y).unwrap().of(&x).unwrap();
            for k in (0..2).filter(|&k| expected[k].is_finite()) {
                let expected = if is_variable[k] { expected[k] } else { 0.0 };
                assert!((gradient[k].value() - expected).abs() < 1e-13, "{name} with {is_variable:?}");
            }
        }
    }
}

#[test]
fn constants_stay_on_the_fast_path() {
    check_constants::<f64>();
    check_constants::<Dual>();
}

#[test]
fn stale_values_leave_it() {
    let stale = Tape::new().input(&2.0);
    let tape = Tape::new();
    let x = tape.input(&3.0);
    let before = SLOW_PATHS.get();
    let _ = (x * stale, Mix.at([x, stale]));
    assert_eq!(SLOW_PATHS.get(), before + 2);
}
