//! Windows under locks.

use ampi::testing::Job;
use ampi::{
    BitOr, Dual, ErrorKind, Located, Lock, LogicalXor, Max, MaxLoc, Min, Op, Product, Real, Replace, Scalar, Sum, pause,
};

use super::{inputs, on_three};
use crate::{refused, ring};

#[test]
fn update_under_an_exclusive_lock() {
    Job::new([1, 3, 4]).run(|world| {
        let ([own, ..], recording) = (inputs(world), world.record()?);
        let x = recording.input(&own);
        let mut window = world.window(vec![Real::passive(1.0); if world.rank() == 0 { 3 } else { 0 }])?;
        window.with_locks(|targets| {
            (0..3).try_for_each(|_| {
                let (target, mut value) = (targets.lock(0, Lock::Exclusive)?, [Real::ZERO]);
                target.get(&mut value, 2)?;
                target.put(&[value[0] * x], 2)
            })
        })?;
        let product: f64 = (0..world.size()).map(|rank| (rank as f64 + 2.0).powi(3)).product();
        assert_eq!(recording.gradient_of_sum(window.data().iter().sum())?.of(&x)?, 3.0 * product / own);
        Ok(())
    });
}

/// a + b + ab, which commutes.
struct Compound;

impl<T: Scalar> Op<T> for Compound {
    const COMMUTATIVE: bool = true;

    fn combine(a: T, b: T) -> T {
        a + b + a * b
    }
}

#[test]
fn accumulates_by_every_op_are_atomic_under_shared_locks() {
    on_three(|world| {
        let ([own, ..], recording, rank) = (inputs(world), world.record()?, world.rank());
        let x = recording.input(&own);
        let mut window = world.window([0.0, 1.0, 9.0, 0.0, 0.0].map(Real::passive).to_vec())?;
        window.with_locks(|targets| {
            let all = (0..3).map(|rank| targets.lock(rank, Lock::Shared)).collect::<ampi::Result<Vec<_>>>()?;
            for target in &all {
                (0..200).try_for_each(|_| target.accumulate(&[x], 0, Sum))?;
                target.accumulate(&[x], 1, Product)?;
                target.accumulate(&[x], 2, Min)?;
                target.accumulate(&[x], 3, Max)?;
                target.accumulate(&[x], 4, Compound)?;
            }
            Ok(())
        })?;
        assert_eq!(ampi::values(window.data()), [1800.0, 24.0, 2.0, 4.0, 59.0]);
        let gradient = recording.gradients(window.data())?;
        let expected = [200.0, 24.0 / own, f64::from(rank == 0), f64::from(rank == 2), 60.0 / (own + 1.0)];
        assert_eq!([0, 1, 2, 3, 4].map(|direction| gradient.of_direction(direction, &x).unwrap()), expected);

        let mut best = world.window(vec![Located { value: Real::ZERO, location: 0_usize }])?;
        best.with_locks(|targets| {
            targets.lock(1, Lock::Shared)?.accumulate(&[Located { value: x, location: rank }], 0, MaxLoc)
        })?;
        assert_eq!(recording.gradient_of_sum(best.data()[0].value)?.of(&x)?, f64::from(rank == 2));

        let (mut bits, mut parity, mut duals) =
            (world.window(vec![0_u8])?, world.window(vec![false])?, world.window(vec![Dual::passive(1.0)])?);
        bits.with_locks(|targets| targets.lock(0, Lock::Shared)?.accumulate(&[1 << rank], 0, BitOr))?;
        parity.with_locks(|targets| targets.lock(0, Lock::Shared)?.accumulate(&[true], 0, LogicalXor))?;
        duals.with_locks(|targets| targets.lock(0, Lock::Shared)?.accumulate(&[Dual::variable(own)], 0, Product))?;
        assert!(rank > 0 || (bits.data()[0], parity.data()[0], duals.data()[0].tangent()) == (7, true, 26.0));
        Ok(())
    });
}

#[test]
fn fetch_and_op_deals_out_work_and_swaps() {
    on_three(|world| {
        let ([own, ..], recording) = (inputs(world), world.record()?);
        let (x, scale) = (recording.input(&own), recording.replicated_input(&1.0));
        let mut share = Real::ZERO;
        world.window(vec![0_u32])?.with_locks(|targets| {
            let counter = targets.lock(0, Lock::Shared)?;
            while let task @ 0..300 = counter.fetch_and_op(1, 0, Sum)? {
                share += scale * f64::from(task);
            }
            Ok(())
        })?;
        // Each value is in the window at the end, or was fetched by one rank.
        let mut slot = world.window(vec![Real::ZERO])?;
        let fetched = slot.with_locks(|targets| targets.lock(2, Lock::Shared)?.fetch_and_op(x * x, 0, Replace))?;
        assert_eq!(
            recording.gradient_of_sum(share + fetched + slot.data()[0])?.of(&(scale, x))?,
            (44_850.0, 2.0 * own)
        );
        Ok(())
    });
}

#[test]
fn paused_rank_gives_and_gets_constants_but_keeps_the_others_derivatives() {
    on_three(|world| {
        let ([own, ..], recording) = (inputs(world), world.record()?);
        let x = recording.input(&own);
        let (mut window, mut got) = (world.window(vec![x, x, x])?, [Real::ZERO]);
        window.with_locks(|targets| {
            let (_paused, target) = (pause(), targets.lock(ring(world).1, Lock::Exclusive)?);
            target.get(&mut got, 0)?;
            target.put(&[x], 1)?;
            target.accumulate(&[x], 2, Sum)
        })?;
        let &[untouched, replaced, added] = window.data() else { unreachable!() };
        let share = got[0] + untouched * 10.0 + replaced * 100.0 + added * 1000.0;
        assert_eq!(recording.gradient_of_sum(share)?.of(&x)?, 1010.0);
        Ok(())
    });
}

#[test]
fn misuse_of_locks_is_refused_and_leaves_no_rank_waiting() {
    on_three(|world| {
        let mut window = world.window(vec![1.0; 2])?;
        let result = window.with_locks(|targets| {
            refused(targets.lock(3, Lock::Shared), ErrorKind::InvalidArgument, &["the ranks are 0 to 2"]);
            let target = targets.lock(0, Lock::Shared)?;
            refused(targets.lock(0, Lock::Shared), ErrorKind::InvalidState, &["holds a lock on rank 0 already"]);
            target.accumulate(&[1.0], 1, Sum)?;
            target.accumulate(&[1.0; 2], world.rank().min(1), Sum)
        });
        match world.rank() {
            0 => assert_eq!((result.is_ok(), window.data()), (true, &[2.0, 5.0][..])),
            _ => {
                drop(refused(result, ErrorKind::InvalidArgument, &["elements 1..3 do not lie in rank 0's window of 2"]))
            }
        }
        Ok(())
    });
}
