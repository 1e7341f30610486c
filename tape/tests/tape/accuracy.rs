//! The first and second derivative of every rule, where formulas cancel, overflow or underflow.
//!
//! `accuracy.py` makes the table with mpmath. A real function's row has x and y, then the derivatives by x, y, xx, xy
//! and yy. A complex function's row has z, then its first and second derivative.

use ampi_tape::{Arithmetic, Dual, Field, Kernel, Tape, special};

use crate::modes::{assert_gradient, assert_hessian, function, unit_tangents, unit_tangents_twice};

/// The rows of the table, as a function's name and numbers.
pub fn rows() -> impl Iterator<Item = (&'static str, Vec<f64>)> {
    include_str!("accuracy.txt").lines().map(|line| {
        let (name, numbers) = line.split_once(' ').unwrap();
        (name, numbers.split(' ').map(|number| number.parse().unwrap()).collect())
    })
}

struct Named(&'static str);

impl Kernel for Named {
    type Input<A: Arithmetic> = [A; 2];
    type Output<A: Arithmetic> = [A; 1];

    fn evaluate<A: Arithmetic>(&self, [x, y]: [A; 2]) -> [A; 1] {
        macro_rules! or_method {
            ($($method:ident)*) => {
                match self.0 {
                    $(stringify!($method) => x.$method(),)*
                    other => panic!("the table has an unknown function, {other}"),
                }
            };
        }
        [match self.0 {
            "powi5" => x.powi(5),
            "powi-3" => x.powi(-3),
            "erf" => special::erf(x),
            "erfc" => special::erfc(x),
            "gamma" => special::gamma(x),
            "ln_gamma" => special::ln_gamma(x),
            "div" => x / y,
            "hypot" => x.hypot(y),
            "atan2" => x.atan2(y),
            "powf" => x.powf(y),
            "log" => x.ln() / y.ln(),
            _ => or_method!(
                recip sqrt cbrt exp exp2 exp_m1 ln log2 log10 ln_1p sin cos tan asin acos atan sinh cosh tanh asinh
                acosh atanh
            ),
        }]
    }
}

/// The gradient, with the Hessian as its tangents, by each way to get both.
fn in_all_modes(f: &Named, point: [f64; 2]) -> [(&'static str, [Dual<f64, 2>; 2]); 4] {
    let tape = Tape::new();
    let x = tape.input(&unit_tangents(point));
    let of = |[y]: [_; 1]| tape.gradient(y).unwrap().of(&x).unwrap();
    let mut results = Field::zeros(1);
    f.for_each(Field::new(&[x]).read(..), results.write(..)).unwrap();
    [
        ("tangents", f.evaluate(unit_tangents_twice(point))[0].tangents()),
        ("operators", of(f.evaluate(x))),
        ("kernel", of(f.at(x))),
        ("loop", of(results.to_vec()[0])),
    ]
}

#[test]
fn every_rule_is_accurate_to_second_order_over_the_whole_range() {
    let mut faults = Vec::new();
    for (name, row) in rows().filter(|(name, _)| !name.starts_with("complex::")) {
        let [x, y, by_x, by_y, xx, xy, yy] = row[..] else { panic!("a row has seven numbers") };
        let expected = [by_x, xx, xy, by_y, xy, yy];
        for (mode, gradient) in in_all_modes(&Named(name), [x, y]) {
            let found: &[f64] = bytemuck::cast_slice(&gradient);
            if !found.iter().zip(expected).all(|(a, e)| e.is_nan() || (a - e).abs() <= 1e-13 * e.abs()) {
                faults.push(format!("{name}({x:e}, {y:e}), {mode}: {found:?} != {expected:?}"));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn small_second_derivatives_do_not_cancel() {
    assert_hessian(&function!(|x| x.asin()), [1e-17], [[1e-17]], "asin");
    assert_hessian(&function!(|x| x.atanh()), [1e-17], [[2e-17]], "atanh");
    assert_hessian(&function!(|x| x.hypot(T::constant(1e-6))), [3.0], [[1e-12 / (9.0 + 1e-12_f64).powf(1.5)]], "hypot");
}

#[test]
fn second_derivatives_at_the_edges() {
    const INF: f64 = f64::INFINITY;
    assert_hessian(&function!(|x| x.atan()), [INF], [[0.0]], "atan");
    let (hypot, power) = (function!(|x, y| x.hypot(y)), function!(|x, y| x.powf(y)));
    for point in [[0.0, 0.0], [1.0, -INF]] {
        assert_hessian(&hypot, point, [[0.0; 2]; 2], "hypot");
    }
    assert_hessian(&power, [0.0, 2.0], [[2.0, 0.0], [0.0, 0.0]], "powf");
}

#[test]
fn special_functions_have_known_values_and_survive_their_edges() {
    let found = [special::erf(0.5), special::erfc(10.0), special::gamma(-0.5), special::ln_gamma(-0.5)];
    let gamma = -2.0 * std::f64::consts::PI.sqrt();
    crate::modes::assert_close(
        &found,
        &[0.520_499_877_813_046_5, 2.088_487_583_762_545e-45, gamma, (-gamma).ln()],
        1e-15,
        "values",
    );
    assert_gradient(&function!(|x| special::erf(x)), [f64::INFINITY], [0.0], "erf");
    let ln_gamma = function!(|x| special::ln_gamma(x));
    for (x, slope) in
        [(0.0, -f64::INFINITY), (f64::INFINITY, f64::INFINITY), (-2.0, f64::NAN), (-f64::INFINITY, f64::NAN)]
    {
        assert_gradient(&ln_gamma, [x], [slope], "ln_gamma");
    }
}
