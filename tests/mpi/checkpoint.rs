//! Checkpointed time loops.

use std::cell::Cell;
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use ampi::ErrorKind::{InvalidState, Mismatch, Storage};
use ampi::checkpoint::{Checkpoints, Folder, Memory, Outcome, Store, TimeLoop};
use ampi::fixed_point::{FixedPoint, Step};
use ampi::testing::{Job, on_ranks};
use ampi::{Communicator, Distributed, Real, Result, Scalar, SendMode, To};
use approx::assert_relative_eq;

use crate::solvers::Relay;
use crate::{refused, ring};

const STEPS: usize = 12;

#[derive(Clone, Copy, Default, PartialEq)]
enum Kind {
    /// It sums all ranks' values in the order in which they arrive, which varies.
    #[default]
    Racing,
    Implicit,
    Forgetful,
    Leaking,
}

#[derive(Default)]
struct Model {
    kind: Kind,
    calls: Cell<usize>,
    /// The process ends at this call.
    dies_at: Option<usize>,
}

impl<T: Scalar> TimeLoop<T> for Model {
    fn step(&self, world: &Communicator, index: usize, state: &[T], p: &Distributed<T>) -> Result<Vec<T>> {
        let calls = self.calls.replace(self.calls.get() + 1);
        if self.dies_at == Some(calls) {
            std::process::abort();
        }
        let source = (state[0] * p.replicated[0]).sin() + p.local[0] * index as f64;
        Ok(vec![match self.kind {
            Kind::Racing => {
                let mut receives: Vec<_> =
                    (0..world.size()).map(|rank| world.immediate_receive(source, rank)).collect::<Result<_>>()?;
                std::thread::sleep(Duration::from_micros(((7 * calls + 3 * world.rank()) % 5 * 300) as u64));
                (0..world.size()).try_for_each(|rank| world.send(&source, rank))?;
                let mut sum = state[0];
                while let Some((rank, _)) = ampi::wait_any(&mut receives)? {
                    sum += *receives[rank].data()? * 0.1;
                }
                sum
            }
            Kind::Implicit => {
                let iterate = |u: Vec<f64>, _| Relay { is_residual: false }.evaluate(world, &u, &[source.value()]);
                let converged = (0..60).try_fold(vec![0.0], iterate)?;
                FixedPoint::of_residual().attach(world, Relay { is_residual: true }, &converged, &[source])?[0]
            }
            Kind::Forgetful => source + if world.rank() + 1 == world.size() { 1e-6 * calls as f64 } else { 0.0 },
            Kind::Leaking => (index == 4)
                .then(|| world.send(&1.0, To::rank(ring(world).1).mode(SendMode::Buffered)))
                .transpose()
                .map(|_| source)?,
        }])
    }

    fn objective_share(&self, _: &Communicator, state: &[T], p: &Distributed<T>) -> Result<T> {
        Ok(state[0] * state[0] * p.replicated[0])
    }
}

fn parameters(world: &Communicator) -> Distributed<f64> {
    Distributed { local: vec![0.01 * world.rank() as f64], replicated: vec![0.4] }
}

#[track_caller]
fn run(world: &Communicator, checkpoints: Checkpoints, model: &Model) -> Result<Outcome<f64>> {
    checkpoints.gradient_of_sum(world, model, STEPS, &[1.0 + world.rank() as f64], &parameters(world))
}

/// Compares with the whole run on one tape. An implicit step is iterated there.
fn assert_right(world: &Communicator, kind: Kind, outcome: &Outcome<f64>) -> Result<()> {
    let (recording, model, plain) = (world.record()?, Model::default(), parameters(world));
    let p =
        Distributed { local: recording.input(&plain.local), replicated: recording.replicated_input(&plain.replicated) };
    let start = recording.input(&vec![1.0 + world.rank() as f64]);
    let step = |state: Vec<Real>, index| {
        let source = [ampi::Float::sin(state[0] * p.replicated[0]) + p.local[0] * index as f64];
        match kind {
            Kind::Implicit => (0..60).try_fold(state, |u, _| Relay { is_residual: false }.evaluate(world, &u, &source)),
            _ => model.step(world, index, &state, &p),
        }
    };
    let share = model.objective_share(world, &(0..STEPS).try_fold(start.clone(), step)?, &p)?;
    let expected = recording.gradient_of_sum(share)?.of(&[start[0], p.local[0], p.replicated[0]])?;
    let Outcome { objective, by_state, by_parameters, .. } = outcome;
    assert_relative_eq!(
        [by_state[0], by_parameters.local[0], by_parameters.replicated[0]][..],
        expected,
        max_relative = 1e-8
    );
    assert_relative_eq!(*objective, world.all_reduce(share.value(), ampi::Sum)?, max_relative = 1e-12);
    Ok(())
}

