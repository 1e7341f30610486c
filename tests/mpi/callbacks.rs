//! What the user's functions may do inside a driver: keep values, and panic.

use std::cell::{Cell, OnceCell};
use std::panic::{AssertUnwindSafe, catch_unwind};

use ampi::ErrorKind::{Other, Tape};
use ampi::check::Check;
use ampi::checkpoint::{Checkpoints, TimeLoop};
use ampi::external::Failure;
use ampi::fixed_point::{FixedPoint, Linearization, Step};
use ampi::function::{self, Function};
use ampi::linear::{self, Gmres, Solver};
use ampi::testing::{Job, on_ranks};
use ampi::{Communicator, Distributed, Dual, Real, Result, Scalar, Sum};
use approx::assert_relative_eq;

use crate::refused;

/// How a function comes by p².
#[derive(Clone, Copy, Default, PartialEq)]
enum Habit {
    #[default]
    Caches,
    CachesAndPreaccumulates,
    /// It computes with the cached value, but only for a log.
    Logs,
}

#[derive(Default)]
struct Square {
    habit: Habit,
    cache: OnceCell<Real>,
}

impl Square {
    /// Only rank 1 is careless.
    fn of(&self, world: &Communicator, p: Real) -> Real {
        let cached = if world.rank() == 1 { *self.cache.get_or_init(|| p * p) } else { p * p };
        match self.habit {
            Habit::Caches => cached,
            Habit::CachesAndPreaccumulates => ampi::preaccumulate(|| cached * 2.0 * 0.5),
            Habit::Logs => {
                assert!((cached - p * p).value().abs() < 0.1);
                p * p
            }
        }
    }
}

impl TimeLoop<Real> for Square {
    fn step(&self, world: &Communicator, _: usize, u: &[Real], p: &Distributed<Real>) -> Result<Vec<Real>> {
        Ok(vec![u[0] + self.of(world, p.local[0])])
    }

    fn objective_share(&self, _: &Communicator, u: &[Real], _: &Distributed<Real>) -> Result<Real> {
        Ok(u[0])
    }
}

impl TimeLoop<f64> for Square {
    fn step(&self, _: &Communicator, _: usize, u: &[f64], p: &Distributed<f64>) -> Result<Vec<f64>> {
        Ok(vec![u[0] + p.local[0] * p.local[0]])
    }

    fn objective_share(&self, _: &Communicator, u: &[f64], _: &Distributed<f64>) -> Result<f64> {
        Ok(u[0])
    }
}

impl Function<Real> for Square {
    fn evaluate(&self, world: &Communicator, p: &Distributed<Real>) -> Result<Distributed<Real>> {
        Ok(Distributed::local([self.of(world, p.local[0])]))
    }
}

impl Step<Real> for Square {
    fn evaluate(&self, world: &Communicator, u: &[Real], p: &[Real]) -> Result<Vec<Real>> {
        Ok(vec![u[0] * 0.5 + self.of(world, p[0])])
    }
}

impl Step<Dual> for Square {
    fn evaluate(&self, _: &Communicator, _: &[Dual], _: &[Dual]) -> Result<Vec<Dual>> {
        unimplemented!("only sweeps are needed")
    }
}

impl Function<Dual> for Square {
    fn evaluate(&self, _: &Communicator, p: &Distributed<Dual>) -> Result<Distributed<Dual>> {
        Ok(Distributed::local([p.local[0] * p.local[0]]))
    }
}

impl Function<f64> for Square {
    fn evaluate(&self, _: &Communicator, p: &Distributed<f64>) -> Result<Distributed<f64>> {
        Ok(Distributed::local([p.local[0] * p.local[0]]))
    }
}

