//! An exchange whose `Real`s travel as bytes, and are imported as they are multiplied.

use ampi::{Communicator, Result};
use bytemuck::{cast_slice, cast_slice_mut};

/// The seconds of the recording and its sweep, and the tape's bytes, with messages that are typed or `as_bytes`.
pub fn run(world: &Communicator, links: usize, start: &[f64], as_bytes: bool) -> Result<(f64, usize)> {
    let other = 1 - world.rank();
    crate::differentiate(world, start, (-1.0_f64).powi(links as i32), |buffers| {
        (0..links).try_fold(buffers, |[input, mut output], _| {
            match as_bytes {
                true => world.send_receive_into(
                    cast_slice::<_, u8>(&input),
                    other,
                    cast_slice_mut::<_, u8>(&mut output),
                    other,
                ),
                false => world.send_receive_into(&input, other, &mut output, other),
            }?;
            output.iter_mut().for_each(|value| *value *= -1.0);
            Ok([output, input])
        })
    })
}
