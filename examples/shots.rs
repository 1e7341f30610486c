//! One model for several experiments. Each group of ranks runs its own shots, and cuts the model up among its ranks.

use ampi::checkpoint::{Checkpointed, Simulation};
use ampi::{Communicator, Real, Result, Scalar, constants};
use approx::assert_relative_eq;

const LAYERS: usize = 6;
const SHOTS: usize = 5;

/// A pulse moves one layer down in each step, and each layer lets a share of it through.
struct Transmission;

impl<T: Scalar> Simulation<T> for Transmission {
    /// What is about to enter each of this rank's layers, and last what has left the bottom.
    type State = (Vec<T>, T);
    type Parameters = Vec<T>;

    fn step(&self, group: &Communicator, _: usize, (pulse, out): (Vec<T>, T), shares: &Vec<T>) -> Result<(Vec<T>, T)> {
        let (above, below) =
            (group.rank().checked_sub(1), (group.rank() + 1 < group.size()).then_some(group.rank() + 1));
        let mut next = vec![T::zero()];
        next.extend(pulse.iter().zip(shares).map(|(&pulse, &share)| pulse * share));
        let leaving = next.pop().expect("each rank has a layer");
        group.send_receive_into(&leaving, below, &mut next[0], above)?;
        Ok((next, if below.is_none() { out + leaving } else { out }))
    }
}

fn main() {
    ampi::run(|world| {
        // Groups of two ranks, or of one if their number is odd.
        let size = 2 - world.size() % 2;
        let (groups, colour, part) = (world.size() / size, world.rank() / size, world.rank() % size);
        let group = world.split(colour, 0)?.ok_or("every rank has a colour")?;
        let sharers = world.split(part, 0)?.ok_or("every rank has a part")?;
        let model: Vec<f64> = (0..LAYERS).map(|layer| 0.9 - 0.1 * layer as f64).collect();
        let layers = part * LAYERS / size..(part + 1) * LAYERS / size;

        let recording = world.record()?;
        let shares = recording.shared_input(&sharers, &model[layers.clone()])?;
        let mut received = Real::ZERO;
        for shot in (colour..SHOTS).step_by(groups) {
            let pulse: Vec<f64> =
                layers.clone().map(|layer| if layer == 0 { 1.0 + shot as f64 } else { 0.0 }).collect();
            received +=
                Checkpointed::new(Transmission, 2).run::<Real>(&group, LAYERS, constants(&(pulse, 0.0)), &shares)?.1;
        }
        let gradient = recording.gradient_of_sum(received)?.of(&shares)?;
        println!("rank {}: layers {layers:?} have the derivatives {gradient:.4?}", world.rank());

        // What all shots bring to the bottom is their strength times the product of the shares.
        let total = (SHOTS * (SHOTS + 1) / 2) as f64 * model.iter().product::<f64>();
        let expected: Vec<f64> = model[layers].iter().map(|share| total / share).collect();
        assert_relative_eq!(gradient[..], expected, max_relative = 1e-12);
        Ok(())
    })
}

#[test]
fn runs() {
    ampi::testing::Job::new([3, 4]).run_main(main);
}
