//! The library through its public API, on real ranks.

mod callbacks;
mod check;
mod checkpoint;
mod combined;
mod communicators;
mod complex;
mod datatypes;
mod equations;
mod growth;
mod habits;
mod halos;
mod hints;
mod imports;
mod insight;
mod large;
mod legal;
mod memory;
mod messages;
mod misuse;
mod panics;
mod pauses;
mod requests;
mod scales;
mod shared_inputs;
mod simulations;
mod sizes;
mod solvers;
mod sparse;
mod stored_states;
mod structures;
mod threads;

use std::fmt::Debug;

use ampi::testing::Job;
use ampi::{Communicator, Error, ErrorKind};

type Outcome = Result<(), Box<dyn std::error::Error>>;

/// Three ranks whose collectives are not checked, as in production.
fn unchecked(body: impl FnOnce(&Communicator) -> Outcome) {
    Job::new([3]).env("AMPI_CHECKS", "false").run(body);
}

/// The ranks to the left and to the right, in a ring.
fn ring(world: &Communicator) -> (usize, usize) {
    ((world.rank() + world.size() - 1) % world.size(), (world.rank() + 1) % world.size())
}

/// The error, which must be of this kind, name a rank and a line of the tests, and hold all `words`.
#[track_caller]
fn refused<T: Debug>(result: ampi::Result<T>, kind: ErrorKind, words: &[&str]) -> Error {
    let error = result.expect_err("the call should fail");
    let text = error.to_string();
    assert_eq!(error.kind(), kind, "{text}");
    assert!(text.starts_with("rank ") && text.contains("` at tests/mpi/"), "{text}");
    assert!(words.iter().all(|word| text.contains(word)), "{text}\nshould hold {words:?}");
    error
}

/// As [`refused`], and all ranks must have the same reason.
#[track_caller]
fn refused_on_all<T: Debug>(world: &Communicator, result: ampi::Result<T>, kind: ErrorKind, words: &[&str]) {
    let reason = refused(result, kind, words).reason().to_owned();
    let reasons = world.all_gather_varcount(reason.as_bytes()).unwrap();
    assert!(reasons.iter().all(|other| other == reason.as_bytes()), "{reason}");
}
