//! Runs a loop: checks it, computes its values, and has it recorded.

use rayon::prelude::*;

use super::access::{Arguments, Targets, count_items};
use super::body::LoopBody;
use super::entry::PendingEntry;
use super::{log, program};
use crate::engine::Result;
use crate::engine::stack::hidden_from_stolen_jobs;
use crate::scalar::numbers::{self, Sealed};
use crate::scalar::{Private, Scalar};

/// A parallel loop gives each task this many items.
const TASK_SIZE: usize = 1 << 9;
/// After this many tasks it stores their results, which bounds the memory that these take.
const TASKS_PER_BATCH: usize = 1 << 6;

pub fn run<K, T, I, O>(kernel: &K, arguments: I, targets: O) -> Result<()>
where
    K: LoopBody + ?Sized,
    T: Scalar,
    I: Arguments<T, Item = K::Input<T::Untaped>>,
    O: Targets<T, Item = K::Output<T::Untaped>>,
{
    run_and_record(kernel, &arguments, targets, false, |targets, items, log| {
        if !T::mode(Private).is_taped || log.is_empty() {
            return plain_loop(kernel, &arguments, targets, items);
        }
        for (item, log) in log.chunks_exact_mut(log.len() / items).enumerate() {
            targets.store(item, log::evaluate(kernel, arguments.fetch(item, Private), log), Private);
        }
    })
}

/// A function of its own, so that the compiler knows that the references do not alias.
#[inline(never)]
fn plain_loop<K, T, I, O>(kernel: &K, arguments: &I, targets: &mut O, items: usize)
where
    K: LoopBody + ?Sized,
    T: Scalar,
    I: Arguments<T, Item = K::Input<T::Untaped>>,
    O: Targets<T, Item = K::Output<T::Untaped>>,
{
    for item in 0..items {
        targets.store(item, kernel.compute(arguments.fetch(item, Private)), Private);
    }
}

/// The threads compute the items' results, and this one stores them in order.
pub fn run_in_parallel<K, T, I, O>(kernel: &K, arguments: I, targets: O) -> Result<()>
where
    K: LoopBody + Sync + ?Sized,
    T: Scalar,
    I: Arguments<T, Item = K::Input<T::Untaped>>,
    O: Targets<T, Item = K::Output<T::Untaped>>,
{
    run_and_record(kernel, &arguments, targets, true, |targets, items, mut log| {
        let (outputs, logged) = (K::Output::<T::Untaped>::COUNT, log.len() / items);
        let mut results = vec![T::Untaped::default(); items.min(TASK_SIZE * TASKS_PER_BATCH) * outputs];
        for first in (0..items).step_by(TASK_SIZE * TASKS_PER_BATCH) {
            let batch = first..items.min(first + TASK_SIZE * TASKS_PER_BATCH);
            let tasks = results[..batch.len() * outputs].chunks_mut(TASK_SIZE * outputs);
            let tasks: Vec<_> = tasks.map(|task| (log.split_off_mut(..task.len() / outputs * logged), task)).collect();
            let compute = |task: usize, log: Option<&mut [f64]>, results: &mut [T::Untaped]| {
                let log = log.expect("the log has room for every item");
                for (i, result) in results.chunks_exact_mut(outputs).enumerate() {
                    let input = arguments.fetch(first + task * TASK_SIZE + i, Private);
                    let output = if T::mode(Private).is_taped && logged > 0 {
                        log::evaluate(kernel, input, &mut log[i * logged..][..logged])
                    } else {
                        kernel.compute(input)
                    };
                    numbers::visit(&output, |k, number| result[k] = number);
                }
            };
            let tasks = tasks.into_par_iter().enumerate();
            hidden_from_stolen_jobs(|| tasks.for_each(|(task, (log, results))| compute(task, log, results)));
            for (item, result) in batch.zip(results.chunks_exact(outputs)) {
                targets.store(item, numbers::build(|k| result[k]), Private);
            }
        }
    })
}

/// Checks the loop, calls `compute`, and records the loop. `compute` gets the targets, the number of items, and the log
/// to fill. The log is empty unless the adjoint needs results of users' own functions.
fn run_and_record<K: LoopBody + ?Sized, T: Scalar, O: Targets<T>>(
    kernel: &K,
    arguments: &impl Arguments<T>,
    mut targets: O,
    is_parallel: bool,
    compute: impl FnOnce(&mut O, usize, &mut [f64]),
) -> Result<()> {
    let (mut read, mut changed) = (Vec::new(), Vec::new());
    arguments.list(&mut read, Private);
    targets.list(&mut changed, Private);
    let items = count_items(&read, &changed)?;
    if items == 0 {
        return Ok(());
    }
    if !T::mode(Private).is_taped {
        compute(&mut targets, items, &mut []);
        return Ok(());
    }
    let mut pending = PendingEntry::new::<T::Untaped>(&read, &changed, items, is_parallel, &|| program::trace(kernel))?;
    compute(&mut targets, items, pending.as_mut().map_or(&mut [], PendingEntry::log));
    let mut variables = pending.map(PendingEntry::record).unwrap_or_default().into_iter();
    let mut changed = Vec::new();
    targets.list(&mut changed, Private);
    changed.into_iter().for_each(|target| *target.variable = variables.next());
    Ok(())
}
