//! Groups, and recordings on parts of the world.

use ampi::testing::{Job, on_ranks};
use ampi::{Dimension, ErrorKind, Real, Root, Sum};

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
