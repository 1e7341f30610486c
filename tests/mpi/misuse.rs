//! Each misuse gives an error with the rank, the call and the cause, and no rank hangs.

use std::time::Duration;

use ampi::ErrorKind::{InvalidArgument, InvalidState, Mismatch, SweepSkipped, Tape, TimedOut, Truncated, TypeMismatch};
use ampi::external::{External, Failure};
use ampi::mpi::topology::SimpleCommunicator;
use ampi::mpi::traits::{Communicator as _, Destination, Source as _};
use ampi::testing::{Job, on_ranks};
use ampi::{Blocks, Communicator, Dual, Layout, Max, Min, Product, Real, Scalar, SendMode, Sum, To};

use crate::{Outcome, refused, refused_on_all, ring, unchecked};

fn buffered(rank: usize) -> To {
    To::rank(rank).tag(7).mode(SendMode::Buffered)
}

/// After an error, the library must still give right gradients.
fn still_works(world: &Communicator) -> Outcome {
    let recording = world.record()?;
    let x = recording.input(&3.0);
    assert_eq!(recording.gradient(world.all_reduce(x * x, Sum)?)?.of(&x)?, 6.0);
    Ok(())
}

#[test]
fn rank_skips_the_sweep() {
    for skipper in 0..5 {
        on_ranks(5, |world| {
            let recording = world.record()?;
            if world.rank() != skipper {
                let cause = format!("rank {skipper} closed its recording 1 without this sweep");
                refused(recording.gradient_of_sum(recording.input(&1.0)), SweepSkipped, &[&cause]);
            }
            Ok(())
        });
    }
}

#[test]
fn ranks_sweep_different_recordings() {
    on_ranks(3, |world| {
        let mut recording = world.record()?;
        if world.rank() == 2 {
            drop(recording);
            recording = world.record()?;
        }
        let text = recording.sweep().unwrap_err().to_string();
        assert!(text.contains("rank 2") && text.contains("recording 1"), "{text}");
        Ok(())
    });
}

#[test]
fn open_request_at_the_sweep() {
    on_ranks(3, |world| {
        let (left, right) = ring(world);
        let recording = world.record()?;
        let x = recording.input(&1.0);
        let is_open = |call: &str| {
            let words = [&format!("`{call}` at tests/mpi/misuse.rs")[..], "still open"];
            refused_on_all(world, recording.gradient_of_sum(x), InvalidState, &words);
        };
        let receive = (world.rank() == 0).then(|| world.immediate_receive(x, 1)).transpose()?;
        is_open("immediate_receive");
        drop(receive);
        let send = world.immediate_send(x, right)?;
        is_open("immediate_send");
        drop(send);
        let mut persistent = world.persistent_receive(x, left)?;
        persistent.start()?;
        is_open("persistent_receive");
        persistent.wait()?;
        let mut sum = world.immediate_all_reduce(x, x, Sum)?;
        is_open("immediate_all_reduce");
        sum.wait()?;

        let _plain = world.immediate_receive(0.0, (left, 9))?;
        assert_eq!(recording.gradient_of_sum(*persistent.data()? + sum.data()?.1)?.of(&x)?, 4.0);
        Ok(())
    });
}

#[test]
fn messages_that_are_never_received() {
    on_ranks(3, |world| {
        let recording = world.record()?;
        if world.rank() == 0 {
            world.send(&recording.input(&1.0), buffered(2))?;
        }
        let words =
            ["rank 0: the message to rank 2 with tag 7, sent by `send` at tests/mpi/misuse.rs", "never received"];
        refused_on_all(world, recording.sweep(), Mismatch, &words);
        if world.rank() == 2 {
            drop(recording);
            world.receive::<Real>((0, 7))?;
        }
        Ok(())
    });
}

#[test]
fn two_lost_messages() {
    on_ranks(3, |world| {
        let recording = world.record()?;
        if world.rank() < 2 {
            world.send(&recording.input(&1.0), buffered(1 - world.rank()))?;
        }
        refused_on_all(
            world,
            recording.sweep(),
            Mismatch,
            &["rank 0: the message to rank 1", "rank 1: the message to rank 0"],
        );
        if world.rank() < 2 {
            world.receive::<Real>((1 - world.rank(), 7))?;
        }
        Ok(())
    });
}

