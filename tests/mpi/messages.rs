//! Plain data, statuses, probes and the reduction ops that the cases do not reach.

use ampi::mpi::traits::{Communicator as _, Destination as _, Source as _};
use ampi::testing::on_ranks;
use ampi::{BitAnd, BitOr, BitXor, Located, LogicalAnd, LogicalOr, LogicalXor, Max, MaxLoc, Min, MinLoc, Product};
use ampi::{Real, SendMode, Source, Status, Sum, To};

use crate::ring;

#[test]
fn plain_data_of_each_type_arrives_with_its_status() {
    on_ranks(3, |world| {
        let ((left, right), rank) = (ring(world), world.rank());
        let mut room = [(0_i16, 0.0_f32, false); 3];
        let status = world.send_receive_into(
            &[(-(rank as i16), 0.5_f32, true); 2],
            (right, 4),
            &mut room,
            Source::ANY.any_tag(),
        )?;
        assert_eq!(status, Status::new(left, 4, 2));
        assert_eq!(room, [(-(left as i16), 0.5, true), (-(left as i16), 0.5, true), (0, 0.0, false)]);
        assert_eq!(world.all_gather(&(rank == 1))?, [false, true, false]);
        assert_eq!(world.all_reduce(Vec::<u8>::new(), Sum)?, [0_u8; 0]);
        assert_eq!(world.immediate_receive([1.0], Source::NOBODY)?.wait()?, Status::default());
        Ok(())
    });
}

#[test]
fn rsmpi_and_ampi_exchange_plain_data() {
    on_ranks(2, |world| {
        if world.rank() == 0 {
            world.send(&[1.5, 2.5], 1)?;
            assert_eq!(world.receive::<i32>(1)?.0, 7);
            return Ok(());
        }
        Ok(world.with_rsmpi(|world| {
            assert_eq!(world.process_at_rank(0).receive_vec::<f64>().0, [1.5, 2.5]);
            world.process_at_rank(0).send(&7_i32);
        })?)
    });
}

#[test]
fn probes_count_elements_and_a_dropped_message_gives_its_sender_zero() {
    on_ranks(3, |world| {
        let (left, right) = ring(world);
        let recording = world.record()?;
        let x = recording.input(&[2.0; 3]);
        assert!(world.immediate_probe::<Real>(Source::ANY)?.is_none());
        world.barrier()?;
        (1..=3).try_for_each(|count| world.send(&x[..count], To::rank(right).mode(SendMode::Buffered)))?;
        assert_eq!(world.probe::<Real>(left)?, Status::new(left, 0, 1));
        assert_eq!(world.immediate_probe::<Real>(left)?.map(|status| status.count()), Some(1));
        let first = world.immediate_matched_probe::<Real>(left)?.unwrap();
        drop(world.matched_probe::<Real>(left)?);
        let all = [world.receive_vec::<Real>(left)?.0, first.receive_vec()?.0].concat();
        assert_eq!(recording.gradient_of_sum(all.iter().sum())?.of(&x)?, [2.0, 1.0, 1.0]);
        Ok(())
    });
}

#[test]
fn ops_on_plain_data() {
    on_ranks(3, |world| {
        let (bits, flag) = ([0b110_u8, 0b011, 0b111][world.rank()], world.rank() > 0);
        let of_bits =
            [world.all_reduce(bits, BitAnd)?, world.all_reduce(bits, BitOr)?, world.all_reduce(bits, BitXor)?];
        assert_eq!(of_bits, [0b010, 0b111, 0b010]);
        let of_flags = [
            world.all_reduce(flag, LogicalAnd)?,
            world.all_reduce(flag, LogicalOr)?,
            world.all_reduce(flag, LogicalXor)?,
        ];
        assert_eq!(of_flags, [false, true, false]);
        let own = world.rank() as i64 - 3;
        assert_eq!(
            [world.all_reduce(own, Min)?, world.all_reduce(own, Max)?, world.all_reduce(own, Product)?],
            [-3, -1, -6]
        );
        assert_eq!(world.scan(0.5_f32, Sum)?, [0.5, 1.0, 1.5][world.rank()]);
        let large = [1, u64::MAX, 2][world.rank()];
        assert_eq!([world.all_reduce(large, Min)?, world.all_reduce(large, Max)?], [1, u64::MAX]);
        assert_eq!(world.all_reduce(vec![[1, 200, 2_u8][world.rank()]; 100], Max)?, [200; 100]);
        assert_eq!(world.all_reduce(vec![200_u8; 100], Sum)?, [88; 100]);
        Ok(())
    });
}

