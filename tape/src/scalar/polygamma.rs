//! The derivatives of `ln_gamma`, which libm lacks. Section numbers are those of the NIST Digital Library of
//! Mathematical Functions (DLMF).

use super::{Arithmetic, Elementary};

/// The derivative of this order of the digamma function ψ, which is the derivative of `ln_gamma`.
pub struct Polygamma(pub i32);

impl Elementary<1> for Polygamma {
    fn value(&self, [x]: [f64; 1]) -> f64 {
        let at = |x| of_positive(self.0, x);
        if x >= 0.0 || x.is_nan() {
            return at(x);
        }
        // The reflection formula (5.15.6), applied to x and to its fraction, which have the same cotangent.
        at(x - x.floor()) + (-1.0_f64).powi(self.0) * (at(1.0 - x) - at(x.ceil() - x))
    }

    fn partials<A: Arithmetic>(&self, x: [A; 1], _: A) -> [A; 1] {
        [Self(self.0 + 1).at(x)]
    }
}

/// The positive zero of ψ, as the sum of two numbers.
const ZERO: [f64; 2] = [1.461_632_144_968_362_2, 9.549_995_429_965_697e-17];

/// B₂, B₄ and so on.
const BERNOULLI: [f64; 7] = [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0, -691.0 / 2730.0, 7.0 / 6.0];

fn of_positive(order: i32, mut x: f64) -> f64 {
    let offset = x - ZERO[0] - ZERO[1];
    if order == 0 && offset.abs() < 1.0 / 16.0 {
        // The sums below would cancel here, and Taylor's series does not.
        return (1..=12).rev().fold(0.0, |rest, k| (of_positive(k, ZERO[0]) + rest) * offset / f64::from(k));
    }
    let (n, factorial) = (f64::from(order), (1..=order).map(f64::from).product::<f64>());
    let pole = |x: f64| factorial * x.recip().powi(order + 1);

    // The recurrence (5.15.5) moves x up to where the asymptotic series (5.11.2, 5.15.9) is exact to rounding.
    let mut sum = 0.0;
    while x < 12.0 + n {
        sum += pole(x);
        x += 1.0;
    }
    let (mut series, mut term) = (pole(x) / 2.0, pole(x) * (n + 1.0) / (2.0 * x));
    for (bernoulli, k) in BERNOULLI.into_iter().zip((2_i32..).step_by(2).map(f64::from)) {
        series += bernoulli * term;
        term *= (k + n) * (k + n + 1.0) / ((k + 1.0) * (k + 2.0) * x * x);
    }
    let leading = if order == 0 { -x.ln() } else { factorial / n * x.recip().powi(order) };
    (-1.0_f64).powi(order + 1) * (sum + series + leading)
}
