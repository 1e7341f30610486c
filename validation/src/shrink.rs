//! Makes a failing case small.

use std::collections::{HashMap, HashSet};

use crate::case::{Case, Control, Step};
use crate::reference::{self, StepId};

/// Removes steps and ranks for as long as the program stays legal and keeps failing.
///
/// `first_failure` is given candidates and returns the index of one that fails, so that one launch can try many.
pub fn shrink(mut case: Case, mut first_failure: impl FnMut(&[Case]) -> Option<usize>) -> Case {
    let mut chunk = case.step_count().div_ceil(4).max(1);
    loop {
        let bundles = bundles(&case);
        chunk = chunk.min(bundles.len().div_ceil(2).max(1));
        let shorter = bundles.chunks(chunk).rev().map(|removed| without(&case, &removed.concat()));
        let smaller = without_last_rank(&case).into_iter().chain(shorter);
        let mut candidates: Vec<_> = smaller.filter_map(|program| reference::solve(program).ok()).collect();
        match first_failure(&candidates) {
            Some(index) => case = candidates.swap_remove(index),
            None if chunk == 1 => return case,
            None => chunk /= 2,
        }
    }
}

/// The steps, grouped into those that can only go together, such as a send and its receive.
fn bundles(case: &Case) -> Vec<Vec<StepId>> {
    let ids = case.steps.iter().enumerate().flat_map(|(rank, steps)| (0..steps.len()).map(move |index| (rank, index)));
    let mut bundles: Vec<_> = ids.map(|id| vec![id]).collect();
    let mut bundle_of: HashMap<_, _> = bundles.iter().enumerate().map(|(index, bundle)| (bundle[0], index)).collect();
    for (one, other) in reference::interpret(case).map(|outcome| outcome.partners).unwrap_or_default() {
        let (kept, moved) = (bundle_of[&one], std::mem::take(&mut bundles[bundle_of[&other]]));
        bundle_of.extend(moved.iter().map(|&id| (id, kept)));
        bundles[kept].extend(moved);
    }
    bundles.retain(|bundle| !bundle.is_empty());
    // Steps that are close in time then share a chunk.
    bundles.sort_by_key(|bundle| bundle.iter().map(|&(rank, index)| 1000 * index / case.steps[rank].len()).min());
    bundles
}

/// Waits lose the requests whose steps are removed.
fn without(case: &Case, removed: &[StepId]) -> Case {
    let mut case = case.clone();
    for (rank, steps) in case.steps.iter_mut().enumerate() {
        let (mut indices, mut names) = (0.., HashSet::new());
        steps.retain(|_| indices.next().is_some_and(|index| !removed.contains(&(rank, index))));
        steps.retain_mut(|step| match step {
            Step::Transfer(transfer) => {
                names.extend(transfer.request.clone());
                true
            }
            Step::Control(Control::Wait { requests, .. }) => {
                requests.retain(|name| names.contains(name));
                !requests.is_empty()
            }
            _ => true,
        });
    }
    case
}

fn without_last_rank(case: &Case) -> Option<Case> {
    let mut case = (case.ranks() > 1 && case.steps.last()?.is_empty()).then(|| case.clone())?;
    case.steps.pop();
    case.memory.pop();
    case.seeds.pop();
    Some(case)
}
