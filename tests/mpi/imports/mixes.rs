//! Imports together with each of the recording's other features.

use ampi::{Arithmetic, Dual, ErrorKind, Field, Kernel, Real, parallel, preaccumulate, region};

use super::{inputs, on_three, shift, shift_all};
use crate::refused_on_all;

#[test]
fn range_holds_the_imports_of_its_uses() {
    on_three(|world| {
        let ([own, ..], recording) = (inputs(world), world.record()?);
        let x = recording.input(&own);
        let theirs = shift(world, x)?;
        let (_earlier_use, start) = (theirs * 2.0, recording.position());
        let (y, end) = (theirs * 7.0, recording.position());
        for sweeps in 1..=3 {
            recording.clear_adjoints_between(start, end)?;
            recording.seed(&y, &1.0)?;
            recording.sweep_between(start, end)?;
            assert_eq!(recording.adjoint(&x)?, 7.0 * f64::from(sweeps));
        }
        Ok(())
    });
}

#[test]
fn ranges_one_after_another_make_the_whole() {
    on_three(|world| {
        let recording = world.record()?;
        let mut values = vec![recording.input(&1.0)];
        let mut positions = vec![recording.position()];
        for step in 0..4 {
            values.push(shift(world, values[step])? * 2.0);
            positions.push(recording.position());
        }
        recording.seed(&values[4], &1.0)?;
        positions.windows(2).rev().try_for_each(|range| recording.sweep_between(range[0], range[1]))?;
        assert_eq!(recording.adjoint(&values[0])?, 16.0);
        Ok(())
    });
}

#[test]
fn adjoint_from_before_the_range_is_summed_with_replicated_inputs() {
    on_three(|world| {
        let recording = world.record()?;
        let (scale, start) = (recording.replicated_input(&2.0), recording.position());
        let y = shift(world, scale)? * (world.rank() as f64 + 1.0);
        recording.seed(&y, &1.0)?;
        recording.sweep_between(start, recording.position())?;
        assert_eq!(recording.adjoint(&scale)?, 6.0);
        Ok(())
    });
}

#[test]
fn ranges_that_do_not_fit_are_refused_and_lose_nothing() {
    on_three(|world| {
        let ([own, ..], recording) = (inputs(world), world.record()?);
        let (x, start) = (recording.input(&own), recording.position());
        let (square, middle) = (x * x, recording.position());
        let (y, end) = (shift(world, square)? * 3.0, recording.position());
        recording.seed(&y, &1.0)?;
        let early_end = if world.rank() == 1 { start } else { end };
        let words =
            ["the ranges do not fit: rank 2 uses a value", "after the end of its own range", "the owner is rank 1"];
        refused_on_all(world, recording.sweep_between(start, early_end), ErrorKind::Tape, &words);
        recording.sweep_between(middle, end)?;
        recording.sweep_between(start, middle)?;
        assert_eq!(recording.adjoint(&x)?, 6.0 * own);

        recording.clear_adjoints_between(middle, end)?;
        let words = ["the ranges do not fit", "swept and not cleared"];
        refused_on_all(world, recording.sweep_between(middle, end), ErrorKind::Tape, &words);
        Ok(())
    });
}

#[test]
fn rewind_forgets_imports_and_what_was_cached() {
    on_three(|world| {
        let ([own, ..], recording) = (inputs(world), world.record()?);
        let x = recording.input(&[own, 1.0]);
        let theirs = shift_all(world, &x)?;
        let (kept, position) = (theirs[1] * 100.0, recording.position());
        assert_eq!(recording.gradient_of_sum(theirs[0] * 2.0)?.of(&x)?, [2.0, 0.0]);
        recording.rewind(position)?;
        assert_eq!(recording.statistics().imports, 1);
        // The slot that the import had now goes to another variable.
        let other = x[1] * 1000.0;
        assert_eq!(recording.gradient_of_sum(kept + other + theirs[0] * 5.0)?.of(&x)?, [5.0, 1100.0]);
        Ok(())
    });
}

