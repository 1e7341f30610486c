//! Derived elements, layouts, and sides that group the same values differently.

use ampi::testing::{Job, on_ranks};
use ampi::{Communicator, Dimension, Dual, Element, ErrorKind, Layout, Op, Real, Scalar, Sum};

use crate::{Outcome, refused, ring};

#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Velocity<T>([T; 2]);

#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Cell<T> {
    is_wet: bool,
    mass: T,
    count: u16,
    velocity: Velocity<T>,
}

/// Merges cells, keeping the momentum.
struct Merge;

impl<T: Scalar> Op<Cell<T>> for Merge {
    const COMMUTATIVE: bool = true;

    fn combine(a: Cell<T>, b: Cell<T>) -> Cell<T> {
        let mass = a.mass + b.mass;
        let velocity = Velocity([0, 1].map(|k| (a.mass * a.velocity.0[k] + b.mass * b.velocity.0[k]) / mass));
        Cell { is_wet: a.is_wet || b.is_wet, mass, count: a.count + b.count, velocity }
    }
}

#[test]
fn a_mixed_struct_travels_and_reduces_with_its_derivatives() {
    on_ranks(3, |world| {
        let ((left, right), rank) = (ring(world), world.rank());
        let plain =
            Cell { is_wet: rank == 1, mass: [1.0, 1.0, 2.0][rank], count: 1, velocity: Velocity([rank as f64, 0.0]) };
        assert_eq!(
            world.all_reduce(plain, Merge)?,
            Cell { is_wet: true, mass: 4.0, count: 3, velocity: Velocity([1.25, 0.0]) }
        );
        let dual = Cell { mass: Dual::variable(plain.mass), ..ampi::constants::<Dual, _>(&plain) };
        assert_eq!(world.all_reduce(dual, Merge)?.mass.tangent(), 3.0);

        let recording = world.record()?;
        let own = recording.input(&plain);
        let mut moved = own;
        world.send_receive_replace(&mut moved, right, left)?;
        let gradient = recording.gradient(world.all_reduce(moved, Merge)?.velocity.0[0])?.of(&own)?;
        let expected = [(rank as f64 - 1.25) / 4.0, plain.mass / 4.0, 0.0];
        approx::assert_abs_diff_eq!(
            [gradient.mass, gradient.velocity.0[0], gradient.velocity.0[1]][..],
            expected,
            epsilon = 1e-15
        );

        let error = world.send_receive_into(&own, right, &mut (0_u16, own.mass, false, own.velocity), left);
        refused(error, ErrorKind::TypeMismatch, &["different types"]);
        Ok(())
    });
}

#[test]
fn layouts_name_the_positions_that_mpi_would() -> Outcome {
    assert_eq!(Layout::strided(2, 2, 5).positions(), [0, 1, 5, 6]);
    assert_eq!(Layout::subarray(&[3, 4], &[1..3, 1..3])?.positions(), [5, 6, 9, 10]);
    let column = Layout::strided(2, 1, 3).resized(1);
    assert_eq!(Layout::contiguous(3).of(&column).positions(), [0, 3, 1, 4, 2, 5]);
    assert_eq!(Layout::indexed([2, 0]).of(&Layout::subarray(&[2, 2], &[0..2, 1..2])?).positions(), [9, 11, 1, 3]);
    Ok(())
}

/// The numbers in one vector. Two of these, as `f64`, are 2.4 MB.
const LONG: usize = 150_000;

/// Runs every call with two long vectors on some ranks and single items on the others, and gives all that arrived.
fn regrouped<T: Scalar, E: Element>(
    world: &Communicator,
    own: &[E],
    flatten: impl Fn(&[E]) -> &[T],
) -> ampi::Result<Vec<Vec<T>>> {
    let (ring, blocks) = (world.cartesian(&[Dimension::periodic(3)])?.unwrap(), |count| own.repeat(count));
    let mut rooms = [1, 3, 1, 3, 3, 2, 2, 1].map(blocks);
    world.broadcast(&mut rooms[0], 0)?;
    world.gather_into(own, &mut rooms[1], 0)?;
    world.scatter_into(blocks(3), &mut rooms[2], 0)?;
    world.all_gather_into(own, &mut rooms[3])?;
    world.all_to_all_into(blocks(3), &mut rooms[4])?;
    ring.neighbor_all_gather_into(own, &mut rooms[5])?;
    ring.neighbor_all_to_all_into(blocks(2), &mut rooms[6])?;
    let (next, mut window) = ((world.rank() + 1) % 3, world.window(flatten(own).to_vec())?);
    window.epoch(|epoch| epoch.get(&mut rooms[7], next, 0))?;
    window.epoch(|epoch| epoch.put(own, next, 0))?;
    let late = world.immediate_broadcast(own.to_vec(), 0)?.into_data()?;
    Ok(rooms.iter().map(|room| flatten(room)).chain([window.data(), flatten(&late)]).map(<[T]>::to_vec).collect())
}

/// The ranks that the blocks of each result of `regrouped` come from.
fn origins(rank: usize) -> [Vec<usize>; 10] {
    let (left, right, all) = ((rank + 2) % 3, (rank + 1) % 3, || vec![0, 1, 2]);
    let gathered = if rank == 0 { all() } else { vec![rank; 3] };
    [vec![0], gathered, vec![0], all(), all(), vec![left, right], vec![left, right], vec![right], vec![left], vec![0]]
}

