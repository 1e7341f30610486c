//! rsmpi's own calls, on ampi's scalars.

use ampi::mpi::collective::SystemOperation;
use ampi::mpi::request::scope;
use ampi::mpi::topology::SimpleCommunicator;
use ampi::mpi::traits::{Communicator as _, CommunicatorCollectives as _, Root as _};
use ampi::testing::Job;
use ampi::{Dual, ErrorKind, Max, Min, Product, Real, Sum, pause};

use super::{inputs, on_three};
use crate::refused_on_all;

#[test]
fn collectives_and_reductions_have_their_gradients() {
    let output = Job::new([3]).run(|world| {
        let ([own, ..], theirs, rank) = (inputs(world), SimpleCommunicator::world(), world.rank());
        // The long buffer makes MPI take another algorithm.
        for count in [1, 5000] {
            let recording = world.record()?;
            let x = recording.input(&vec![own; count]);
            let derivatives = |results: &[Real]| -> ampi::Result<Vec<f64>> {
                let mut all = recording.gradient_of_sum(results.iter().sum())?.of(&x)?;
                all.dedup();
                Ok(all)
            };
            let mut y = vec![Real::ZERO; count];
            theirs.all_reduce_into(&x, &mut y, Product);
            assert_eq!(derivatives(&y)?, [3.0 * 24.0 / own]);
            theirs.scan_into(&x, &mut y, Sum);
            assert_eq!(derivatives(&y)?, [[3.0, 2.0, 1.0][rank]]);
            scope(|scope| theirs.immediate_all_reduce_into(scope, &x, &mut y, Max).wait());
            assert_eq!(derivatives(&y)?, [[0.0, 0.0, 3.0][rank]]);
            let tied: Vec<Real> = x.iter().map(|&x| if rank == 0 { x } else { x - own }).collect();
            theirs.all_reduce_into(&tied, &mut y, Min);
            assert_eq!(derivatives(&y)?, [[0.0, 3.0, 0.0][rank]]);
            y.clone_from(&x);
            theirs.process_at_rank(1).broadcast_into(&mut y);
            assert_eq!(derivatives(&y)?, [[0.0, 3.0, 0.0][rank]]);
        }
        let (mut count, mut plain, mut dual) = (0_i32, 0.0, Dual::passive(0.0));
        theirs.all_reduce_into(&1_i32, &mut count, Sum);
        theirs.all_reduce_into(&own, &mut plain, Max);
        theirs.all_reduce_into(&Dual::variable(own), &mut dual, Product);
        assert_eq!((count, plain, dual.tangent()), (3, 4.0, 12.0 + 8.0 + 6.0));

        let recording = world.record_with::<Dual>()?;
        let (x, mut product) = (recording.input(&Dual::variable(own)), Real::default());
        theirs.all_reduce_into(&x, &mut product, Product);
        assert_eq!(recording.gradient(product)?.of(&x)?.tangent(), 9.0 - own);
        Ok(())
    });
    assert!(!output.contains("leaked"), "{output}");
}

#[test]
fn op_is_recorded_on_a_paused_rank() {
    on_three(|world| {
        for paused_rank in 0..3 {
            let (recording, mut total) = (world.record()?, Real::ZERO);
            let x = recording.input(&1.0);
            let paused = (world.rank() == paused_rank).then(pause);
            SimpleCommunicator::world().all_reduce_into(&x, &mut total, Sum);
            drop(paused);
            assert_eq!(recording.gradient_of_sum(total)?.of(&x)?, 3.0);
        }
        Ok(())
    });
}

#[test]
fn op_that_runs_before_its_rank_records_fails_the_next_sweep() {
    on_three(|world| {
        for is_nested in [false, true] {
            let (root, mut total) = (SimpleCommunicator::world(), Real::ZERO);
            let _outer = is_nested.then(|| world.record()).transpose()?;
            let early = (world.rank() > 0).then(|| world.record()).transpose()?;
            root.all_reduce_into(
                &early.as_ref().map_or(Real::ZERO, |recording| recording.input(&1.0)),
                &mut total,
                Sum,
            );
            // Some libraries leave this rank out of the first reduction's arithmetic, but none out of both.
            let own = early.as_ref().map_or(Real::ZERO, |recording| recording.input(&1.0));
            match world.rank() {
                0 => root.process_at_rank(0).reduce_into_root(&own, &mut total, Sum),
                _ => root.process_at_rank(0).reduce_into(&own, Sum),
            }
            let recording = early.map_or_else(|| world.record(), Ok)?;
            refused_on_all(
                world,
                recording.gradient_of_sum(total),
                ErrorKind::Tape,
                &["a reduction op on rank 0", "before"],
            );
        }
        Ok(())
    });
}

#[test]
fn reduction_that_is_open_across_a_boundary_is_an_error() {
    on_three(|world| {
        for boundary in ["rewind", "nested recording", "sweep"] {
            let (recording, theirs, mut total) = (world.record()?, SimpleCommunicator::world(), Real::ZERO);
            let (x, position) = (recording.input(&1.0), recording.position());
            let (x, total_at) = (&x, &mut total);
            scope(|scope| -> ampi::Result<()> {
                // The last rank starts late, so that some op is still to run on the others.
                let mut room = Some(total_at);
                let mut start = || room.take().map(|total| theirs.immediate_all_reduce_into(scope, x, total, Sum));
                let request = (world.rank() < 2).then(&mut start).flatten();
                match boundary {
                    "rewind" => recording.rewind(position)?,
                    // This sweep fails already if an op runs during it, which is up to MPI.
                    "sweep" => drop(recording.sweep()),
                    _ => drop(world.record()?),
                }
                world.barrier()?;
                request.or_else(start).expect("it starts once").wait();
                Ok(())
            })?;
            refused_on_all(
                world,
                recording.gradient_of_sum(total),
                ErrorKind::Tape,
                &["a nonblocking reduction of `Real`s", " open "],
            );
        }
        Ok(())
    });
}

#[test]
fn op_of_mpi_itself_on_reals_ends_the_job() {
    let output = Job::new([2]).expect_failure().run(|world| {
        let (recording, mut total) = (world.record()?, Real::ZERO);
        SimpleCommunicator::world().all_reduce_into(&recording.input(&1.0), &mut total, SystemOperation::sum());
        Ok(())
    });
    assert!(output.contains("an MPI call outside ampi failed"), "{output}");
}
