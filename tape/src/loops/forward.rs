//! Runs a loop: checks it, computes its values, and has it recorded.

use std::ops::Range;

use rayon::prelude::*;

use super::access::{Arguments, Target, Targets};
use super::body::LoopBody;
use super::check::{Pair, count_items};
use super::entry::PendingEntry;
use super::pass::Direct;
use super::rows::{FieldAccess, Rows};
use super::shape::{LoopShape, Manner};
use super::{log, primal, program};
use crate::engine::Result;
use crate::engine::stack::hidden_from_stolen_jobs;
use crate::scalar::numbers::{self, Sealed};
use crate::scalar::{Private, Scalar, words};

/// A parallel loop gives each task this many items.
const TASK_SIZE: usize = 1 << 9;
/// After this many tasks it stores their results, which bounds the memory that these take.
const TASKS_PER_BATCH: usize = 1 << 6;

/// Makes a kernel's input of what an item reads, and perhaps of its targets' rows.
pub trait Feed<Read, Own, Input> {
    const IS_IN_PLACE: bool;

    fn input(read: Read, own: impl FnOnce() -> Own) -> Input;
}

/// The kernel does not see its targets.
pub struct Apart;

impl<Read, Own> Feed<Read, Own, Read> for Apart {
    const IS_IN_PLACE: bool = false;

    #[inline(always)]
    fn input(read: Read, _: impl FnOnce() -> Own) -> Read {
        read
    }
}

/// The kernel takes what is read, and what its targets hold.
pub struct InPlace;

impl<Own, Input: Pair<Own>> Feed<Input::Read, Own, Input> for InPlace {
    const IS_IN_PLACE: bool = true;

    #[inline(always)]
    fn input(read: Input::Read, own: impl FnOnce() -> Own) -> Input {
        Input::of(read, own())
    }
}

pub fn run<K, T, I, O, F>(kernel: &K, arguments: I, targets: O, _: F) -> Result<()>
where
    K: LoopBody + ?Sized,
    T: Scalar,
    I: Arguments<T>,
    O: Targets<T, Item = K::Output<T::Untaped>>,
    F: Feed<I::Item, O::Item, K::Input<T::Untaped>>,
{
    run_and_record(
        kernel,
        &arguments,
        targets,
        Manner { is_parallel: false, is_in_place: F::IS_IN_PLACE },
        |targets, places, items, log| {
            let logged = log.len() / items.len();
            for_each_line(places, items.clone(), &mut |line, shifts| {
                if !T::mode(Private).is_taped || logged == 0 {
                    return plain_loop::<K, T, I, O, F>(kernel, &arguments, targets, line, shifts);
                }
                for item in line {
                    let log = &mut log[(item - items.start) * logged..][..logged];
                    let output = log::evaluate(kernel, input::<T, I, O, F, _>(&arguments, targets, item, shifts), log);
                    targets.store(item, &shifts[arguments.places(Private)..], output, Private);
                }
            });
        },
    )
}

/// A function of its own, so that the compiler knows that the references do not alias.
#[inline(never)]
fn plain_loop<K, T, I, O, F>(kernel: &K, arguments: &I, targets: &mut O, items: Range<usize>, shifts: &[usize])
where
    K: LoopBody + ?Sized,
    T: Scalar,
    I: Arguments<T>,
    O: Targets<T, Item = K::Output<T::Untaped>>,
    F: Feed<I::Item, O::Item, K::Input<T::Untaped>>,
{
    let shifts = &shifts[..arguments.places(Private) + targets.places(Private)];
    for item in items {
        let output = kernel.compute(input::<T, I, O, F, _>(arguments, targets, item, shifts));
        targets.store(item, &shifts[arguments.places(Private)..], output, Private);
    }
}

#[inline(always)]
fn input<T: Scalar, I: Arguments<T>, O: Targets<T>, F: Feed<I::Item, O::Item, X>, X>(
    arguments: &I,
    targets: &O,
    item: usize,
    shifts: &[usize],
) -> X {
    F::input(
        arguments.fetch(item, shifts, Private),
        #[inline(always)]
        || targets.load(item, &shifts[arguments.places(Private)..], Private),
    )
}

/// Cuts `items` where a line of a grid ends, and visits each part with the [shift](super::place::Item) of each place.
fn for_each_line(places: &[FieldAccess], mut items: Range<usize>, visit: &mut dyn FnMut(Range<usize>, &[usize])) {
    let mut shifts = vec![0; places.len()];
    while !items.is_empty() {
        let mut line = items.clone();
        for (shift, FieldAccess { rows, .. }) in shifts.iter_mut().zip(places) {
            *shift = rows.row(line.start, 0).wrapping_sub(line.start);
            if let Rows::Grid(table) = rows {
                line.end = line.end.min(line.start + table.tile().rest(line.start).extents[0]);
            }
        }
        items.start = line.end;
        visit(line, &shifts);
    }
}

