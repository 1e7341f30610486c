//! External functions, linear solves and fixed points.

use std::cell::Cell;
use std::ffi::c_int;
use std::process::Command;

use ampi::ErrorKind::{NotConverged, Tape};
use ampi::external::{External, Failure, GenericExternal};
use ampi::fixed_point::{FixedPoint, Step};
use ampi::linear::{self, Solver};
use ampi::mpi::ffi::MPI_Comm;
use ampi::testing::Job;
use ampi::{Communicator, Distributed, Dual, Real, Result, Scalar, Sum, Value};
use approx::assert_relative_eq;

use crate::{refused, ring};

/// Passes a value so many ranks to the right.
const SHIFT_IN_C: &str = "#include <mpi.h>
double shift(MPI_Comm comm, double x, int places) {
    int rank, size;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    MPI_Sendrecv_replace(&x, 1, MPI_DOUBLE, (rank + size + places) % size, 0, (rank + size - places) % size, 0, comm,
                         MPI_STATUS_IGNORE);
    return x;
}";

struct Shift(MPI_Comm, extern "C" fn(MPI_Comm, f64, c_int) -> f64);

impl External for Shift {
    fn value(&mut self, x: &[f64]) -> Result<Vec<f64>, Failure> {
        Ok(vec![self.1(self.0, x[0], 1)])
    }

    fn adjoint(&mut self, of_outputs: &[f64], of_inputs: &mut [f64]) -> Result<(), Failure> {
        of_inputs[0] = self.1(self.0, of_outputs[0], -1);
        Ok(())
    }
}

#[test]
#[allow(unsafe_code)]
fn a_c_routine_on_the_raw_communicator_amid_collectives_that_do_not_synchronise() {
    Job::new([1, 2, 3, 4]).env("AMPI_CHECKS", "false").run(|world| {
        let folder = tempfile::tempdir()?;
        std::fs::write(folder.path().join("shift.c"), SHIFT_IN_C)?;
        let mut compiler = Command::new(std::env::var_os("MPICC").unwrap_or("mpicc".into()));
        assert!(
            compiler.current_dir(&folder).args(["-shared", "-fPIC", "shift.c", "-o", "shift.so"]).status()?.success()
        );
        let (library, shift);
        // SAFETY: the library is the one above, and it outlives the recording.
        unsafe {
            library = libloading::Library::new(folder.path().join("shift.so"))?;
            shift = *library.get(b"shift")?;
        }

        let (recording, rank) = (world.record()?, world.rank());
        let x = recording.input(&(rank as f64 + 1.0));
        // The last rank has nothing active, and still takes part.
        let given = if rank + 1 == world.size() && rank > 0 { Real::passive(0.0) } else { x };
        let shifted = world.call_external(Shift(world.as_raw()?, shift), &[given])?[0];
        let mut spread = shifted * (rank + 1) as f64;
        world.broadcast(&mut spread, 1 % world.size())?;
        let derivative = recording.gradient_of_sum(spread)?.of(&x)?;
        assert_eq!(derivative, if rank == 0 { (world.size() * world.size().min(2)) as f64 } else { 0.0 });
        Ok(())
    });
}

#[test]
fn ranks_relay_what_they_owe_before_an_adjoint_blocks() {
    /// The identity, whose adjoint takes a while or, given ranks, waits for them.
    struct Waits(Option<Communicator>);

    impl External for Waits {
        fn value(&mut self, x: &[f64]) -> Result<Vec<f64>, Failure> {
            Ok(x.into())
        }

        fn adjoint(&mut self, of_outputs: &[f64], of_inputs: &mut [f64]) -> Result<(), Failure> {
            of_inputs.copy_from_slice(of_outputs);
            match &self.0 {
                Some(ranks) => ranks.barrier()?,
                None => std::thread::sleep(std::time::Duration::from_millis(200)),
            }
            Ok(())
        }
    }

    Job::new([4]).run(|world| {
        // Whichever rank is late, the one that passes its adjoint on to the root has nothing else to wait for.
        for late in 1..4 {
            let recording = world.record()?;
            let x = recording.input(&1.0);
            let mut spread = world.call_external(Waits(Some(world.clone())), &[x])?;
            world.broadcast(&mut spread, 0)?;
            let share = if world.rank() == late { Waits(None).call(&spread)?[0] } else { spread[0] };
            assert_eq!(recording.gradient_of_sum(share)?.of(&x)?, if world.rank() == 0 { 4.0 } else { 0.0 });
        }
        Ok(())
    });
}

/// The identity, which fails on the last rank in its value or in its adjoint.
struct Fragile {
    is_last: bool,
    fails_at_once: bool,
}

impl External for Fragile {
    fn value(&mut self, x: &[f64]) -> Result<Vec<f64>, Failure> {
        if self.is_last && self.fails_at_once { Err("no license".into()) } else { Ok(x.into()) }
    }

