//! Memory and time in long runs. Memory is what the system counts for the whole process, MPI's included.

#![cfg(target_os = "linux")]

use std::error::Error as _;

use ampi::testing::Job;
use ampi::{Communicator, Dimension, ErrorKind, Product, Sum, TapeError, TapeErrorKind};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::{Outcome, refused, ring};

const MIB: usize = 1 << 20;

/// A figure of `/proc/self/status`, in bytes.
fn memory(key: &str) -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(key)).unwrap();
    1024 * line.trim_matches(|c: char| !c.is_ascii_digit()).parse::<usize>().unwrap()
}

/// By how much the private memory grows in `rounds` calls, after a tenth as many to warm up.
fn growth(rounds: usize, mut round: impl FnMut() -> Outcome) -> usize {
    (0..rounds / 10).for_each(|_| round().unwrap());
    let before = memory("RssAnon");
    (0..rounds).for_each(|_| round().unwrap());
    memory("RssAnon").saturating_sub(before)
}

fn on_ranks(ranks: usize, body: impl FnOnce(&Communicator) -> Outcome) {
    Job::new([ranks]).env("AMPI_CHECKS", "false").run(body);
}

#[test]
fn the_journal_stops_at_the_tape_limit() {
    on_ranks(1, |world| {
        let recording = world.record()?.with_hints(&[("ampi_tape_limit", "1 MiB")]);
        let (x, before) = (recording.input(&1.0), memory("RssAnon"));
        for _ in 0..20_000 {
            let mut sum = world.all_reduce(x, Sum)?;
            world.send_receive_replace(&mut sum, 0, 0)?;
            world.duplicate()?.broadcast(&mut sum, 0)?;
            assert_eq!((sum * recording.replicated_input(&2.0)).value(), 2.0);
        }
        let grown = memory("RssAnon") - before;
        assert!(grown < 3 * MIB && recording.statistics().bytes < MIB + 1024, "{grown}");
        refused(recording.gradient(x), ErrorKind::Tape, &["memory limit of 1048576 bytes"]);
        Ok(())
    });
}

#[test]
fn a_journal_that_is_full_on_one_rank_is_an_error_on_all() {
    on_ranks(3, |world| {
        let (recording, (left, right)) = (world.record()?, ring(world));
        if world.rank() == 1 {
            recording.set_hint("ampi_tape_limit", "10 kB");
        }
        let mut x = recording.input(&1.0);
        for _ in 0..50 {
            world.send_receive_replace(&mut x, right, left)?;
            x = world.all_reduce(x, Product)?;
        }
        refused(recording.gradient(x), ErrorKind::Tape, &["rank 1: the tape is full"]);
        Ok(())
    });
}

#[test]
fn a_journal_that_outgrows_the_address_space_gives_the_error_of_a_full_tape() {
    // Many small events, and few that keep a large operand each.
    on_ranks(1, |world| {
        for count in [1, 1 << 16] {
            ampi::release_memory();
            let recording = world.record()?;
            let operand = recording.input(&vec![1.0; count]);
            // The tape itself then stays as it is.
            let paused = ampi::pause();
            world.all_reduce(operand.clone(), Product)?;
            let unlimited = getrlimit(Resource::As);
            setrlimit(Resource::As, Rlimit { current: Some((memory("VmSize") + 32 * MIB) as u64), ..unlimited })?;
            while recording.check().is_ok() {
                assert_eq!(world.all_reduce(operand.clone(), Product)?[0].value(), 1.0);
            }
            drop(paused);
            let error = recording.check().unwrap_err();
            assert_eq!(error.source().unwrap().downcast_ref().map(TapeError::kind), Some(TapeErrorKind::Full));
            refused(recording.sweep(), ErrorKind::Tape, &["the tape is full: the system refused"]);
            assert!(recording.statistics().bytes > 8 * MIB);
            setrlimit(Resource::As, unlimited)?;
        }
        Ok(())
    });
}

