//! Ordinary rayon code on a recording's values.

use std::sync::{Barrier, Mutex};

use ampi_tape::{Dual, ErrorKind, Real, Scalar, Tape, parallel, pause, preaccumulate, region};
use approx::assert_relative_eq;
use rayon::ThreadPoolBuilder;
use rayon::prelude::*;

fn with_threads<R: Send>(threads: usize, body: impl FnOnce() -> R + Send) -> R {
    ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(body)
}

/// `work` on each of the scope's threads, so that all of them record.
fn on_each_thread<R: Send>(work: impl Fn(usize) -> R + Sync) -> Vec<R> {
    parallel::scope(|| rayon::broadcast(|context| work(context.index())))
}

fn diffuse<T: Scalar>(mut u: Vec<T>, steps: usize) -> T {
    for _ in 0..steps {
        let old = u.clone();
        let at = |k: usize| old[k % old.len()];
        parallel::scope(|| u.par_iter_mut().enumerate().for_each(|(k, u)| *u = (at(k) * at(k + 1) + at(k + 7)).sin()));
    }
    parallel::scope(|| u.par_iter().map(|&u| u * u).sum())
}

#[test]
fn stencil_agrees_with_forward_mode() {
    let start: Vec<f64> = (0..3000).map(|k| (f64::from(k) * 0.37).sin()).collect();
    let direction = |k: usize| (k as f64 * 1.3).cos();
    let tangent = diffuse(start.iter().enumerate().map(|(k, &u)| Dual::new(u, [direction(k)])).collect(), 6).tangent();
    for threads in [1, 2, 5] {
        with_threads(threads, || {
            let tape = Tape::new();
            let x = tape.input(&start);
            let objective = diffuse(x.clone(), 6);
            for _ in 0..2 {
                let gradient = tape.gradient(objective).unwrap().of(&x).unwrap();
                let product: f64 = gradient.iter().enumerate().map(|(k, slope)| slope * direction(k)).sum();
                assert_relative_eq!(product, tangent, max_relative = 1e-11);
            }
            assert_eq!((tape.statistics().threads, tape.statistics().stale_uses), (threads + 1, 0));
        });
    }
}

