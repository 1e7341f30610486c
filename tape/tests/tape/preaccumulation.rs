//! Preaccumulation.

use std::cell::Cell;

use ampi_tape::{Dual, ErrorKind, Real, Scalar, Tape, pause, preaccumulate};

use crate::modes::assert_close;

const CELLS: usize = 12;

/// Venkatakrishnan's limiter for a cell with any number of neighbours, times its slope.
fn limited_slope<T: Scalar>(field: &[T], cell: usize, smoothing: &dyn Fn() -> T) -> T {
    let neighbours = || (1..2 + cell % 5).map(|k| ((k as f64).cos(), field[(cell + k * k) % CELLS] - field[cell]));
    let slope: T = neighbours().map(|(offset, jump)| jump * offset).sum();
    let (low, high) =
        neighbours().fold((T::zero(), T::zero()), |(low, high), (_, jump)| (low.min(jump), high.max(jump)));
    let limits = neighbours().map(|(offset, _)| {
        let change = slope * offset;
        let room = if change > 0.0 { high } else { low };
        (room * room + room * change * 2.0 + smoothing())
            / (room * room + change * change * 2.0 + room * change + smoothing())
    });
    slope * limits.fold(T::one(), T::min)
}

fn objective<T: Scalar>(x: &[T], preaccumulated: bool) -> T {
    let slope = |cell| limited_slope(x, cell, &|| x[CELLS].powi(3));
    (0..CELLS).map(|cell| if preaccumulated { preaccumulate(|| slope(cell)) } else { slope(cell) }.powi(2)).sum()
}

#[test]
fn a_limiter_over_a_varying_number_of_neighbours() {
    let x: Vec<f64> = (0..CELLS).map(|i| (i as f64 * 1.3).sin()).chain([0.2]).collect();
    let tangent =
        |k| objective(&x.iter().enumerate().map(|(i, &x)| Dual::new(x, [f64::from(i == k)])).collect::<Vec<_>>(), true);
    let expected: Vec<f64> = (0..x.len()).map(|k| tangent(k).tangent()).collect();
    let [plain, short] = [false, true].map(|preaccumulated| {
        let tape = Tape::new();
        let inputs = tape.input(&x);
        let y = objective(&inputs, preaccumulated);
        assert_eq!(y.value(), objective(&x, true));
        assert_close(&tape.gradient(y).unwrap().of(&inputs).unwrap(), &expected, 1e-11, "limiter");
        tape.statistics().bytes
    });
    assert!(short * 5 < plain, "{short} against {plain} bytes");
}

#[test]
fn results_may_be_many_repeated_constant_or_untouched() {
    let tape = Tape::new();
    let [x, y] = tape.input(&[2.0, 3.0]);
    let (multiples, [a, b, constant, untouched]) = preaccumulate(|| {
        let product = preaccumulate(|| x * y);
        ((1..=40).map(|k| product * f64::from(k)).collect::<Vec<_>>(), [product, product, Real::constant(1.0), y])
    });
    for (multiple, k) in multiples.into_iter().zip(1..) {
        assert_eq!(tape.gradient(multiple).unwrap().of(&[x, y]).unwrap(), [3.0, 2.0].map(|it| it * f64::from(k)));
    }
    assert_eq!(tape.gradient(a + b + constant + untouched).unwrap().of(&[x, y]).unwrap(), [6.0, 5.0]);
}

#[test]
fn nothing_is_recorded_while_paused_or_without_a_tape() {
    assert!(!preaccumulate(|| Real::<f64>::constant(2.0).sqrt()).is_active());
    let tape = Tape::new();
    let x = tape.input(&2.0);
    let _paused = pause();
    assert!(!preaccumulate(|| x * x).is_active());
}

#[test]
fn stale_values_are_reported_inside_and_outside() {
    let stale = Tape::new().input(&5.0);
    let tape = Tape::new();
    let x = tape.input(&2.0);
    let leak = Cell::new(x);
    let y = preaccumulate(|| {
        leak.set(x * x);
        x * stale
    });
    assert_eq!(tape.gradient(y + leak.get()).unwrap().of(&x).unwrap(), 5.0);
    assert_eq!(tape.statistics().stale_uses, 2);
    tape.set_strict(true);
    assert_eq!(tape.gradient(preaccumulate(|| x * stale)).unwrap_err().kind(), ErrorKind::StaleValue);
}

#[test]
fn a_panic_inside_leaves_the_tape_usable() {
    let tape = Tape::new();
    let x = tape.input(&2.0);
    std::panic::catch_unwind(|| preaccumulate(|| if x * x > 0.0 { panic!("out of range") } else { x })).unwrap_err();
    assert_eq!(tape.gradient(x * x).unwrap().of(&x).unwrap(), 4.0);
}