#[test]
fn any_budget_gives_the_gradient_of_one_tape_in_the_fewest_steps() {
    Job::new([1, 2, 3]).run(|world| {
        for (checkpoints, untaped) in
            [(Checkpoints::binomial(1), 66), (Checkpoints::binomial(3), 21), (Checkpoints::every_step(), 11)]
        {
            let model = Model::default();
            let outcome = run(world, checkpoints, &model)?;
            assert_eq!([outcome.step_calls, model.calls.get()], [untaped + STEPS; 2]);
            assert_right(world, Kind::Racing, &outcome)?;
        }
        let implicit = Model { kind: Kind::Implicit, ..Model::default() };
        assert_right(world, Kind::Implicit, &run(world, Checkpoints::binomial(3), &implicit)?)?;
        let none = Checkpoints::binomial(1).gradient_of_sum(world, &implicit, 0, &[3.0], &parameters(world))?;
        assert_relative_eq!(none.by_state[0], 2.4);
        Ok(())
    });
}

#[test]
fn a_step_that_replays_differently_or_leaves_a_message_is_an_error_on_all() {
    Job::new([1, 2, 3]).run(|world| {
        let model = |kind| Model { kind, ..Model::default() };
        refused(run(world, Checkpoints::binomial(3), &model(Kind::Forgetful)), Mismatch, &["replays differently"]);
        refused(
            run(world, Checkpoints::binomial(3), &model(Kind::Leaking)),
            InvalidState,
            &["step 4 leaves something in flight"],
        );
        // MPICH 5 refuses to end with a message that nobody has received.
        world.receive::<f64>(ring(world).0)?;
        Ok(())
    });
}

/// A store of one's own, which fails after so many changes and keeps to the budget of snapshots.
struct Failing(Memory, usize);

impl Failing {
    fn change(&mut self) -> io::Result<&mut impl Store> {
        assert!(self.0.names()?.iter().filter(|name| name.contains("snapshot")).count() <= 2);
        self.1 = self.1.checked_sub(1).ok_or(io::ErrorKind::StorageFull)?;
        Ok(&mut self.0)
    }
}

impl Store for Failing {
    fn put(&mut self, name: &str, bytes: Vec<u8>) -> io::Result<()> {
        self.change()?.put(name, bytes)
    }

    fn get(&mut self, name: &str) -> io::Result<Vec<u8>> {
        self.0.get(name)
    }

    fn remove(&mut self, name: &str) -> io::Result<()> {
        self.change()?.remove(name)
    }

    fn names(&mut self) -> io::Result<Vec<String>> {
        self.0.names()
    }
}

#[test]
fn a_run_resumes_from_wherever_one_rank_stopped() {
    on_ranks(3, |world| {
        for changes in 0..36 {
            let mut store = Failing(Memory::default(), if world.rank() == changes % 3 { changes } else { usize::MAX });
            refused(run(world, Checkpoints::binomial(3).store(&mut store), &Model::default()), Storage, &["cannot be"]);
            store.1 = usize::MAX;
            assert_right(
                world,
                Kind::Racing,
                &run(world, Checkpoints::binomial(3).store(&mut store), &Model::default())?,
            )?;
            assert!(store.names()?.is_empty());
        }
        Ok(())
    });
}

#[test]
fn a_killed_run_resumes_from_its_files_and_bad_files_are_refused() {
    for ranks in 1..=3 {
        let own = tempfile::tempdir().unwrap();
        let job = Job::new([ranks]).env("FOLDER", own.path());
        let folder = || std::env::var("FOLDER").unwrap();
        let resume = |world: &Communicator, model| {
            run(world, Checkpoints::binomial(3).store(&mut Folder::new(folder())), &model)
        };
        job.clone().expect_failure().run(|world| {
            Ok(resume(world, Model { dies_at: (world.rank() == 0).then_some(22), ..Model::default() }).map(drop)?)
        });
        job.run(|world| {
            let file = Path::new(&folder()).join(format!("rank-{}-fingerprints-0", world.rank()));
            let good = fs::read(&file)?;
            let changed = |at: usize| [&good[..at], &[good[at] ^ 2], &good[at + 1..]].concat();
            for (bytes, cause) in [
                (good[..60].into(), "damaged"),
                (changed(40), "damaged"),
                (changed(8), "later release"),
                (vec![], "no checkpoint"),
            ] {
                fs::write(&file, if world.rank() == 0 { bytes } else { good.clone() })?;
                refused(resume(world, Model::default()), Storage, &["`rank-0-fingerprints-0`", cause]);
            }
            fs::write(&file, good)?;
            let other = Checkpoints::binomial(3).store(&mut Folder::new(folder())).gradient_of_sum(
                world,
                &Model::default(),
                STEPS,
                &[0.0],
                &parameters(world),
            );
            refused(other, Storage, &["foreign"]);

            let outcome = resume(world, Model::default())?;
            assert!(outcome.step_calls < 15, "{}", outcome.step_calls);
            assert_right(world, Kind::Racing, &outcome)?;
            assert_eq!(fs::read_dir(folder())?.count(), 0);
            Ok(())
        });
    }
}

/// u doubles in each step, and the objective is u.
struct Doubling;

