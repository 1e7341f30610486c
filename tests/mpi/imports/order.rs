//! When adjoints are sent and awaited. Each program here is wrong, or hangs, if one rule of the sweep is broken.

use std::thread::sleep;
use std::time::Duration;

use ampi::external::{External, Failure};
use ampi::testing::Job;
use ampi::{ErrorKind, Real, SendMode, Sum, To, pause};

use super::{inputs, on_three, receive_bytes, send_bytes, shift, shift_all};
use crate::{refused_on_all, ring};

/// The identity, whose adjoint first calls a function.
struct InSweep<F>(F);

impl<F: FnMut() -> ampi::Result<()> + 'static> External for InSweep<F> {
    fn value(&mut self, inputs: &[f64]) -> Result<Vec<f64>, Failure> {
        Ok(inputs.to_vec())
    }

    fn adjoint(&mut self, of_outputs: &[f64], of_inputs: &mut [f64]) -> Result<(), Failure> {
        of_inputs.copy_from_slice(of_outputs);
        Ok(self.0()?)
    }
}

/// `x`, by way of an entry whose sweep takes so many milliseconds.
fn delayed(x: Real, milliseconds: u64) -> ampi::Result<Real> {
    let wait = move || {
        sleep(Duration::from_millis(milliseconds));
        Ok(())
    };
    Ok(InSweep(wait).call(&[x])?[0])
}

#[test]
fn receive_waits_for_the_importers_of_what_arrived() {
    on_three(|world| {
        let ([own, ..], (left, right), recording) = (inputs(world), ring(world), world.record()?);
        let x = recording.input(&own);
        let mut typed = Real::ZERO;
        world.send_receive_into(&(x * x), right, &mut typed, left)?;
        assert_eq!(recording.gradient_of_sum(shift(world, typed)? * 3.0)?.of(&x)?, 6.0 * own);
        Ok(())
    });
}

#[test]
fn completion_of_a_collective_waits_for_the_importers_of_its_results() {
    on_three(|world| {
        let ([own, ..], recording) = (inputs(world), world.record()?);
        let x = recording.input(&own);
        let total = shift(world, world.all_reduce(x * x, Sum)?)?;
        let blocks = shift_all(world, &world.all_to_all(&[x, x * 2.0, x * 4.0])?)?;
        let share = total + blocks[0] + blocks[1] + blocks[2];
        assert_eq!(recording.gradient_of_sum(share)?.of(&x)?, 6.0 * own + 7.0);
        Ok(())
    });
}

#[test]
fn paused_receive_does_not_wait_for_importers() {
    on_three(|world| {
        let ([own, ..], (left, right), recording) = (inputs(world), ring(world), world.record()?);
        let x = recording.input(&own);
        let square = x * x;
        if world.rank() == 0 {
            send_bytes(world, &[square], right)?;
            (pause(), world.receive::<Real>(right)).1?;
        }
        let mut share = Real::ZERO;
        if world.rank() == 1 {
            share = receive_bytes(world, 1, left)?[0] * 5.0;
            world.send(&share, left)?;
        }
        assert_eq!(recording.gradient_of_sum(share)?.of(&x)?, if world.rank() == 0 { 20.0 } else { 0.0 });
        Ok(())
    });
}

#[test]
fn values_that_go_back_and_forth_are_awaited_one_by_one() {
    on_three(|world| {
        let recording = world.record()?;
        let x = recording.input(&1.0);
        let last = (0..30).try_fold(x, |value, _| shift(world, value * 2.0))?;
        assert_eq!(recording.gradient_of_sum(last * 1.0)?.of(&x)?, 2.0_f64.powi(30));
        Ok(())
    });
}

#[test]
fn imports_in_any_order_arrive_before_their_entries_are_swept() {
    on_three(|world| {
        let (count, recording) = (3000, world.record()?);
        let x = recording.input(&1.0);
        // Each value depends on the one before, so an adjoint that comes late is lost for all earlier ones.
        let chain: Vec<Real> = std::iter::successors(Some(x), |&value| Some(value + x)).take(count).collect();
        let theirs = shift_all(world, &chain)?;
        let orders = [
            (0..count).rev().collect::<Vec<_>>(),
            (0..count).map(|k| k * k % count).collect(),
            (0..count).step_by(7).collect(),
        ];
        let share: Real = orders.iter().flatten().map(|&k| theirs[k] * 2.0).sum();
        let expected: usize = orders.iter().flatten().map(|k| 2 * (k + 1)).sum();
        assert_eq!(recording.gradient_of_sum(share)?.of(&x)?, expected as f64);
        Ok(())
    });
}

#[test]
fn batches_leave_before_a_wait_of_the_journal() {
    on_three(|world| {
        let ([own, ..], (left, right), recording) = (inputs(world), ring(world), world.record()?);
        let x = recording.input(&own);
        world.send(&x, To::rank(left).mode(SendMode::Buffered))?;
        let (typed, _) = world.receive::<Real>(right)?;
        // The owner answers the typed message only after the import's adjoint has come from the rank that sent it.
        assert_eq!(recording.gradient_of_sum(shift(world, typed * typed)? * 3.0)?.of(&x)?, 6.0 * own);
        Ok(())
    });
}

