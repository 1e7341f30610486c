//! One solver before and after its port from rsmpi, side by side in one program.

use ampi::mpi::collective::SystemOperation;
use ampi::mpi::point_to_point::send_receive_into;
use ampi::mpi::topology::SimpleCommunicator;
use ampi::mpi::traits::{Communicator as _, CommunicatorCollectives as _};
use ampi::{Communicator, Result, Scalar, Sum};
use approx::assert_relative_eq;

/// Upwind transport around a ring, with one cell on each rank.
fn before(world: &SimpleCommunicator, mut u: f64, speed: f64) -> f64 {
    let (rank, size) = (world.rank(), world.size());
    let (left, right) = (world.process_at_rank((rank + size - 1) % size), world.process_at_rank((rank + 1) % size));
    for _ in 0..10 {
        let mut upwind = 0.0;
        send_receive_into(&u, &right, &mut upwind, &left);
        u += speed * (upwind * upwind - u * u);
    }
    let mut total = 0.0;
    world.all_reduce_into(&(u * u), &mut total, SystemOperation::sum());
    total
}

/// The same: `f64` has become `T`, ranks are plain numbers, and calls return a `Result`.
fn after<T: Scalar>(world: &Communicator, mut u: T, speed: T) -> Result<T> {
    let (rank, size) = (world.rank(), world.size());
    let (left, right) = ((rank + size - 1) % size, (rank + 1) % size);
    for _ in 0..10 {
        let mut upwind = T::zero();
        world.send_receive_into(&u, right, &mut upwind, left)?;
        u += speed * (upwind * upwind - u * u);
    }
    let mut total = T::zero();
    world.all_reduce_into(u * u, &mut total, Sum)?;
    Ok(total)
}

fn main() {
    // The program keeps starting MPI itself, and ampi attaches to it for the ported part.
    let universe = ampi::mpi::initialize().expect("MPI is started once");
    let start = 1.0 / f64::from(universe.world().rank() + 1);
    let old = |speed| before(&universe.world(), start, speed);
    let (value, difference) = (old(0.1), (old(0.1 + 1e-6) - old(0.1 - 1e-6)) / 2e-6);

    ampi::attach(&universe.world(), |world| {
        assert_relative_eq!(after(world, start, 0.1)?, value);
        // Code that is not ported yet gets its communicator back.
        assert_relative_eq!(world.with_rsmpi(|world| before(world, start, 0.1))?, value);

        let recording = world.record()?;
        let speed = recording.replicated_input(&0.1);
        let derivative = recording.gradient(after(world, Scalar::constant(start), speed)?)?.of(&speed)?;
        println!("rank {}: dJ/d(speed) = {derivative}", world.rank());
        assert_relative_eq!(derivative, difference, epsilon = 1e-8);
        Ok(())
    })
    .expect("ampi is not running yet");
}

#[test]
fn runs() {
    ampi::testing::Job::new([1, 2, 3]).run_main(main);
}
