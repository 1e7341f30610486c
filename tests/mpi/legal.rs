//! Legal programs that the case format cannot express.

use std::thread::sleep;
use std::time::Duration;

use ampi::testing::{Job, on_ranks};
use ampi::{Blocks, Communicator, Dual, ErrorKind, Product, Real, SendMode, Source, Sum, To};

use crate::{refused, ring, unchecked};

fn buffered(rank: usize) -> To {
    To::rank(rank).mode(SendMode::Buffered)
}

/// 3², from a recording that has ended.
fn stale_square(world: &Communicator) -> ampi::Result<Real> {
    Ok(world.record()?.input(&3.0).powi(2))
}

#[test]
fn same_gradient_on_any_rank_count() {
    Job::new([1, 2, 3, 5, 13]).run(|world| {
        let recording = world.record()?;
        let a = recording.replicated_input(&0.5);
        let share: Real = (1..=12).filter(|i| i % world.size() == world.rank()).map(|i| a * a * i as f64).sum();
        let total = world.all_reduce(share, Sum)?;
        assert_eq!(total.value(), 19.5);
        assert_eq!((recording.gradient(total)?.of(&a)?, recording.gradient_of_sum(share)?.of(&a)?), (78.0, 78.0));
        Ok(())
    });
}

#[test]
fn value_from_an_earlier_recording() {
    on_ranks(3, |world| {
        let c = stale_square(world)?;
        let recording = world.record()?;
        let (y, others) = recording.input(&(2.0, [1.0; 5]));
        assert_eq!(recording.gradient_of_sum(c * y)?.of(&(y, others))?, (9.0, [0.0; 5]));
        assert_eq!(recording.statistics().stale_uses, 1);
        recording.set_hint("ampi_strict", "true");
        refused(recording.gradient_of_sum(c * y), ErrorKind::Tape, &["strict mode", "finished recording"]);
        Ok(())
    });
}

#[test]
fn stale_value_in_a_message() {
    on_ranks(3, |world| {
        let c = stale_square(world)?;
        let recording = world.record()?;
        let y = recording.input(&2.0);
        let share = match world.rank() {
            0 => world.send(&[c, y], 1).map(|()| Real::ZERO)?,
            1 => world.receive_vec::<Real>(0)?.0.into_iter().product(),
            _ => Real::ZERO,
        };
        assert_eq!(recording.gradient_of_sum(share)?.of(&y)?, [9.0, 0.0, 0.0][world.rank()]);
        Ok(())
    });
}

#[test]
fn message_from_an_earlier_recording() {
    on_ranks(3, |world| {
        let (left, right) = ring(world);
        let first = world.record()?;
        let old = first.input(&3.0);
        (0..2).try_for_each(|_| world.send(&old, buffered(right)))?;
        drop(first);
        let recording = world.record()?;
        let x = recording.input(&2.0);
        world.send(&x, buffered(right).tag(1))?;
        let (stale, fresh) = (world.receive::<Real>(left)?.0, world.receive::<Real>((left, 1))?.0);
        assert_eq!(recording.gradient_of_sum(stale * 100.0 + stale * fresh)?.of(&x)?, 3.0);
        assert_eq!(recording.statistics().stale_uses, 1);
        recording.set_hint("ampi_strict", "true");
        refused(world.receive::<Real>(left), ErrorKind::Tape, &["stale"]);
        Ok(())
    });
}

#[test]
fn value_behind_a_rewind() {
    on_ranks(3, |world| {
        let recording = world.record()?;
        let (x, start) = (recording.input(&3.0), recording.position());
        let y = world.all_reduce(x * x, Sum)?;
        recording.rewind(start)?;
        let z = x * 5.0;
        assert_eq!(recording.gradient_of_sum(y + z)?.of(&x)?, 5.0);
        recording.set_hint("ampi_strict", "true");
        refused(recording.gradient_of_sum(y + z), ErrorKind::Tape, &["behind a rewind"]);
        Ok(())
    });
}

