//! A halo whose values lie scattered in their field and on the tape, as those of an unstructured mesh do.

use ampi::{Communicator, Layout, Real, Result};

use crate::raw::Raw;
use crate::{Workload, differentiate, exchange, timed};

/// The same numbers in an order without runs, alike on all ranks.
fn shuffled(mut numbers: Vec<usize>) -> Vec<usize> {
    fastrand::Rng::with_seed(numbers.len() as u64).shuffle(&mut numbers);
    numbers
}

/// Twice the seconds of raw MPI with loops that pack and unpack, those of recording and sweep, and the tape's bytes.
///
/// The field is twice as long as the halo. What arrives is sent on by the next link, in another order.
pub fn run(world: &Communicator, links: usize, values: &[f64]) -> Result<([f64; 2], usize)> {
    let (start, raw) = (values.repeat(2), Raw::new(world)?);
    let border = shuffled((0..start.len()).collect())[..values.len()].to_vec();
    let ghosts = shuffled(border.clone());

    let (mut field, mut buffers) = (start.clone(), [values.to_vec(), values.to_vec()]);
    let (plain, _) = timed(world, || {
        for _ in 0..links {
            buffers[0].iter_mut().zip(&border).for_each(|(sent, &position)| *sent = field[position]);
            buffers = raw.chain(Workload::Plain, 1, buffers);
            buffers[0].iter().zip(&ghosts).for_each(|(&arrived, &position)| field[position] = arrived);
        }
        Ok((field, buffers))
    })?;

    let (border, ghosts) = (Layout::indexed(border), Layout::indexed(ghosts));
    let mut buffers = [0; 2].map(|_| values.iter().map(|&value| Real::constant(value)).collect::<Vec<Real>>());
    // A layout looks for repeated positions once, which a solver does not do in each step.
    ghosts.unpack(values, &mut start.clone())?;
    let (seconds, tape_bytes) = differentiate(world, &start, 1.0, |[mut field, spare]| {
        for _ in 0..links {
            border.pack_into(&field, &mut buffers[0])?;
            buffers = exchange(world, buffers)?;
            ghosts.unpack(&buffers[0], &mut field)?;
        }
        Ok([field, spare])
    })?;
    Ok(([2.0 * plain, seconds], tape_bytes))
}