    fn adjoint(&mut self, _: &[f64], _: &mut [f64]) -> Result<(), Failure> {
        if self.is_last { Err("singular".into()) } else { Ok(()) }
    }
}

struct SumOfSquares(Communicator);

impl GenericExternal for SumOfSquares {
    fn value<V: Value>(&mut self, x: &[V]) -> Result<Vec<V>, Failure> {
        Ok(vec![self.0.all_reduce(x[0] * x[0], Sum)?])
    }

    fn adjoint<V: Value>(&mut self, x: &[V], _: &[V], of_y: &[V], of_x: &mut [V]) -> Result<(), Failure> {
        of_x[0] = self.0.all_reduce(of_y[0], Sum)? * x[0] * 2.0;
        Ok(())
    }
}

#[test]
fn an_external_failure_on_one_rank_is_one_on_all_and_second_order_needs_a_generic_function() {
    Job::new([1, 2, 3]).run(|world| {
        let fragile = |fails_at_once| Fragile { is_last: world.rank() + 1 == world.size(), fails_at_once };
        let recording = world.record()?;
        let x = recording.input(&[1.0]);
        refused(world.call_external(fragile(true), &x), Tape, &["Fragile", "no license"]);
        let y = world.call_external(fragile(false), &x)?[0];
        refused(recording.gradients_of_sums(&[y, y]), Tape, &["Fragile", "singular"]);
        drop(recording);

        let recording = world.record_with::<Dual>()?;
        let x = recording.input(&[Dual::variable(3.0)]);
        refused(world.call_external(fragile(false), &x), Tape, &["no second derivatives"]);
        let derivative =
            recording.gradient(world.call_generic_external(SumOfSquares(world.clone()), &x)?[0])?.of(&x[0])?;
        assert_eq!((derivative.value(), derivative.tangent()), (6.0, 2.0));
        Ok(())
    });
}

/// The matrix that halves the left neighbour's entries.
struct HalfShift(Communicator);

impl HalfShift {
    fn doubled(&self, b: &[f64], to: usize, from: usize) -> Result<Vec<f64>, Failure> {
        let mut x: Vec<f64> = b.iter().map(|b| 2.0 * b).collect();
        Ok(self.0.send_receive_replace(&mut x, to, from).map(|_| x)?)
    }
}

impl Solver for HalfShift {
    fn solve(&mut self, b: &[f64]) -> Result<Vec<f64>, Failure> {
        self.doubled(b, ring(&self.0).0, ring(&self.0).1)
    }

    fn solve_transposed(&mut self, b: &[f64]) -> Result<Vec<f64>, Failure> {
        self.doubled(b, ring(&self.0).1, ring(&self.0).0)
    }
}

#[test]
fn a_constant_matrix_costs_no_tape_and_a_solver_of_another_matrix_is_refused() {
    Job::new([1, 2, 3]).run(|world| {
        let (recording, rank, (left, right)) = (world.record()?, world.rank(), ring(world));
        let b = recording.input(&[1.0; 1000]);
        let x = linear::solve(world, HalfShift(world.clone()), &b)?;
        assert_eq!(recording.statistics().entries, 2);
        assert_eq!(recording.gradient_of_sum(x[0] * rank as f64)?.of(&b[..2])?, [2.0 * left as f64, 0.0]);
        let tangent = linear::solve(world, HalfShift(world.clone()), &[Dual::new(1.0, [rank as f64])])?[0].tangent();
        assert_eq!(tangent, 2.0 * right as f64);
        refused(
            linear::solve_with_matrix(world, HalfShift(world.clone()), &b, |x| Ok(x.into())),
            NotConverged,
            &["another matrix"],
        );
        Ok(())
    });
}

/// u = p + (the left neighbour's u) / 2, as an iteration or as a residual.
pub struct Relay {
    pub is_residual: bool,
}

impl<T: Scalar> Step<T> for Relay {
    fn evaluate(&self, world: &Communicator, u: &[T], p: &[T]) -> Result<Vec<T>> {
        let (mut of_left, (left, right)) = (u[0], ring(world));
        world.send_receive_replace(&mut of_left, right, left)?;
        let next = p[0] + of_left * 0.5;
        Ok(vec![if self.is_residual { u[0] - next } else { next }])
    }
}

/// The derivative of rank 0's u by this rank's p: a geometric series round the ring.
fn influence(world: &Communicator) -> f64 {
    0.5_f64.powi(((world.size() - world.rank()) % world.size()) as i32) / (1.0 - 0.5_f64.powi(world.size() as i32))
}

