//! Values that outlive their recording, nest, or stray to another thread.

use std::cell::RefCell;
use std::thread;

use ampi_tape::{Dual, ErrorKind, Real, Tape};

fn square_in_a_finished_recording() -> Real {
    let tape = Tape::new();
    let x = tape.input(&3.0);
    x * x
}

#[test]
fn value_from_an_earlier_recording() {
    for (strict, elsewhere) in [(false, false), (true, false), (false, true)] {
        let c = if elsewhere {
            thread::spawn(square_in_a_finished_recording).join().unwrap()
        } else {
            square_in_a_finished_recording()
        };
        assert!(!c.is_active() && !(c * c).is_active());
        let tape = Tape::new();
        tape.set_strict(strict);
        let y = tape.input(&2.0);
        let others: Vec<Real> = (0..10).map(|k| y * f64::from(k)).collect();
        let gradient = tape.gradient(c * y);
        assert_eq!(tape.statistics().stale_uses, 1);
        if strict {
            assert_eq!(gradient.unwrap_err().kind(), ErrorKind::StaleValue);
        } else {
            assert_eq!((gradient.unwrap().of(&y).unwrap(), tape.adjoint(&others).unwrap()), (9.0, vec![0.0; 10]));
        }
    }
}

#[test]
fn value_behind_a_rewind() {
    for strict in [false, true] {
        let tape = Tape::new();
        tape.set_strict(strict);
        let x = tape.input(&3.0);
        let before = tape.position();
        let y = x * x;
        tape.rewind(before).unwrap();
        let derivative = tape.gradient(y + 5.0 * x).and_then(|gradient| gradient.of(&x));
        assert_eq!(derivative.map_err(|error| error.kind()), if strict { Err(ErrorKind::StaleValue) } else { Ok(5.0) });
        assert_eq!(tape.statistics().stale_uses, 1);
    }
}

#[test]
fn a_rewind_forgets_positions_inputs_and_adjoints() {
    let tape = Tape::new();
    let x = tape.input(&3.0);
    let (before, size) = (tape.position(), tape.statistics().bytes);
    let late = tape.input(&1.0);
    tape.seed(&(late * x), &7.0).unwrap();
    let forgotten = tape.position();
    tape.rewind(before).unwrap();
    assert_eq!((tape.position(), tape.statistics().bytes), (before, size));
    let y = x * x * 2.0;
    assert_eq!(tape.rewind(forgotten).unwrap_err().kind(), ErrorKind::InvalidPosition);
    tape.seed(&y, &1.0).unwrap();
    tape.sweep().unwrap();
    assert_eq!(tape.input_adjoints().unwrap().of(&x).unwrap(), 12.0);
    assert_eq!(tape.input_adjoints().unwrap().of(&late).unwrap_err().kind(), ErrorKind::NotAnInput);
}

#[test]
fn sweeping_and_rewinding_in_turn_adds_up_a_gradient() {
    let tape = Tape::new();
    let x = tape.input(&3.0);
    for k in 1..=1000 {
        let start = tape.position();
        tape.seed(&(x * x * f64::from(k)), &1.0).unwrap();
        tape.sweep_between(start, tape.position()).unwrap();
        tape.rewind(start).unwrap();
    }
    assert_eq!((tape.adjoint(&x).unwrap(), tape.statistics().entries), (6.0 * 500_500.0, 1));
}

#[test]
fn enclosing_values_are_inputs_of_a_nested_tape() {
    let outer = Tape::new();
    let [x, unused] = outer.input(&[3.0, 1.0]);
    let square = x * x;
    let entries = outer.statistics().entries;
    let nested = Tape::new();
    let z = nested.input(&2.0);
    let y = square * square * z + x;
    assert_eq!(nested.gradient(y).unwrap().of(&[square, x, z, unused]).unwrap(), [36.0, 1.0, 81.0, 0.0]);
    assert_eq!(nested.gradient(unused).unwrap().of(&unused).unwrap(), 1.0);
    assert_eq!(outer.gradient(y).unwrap_err().kind(), ErrorKind::ForeignValue);
    assert_eq!(outer.gradient(square).unwrap().of(&x).unwrap(), 6.0);
    drop(nested);
    assert_eq!(outer.statistics().entries, entries);
    assert_eq!(outer.gradient(square * x).unwrap().of(&x).unwrap(), 27.0);
}

#[test]
fn tapes_may_end_in_any_order() {
    let outer = Tape::new();
    let x = outer.input(&3.0);
    let middle = Tape::new();
    let y = middle.input(&4.0);
    let inner = Tape::new();
    let product = x * y;
    drop(middle);
    assert_eq!(inner.gradient(product * x).unwrap().of(&[x, y]).unwrap(), [24.0, 9.0]);
    drop(inner);
    assert_eq!(outer.gradient(x * y).unwrap().of(&x).unwrap(), 4.0);
}

#[test]
fn value_types_do_not_mix() {
    let outer = Tape::new();
    let x = outer.input(&3.0);
    let nested = Tape::<Dual>::new();
    assert!(!(x * x).is_active());
    assert_eq!(nested.check().unwrap_err().kind(), ErrorKind::ForeignValue);
}

#[test]
fn value_of_another_thread() {
    let tape = Tape::new();
    let x = tape.input(&3.0);
    let before = tape.position();
    let stale = x * 2.0;
    tape.rewind(before).unwrap();
    let square = x * x;
    for live in [x, square] {
        let stray = move || {
            let own = Tape::new();
            let y = own.input(&2.0);
            assert_eq!(own.gradient(stale * y).unwrap().of(&y).unwrap(), 6.0);
            own.gradient(live * y).unwrap_err()
        };
        let error = thread::spawn(stray).join().unwrap();
        assert!(
            error.kind() == ErrorKind::ForeignValue && error.to_string().contains("another thread's tape"),
            "{error}"
        );
        let panic = thread::spawn(move || live * 2.0).join().unwrap_err();
        assert!(panic.downcast_ref::<String>().unwrap().contains("another thread's tape"));
    }
    assert_eq!(tape.gradient(square).unwrap().of(&x).unwrap(), 6.0);
}

#[test]
fn a_tape_may_live_in_a_thread_local() {
    thread_local!(static KEPT: RefCell<Option<Tape>> = const { RefCell::new(None) });
    let keep = || KEPT.with_borrow_mut(|kept| kept.insert(Tape::new()).input(&2.0).sqrt());
    assert!(!thread::spawn(keep).join().unwrap().is_active());
}
