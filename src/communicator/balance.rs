//! Factors a number of ranks into the sizes of a grid.
//!
//! The standard asks `MPI_Dims_create` for sizes "as close to each other as possible" (MPI 3.1, section 7.5.2), but
//! Open MPI deals out prime factors greedily, and makes 12 × 6 of 72. Searching here gives every library the same grid.

/// The descending sizes with the product `ranks` whose largest and smallest differ least. Both numbers are above 0.
pub(super) fn balanced_sizes(ranks: usize, dimensions: usize) -> Vec<usize> {
    let small = (1..=ranks.isqrt()).filter(|&divisor| ranks.is_multiple_of(divisor));
    let mut divisors: Vec<usize> = small.clone().chain(small.rev().map(|divisor| ranks / divisor)).collect();
    divisors.dedup();
    let mut best = vec![1; dimensions];
    best[0] = ranks;
    search(ranks, &divisors, &mut Vec::new(), &mut best);
    best
}

fn spread(sizes: &[usize]) -> usize {
    sizes[0] - sizes[sizes.len() - 1]
}

/// Tries each way to go on from the `chosen` sizes with ascending `candidates`, whose product must be `rest`.
fn search(rest: usize, candidates: &[usize], chosen: &mut Vec<usize>, best: &mut Vec<usize>) {
    let Some(later) = ((best.len() - chosen.len()) as u32).checked_sub(1) else {
        if spread(chosen) < spread(best) {
            best.clone_from(chosen);
        }
        return;
    };
    for (index, &size) in candidates.iter().enumerate() {
        // The later sizes are at most this one.
        if !rest.is_multiple_of(size) || size.saturating_pow(later) < rest / size {
            continue;
        }
        // To beat the best, they must all be at least this. A larger `size` would leave even less for them.
        let least = (chosen.first().unwrap_or(&size) + 1).saturating_sub(spread(best));
        if least.saturating_pow(later) > rest / size {
            break;
        }
        chosen.push(size);
        search(rest / size, &candidates[..=index], chosen, best);
        chosen.pop();
    }
}
