//! Where the binomial schedule takes its next snapshot.

/// The most steps that so many snapshots can reverse, if no step runs untaped more often than `repeats`.
fn reach(snapshots: usize, repeats: usize) -> usize {
    let (few, many) = (snapshots.min(repeats) as u128, snapshots.max(repeats) as u128);
    let binomial = (1..=few).try_fold(1, |product: u128, k| Some(product.checked_mul(many + k)? / k));
    binomial.and_then(|steps| steps.try_into().ok()).unwrap_or(usize::MAX)
}

/// How far to advance, to reverse so many `steps` from a snapshot, with `spare` more that can be taken.
///
/// It depends on nothing else, so a run can resume with whatever snapshots it finds.
pub(super) fn advance(steps: usize, spare: usize) -> usize {
    if spare == 0 || steps == 1 {
        return steps - 1;
    }
    let repeats = (1..).find(|&repeats| reach(spare + 1, repeats) >= steps).expect("the reach grows without end");
    reach(spare + 1, repeats - 1).min(steps - reach(spare, repeats - 1))
}

#[cfg(test)]
mod tests {
    use super::advance;

    fn untaped_steps(steps: usize, spare: usize) -> usize {
        match advance(steps, spare) {
            0 => 0,
            first => first + untaped_steps(steps - first, spare.saturating_sub(1)) + untaped_steps(first, spare),
        }
    }

    #[test]
    fn no_other_schedule_takes_fewer_steps() {
        let mut fewest = [[0; 100]; 7];
        for (spare, steps) in (0..7).flat_map(|spare| (2..100).map(move |steps| (spare, steps))) {
            let cost = |first: usize| first + fewest[spare - 1][steps - first] + fewest[spare][first];
            fewest[spare][steps] =
                if spare == 0 { steps * (steps - 1) / 2 } else { (1..steps).map(cost).min().unwrap() };
            assert_eq!(untaped_steps(steps, spare), fewest[spare][steps], "{steps} steps, {spare} spare");
        }
    }
}
