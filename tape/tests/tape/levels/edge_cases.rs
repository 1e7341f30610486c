//! Every function of a kernel, and the conventions at zero and infinity, at each level.

use ampi_tape::{Arithmetic, Dual, Elementary, Field, Grid, Kernel, Scalar, Tape};

use super::{assert_close, noise};

const INFINITY: f64 = f64::INFINITY;

/// The logistic function, as a user would add it.
struct Logistic;

impl Elementary<1> for Logistic {
    fn value(&self, [x]: [f64; 1]) -> f64 {
        1.0 / (1.0 + (-x).exp())
    }

    fn partials<A: Arithmetic>(&self, _: [A; 1], value: A) -> [A; 1] {
        [value - value * value]
    }
}

/// A kernel that has each of the named formulas in `x` and `y` as a case.
macro_rules! formulas {
    (|$x:ident, $y:ident, $constant:ident| $($name:ident = $formula:expr;)*) => {
        #[derive(Clone, Copy, Debug)]
        enum Formula {
            $($name),*
        }

        const FORMULAS: &[Formula] = &[$(Formula::$name),*];

        impl Kernel for Formula {
            type Input<A: Arithmetic> = [A; 2];
            type Output<A: Arithmetic> = [A; 1];

            fn evaluate<A: Arithmetic>(&self, [$x, $y]: [A; 2]) -> [A; 1] {
                let $constant = A::constant;
                let cases: &[&dyn Fn() -> A] = &[$(&|| $formula),*];
                [cases[*self as usize]()]
            }
        }
    };
}

formulas! {
    |x, y, c|
    Power = x.powf(y);
    Power1875 = x.powf(c(1.875));
    Power03 = x.powf(c(0.3));
    Power1 = x.powf(c(1.0));
    Power2 = x.powf(c(2.0));
    Power3 = x.powf(c(3.0));
    Whole0 = x.powi(0);
    Wholes = x.powi(1) + y.powi(2);
    Whole3 = x.powi(3);
    WholeNegative = x.powi(-2);
    Tanh = x.tanh();
    Root = x.sqrt();
    Length = (x * x + y * y).sqrt();
    Powers = x.powf(c(0.3)) * y.powf(c(0.7));
    UnusedRoot = (x.sqrt(), x * 3.0).1;
    ZeroRoot = x.sqrt() * 0.0;
    Branch = A::select(x.greater(c(0.0)), x.sqrt(), x * 2.0);
    Masks = A::select((x.less(y) & !x.equal(c(0.0))) | y.less_equal(c(-1.0)), -x, y);
    Identity = x;
    Constant = c(2.0).ln();
    Difference = -(x - y) - 1.0;
    Product = x * -y;
    Quotient = x / y;
    Halved = (x + 1.0) / 2.0;
    Min = x.min(y);
    Max = x.max(y);
    Abs = x.abs();
    Recip = x.recip();
    Cbrt = x.cbrt();
    Exponentials = x.exp() + y.exp2();
    ExpM1 = x.exp_m1();
    Logarithms = x.ln() + y.log2();
    MoreLogarithms = x.log10() + y.ln_1p();
    Waves = x.sin() + y.cos();
    Tangents = x.tan() + y.atan();
    Arcs = x.asin() + y.acos();
    Hyperbolic = x.sinh() + y.cosh();
    Areas = x.asinh() + y.acosh();
    Atanh = x.atanh();
    Fract = x.fract();
    Angles = x.to_degrees() + y.to_radians();
    Steps = (x.floor() + x.ceil() * 2.0 + x.round() * 4.0 + x.trunc() * 8.0 + x.signum() * 16.0) * y;
    Hypot = x.hypot(y);
    Atan2 = x.atan2(y);
    Copysign = x.copysign(y);
    Own = Logistic.at([Logistic.at([x]) * y]);
    Table = A::look_up([x], |[x]| [if x < 1.0 { 2.0 } else { 5.0 }])[0] * y;
}

#[derive(Clone, Copy, Debug)]
enum Level {
    Operators,
    Kernel,
    Loop,
}

fn apply<T: Scalar>(formula: Formula, level: Level, point: [T; 2]) -> T {
    match level {
        Level::Operators => formula.evaluate(point)[0],
        Level::Kernel => formula.at(point)[0],
        Level::Loop => {
            let mut result = Field::zeros(1);
            formula.for_each(Field::new(&[point]).read(..), result.write(..)).unwrap();
            result.to_vec()[0][0]
        }
    }
}

/// The value, and the derivatives by `x` and `y`.
fn reverse(formula: Formula, level: Level, point: [f64; 2]) -> [f64; 3] {
    let tape = Tape::new();
    let point = tape.input(&point);
    let result = apply(formula, level, point);
    let [by_x, by_y] = tape.gradient(result).unwrap().of(&point).unwrap();
    [result.value(), by_x, by_y]
}

fn forward(formula: Formula, level: Level, [x, y]: [f64; 2]) -> [f64; 3] {
    let result = apply(formula, level, [Dual::new(x, [1.0, 0.0]), Dual::new(y, [0.0, 1.0])]);
    [result.value(), result.tangents()[0], result.tangents()[1]]
}