#[test]
fn every_form_and_method_gives_the_adjoint_of_a_fixed_point() {
    Job::new([1, 2, 3]).run(|world| {
        let first = f64::from(world.rank() == 0);
        let solve = |solver: FixedPoint, is_residual| {
            solver.solve(world, &[2.0], &Distributed::local([1.0]), |u, p| {
                Ok((Relay { is_residual }.evaluate(world, u, &p.local)?, world.all_reduce(u[0] * first, Sum)?))
            })
        };
        let methods = || {
            let (iteration, residual) = (FixedPoint::of_iteration, FixedPoint::of_residual);
            let damped = residual().plain_iteration().preconditioner(|x| x[0] *= 0.9);
            [
                (iteration(), false),
                (iteration().gmres(2), false),
                (residual().preconditioner(|x| x[0] *= 3.0), true),
                (damped, true),
            ]
        };
        for (solver, is_residual) in methods() {
            assert_relative_eq!(
                solve(solver, is_residual)?.gradient()?.local[0],
                influence(world),
                max_relative = 1e-9
            );
        }
        for ((for_adjoint, is_residual), (for_tangent, _)) in methods().into_iter().zip(methods()) {
            let recording = world.record()?;
            let p = recording.input(&[1.0]);
            let u = for_adjoint.attach(world, Relay { is_residual }, &[2.0], &p)?[0];
            assert_relative_eq!(
                recording.gradient_of_sum(u * first)?.of(&p[0])?,
                influence(world),
                max_relative = 1e-9
            );
            let u = for_tangent.attach(world, Relay { is_residual }, &[2.0], &[Dual::variable(1.0)])?[0];
            assert_relative_eq!(u.tangent(), 2.0, max_relative = 1e-9);
        }

        let (shown, last) = (Cell::new(0), Cell::new(0.0));
        let watch = |iterate: &[f64], _| (shown.set(shown.get() + 1), last.set(iterate[0])).0;
        let short = solve(FixedPoint::of_iteration().max_iterations(5).watch(watch), false)?;
        refused(short.gradient(), NotConverged, &["after 5 iterations"]);
        assert_eq!((shown.get(), last.get()), (5, short.iterate()[0]));
        let (cold, warm) = (
            solve(FixedPoint::of_iteration(), false)?,
            solve(FixedPoint::of_iteration().first_guess(short.iterate()), false)?,
        );
        assert_eq!(warm.convergence().iterations + 5, cold.convergence().iterations);

        let recording = world.record()?;
        let u = FixedPoint::of_iteration().max_iterations(2).attach(
            world,
            Relay { is_residual: false },
            &[2.0],
            &recording.input(&[1.0]),
        )?;
        refused(recording.gradient_of_sum(u[0]), NotConverged, &["did not converge"]);
        Ok(())
    });
}

/// The residual u² − p, or u − p.
struct Root {
    is_linear: bool,
}

impl<T: Scalar> Step<T> for Root {
    fn evaluate(&self, _: &Communicator, u: &[T], p: &[T]) -> Result<Vec<T>> {
        Ok(u.iter().zip(p).map(|(&u, &p)| if self.is_linear { u - p } else { u * u - p }).collect())
    }
}

#[test]
fn a_state_that_is_far_from_converged_is_refused_but_noise_is_not() {
    let output = Job::new([3]).run(|world| {
        let attach = |solver: FixedPoint<'static>, is_linear, u: &[f64], p: &[f64]| {
            let recording = world.record()?;
            let p = recording.input(p);
            let u = solver.attach(world, Root { is_linear }, u, &p)?;
            Ok::<_, ampi::Error>(recording.gradient_of_sum(u[0])?.of(&p[0])?)
        };
        let solver = FixedPoint::of_residual;
        assert_relative_eq!(attach(solver(), false, &[2.0], &[4.0])?, 0.25);
        assert_relative_eq!(attach(solver(), false, &[2.0001], &[4.0])?, 0.25, max_relative = 1e-4);
        refused(attach(solver(), false, &[3.0], &[4.0]), NotConverged, &["not converged", "residual 5.0e0"]);
        refused(attach(solver(), false, &[0.0], &[4.0]), NotConverged, &["residual -4.0e0"]);
        refused(attach(solver(), true, &[3.0], &[4.0]), NotConverged, &["residual -1.0e0"]);
        assert_relative_eq!(attach(solver().state_tolerance(f64::INFINITY), false, &[3.0], &[4.0])?, 1.0 / 6.0);
        // What an iteration towards zero has left.
        assert_relative_eq!(attach(solver(), true, &[1e-18], &[0.0])?, 1.0);
        assert_relative_eq!(attach(solver(), true, &[1.0, 1e-18], &[1.0, 0.0])?, 1.0);

        let solve = |is_linear| {
            solver().solve(world, &[3.0], &Distributed::local([4.0]), |u, p| {
                Ok((Root { is_linear }.evaluate(world, u, &p.local)?, world.all_reduce(u[0], Sum)?))
            })
        };
        refused(solve(false)?.gradient(), NotConverged, &["residual 5.0e0"]);
        // The gradient of a linear problem is right at any state.
        let linear = solve(true)?;
        assert_relative_eq!(linear.gradient()?.local[0], 1.0);
        assert!((0.2..0.7).contains(&linear.state_residual().unwrap()));
        Ok(())
    });
    assert_eq!(output.matches("ampi: at a fixed point, the state is not converged").count(), 1, "{output}");
}
