//! Halo exchanges of fields and of slices.

use std::array::from_fn;

use ampi::testing::{Job, on_ranks};
use ampi::{Cartesian, Dimension, ErrorKind, Field, Grid, Halo, Layout, Real};

use crate::{refused, ring};

/// Each rank has a box of 3 by 4 by 2 points. The first and the last axis are periodic.
#[test]
fn the_halo_of_a_grid_has_the_neighbours_values_and_returns_their_adjoints() {
    const BOX: [usize; 3] = [3, 4, 2];
    Job::new([1, 4, 6]).run(|world| {
        let counts = Cartesian::balanced_sizes(world.size(), 3)?;
        let axes = [Dimension::periodic(counts[0]), Dimension::bounded(counts[1]), Dimension::periodic(counts[2])];
        let (ranks, padded) = (world.cartesian(&axes)?.unwrap(), Grid::new(BOX.map(|points| points + 4)));
        let (own, whole) = (padded.interior(2), Grid::new(from_fn(|axis| counts[axis] * BOX[axis])));
        for (halo, most_axes) in [(Halo::around(&ranks, &own, 2)?, 3), (Halo::across_faces(&ranks, &own, 2)?, 1)] {
            // The point of the whole grid whose value a rank gets at `point`.
            let origin = |rank: usize, point: [usize; 3]| {
                let (at, sizes) = (ranks.coordinates_of(rank).unwrap(), whole.sizes());
                let [x, y, z] = from_fn(|axis| at[axis] * BOX[axis] + point[axis] + sizes[axis] - 2);
                let outside = (0..3).filter(|&axis| !own.ranges()[axis].contains(&point[axis])).count();
                whole.row([x % sizes[0], y.wrapping_sub(sizes[1]), z % sizes[2]]).filter(|_| outside <= most_axes)
            };
            let weight = |rank: usize, row: usize| (1000 * rank + row) as f64;
            let (rank, recording) = (ranks.rank(), world.record()?);
            let values: Vec<_> = own.points().map(|point| [origin(rank, point).unwrap() as f64, 0.0]).collect();
            let (input, mut field) = (recording.input(&values), Field::zeros(padded.len()));
            field.set(&own, &input)?;
            halo.exchange(&mut field)?;
            let rows = field.to_vec();
            assert!(padded.points().zip(&rows).all(|(point, row)| row[0] == origin(rank, point).unwrap_or(0) as f64));

            let share: Real = rows.iter().enumerate().map(|(row, numbers)| numbers[1] * weight(rank, row)).sum();
            let mut expected = vec![0.0; whole.len()];
            for (rank, (row, point)) in
                (0..ranks.size()).flat_map(|rank| padded.points().enumerate().map(move |at| (rank, at)))
            {
                origin(rank, point).into_iter().for_each(|origin| expected[origin] += weight(rank, row));
            }
            let expected: Vec<_> = values.iter().map(|value| [0.0, expected[value[0] as usize]]).collect();
            assert_eq!(recording.gradient_of_sum(share)?.of(&input)?, expected);
        }
        Ok(())
    });
}

#[test]
fn a_field_may_change_while_its_halo_travels() {
    on_ranks(3, |world| {
        let ((left, right), recording) = (ring(world), world.record()?);
        let halo =
            Halo::new(world).sending(Layout::indexed([1, 1]), right).receiving(Layout::indexed([99_999, 0]), left);
        let input = recording.input(&Field::constant(&vec![[world.rank() as f64 + 1.0]; 100_000]));
        let (mut field, before) = (input.clone(), recording.statistics().bytes);
        let exchange = halo.start(&field)?;
        field.add_scaled(Real::passive(9.0), &input)?;
        exchange.finish(&mut field)?;
        assert!(recording.statistics().bytes - before < 20_000, "only the rows that travel are recorded");

        let ends = field.get(&[0, 99_999, 5])?.concat();
        assert_eq!(ends, [left as f64 + 1.0, left as f64 + 1.0, 10.0 * (world.rank() as f64 + 1.0)].map(Real::passive));
        let gradient = recording.gradient_of_sum(ends[0] * ends[1] + ends[2])?.of(&input)?;
        assert_eq!(gradient.as_slice()[..6].concat(), [0.0, 2.0 * (world.rank() as f64 + 1.0), 0.0, 0.0, 0.0, 10.0]);
        Ok(())
    });
}

#[test]
fn a_halo_may_only_send_or_only_receive() {
    on_ranks(3, |world| {
        let (recording, last) = (world.record()?, Layout::indexed([1]));
        let input = recording.input(&Field::constant(&[[1.0, 2.0], [3.0, 4.0]]));
        let mut field = input.clone();
        match world.rank() {
            0 => Halo::new(world).sending(last, (1, 7)).exchange(&mut field)?,
            1 => world.send(&world.receive::<[Real; 2]>((0, 7))?.0.map(|x| x * x), 2)?,
            _ => Halo::new(world).receiving(last, 1).sending(Layout::indexed([0]), None).exchange(&mut field)?,
        }
        let share = field.sum(..)?[1] * f64::from(world.rank() == 2);
        let expected = [[[0.0, 0.0], [0.0, 8.0]], [[0.0; 2]; 2], [[0.0, 1.0], [0.0, 0.0]]];
        assert_eq!(recording.gradient_of_sum(share)?.of(&input)?.as_slice(), expected[world.rank()]);
        Ok(())
    });
}

#[test]
fn a_halo_that_does_not_fit_is_refused() {
    on_ranks(3, |world| {
        let ((left, right), mut data, invalid) = (ring(world), [world.rank(); 3], ErrorKind::InvalidArgument);
        let halo = |sent: &[usize], to: usize, received: &[usize]| {
            Halo::new(world)
                .sending(Layout::indexed(sent.to_vec()), to)
                .receiving(Layout::indexed(received.to_vec()), left)
        };
        refused(halo(&[3], right, &[0]).exchange(&mut data), invalid, &["position 3"]);
        refused(halo(&[1], right, &[4]).exchange(&mut Field::<f64, 1>::zeros(4)), invalid, &["position 4"]);
        refused(halo(&[1, 2], right, &[0, 0]).exchange(&mut data), invalid, &["twice"]);
        refused(halo(&[1], 3, &[0]).exchange(&mut data), invalid, &["rank 3"]);
        refused(halo(&[1], right, &[0, 2]).exchange(&mut data), invalid, &["1 elements for a layout of 2"]);
        halo(&[1], right, &[0]).exchange(&mut data)?;
        assert_eq!(data, [left, world.rank(), world.rank()], "a refused exchange leaves no message behind");

        let ranks = world.cartesian(&[Dimension::bounded(3)])?.unwrap();
        refused(Halo::around(&ranks, &Grid::new([5, 5]).interior(1), 1), invalid, &["2 dimensions"]);
        refused(Halo::around(&ranks, &Grid::new([9]).interior(1), 2), invalid, &["no room for 2 layers"]);
        refused(Halo::around(&ranks, &Grid::new([5]).interior(2), 2), invalid, &["thinner"]);
        Ok(())
    });
}
