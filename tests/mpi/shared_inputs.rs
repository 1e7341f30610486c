//! Inputs that only some ranks share.

use ampi::ErrorKind::{InvalidArgument, Mismatch};
use ampi::testing::on_ranks;
use ampi::{Communicator, Real, Result};

use crate::simulations::{column, squares};
use crate::{refused, refused_on_all};

/// For each rank, the communicator of the other two. That rank gets `None`.
fn pairs(world: &Communicator) -> Result<Vec<Option<Communicator>>> {
    (0..3).map(|left_out| world.split((world.rank() != left_out).then_some(0), 0)).collect()
}

#[test]
fn overlapping_groups_each_get_their_own_sum_in_every_sweep() {
    on_ranks(3, |world| {
        let (pairs, recording, weight) = (pairs(world)?, world.record()?, [1.0, 10.0, 100.0][world.rank()]);
        let (start, everywhere) = (recording.position(), recording.replicated_input(&2.0));
        // The ranks declare them in different orders, which would close a cycle of waits.
        let (mut inputs, mut share) = (Vec::new(), Real::ZERO);
        for left_out in [1, 2].map(|offset| (world.rank() + offset) % 3) {
            let values = (left_out as f64 + 1.0, column([3.0]));
            let (scalar, field) = recording.shared_input(pairs[left_out].as_ref().unwrap(), &values)?;
            share += (scalar * everywhere + squares(&field)?) * weight;
            inputs.push((111.0 - [1.0, 10.0, 100.0][left_out], scalar, field));
        }
        let (middle, doubled) = (recording.position(), share * 2.0);
        recording.seed(&doubled, &0.5)?;
        for (from, to) in [(middle, recording.position()), (start, middle)] {
            recording.sweep_between(from, to)?;
        }
        // A later sweep must not count the sums again.
        recording.sweep_between(middle, middle)?;
        for gradient in [recording.input_adjoints()?, recording.gradient_of_sum(share)?] {
            assert_eq!(gradient.of(&everywhere)?, 5.0 + 4.0 * 10.0 + 3.0 * 100.0);
            for (weights, scalar, field) in &inputs {
                assert_eq!(
                    (gradient.of(scalar)?, gradient.of(field)?.to_vec()),
                    (2.0 * weights, vec![[6.0 * weights]])
                );
            }
        }
        Ok(())
    });
}

#[test]
fn sharers_that_disagree_or_lie_outside_are_refused() {
    on_ranks(3, |world| {
        let (pair, recording) = (pairs(world)?.remove(1), world.record()?);
        let start = recording.position();
        for value in [Some(world.rank() as f64), (world.rank() == 0).then_some(1.0)] {
            let input =
                pair.as_ref().zip(value).map(|(pair, value)| recording.shared_input(pair, &value)).transpose()?;
            refused_on_all(world, recording.gradient_of_sum(input.unwrap_or_default()), Mismatch, &["a shared input"]);
            recording.rewind(start)?;
        }
        recording.gradient_of_sum(Real::ZERO)?;
        if let Some(pair) = pair {
            refused(pair.record()?.shared_input(world, &1.0), InvalidArgument, &["outside the recording"]);
        }
        Ok(())
    });
}
