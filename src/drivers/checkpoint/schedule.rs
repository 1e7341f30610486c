//! Where snapshots are taken: by the binomial schedule, or without knowing how many steps will come.

/// The most steps that so many snapshots can reverse, if no step runs untaped more often than `repeats`.
fn reach(snapshots: usize, repeats: usize) -> usize {
    let (few, many) = (snapshots.min(repeats) as u128, snapshots.max(repeats) as u128);
    let binomial = (1..=few).try_fold(1, |product: u128, k| Some(product.checked_mul(many + k)? / k));
    binomial.and_then(|steps| steps.try_into().ok()).unwrap_or(usize::MAX)
}

/// How often some step runs untaped, if so many `snapshots` reverse so many `steps`.
fn repeats(snapshots: usize, steps: usize) -> usize {
    (1..).find(|&repeats| reach(snapshots, repeats) >= steps).expect("the reach grows without end")
}

/// How far to advance, to reverse so many `steps` from a snapshot, with `spare` more that can be taken.
///
/// It depends on nothing else, so a run can resume with whatever snapshots it finds.
pub(super) fn advance(steps: usize, spare: usize) -> usize {
    if spare == 0 || steps == 1 {
        return steps - 1;
    }
    let spare = spare.min(steps);
    let repeats = repeats(spare + 1, steps);
    reach(spare + 1, repeats - 1).min(steps - reach(spare, repeats - 1))
}

/// The untaped calls that [`advance`] takes for so many `steps`.
fn untaped(steps: usize, spare: usize) -> usize {
    if spare == 0 || steps <= 1 {
        return steps.saturating_mul(steps.saturating_sub(1)) / 2;
    }
    let snapshots = spare.min(steps) + 1;
    let repeats = repeats(snapshots, steps);
    repeats * steps - reach(snapshots + 1, repeats - 1)
}

/// The untaped calls that reverse the steps before `end`, with snapshots before the steps `kept` and a `budget` in all.
pub(super) fn untaped_from(kept: &[usize], end: usize, budget: usize) -> usize {
    let kept = &kept[..kept.partition_point(|&step| step < end)];
    let stretches = kept.iter().zip(kept.iter().skip(1).chain([&end])).zip(1..);
    stretches
        .map(|((start, end), used)| untaped(end - start, budget.saturating_sub(used)))
        .fold(0, usize::saturating_add)
}

/// Which of the `kept` snapshots, if any, gives way to one before `step`. There is no room for more.
///
/// It is the choice that would be best if this step were the last. Like [`advance`], it needs no history.
pub(super) fn replaced(kept: &[usize], step: usize) -> Option<usize> {
    let count = kept.len();
    let start = |index: usize| kept.get(index).copied().unwrap_or(step);
    // Once a snapshot has gone, each later stretch has one more to spare.
    let mut later: usize = (1..count).map(|index| untaped(start(index + 1) - start(index), count - index)).sum();
    let (mut earlier, mut best) = (0, (untaped_from(kept, step + 1, count), None));
    for (index, &candidate) in kept.iter().enumerate().skip(1) {
        let spare = count - index;
        later -= untaped(start(index + 1) - start(index), spare);
        best = best.min((earlier + untaped(start(index + 1) - start(index - 1), spare) + later, Some(candidate)));
        earlier += untaped(start(index) - start(index - 1), spare);
    }
    best.1
}

#[cfg(test)]
mod tests {
    use super::{advance, replaced, untaped, untaped_from};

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
            assert_eq!(untaped(steps, spare), fewest[spare][steps], "{steps} steps, {spare} spare");
        }
    }

    #[test]
    fn not_knowing_the_number_of_steps_costs_less_than_a_fifth_more() {
        for budget in [1, 2, 3, 5, 8, 12, 20, 50] {
            let mut kept = vec![0];
            for steps in 1..2000 {
                let (online, binomial) = (steps + untaped_from(&kept, steps, budget), untaped(steps + 1, budget - 1));
                assert!(5 * online <= 6 * binomial, "{steps} steps, {budget} snapshots: {online} against {binomial}");
                if kept.len() == budget {
                    let worst = replaced(&kept, steps);
                    kept.retain(|&step| Some(step) != worst);
                }
                kept.extend((kept.len() < budget).then_some(steps));
            }
        }
    }
}