/// Threads take turns on a shared pool of values, so their tapes depend on each other in a random pattern.
fn random_program<T: Scalar>(seed: u64, inputs: [T; 4]) -> T {
    let (pool, turns) = (Mutex::new(inputs), Barrier::new(rayon::current_num_threads()));
    let work = |thread: usize| {
        for step in 0..40_u64 {
            let draw = |k: u64| ((seed * 977 + step * 31 + k + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize;
            if draw(0) % rayon::current_num_threads() == thread {
                let pool = &mut *pool.lock().unwrap();
                let (a, b) = (pool[draw(1) % 4], pool[draw(2) % 4]);
                pool[draw(3) % 4] =
                    if draw(4) % 3 == 0 { preaccumulate(|| (a * b).sin() + a) } else { (a + b * 0.5).cos() };
            }
            turns.wait();
        }
    };
    on_each_thread(work);
    pool.into_inner().unwrap().into_iter().zip(1..).map(|(value, weight)| value * f64::from(weight)).sum()
}

#[test]
fn random_programs_spread_over_threads() {
    with_threads(3, || {
        for seed in 0..100 {
            let start = [0.3, -0.7, 1.1, 0.5];
            let unit = |k: usize| Dual::new(start[k], std::array::from_fn(|j| f64::from(j == k)));
            let expected: [f64; 4] = random_program(seed, std::array::from_fn(unit)).tangents();
            let tape = Tape::new();
            let x = tape.input(&start);
            let gradient = tape.gradient(random_program(seed, x)).unwrap().of(&x).unwrap();
            assert_relative_eq!(gradient[..], expected[..], epsilon = 1e-13, max_relative = 1e-11);
        }
    });
}

#[test]
fn positions_ranges_and_rewinds_cover_all_threads() {
    with_threads(3, || {
        let tape = Tape::new();
        let (x, start) = (tape.input(&2.0), tape.position());
        let first = on_each_thread(|k| x * x * (k + 1) as f64);
        let (middle, entries) = (tape.position(), tape.statistics().entries);
        let second = on_each_thread(|k| first[(k + 1) % 3] * 10.0);
        let end = tape.position();

        tape.seed(&second, &vec![1.0; 3]).unwrap();
        tape.sweep_between(middle, end).unwrap();
        assert_eq!((tape.adjoint(&first).unwrap(), tape.adjoint(&x).unwrap()), (vec![10.0; 3], 0.0));
        assert_eq!(tape.sweep_between(middle, end).unwrap_err().kind(), ErrorKind::SweptTwice);
        tape.clear_adjoints_between(middle, end).unwrap();
        assert_eq!(tape.adjoint(&second).unwrap(), [0.0; 3]);

        tape.rewind(middle).unwrap();
        assert_eq!(tape.statistics().entries, entries);
        assert!(!second[0].is_active() && first[0].is_active());
        tape.sweep_between(start, middle).unwrap();
        assert_eq!(tape.adjoint(&x).unwrap(), 240.0);

        let third: Real = on_each_thread(|k| first[k] * second[k]).into_iter().sum();
        assert_eq!(tape.gradient(third).unwrap().of(&x).unwrap(), 4.0 * (80.0 + 2.0 * 120.0 + 3.0 * 40.0));
        assert_eq!(tape.statistics().stale_uses, 3);
    });
}

#[test]
fn vector_sweep_and_second_order() {
    with_threads(2, || {
        let tape = Tape::new();
        let x = tape.input(&Dual::variable(2.0));
        let powers = on_each_thread(|k| x.powi(k as i32 + 2));
        tape.set_directions(2);
        (0..2).for_each(|k| tape.seed_direction(k, &powers[k], &Dual::passive(1.0)).unwrap());
        tape.sweep().unwrap();
        let slopes = [0, 1].map(|k| tape.adjoint_direction(k, &x).unwrap());
        assert_eq!(slopes.map(|slope| (slope.primal(), slope.tangent())), [(4.0, 2.0), (12.0, 12.0)]);
    });
}

#[test]
fn nested_recording_takes_other_threads_variables_as_inputs() {
    with_threads(2, || {
        let outer = Tape::new();
        let x = outer.input(&3.0);
        let y = on_each_thread(|k| x * (k + 1) as f64);
        let inner = Tape::new();
        let product: Real = on_each_thread(|k| y[1 - k] * x).into_iter().sum();
        assert_eq!(inner.gradient(product).unwrap().of(&(y.clone(), x)).unwrap(), (vec![3.0; 2], 9.0));
        drop(inner);
        let mapped = parallel::scope(|| parallel::reduce(200, |k| y[k % 2] * x, |a, b| a + b)).unwrap();
        let after = preaccumulate(|| y[0] * y[1]) + parallel::map(1, |_| y[1] * 2.0)[0];
        assert_eq!(outer.gradient(mapped + after).unwrap().of(&x).unwrap(), 1800.0 + 12.0 + 4.0);
    });
}

#[test]
fn pause_covers_all_threads_and_cannot_begin_inside() {
    with_threads(2, || {
        let tape = Tape::new();
        let x = tape.input(&3.0);
        let frozen = (pause(), on_each_thread(|_| x * x)).1;
        assert_eq!(tape.gradient(frozen[0] * x).unwrap().of(&x).unwrap(), 9.0);
        parallel::scope(|| drop(pause()));
        assert!(tape.check().unwrap_err().to_string().contains("pause around the scope"));
    });
}

#[test]
fn limit_regions_and_finite_check_cover_all_threads() {
    with_threads(3, || {
        let tape = Tape::new();
        let x = tape.input(&0.0);
        tape.set_finite_check(true);
        let roots = (region("roots"), on_each_thread(|_| x.sqrt())).1;
        assert_eq!((tape.statistics().regions[0].imports, tape.statistics().imports), (3, 3));
        assert!(tape.gradient(roots[1]).unwrap_err().to_string().contains("region \"roots\""));

        tape.set_memory_limit(Some(1_000_000));
        let work = |count| on_each_thread(|_| (0..count).fold(x, |sum, _| sum + x));
        work(15_000);
        tape.check().unwrap();
        work(15_000);
        assert_eq!(tape.check().unwrap_err().kind(), ErrorKind::Full);
        assert!((950_000..=1_000_000).contains(&tape.statistics().bytes), "{:?}", tape.statistics());
    });
}

#[test]
fn other_threads_are_still_refused() {
    with_threads(2, || {
        let tape = Tape::new();
        let x = tape.input(&3.0);
        let outsider = || std::thread::spawn(move || x * x).join();
        assert!(parallel::scope(outsider).is_err() && outsider().is_err());
        assert!(std::panic::catch_unwind(|| parallel::scope(|| rayon::join(|| x * x, || panic!()))).is_err());
        assert_eq!(tape.gradient(parallel::scope(|| x * x)).unwrap().of(&x).unwrap(), 6.0);
        preaccumulate(|| parallel::scope(|| x * x));
        assert_eq!(tape.check().unwrap_err().kind(), ErrorKind::Unsupported);
    });
}

/// The sum of the squares of `x` at `places`, from one of the scope's threads.
fn squares_on_a_worker(x: &[Real], places: &[usize]) -> Real {
    parallel::scope(|| places.iter().map(|&place| x[place] * x[place]).sum())
}

#[test]
fn leading_inputs_are_imported_by_pages_that_end_with_them() {
    with_threads(1, || {
        let (tape, places) = (Tape::new(), [7, 5000, 9999, 5001, 10_000, 4096]);
        tape.set_strict(true);
        let start = tape.position();
        // After a rewind to the start, the inputs lead again.
        for _ in 0..2 {
            let mut x = tape.input(&(0..10_000).map(f64::from).collect::<Vec<_>>());
            x.push(x[3] * 2.0);
            let objective = squares_on_a_worker(&x, &places) + squares_on_a_worker(&x, &[5000]);
            let mut expected = vec![0.0; 10_000];
            [7, 5000, 9999, 5001, 4096, 5000].into_iter().for_each(|place| expected[place] += 2.0 * place as f64);
            expected[3] = 24.0;
            assert_eq!(tape.gradient(objective).unwrap().of(&x[..10_000].to_vec()).unwrap(), expected);
            // Two values come alone, and the last page has 16. The second scope imports again, and both sums come home.
            assert_eq!(tape.statistics().imports, 2 + 2 * 256 + 16 + 256 + 2);
            tape.rewind(start).unwrap();
        }
    });
}

#[test]
fn a_page_of_inputs_ends_at_a_position() {
    with_threads(1, || {
        let tape = Tape::new();
        let (start, x) = (tape.position(), tape.input(&vec![3.0; 5000]));
        let first = tape.position();
        tape.input(&vec![1.0; 5000]);
        let second = tape.position();
        let objective = squares_on_a_worker(&x, &[4999]);
        // The later inputs have been swept, so no adjoint may come for them.
        tape.sweep_between(first, second).unwrap();
        tape.seed(&objective, &1.0).unwrap();
        tape.sweep_between(second, tape.position()).unwrap();
        tape.sweep_between(start, first).unwrap();
        assert_eq!(tape.adjoint(&x[4999]).unwrap(), 6.0);
    });
}
