//! The drivers, on functions that communicate as bytes or compute on threads.

use std::any::Any;
use std::cell::Cell;

use ampi::checkpoint::{Checkpoints, TimeLoop};
use ampi::fixed_point::{FixedPoint, Step};
use ampi::{Communicator, Distributed, Dual, ErrorKind, Real, Result, Scalar, parallel};
use approx::assert_relative_eq;
use bytemuck::Pod;

use super::{inputs, on_three};
use crate::{refused_on_all, ring};

fn shift<T: Pod>(world: &Communicator, mut value: T) -> Result<T> {
    let (left, right) = ring(world);
    world.send_receive_replace(bytemuck::bytes_of_mut(&mut value), right, left).map(|_| value)
}

/// Each value moves to the right, and is scaled there on another thread.
struct Transport;

impl<T: Scalar + Pod> TimeLoop<T> for Transport {
    fn step(&self, world: &Communicator, _: usize, u: &[T], p: &Distributed<T>) -> Result<Vec<T>> {
        let (theirs, rate) = (shift(world, u[0])?, p.replicated[0]);
        // The second entry is another rank's variable as it is.
        Ok(vec![parallel::scope(|| theirs * rate), shift(world, u[1])?])
    }

    fn objective_share(&self, world: &Communicator, u: &[T], _: &Distributed<T>) -> Result<T> {
        shift(world, (u[0] + u[1] * 10.0) * (world.rank() as f64 + 1.0))
    }
}

#[test]
fn checkpointed_loop() {
    on_three(|world| {
        let (initial, rate) = ([1.0, 1.0], Distributed::replicated([2.0]));
        let outcome = Checkpoints::binomial(3).gradient_of_sum(world, &Transport, 10, &initial, &rate)?;
        let weight = ring(world).1 as f64 + 1.0;
        assert_eq!(outcome.by_state, [1024.0 * weight, 10.0 * weight]);
        assert_eq!(outcome.by_parameters.replicated, [6.0 * 10.0 * 512.0]);
        Ok(())
    });
}

/// It keeps its first state, and sends that to another rank in every step.
struct Keeping(Cell<Option<Real>>);

impl<T: Scalar + Pod> TimeLoop<T> for Keeping {
    fn step(&self, world: &Communicator, _: usize, u: &[T], _: &Distributed<T>) -> Result<Vec<T>> {
        let mut sent = u[0];
        if let Some(sent) = (&mut sent as &mut dyn Any).downcast_mut::<Real>() {
            *sent = self.0.get().unwrap_or(*sent);
            self.0.set(Some(*sent));
        }
        Ok(vec![shift(world, sent)? * u[0]])
    }

    fn objective_share(&self, _: &Communicator, u: &[T], _: &Distributed<T>) -> Result<T> {
        Ok(u[0])
    }
}

#[test]
fn stale_value_that_another_rank_imports_is_an_error_of_its_step() {
    on_three(|world| {
        let (keeping, none) = (Keeping(Cell::new(None)), Distributed::local([]));
        let outcome = Checkpoints::binomial(2).gradient_of_sum(world, &keeping, 3, &[1.0], &none);
        refused_on_all(world, outcome, ErrorKind::Tape, &["step 1", "stale value"]);
        Ok(())
    });
}

/// u = half the left neighbour's u, plus the own source, plus a value of the neighbour's that was fetched once.
struct Relaxation(Real);

impl Step<Real> for Relaxation {
    fn evaluate(&self, world: &Communicator, u: &[Real], source: &[Real]) -> Result<Vec<Real>> {
        Ok(vec![shift(world, u[0])? * 0.5 + source[0] + self.0])
    }
}

impl Step<Dual> for Relaxation {
    fn evaluate(&self, world: &Communicator, u: &[Dual], source: &[Dual]) -> Result<Vec<Dual>> {
        Ok(vec![shift(world, u[0])? * 0.5 + source[0] + self.0.value()])
    }
}

#[test]
fn fixed_point_gives_a_held_foreign_value_its_derivative() {
    on_three(|world| {
        let ([own, ..], recording) = (inputs(world), world.record()?);
        let (source, k) = recording.input(&(1.0, 3.0));
        let step = Relaxation(shift(world, k * k)?);
        let u = FixedPoint::of_iteration().attach(world, step, &[20.0], &[source])?;
        let (by_source, by_k) = recording.gradient_of_sum(shift(world, u[0] * own)?)?.of(&(source, k))?;
        // The adjoint on each rank is its weight plus half the right neighbour's adjoint.
        let adjoints = [36.0 / 7.0, 44.0 / 7.0, 46.0 / 7.0];
        assert_relative_eq!(by_source, adjoints[world.rank()], max_relative = 1e-8);
        assert_relative_eq!(by_k, 6.0 * adjoints[ring(world).1], max_relative = 1e-8);
        Ok(())
    });
}