#[test]
fn sent_inside_received_outside() {
    on_ranks(3, |world| {
        let early = (world.rank() != 1).then(|| world.record()).transpose()?;
        match &early {
            Some(recording) if world.rank() == 0 => world.send(&recording.input(&1.0), 1)?,
            None => drop(world.receive::<Real>(0)?),
            _ => {}
        }
        let recording = early.map_or_else(|| world.record(), Ok)?;
        refused_on_all(
            world,
            recording.sweep(),
            Mismatch,
            &["the message to rank 1", "its receive is not in the recording"],
        );
        Ok(())
    });
}

#[test]
fn range_cuts_a_message_or_a_request() {
    on_ranks(3, |world| {
        let recording = world.record()?;
        let (x, start, (left, right)) = (recording.input(&2.0), recording.position(), ring(world));
        world.send(&x, buffered(right))?;
        let sent = recording.position();
        let request = world.immediate_receive(x, (left, 7))?;
        let started = recording.position();
        let theirs = request.into_data()?;
        let received = recording.position();
        let total = world.all_reduce(theirs * x, Sum)?;

        let end = if world.rank() == 1 { sent } else { received };
        refused_on_all(world, recording.sweep_between(start, end), Mismatch, &["rank 0: the message to rank 1"]);
        refused_on_all(
            world,
            recording.sweep_between(started, received),
            InvalidState,
            &["ranks 0-2", "cuts the request"],
        );
        let end = if world.rank() == 2 { received } else { recording.position() };
        refused_on_all(
            world,
            recording.sweep_between(received, end),
            Mismatch,
            &["rank 2 did not record", "ranks 0-1: `all_reduce`"],
        );
        assert_eq!(recording.gradient(total)?.of(&x)?, 4.0);
        Ok(())
    });
}

#[test]
fn the_two_sides_use_different_scalars() {
    fn mismatch<S: Scalar, R: Scalar>(world: &Communicator, sent: &[S], room: usize) -> Outcome {
        let (left, right) = ring(world);
        world.send(sent, buffered(right))?;
        let error = world.receive_into(&mut vec![R::zero(); room], (left, 7)).unwrap_err();
        assert!(error.to_string().contains("the two sides used different scalars"), "{error}");
        Ok(())
    }
    on_ranks(3, |world| {
        let recording = world.record()?;
        let x = recording.input(&[1.0, 2.0]);
        [2, 100].into_iter().try_for_each(|room| mismatch::<_, f64>(world, &x, room))?;
        [0, 1, 3, 7].into_iter().try_for_each(|count| mismatch::<_, Real>(world, &vec![1.0; count], 3))?;
        mismatch::<_, Dual>(world, &x, 2)?;
        mismatch::<_, Real>(world, &[Dual::variable(1.0)], 2)?;
        refused_on_all(world, recording.sweep(), Mismatch, &["never received"]);
        Ok(())
    });
}

#[test]
fn scalars_differ_in_a_collective() {
    Job::new([3]).run(|world| {
        let recording = world.record()?;
        let x = recording.input(&1.0);
        let sum = || {
            if world.rank() == 1 { world.all_reduce(1.0, Sum).map(drop) } else { world.all_reduce(x, Sum).map(drop) }
        };
        refused_on_all(world, sum(), Mismatch, &["rank 1: `all_reduce`", "1 elements of f64", "1 elements of Real"]);
        world.set_hint("ampi_checks", "false")?;
        sum()?;
        refused_on_all(world, recording.sweep(), Mismatch, &["rank 1 did not record a collective", "`all_reduce`"]);
        Ok(())
    });
}

