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
