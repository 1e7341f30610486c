//! The drivers in any units: the verdict is the same at any scale, and beside zeros, infinities and NaNs.

use std::cell::Cell;

use ampi::ErrorKind::{Mismatch, NotConverged};
use ampi::check::{self, Check, Verdict};
use ampi::checkpoint::{Checkpoints, TimeLoop};
use ampi::external::Failure;
use ampi::fixed_point::{FixedPoint, Step};
use ampi::function::Function;
use ampi::linear::{self, Gmres, Solver};
use ampi::testing::{Job, on_ranks};
use ampi::{Communicator, Distributed, Dual, Result, Scalar, Sum};
use approx::assert_relative_eq;

use crate::{refused, ring};

const SPECIAL: [f64; 4] = [0.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];

/// The unit number `index` of a trial, between 10 to the plus and minus `largest`. The first trials take the extremes.
fn unit(trial: usize, index: usize, largest: i32) -> f64 {
    let random = xxhash_rust::xxh3::xxh3_64(&[trial as u8, index as u8]) % 2001;
    let share = match trial {
        0 => 0.0,
        1 => 1.0,
        2 => -1.0,
        _ => random as f64 / 1000.0 - 1.0,
    };
    10_f64.powf(share * f64::from(largest))
}

fn from_left<T: Scalar>(world: &Communicator, mut x: T) -> Result<T> {
    world.send_receive_replace(&mut x, ring(world).1, ring(world).0).map(|_| x)
}

/// A function of four inputs and two outputs, each in its own unit. Further inputs are passed through.
#[derive(Debug)]
struct InUnits {
    inputs: [f64; 4],
    outputs: [f64; 2],
    /// The input whose derivative the last rank loses.
    lost: Option<usize>,
}

impl<T: Scalar> Function<T> for InUnits {
    fn evaluate(&self, world: &Communicator, x: &Distributed<T>) -> Result<Distributed<T>> {
        let [a, b, c, d] = std::array::from_fn(|k| match self.lost == Some(k) && world.rank() + 1 == world.size() {
            true => T::zero() + x.local[k].value() / self.inputs[k],
            false => x.local[k] / self.inputs[k],
        });
        let own = [((a + c).sin() + from_left(world, a)?.exp()) * self.outputs[0], (b * b + d.exp()) * self.outputs[1]];
        Ok(Distributed { local: [&own, &x.local[4..]].concat(), replicated: x.replicated.clone() })
    }
}

#[test]
fn the_check_gives_one_verdict_in_any_units() {
    Job::new([1, 3]).env("AMPI_CHECKS", "false").run(|world| {
        // Most trials run on one rank, where they are quick.
        for trial in if world.size() == 1 { 0..16 } else { 7..9 } {
            // A derivative is an output's unit over an input's, and must fit an `f64`.
            let (of_inputs, of_outputs) = [(170, 100), (100, 170)][trial % 2];
            let inputs = std::array::from_fn(|k| unit(trial / 2 + trial / 6 * trial, k, of_inputs));
            let outputs = std::array::from_fn(|k| unit(trial / 2 + trial / 6 * trial, 4 + k, of_outputs));
            let (own, special) = (0.3 + 0.1 * world.rank() as f64, SPECIAL[trial % 4]);
            let local = vec![own * inputs[0], (own + 1.0) * inputs[1], 0.0, 0.0, special];
            let at = Distributed { local, replicated: vec![special] };
            for lost in [None, Some(0), Some(1), Some(2), Some(3)] {
                let function = InUnits { inputs, outputs, lost };
                let report = Check::new().seed(trial as u64).run(world, &function, &at)?;
                let expected = if lost.is_some() { Verdict::WrongDerivative } else { Verdict::Passed };
                assert_eq!(report.verdict, expected, "trial {trial}, {function:?}: {report}");
            }
        }
        Ok(())
    });
}

#[test]
fn the_check_finds_a_lost_modulus_beside_a_viscosity() {
    struct Beam;

    impl<T: Scalar> Function<T> for Beam {
        fn evaluate(&self, _: &Communicator, x: &Distributed<T>) -> Result<Distributed<T>> {
            let sum = check::region("sum", || x.replicated[1] * 1e13 + 1e-3 * x.replicated[0].value());
            Ok(Distributed::replicated([sum]))
        }
    }

    on_ranks(2, |world| {
        // The second modulus adds a millionth of the other term.
        for modulus in [2e11, 2e5] {
            let report = Check::new().run(world, &Beam, &Distributed::replicated([modulus, 2e-5]))?;
            assert_eq!(report.verdict, Verdict::WrongDerivative, "{report}");
        }
        Ok(())
    });
}