#[test]
fn truncation() {
    fn truncated<T: Scalar>(world: &Communicator) -> Outcome {
        let (left, right) = ring(world);
        let words = [&format!("from rank {left} is too long")[..], "room for 2 elements"];
        (0..3).try_for_each(|_| world.send(&[T::one(); 3], buffered(right)))?;
        refused(world.receive_into(&mut [T::zero(); 2], (left, 7)), Truncated, &words);
        refused(world.immediate_receive([T::zero(); 2], (left, 7))?.wait(), Truncated, &words);
        refused(ampi::wait_all(&mut [world.immediate_receive([T::zero(); 2], (left, 7))?]), Truncated, &words);
        Ok(())
    }
    on_ranks(3, |world| {
        truncated::<f64>(world).and(truncated::<Dual>(world)).and(truncated::<Real>(world)).and(still_works(world))
    });
}

#[test]
fn a_long_truncated_message_is_an_error_or_ends_the_job() {
    let output = Job::new([2]).expect_failure().run(|world| match world.rank() {
        0 => Ok(world.send(&vec![1.0; 100_000], 1)?),
        _ => Ok(world.receive_into(&mut vec![0.0; 99_999], 0).map(drop)?),
    });
    assert!(output.contains("from rank 0") && output.contains("is too long"), "{output}");
}

#[test]
fn bad_arguments_are_refused_before_mpi_sees_them() {
    unchecked(|world| {
        let recording = world.record()?;
        let x = recording.input(&3.0);
        refused(world.send(&x, 3), InvalidArgument, &["`send`", "rank 3", "0 to 2"]);
        refused(world.receive::<Real>(3), InvalidArgument, &["rank 3", "0 to 2"]);
        let error = refused(world.send(&x, (0, -5)), InvalidArgument, &["the tag is -5", "0 to "]);
        let bound: i32 = error.reason().rsplit(' ').next().unwrap().parse()?;
        if let Some(above) = bound.checked_add(1) {
            refused(world.send(&x, (0, above)), InvalidArgument, &[&format!("the tag is {above}")]);
        }
        refused(world.broadcast(&mut [x], 3), InvalidArgument, &["the root is rank 3", "the size is 3"]);

        let gather = |blocks: Blocks| world.all_gather_into(x, &mut blocks.over([x; 3]));
        refused(gather(Blocks::new([1, 1])), InvalidArgument, &["receive buffer has 2 blocks, but needs 3"]);
        refused(gather(Blocks::at([0..1, 1..2, 3..4])), InvalidArgument, &["block 2 is 3..4"]);
        refused(gather(Blocks::at([0..1, 1..2, 1..2])), InvalidArgument, &["blocks 1 and 2 overlap"]);
        refused(
            world.gather_into(x, &mut [x; 4], world.rank()),
            InvalidArgument,
            &["4 elements are not 3 equal blocks"],
        );
        refused(
            world.receive_into(&mut Layout::indexed([1, 1]).over([x; 2])?, 0),
            InvalidArgument,
            &["position 1 twice"],
        );
        refused(Layout::indexed([2]).over([x; 2]), InvalidArgument, &["position 2"]);

        let mut error = refused(world.immediate_send(vec![x], 3), InvalidArgument, &[]);
        assert_eq!(error.take_buffer(), Some(vec![x]));
        assert_eq!(recording.gradient(world.all_reduce(x * x, Sum)?)?.of(&x)?, 6.0);
        Ok(())
    });
}

#[test]
fn collectives_that_do_not_match() {
    on_ranks(3, |world| {
        let recording = world.record()?;
        let (x, is_odd) = (recording.input(&1.0), world.rank() == 1);
        let counts = world.all_reduce(vec![x; if is_odd { 3 } else { 2 }], Sum);
        refused_on_all(world, counts, Mismatch, &["ranks 0, 2: `all_reduce`", "2 elements", "rank 1: ", "3 elements"]);
        refused_on_all(
            world,
            if is_odd { world.all_reduce(x, Max) } else { world.all_reduce(x, Min) },
            Mismatch,
            &["op Max", "op Min"],
        );
        let ops = if is_odd { world.all_reduce(x, Product) } else { world.all_reduce(x, Sum) };
        refused_on_all(world, ops, Mismatch, &["op Product", "op Sum"]);
        refused_on_all(world, world.broadcast(&mut [x], usize::from(is_odd)), Mismatch, &["root 0", "root 1"]);
        let one_is_bad = world.broadcast(&mut [x], if is_odd { 9 } else { 0 });
        refused(one_is_bad, if is_odd { InvalidArgument } else { Mismatch }, &["the root is rank 9"]);
        assert_eq!(recording.gradient(world.all_reduce(x, Sum)?)?.of(&x)?, 1.0);
        Ok(())
    });
}