#[test]
fn a_loop_that_keeps_a_little_and_rewinds_a_lot_holds_little() {
    on_ranks(3, |world| {
        let (recording, (left, right)) = (world.record()?, ring(world));
        let (alone, x) = (world.split(world.rank(), 0)?.unwrap(), recording.input(&1.0));
        let (mut y, trial) = (x, vec![x; 2000]);
        let grown = growth(200, || {
            world.send_receive_replace(&mut y, right, left)?;
            let blocks = world.all_gather_varcount(&vec![y; world.rank() + 1])?;
            y = world.all_reduce(blocks[2][0], Product)?.cbrt() * x;
            let position = recording.position();
            alone.all_reduce(trial.clone(), Product)?;
            Ok(recording.rewind(position)?)
        });
        // The rewound operands alone take 3 MiB.
        assert!(grown < MIB, "{grown}");
        // A round makes each rank's y that of rank 1 times its own x. So after 220, y is x₁²²⁰ x on each rank.
        let (derivative, expected) =
            (recording.gradient_of_sum(y)?.of(&x)?, [1.0, 3.0 * 220.0 + 1.0, 1.0][world.rank()]);
        assert!((derivative / expected - 1.0).abs() < 1e-12, "{derivative}");
        Ok(())
    });
}

#[test]
fn communicators_that_recorded_leave_nothing_behind() {
    type Constructor = fn(&Communicator) -> ampi::Result<Communicator>;
    let constructors: [Constructor; 4] = [
        |world| world.duplicate(),
        |world| Ok(world.split(0, world.rank())?.unwrap()),
        |world| Ok(world.subgroup(&world.group())?.unwrap()),
        |world| Ok(Communicator::clone(&world.cartesian(&[Dimension::periodic(world.size())])?.unwrap())),
    ];
    on_ranks(2, |world| {
        let mut rounds = 0;
        let grown = growth(6000, || {
            let communicator = constructors[rounds % 4](world)?;
            let recording = communicator.record()?;
            rounds += 1;
            if rounds % 5 == 0 {
                let x = recording.input(&3.0);
                assert_eq!(recording.gradient_of_sum(x * x)?.of(&x)?, 6.0);
            }
            Ok(())
        });
        assert!(grown < 6000 * 40, "{grown}");
        Ok(())
    });
}

#[test]
fn a_rank_that_is_many_recordings_late_finds_a_skipped_sweep_wherever_the_other_blocks() {
    const RECORDINGS: usize = 3000;
    on_ranks(2, |world| {
        let folder = tempfile::tempdir()?;
        let mut path = Some(folder.path().to_str().unwrap().to_owned());
        world.broadcast_structure(&mut path, 0)?;
        let signal = std::path::PathBuf::from(path.unwrap()).join("go");
        let blocking_calls: [&dyn Fn() -> ampi::Result<()>; 4] = [
            &|| world.barrier(),
            &|| world.send_receive_replace(&mut 0, 1 - world.rank(), 1 - world.rank()).map(drop),
            &|| world.split(0, 0).map(drop),
            &|| world.immediate_barrier()?.wait().map(drop),
        ];
        for (turn, block) in blocking_calls.into_iter().enumerate() {
            // Rank 0 stays out of MPI, so that the sends of rank 1 back up.
            while world.rank() == 0 && std::fs::remove_file(&signal).is_err() {
                std::thread::sleep(std::time::Duration::from_millis(5));
            }
            (1..RECORDINGS).try_for_each(|_| world.record().map(drop))?;
            let last = world.record()?;
            if world.rank() == 0 {
                let cause = format!("rank 1 closed its recording {}", (turn + 1) * RECORDINGS);
                refused(last.sweep(), ErrorKind::SweepSkipped, &[&cause]);
            } else {
                drop(last);
                std::fs::write(&signal, "")?;
            }
            block()?;
        }
        Ok(())
    });
}
