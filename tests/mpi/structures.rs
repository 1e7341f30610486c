//! Data of varying size.

use std::collections::{BTreeMap, HashMap};

use ampi::ErrorKind::{Mismatch, TooLarge, TypeMismatch};
use ampi::testing::{Job, on_ranks};
use ampi::{Communicator, Dual, Real, Root, Scalar, SendMode, Shape, Source, Structure, To};

use crate::{refused, ring};

#[derive(Clone, Debug, PartialEq, Structure)]
enum Tree<T> {
    Leaf(T),
    Named { name: String, weights: BTreeMap<u8, Option<T>>, child: Box<Tree<T>> },
}

/// It has `depth + 1` scalars.
fn tree<T: Scalar>(depth: usize, x: T) -> Tree<T> {
    (0..depth).fold(Tree::Leaf(x), |child, level| Tree::Named {
        name: "é".repeat(level),
        weights: [(1, None), (level as u8 | 2, Some(x))].into(),
        child: child.into(),
    })
}

fn total<S: Shape>(shape: &S) -> S::Scalar {
    let mut sum = <S::Scalar as Scalar>::constant(0.0);
    S::for_each_scalar(shape, &mut |x| sum += x);
    sum
}

/// Moves rank r's tree of r + 1 copies of `x` by each call, and gives the sum of all that arrives.
fn every_way<T: Scalar>(world: &Communicator, x: T) -> ampi::Result<T> {
    let ((left, right), own) = (ring(world), tree(world.rank(), x));
    let mut arrived = Vec::new();
    world.send_structure(&own, To::rank(right).mode(SendMode::Buffered))?;
    arrived.push(world.receive_structure(left)?.0);
    assert_eq!(ampi::values(&arrived[0]), tree(left, 2.0));

    let (mut spread, parts) = (Some(own.clone()), vec![own.clone(); 3]);
    world.broadcast_structure(&mut spread, 1)?;
    arrived.extend(
        spread.into_iter().chain(world.gather_structures(&own, 2)?).chain(world.scatter_structures(&parts, 2)?),
    );

    let mut gather = world.persistent_gather_structures(own.clone(), 0)?;
    let (spread, scatter) =
        (world.immediate_broadcast_structure(Some(own), 1)?, world.immediate_scatter_structures(parts, 2)?);
    for _ in 0..2 {
        gather.start().and_then(|()| gather.wait())?;
        arrived.extend(gather.data()?.1.clone());
    }
    arrived.extend(scatter.into_data()?.1.into_iter().chain(spread.into_data()?));
    Ok(total(&arrived))
}

#[test]
fn structures_travel_by_every_call_with_every_scalar() {
    on_ranks(3, |world| {
        let uses = [4.0, 2.0 * 10.0, 3.0 * 10.0];
        assert_eq!(world.all_reduce(every_way(world, 2.0)?, ampi::Sum)?, 2.0 * 54.0);
        assert_eq!(world.all_reduce(every_way(world, Dual::variable(2.0))?, ampi::Sum)?.tangent(), 54.0);
        let recording = world.record_with::<Dual>()?;
        let x = recording.input(&Dual::variable(2.0));
        let share = every_way(world, x)?;
        assert_eq!(
            recording.gradients_of_sums(&[share, share * 2.0])?.of_direction(1, &x)?.value(),
            2.0 * uses[world.rank()]
        );
        Ok(())
    });
}

#[test]
fn open_receives_of_unknown_size_match_in_order_across_a_barrier() {
    on_ranks(3, |world| {
        let ((left, right), recording) = (ring(world), world.record()?);
        let x = recording.input(&1.0);
        let sources = [
            Source::rank(left).tag(2),
            Source::ANY.any_tag(),
            Source::ANY.any_tag(),
            Source::ANY.tag(9),
            Source::ANY.tag(3),
        ];
        let mut receives: Vec<_> = sources
            .into_iter()
            .map(|from| world.immediate_receive_structure::<Vec<Real>>(from))
            .collect::<Result<_, _>>()?;
        for (tag, length) in [(1, 200_000), (2, 0), (1, 3), (3, 50_000)] {
            world.send_structure(&vec![x; length], To::rank(right).tag(tag).mode(SendMode::Synchronous))?;
        }
        world.barrier()?;
        drop(receives.pop());
        receives[3].cancel()?;
        ampi::wait_all(&mut receives)?;
        let arrived: Vec<_> = receives.into_iter().map(ampi::Request::into_data).collect::<Result<_, _>>()?;
        assert!(arrived.iter().map(|it| it.as_ref().map(Vec::len)).eq([Some(0), Some(200_000), Some(3), None]));
        assert_eq!(recording.gradient_of_sum(total(&arrived))?.of(&x)?, 200_003.0);
        Ok(())
    });
}

