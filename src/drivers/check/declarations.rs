//! Whether what is declared as local or replicated behaves so.
//!
//! A wrong declaration changes the differences just as it changes the derivative, so comparing them cannot find it.

use ampi_tape::Real;

use super::differences::Line;
use super::report::Verdict;
use crate::communicator::Communicator;
use crate::drivers::Distributed;
use crate::drivers::function::Function;
use crate::error::Result;
use crate::op::{Max, Min};

/// A step that is long enough to change every output that depends on the inputs.
const NUDGE: f64 = 1e-4;

type Finding = Option<(Verdict, String)>;

/// Each index that all ranks have, and whether its entry is equal on all. Lists are aligned at the front or the back.
fn equal_on_all(world: &Communicator, entries: &[f64], from_back: bool) -> Result<Vec<(usize, bool)>> {
    let count = world.all_reduce(entries.len(), Min)?;
    let first = if from_back { entries.len() - count } else { 0 };
    // MPI's maximum of NaNs varies, so a number stands in for them.
    let entries = entries[first..][..count].iter().map(|&x| if x.is_nan() { f64::MAX } else { x });
    let extremes = world.all_reduce(entries.map(|x| [x, -x]).collect::<Vec<_>>(), Max)?;
    let is_equal = |[high, low]: [f64; 2]| high == -low || (high + low) / high.abs() <= 1e-12;
    Ok((first..).zip(extremes.into_iter().map(is_equal)).collect())
}

fn first_unequal(world: &Communicator, entries: &[f64]) -> Result<Option<usize>> {
    Ok(equal_on_all(world, entries, false)?.into_iter().find_map(|(index, is_equal)| (!is_equal).then_some(index)))
}

/// Finds a replicated output that is not the same on all ranks, here or once the local inputs have moved apart.
pub(super) fn differing<F: Function<f64> + Function<Real>>(
    line: &Line<'_, F>,
    outputs: &Distributed<f64>,
) -> Result<Finding> {
    if let Some(index) = first_unequal(line.world, &outputs.replicated)? {
        let cause = format!("replicated output {index} differs between ranks: if each has a share, make it local");
        return Ok(Some((Verdict::OutputNotReplicated, cause)));
    }
    Ok(first_unequal(line.world, &line.outputs(NUDGE)?.replicated)?.map(|index| {
        let cause = format!(
            "replicated output {index} differs between ranks once their local inputs do: \
             an input that all ranks share is declared as local"
        );
        (Verdict::InputIsReplicated, cause)
    }))
}

/// Finds a local output or input that looks replicated.
pub(super) fn suspicious<F: Function<f64> + Function<Real>>(
    line: &Line<'_, F>,
    outputs: &Distributed<f64>,
    gradient: &Distributed<f64>,
    allows_equal_inputs: bool,
) -> Result<Finding> {
    let (world, ranks) = (line.world, line.world.size());
    if ranks == 1 {
        return Ok(None);
    }
    let (moved, inputs) = (line.outputs(NUDGE)?.local, &line.at.local);
    let has_local_inputs = world.all_reduce(inputs.len(), Max)? > 0;
    let first = |found: Option<usize>| {
        Ok::<_, crate::error::Error>(
            Some(world.all_reduce(found.unwrap_or(usize::MAX), Min)?).filter(|&it| it < usize::MAX),
        )
    };
    for from_back in [false, true] {
        // True shares differ once the ranks' inputs do. If they depend on replicated inputs alone, they may stay equal.
        let mut equal = equal_on_all(world, &moved, from_back)?.into_iter();
        let by_local = world.all_reduce(gradient.local.iter().any(|&it| it != 0.0), crate::op::LogicalOr)?;
        let found = equal.find(|&(index, is_equal)| {
            is_equal && outputs.local.get(index).is_some_and(|&y| y != moved[index]) && moved[index].is_finite()
        });
        if let Some(index) = first(found.map(|(index, _)| index).filter(|_| has_local_inputs && by_local))? {
            let cause = format!(
                "local output {index} is the same on all ranks, and so counts {ranks} times: make it replicated"
            );
            return Ok(Some((Verdict::OutputIsReplicated, cause)));
        }
        // A uniform field is equal on all ranks too. Unlike a parameter, its entries also equal their neighbours.
        let stands_alone = |index: usize| {
            [index.wrapping_sub(1), index + 1].iter().all(|&next| inputs.get(next) != Some(&inputs[index]))
        };
        let mut equal = equal_on_all(world, inputs, from_back)?.into_iter();
        let found = equal.find(|&(index, is_equal)| is_equal && stands_alone(index) && inputs[index].is_normal());
        if let Some(index) = first(found.map(|(index, _)| index).filter(|_| !allows_equal_inputs))? {
            let cause = format!(
                "local input {index} has the same value on all ranks. If it is one shared parameter, each rank has only \
                 a share of its derivative: make it replicated. If not, call `allow_equal_local_inputs`"
            );
            return Ok(Some((Verdict::InputIsReplicated, cause)));
        }
    }
    Ok(None)
}