#[test]
fn sent_before_the_recording() {
    on_ranks(3, |world| {
        let (left, right) = ring(world);
        world.send(&[Real::passive(2.0)], buffered(right))?;
        let recording = world.record()?;
        let y = recording.input(&5.0);
        assert_eq!(recording.gradient_of_sum(world.receive::<Real>(left)?.0 * y)?.of(&y)?, 2.0);
        Ok(())
    });
}

#[test]
fn search_while_paused() {
    on_ranks(1, |world| {
        let recording = world.record()?;
        let x = recording.input(&7.25);
        let (before, paused) = (recording.statistics(), ampi::pause());
        let distance = |k: u32| (x - f64::from(k)).powi(2);
        let nearest = (0..1_000_000).fold(0, |best, k| if distance(k) < distance(best) { k } else { best });
        drop(paused);
        assert_eq!(recording.statistics(), before);
        assert_eq!(recording.gradient(distance(nearest))?.of(&x)?, 0.5);
        Ok(())
    });
}

#[test]
fn many_short_lived_communicators() {
    unchecked(|world| {
        let recording = world.record()?;
        let x = recording.input(&1.0);
        let total = (0..3000).map(|_| world.duplicate()?.all_reduce(x, Sum)).sum::<ampi::Result<Real>>()?;
        let share = if world.rank() == 0 { total } else { Real::ZERO };
        assert_eq!(recording.gradient_of_sum(share)?.of(&x)?, 3000.0);
        Ok(())
    });
}

#[test]
fn dropped_receive_had_matched() {
    on_ranks(3, |world| {
        let recording = world.record()?;
        let x = recording.input(&3.0);
        let request = (world.rank() == 1).then(|| world.immediate_receive(Real::ZERO, 0)).transpose()?;
        if world.rank() == 0 {
            world.send(&x, To::rank(1).mode(SendMode::Synchronous))?;
        }
        world.barrier()?;
        drop(request);
        assert_eq!(recording.gradient_of_sum(x * x)?.of(&x)?, 6.0);
        Ok(())
    });
}

#[test]
fn collective_that_does_not_synchronise() {
    unchecked(|world| {
        for (is_product, expected) in [(true, [16.0, 8.0, 14.0]), (false, [5.0, 1.0, 9.0])] {
            let recording = world.record()?;
            let x = recording.input(&(world.rank() as f64 + 2.0));
            let join = || if is_product { world.reduce(x, Product, 2) } else { world.reduce(x, Sum, 2) };
            let square = || world.receive::<Real>(Source::ANY).map(|(value, _)| value * value);
            let share = match world.rank() {
                0 => join().and_then(|_| world.send(&x, 1)).map(|()| Real::ZERO)?,
                1 => square()? + join()?.unwrap_or_default() + square()?,
                _ => {
                    sleep(Duration::from_millis(200));
                    world.send(&x, 1)?;
                    join()?.unwrap_or_default()
                }
            };
            assert_eq!(recording.gradient_of_sum(share)?.of(&x)?, expected[world.rank()]);
        }
        Ok(())
    });
}

#[test]
fn infinite_adjoint_in_a_message() {
    on_ranks(3, |world| {
        let recording = world.record()?;
        let (x, (left, right)) = (recording.input(&[0.0, 4.0]), ring(world));
        let mut theirs = x;
        world.send_receive_replace(&mut theirs, right, left)?;
        assert_eq!(recording.gradient_of_sum(theirs[0].sqrt() + theirs[1].sqrt())?.of(&x)?, [f64::INFINITY, 0.25]);
        Ok(())
    });
}

#[test]
fn two_coupled_zones_are_swept_range_by_range() {
    on_ranks(3, |world| {
        let recording = world.record()?;
        let (x, a, start) = (recording.input(&2.0), recording.replicated_input(&3.0), recording.position());
        let interface = world.all_reduce(a * x * x, Sum)?;
        let middle = recording.position();
        let y = world.scan(interface * a, Sum)?;
        recording.seed(&y, &1.0)?;
        recording.sweep_between(middle, recording.position())?;
        assert_eq!(recording.adjoint(&interface)?, 3.0 * (3 - world.rank()) as f64);
        recording.sweep_between(start, middle)?;
        // J = 6 a² Σ x².
        assert_eq!(recording.adjoint(&(x, a))?, (6.0 * 9.0 * 4.0, 12.0 * 3.0 * 12.0));
        Ok(())
    });
}