#[test]
fn a_structure_that_was_never_taken_does_not_reach_the_next_attachment() {
    Job::new([3]).run_main(|| {
        let universe = ampi::mpi::initialize().unwrap();
        let exchange = |world: &Communicator, x: f64| {
            world.send_structure(&vec![x], To::rank(ring(world).1).mode(SendMode::Buffered))
        };
        let first = ampi::attach(&universe.world(), |world| {
            exchange(world, 1.0)?;
            refused(world.receive_structure::<Vec<Real>>(ring(world).0), TypeMismatch, &["plain data"]);
            Ok(())
        });
        let second = ampi::attach(&universe.world(), |world| {
            exchange(world, 2.0)?;
            Ok(world.receive_structure::<Vec<f64>>(ring(world).0)?.0)
        });
        assert_eq!(first.and(second).unwrap(), [2.0]);
    });
}

#[test]
fn a_dropped_gather_of_structures_is_refused_by_the_sweep() {
    on_ranks(3, |world| {
        let recording = world.record()?;
        let x = recording.input(&1.0);
        drop(world.immediate_gather_structures(vec![x], 0)?);
        refused(recording.gradient_of_sum(x), Mismatch, &["`immediate_gather_structures`", "never received"]);
        Ok(())
    });
}

#[test]
fn structures_cross_an_intercommunicator() {
    on_ranks(3, |world| {
        let side = world.split(world.rank().min(1), 0)?.unwrap();
        let (bridge, recording) = (side.intercommunicator(0, world, usize::from(world.rank() == 0))?, world.record()?);
        let x = recording.input(&1.0);
        let mut spread = (world.rank() == 2).then(|| tree(2, x));
        bridge.broadcast_structure(&mut spread, [1.into(), Root::BYSTANDER, Root::THIS][world.rank()])?;
        let gathered = bridge.gather_structures(&tree(1, x), [Root::THIS, 0.into(), 0.into()][world.rank()])?;
        assert_eq!(recording.gradient_of_sum(total(&(spread, gathered)))?.of(&x)?, [0.0, 2.0, 8.0][world.rank()]);
        Ok(())
    });
}

#[test]
fn content_is_sent_again_and_again_and_a_changed_skeleton_is_refused() {
    on_ranks(3, |world| {
        let ((left, right), recording) = (ring(world), world.record()?);
        let x = recording.input(&2.0);
        let rows = |lengths: [usize; 2]| HashMap::from([(1, vec![x; lengths[0]]), (2_u8, vec![x; lengths[1]])]);
        let (mut send, mut receive) = (
            world.persistent_send_content(rows([1, 2]), right)?,
            world.persistent_receive_content(rows([1, 2]), left)?,
        );
        let mut sum = Real::ZERO;
        for power in 1..=3 {
            send.data_mut()?.get_mut(&1).unwrap()[0] = ampi::Float::powi(x, power);
            ampi::start_all(&mut [&mut receive, &mut send])?;
            ampi::wait_all(&mut [&mut receive, &mut send])?;
            sum += total(receive.data()?);
        }
        assert_eq!(recording.gradient_of_sum(sum)?.of(&x)?, 6.0 + 1.0 + 4.0 + 12.0);
        for lengths in [[2, 1], [1, 1], [1, 3]] {
            world.send_content(&rows(lengths), To::rank(right).mode(SendMode::Buffered))?;
            refused(world.receive_content(&mut rows([1, 2]), left), TypeMismatch, &["another skeleton"]);
        }
        Ok(())
    });
}

#[test]
fn long_plain_rows_arrive_whether_or_not_the_sender_packs_them() {
    on_ranks(3, |world| {
        let (left, right) = ring(world);
        let rows = |rank: usize, lengths: [usize; 3]| -> Vec<Vec<f64>> {
            lengths.iter().map(|&length| (0..length).map(|k| (length + k * rank) as f64).collect()).collect()
        };
        let lengths = [3000, 0, 5000];
        let mut receive = world.persistent_receive_content(rows(9, lengths), left)?;
        for (turn, mode) in [SendMode::Standard, SendMode::Buffered, SendMode::Synchronous].into_iter().enumerate() {
            receive.start()?;
            world.send_content(&rows(world.rank() + turn, lengths), To::rank(right).mode(mode))?;
            receive.wait()?;
            assert_eq!(receive.data()?, &rows(left + turn, lengths));
        }
        receive.start()?;
        world.send_content(&rows(1, [5000, 0, 3000]), right)?;
        refused(receive.wait(), TypeMismatch, &["another skeleton"]);
        Ok(())
    });
}

