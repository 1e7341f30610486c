//! Safe code cannot corrupt memory.

use std::cell::Cell;
use std::ops::Range;
use std::time::Duration;

use ampi::testing::Job;
use ampi::{Communicator, Data, DataMut, Dimension, ErrorKind, Sum};

use crate::sizes::{KINDS, Kind, Timing, broadcast, call};
use crate::{Outcome, refused, unchecked};

const GUARD: f64 = -1.0;

/// A receive buffer at the front of a longer vector, whose rest must never change.
struct Guarded {
    values: Vec<f64>,
    len: usize,
}

impl Guarded {
    fn new(len: usize) -> Self {
        Self { values: vec![GUARD; len + 200_000], len }
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        let is_intact = self.values[self.len..].iter().all(|&value| value == GUARD);
        assert!(is_intact, "the program survived an overrun");
    }
}

impl Data for Guarded {
    type Item = f64;

    fn count(this: &Self) -> usize {
        this.len
    }

    fn as_slice(this: &Self) -> Option<&[f64]> {
        Some(&this.values[..this.len])
    }

    fn for_each(this: &Self, range: Range<usize>, visit: impl FnMut(&f64)) {
        this.values[range].iter().for_each(visit);
    }
}

impl DataMut for Guarded {
    fn as_mut_slice(this: &mut Self) -> Option<&mut [f64]> {
        Some(&mut this.values[..this.len])
    }

    fn for_each_mut(this: &mut Self, range: Range<usize>, visit: impl FnMut(&mut f64)) {
        this.values[range].iter_mut().for_each(visit);
    }
}

/// What became of rank 1, whose buffer is too short. In none of these does it go on after an overrun.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Ending {
    /// It got an error with its guard intact, or the job ended and said why.
    Reported,
    /// Open MPI overran memory of its own, and crashed before it returned.
    Crashed,
    /// The call succeeded, with the guard intact.
    Unnoticed,
}

#[track_caller]
fn ending_of(body: impl FnOnce(&Communicator) -> ampi::Result<()>) -> Ending {
    // Open MPI's signal handler can deadlock on a corrupt heap.
    let job = Job::new([2]).env("AMPI_CHECKS", "false").env("OMPI_MCA_opal_signal", "");
    let output =
        job.time_limit(Duration::from_secs(60)).expect_failure().run(|world| match (body(world), world.rank()) {
            (Err(error), 1) => Err(format!("refused with the guard intact: {error}").into()),
            (Ok(()), 1) => Err("the call succeeded".into()),
            // Rank 1 ends the job.
            _ => Ok(world.receive::<u8>((1, 99)).map(drop)?),
        });
    assert!(!output.contains("survived an overrun"), "{output}");
    let signs = [
        ("Open MPI may have written past the buffer, so the job ends", Ending::Reported),
        ("refused with the guard intact", Ending::Reported),
        ("the call succeeded", Ending::Unnoticed),
        ("exited on signal", Ending::Crashed),
    ];
    signs.into_iter().find(|(sign, _)| output.contains(sign)).expect(&output).1
}

#[test]
fn a_broadcast_into_a_short_buffer() {
    for timing in [Timing::Blocking, Timing::Immediate, Timing::Persistent] {
        let ending = ending_of(|world| match world.rank() {
            0 => broadcast(world, timing, 0, vec![1.0; 50_000]).map(drop),
            _ => broadcast(world, timing, 0, Guarded::new(8)).map(drop),
        });
        assert_eq!(ending, Ending::Reported, "{timing:?}");
    }
    let into_the_heap = ending_of(|world| world.broadcast(&mut vec![1.0; [50_000, 8][world.rank()]], 0));
    assert_ne!(into_the_heap, Ending::Unnoticed);
}

#[test]
fn every_other_collective_into_a_short_buffer() {
    let is_open_mpi = ampi::mpi::environment::library_version().unwrap().contains("Open MPI");
    let mut unnoticed = Vec::new();
    for (kind, timing) in KINDS[1..].iter().flat_map(|&kind| [(kind, Timing::Blocking), (kind, Timing::Immediate)]) {
        let ending = ending_of(|world| {
            let ring = world.cartesian(&[Dimension::periodic(2)])?.expect("both ranks are in it");
            let block = [2_000, 1_600][world.rank()];
            let [sent, received] = match kind {
                Kind::Gather | Kind::AllGather | Kind::NeighborAllGather => [1, 2],
                Kind::Scatter | Kind::ReduceScatter => [2, 1],
                Kind::AllToAll | Kind::NeighborAllToAll => [2, 2],
                _ => [1, 1],
            };
            let root = usize::from(kind != Kind::Scatter);
            call(&ring, (kind, timing, root), Sum, vec![1.0; sent * block], Guarded::new(received * block)).map(drop)
        });
        // MPICH's nonblocking collectives drop the error. Its all-gather lets a long block run into the next one, which
        // is still inside the buffer.
        let may_miss_it = !is_open_mpi && (timing == Timing::Immediate || kind == Kind::AllGather);
        if ending == Ending::Unnoticed && !may_miss_it {
            unnoticed.push((kind, timing));
        }
    }
    assert_eq!(unnoticed, []);
}

