//! Active values that travel as plain bytes, and keep their derivatives.

mod drivers;
mod locks;
mod mixes;
mod order;
mod ownership;
mod rsmpi;

use std::time::Duration;

use ampi::testing::Job;
use ampi::{Communicator, Real, SendMode, Source, To, Value};
use bytemuck::{cast_slice, cast_slice_mut};

use crate::Outcome;

/// Three ranks, on which a sweep that hangs is an error.
fn on_three(body: impl FnOnce(&Communicator) -> Outcome) {
    Job::new([3]).env("AMPI_SWEEP_TIME_LIMIT", "20").time_limit(Duration::from_secs(90)).run(body);
}

fn send_bytes<V: Value>(world: &Communicator, values: &[Real<V>], to: usize) -> ampi::Result<()> {
    world.send(cast_slice::<_, u8>(values), To::rank(to).tag(BYTES).mode(SendMode::Buffered))
}

fn receive_bytes<V: Value>(world: &Communicator, count: usize, from: usize) -> ampi::Result<Vec<Real<V>>> {
    let mut values = vec![Real::default(); count];
    world.receive_into(cast_slice_mut::<_, u8>(&mut values), Source::rank(from).tag(BYTES))?;
    Ok(values)
}

const BYTES: i32 = 7;

/// Passes `values` to the right, and gives those from the left.
fn shift_all<V: Value>(world: &Communicator, values: &[Real<V>]) -> ampi::Result<Vec<Real<V>>> {
    let (left, right) = crate::ring(world);
    send_bytes(world, values, right)?;
    receive_bytes(world, values.len(), left)
}

fn shift<V: Value>(world: &Communicator, value: Real<V>) -> ampi::Result<Real<V>> {
    Ok(shift_all(world, &[value])?[0])
}

/// The inputs of this rank and of its left and right neighbours, where rank r has r + 2.
fn inputs(world: &Communicator) -> [f64; 3] {
    let (left, right) = crate::ring(world);
    [world.rank(), left, right].map(|rank| rank as f64 + 2.0)
}
