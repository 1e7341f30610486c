//! External functions.

use std::cell::Cell;
use std::error::Error;
use std::rc::Rc;

use ampi_tape::external::{External, Failure, GenericExternal};
use ampi_tape::{Dual, ErrorKind, Real, Tape, Value, parallel, pause, preaccumulate};

use crate::modes::{Function, assert_hessian, function};

/// The product and the sum of two numbers.
#[derive(Default)]
struct Pair {
    x: [f64; 2],
    adjoint_calls: Rc<Cell<usize>>,
}

impl External for Pair {
    fn value(&mut self, x: &[f64]) -> Result<Vec<f64>, Failure> {
        self.x = x.try_into()?;
        Ok(vec![x[0] * x[1], x[0] + x[1]])
    }

    /// By a tape of its own, as a checkpointed block would do it.
    fn adjoint(&mut self, seeds: &[f64], adjoints: &mut [f64]) -> Result<(), Failure> {
        self.adjoint_calls.update(|calls| calls + 1);
        let tape = Tape::new();
        let [a, b] = tape.input(&self.x);
        adjoints.copy_from_slice(&tape.gradient(a * b * seeds[0] + (a + b) * seeds[1])?.of(&[a, b])?);
        Ok(())
    }

    fn tangent(&mut self, x: &[f64], y: &mut [f64]) -> Result<(), Failure> {
        y.copy_from_slice(&[x[0] * self.x[1] + self.x[0] * x[1], x[0] + x[1]]);
        Ok(())
    }
}

/// The first of its inputs, with an adjoint that the test chooses.
struct First<F>(F);

impl<F: FnMut() -> Result<f64, Failure> + 'static> External for First<F> {
    fn value(&mut self, x: &[f64]) -> Result<Vec<f64>, Failure> {
        Ok(vec![x[0]])
    }

    fn adjoint(&mut self, seeds: &[f64], adjoints: &mut [f64]) -> Result<(), Failure> {
        adjoints[0] = seeds[0] * self.0()?;
        Ok(())
    }
}

#[test]
fn it_serves_every_scalar_of_first_order() {
    let f = function!(|x, y| Pair::default().call(&[x * x, y]).unwrap().into_iter().product());
    assert_eq!(f.at([2.0, 3.0]), 84.0);
    assert_eq!(f.at([Dual::new(2.0, [1.0, 0.0]), Dual::new(3.0, [0.0, 1.0])]).tangents(), [132.0, 40.0]);
    let tape = Tape::new();
    let x = tape.input(&[2.0, 3.0]);
    for y in [f.at(x), preaccumulate(|| f.at(x))] {
        assert_eq!(tape.gradient(y).unwrap().of(&x).unwrap(), [132.0, 40.0]);
    }
    assert_eq!(tape.gradient(f.at([x[0], x[0]])).unwrap().of(&x).unwrap(), [112.0, 0.0]);
}

#[test]
fn the_adjoint_is_called_once_for_each_direction_and_dropped_with_its_entry() {
    let calls = Rc::new(Cell::new(0));
    let pair = || Pair { adjoint_calls: calls.clone(), ..Pair::default() };
    let tape = Tape::new();
    let x = tape.input(&[2.0, 3.0]);
    let before = (tape.position(), tape.statistics().bytes);
    let y = pair().call(&x).unwrap();
    assert!(!pair().call(&[Real::<f64>::constant(1.0); 2]).unwrap()[0].is_active());
    let paused = pause();
    assert!(!pair().call(&x).unwrap()[0].is_active());
    drop(paused);
    tape.set_directions(2);
    tape.seed_direction(0, &y[0], &1.0).unwrap();
    tape.seed_direction(1, &y[1], &1.0).unwrap();
    tape.sweep().unwrap();
    assert_eq!(([0, 1].map(|k| tape.adjoint_direction(k, &x).unwrap()), calls.get()), ([[3.0, 2.0], [1.0, 1.0]], 2));
    tape.set_directions(1);
    tape.rewind(before.0).unwrap();
    assert_eq!((Rc::strong_count(&calls), tape.statistics().bytes), (1, before.1));
}