#[test]
fn lists_are_renewed_after_the_owner_rewinds() {
    on_three(|world| {
        let recording = world.record()?;
        let (x, position) = (recording.input(&1.0), recording.position());
        let y = shift(world, x * 2.0)? * 3.0;
        assert_eq!(recording.gradient_of_sum(y)?.of(&x)?, 6.0);
        let y = if world.rank() == 0 { recording.rewind(position).map(|()| x * 50.0)? } else { y };
        assert_eq!(recording.gradient_of_sum(y)?.of(&x)?, [50.0, 6.0, 0.0][world.rank()]);
        Ok(())
    });
}

#[test]
fn lists_of_the_same_range_are_renewed_after_a_rewind_behind_it() {
    on_three(|world| {
        let outer = world.record()?;
        let x = outer.input(&1.0);
        let (theirs, inner) = (shift(world, x)?, world.record()?);
        let (start, y, end) = (inner.position(), theirs * 3.0, inner.position());
        for _ in 0..2 {
            inner.clear_adjoints();
            inner.seed(&y, &1.0)?;
            inner.sweep_between(start, end)?;
            assert_eq!(inner.adjoint(&x)?, 3.0);
            // The sweep has captured `x` behind the range, and now another variable takes that slot.
            inner.rewind(end)?;
            inner.input(&0.0);
        }
        Ok(())
    });
}

#[test]
fn vector_sweep() {
    on_three(|world| {
        let ([own, ..], recording) = (inputs(world), world.record()?);
        let x = recording.input(&own);
        let theirs = shift_all(world, &[x * x, x * x * x])?;
        let gradient = recording.gradients_of_sums(&[theirs[0] * 2.0, theirs[0] + theirs[1], theirs[1]])?;
        let expected = [4.0 * own, 2.0 * own + 3.0 * own * own, 3.0 * own * own];
        assert_eq!([0, 1, 2].map(|direction| gradient.of_direction(direction, &x).unwrap()), expected);
        Ok(())
    });
}

#[test]
fn second_order() {
    on_three(|world| {
        let ([own, left, right], recording) = (inputs(world), world.record_with::<Dual>()?);
        let x = recording.input(&Dual::variable(own));
        let slope = recording.gradient_of_sum(shift(world, x * x)? * x)?.of(&x)?;
        assert_eq!((slope.primal(), slope.tangent()), (left * left + 2.0 * own * right, 2.0 * (left + own + right)));
        Ok(())
    });
}

#[test]
fn enclosing_variable_is_an_input_of_the_nested_recording() {
    on_three(|world| {
        let ([own, ..], outer) = (inputs(world), world.record()?);
        let x = outer.input(&own);
        let square = x * x;
        let theirs = shift(world, square)?;
        let inner = world.record()?;
        let y = inner.input(&3.0);
        // The enclosing variable is imported before the nested one, and its adjoint so comes last.
        let first = theirs * 5.0;
        let second = shift(world, first * y)? * 2.0;
        assert_eq!(inner.gradient_of_sum(second)?.of(&(square, x))?, (30.0, 0.0));
        drop(inner);
        assert_eq!(outer.statistics().imports, 0);
        Ok(())
    });
}

#[test]
fn preaccumulation_and_parallel_map_capture_foreign_values() {
    on_three(|world| {
        let ([own, ..], recording) = (inputs(world), world.record()?);
        let x = recording.input(&own);
        let theirs = shift(world, x)?;
        let cube = preaccumulate(|| theirs * theirs * theirs);
        let sum = parallel::reduce(1000, |k| theirs * k as f64, |a, b| a + b).expect("there are items");
        let unchanged = preaccumulate(|| theirs);
        assert_eq!(recording.gradient_of_sum(cube + sum + unchanged)?.of(&x)?, 3.0 * own * own + 499_501.0);
        assert_eq!(recording.statistics().imports, 1);
        Ok(())
    });
}

