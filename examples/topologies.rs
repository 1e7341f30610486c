//! Neighbours on a periodic grid, and a sum between two groups.

use ampi::{Cartesian, Communicator, Dimension, Real, Sum};

type Outcome = Result<(), Box<dyn std::error::Error>>;

fn grid(world: &Communicator) -> Outcome {
    let axes: Vec<_> = Cartesian::balanced_sizes(world.size(), 2)?.into_iter().map(Dimension::periodic).collect();
    let grid = world.cartesian(&axes)?.ok_or("all ranks are in the grid")?;
    let recording = world.record()?;
    let x = recording.input(&3.0);
    let mut neighbours = [Real::ZERO; 4];
    grid.neighbor_all_gather_into(x * x, &mut neighbours)?;

    // Each rank is a neighbour four times, even if of itself.
    let derivative = recording.gradient_of_sum(neighbours.iter().sum())?.of(&x)?;
    println!("rank {} at {:?}: dJ/dx = {derivative}", world.rank(), grid.coordinates());
    assert_eq!(derivative, 4.0 * 6.0);
    Ok(())
}

fn two_groups(world: &Communicator) -> Outcome {
    let is_fluid = world.rank() > 0;
    let side = world.split(usize::from(is_fluid), 0)?.ok_or("every rank has a colour")?;
    let bridge = side.intercommunicator(0, world, usize::from(!is_fluid))?;
    let recording = world.record()?;
    let x = recording.input(&3.0);

    // Each group gets the other's sum, so x counts once for each rank over there.
    let derivative = recording.gradient_of_sum(bridge.all_reduce(x, Sum)?)?.of(&x)?;
    assert_eq!(Some(derivative as usize), bridge.remote_size());
    Ok(())
}

fn main() {
    ampi::run(|world| {
        grid(world)?;
        if world.size() > 1 { two_groups(world) } else { Ok(()) }
    })
}

#[test]
fn runs() {
    ampi::testing::Job::new([1, 2, 3]).run_main(main);
}
