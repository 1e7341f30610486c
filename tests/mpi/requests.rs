//! User-defined, polled and partitioned requests.

use ampi::ErrorKind::{InvalidArgument, InvalidState, Other, TypeMismatch};
use ampi::testing::on_ranks;
use ampi::{Communicator, Composite, Element, Error, Pending, Real, Request, Result, SendMode, Source, Status, To};

use crate::{Outcome, refused, ring};

/// Receives a value from the left, and sends its square back.
struct Echo {
    world: Communicator,
    requests: Vec<Request<Real>>,
    /// The indices that the steps were told of.
    told: Vec<usize>,
    was_cancelled: bool,
}

fn echo(world: &Communicator) -> Echo {
    Echo { world: world.clone(), requests: Vec::new(), told: Vec::new(), was_cancelled: false }
}

impl Composite for Echo {
    fn start(&mut self) -> Result<()> {
        self.requests = vec![self.world.immediate_receive(Real::ZERO, ring(&self.world).0)?];
        Ok(())
    }

    fn requests(&mut self) -> Vec<&mut dyn Pending> {
        self.requests.iter_mut().map(|request| request as _).collect()
    }

    fn step(&mut self, finished: &[(usize, Status)]) -> Result<Option<Status>> {
        self.told.push(finished[0].0);
        let x = *self.requests[0].data()?;
        match finished[0].0 {
            0 if x < 0.0 => return Err(Error::other("it is negative")),
            0 => self.requests.push(self.world.immediate_send(x * x, (ring(&self.world).0, 1))?),
            _ => return Ok(Some(Status::new(42, 0, 1))),
        }
        Ok(None)
    }

    fn cancel(&mut self) -> Result<()> {
        self.was_cancelled = true;
        Ok(())
    }
}

#[test]
fn a_composite_advances_in_other_calls_and_completes_in_every_wait() {
    type List<'a> = [&'a mut dyn Pending; 2];
    let forms: [fn(&mut List) -> Result<()>; 6] = [
        |list| ampi::wait_all(list),
        |list| ampi::wait_any(list).map(drop),
        |list| ampi::wait_some(list).map(drop),
        |list| ampi::test_all(list).map(drop),
        |list| ampi::test_any(list).map(drop),
        |list| ampi::test_some(list).map(drop),
    ];
    on_ranks(3, |world| {
        let (recording, right) = (world.record()?, ring(world).1);
        let (x, mut request, mut sum) = (recording.input(&3.0), world.persistent_composite(echo(world))?, Real::ZERO);
        for complete in forms {
            request.start()?;
            world.send(&x, To::rank(right).mode(SendMode::Synchronous))?;
            // The answer comes only if the neighbour's echo goes on inside its own blocking calls.
            sum += world.receive::<Real>((right, 1))?.0;
            let mut barrier = world.immediate_barrier()?;
            while request.is_open() || barrier.is_open() {
                complete(&mut [&mut request, &mut barrier])?;
            }
            assert_eq!(request.status().source(), Some(42));
        }
        assert_eq!(request.data()?.told, [0, 1].repeat(6));
        assert_eq!(recording.gradient_of_sum(sum)?.of(&x)?, 36.0);
        Ok(())
    });
}

#[test]
fn a_pause_around_another_wait_does_not_cut_a_composite() {
    on_ranks(3, |world| {
        let (recording, (left, right)) = (world.record()?, ring(world));
        let x = recording.input(&3.0);
        let (mut request, answer) = (world.immediate_composite(echo(world))?, world.immediate_receive(x, (right, 1))?);
        let _question = world.immediate_send(x, right)?.wait()?;
        let paused = ampi::pause();
        world.send_receive_replace(&mut 0, (right, 5), (left, 5))?;
        request.wait()?;
        drop(paused);
        assert_eq!(recording.gradient_of_sum(answer.into_data()?)?.of(&x)?, 6.0);
        Ok(())
    });
}

#[test]
fn a_composite_is_cancelled_dropped_or_fails() {
    on_ranks(3, |world| {
        let recording = world.record()?;
        let mut request = world.immediate_composite(echo(world))?;
        refused(recording.sweep(), InvalidState, &["still open"]);
        request.cancel()?;
        assert!(request.wait()?.is_cancelled() && request.data()?.was_cancelled);
        drop(world.immediate_composite(echo(world))?);
        recording.sweep()?;

        let mut request = world.immediate_composite(echo(world))?;
        world.send(&Real::passive(-1.0), ring(world).1)?;
        refused(request.wait(), Other, &["`immediate_composite`", "it is negative"]);
        assert_eq!(request.data()?.told, [0]);
        Ok(())
    });
}

#[test]
fn a_polled_request_mixes_with_others() {
    on_ranks(1, |world| {
        let mut polls = 0;
        let mut counting = world.immediate_poll(move || Ok((polls += 1, (polls == 100).then_some(polls)).1))?;
        let mut never = world.immediate_poll(|| Ok(None::<u8>))?;
        let mut receive = world.immediate_receive(0, 0)?;
        let first = ampi::wait_any(&mut [&mut never as &mut dyn Pending, &mut receive, &mut counting])?;
        assert_eq!((first.map(|(index, _)| index), counting.into_data()?), (Some(2), Some(100)));
        never.cancel()?;
        assert!(never.wait()?.is_cancelled());
        Ok(())
    });
}