/// The threads compute the items' results, and this one stores them in order.
pub fn run_in_parallel<K, T, I, O, F>(kernel: &K, arguments: I, targets: O, _: F) -> Result<()>
where
    K: LoopBody + Sync + ?Sized,
    T: Scalar,
    I: Arguments<T>,
    O: Targets<T, Item = K::Output<T::Untaped>>,
    F: Feed<I::Item, O::Item, K::Input<T::Untaped>>,
{
    run_and_record(
        kernel,
        &arguments,
        targets,
        Manner { is_parallel: true, is_in_place: F::IS_IN_PLACE },
        |targets, places, items, mut log| {
            let (outputs, logged) = (K::Output::<T::Untaped>::COUNT, log.len() / items.len());
            let mut results = vec![T::Untaped::default(); items.len().min(TASK_SIZE * TASKS_PER_BATCH) * outputs];
            for first in items.clone().step_by(TASK_SIZE * TASKS_PER_BATCH) {
                let batch = first..items.end.min(first + TASK_SIZE * TASKS_PER_BATCH);
                let tasks = results[..batch.len() * outputs].chunks_mut(TASK_SIZE * outputs);
                let tasks: Vec<_> =
                    tasks.map(|task| (log.split_off_mut(..task.len() / outputs * logged), task)).collect();
                let compute = |first: usize, log: Option<&mut [f64]>, results: &mut [T::Untaped]| {
                    let log = log.expect("the log has room for every item");
                    for_each_line(places, first..first + results.len() / outputs, &mut |line, shifts| {
                        for (item, i) in line.map(|item| (item, item - first)) {
                            let input = input::<T, I, O, F, _>(&arguments, targets, item, shifts);
                            let output = if T::mode(Private).is_taped && logged > 0 {
                                log::evaluate(kernel, input, &mut log[i * logged..][..logged])
                            } else {
                                kernel.compute(input)
                            };
                            let result = &mut results[i * outputs..][..outputs];
                            numbers::visit(&output, |k, number| result[k] = number);
                        }
                    });
                };
                let tasks = tasks.into_par_iter().enumerate();
                hidden_from_stolen_jobs(|| {
                    tasks.for_each(|(task, (log, results))| compute(first + task * TASK_SIZE, log, results))
                });
                for_each_line(places, batch, &mut |line, shifts| {
                    for item in line {
                        let result = &results[(item - first) * outputs..][..outputs];
                        targets.store(
                            item,
                            &shifts[arguments.places(Private)..],
                            numbers::build(|k| result[k]),
                            Private,
                        );
                    }
                });
            }
        },
    )
}

/// Checks the loop, computes it, and records it.
///
/// `compute` runs the items that generated code does not. It gets the targets, all places, the items, and the log to fill
/// for those. The log is empty unless the adjoint needs results of users' own functions.
fn run_and_record<K: LoopBody + ?Sized, T: Scalar, O: Targets<T>>(
    kernel: &K,
    arguments: &impl Arguments<T>,
    mut targets: O,
    manner: Manner,
    mut compute: impl FnMut(&mut O, &[FieldAccess], Range<usize>, &mut [f64]),
) -> Result<()> {
    let mut read = Vec::new();
    arguments.list(&mut read, Private);
    let changed = listed(&mut targets);
    let items = count_items(&read, &changed, manner.is_in_place)?;
    if items == 0 {
        return Ok(());
    }
    let shape = LoopShape::new(&read, &changed, items, manner);
    let trace = || program::trace(kernel);
    let mut pending = None;
    if T::mode(Private).is_taped {
        pending = PendingEntry::new::<T::Untaped>(&read, &changed, &shape, &trace)?;
    }
    targets.open(Private);
    let pass = (words::<T::Untaped>() == 1).then(|| primal::pass(&listed(&mut targets), &shape, &trace)).flatten();
    if let Some(pass) = pass {
        let mut direct = Direct::new(&pass);
        for tile in pass.tiles() {
            if !(tile.is_regular && primal::run(&mut direct, tile, &read, listed(&mut targets))) {
                compute(&mut targets, &shape.places, tile.items(), &mut []);
            }
        }
    } else {
        compute(&mut targets, &shape.places, 0..items, pending.as_mut().map_or(&mut [], PendingEntry::log));
    }
    targets.close(Private);
    let mut variables = pending.map(PendingEntry::record).unwrap_or_default().into_iter();
    listed(&mut targets).into_iter().for_each(|target| *target.variable = variables.next());
    Ok(())
}

fn listed<T: Scalar>(targets: &mut impl Targets<T>) -> Vec<Target<'_>> {
    let mut list = Vec::new();
    targets.list(&mut list, Private);
    list
}