#[test]
fn what_does_not_fit_is_an_error_and_no_crash() {
    Job::new([3]).run(|world| {
        let (left, right) = ring(world);
        let to = To::rank(right).mode(SendMode::Buffered);
        world.send_structure(&vec![1.0], to)?;
        refused(world.receive_structure::<Vec<u64>>(left), TypeMismatch, &["different types"]);
        world.send_structure(&vec![1.0], to)?;
        refused(
            world.receive_structure::<Vec<Real>>(left),
            TypeMismatch,
            &["sent a structure of plain data", "of Real"],
        );
        world.send_structure(&vec![1.0], to)?;
        refused(world.receive_vec::<f64>(left), TypeMismatch, &["sent a structure"]);
        for length in [0, 11, 100] {
            world.send(&vec![u64::MAX; length], to)?;
            refused(world.receive_structure::<Vec<u64>>(left), TypeMismatch, &["sent plain data"]);
        }

        let deep = tree(600, 1.0);
        refused(world.send_structure(&deep, to), TooLarge, &["nests deeper than 512"]);
        let kind = if world.rank() == 0 { TooLarge } else { Mismatch };
        refused(world.broadcast_structure(&mut Some(deep.clone()), 0), kind, &[]);
        refused(world.scatter_structures(&vec![deep; 3], 0), kind, &[]);

        world.send_structure(&vec![0_u8; 100_000], to)?;
        world.send_structure(&vec![(); 1 << 30], to)?;
        world.set_hint("ampi_structure_limit", "1 kB")?;
        refused(world.receive_structure::<Vec<u8>>(left), TooLarge, &["ampi_structure_limit"]);
        refused(world.receive_structure::<Vec<()>>(left), TooLarge, &["ampi_structure_limit"]);
        refused(world.send_structure(&vec![0_u8; 2000], to), TooLarge, &["1000 bytes"]);
        Ok(())
    });
}

#[cfg(feature = "serde")]
#[test]
fn serde_carries_a_plain_field() {
    #[derive(Structure)]
    struct Job<T>(#[ampi(serde)] std::path::PathBuf, T);

    on_ranks(3, |world| {
        let recording = world.record()?;
        let x = recording.input(&2.0);
        let mut job = (world.rank() == 0).then(|| Job("mesh.su2".into(), x));
        world.broadcast_structure(&mut job, 0)?;
        let Job(path, arrived) = job.unwrap();
        assert_eq!(
            (path.to_str(), recording.gradient_of_sum(arrived)?.of(&x)?),
            (Some("mesh.su2"), [3.0, 0.0, 0.0][world.rank()])
        );
        Ok(())
    });
}

#[cfg(feature = "serde")]
#[test]
fn a_serde_field_arrives_as_it_was_and_equal_fields_are_one_skeleton() {
    use std::collections::HashSet;

    use serde::{Deserialize, Serialize};

    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    enum Choice {
        Unit,
        Wrapped(Option<()>),
        Pair(char, f32),
        Named { inner: Option<Option<u8>> },
    }

    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Untagged {
        Number(i8),
        Nested(Option<Option<String>>),
    }

    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Plain {
        options: [Option<Option<Option<bool>>>; 4],
        integers: (u128, i128, i128, u64, i64),
        by_pair: HashMap<(i8, bool), HashSet<u16>>,
        in_order: (Vec<u8>, BTreeMap<i8, std::net::IpAddr>),
        choices: (Vec<Choice>, Vec<Untagged>),
        #[serde(default, skip_serializing_if = "Option::is_none")]
        absent: Option<u8>,
    }

    #[derive(Structure)]
    struct Carrier<T>(#[ampi(serde)] Plain, #[ampi(serde)] [f64; 4], T);

    let floats = [f64::from_bits(0xfff8_0000_0000_0123), -0.0, f64::INFINITY, 5e-324];
    let carrier = |number: f64| {
        let choices =
            vec![Choice::Unit, Choice::Wrapped(Some(())), Choice::Pair('é', 0.1), Choice::Named { inner: Some(None) }];
        let plain = Plain {
            options: [None, Some(None), Some(Some(None)), Some(Some(Some(false)))],
            integers: (u128::MAX, i128::MIN, -(1 << 64), u64::MAX, i64::MIN),
            by_pair: (-20..20).map(|key| ((key, true), (0..30).collect())).collect(),
            in_order: (vec![3, 1, 2], [(-1, [10, 0, 0, 1].into())].into()),
            choices: (choices, vec![Untagged::Number(-1), Untagged::Nested(None), Untagged::Nested(Some(None))]),
            absent: None,
        };
        Carrier(plain, floats, number)
    };
    on_ranks(3, |world| {
        let mut arrived = (world.rank() == 1).then(|| carrier(2.0));
        world.broadcast_structure(&mut arrived, 1)?;
        let Carrier(plain, arrived_floats, _) = arrived.unwrap();
        assert_eq!((plain, arrived_floats.map(f64::to_bits)), (carrier(0.0).0, floats.map(f64::to_bits)));

        // Each rank's hash maps have an order of their own.
        let mut own = carrier(world.rank() as f64);
        match world.rank() {
            0 => world.send_content(&own, 2)?,
            2 => assert_eq!(world.receive_content(&mut own, 0).map(|_| own.2)?, 0.0),
            _ => {}
        }
        Ok(())
    });
}