#[test]
fn partitions_match_by_set_up_and_start_whatever_their_order() {
    on_ranks(3, |world| {
        let (left, right) = ring(world);
        let zeros = || vec![Real::ZERO; 6];
        let mut sends = [world.partitioned_send(zeros(), 2, right)?, world.partitioned_send(zeros(), 6, right)?];
        let mut receives = [world.partitioned_receive(zeros(), 3, left)?, world.partitioned_receive(zeros(), 1, left)?];
        let recording = world.record()?;
        let x = recording.input(&[1.0; 4]);
        // Both starts of both requests have left before any receive begins.
        for start in 0..2 {
            for (request, partitions) in [(1, 6), (0, 2)] {
                sends[request].start()?;
                for part in (0..partitions).rev() {
                    sends[request].partition_mut(part)?.fill(x[2 * request + start] * (part + 1) as f64);
                    sends[request].ready(part)?;
                }
            }
            ampi::wait_all(&mut sends)?;
        }
        world.barrier()?;
        let mut share = Real::ZERO;
        for weight in [1.0, 10.0] {
            ampi::start_all(&mut receives)?;
            while !receives[0].arrived(1)? {}
            assert_eq!(ampi::values(receives[0].partition(1)?), [1.0, 2.0]);
            while ampi::wait_any(&mut receives)?.is_some() {}
            share += receives[0].partition(1)?.iter().chain(receives[1].partition(0)?).sum::<Real>() * weight;
        }
        assert_eq!(recording.gradient_of_sum(share)?.of(&x)?, [3.0, 30.0, 21.0, 210.0]);
        Ok(())
    });
}

#[test]
fn plain_partitions_arrive_in_every_start_while_their_receiver_is_in_a_barrier() {
    /// The compiler puts the `f64` first, so this has to be unpacked.
    #[derive(Clone, Copy, ampi::Element)]
    struct Reordered(u32, f64, u32);
    #[derive(Clone, Copy, ampi::Element)]
    #[repr(C)]
    struct InOrder(f64, u32, u32);
    #[derive(Clone, Copy, ampi::Element)]
    #[repr(C, align(32))]
    struct Padded(f64, u32, u32);

    fn rounds<S: Element, R: Element>(
        world: &Communicator,
        make: fn(f64) -> S,
        read: fn(R) -> f64,
        blank: R,
    ) -> Outcome {
        const COUNT: usize = 6000;
        let (left, right) = ring(world);
        let mut send = world.partitioned_send(vec![make(0.0); COUNT], 3, right)?;
        let mut receive = world.partitioned_receive(vec![blank; COUNT], 2, left)?;
        for round in 0..4 {
            let value = |rank: usize, index: usize| (index + COUNT * (rank + 3 * round)) as f64;
            send.start().and(receive.start())?;
            for part in [2, 1, 0] {
                let indices = part * COUNT / 3..;
                send.partition_mut(part)?
                    .iter_mut()
                    .zip(indices)
                    .for_each(|(it, k)| *it = make(value(world.rank(), k)));
                send.ready(part)?;
                while part == 1 && !receive.arrived(1)? {}
                assert!(part != 1 || !receive.arrived(0)?);
                world.barrier()?;
            }
            if world.rank() == 0 {
                send.wait()?;
            }
            world.barrier()?;
            ampi::wait_all(&mut [&mut send as &mut dyn ampi::Pending, &mut receive])?;
            let arrived = receive.partition(0)?.iter().chain(receive.partition(1)?).map(|&it| read(it));
            assert!(arrived.eq((0..COUNT).map(|index| value(left, index))));
        }
        // A send that is dropped still arrives, and a receive that is dropped is taken back.
        send.start().and(receive.start()).and(send.ready(1)).and(send.ready(2))?;
        drop(send);
        while !receive.arrived(1)? {}
        Ok(world.barrier()?)
    }

    on_ranks(3, |world| {
        rounds(world, |x| x, |x| x, 0.0)?;
        rounds(world, |x| InOrder(x, 1, 2), |it: Padded| it.0 + f64::from(it.2 - 2 * it.1), Padded(0.0, 0, 0))?;
        rounds(world, |x| Reordered(1, x, 2), |it: Reordered| it.1, Reordered(0, 0.0, 0))
    });
}

#[test]
fn misused_partitions_are_refused() {
    on_ranks(1, |world| {
        refused(world.partitioned_send(vec![0.0; 5], 2, 0), InvalidArgument, &["5 elements are not 2"]);
        refused(world.partitioned_receive(vec![0.0; 4], 2, Source::ANY), InvalidArgument, &["no wildcards"]);
        let (mut send, mut receive) =
            (world.partitioned_send(vec![0.0; 4], 2, 0)?, world.partitioned_receive(vec![0.0; 6], 2, 0)?);
        refused(send.ready(0), InvalidState, &["not been started"]);
        send.start().and(receive.start()).and(send.ready(0))?;
        refused(send.ready(0), InvalidState, &["ready already"]);
        refused(send.partition_mut(2), InvalidArgument, &["there are 2"]);
        refused(send.wait(), InvalidState, &["partition 1 is not ready"]);
        refused(receive.partition(0), InvalidState, &["has not arrived"]);
        refused(receive.wait(), TypeMismatch, &["32 bytes in all", "48"]);
        refused(receive.start(), InvalidState, &["has failed"]);
        Ok(())
    });
}

#[test]
fn a_dropped_collective_still_completes_and_is_differentiated() {
    on_ranks(3, |world| {
        let recording = world.record()?;
        let x = recording.input(&2.0);
        let requests = (world.immediate_all_reduce(x, x, ampi::Product)?, world.immediate_all_to_all([x; 3], [x; 3])?);
        let share = match world.rank() {
            1 => (drop(requests), Real::ZERO).1,
            _ => requests.0.into_data()?.1 + requests.1.into_data()?.1.iter().sum::<Real>(),
        };
        assert_eq!(recording.gradient_of_sum(share)?.of(&x)?, 2.0 * 4.0 + 2.0);
        Ok(())
    });
}