/// Twice the identity, times a unit.
struct Halving(f64);

impl Solver for Halving {
    fn solve(&mut self, b: &[f64]) -> Result<Vec<f64>, Failure> {
        Ok(b.iter().map(|b| b / 2.0 / self.0).collect())
    }

    fn solve_transposed(&mut self, b: &[f64]) -> Result<Vec<f64>, Failure> {
        self.solve(b)
    }
}

#[test]
fn gmres_takes_the_same_iterations_in_any_units() {
    on_ranks(3, |world| {
        // The solution is known, and zero on one rank.
        let solution: Vec<f64> = (0..20).map(|row| (world.rank() * (row % 7)) as f64).collect();
        let mut iterations = None;
        for trial in 0..24 {
            let (of_a, of_x) = [(170, 100), (100, 170)][trial % 2];
            let (of_a, of_x) = (unit(trial / 2, 0, of_a), unit(trial / 2, 1, of_x));
            let multiply = |x: &[f64]| {
                let before = std::iter::once(from_left(world, x[19])?).chain(x.iter().copied());
                Ok(x.iter().zip(before).map(|(x, before)| (3.0 * x - before) * of_a).collect::<Vec<_>>())
            };
            let mut b = multiply(&solution.iter().map(|x| x * of_x).collect::<Vec<_>>())?;
            let (gmres, mut x) = (Gmres::new(1e-11).restart(8), [0.0; 20]);
            let outcome = gmres.solve(world, multiply, |_| (), &b, &mut x)?;
            assert!(outcome.is_converged, "{of_a:e}, {of_x:e}: {outcome:?}");
            assert_eq!(outcome.iterations, *iterations.get_or_insert(outcome.iterations));
            assert_relative_eq!(x.map(|x| x / of_x)[..], solution, epsilon = 1e-8);

            let with_matrix = |factor| {
                linear::solve_with_matrix(world, Halving(of_a), &b, |x| {
                    Ok(x.iter().map(|x| x * of_a * factor).collect())
                })
            };
            with_matrix(2.0)?;
            refused(with_matrix(2.1), NotConverged, &["another matrix"]);

            b[3] = if world.rank() == 1 { SPECIAL[1 + trial % 3] } else { b[3] };
            assert!(!gmres.solve(world, multiply, |_| (), &b, &mut x)?.is_converged);
        }
        Ok(())
    });
}

/// u = u / 2 + p, v = 0.9 (the left neighbour's v) + q², and w² = r, each in its own unit. A fourth entry is idle.
#[derive(Clone, Copy)]
struct Mixed {
    units: [f64; 3],
    is_residual: bool,
}

impl<T: Scalar> Step<T> for Mixed {
    fn evaluate(&self, world: &Communicator, state: &[T], p: &[T]) -> Result<Vec<T>> {
        let [u, v, w] = std::array::from_fn(|k| state[k] / self.units[k]);
        let next = [u * 0.5 + p[0], from_left(world, v)? * 0.9 + p[1] * p[1], w - (w * w - p[2]) * 0.1];
        let row =
            |k: usize| if self.is_residual { state[k] - next[k] * self.units[k] } else { next[k] * self.units[k] };
        let idle = if self.is_residual { state[3] - state[3].value() } else { T::zero() + state[3].value() };
        Ok(vec![row(0), row(1), row(2), idle])
    }
}