#[test]
fn a_nested_recording_has_the_outer_values_as_inputs_and_a_request_may_span_it() {
    on_ranks(3, |world| {
        let outer = world.record()?;
        let x = outer.input(&2.0);
        let pending = world.immediate_all_reduce(x, x, Product)?;
        let slope = {
            let inner = world.record()?;
            inner.gradient(world.all_reduce(x.powi(3), Sum)?)?.of(&x)?
        };
        assert_eq!(outer.gradient(pending.into_data()?.1 * slope)?.of(&x)?, 12.0 * 4.0);
        Ok(())
    });
}

#[test]
fn second_derivatives_pass_through_a_nonblocking_collective_in_two_directions() {
    on_ranks(3, |world| {
        let recording = world.record_with::<Dual>()?;
        let x = recording.input(&Dual::variable(2.0));
        let (_, product) = world.immediate_all_reduce(x, x, Product)?.into_data()?;
        let gradient = recording.gradients(&[product, product * product])?;
        let of = |direction| gradient.of_direction(direction, &x).map(|it| (it.value(), it.tangent()));
        assert_eq!((of(0)?, of(1)?), ((4.0, 4.0), (64.0, 160.0)));
        Ok(())
    });
}

#[test]
fn gathered_blocks_that_start_late() {
    Job::new([1, 3]).run(|world| {
        let blocks = Blocks::at((1..=world.size()).map(|place| place..place + 1));
        let expected = &[-1.0, 5.0, 6.0, 7.0][..=world.size()];
        let (mine, room) = (5.0 + world.rank() as f64, || blocks.over(vec![-1.0; expected.len()]));
        let mut all = room();
        world.all_gather_into(mine, &mut all)?;
        assert_eq!(all.buffer(), expected);
        assert_eq!(world.immediate_all_gather(mine, room())?.into_data()?.1.buffer(), expected);
        Ok(())
    });
}

#[test]
fn a_wildcard_receive_stays_open_across_a_collective() {
    Job::new([1, 3]).run(|world| {
        let (own, mut all) = (world.rank(), vec![0.0; world.size()]);
        let open = world.immediate_receive(0.0, Source::ANY.any_tag())?;
        world.all_to_all_into(vec![1.0; world.size()], &mut all)?;
        world.send(&2.0, own)?;
        assert_eq!((open.into_data()?, all), (2.0, vec![1.0; world.size()]));
        Ok(())
    });
}

#[test]
fn a_replicated_objective_counts_where_it_is_no_constant() {
    on_ranks(3, |world| {
        for paused in 0..3 {
            let recording = world.record()?;
            let x = recording.input(&(world.rank() as f64 + 1.0));
            let pause = (world.rank() == paused).then(ampi::pause);
            let total = world.all_reduce(x * x, Sum)?;
            let expected = if pause.is_some() { 0.0 } else { 2.0 * x.value() };
            drop(pause);
            let gradient = recording.gradients(&[Real::passive(1.0), total])?;
            assert_eq!([gradient.of_direction(0, &x)?, gradient.of_direction(1, &x)?], [0.0, expected]);
            let _paused_at_the_sweep = ampi::pause();
            assert_eq!(recording.gradient(total)?.of(&x)?, expected);
        }
        Ok(())
    });
}

#[test]
fn a_field_is_an_input_of_a_recording() {
    on_ranks(3, |world| {
        let recording = world.record()?;
        let (start, field) = (recording.position(), recording.field_input(&[[world.rank() as f64 + 1.0]]));
        let product = world.all_reduce(field.to_vec()[0][0], Product)?;
        assert!(start < recording.position());
        recording.gradient(product)?;
        assert_eq!(recording.field_adjoint(&field)?, [[6.0 / (world.rank() as f64 + 1.0)]]);
        Ok(())
    });
}