#[test]
fn conventions_hold_at_every_level() {
    use Formula::*;
    let cases = [
        (Power1875, 0.0, [0.0, 0.0, 0.0]),
        (Power2, 0.0, [0.0, 0.0, 0.0]),
        (Power1, 0.0, [0.0, 1.0, 0.0]),
        (Whole0, 0.0, [1.0, 0.0, 0.0]),
        (Power2, -2.0, [4.0, -4.0, 0.0]),
        (Power3, -2.0, [-8.0, 12.0, 0.0]),
        (Tanh, 800.0, [1.0, 0.0, 0.0]),
        (Tanh, -800.0, [-1.0, 0.0, 0.0]),
        (Tanh, 0.0, [0.0, 1.0, 0.0]),
        (Root, 0.0, [0.0, INFINITY, 0.0]),
        (Power03, 0.0, [0.0, INFINITY, 0.0]),
        (Length, 0.0, [0.0, 0.0, 0.0]),
        (Powers, 0.0, [0.0, 0.0, 0.0]),
        (UnusedRoot, 0.0, [0.0, 3.0, 0.0]),
        (ZeroRoot, 0.0, [0.0, 0.0, 0.0]),
        (Branch, -1.0, [-2.0, 2.0, 0.0]),
        (Abs, 0.0, [0.0, 0.0, 0.0]),
        (Min, 0.0, [0.0, 1.0, 0.0]),
        (Max, 0.0, [0.0, 1.0, 0.0]),
        (Max, f64::NAN, [0.0, 0.0, 1.0]),
    ];
    for (formula, x, expected) in cases {
        for level in [Level::Kernel, Level::Loop] {
            assert_eq!(reverse(formula, level, [x, 0.0]), expected, "{formula:?} at {x}, {level:?}, reverse");
            assert_eq!(forward(formula, level, [x, 0.0]), expected, "{formula:?} at {x}, {level:?}, forward");
        }
    }
}

#[test]
fn every_function_agrees_with_the_operators() {
    let samples = [0.0, -0.0, 0.4, -0.7, 1.0, -2.5, 3.0, 1e-320, INFINITY, f64::NAN];
    for &formula in FORMULAS {
        for point in samples.iter().flat_map(|&x| samples.map(|y| [x, y])) {
            let (plain, expected) = (formula.evaluate(point)[0], reverse(formula, Level::Operators, point));
            for level in [Level::Kernel, Level::Loop] {
                println!("{formula:?} at {point:?}, {level:?}");
                let found = reverse(formula, level, point);
                assert!(found[0].to_bits() == plain.to_bits() || (found[0].is_nan() && plain.is_nan()));
                assert_close(&found, &expected, 1e-14);
            }
        }
    }
}

/// A loop this long runs as generated code where there is any: straight on the arrays, or through a map, block by block.
#[test]
fn every_function_agrees_with_the_operators_in_long_loops() {
    let samples = [0.0, -0.0, 0.4, -0.7, 1.0, -2.5, 3.0, 1e-320, INFINITY, f64::NAN];
    let special = samples.iter().flat_map(|&x| samples.map(|y| [x, y]));
    // In a line, all items after the first NaN go one by one. So the ordinary points come first.
    let points: Vec<_> = (0..501).map(|k| [0.9 * noise(k), 1.0 + noise(k + 501)]).chain(special).collect();
    let backwards: Vec<_> = (0..points.len()).rev().collect();
    let four_by_four = Grid::new([points.len(), 5]).within([0..points.len(), 0..4]).unwrap();
    for &formula in FORMULAS {
        println!("{formula:?}");
        let expected: Vec<_> = points.iter().flat_map(|&point| reverse(formula, Level::Operators, point)).collect();
        for way in 0..3 {
            let (tape, copies) = (Tape::new(), [1, 1, 5][way]);
            let x = tape.field_input(&points.iter().flat_map(|&point| vec![point; copies]).collect::<Vec<_>>());
            let mut y = Field::zeros(x.len());
            match way {
                0 => formula.for_each(x.read(..), y.write(..)),
                1 => formula.for_each(x.read(&backwards), y.write(&backwards)),
                _ => formula.for_each(x.read(&four_by_four), y.write(&four_by_four)),
            }
            .unwrap();
            let by_x = tape.gradient(y.sum(..).unwrap()[0]).unwrap().of(&x).unwrap();
            let rows = y.to_vec().into_iter().zip(by_x.as_slice()).step_by(copies);
            let found: Vec<_> = rows.flat_map(|([y], &[by_x, by_y])| [y.value(), by_x, by_y]).collect();
            assert_close(&found, &expected, 1e-14);
        }
    }
}

#[test]
fn second_derivatives_agree_with_the_operators() {
    for &formula in FORMULAS {
        for [x, y] in [[0.4, 1.3], [0.7, 0.2]] {
            let hessian = |level| {
                let tape = Tape::new();
                let point = tape.input(&[Dual::new(x, [1.0, 0.0]), Dual::new(y, [0.0, 1.0])]);
                let gradient = tape.gradient(apply(formula, level, point)).unwrap().of(&point).unwrap();
                gradient.map(Dual::tangents).concat()
            };
            println!("{formula:?} at {x}, {y}");
            assert_close(&hessian(Level::Kernel), &hessian(Level::Operators), 1e-13);
            assert_close(&hessian(Level::Loop), &hessian(Level::Operators), 1e-13);
        }
    }
}