#[test]
fn objective_not_replicated() {
    on_ranks(3, |world| {
        let recording = world.record()?;
        let share = recording.input(&1.0) * (world.rank() + 1) as f64;
        refused_on_all(
            world,
            recording.gradient(share),
            Mismatch,
            &["objective differs", "rank 0: [1.0]", "rank 1: [2.0]"],
        );
        still_works(world)
    });
}

#[test]
fn input_not_replicated() {
    on_ranks(3, |world| {
        for (odd, word) in [(&[0.9][..], "rank 2: [0.9]"), (&[], "rank 2: none")] {
            let recording = world.record()?;
            recording.replicated_input(if world.rank() == 2 { odd } else { &[0.8] });
            refused_on_all(world, recording.sweep(), Mismatch, &["replicated inputs differ", "ranks 0-1: [0.8]", word]);
        }
        Ok(())
    });
}

#[test]
fn nan_in_a_maximum() {
    on_ranks(3, |world| {
        let recording = world.record()?;
        let largest = world.all_reduce(recording.input(&[1.0, 2.0, f64::NAN][world.rank()]), Max)?;
        refused_on_all(world, recording.gradient_of_sum(largest), Tape, &["rank 2: `all_reduce`", "NaN"]);
        Ok(())
    });
}

#[test]
fn request_started_twice() {
    on_ranks(3, |world| {
        let (left, right) = ring(world);
        let mut request = world.persistent_receive(0, left)?;
        request.start()?;
        refused(request.start(), InvalidState, &["`start`", "open already"]);
        refused(request.data(), InvalidState, &["`data`", "is open"]);
        world.send(&world.rank(), right)?;
        assert_eq!(request.into_data()?, left);
        Ok(())
    });
}

#[test]
fn panic_or_error_on_one_rank() {
    for (place, panics) in (0..3).flat_map(|place| [(place, true), (place, false)]) {
        let output = Job::new([3]).time_limit(Duration::from_secs(30)).expect_failure().run(|world| {
            let recording = world.record()?;
            if world.rank() == 1 {
                assert!(!panics, "the mesh folds");
                return Err("the mesh folds".into());
            }
            Ok(match place {
                0 => world.receive::<f64>(1).map(drop),
                1 => world.barrier(),
                _ => recording.sweep(),
            }?)
        });
        assert!(
            output.contains(if panics { "rank 1 panicked: the mesh folds" } else { "rank 1: the mesh folds" }),
            "{output}"
        );
    }
}

#[test]
fn an_error_of_all_ranks_is_printed_once() {
    let output = Job::new([3]).expect_failure().run(|world| {
        let recording = world.record()?;
        Ok(recording.gradient(recording.input(&(world.rank() as f64))).map(drop)?)
    });
    assert!(
        output.matches("objective differs").count() == 1 && output.contains("error: ranks 0-2: `gradient`"),
        "{output}"
    );
}

#[test]
fn value_of_another_thread() {
    on_ranks(3, |world| {
        let ((lend, borrowed), (finish, finished)) = (std::sync::mpsc::channel(), std::sync::mpsc::channel());
        let owner = std::thread::spawn(move || {
            let tape = ampi::Tape::new();
            let x = tape.input(&3.0);
            lend.send(x).unwrap();
            finished.recv().map(|()| tape.gradient(x * x).unwrap().of(&x).unwrap())
        });
        let (foreign, (left, right)): (Real, _) = (borrowed.recv()?, ring(world));
        let recording = world.record()?;
        refused(recording.gradient_of_sum(foreign * 2.0), Tape, &["another thread's tape"]);
        drop(recording);
        let recording = world.record()?;
        world.send_receive_replace(&mut [foreign], right, left)?;
        refused(recording.sweep(), Tape, &["another thread's tape"]);
        finish.send(())?;
        assert_eq!(owner.join().unwrap()?, 6.0);
        Ok(())
    });
}