impl<T: Scalar> TimeLoop<T> for Doubling {
    fn step(&self, _: &Communicator, _: usize, state: &[T], _: &Distributed<T>) -> Result<Vec<T>> {
        Ok(vec![state[0] * 2.0])
    }

    fn objective_share(&self, _: &Communicator, state: &[T], _: &Distributed<T>) -> Result<T> {
        Ok(state[0])
    }
}

#[test]
fn files_of_each_format_still_resume() {
    on_ranks(1, |world| {
        for format in [1, 2] {
            let mut store = Memory::default();
            for entry in fs::read_dir(format!("{}/tests/mpi/checkpoints-{format}", env!("CARGO_MANIFEST_DIR")))? {
                let entry = entry?;
                store.put(&entry.file_name().to_string_lossy(), fs::read(entry.path())?)?;
            }
            let checkpoints = Checkpoints::every_step().store(&mut store);
            let outcome = checkpoints.gradient_of_sum(world, &Doubling, 4, &[3.0], &Distributed::default())?;
            assert_eq!((outcome.objective, outcome.by_state, outcome.step_calls), (48.0, vec![16.0], 3));
        }
        Ok(())
    });
}

#[test]
fn a_block_of_a_run_that_differs_only_on_another_rank_is_refused() {
    on_ranks(3, |world| {
        let run = |of_rank_1: f64, store: &mut Failing| {
            let p = Distributed { local: vec![if world.rank() == 1 { of_rank_1 } else { 0.0 }], replicated: vec![0.4] };
            Checkpoints::binomial(3).store(store).gradient_of_sum(world, &Model::default(), STEPS, &[1.0], &p)
        };
        let [mut ours, mut theirs] = [0.01, 0.02].map(|of_rank_1| {
            let mut store = Failing(Memory::default(), 11);
            refused(run(of_rank_1, &mut store), Storage, &["cannot be"]);
            store.0
        });
        for name in ["rank-0-adjoint-9", "rank-0-fingerprints-0"] {
            let mut mixed = Failing(ours.clone(), usize::MAX);
            if world.rank() == 0 {
                mixed.0.put(name, theirs.get(name)?)?;
            }
            refused(run(0.01, &mut mixed), Storage, &[name, "foreign"]);
            assert_eq!(mixed.names()?, ours.names()?);
        }
        Ok(())
    });
}

/// Prints the calls that decide what survives a power cut.
const SPY_IN_C: &str = r#"#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#define NEXT(f) ((int (*)())dlsym(RTLD_NEXT, f))
int fsync(int file) {
    struct stat status;
    if (!fstat(file, &status) && S_ISDIR(status.st_mode)) fputs("spy: sync\n", stderr);
    return NEXT("fsync")(file);
}
int rename(const char *from, const char *to) {
    if (strstr(to, "rank-0-")) fputs("spy: rename\n", stderr);
    return NEXT("rename")(from, to);
}
int unlink(const char *path) {
    if (strstr(path, "rank-0-")) fputs("spy: remove\n", stderr);
    return NEXT("unlink")(path);
}"#;

#[test]
#[cfg(target_os = "linux")]
fn a_folder_is_synced_before_older_blocks_are_removed() {
    let own = tempfile::tempdir().unwrap();
    fs::write(own.path().join("spy.c"), SPY_IN_C).unwrap();
    let mut compiler = std::process::Command::new("cc");
    compiler.current_dir(&own).args(["-std=gnu11", "-shared", "-fPIC", "spy.c", "-o", "spy.so", "-ldl"]);
    assert!(compiler.status().unwrap().success());
    let job = Job::new([1]).env("LD_PRELOAD", own.path().join("spy.so")).env("FOLDER", own.path().join("new"));
    let output = job.run(|world| {
        let mut folder = Folder::new(std::env::var("FOLDER")?);
        Ok(run(world, Checkpoints::binomial(3).store(&mut folder), &Model::default()).map(drop)?)
    });
    let calls: Vec<_> = output.lines().filter_map(|line| line.split_once("spy: ")).map(|parts| parts.1).collect();
    assert!(calls[0] == "sync" && calls.contains(&"rename") && calls.contains(&"remove"), "{output}");
    assert!(calls.array_windows().all(|&[call, next]| call != "rename" || next == "sync"), "{output}");
}

#[test]
fn every_step_reverses_a_long_loop() {
    struct Summing;

    impl<T: Scalar> TimeLoop<T> for Summing {
        fn step(&self, _: &Communicator, _: usize, state: &[T], p: &Distributed<T>) -> Result<Vec<T>> {
            Ok(vec![state[0] + p.local[0]])
        }

        fn objective_share(&self, _: &Communicator, state: &[T], _: &Distributed<T>) -> Result<T> {
            Ok(state[0])
        }
    }

    on_ranks(1, |world| {
        let p = Distributed::local([1.0]);
        let outcome = Checkpoints::every_step().gradient_of_sum(world, &Summing, 1500, &[0.0], &p)?;
        assert_eq!((outcome.by_parameters.local[0], outcome.step_calls), (1500.0, 2999));
        Ok(())
    });
}
