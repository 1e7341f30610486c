//! Preaccumulation.

use std::cell::Cell;

use ampi_tape::{Dual, ErrorKind, Real, Scalar, Tape, pause, preaccumulate, region};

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

#[test]
fn each_input_counts_once_however_many_there_are_and_wherever_they_lie() {
    // Inputs that are 4096 apart compete for one alias, and there is a table for 256.
    for (count, stride) in [(3, 4096), (256, 1), (257, 1), (700, 64)] {
        let tape = Tape::new();
        let all = tape.input(&vec![2.0; count * stride]);
        let x: Vec<Real> = all.iter().copied().step_by(stride).collect();
        let before = tape.statistics().bytes;
        let y =
            preaccumulate(|| (1..=3).flat_map(|round| x.iter().map(move |&x| x * x * f64::from(round))).sum::<Real>());
        assert_eq!(tape.statistics().bytes - before, 12 * count + 16);
        assert_eq!(tape.gradient(y).unwrap().of(&x).unwrap(), vec![24.0; count]);
    }
}

#[test]
fn a_long_body_spans_chunks() {
    let tape = Tape::new();
    let x = tape.input(&[1.0, 0.5]);
    for _ in 0..2 {
        let y = preaccumulate(|| (0..50_000).fold(x, |[a, b], _| [a * x[0], b + a]));
        assert_eq!(tape.gradient(y[1]).unwrap().of(&x).unwrap(), [50_000.0 * 50_001.0 / 2.0, 1.0]);
    }
}

#[test]
fn one_preaccumulation_leaves_nothing_to_the_next() {
    let tape = Tape::new();
    let early = tape.input(&2.0);
    let position = tape.position();
    let rewound = early * early;
    tape.rewind(position).unwrap();
    let (x, leak) = (tape.input(&3.0), Cell::new(Real::ZERO));
    let bodies: [(&dyn Fn() -> Real, [f64; 2]); 8] = [
        (&|| leak.replace(x * x) * x * 0.0 + x, [0.0, 1.0]),
        (&|| x * early, [3.0, 2.0]),
        (&|| x * rewound, [0.0, 4.0]),
        (&|| (region("inside"), x * x).1, [0.0, 6.0]),
        (&|| Some(pause()).map(|_paused| x * x).unwrap() * x, [0.0, 9.0]),
        (&|| (x - 3.0).sqrt() * 0.0 + x, [0.0, 1.0]),
        (&|| if x == 3.0 { x * 2.0 } else { x }, [0.0, 2.0]),
        (&|| Some(Tape::new()).map(|nested| nested.gradient(x * x).unwrap().of(&x).unwrap()).unwrap() * x, [0.0, 6.0]),
    ];
    for (first, second) in bodies.iter().flat_map(|first| bodies.iter().map(move |second| (first, second))) {
        for (body, expected) in [first, second] {
            assert_eq!(tape.gradient(preaccumulate(body)).unwrap().of(&[early, x]).unwrap(), *expected);
        }
        // A plain tape takes the memory of the preaccumulations.
        let nested = Tape::new();
        assert_eq!((nested.gradient(x * x).unwrap().of(&x).unwrap(), nested.statistics().variables), (6.0, 2));
    }
    let statistics = tape.statistics();
    assert_eq!((statistics.ties, statistics.stale_uses), (16, 15 + 16));
}

#[test]
fn the_tape_around_may_be_rewound_meanwhile() {
    let tape = Tape::new();
    let x = tape.input(&2.0);
    let position = tape.position();
    let square = x * x;
    let y = preaccumulate(|| tape.rewind(position).map(|()| x * square).unwrap());
    assert_eq!((tape.gradient(y).unwrap().of(&x).unwrap(), tape.statistics().stale_uses), (4.0, 1));
}