#[test]
fn a_long_truncated_receive_behind_a_short_one() {
    type Completion = fn(&mut [ampi::Request<Guarded>]) -> ampi::Result<()>;
    let completions: [(&str, Completion); 6] = [
        ("wait_any", |requests| ampi::wait_any(requests).map(drop)),
        ("wait_some", |requests| ampi::wait_some(requests).map(drop)),
        ("wait_all", |requests| ampi::wait_all(requests)),
        ("test_any", |requests| ampi::test_any(requests).map(drop)),
        ("test_some", |requests| ampi::test_some(requests).map(drop)),
        ("test_all", |requests| ampi::test_all(requests).map(drop)),
    ];
    for (name, complete) in completions {
        let ending = ending_of(|world| {
            if world.rank() == 0 {
                return [3, 50_000, 0]
                    .into_iter()
                    .zip(0..)
                    .try_for_each(|(len, tag)| world.send(&vec![1.0; len], (1, tag)));
            }
            let mut requests =
                [world.immediate_receive(Guarded::new(2), (0, 0))?, world.immediate_receive(Guarded::new(8), (0, 1))?];
            // Both have failed by the time that the third message is here.
            world.receive_vec::<f64>((0, 2))?;
            complete(&mut requests)
        });
        assert_eq!(ending, Ending::Reported, "{name}");
    }
}

/// Data that offers its slice only at the calls whose bit is set in `answers`, and otherwise none or a short one.
struct Fickle {
    values: Vec<f64>,
    answers: Cell<u32>,
    is_short: bool,
}

impl Fickle {
    fn next_len(&self) -> Option<usize> {
        let is_whole = self.answers.replace(self.answers.get() >> 1) & 1 == 1;
        if is_whole { Some(self.values.len()) } else { self.is_short.then_some(1) }
    }
}

impl Data for Fickle {
    type Item = f64;

    fn count(this: &Self) -> usize {
        this.values.len()
    }

    fn as_slice(this: &Self) -> Option<&[f64]> {
        this.next_len().map(|len| &this.values[..len])
    }

    fn for_each(this: &Self, range: Range<usize>, visit: impl FnMut(&f64)) {
        this.values[range].iter().for_each(visit);
    }
}

impl DataMut for Fickle {
    fn as_mut_slice(this: &mut Self) -> Option<&mut [f64]> {
        this.next_len().map(|len| &mut this.values[..len])
    }

    fn for_each_mut(this: &mut Self, range: Range<usize>, visit: impl FnMut(&mut f64)) {
        this.values[range].iter_mut().for_each(visit);
    }
}

fn with_fickle_data(ring: &Communicator, answers: u32, is_short: bool) -> Outcome {
    let fickle = |values| Fickle { values, answers: answers.into(), is_short };
    let own = vec![ring.rank() as f64; 500];
    let (left, right) = crate::ring(ring);
    let neighbours = [left, right].map(|rank| vec![rank as f64; 500]).concat();

    let mut arrived = vec![0.0; 1000];
    ring.neighbor_all_gather_into(fickle(own.clone()), &mut arrived)?;
    assert_eq!(arrived, neighbours);
    assert_eq!(ring.immediate_all_reduce(fickle(own.clone()), own.clone(), Sum)?.into_data()?.1, [3.0; 500]);

    let mut room = fickle(vec![0.0; 1000]);
    let gathered = ring.neighbor_all_gather_into(&own, &mut room);
    if answers & 3 == 1 {
        refused(gathered, ErrorKind::InvalidArgument, &["`as_mut_slice` gave two different answers"]);
    } else {
        gathered?;
        assert_eq!(room.values, neighbours);
    }
    Ok(())
}

#[test]
fn data_that_changes_its_answers_is_copied_or_refused() {
    unchecked(|world| {
        let ring = world.cartesian(&[Dimension::periodic(3)])?.expect("all ranks are in it");
        (0..8).try_for_each(|answers| {
            [false, true].into_iter().try_for_each(|is_short| with_fickle_data(&ring, answers, is_short))
        })
    });
}
