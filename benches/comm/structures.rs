//! The content of a ragged structure, against the same values in one flat buffer.

use ampi::{Communicator, Result, Scalar};

use crate::timed;

/// The rows have about this many values.
const ROW: usize = 256;

/// The seconds of passing `values` to and fro: flat, and as the content of rows.
pub fn both<T: Scalar>(world: &Communicator, links: usize, values: &[T]) -> Result<[f64; 2]> {
    let (mut flat, mut rows, mut rest) = (values.to_vec(), Vec::new(), values);
    while !rest.is_empty() {
        let length = (ROW / 2 + 37 * rows.len() % ROW).min(rest.len());
        rows.extend(rest.split_off(..length).map(<[T]>::to_vec));
    }
    let (other, is_sending) = (1 - world.rank(), |link: usize| link % 2 == world.rank());
    let pass_flat =
        |link| if is_sending(link) { world.send(&flat, other) } else { world.receive_into(&mut flat, other).map(drop) };
    let pass_rows = |link| {
        if is_sending(link) {
            world.send_content(&rows, other)
        } else {
            world.receive_content(&mut rows, other).map(drop)
        }
    };
    let seconds = [
        timed(world, || (0..links).try_for_each(pass_flat))?.0,
        timed(world, || (0..links).try_for_each(pass_rows))?.0,
    ];
    assert!(rows.concat() == flat);
    Ok(seconds)
}

/// As [`both`], in a recording.
pub fn recorded(world: &Communicator, links: usize, values: &[f64]) -> Result<[f64; 2]> {
    let recording = world.record()?;
    both(world, links, &recording.input(values))
}