fn regrouped_and_checked<T: Scalar>(
    world: &Communicator,
    own: &[T],
    root_has_vectors: bool,
) -> ampi::Result<Vec<Vec<T>>> {
    let results = match (world.rank() == 0) == root_has_vectors {
        true => regrouped(world, own.as_chunks::<{ LONG / 50 }>().0, <[_]>::as_flattened)?,
        false => regrouped(world, own, |items| items)?,
    };
    for (result, origins) in results.iter().zip(origins(world.rank())) {
        assert!(result.iter().map(|x| x.value()).eq(origins.into_iter().flat_map(numbers)));
    }
    Ok(results)
}

fn numbers(rank: usize) -> impl Iterator<Item = f64> {
    (0..2 * LONG).map(move |index| (3 * index + rank) as f64)
}

#[test]
fn sides_match_by_their_flattened_types_in_every_collective() {
    Job::new([3]).run(|world| {
        let (plain, recording): (Vec<f64>, _) = (numbers(world.rank()).collect(), world.record()?);
        let x = recording.input(&plain);
        let mut share = Real::ZERO;
        for root_has_vectors in [true, false] {
            regrouped_and_checked(world, &plain, root_has_vectors)?;
            let results = regrouped_and_checked(world, &x, root_has_vectors)?;
            share += results.iter().flat_map(|result| result.iter().skip(LONG + 1).step_by(2 * LONG)).sum::<Real>();
        }
        let uses = (0..3).flat_map(origins).flatten().filter(|&origin| origin == world.rank()).count();
        assert_eq!(recording.gradient_of_sum(share)?.of(&x[LONG..LONG + 3])?, [0.0, 2.0 * uses as f64, 0.0]);
        Ok(())
    });
}

#[test]
fn two_long_vectors_through_a_layout_meet_single_items_in_a_broadcast_and_in_sums() {
    on_ranks(3, |world| {
        for strided_rank in [0, 1] {
            let layout = if world.rank() == strided_rank {
                Layout::strided(2, LONG, LONG + 7)
            } else {
                Layout::contiguous(2 * LONG)
            };
            let mut field = vec![-1.0; 2 * LONG + 7];
            layout.unpack(&numbers(world.rank()).collect::<Vec<_>>(), &mut field)?;
            world.broadcast(&mut layout.over(&mut field)?, 0)?;
            assert!(layout.pack(&field)?.into_iter().eq(numbers(0)));
            world.all_reduce_into(ampi::InPlace, &mut layout.over(&mut field)?, Sum)?;
            assert!(layout.pack(&field)?.into_iter().eq(numbers(0).map(|x| 3.0 * x)));
        }
        let sums = match world.rank() {
            0 => world.all_reduce(vec![[1.0; 1000]; 300], Sum)?.concat(),
            _ => world.all_reduce(vec![1.0; 2 * LONG], Sum)?,
        };
        assert_eq!(sums, [3.0; 2 * LONG]);
        Ok(())
    });
}

#[cfg(all(feature = "nalgebra", feature = "ndarray"))]
#[test]
fn strided_views_of_other_crates_are_sent_and_received() {
    on_ranks(3, |world| {
        let ((left, right), recording) = (ring(world), world.record()?);
        let array = recording.input(&ndarray::array![[1.0, 2.0], [3.0, 4.0]]);
        let (mut matrix, mut back) = (nalgebra::Matrix2::<Real>::zeros(), ndarray::Array2::<Real>::zeros((2, 2)));
        world.send_receive_into(&array.column(1), right, &mut matrix.row_mut(0), left)?;
        world.send_receive_into(&matrix.row(0), left, &mut back.column_mut(0), right)?;
        let gradient = recording.gradient_of_sum(back[[0, 0]] * back[[1, 0]])?;
        assert_eq!(gradient.of(&array)?, ndarray::array![[0.0, 4.0], [0.0, 2.0]]);
        Ok(())
    });
}

#[cfg(all(feature = "nalgebra", feature = "ndarray"))]
#[test]
fn a_layout_picks_from_a_strided_view_in_the_order_of_its_crate() {
    on_ranks(3, |world| {
        let ((left, right), layout) = (ring(world), Layout::indexed([4, 1, 2]));
        let array = ndarray::array![[1, 2, 3], [4, 5, 6]];
        let mut matrix = nalgebra::Matrix3::<i32>::zeros();
        // The transposed array reads 1, 4, 2, 5, 3, 6.
        world.send_receive_into(&layout.over(array.t())?, right, &mut layout.over(matrix.rows_mut(0, 2))?, left)?;
        assert_eq!(matrix, nalgebra::Matrix3::new(0, 2, 3, 4, 0, 0, 0, 0, 0));
        let mut back = ndarray::Array2::<i32>::zeros((2, 3));
        let mut room = layout.over(back.view_mut().reversed_axes())?;
        world.send_receive_into(&layout.over(matrix.rows(0, 2))?, left, &mut room, right)?;
        assert_eq!(back, ndarray::array![[0, 2, 3], [4, 0, 0]]);
        Ok(())
    });
}