#[test]
fn the_reported_location_gets_the_derivative_of_a_tie() {
    on_ranks(3, |world| {
        let recording = world.record()?;
        let value = recording.input(&[5.0, 5.0, 1.0][world.rank()]);
        let own = Located { value, location: (100 - world.rank(), 7_u8) };
        let (high, low) = (world.all_reduce(own, MaxLoc)?, world.all_reduce(own, MinLoc)?);
        assert_eq!((high.location.0, low.location.0), (99, 98));
        assert_eq!(recording.gradient(high.value * 2.0 + low.value)?.of(&value)?, [0.0, 2.0, 1.0][world.rank()]);
        Ok(())
    });
}

#[test]
fn calls_that_size_their_results_carry_derivatives() {
    on_ranks(3, |world| {
        let (recording, rank) = (world.record()?, world.rank());
        let x = recording.input(&vec![1.0; rank + 1]);
        let gathered = world.gather_varcount(&x, 1)?.unwrap_or_default();
        let back = world.scatter_varcount(&gathered, 1)?;
        let all = [back, world.all_gather_varcount(&x)?.concat(), world.all_to_all(&[x[0]; 3])?].concat();
        let first = world.gather(&x[0], 2)?.unwrap_or_default();
        let gradient = recording.gradient_of_sum(all.iter().chain(&first).sum())?.of(&x)?;
        assert_eq!(gradient, [8.0, 4.0, 4.0][..=rank]);
        Ok(())
    });
}

#[test]
fn the_derivative_follows_the_value_where_a_commutative_op_meets_a_tie() {
    struct ByKey;

    impl ampi::Op<[Real; 2]> for ByKey {
        const COMMUTATIVE: bool = true;

        fn combine(left: [Real; 2], right: [Real; 2]) -> [Real; 2] {
            if right[0] > left[0] { right } else { left }
        }
    }

    on_ranks(5, |world| {
        for (count, root) in [(1, 0), (1, 3), (5000, 2)] {
            let recording = world.record()?;
            let payload = recording.input(&(world.rank() as f64));
            let result = world.reduce(vec![[Real::ZERO, payload]; count], ByKey, root)?;
            let share = result.map_or(Real::ZERO, |result| result[count - 1][1]);
            let winner = world.all_reduce(ampi::values(&share), ampi::Sum)?;
            assert_eq!(recording.gradient_of_sum(share)?.of(&payload)?, f64::from(winner == world.rank() as f64));
        }
        Ok(())
    });
}

#[test]
fn plain_data_that_starts_like_a_stamp_arrives() {
    ampi::testing::on_ranks(3, |world| {
        let (left, right) = crate::ring(world);
        for len in [1, 6, 7, 100] {
            let sent = Vec::from_iter((0..len).map(|at| [0x7ff4_616d_7069_0001_u64, 1, 0][at.min(2)]));
            let mut arrived = vec![9; len];
            world.send_receive_into(&sent, right, &mut arrived, left)?;
            assert_eq!(arrived, sent);
        }
        Ok(())
    });
}

#[test]
fn a_job_with_ops_and_datatypes_of_its_own_ends_in_silence() {
    let output = ampi::testing::Job::new([2]).run(|world| {
        assert_eq!(world.all_reduce(world.rank(), ampi::Max)?, 1);
        assert_eq!(world.all_reduce(ampi::Dual::variable(3.0), ampi::Product)?.value(), 9.0);
        Ok(())
    });
    assert_eq!(output.trim(), "");
}

/// The example of `src/wire/README.md`.
#[test]
fn a_message_of_reals_is_a_stamp_and_their_values() {
    use ampi::mpi::traits::{Communicator as _, Source as _};
    ampi::testing::on_ranks(2, |world| {
        let recording = world.record()?;
        if world.rank() == 1 {
            return Ok(world.send(&recording.input(&[1.5, 2.0]), 0)?);
        }
        let (words, _) = world.with_rsmpi(|world| world.process_at_rank(1).receive_vec::<f64>())?;
        assert_eq!([0, 1, 4, 5].map(|at| words[at].to_bits()), [0x7ff4_616d_7069_0001, 1, 0x1_0000_0001, 1]);
        assert_eq!(words[7..], [1.5, 2.0]);
        Ok(())
    });
}
