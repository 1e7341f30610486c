//! What hints read back as, and what they do.

use ampi::ErrorKind::Tape;
use ampi::testing::{Job, on_ranks};
use ampi::{Real, Sum};

use crate::refused_on_all;

#[test]
fn hints_read_back_in_order_with_their_defaults() {
    Job::new([2]).env("AMPI_CHECKS", "off").env("AMPI_SWEEP_TIME_LIMIT", "90").env("AMPI_STRICT", "maybe").run(
        |world| {
            let given = [
                ("mpi_assert_no_any_tag", "true"),
                ("ampi_tape_limit", "lots"),
                ("colour", "red"),
                ("ampi_checks", "requested"),
            ];
            let (at_creation, later) = (world.duplicate()?.with_hints(&given)?, world.duplicate()?);
            later.all_reduce(1, Sum)?;
            given.iter().rev().try_for_each(|(key, value)| later.set_hint(key, value))?;
            assert_eq!(at_creation.hints(), later.hints());
            let expected = [
                ("ampi_checks", "enabled"),
                ("ampi_strict", "disabled"),
                ("ampi_sweep_time_limit", "90"),
                ("ampi_sweep_warning", "30"),
                ("ampi_tape_limit", "none"),
                ("ampi_finite_check", "disabled"),
                ("ampi_structure_limit", "4294967296"),
                ("ampi_locate_ties", "disabled"),
                ("mpi_assert_no_any_tag", "true"),
                ("mpi_assert_no_any_source", "false"),
                ("mpi_assert_exact_length", "false"),
                ("mpi_assert_allow_overtaking", "false"),
            ];
            assert_eq!(later.hints().iter().collect::<Vec<_>>(), expected);
            assert_eq!(later.duplicate()?.hints().get("mpi_assert_no_any_tag"), Some("false"));
            Ok(())
        },
    );
}

#[test]
fn the_nearest_hint_wins_and_a_later_one_reaches_an_open_recording() {
    on_ranks(2, |world| {
        let recording = world.record()?;
        let mut request = world.persistent_barrier()?;
        let key = "ampi_sweep_time_limit";
        world.set_hint(key, "5")?;
        assert_eq!([recording.hints().get(key), request.hints()?.get(key)], [Some("5"); 2]);
        recording.set_hint(key, "6");
        request.set_hint(key, "none")?;
        world.set_hint(key, "7")?;
        assert_eq!(
            [world.hints().get(key), recording.hints().get(key), request.hints()?.get(key)],
            ["7", "6", "none"].map(Some)
        );
        drop(recording);
        request.set_hint("ampi_checks", "true")?;
        assert_eq!(request.hints()?.iter().count(), 1);
        Ok(())
    });
}

#[test]
fn the_tape_limit_of_one_rank_is_an_error_on_all() {
    Job::new([3]).env("AMPI_TAPE_LIMIT", "100 kB").run(|world| {
        let recording = world.record()?;
        let x = recording.input(&1.0);
        let share: Real = (0..if world.rank() == 1 { 100_000 } else { 10 }).map(|_| x * x).sum();
        assert!(recording.statistics().bytes <= 100_000);
        refused_on_all(
            world,
            recording.gradient(world.all_reduce(share, Sum)?),
            Tape,
            &["rank 1: the tape is full", "100000 bytes"],
        );
        let cause = recording
            .input_adjoints()
            .err()
            .map(|error| std::error::Error::source(&error).and_then(|it| it.downcast_ref()).map(ampi::TapeError::kind));
        assert_eq!(cause, (world.rank() == 1).then_some(Some(ampi::TapeErrorKind::Full)));
        Ok(())
    });
}

#[test]
fn a_hint_that_is_left_out_says_what_was_meant() {
    let job = Job::new([1]).env("AMPI_SWEEP_TIMELIMIT", "5").env("AMPI_HOME", "/opt").env("AMPI_STRICT", "maybe");
    let output = job.run(|world| {
        for key in ["ampi_tape_limt", "ampi_tape_limt", "finite_check", "ampi_colour", "striping_unit"] {
            world.set_hint(key, "1")?;
        }
        assert_eq!(world.hints().get("ampi_tape_limit"), Some("none"));
        drop(world.record()?.with_hints(&[("ampi_tape_limit", "lots"), ("ampi_checks", "true")]));
        Ok(world.persistent_barrier()?.set_hint("ampi_sweep_time_limits", "2")?)
    });
    let expected = [
        "AMPI_SWEEP_TIMELIMIT=5 is left out: did you mean AMPI_SWEEP_TIME_LIMIT?",
        "AMPI_STRICT=maybe is not understood",
        "ampi_tape_limt=1 is left out: did you mean ampi_tape_limit?",
        "finite_check=1 is left out: did you mean ampi_finite_check?",
        "ampi_colour=1 is left out: ampi's keys are ampi_checks, ",
        "ampi_tape_limit=lots is left out: its value is not understood",
        "ampi_checks=true is left out: set it on a communicator",
        "ampi_sweep_time_limits=2 is left out: did you mean ampi_sweep_time_limit?",
    ];
    assert!(expected.iter().all(|line| output.contains(line)), "{output}");
    assert_eq!(output.matches("left out").count(), expected.len(), "{output}");
}

#[test]
fn ranks_may_allow_overtaking_at_different_moments() {
    Job::new([3]).time_limit(std::time::Duration::from_secs(30)).run(|world| {
        for late in 0..3 {
            let comm = world.duplicate()?;
            if world.rank() == late {
                // The others' next messages arrive while this rank still has the hint off.
                std::thread::sleep(std::time::Duration::from_millis(100));
                comm.immediate_probe::<u8>(ampi::Source::ANY)?;
            }
            comm.set_hint("mpi_assert_allow_overtaking", "true")?;
            assert_eq!(comm.all_reduce(1, Sum)?, 3);
            assert_eq!(comm.hints().get("mpi_assert_allow_overtaking"), Some("true"));
            comm.set_hint("mpi_assert_allow_overtaking", "false")?;
            assert_eq!(comm.all_reduce(2, Sum)?, 6);
        }
        Ok(())
    });
}
