//! Groups, and recordings on parts of the world.

use ampi::testing::{Job, on_ranks};
use ampi::{Blocks, Dimension, ErrorKind, Real, Root, Sum};

use crate::refused;

#[test]
fn two_groups_differentiate_independently() {
    on_ranks(5, |world| {
        let half = world.split(world.rank() % 2, 0)?.unwrap();
        for _ in 0..=world.rank() % 2 {
            let recording = half.record()?;
            let a = recording.replicated_input(&(half.size() as f64));
            assert_eq!(recording.gradient(half.all_reduce(a * a, Sum)?)?.of(&a)?, [18.0, 8.0][world.rank() % 2]);
        }
        Ok(())
    });
}

#[test]
fn groups_shared_memory_and_foreign_communicators_carry_derivatives() {
    on_ranks(3, |world| {
        let (all, recording) = (world.group(), world.record()?);
        let (ends, tail) = (all.include(&[2, 0])?, all.exclude(&[0])?);
        assert_eq!(ends.intersection(&tail), all.include(&[2])?);
        assert_eq!(ends.union(&tail), all.include(&[2, 0, 1])?);
        assert_eq!((ends.translate(0, &tail), ends.translate(1, &tail)), (Some(1), None));
        refused(all.include(&[1, 1]), ErrorKind::InvalidArgument, &["twice"]);

        let x = recording.input(&1.0);
        let theirs = world.import_rsmpi(world.with_rsmpi(ampi::mpi::traits::Communicator::duplicate)?)?;
        let communicators = [world.subgroup(&ends)?, Some(world.split_shared()?), Some(theirs)];
        let sums = communicators.into_iter().flatten().map(|communicator| communicator.all_reduce(x, Sum));
        assert_eq!(
            recording.gradient_of_sum(sums.sum::<ampi::Result<Real>>()?)?.of(&x)?,
            [8.0, 6.0, 8.0][world.rank()]
        );
        Ok(())
    });
}

#[test]
fn ten_thousand_communicators_in_turn() {
    Job::new([2]).run(|world| Ok((0..10_000).try_for_each(|_| world.duplicate().map(drop))?));
}

#[test]
fn a_grid_knows_its_coordinates_and_its_rows() {
    on_ranks(7, |world| {
        let Some(grid) = world.cartesian(&[Dimension::bounded(2), Dimension::periodic(3)])? else {
            assert_eq!(world.rank(), 6);
            return Ok(());
        };
        let (row, column) = (world.rank() / 3, world.rank() % 3);
        assert_eq!((grid.coordinates(), grid.rank_at(&[row, column])), (vec![row, column], Some(world.rank())));
        assert_eq!(grid.shifted(0, 1)?, (row == 0).then_some(3 + column));
        assert_eq!(grid.shifted(1, -1)?, Some(3 * row + (column + 2) % 3));
        assert_eq!(grid.along(&[1])?.all_gather(&world.rank())?, [0, 1, 2].map(|column| 3 * row + column));
        refused(grid.graph(&[0], &[]), ErrorKind::Mismatch, &["one of its ends only"]);
        Ok(())
    });
}

#[test]
fn an_empty_reduction_across_a_bridge_leaves_its_bystander_in_step() {
    on_ranks(3, |world| {
        let is_alone = world.rank() == 2;
        let group = world.split(usize::from(is_alone), 0)?.unwrap();
        let bridge = group.intercommunicator(0, world, if is_alone { 0 } else { 2 })?;
        let root = [Root::THIS, Root::BYSTANDER, 0.into()][world.rank()];
        bridge.immediate_reduce(Vec::<f64>::new(), Vec::new(), Sum, root)?.wait()?;
        let root = [Root::BYSTANDER, Root::THIS, 1.into()][world.rank()];
        let (_, total) = bridge.immediate_reduce(vec![7.0], vec![0.0], Sum, root)?.into_data()?;
        assert_eq!(total, [[0.0], [7.0], [0.0]][world.rank()]);
        Ok(())
    });
}