#[test]
fn a_value_that_goes_stale_in_a_driver_is_an_error_if_a_derivative_needs_it() {
    on_ranks(3, |world| {
        let p = Distributed::local([1.0]);
        for habit in [Habit::Caches, Habit::CachesAndPreaccumulates, Habit::Logs] {
            let square = || Square { habit, ..Square::default() };
            let expect = |result: Result<f64>, derivative: f64, name: &str| match habit {
                Habit::Logs => assert_relative_eq!(result.unwrap(), derivative, max_relative = 1e-8),
                _ => drop(refused(result, Tape, &[name, "stale value"])),
            };
            let outcome = Checkpoints::binomial(2).gradient_of_sum(world, &square(), 5, &[0.0], &p);
            expect(outcome.map(|outcome| outcome.by_parameters.local[0]), 10.0, "step 3 ");

            let step = square();
            let adjoint = FixedPoint::of_iteration().solve(world, &[2.0], &p, |u, p| {
                Ok((Step::evaluate(&step, world, u, &p.local)?, world.all_reduce(u[0], Sum)?))
            });
            expect(adjoint.and_then(|adjoint| Ok(adjoint.gradient()?.local[0])), 4.0, "the step of the fixed point");

            let recording = world.record()?;
            let input = recording.input(&[1.0]);
            let u = FixedPoint::of_iteration().attach(world, square(), &[2.0], &input)?[0];
            expect(
                recording.gradient_of_sum(u).and_then(|it| Ok(it.of(&input[0])?)),
                4.0,
                "the step of the fixed point",
            );
            drop(recording);

            let function = square();
            assert_eq!(function::gradient(world, &function, &p)?.1.local, [2.0]);
            expect(function::gradient(world, &function, &p).map(|it| it.1.local[0]), 2.0, "the function");
            expect(
                function::jacobian(world, &function, &p).map(|rows| rows[world.rank()].local[0]),
                2.0,
                "the function",
            );
            let report = Check::new().allow_equal_local_inputs().run(world, &function, &p);
            expect(report.map(|report| report.adjoint / report.difference), 1.0, "the function");
        }
        Ok(())
    });
}

#[test]
fn a_stale_value_of_the_program_itself_stays_a_constant_with_a_warning() {
    let output = Job::new([2]).run(|world| {
        let old = world.record()?.input(&1.0);
        let square = Square { cache: old.into(), ..Square::default() };
        let outcome =
            Checkpoints::every_step().gradient_of_sum(world, &square, 5, &[0.0], &Distributed::local([1.0]))?;
        assert_eq!(outcome.by_parameters.local, [[10.0, 0.0][world.rank()]]);

        let lenient = world.duplicate()?;
        lenient.set_hint("ampi_strict", "false")?;
        let outcome = Checkpoints::every_step().gradient_of_sum(
            &lenient,
            &Square::default(),
            5,
            &[0.0],
            &Distributed::local([1.0]),
        )?;
        assert_eq!(outcome.by_parameters.local, [[10.0, 2.0][world.rank()]]);
        Ok(())
    });
    assert_eq!(output.matches("on rank 1, a driver's function used a stale value").count(), 1, "{output}");
}

/// The residual k u − p, in which k is no argument.
struct Spring<K>(K);

impl<K: Scalar, T: Scalar> Step<T> for Spring<K> {
    fn evaluate(&self, _: &Communicator, u: &[T], p: &[T]) -> Result<Vec<T>> {
        let k = (&self.0 as &dyn std::any::Any).downcast_ref().copied().unwrap_or(T::zero() + self.0.value());
        Ok(vec![k * u[0] - p[0]])
    }
}

#[test]
fn a_variable_that_a_step_holds_gets_its_derivative() {
    on_ranks(3, |world| {
        let recording = world.record()?.with_hints(&[("ampi_strict", "true")]);
        let (k, p) = (recording.replicated_input(&2.0), recording.input(&6.0));
        let u = FixedPoint::of_residual().attach(world, Spring(k), &[3.0], &[p])?[0];
        assert_relative_eq!(recording.gradient_of_sum(u)?.of(&[k, p])?[..], [3.0 * -1.5, 0.5], max_relative = 1e-9);

        let u = FixedPoint::of_residual().attach(world, Spring(Dual::variable(2.0)), &[3.0], &[Dual::passive(6.0)])?[0];
        assert_relative_eq!(u.tangent(), -1.5, max_relative = 1e-9);
        Ok(())
    });
}

/// Halves its argument, and panics once so many calls are used up.
#[derive(Clone)]
struct Fuse(std::rc::Rc<Cell<usize>>);

impl Fuse {
    fn halve<T: Scalar>(&self, x: &[T]) -> Vec<T> {
        self.0.set(self.0.get().checked_sub(1).unwrap_or_else(|| std::panic::resume_unwind(Box::new("blown"))));
        x.iter().map(|&x| x * 0.5).collect()
    }
}

