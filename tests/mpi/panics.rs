//! A rank catches a panic of its own code in a sweep, and goes on.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use ampi::external::{External, Failure};
use ampi::testing::on_ranks;
use ampi::{Communicator, Op, Real, Sum};

use crate::{Outcome, ring};

thread_local!(static IS_ARMED: Cell<bool> = const { Cell::new(false) });

fn panic_if_armed() {
    assert!(!IS_ARMED.get(), "singular block");
}

struct Identity;

impl External for Identity {
    fn value(&mut self, x: &[f64]) -> Result<Vec<f64>, Failure> {
        Ok(x.into())
    }

    fn adjoint(&mut self, of_outputs: &[f64], of_inputs: &mut [f64]) -> Result<(), Failure> {
        panic_if_armed();
        of_inputs.copy_from_slice(of_outputs);
        Ok(())
    }
}

/// A sum that the sweep has to replay.
struct Add;

impl Op<Real> for Add {
    const COMMUTATIVE: bool = false;

    fn combine(left: Real, right: Real) -> Real {
        panic_if_armed();
        left + right
    }
}

/// Each rank in turn panics in the adjoint of `step`, whose derivative is `slope`.
fn others_get_an_error(world: &Communicator, slope: f64, step: impl Fn(Real) -> ampi::Result<Real>) -> Outcome {
    let (left, right) = ring(world);
    for culprit in 0..world.size() {
        let recording = world.record()?;
        let x = recording.input(&2.0);
        let mut y = x;
        world.send_receive_replace(&mut y, right, left)?;
        let objective = world.all_reduce(step(y)?, Sum)?;

        IS_ARMED.set(world.rank() == culprit);
        let outcome = catch_unwind(AssertUnwindSafe(|| recording.gradient(objective).map(drop)));
        IS_ARMED.set(false);
        assert_eq!(outcome.is_err(), world.rank() == culprit);
        if let Ok(result) = outcome {
            let reason = result.unwrap_err().reason().to_owned();
            assert!(
                reason.contains(&format!("rank {culprit}")) && reason.contains("panicked: singular block"),
                "{reason}"
            );
        }
        // The culprit blocks inside MPI with its recording open, so only its abort can have ended the others' waits.
        world.barrier()?;
        assert_eq!(recording.gradient(objective)?.of(&x)?, slope);
    }
    Ok(())
}

#[test]
fn in_an_external_adjoint_or_a_reduction_op() {
    on_ranks(4, |world| {
        others_get_an_error(world, 1.0, |y| Ok(Identity.call(&[y])?[0]))?;
        others_get_an_error(world, 1.0, |y| Ok(world.call_external(Identity, &[y])?[0]))?;
        others_get_an_error(world, 4.0, |y| world.all_reduce(y, Add))
    });
}

#[test]
fn a_pause_outlasts_a_panic_in_work_that_runs_unpaused() {
    on_ranks(1, |world| {
        let _recording = world.record()?;
        let mut request = world.immediate_poll::<()>(|| panic!("no such file"))?;
        let paused = ampi::pause();
        catch_unwind(AssertUnwindSafe(|| request.test())).unwrap_err();
        assert!(ampi::is_paused());
        drop(paused);
        assert!(!ampi::is_paused());
        Ok(())
    });
}
