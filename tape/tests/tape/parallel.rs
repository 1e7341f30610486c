//! The parallel map and reduction.

use std::thread;

use ampi_tape::{Dual, ErrorKind, Real, Scalar, Tape, parallel, pause, preaccumulate};

use crate::modes::{assert_close, assert_hessian, function};

const CELLS: usize = 700;

fn on_threads<R: Send>(threads: usize, work: impl FnOnce() -> R + Send) -> R {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work)
}

fn update<T: Scalar>(field: &[T], rate: T, i: usize) -> T {
    field[i] + rate * (field[(i + 1) % CELLS] * field[(i * 7) % CELLS]).sin()
}

fn in_parallel<T: Scalar>(field: &[T], rate: T) -> T {
    let field = (0..3).fold(field.to_vec(), |field, _| parallel::map(CELLS, |i| update(&field, rate, i)));
    parallel::reduce(CELLS, |i| field[i].exp(), |a, b| a + b).unwrap()
}

fn in_turn(field: &[Real], rate: Real) -> Real {
    let field = (0..3).fold(field.to_vec(), |field, _| (0..CELLS).map(|i| update(&field, rate, i)).collect());
    field.iter().map(|x| x.exp()).sum()
}

fn start() -> Vec<f64> {
    (0..CELLS).map(|i| (i as f64).cos()).collect()
}

fn value_and_gradient(f: fn(&[Real], Real) -> Real) -> Vec<f64> {
    let tape = Tape::new();
    let (field, rate) = tape.input(&(start(), 0.01));
    let y = f(&field, rate);
    let gradient = tape.gradient(y).unwrap();
    [vec![y.value(), gradient.of(&rate).unwrap()], gradient.of(&field).unwrap()].concat()
}

#[test]
fn the_bits_do_not_depend_on_the_threads() {
    let outside_a_pool = value_and_gradient(in_parallel);
    assert_close(&outside_a_pool, &value_and_gradient(in_turn), 1e-12, "against a serial loop");
    for threads in [1, 2, 5] {
        assert_eq!(on_threads(threads, || value_and_gradient(in_parallel)), outside_a_pool);
        assert_eq!(on_threads(threads, || in_parallel(&start(), 0.01)), outside_a_pool[0]);
    }
    let tangent =
        in_parallel(&start().into_iter().map(Dual::constant).collect::<Vec<_>>(), Dual::variable(0.01)).tangent();
    assert_close(&[tangent], &outside_a_pool[1..2], 1e-12, "tangent");
}

#[test]
fn a_reduction_keeps_its_order() {
    let tape = Tape::new();
    let x = tape.input(&vec![1.0; 1000]);
    let [first, last] = parallel::reduce(1000, |i| [x[i] * 2.0, x[i]], |a, b| [a[0], b[1]]).unwrap();
    assert_eq!(tape.gradient(first + last).unwrap().of(&[x[0], x[1], x[999]]).unwrap(), [2.0, 0.0, 1.0]);
    assert!(parallel::reduce(0, |i| x[i], |a, b| a + b).is_none() && parallel::map(0, |i| x[i]).is_empty());
}

#[test]
fn maps_nest_in_each_other_and_in_other_levels() {
    let f = function!(|x, y| preaccumulate(|| {
        let row = |i: usize| {
            let scaled = x * i as f64;
            parallel::map(20, |j| preaccumulate(|| scaled * y * y * j as f64)).into_iter().sum::<T>()
        };
        parallel::reduce(20, row, |a, b| a + b).unwrap()
    }));
    // f is 190² x y².
    on_threads(3, || assert_hessian(&f, [2.0, 3.0], [[0.0, 216_600.0], [216_600.0, 144_400.0]], "nested maps"));
}