impl<T: Scalar> TimeLoop<T> for Fuse {
    fn step(&self, _: &Communicator, _: usize, u: &[T], _: &Distributed<T>) -> Result<Vec<T>> {
        Ok(self.halve(u))
    }

    fn objective_share(&self, _: &Communicator, u: &[T], _: &Distributed<T>) -> Result<T> {
        Ok(self.halve(u)[0])
    }
}

impl<T: Scalar> Function<T> for Fuse {
    fn evaluate(&self, _: &Communicator, x: &Distributed<T>) -> Result<Distributed<T>> {
        Ok(Distributed::local(self.halve(&x.local)))
    }
}

impl<T: Scalar> Step<T> for Fuse {
    fn evaluate(&self, _: &Communicator, u: &[T], p: &[T]) -> Result<Vec<T>> {
        Ok(vec![self.halve(u)[0] + p[0]])
    }
}

impl Solver for Fuse {
    fn solve(&mut self, b: &[f64]) -> Result<Vec<f64>, Failure> {
        Ok(self.halve(b))
    }

    fn solve_transposed(&mut self, b: &[f64]) -> Result<Vec<f64>, Failure> {
        Ok(self.halve(b))
    }
}

#[test]
fn a_panic_that_one_rank_catches_is_an_error_on_the_others_at_any_call() {
    on_ranks(3, |world| {
        let (fuse, x) = (Fuse(Default::default()), Distributed::local([1.0 + world.rank() as f64]));
        let halve = |x: &mut [f64]| x.copy_from_slice(&fuse.halve(x));
        let fixed_point = |solver: FixedPoint| {
            let solver = solver.preconditioner(halve).watch(|x, _| drop(fuse.halve(x))).tolerance(0.5);
            let step = |u: &[Real], _: &Distributed<Real>| world.all_reduce(u[0], Sum).map(|sum| (fuse.halve(u), sum));
            solver.solve(world, &[0.0], &x, step).map(drop)
        };
        let drivers: [&dyn Fn() -> Result<()>; _] = [
            &|| Checkpoints::binomial(2).gradient_of_sum(world, &fuse, 3, &[1.0], &x).map(drop),
            &|| function::gradient(world, &fuse, &x).map(drop),
            &|| function::jacobian(world, &fuse, &x).map(drop),
            &|| function::tangents(world, &fuse, &x, [&x]).map(drop),
            &|| Check::new().run(world, &fuse, &x).map(drop),
            &|| Gmres::new(1e-9).solve(world, |x| Ok(fuse.halve(x)), halve, &[1.0], &mut [0.0]).map(drop),
            &|| linear::solve_with_matrix(world, fuse.clone(), &[0.0], |x| Ok(fuse.halve(x))).map(drop),
            &|| Linearization::record(world, &[1.0], |u| Ok(fuse.halve(u))).map(drop),
            &|| fixed_point(FixedPoint::of_iteration()),
            &|| fixed_point(FixedPoint::of_iteration().gmres(3)),
            &|| {
                FixedPoint::of_iteration()
                    .gmres(3)
                    .attach(world, fuse.clone(), &[2.0], &[Dual::variable(1.0)])
                    .map(drop)
            },
            &|| {
                let recording = world.record()?;
                let u = FixedPoint::of_iteration().gmres(3).attach(
                    world,
                    fuse.clone(),
                    &[2.0],
                    &recording.input(&[1.0]),
                )?;
                recording.gradient_of_sum(u[0]).map(drop)
            },
        ];
        for (number, driver) in drivers.into_iter().enumerate() {
            fuse.0.set(usize::MAX);
            driver()?;
            let calls = usize::MAX - fuse.0.get();
            assert!(calls > 0);
            for allowed in 0..calls {
                fuse.0.set(if world.rank() == 1 { allowed } else { usize::MAX });
                match catch_unwind(AssertUnwindSafe(driver)) {
                    Ok(result) => drop(refused(result, Other, &["blown"])),
                    Err(_) => assert_eq!(world.rank(), 1, "driver {number}, call {allowed}"),
                }
            }
        }
        Ok(())
    });
}