#[test]
fn external_adjoint_that_communicates_begins_after_its_importers_are_heard() {
    Job::new([4]).time_limit(Duration::from_secs(30)).run(|world| {
        let pair = world.split([0, 3].contains(&world.rank()).then_some(0), 0)?;
        let recording = world.record()?;
        let x = recording.input(&1.0);
        let operand = if world.rank() == 2 { receive_bytes(world, 1, 3)?[0] * 10.0 } else { x };
        let sum = world.immediate_all_reduce(operand, Real::ZERO, Sum)?;
        if let Some(pair) = pair {
            let blocking = pair.clone();
            let y = pair.call_external(InSweep(move || blocking.barrier()), &[x])?;
            if world.rank() == 3 {
                send_bytes(world, &y, 2)?;
            }
        }
        // The importer needs rank 1's late part of the sum, which rank 0 cannot pass on from inside the external adjoint.
        let share = delayed(sum.into_data()?.1, if world.rank() == 1 { 200 } else { 0 })?;
        assert_eq!(recording.gradient_of_sum(share)?.of(&x)?, [4.0, 4.0, 0.0, 44.0][world.rank()]);
        Ok(())
    });
}

#[test]
fn batches_leave_before_an_external_adjoint_that_communicates() {
    on_three(|world| {
        let ([own, ..], recording, blocking) = (inputs(world), world.record()?, world.duplicate()?);
        let x = recording.input(&own);
        let y = world.call_external(InSweep(move || blocking.barrier()), &[x * x])?[0];
        assert_eq!(recording.gradient_of_sum(shift(world, y)? * 3.0)?.of(&x)?, 6.0 * own);
        Ok(())
    });
}

/// Rank 1's sweep cannot end until rank 0's has used the adjoints from its start.
#[test]
fn pipeline_is_swept_as_a_pipeline() {
    on_three(|world| {
        let (recording, signals) = (world.record()?, world.duplicate()?);
        let x = recording.input(&1.0);
        let share = match world.rank() {
            0 => {
                let signalling = InSweep(move || signals.send(&0_u8, 1)).call(&[x * 2.0])?[0];
                send_bytes(world, &[signalling], 1).map(|()| Real::ZERO)?
            }
            1 => {
                let waiting = InSweep(move || signals.receive::<u8>(0).map(drop)).call(&[x])?[0];
                waiting + receive_bytes(world, 1, 0)?[0] * 3.0
            }
            _ => Real::ZERO,
        };
        assert_eq!(recording.gradient_of_sum(share)?.of(&x)?, [6.0, 1.0, 0.0][world.rank()]);
        Ok(())
    });
}

#[test]
fn batches_leave_at_intervals() {
    on_three(|world| {
        let (stages, recording) = (8, world.record()?);
        let x = recording.input(&1.0);
        let trace = world.trace()?;
        let mut share = Real::ZERO;
        for _ in 0..stages {
            let start = if world.rank() == 0 { x * 1.0 } else { receive_bytes(world, 1, world.rank() - 1)?[0] };
            let end = (0..100_000).fold(start, |value, _| value * 1.0);
            match world.rank() {
                2 => share += end,
                rank => send_bytes(world, &[end], rank + 1)?,
            }
        }
        assert_eq!(recording.gradient_of_sum(share)?.of(&x)?, if world.rank() == 0 { 8.0 } else { 0.0 });
        let folder = tempfile::tempdir()?;
        trace.write(folder.path().join("trace.json"))?;
        if world.rank() == 0 {
            let trace: serde_json::Value = serde_json::from_slice(&std::fs::read(folder.path().join("trace.json"))?)?;
            let events = trace["traceEvents"].as_array().expect("it is a list");
            // The last rank never waits, and nothing typed is active, so all its arrows are batches sent on the way.
            assert_eq!(events.iter().filter(|event| event["ph"] == "s" && event["pid"] == 2).count(), stages);
        }
        Ok(())
    });
}

#[test]
fn adjoints_are_added_in_a_fixed_order() {
    on_three(|world| {
        let mut gradients = Vec::new();
        for late in [1, 2] {
            let recording = world.record()?;
            let x = recording.input(&1.0);
            let mut bytes = (x * 1.0).to_bytes();
            world.broadcast(&mut bytes, 0)?;
            // Whether the 1 survives depends on the order of the sum.
            let share = Real::from_bytes(bytes) * [1e17, -1e17, 1.0][world.rank()];
            gradients
                .push(recording.gradient_of_sum(delayed(share, if world.rank() == late { 150 } else { 0 })?)?.of(&x)?);
        }
        assert_eq!(gradients[0].to_bits(), gradients[1].to_bits());
        Ok(())
    });
}

#[test]
fn long_wait_names_the_importer() {
    let output = Job::new([3]).env("AMPI_SWEEP_WARNING", "0.1").run(|world| {
        let recording = world.record()?;
        let share =
            delayed(shift(world, recording.input(&1.0).sin())? * 2.0, if world.rank() == 2 { 1000 } else { 0 })?;
        recording.set_hint("ampi_sweep_time_limit", if world.rank() == 1 { "0.5" } else { "20" });
        let words = ["rank 1 waits on rank 2 for the adjoint of a value that it imported"];
        refused_on_all(world, recording.gradient_of_sum(share), ErrorKind::TimedOut, &words);
        Ok(())
    });
    assert!(output.contains("s now, rank 1 waits on rank 2 for the adjoint of a value that it imported"), "{output}");
}
