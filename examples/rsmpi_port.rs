//! An rsmpi solver gets its gradient: `f64` becomes `T`, the sum becomes ampi's, and the calls stay as they are.

use ampi::mpi::point_to_point::send_receive_into;
use ampi::mpi::topology::SimpleCommunicator;
use ampi::mpi::traits::{Communicator, CommunicatorCollectives, Equivalence};
use ampi::{Dual, Scalar};
use approx::assert_relative_eq;

/// Upwind transport around a ring, with one cell on each rank.
fn energy<T: Scalar + Equivalence>(world: &SimpleCommunicator, speed: T) -> T {
    let (rank, size) = (world.rank(), world.size());
    let (left, right) = (world.process_at_rank((rank + size - 1) % size), world.process_at_rank((rank + 1) % size));
    let mut u = T::constant(1.0 / f64::from(rank + 1));
    for _ in 0..10 {
        let mut upwind = T::zero();
        send_receive_into(&u, &right, &mut upwind, &left);
        u += speed * (upwind * upwind - u * u);
    }
    let mut total = T::zero();
    world.all_reduce_into(&(u * u), &mut total, ampi::Sum);
    total
}

fn main() {
    let universe = ampi::mpi::initialize().expect("MPI is started once");
    let world = universe.world();
    let difference = (energy(&world, 0.1 + 1e-6) - energy(&world, 0.1 - 1e-6)) / 2e-6;
    assert_relative_eq!(energy(&world, Dual::variable(0.1)).tangent(), difference, epsilon = 1e-8);

    // The program keeps starting MPI itself, and ampi attaches to it for the gradient.
    let derivative = ampi::attach(&world, |attached| {
        let recording = attached.record()?;
        let speed = recording.replicated_input(&0.1);
        Ok(recording.gradient(energy(&world, speed))?.of(&speed)?)
    });
    let derivative = derivative.expect("ampi is not running yet");
    println!("rank {}: dJ/d(speed) = {derivative}", world.rank());
    assert_relative_eq!(derivative, difference, epsilon = 1e-8);
}

#[test]
fn runs() {
    ampi::testing::Job::new([1, 2, 3]).run_main(main);
}
