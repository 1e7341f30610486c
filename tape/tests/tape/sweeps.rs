//! Seeds, partial sweeps, directions and pauses.

use ampi_tape::{ErrorKind, Real, Scalar, Tape, is_paused, pause};

#[test]
fn one_recording_serves_many_sweeps_and_goes_on() {
    let tape = Tape::new();
    let x = tape.input(&[2.0, 3.0]);
    let (product, quotient) = (x[0] * x[1], x[1] / x[0]);
    let first = tape.gradient(product).unwrap();
    assert_eq!(tape.gradient(quotient).unwrap().of(&x).unwrap(), [-0.75, 0.5]);
    let z = tape.input(&5.0);
    assert_eq!(tape.gradient(product * z).unwrap().of(&(x, z)).unwrap(), ([15.0, 10.0], 6.0));
    drop(tape);
    assert_eq!(first.of(&x).unwrap(), [3.0, 2.0]);
}

#[test]
fn intermediate_values_are_read_and_seeded() {
    let tape = Tape::new();
    let x = tape.input(&3.0);
    let square = x * x;
    let shifted = square + 1.0;
    let y = shifted * square;
    tape.seed(&[y, square, y], &[1.0, 100.0, 1.0]).unwrap();
    tape.sweep().unwrap();
    assert_eq!(tape.adjoint(&[y, shifted, square, x]).unwrap(), [2.0, 18.0, 138.0, 828.0]);
    tape.clear_adjoints();
    assert_eq!(tape.adjoint(&[y, x]).unwrap(), [0.0, 0.0]);
}

#[test]
fn constants_take_no_entry_and_no_adjoint() {
    let tape = Tape::new();
    let c = (Real::<f64>::constant(2.0) * 3.0).sin().hypot(1.0);
    assert_eq!(tape.statistics().entries, 0);
    assert_eq!(tape.gradient(c).unwrap().of(&c).unwrap(), 0.0);
    assert_eq!(tape.adjoint(&c).unwrap(), 0.0);
}

fn fluid<T: Scalar>(state: [T; 2], wall: T) -> [T; 2] {
    [state[0].sin() + wall * state[1], (state[0] * state[1] + wall).tanh()]
}

fn solid<T: Scalar>(temperature: T, flux: T) -> T {
    (temperature * flux).cos() + temperature.sqrt()
}

#[test]
fn two_coupled_zones_range_by_range() {
    let tape = Tape::new();
    let inputs = tape.input(&([0.3, 0.8], 1.2));
    let (mut state, mut wall) = inputs;
    let (mut positions, mut interface) = (vec![tape.position()], Vec::new());
    for _ in 0..300 {
        let rate = fluid(state, wall * 0.1);
        state = [0, 1].map(|i| state[i] + rate[i] * 0.001);
        positions.push(tape.position());
        wall += solid(wall, state[1]) * 0.001;
        positions.push(tape.position());
        interface.extend([state[1], wall]);
    }
    let outputs = (state, wall);
    tape.seed(&outputs, &[1.0, 2.0, 3.0]).unwrap();
    tape.sweep().unwrap();
    let whole = (tape.adjoint(&inputs).unwrap(), tape.adjoint(&interface).unwrap());
    assert!(whole.0.1.abs() > 0.1);

    tape.clear_adjoints();
    tape.seed(&outputs, &[1.0, 2.0, 3.0]).unwrap();
    for (zone, range) in positions.windows(2).enumerate().rev() {
        assert_eq!(tape.adjoint(&interface[zone]).unwrap(), whole.1[zone]);
        tape.sweep_between(range[0], range[1]).unwrap();
    }
    assert_eq!((tape.adjoint(&inputs).unwrap(), tape.adjoint(&interface).unwrap()), whole);
}

#[test]
fn a_range_is_not_swept_twice_unless_it_is_cleared() {
    let tape = Tape::new();
    let x = tape.input(&3.0);
    let start = tape.position();
    let square = x * x;
    let middle = tape.position();
    let y = square * 5.0;
    let end = tape.position();
    tape.seed(&y, &1.0).unwrap();
    tape.sweep_between(middle, end).unwrap();
    assert_eq!(tape.sweep().unwrap_err().kind(), ErrorKind::SweptTwice);
    tape.sweep_between(start, middle).unwrap();
    assert_eq!(tape.sweep_between(middle, end).unwrap_err().kind(), ErrorKind::SweptTwice);
    assert_eq!(tape.adjoint(&x).unwrap(), 30.0);

    tape.clear_adjoints_between(start, middle).unwrap();
    tape.seed(&square, &1.0).unwrap();
    tape.sweep_between(start, middle).unwrap();
    assert_eq!(tape.adjoint(&[x, y]).unwrap(), [36.0, 1.0]);
    assert_eq!(tape.sweep_between(middle, end).unwrap_err().kind(), ErrorKind::SweptTwice);
}

