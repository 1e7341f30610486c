//! Users' own elementary functions.

use std::f64::consts::FRAC_2_SQRT_PI;

use ampi_tape::{Arithmetic, Elementary, Real, Tape};

use crate::modes::{assert_gradient, assert_hessian, function};

pub struct Erfc;

impl Elementary<1> for Erfc {
    fn value(&self, [x]: [f64; 1]) -> f64 {
        libm::erfc(x)
    }

    fn partials<A: Arithmetic>(&self, [x]: [A; 1], _: A) -> [A; 1] {
        [(-x * x).exp() * -FRAC_2_SQRT_PI]
    }
}

/// Bilinear interpolation between samples at whole numbers.
pub struct Table(pub [[f64; 3]; 3]);

pub const TABLE: Table = Table([[0.0, 1.0, 4.0], [2.0, 5.0, 6.0], [3.0, 9.0, 20.0]]);

impl Table {
    /// The cell's corner, and the coefficients of 1, x, y and xy from there.
    fn cell(&self, point: [f64; 2]) -> [f64; 6] {
        let [i, j] = point.map(|x| (x as usize).min(1));
        let [[a, b], [c, d]] = [i, i + 1].map(|i| [self.0[i][j], self.0[i][j + 1]]);
        [i as f64, j as f64, a, c - a, b - a, a - b - c + d]
    }
}

impl Elementary<2> for Table {
    fn value(&self, [x, y]: [f64; 2]) -> f64 {
        let [x0, y0, base, by_x, by_y, by_xy] = self.cell([x, y]);
        base + by_x * (x - x0) + (by_y + by_xy * (x - x0)) * (y - y0)
    }

    fn partials<A: Arithmetic>(&self, [x, y]: [A; 2], _: A) -> [A; 2] {
        let [x0, y0, _, by_x, by_y, by_xy] = A::look_up([x, y], |point| self.cell(point));
        [by_x + by_xy * (y - y0), by_y + by_xy * (x - x0)]
    }
}

#[test]
fn erfc_has_derivatives_of_both_orders() {
    // From mpmath.
    let f = function!(|x| Erfc.at([x * 2.0]));
    assert_gradient(&f, [0.25], [-1.757_565_157_870_889_6], "erfc");
    assert_hessian(&f, [0.25], [[3.515_130_315_741_779]], "erfc");
}

#[test]
fn a_table_has_the_derivatives_of_its_cell() {
    let f = function!(|x, y| TABLE.at([x, y]));
    assert_eq!(TABLE.at([1.5, 1.25]), 8.5);
    assert_gradient(&f, [1.5, 1.25], [6.5, 6.0], "table");
    assert_gradient(&f, [0.5, 1.5], [3.0, 2.0], "table");
    assert_hessian(&f, [1.5, 1.25], [[0.0, 10.0], [10.0, 0.0]], "table");
    assert_gradient(&function!(|x| TABLE.at([x, x])), [0.5], [5.0], "one variable twice");
    assert_gradient(&function!(|y| TABLE.at([T::constant(1.5), y])), [1.25], [6.0], "one constant");
}

#[test]
fn a_call_is_one_entry_or_none() {
    let tape = Tape::new();
    let x = tape.input(&[1.5, 1.25]);
    assert!(TABLE.at(x).is_active() && !TABLE.at([Real::<f64>::constant(1.0); 2]).is_active());
    assert_eq!(tape.statistics().entries, 2);
}
