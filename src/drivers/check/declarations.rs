//! Whether what is declared as local or replicated behaves so. No difference can show that.

use ampi_tape::Real;

use super::Verdict;
use super::differences::Line;
use crate::communicator::Communicator;
use crate::drivers::Distributed;
use crate::drivers::function::Function;
use crate::error::Result;
use crate::op::{Max, Min};

/// A step that changes every output that depends on the inputs.
const NUDGE: f64 = 1e-4;

type Finding = Option<(Verdict, String)>;

/// For each of the entries that all ranks have, counted from the front or the back: whether they are equal.
fn equal_on_all(world: &Communicator, entries: &[f64], from_back: bool) -> Result<Vec<(usize, bool)>> {
    let count = world.all_reduce(entries.len(), Min)?;
    let first = if from_back { entries.len() - count } else { 0 };
    let extremes = world.all_reduce(entries[first..][..count].iter().map(|&x| [x, -x]).collect::<Vec<_>>(), Max)?;
    Ok((first..).zip(extremes).map(|(index, [high, low])| (index, high + low <= 1e-12 * high.abs())).collect())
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
        // Shares part when the ranks' inputs do. With replicated inputs alone, equal shares prove nothing.
        let mut equal = equal_on_all(world, &moved, from_back)?.into_iter();
        let by_local = world.all_reduce(gradient.local.iter().any(|&it| it != 0.0), crate::op::LogicalOr)?;
        let found =
            equal.find(|&(index, is_equal)| is_equal && outputs.local.get(index).is_some_and(|&y| y != moved[index]));
        if let Some(index) = first(found.map(|(index, _)| index).filter(|_| has_local_inputs && by_local))? {
            let cause = format!(
                "local output {index} is the same on all ranks, and so counts {ranks} times: make it replicated"
            );
            return Ok(Some((Verdict::OutputIsReplicated, cause)));
        }
        // A uniform field is equal on all ranks too, but not different from its neighbours.
        let stands_alone = |index: usize| {
            [index.wrapping_sub(1), index + 1].iter().all(|&next| inputs.get(next) != Some(&inputs[index]))
        };
        let mut equal = equal_on_all(world, inputs, from_back)?.into_iter();
        let found = equal.find(|&(index, is_equal)| is_equal && stands_alone(index) && inputs[index] != 0.0);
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