#[test]
fn passive_inputs_cost_no_tape() {
    let bytes = |constants: usize| {
        let tape = Tape::new();
        let inputs = [vec![tape.input(&1.0)], vec![Real::constant(1.0); constants]].concat();
        First(|| Ok(1.0)).call(&inputs).unwrap();
        tape.statistics().bytes
    };
    assert_eq!(bytes(0), bytes(10_000));
}

#[test]
fn failures_name_the_function_and_keep_their_cause() {
    let error = Pair::default().call(&[1.0]).unwrap_err();
    assert!(
        error.to_string().contains("Pair") && error.source().unwrap().is::<std::array::TryFromSliceError>(),
        "{error}"
    );
    let error = First(|| Ok(1.0)).call(&[Dual::variable(1.0)]).unwrap_err();
    assert!(error.to_string().contains("no `tangent`"), "{error}");

    let converges = Rc::new(Cell::new(false));
    let solver = converges.clone();
    let tape = Tape::new();
    let x = tape.input(&2.0);
    let y = First(move || if solver.get() { Ok(1.0) } else { Err("diverged".into()) }).call(&[x * x]).unwrap()[0];
    let error = tape.gradient(y).unwrap_err();
    assert!(error.kind() == ErrorKind::External && error.to_string().ends_with("diverged"), "{error}");
    converges.set(true);
    assert_eq!(tape.gradient(y).unwrap().of(&x).unwrap(), 4.0);
}

#[test]
fn an_adjoint_cannot_change_the_tape_that_is_being_swept() {
    let tape = Rc::new(Tape::new());
    let x = tape.input(&2.0);
    let (same, start) = (Rc::downgrade(&tape), tape.position());
    let meddle = move || {
        let tape = same.upgrade().unwrap();
        let refusals = [tape.rewind(start), tape.sweep(), tape.seed(&x, &1.0)];
        assert!(refusals.into_iter().all(|result| result.unwrap_err().kind() == ErrorKind::Unsupported));
        assert!(!(x * x).is_active());
        Ok(1.0)
    };
    let y = First(meddle).call(&[x * x]).unwrap()[0];
    assert_eq!(tape.gradient(y).unwrap().of(&x).unwrap(), 4.0);
}

#[test]
fn it_is_refused_in_a_parallel_map() {
    let tape = Tape::new();
    let x = tape.input(&[2.0, 3.0]);
    let y = parallel::map(2, |_| Pair::default().call(&x).unwrap()[0]);
    assert_eq!(tape.gradient(y[0]).unwrap_err().kind(), ErrorKind::Unsupported);
}

#[test]
fn the_finite_check_sees_what_it_returns() {
    let tape = Tape::new();
    tape.set_finite_check(true);
    let x = tape.input(&2.0) * 2.0;
    let solver = ampi_tape::region("solver");
    let y = First(|| Ok(f64::NAN)).call(&[x]).unwrap()[0];
    drop(solver);
    assert!(tape.gradient(y * 2.0).unwrap_err().to_string().ends_with(r#"in region "solver""#));
}

#[test]
fn second_order_needs_a_generic_function() {
    struct Quotient;
    impl GenericExternal for Quotient {
        fn value<V: Value>(&mut self, x: &[V]) -> Result<Vec<V>, Failure> {
            Ok(vec![x[0] / x[1]])
        }

        fn adjoint<V: Value>(&mut self, x: &[V], y: &[V], seeds: &[V], adjoints: &mut [V]) -> Result<(), Failure> {
            adjoints.copy_from_slice(&[seeds[0] / x[1], -seeds[0] * y[0] / x[1]]);
            Ok(())
        }
    }
    let f = function!(|x, y| Quotient.call(&[x * x, y]).unwrap()[0]);
    assert_hessian(&f, [3.0, 2.0], [[1.0, -1.5], [-1.5, 2.25]], "a generic external function");
    assert_eq!(Pair::default().call(&[Real::<Dual>::constant(1.0); 2]).unwrap_err().kind(), ErrorKind::Unsupported);
    assert_eq!(Pair::default().call(&[Dual::<Dual>::constant(1.0); 2]).unwrap_err().kind(), ErrorKind::Unsupported);
}