#[test]
fn a_graph_made_from_a_grid_has_its_own_neighbours() {
    on_ranks(3, |world| {
        let grid = world.cartesian(&[ampi::Dimension::periodic(3)])?.unwrap();
        let (sources, destinations): (&[usize], &[usize]) =
            [(&[][..], &[1, 2][..]), (&[0], &[]), (&[0], &[])][world.rank()];
        let star = grid.graph(sources, destinations)?;
        let request = star.immediate_neighbor_all_to_all(destinations.to_vec(), vec![0; sources.len()])?;
        assert_eq!(request.into_data()?.1, vec![world.rank(); sources.len()]);
        let ring = star.cartesian(&[ampi::Dimension::periodic(3)])?.unwrap();
        let uneven = ring.neighbor_all_gather_into([1, 2], &mut [0; 2]);
        crate::refused(
            uneven,
            ampi::ErrorKind::InvalidArgument,
            &["a sent block has 2 elements, but a received one 1"],
        );
        Ok(())
    });
}

#[test]
fn empty_neighbour_calls_and_a_rank_without_neighbours_keep_later_collectives_in_step() {
    crate::unchecked(|world| {
        let (sources, destinations): (&[usize], &[usize]) =
            [(&[][..], &[1][..]), (&[0], &[]), (&[], &[])][world.rank()];
        let pair = world.graph(sources, destinations)?;
        for count in [0, 2] {
            let (sent, room) = (vec![7; count * destinations.len()], vec![0; count * sources.len()]);
            let (sent_blocks, blocks) =
                (Blocks::new(vec![count; destinations.len()]), Blocks::new(vec![count; sources.len()]));
            let mut arrived = [room.clone(), room.clone()];
            pair.neighbor_all_to_all_into(&sent, &mut arrived[0])?;
            pair.neighbor_all_gather_into(&sent, &mut arrived[1])?;
            let later = [
                pair.immediate_neighbor_all_to_all(sent.clone(), room.clone())?.into_data()?.1,
                pair.immediate_neighbor_all_gather(sent.clone(), room.clone())?.into_data()?.1,
                pair.immediate_neighbor_all_gather(sent.clone(), blocks.over(room.clone()))?
                    .into_data()?
                    .1
                    .into_buffer(),
                pair.immediate_neighbor_all_to_all(sent_blocks.over(sent), blocks.over(room))?
                    .into_data()?
                    .1
                    .into_buffer(),
            ];
            assert!(arrived.iter().chain(&later).all(|block| *block == vec![7; count * sources.len()]));
            assert_eq!(pair.immediate_all_reduce(1, 0, ampi::Sum)?.into_data()?.1, 3);
        }
        Ok(())
    });
}

#[test]
fn a_key_that_does_not_fit_leaves_only_its_own_rank_out_of_a_split() {
    on_ranks(3, |world| {
        let part = world.split(0, [1, usize::MAX, 0][world.rank()]);
        match world.rank() {
            1 => drop(crate::refused(part, ampi::ErrorKind::InvalidArgument, &["key"])),
            _ => assert_eq!(part?.unwrap().all_gather(&world.rank())?, [2, 0]),
        }
        Ok(())
    });
}

#[test]
fn balanced_sizes_differ_least_and_need_no_mpi() {
    let sizes = |ranks, dimensions| ampi::Cartesian::balanced_sizes(ranks, dimensions).unwrap();
    assert_eq!([sizes(72, 2), sizes(7, 3), sizes(1, 2), sizes(5, 1)], [&[9, 8][..], &[7, 1, 1], &[1, 1], &[5]]);
    assert_eq!(sizes(1 << 30, 64), [&[2; 30][..], &[1; 34]].concat());
    assert_eq!(sizes(2_095_133_040, 8).iter().product::<usize>(), 2_095_133_040);
    for ranks in 1..=400_usize {
        let divisors = || (1..=ranks).filter(move |&size| ranks.is_multiple_of(size));
        let pairs =
            divisors().flat_map(|a| divisors().map(move |b| (a, b))).filter(|(a, b)| ranks.is_multiple_of(a * b));
        let least = pairs.map(|(a, b)| a.max(b).max(ranks / a / b) - a.min(b).min(ranks / a / b)).min();
        let [a, b, c] = sizes(ranks, 3)[..] else { panic!("there are three sizes") };
        assert!(a >= b && b >= c && a * b * c == ranks && Some(a - c) == least, "{ranks}: {a}, {b}, {c}");
    }
}
