//! Buffers of more values than MPI's `int`s can count.
//!
//! The system supplies no page that is not touched, so a vector of zeros costs little until it is received into. The
//! tests that fill gigabytes run with `--ignored`.

use std::time::Duration;

use ampi::ErrorKind::{Mismatch, TooLarge};
use ampi::testing::{Job, on_ranks};
use ampi::{Blocks, Communicator, InPlace, Sum};

use crate::{Outcome, refused, unchecked};

const PAST_INT: usize = 1 << 31;

/// Zeros, with `mark` at both ends and in the middle.
fn marked(len: usize, mark: u8) -> Vec<u8> {
    let mut bytes = vec![0; len];
    [0, len / 2, len - 1].into_iter().for_each(|at| bytes[at] = mark);
    bytes
}

#[track_caller]
fn assert_marked(bytes: &[u8], mark: u8) {
    let len = bytes.len();
    assert_eq!([0, 1, len / 2, len - 2, len - 1].map(|at| bytes[at]), [mark, 0, mark, 0, mark]);
}

/// Touching gigabytes of new pages can take minutes on a busy machine.
fn slow_job(ranks: usize) -> Job {
    Job::new([ranks]).env("AMPI_CHECKS", "false").time_limit(Duration::from_secs(600))
}

#[test]
fn a_short_message_fits_a_huge_receive() {
    on_ranks(2, |world| {
        let (other, mut room) = (1 - world.rank(), vec![0_u8; PAST_INT + 5]);
        assert_eq!(world.send_receive_into(&[7_u8; 3], other, &mut room, other)?.count(), 3);
        let mut request = world.immediate_receive(room, other)?;
        world.send(&[8_u8; 2], other)?;
        assert_eq!((request.wait()?.count(), &request.data()?[..4]), (2, &[8, 8, 7, 0][..]));
        Ok(())
    });
}

/// Gathers, scatters and exchanges blocks of `len` bytes at these starts.
fn move_blocks(world: &Communicator, starts: [usize; 3], len: usize) -> Outcome {
    let (blocks, own) = (Blocks::at(starts.map(|start| start..start + len)), vec![1 + world.rank() as u8; len]);
    let room = || blocks.over(vec![0_u8; blocks.extent()]);
    let holds = |all: &[u8], values: [u8; 3]| {
        starts.iter().zip(values).all(|(&at, value)| all[at..at + len] == vec![value; len])
    };

    let (_, gathered) = world.immediate_gather(own.clone(), room(), 1)?.into_data()?;
    assert!(world.rank() != 1 || holds(gathered.buffer(), [1, 2, 3]));
    let mut back = vec![0; len];
    world.scatter_into(&gathered, &mut back, 1)?;
    assert_eq!(back, own);

    let (mut all, mut transposed) = (room(), room());
    all.buffer_mut()[starts[world.rank()]..][..len].copy_from_slice(&own);
    world.all_gather_into(InPlace, &mut all)?;
    assert!(holds(all.buffer(), [1, 2, 3]));
    world.all_to_all_into(&all, &mut transposed)?;
    assert!(holds(transposed.buffer(), [own[0]; 3]));
    Ok(())
}

#[test]
fn blocks_may_lie_further_apart_than_an_int_reaches() {
    unchecked(|world| {
        move_blocks(world, [0, PAST_INT + 4000, 2 * PAST_INT + 800], 8)?;
        move_blocks(world, [PAST_INT + 77, 0, 1001], 7)
    });
}

#[test]
fn what_mpi_cannot_count_leaves_no_rank_waiting() {
    let gather = |world: &Communicator| {
        let blocks = Blocks::at([0..1, 1..2, 2 * PAST_INT + 1..2 * PAST_INT + 2]);
        world.gather_into(1_u8, &mut blocks.over(vec![0; blocks.extent()]), 0)
    };
    on_ranks(3, |world| {
        refused(gather(world), if world.rank() == 0 { TooLarge } else { Mismatch }, &["multiples of 3"]);
        world.set_hint("ampi_checks", "false")?;
        refused(world.all_reduce(vec![0_u8; PAST_INT], Sum).map(drop), TooLarge, &["2147483648 values", "in parts"]);
        let odd = Blocks::new([PAST_INT + 1, 1, 1]);
        refused(world.all_gather_into(InPlace, &mut odd.over(vec![0_u8; odd.extent()])), TooLarge, &["multiples of 2"]);
        Ok(world.barrier()?)
    });
    let output = Job::new([3]).env("AMPI_CHECKS", "false").expect_failure().run(|world| {
        drop(gather(world));
        Ok(world.barrier()?)
    });
    assert!(output.contains("rank 0: `gather_into`") && output.contains("so the job ends"), "{output}");
}

#[test]
#[ignore = "it fills 2 GB"]
fn a_message_of_mixed_fields_past_two_gigabytes() {
    #[derive(Clone, Copy, Debug, PartialEq, ampi::Element)]
    #[repr(C)]
    struct Particle {
        mass: f64,
        id: u64,
    }
    const COUNT: usize = 140_000_000;
    slow_job(2).run(|world| {
        let last = Particle { mass: 0.5, id: 7 };
        if world.rank() == 0 {
            return Ok(world.send(&[last].repeat(COUNT), 1)?);
        }
        let (particles, status) = world.receive_vec::<Particle>(0)?;
        assert_eq!((status.count(), particles[0], particles[COUNT - 1]), (COUNT, last, last));
        Ok(())
    });
}

#[test]
#[ignore = "it fills 3 GB"]
fn gathers_past_two_gigabytes() {
    const BLOCK: usize = 1_100_000_000;
    slow_job(3).run(|world| {
        let (rank, mark) = (world.rank(), 1 + world.rank() as u8);
        let mut all = vec![0; if rank == 0 { 3 * BLOCK } else { 0 }];
        world.gather_into(marked(BLOCK, mark), &mut all, 0)?;
        all.chunks(BLOCK).zip(1..).for_each(|(block, mark)| assert_marked(block, mark));

        let blocks = Blocks::new([BLOCK + 1, BLOCK + 2, 9]);
        let own = marked(blocks.ranges()[rank].len(), 10 + mark);
        let (_, all) = world.immediate_gather(own, blocks.over(all), 0)?.into_data()?;
        if rank == 0 {
            blocks
                .ranges()
                .iter()
                .zip(11..)
                .for_each(|(block, mark)| assert_marked(&all.buffer()[block.clone()], mark));
        }
        Ok(())
    });
}

#[test]
#[ignore = "it fills 2 GB"]
fn a_broadcast_and_a_content_past_two_gigabytes() {
    slow_job(2).run(|world| {
        let mut rows = vec![marked(PAST_INT + 8, 1 + world.rank() as u8)];
        world.broadcast(&mut rows[0], 1)?;
        assert_marked(&rows[0], 2);
        if world.rank() == 1 {
            return Ok(world.send_content(&vec![marked(PAST_INT + 8, 3)], 0)?);
        }
        world.receive_content(&mut rows, 1)?;
        assert_marked(&rows[0], 3);
        Ok(())
    });
}
