//! What communication costs, counted and not timed: MPI calls, copies, allocations and tape.

mod counts;
mod observe;

use ampi::testing::Job;
use ampi::{Communicator, Dimension, Layout, Product, Real, Result, Scalar, Sum};
use observe::{calls, heap};

fn on_ranks(ranks: usize, body: impl FnOnce(&Communicator) -> Result<(), Box<dyn std::error::Error>>) {
    Job::new([ranks]).env("AMPI_CHECKS", "false").run(body);
}

/// Passes the first buffer to the next rank, and gives back what arrived in the second.
fn shift<T: Scalar>(world: &Communicator, [sent, room]: [Vec<T>; 2]) -> Result<[Vec<T>; 2]> {
    let (rank, size) = (world.rank(), world.size());
    let mut requests =
        [world.immediate_receive(room, (rank + size - 1) % size)?, world.immediate_send(sent, (rank + 1) % size)?];
    ampi::wait_all(&mut requests)?;
    let [received, sent] = requests;
    Ok([received.into_data()?, sent.into_data()?])
}

#[test]
fn plain_data_makes_the_calls_of_raw_code_with_no_copy_and_no_allocation() {
    on_ranks(2, |world| {
        let round = |buffers| {
            let [mut received, sent] = shift(world, buffers)?;
            if world.rank() == 0 {
                world.send(&sent, 1)?
            } else {
                world.receive_into(&mut received, 0).map(|_| ())?
            }
            world.broadcast(&mut received, 0)?;
            world.all_reduce_into(&sent, &mut received, Sum).map(|()| [sent, received])
        };
        let buffers = round([vec![1.0; 1000], vec![0.0; 1000]])?;
        let [sent, room] = buffers.each_ref().map(|buffer| buffer.as_ptr().addr());
        let (buffers, made) = calls(|| round(buffers));
        let blocking = [("MPI_Send", sent, 8000), ("MPI_Recv", room, 8000)][world.rank()];
        let nonblocking =
            [("MPI_Irecv", room, 8000), ("MPI_Isend", sent, 8000), ("MPI_Wait", 0, 0), ("MPI_Wait", 0, 0)];
        let others = [blocking, ("MPI_Bcast", room, 8000), ("MPI_Allreduce", sent, 8000)];
        assert_eq!(made, [&nonblocking[..], &others].concat());
        let (buffers, allocations, _) = heap(|| round(buffers?));
        assert_eq!((buffers?[1][0], allocations), (2.0, 0));
        Ok(())
    });
}

#[test]
fn plain_data_in_a_window_is_not_copied() {
    on_ranks(2, |world| {
        let (mut window, sent) = (world.window(vec![0.0; 1000])?, vec![1.0; 1000]);
        let (done, made) = calls(|| window.epoch(|epoch| epoch.put(&sent, 1 - world.rank(), 0)));
        assert!(made.contains(&("MPI_Isend", sent.as_ptr().addr(), 8000)));
        assert!(made.contains(&("MPI_Recv", window.data().as_ptr().addr(), 8000)));
        Ok(done?)
    });
}

#[test]
fn plain_partitions_are_not_copied_after_the_first_start() {
    on_ranks(2, |world| {
        let (sent, room, other) = (vec![1.0; 1000], vec![0.0; 1000], 1 - world.rank());
        let (from, to) = (sent.as_ptr().addr(), room.as_ptr().addr());
        let (mut send, mut receive) =
            (world.partitioned_send(sent, 2, other)?, world.partitioned_receive(room, 5, other)?);
        let mut round = || {
            receive.start().and(send.start()).and(send.ready(1)).and(send.ready(0))?;
            send.wait().and(receive.wait())
        };
        round()?;
        let (done, mut made) = calls(&mut round);
        made.retain(|call| call.0 != "MPI_Test");
        let halves = [("MPI_Irecv", to), ("MPI_Irecv", to + 4000), ("MPI_Isend", from + 4000), ("MPI_Isend", from)];
        assert_eq!(made, halves.map(|(name, address)| (name, address, 4000)));
        let (again, allocations, _) = heap(round);
        assert_eq!((done?.count(), again?.count(), allocations), (1000, 1000, 0));
        Ok(())
    });
}

#[test]
fn distinct_neighbours_exchange_by_the_call_of_raw_code() {
    on_ranks(3, |world| {
        let (ring, sent) = (world.cartesian(&[Dimension::periodic(3)])?.unwrap(), [1.0; 1000]);
        let (done, made) = calls(|| ring.neighbor_all_to_all_into(&sent[..], &mut [0.0; 1000]));
        assert_eq!(made, [("MPI_Neighbor_alltoall", sent.as_ptr().addr(), 4000)]);
        Ok(done?)
    });
}