/// The identity, whose adjoint is stuck until rank 0 sends a message.
struct Stuck(SimpleCommunicator);

impl External for Stuck {
    fn value(&mut self, x: &[f64]) -> Result<Vec<f64>, Failure> {
        Ok(x.into())
    }

    fn adjoint(&mut self, _: &[f64], _: &mut [f64]) -> Result<(), Failure> {
        self.0.process_at_rank(0).receive::<u8>();
        Ok(())
    }
}

#[test]
fn a_long_wait_in_the_sweep_is_explained_and_then_ended() {
    let output = Job::new([2]).env("AMPI_SWEEP_WARNING", "0.2").run(|world| {
        let recording = world.record()?;
        let share = if world.rank() == 0 {
            let mut send =
                world.persistent_send(recording.input(&1.0), 1)?.with_hints(&[("ampi_sweep_time_limit", "1")])?;
            send.start().and_then(|()| send.into_data())?
        } else {
            Stuck(SimpleCommunicator::world()).call(&[world.receive::<Real>(0)?.0])?[0]
        };
        let words =
            ["time limit of 1 s", "rank 0 waits on rank 1 for the adjoint of `persistent_send` at tests/mpi/misuse.rs"];
        let outcome = recording.gradient_of_sum(share);
        if world.rank() == 0 {
            SimpleCommunicator::world().process_at_rank(1).send(&0_u8);
        }
        refused_on_all(world, outcome, TimedOut, &words);
        still_works(world)
    });
    assert!(output.contains(" s now, rank 0 waits on rank 1"), "{output}");
}

#[test]
fn a_handle_that_outlives_mpi_and_a_leaked_request_are_harmless() {
    Job::new([2]).run_main(|| {
        let (world, mut request, recording) = ampi::run(|world| {
            std::mem::forget(world.immediate_receive(vec![0.0; 100], (0, 1))?);
            Ok((world.duplicate()?, world.immediate_receive(vec![0.0], 0)?, world.record()?))
        });
        refused(world.barrier(), ampi::ErrorKind::Stopped, &["ampi has stopped"]);
        refused(request.wait(), ampi::ErrorKind::Stopped, &[]);
        refused(recording.sweep(), ampi::ErrorKind::Stopped, &[]);
    });
}

#[test]
fn a_second_thread_cannot_start_ampi_again() {
    on_ranks(1, |_| {
        let attach = || ampi::attach(&ampi::mpi::topology::SimpleCommunicator::world(), |_| Ok(()));
        refused(std::thread::spawn(attach).join().unwrap(), InvalidState, &["another thread"]);
        refused(attach(), InvalidState, &["running already"]);
        Ok(())
    });
}

#[test]
fn active_values_cannot_leave_their_recording() {
    on_ranks(3, |world| {
        let alone = world.split(world.rank(), 0)?.unwrap();
        let recording = alone.record()?;
        let x = recording.input(&1.0);
        refused(world.send(&x, buffered(ring(world).1)), InvalidArgument, &["outside the recording"]);
        refused(world.all_reduce(x, Sum), InvalidArgument, &["outside the recording"]);
        let _bare = ampi::Tape::<f64>::new();
        refused(alone.send(&(x * x), buffered(0)), InvalidState, &["spans no ranks"]);
        refused(
            world.window(vec![0.0])?.epoch(|epoch| epoch.put([1.0, 2.0], 0, 0)),
            InvalidArgument,
            &["0..2", "window of 1"],
        );
        refused(world.window(vec![0.0])?.epoch(|epoch| epoch.put(1_u64, 0, 0)), TypeMismatch, &["`put`"]);
        Ok(())
    });
}
