//! The results of named regions, and the search for the first whose derivative is wrong.

use std::any::Any;
use std::cell::RefCell;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use ampi_tape::hook::shapes::{self, Leaves, ShapeOrResult};
use ampi_tape::{Real, Scalar, Shape};

use super::differences::{Line, agree};
use super::report::Place;
use crate::drivers::Distributed;
use crate::drivers::function::Function;
use crate::drivers::stale::DriverRecording;
use crate::drivers::vectors::{finite_or_zero, local_norm, random};
use crate::error::Result;
use crate::op::{Max, Sum};

/// A region's name and its result.
type Probe<T> = (String, Vec<T>);

thread_local! {
    /// While a check collects them: a `Vec<Probe<T>>` for the scalar that it runs.
    static PROBES: RefCell<Option<Box<dyn Any>>> = const { RefCell::new(None) };
}

/// Runs `body` as a named [`region`](crate::region), and lets a [`Check`](super::Check) see its result: a
/// [`Shape`], or a `Result` of one.
///
/// When a check fails, it names the first region whose result has a wrong derivative. Otherwise this costs nothing more.
pub fn region<S: ShapeOrResult>(name: &str, body: impl FnOnce() -> S) -> S {
    let result = {
        let _region = ampi_tape::region(name);
        body()
    };
    PROBES.with_borrow_mut(|probes| {
        let probes =
            probes.as_mut().and_then(|probes| probes.downcast_mut::<Vec<Probe<<S::Shape as Shape>::Scalar>>>());
        if let Some((probes, shape)) = probes.zip(S::shape(&result)) {
            let Leaves { mut scalars, fields } = Leaves::of(shape);
            scalars.extend(fields.into_iter().flat_map(shapes::scalars_of::<<S::Shape as Shape>::Scalar>));
            probes.push((name.into(), scalars));
        }
    });
    result
}

fn collect_probes<T: Scalar>(run: impl FnOnce() -> Result<Distributed<T>>) -> Result<Vec<Probe<T>>> {
    let outer = PROBES.replace(Some(Box::new(Vec::<Probe<T>>::new())));
    let outputs = catch_unwind(AssertUnwindSafe(run));
    let probes = PROBES.replace(outer).and_then(|probes| probes.downcast().ok());
    outputs.unwrap_or_else(|panic| resume_unwind(panic)).map(|_| *probes.unwrap_or_default())
}

/// The first index below `count` that is wrong. `is_wrong` tells whether a range holds one.
fn bisect(count: usize, mut is_wrong: impl FnMut(Range<usize>) -> Result<bool>) -> Result<Option<usize>> {
    let mut range = 0..count;
    if range.is_empty() || !is_wrong(range.clone())? {
        return Ok(None);
    }
    while range.len() > 1 {
        let middle = range.start.midpoint(range.end);
        range = if is_wrong(range.start..middle)? { range.start..middle } else { middle..range.end };
    }
    Ok(Some(range.start))
}

/// Bisects the regions and then the ranks. Each test of a range takes one sweep.
pub(super) fn first_wrong_region<F: Function<f64> + Function<Real>>(
    line: &Line<'_, F>,
    step: f64,
    tolerance: f64,
) -> Result<Option<Place>> {
    let world = line.world;
    let (below, above) = (collect_probes(|| line.outputs(-step))?, collect_probes(|| line.outputs(step))?);
    let recording = DriverRecording::new(world)?;
    let inputs = recording.distributed_input(line.at);
    let probes = collect_probes(|| recording.evaluate(|| line.function.evaluate(world, &inputs)))?;

    // Each result is weighted by the inverse of its size, so that a large right one does not hide a small wrong one.
    let weighted =
        probes.iter().zip(below.iter().zip(&above)).zip(0..).map(|(((_, result), (below, above)), number)| {
            let slopes: Vec<f64> =
                above.1.iter().zip(&below.1).map(|(above, below)| (above - below) / (2.0 * step)).collect();
            let sizes = slopes.iter().zip(&above.1).map(|(slope, y)| finite_or_zero(slope.hypot(0.01 * y)));
            let size = local_norm(&sizes.collect::<Vec<_>>());
            let weight = |index: usize| match result[index].value().is_finite() {
                true => random([world.rank() as u64, number, index as u64]) / if size > 0.0 { size } else { 1.0 },
                false => 0.0,
            };
            let weights: Vec<f64> = (0..result.len().min(slopes.len())).map(weight).collect();
            let difference: f64 =
                weights.iter().zip(&slopes).filter(|term| *term.0 != 0.0).map(|(weight, slope)| weight * slope).sum();
            (&result[..weights.len()], weights, difference)
        });
    let weighted: Vec<_> = weighted.collect();
    let is_wrong = |regions: Range<usize>, ranks: Range<usize>| {
        let chosen = || weighted.iter().take(regions.end).skip(regions.start).filter(|_| ranks.contains(&world.rank()));
        let results = Distributed::local(chosen().flat_map(|probe| probe.0).copied().collect::<Vec<_>>());
        let weights = Distributed::local(chosen().flat_map(|probe| &probe.1).copied().collect::<Vec<_>>());
        recording.sweep_weighted(&results, &[weights])?;
        let derivative = recording.adjoint(&inputs)?.weighted_sum(world, line.direction)?;
        let difference = world.all_reduce(chosen().map(|probe| probe.2).sum::<f64>(), Sum)?;
        Ok(!agree(derivative, difference, 1.0, 10.0 * tolerance))
    };
    let Some(index) = bisect(world.all_reduce(weighted.len(), Max)?, |regions| is_wrong(regions, 0..world.size()))?
    else {
        return Ok(None);
    };
    let Some(rank) = bisect(world.size(), |ranks| is_wrong(index..index + 1, ranks))? else { return Ok(None) };
    let mut place =
        probes.get(index).map(|(name, _)| (name.clone(), probes[..index].iter().filter(|it| it.0 == *name).count()));
    world.broadcast_structure(&mut place, rank)?;
    Ok(place.map(|(region, earlier_calls)| Place { region, call: earlier_calls + 1, rank }))
}