#[test]
fn several_directions_in_one_sweep() {
    let tape = Tape::new();
    let x = tape.input(&[2.0, 3.0]);
    let y = [x[0] * x[1], x[0] - x[1], (x[0] * 8.0).sqrt()];
    tape.set_directions(3);
    for (direction, y) in y.iter().enumerate() {
        tape.seed_direction(direction, y, &1.0).unwrap();
    }
    tape.sweep().unwrap();
    let gradient = tape.input_adjoints().unwrap();
    assert_eq!([0, 1, 2].map(|k| gradient.of_direction(k, &x).unwrap()), [[3.0, 2.0], [1.0, -1.0], [1.0, 0.0]]);
    assert_eq!(tape.adjoint_direction(1, &y).unwrap(), [0.0, 1.0, 0.0]);
    assert_eq!(gradient.of_direction(3, &x).unwrap_err().kind(), ErrorKind::InvalidArgument);
    tape.set_directions(1);
    assert_eq!(tape.gradient(y[1]).unwrap().of(&x).unwrap(), [1.0, -1.0]);
}

#[test]
fn misuse_is_refused_and_loses_nothing() {
    let other = Tape::<f64>::new().position();
    let tape = Tape::new();
    let start = tape.position();
    let mut x = tape.input(&[2.0, 3.0]);
    let inputs = x;
    x[1] *= x[0];
    let refusals = [
        (tape.seed(&x, &[1.0]), ErrorKind::InvalidArgument),
        (tape.seed_direction(1, &x, &[1.0; 2]), ErrorKind::InvalidArgument),
        (tape.sweep_between(tape.position(), start), ErrorKind::InvalidPosition),
        (tape.sweep_between(other, tape.position()), ErrorKind::InvalidPosition),
        (tape.rewind(other), ErrorKind::InvalidPosition),
    ];
    for (result, kind) in refusals {
        assert_eq!(result.unwrap_err().kind(), kind);
    }
    assert_eq!(tape.adjoint(&x).unwrap(), [0.0; 2]);
    let gradient = tape.gradient(x[1]).unwrap();
    let overwritten = gradient.of(&x).unwrap_err();
    assert!(
        overwritten.kind() == ErrorKind::NotAnInput && overwritten.to_string().contains("scalar 1"),
        "{overwritten}"
    );
    assert_eq!(gradient.of(&inputs).unwrap(), [3.0, 2.0]);
    tape.set_directions(0);
    assert_eq!(tape.check().unwrap_err().kind(), ErrorKind::InvalidArgument);
}

#[test]
fn search_while_paused() {
    let tape = Tape::new();
    let x = tape.input(&7.25);
    let before = tape.statistics();
    let paused = pause();
    let distances = (0..1_000_000).map(|k| (f64::from(k), (x - f64::from(k)).powi(2)));
    let (nearest, distance) = distances.min_by(|a, b| a.1.partial_cmp(&b.1).unwrap()).unwrap();
    drop(paused);
    assert_eq!((tape.statistics(), distance.is_active()), (before, false));
    assert_eq!(tape.gradient((x - nearest).powi(2)).unwrap().of(&x).unwrap(), 0.5);
}

#[test]
fn pauses_nest_and_belong_to_one_tape() {
    let tape = Tape::new();
    let x = tape.input(&3.0);
    let (first, second) = (pause(), pause());
    let (copy, computed) = (x, x.max(0.0));
    drop(first);
    assert!(is_paused());
    {
        let nested = Tape::new();
        assert_eq!(nested.gradient(x * x).unwrap().of(&x).unwrap(), 6.0);
        drop(second);
    }
    assert!(!is_paused());
    assert_eq!(tape.gradient(copy * computed).unwrap().of(&x).unwrap(), 3.0);
}
