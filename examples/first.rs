//! The gradient of a sum over all ranks, with a message to the neighbour on the way.

use ampi::{Communicator, Result, Scalar, Sum};

/// The energy of a ring of springs, with one point on each rank. It is written once, for `f64`, `Dual` and `Real`.
fn energy<T: Scalar>(world: &Communicator, x: T, stiffness: T) -> Result<T> {
    let (rank, size) = (world.rank(), world.size());
    let mut left = T::zero();
    world.send_receive_into(&x, (rank + 1) % size, &mut left, (rank + size - 1) % size)?;
    world.all_reduce(stiffness * (x - left).powi(2), Sum)
}

fn main() {
    ampi::run(|world| {
        let recording = world.record()?;
        let x = recording.input(&(world.rank() as f64)); // this rank's own
        let stiffness = recording.replicated_input(&2.0); // one value that all ranks share
        let energy = energy(world, x, stiffness)?;
        let gradient = recording.gradient(energy)?; // the reverse sweep, on all ranks

        println!("rank {}: dE/dx = {}", world.rank(), gradient.of(&x)?);
        assert_eq!(gradient.of(&stiffness)?, energy.value() / 2.0);
        Ok(())
    })
}

#[test]
fn runs() {
    assert!(ampi::testing::Job::new([3]).run_main(main).contains("rank 2: dE/dx = 12"));
}
