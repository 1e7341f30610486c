//! The heat equation on a rod, with persistent halo requests kept in a struct.

use std::f64::consts::PI;

use ampi::{Communicator, Request, Result, Scalar, Sum};
use approx::assert_relative_eq;

const CELLS_PER_RANK: usize = 8;
const STEPS: i32 = 20;

/// The requests to and from the left and the right neighbour. Beyond the rod's ends there is nobody.
struct Halo<T: 'static> {
    sends: [Request<T>; 2],
    receives: [Request<T>; 2],
}

impl<T: Scalar> Halo<T> {
    fn new(world: &Communicator) -> Result<Self> {
        let (left, right) = (world.rank().checked_sub(1), Some(world.rank() + 1).filter(|&rank| rank < world.size()));
        Ok(Self {
            sends: [world.persistent_send(T::zero(), left)?, world.persistent_send(T::zero(), right)?],
            receives: [world.persistent_receive(T::zero(), left)?, world.persistent_receive(T::zero(), right)?],
        })
    }

    fn start(&mut self, u: &[T]) -> Result<()> {
        *self.sends[0].data_mut()? = u[0];
        *self.sends[1].data_mut()? = u[u.len() - 1];
        ampi::start_all(&mut self.receives)?;
        ampi::start_all(&mut self.sends)
    }

    /// The temperatures to the left and to the right.
    fn finish(&mut self) -> Result<[T; 2]> {
        ampi::wait_all(&mut self.receives)?;
        ampi::wait_all(&mut self.sends)?;
        Ok([*self.receives[0].data()?, *self.receives[1].data()?])
    }
}

/// The sum of the squared temperatures after all steps.
fn simulate<T: Scalar>(world: &Communicator, mut u: Vec<T>, diffusivity: T) -> Result<T> {
    let mut halo = Halo::new(world)?;
    let (last, step) = (u.len() - 1, |left: T, here: T, right: T| here + diffusivity * (left - here * 2.0 + right));
    for _ in 0..STEPS {
        halo.start(&u)?;
        let interior: Vec<T> = u.windows(3).map(|u| step(u[0], u[1], u[2])).collect();
        let [left, right] = halo.finish()?;
        u = [&[step(left, u[0], u[1])], &interior[..], &[step(u[last - 1], u[last], right)]].concat();
    }
    world.all_reduce(u.iter().map(|&u| u * u).sum::<T>(), Sum)
}

fn main() {
    ampi::run(|world| {
        let angle = PI / (CELLS_PER_RANK * world.size() + 1) as f64;
        let start: Vec<f64> =
            (1..=CELLS_PER_RANK).map(|k| (angle * (world.rank() * CELLS_PER_RANK + k) as f64).sin()).collect();

        let recording = world.record()?;
        let (u, diffusivity) = (recording.input(&start), recording.replicated_input(&0.25));
        let heat = simulate(world, u.clone(), diffusivity)?;
        let gradient = recording.gradient(heat)?;
        println!("rank {}: dJ/d(diffusivity) = {}", world.rank(), gradient.of(&diffusivity)?);

        // A sine wave keeps its shape, and shrinks by one factor in each step.
        let rate = 2.0 * angle.cos() - 2.0;
        let factor = 1.0 + 0.25 * rate;
        let expected = heat.value() * f64::from(2 * STEPS) * rate / factor;
        assert_relative_eq!(gradient.of(&diffusivity)?, expected, max_relative = 1e-12);
        assert_relative_eq!(gradient.of(&u[0])?, 2.0 * factor.powi(2 * STEPS) * start[0], max_relative = 1e-12);
        Ok(())
    })
}

#[test]
fn runs() {
    ampi::testing::Job::new([1, 2, 3]).run_main(main);
}
