//! The comparisons that tie exactly. Code may take a shortcut there whose value is right and whose derivative is not.

use ampi_tape::{Real, Statistics};

use super::differences::Line;
use crate::drivers::function::Function;
use crate::drivers::stale::DriverRecording;
use crate::error::Result;
use crate::op::{Min, Sum};

/// Locating a tie takes a backtrace, which is too slow for more than so many.
const MOST_LOCATED: usize = 10_000;
const MOST_PLACES: usize = 8;

/// The number of ties on all ranks, and their places on the lowest rank that has any.
pub(super) fn find<F: Function<Real>>(line: &Line<'_, F>) -> Result<(usize, Vec<String>)> {
    let world = line.world;
    let record = |locates: bool| -> Result<Statistics> {
        let recording = DriverRecording::new(world)?;
        recording.tape.set_locate_ties(locates);
        let inputs = recording.distributed_input(line.at);
        recording.evaluate(|| line.function.evaluate(world, &inputs))?;
        Ok(recording.statistics())
    };
    let own = record(false)?.ties;
    let rank = world.all_reduce(if own > 0 { world.rank() } else { world.size() }, Min)?;
    if rank == world.size() {
        return Ok((0, Vec::new()));
    }
    let places = record(world.rank() == rank && own <= MOST_LOCATED)?.tie_places;
    let mut places: Option<Vec<String>> =
        Some(places.iter().take(MOST_PLACES).map(|place| format!("rank {rank}: {place}")).collect());
    world.broadcast_structure(&mut places, rank)?;
    Ok((world.all_reduce(own, Sum)?, places.unwrap_or_default()))
}