#[test]
fn a_fixed_point_has_one_gradient_and_one_verdict_in_any_units() {
    on_ranks(3, |world| {
        let (p, expected) = ([1.0, 1.0, 4.0], [2.0, 20.0, 0.25]);
        for (trial, method) in (0..8).flat_map(|trial| (0..3).map(move |method| (trial, method))) {
            let (of_state, of_objective) = if trial < 3 { (100, 170) } else { (100, 100) };
            let (units, of_objective) =
                (std::array::from_fn(|k| unit(trial, k, of_state)), unit(trial, 3, of_objective));
            let step = Mixed { units, is_residual: method == 2 };
            let solver = || match method {
                0 => FixedPoint::of_iteration(),
                1 => FixedPoint::of_iteration().gmres(10),
                _ => FixedPoint::of_residual(),
            };
            let state = |w: f64| [2.0 * units[0], 10.0 * units[1], w * units[2], SPECIAL[trial % 4]];
            let adjoint = solver().solve(world, &state(2.0), &Distributed::local(p), |u, p| {
                let share = (u[0] / units[0] + u[1] / units[1] + u[2] / units[2]) * of_objective;
                Ok((step.evaluate(world, u, &p.local)?, world.all_reduce(share, Sum)?))
            })?;
            let gradient: Vec<f64> = adjoint.gradient()?.local.iter().map(|slope| slope / of_objective).collect();
            assert_relative_eq!(gradient[..], expected, max_relative = 1e-7);
            assert!(adjoint.state_residual().unwrap() < 1e-12);

            let u = solver().attach(world, step, &state(2.0), &p.map(Dual::variable))?;
            assert_relative_eq!([0, 1, 2].map(|k| u[k].tangent() / units[k])[..], expected, max_relative = 1e-7);
            let far_off = state(if world.rank() == 2 { 3.0 } else { 2.0 });
            refused(solver().attach(world, step, &far_off, &p), NotConverged, &["entry 2 on rank 2"]);
        }
        Ok(())
    });
}

#[test]
fn a_tiny_objective_keeps_its_gradient() {
    on_ranks(1, |world| {
        for (solver, scale) in [1e-170, 1e170].into_iter().flat_map(|scale| {
            [FixedPoint::of_iteration(), FixedPoint::of_iteration().gmres(5)].map(|solver| (solver, scale))
        }) {
            let p = Distributed::local([1.0]);
            let adjoint = solver.solve(world, &[10.0], &p, |u, p| Ok((vec![u[0] * 0.9 + p.local[0]], u[0] * scale)))?;
            assert_relative_eq!(adjoint.gradient()?.local[0] / scale, 10.0, max_relative = 1e-8);
        }
        Ok(())
    });
}

/// The first entry doubles, and the others stay.
struct Replayed {
    /// What each call adds to the factor of the first entry.
    drift: f64,
    /// Whether the second entry is a sum that cancels, in an order that varies.
    has_noise: bool,
    calls: Cell<usize>,
}

impl<T: Scalar> TimeLoop<T> for Replayed {
    fn step(&self, _: &Communicator, _: usize, state: &[T], p: &Distributed<T>) -> Result<Vec<T>> {
        let (calls, mut next) = (self.calls.replace(self.calls.get() + 1), state.to_vec());
        next[0] *= 2.0 + self.drift * calls as f64;
        if let ([a, b, c], true) = (&p.replicated[..], self.has_noise) {
            next[1] += if calls % 3 == 0 { (*a + *b) + *c } else { *a + (*b + *c) };
        }
        Ok(next)
    }

    fn objective_share(&self, _: &Communicator, state: &[T], _: &Distributed<T>) -> Result<T> {
        Ok(state[0])
    }
}

#[test]
fn the_replay_check_sees_each_entry_in_its_own_unit() {
    Job::new([3]).run(|world| {
        let run = |drift: f64, has_noise, state: &[f64]| {
            let time_loop =
                Replayed { drift: if world.rank() == 1 { drift } else { 0.0 }, has_noise, calls: Cell::new(0) };
            let p = Distributed::replicated([0.1, 0.2, -0.3]);
            Checkpoints::binomial(2).gradient_of_sum(world, &time_loop, 6, state, &p)
        };
        let pairs = [1.7e9, f64::MAX, 5e-324].into_iter().chain(SPECIAL).map(|other| vec![1.0, other]);
        let random = (0..16).map(|trial| {
            (0..500).map(|k| if k % 50 == 49 { SPECIAL[trial % 4] } else { unit(trial, k, 170) }).collect()
        });
        for state in pairs.chain(random) {
            // A drift of a few roundings is within the tolerance.
            for drift in [0.0, 1e-15] {
                assert_relative_eq!(run(drift, false, &state)?.by_state[0], 64.0, max_relative = 1e-12);
            }
            for drift in [1e-7, 1.0] {
                refused(run(drift, false, &state), Mismatch, &["replays differently"]);
            }
        }
        assert_eq!(run(0.0, true, &[1.0, 0.0])?.by_state, [64.0, 0.0]);
        refused(run(1e-6, true, &[1.0, 0.0]), Mismatch, &["replays differently"]);
        Ok(())
    });
}