#[test]
fn several_directions_and_sweeps() {
    let tape = Tape::new();
    let x = tape.input(&[2.0, 3.0]);
    let y = parallel::map(300, |i| [x[0] * x[1] * i as f64, Real::constant(1.0)]);
    for _ in 0..2 {
        tape.set_directions(2);
        tape.seed_direction(0, &y[1], &[1.0, 1.0]).unwrap();
        tape.seed_direction(1, &y[299], &[1.0, 1.0]).unwrap();
        tape.sweep().unwrap();
        assert_eq!([0, 1].map(|k| tape.adjoint_direction(k, &x).unwrap()), [[3.0, 2.0], [897.0, 598.0]]);
    }
}

#[test]
fn chunks_follow_the_callers_pause_and_strictness() {
    let stale = Tape::new().input(&5.0);
    assert!(!parallel::map(10, |_| stale * stale)[0].is_active());
    let tape = Tape::new();
    let x = tape.input(&2.0);
    let paused = pause();
    assert!(!parallel::map(10, |_| x * x)[0].is_active());
    drop(paused);
    assert_eq!(tape.gradient(parallel::map(10, |_| x * stale)[9]).unwrap().of(&x).unwrap(), 5.0);
    assert_eq!(tape.statistics().stale_uses, 10);
    tape.set_strict(true);
    assert_eq!(tape.gradient(parallel::map(10, |_| x * stale)[9]).unwrap_err().kind(), ErrorKind::StaleValue);
}

#[test]
fn a_value_of_an_unrelated_thread_is_still_refused() {
    let tape = Tape::new();
    let x = tape.input(&2.0);
    let with_a_tape = move || Tape::new().gradient(parallel::map(4, |_| x * x)[0]).unwrap_err().kind();
    assert_eq!(thread::spawn(with_a_tape).join().unwrap(), ErrorKind::ForeignValue);
    thread::spawn(move || parallel::map(4, |_| x * x)).join().unwrap_err();
}

/// Runs `job` as a job of its own on this thread, as a worker does while it waits for others.
fn steal(job: impl FnOnce() + Send + 'static) {
    rayon::spawn(job);
    while rayon::yield_now() == Some(rayon::Yield::Executed) {}
}

#[test]
fn a_stolen_job_sees_nothing_of_the_job_that_waits() {
    let (sender, seen) = std::sync::mpsc::channel();
    on_threads(1, || {
        let tape = Tape::new();
        let (x, _region) = (tape.input(&2.0), ampi_tape::region("waiting"));
        tape.set_strict(true);
        let _: Vec<f64> = parallel::map(1, |_| {
            let sender = sender.clone();
            steal(move || {
                let stale = Tape::new().input(&5.0);
                let own = Tape::new();
                let y = own.input(&1.0);
                sender.send((own.gradient(y * stale).is_ok(), own.statistics().regions.len())).unwrap();
            });
            0.0
        });
        assert_eq!(tape.gradient(x * x).unwrap().of(&x).unwrap(), 4.0);
        assert_eq!(tape.statistics().regions[0].entries, 1);
    });
    assert_eq!(seen.try_recv(), Ok((true, 0)));
}

#[test]
fn jobs_with_tapes_of_their_own_keep_their_own_settings() {
    use rayon::prelude::*;
    let job = |index: usize| {
        let stale = Tape::new().input(&1.0);
        let tape = Tape::new();
        let (x, is_strict) = (tape.input(&2.0), index.is_multiple_of(2));
        if is_strict {
            tape.set_strict(true);
            tape.set_memory_limit(Some(1 << 20));
        }
        let factor = if is_strict { Real::constant(1.0) } else { stale };
        let sum = parallel::reduce(40, |i| x * factor * i as f64, |a, b| a + b).unwrap();
        assert_eq!(tape.gradient(sum).unwrap().of(&x).unwrap(), 780.0);
        assert_eq!(tape.statistics().stale_uses, if is_strict { 0 } else { 40 });
    };
    on_threads(8, || (0..60).for_each(|_| (0..32).into_par_iter().for_each(job)));
}