#[test]
fn kernels_and_loops_import_their_inputs_and_export_their_outputs() {
    struct Square;

    impl Kernel for Square {
        type Input<A: Arithmetic> = [A; 1];
        type Output<A: Arithmetic> = [A; 1];

        fn evaluate<A: Arithmetic>(&self, [x]: [A; 1]) -> [A; 1] {
            [x * x]
        }
    }

    on_three(|world| {
        let ([own, ..], recording) = (inputs(world), world.record()?);
        let x = recording.input(&vec![own; 100]);
        let squares: Vec<Real> = shift_all(world, &x)?.into_iter().map(|x| Square.at([x])[0]).collect();
        let field = Field::new(&shift_all(world, &squares)?.into_iter().map(|x| [x]).collect::<Vec<_>>());
        let mut fourth = Field::<Real, 1>::zeros(100);
        Square.for_each(field.read(..), fourth.write(..))?;
        let sum: Real = shift_all(world, fourth.to_vec().as_flattened())?.into_iter().sum();
        assert_eq!(recording.gradient_of_sum(sum)?.of(&x)?, vec![4.0 * own.powi(3); 100]);
        Ok(())
    });
}

#[test]
fn finite_check_sees_what_importers_send() {
    on_three(|world| {
        let recording = world.record()?.with_hints(&[("ampi_finite_check", "true")]);
        let x = recording.input(&1.0);
        let theirs = shift(world, x * 2.0)?;
        assert_eq!(recording.gradient_of_sum(theirs * 3.0)?.of(&x)?, 6.0);
        let root = (region("root"), (theirs - if world.rank() == 1 { 2.0 } else { 0.0 }).sqrt()).1;
        refused_on_all(world, recording.gradient_of_sum(root), ErrorKind::Tape, &["rank 1", "not finite", "\"root\""]);
        Ok(())
    });
}

#[test]
fn imports_count_against_the_tape_limit() {
    on_three(|world| {
        let recording = world.record()?;
        let mut theirs = shift_all(world, &recording.input(&vec![1.0; 50_000]))?;
        recording.set_hint("ampi_tape_limit", "600 kB");
        ampi::import(&mut theirs);
        assert!(recording.statistics().bytes <= 600_000);
        refused_on_all(world, recording.gradient_of_sum(theirs[0]), ErrorKind::Tape, &["memory limit"]);
        Ok(())
    });
}

#[test]
fn statistics_and_profile_show_imports() {
    on_three(|world| {
        let recording = world.record()?;
        let theirs = shift_all(world, &recording.input(&[1.0; 10]))?;
        let outside = theirs[0] * 2.0;
        let inside: Real = (region("halo"), theirs[1..].iter().sum()).1;
        recording.gradient_of_sum(outside + inside)?;
        let (statistics, profile) = (recording.statistics(), recording.profile()?);
        assert_eq!((statistics.imports, statistics.regions[0].imports), (10, 9));
        assert_eq!(profile.regions.iter().map(|region| region.imports.total).collect::<Vec<_>>(), [3.0, 27.0]);
        assert!(profile.to_string().contains("imports"), "{profile}");
        Ok(())
    });
}

#[test]
fn threads_of_a_scope_import_from_other_ranks_and_export_to_them() {
    on_three(|world| {
        let ([own, left, right], recording) = (inputs(world), world.record()?);
        let x = recording.input(&vec![own; 2]);
        let theirs = shift_all(world, &x)?;
        let (a, b) = parallel::scope(|| rayon::join(|| theirs[0] * x[0], || theirs[1] * theirs[1]));
        let total = world.all_reduce(a, ampi::Sum)? / 3.0 + shift(world, b)? * 5.0;
        let gradient = recording.gradient_of_sum(total)?.of(&x)?;
        approx::assert_relative_eq!(gradient[..], [left + right, 10.0 * own], max_relative = 1e-15);
        Ok(())
    });
}