#[test]
fn once_warm_an_active_message_allocates_nothing() {
    on_ranks(3, |world| {
        let allocations = |messages| {
            let (swept, allocations, _) = heap(|| {
                let recording = world.record()?;
                let mut buffers = [recording.input(&vec![1.0; 50]), vec![Real::ZERO; 50]];
                for _ in 0..messages {
                    let [mut received, sent] = shift(world, buffers)?;
                    world.all_reduce_into(&sent, &mut received, Sum)?;
                    buffers = [received, sent];
                }
                recording.gradient_of_sum(buffers[0][0]).map(drop)
            });
            swept.map(|()| allocations)
        };
        (0..3).try_for_each(|_| allocations(500).map(drop))?;
        // A few lists of the whole recording still double.
        let (few, many) = (allocations(50)?, allocations(500)?);
        assert!(many <= few + 30, "{few} allocations for 100 messages, and {many} for 1000");
        Ok(())
    });
}

#[test]
fn identifiers_at_a_constant_stride_take_constant_tape() {
    on_ranks(1, |world| {
        let recording = world.record()?;
        let x = recording.input(&vec![1.0; 300_000]);
        let taped = |count| {
            let before = recording.statistics().bytes;
            let _send = world.immediate_send(Layout::strided(count, 1, 3).pack(&x)?, 0)?;
            let taped = recording.statistics().bytes - before;
            world.receive_vec::<Real>(0).map(|_| taped)
        };
        assert!(taped(3)? == taped(100_000)? && taped(3)? < 200);
        Ok(())
    });
}

#[test]
fn record_and_sweep_in_a_loop() {
    on_ranks(3, |world| {
        let round = |_| {
            let recording = world.record()?;
            let x = recording.input(&2.0);
            let [received, _] = shift(world, [vec![x], vec![x]])?;
            assert_eq!(recording.gradient(world.all_reduce(received[0], Product)?)?.of(&x)?, 4.0);
            Result::<()>::Ok(())
        };
        (0..100).try_for_each(round)?;
        // MPICH would run out of communicators after 2,046.
        let (done, _, kept) = heap(|| (100..5000).try_for_each(round));
        assert!(kept < 16_000, "{kept} bytes more are held");
        Ok(done?)
    });
}

#[test]
fn the_sweep_grows_with_the_ranks_as_the_forward_call_does() {
    on_ranks(16, |world| {
        let four = world.split(world.rank() / 4, 0)?.unwrap();
        for (name, is_linear, pattern) in counts::PATTERNS {
            let (small, large) = (counts::count(&four, pattern)?, counts::count(world, pattern)?);
            // From 4 to 16 ranks, log P doubles, and P - 1 grows fivefold.
            let growth = if is_linear { 5.0 } else { 2.4 };
            assert!((0..3).all(|k| large[k] as f64 <= growth * small[k] as f64), "{name}: {small:?}, then {large:?}");
        }
        Ok(())
    });
}

#[test]
fn released_memory_includes_the_buffers_of_messages() {
    on_ranks(2, |world| {
        shift(world, [vec![Real::ZERO; 100_000], vec![Real::ZERO; 100_000]])?;
        let ((), _, kept) = heap(ampi::release_memory);
        assert!(kept <= -2 * 800_000, "{kept} bytes");
        Ok(())
    });
}

#[test]
fn a_late_rank_is_not_sent_a_message_for_each_unswept_recording() {
    on_ranks(2, |world| {
        let folder = tempfile::tempdir()?;
        let mut path = Some(folder.path().to_str().unwrap().to_owned());
        world.broadcast_structure(&mut path, 0)?;
        let signal = std::path::PathBuf::from(path.unwrap()).join("go");
        while world.rank() == 0 && !signal.exists() {
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
        let (recorded, made) = calls(|| (0..20_000).try_for_each(|_| world.record().map(drop)));
        recorded?;
        if world.rank() == 1 {
            // MPI's own buffers take the first ones. It retries any further send in each of its calls.
            let sends = made.iter().filter(|(name, ..)| *name == "MPI_Isend").count();
            assert!(sends < 2000, "{sends}");
            std::fs::write(&signal, "")?;
        }
        Ok(world.barrier()?)
    });
}

#[test]
fn the_sweep_of_a_halo_of_bytes_talks_only_to_neighbours_and_the_agreements_partners() {
    on_ranks(64, |world| {
        let (recording, neighbours) = (world.record()?, [63, 1].map(|step| (world.rank() + step) % 64));
        let x = recording.input(&[1.0; 100]);
        let (swept, partners) = observe::destinations(|| recording.gradient_of_sum(x[0]));
        swept?;
        // Each of the two agreements has six rounds.
        assert_eq!(partners.len(), 12);

        let mut share = Real::ZERO;
        for [to, from] in [neighbours, [neighbours[1], neighbours[0]]] {
            let mut halo = x;
            world.send_receive_replace(bytemuck::cast_slice_mut::<_, u8>(&mut halo), to, from)?;
            share += halo.into_iter().sum::<Real>();
        }
        // A request, an answer and a batch go to each neighbour. Another sweep needs only the batches.
        for sends in [12 + 6 + 6, 12 + 2] {
            let (gradient, ranks) = observe::destinations(|| recording.gradient_of_sum(share));
            assert_eq!(gradient?.of(&x)?, [2.0; 100]);
            assert!(ranks.iter().all(|rank| neighbours.contains(rank) || partners.contains(rank)), "{ranks:?}");
            assert_eq!(ranks.len(), sends);
        }
        Ok(())
    });
}
