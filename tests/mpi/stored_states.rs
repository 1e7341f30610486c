//! States with fields in stores, in messages and under the replay check.

use std::cell::Cell;
use std::fs;

use ampi::checkpoint::{Checkpointed, Memory, Simulation, Store};
use ampi::testing::on_ranks;
use ampi::{Communicator, Field, Result, Scalar};

use crate::simulations::{column, squares};

/// The field's first entry grows by a factor, and the history by that entry. Its second entry is what rounding leaves of zero.
#[derive(Default)]
struct Growing {
    calls: Cell<u32>,
    is_noisy: bool,
}

impl<T: Scalar> Simulation<T> for Growing {
    type State = (Field<T, 1>, Vec<T>);
    type Parameters = Field<T, 1>;

    fn step(
        &self,
        _: &Communicator,
        _: usize,
        (field, mut history): Self::State,
        factor: &Field<T, 1>,
    ) -> Result<Self::State> {
        let (calls, mut rows) = (self.calls.replace(self.calls.get() + 1), field.to_vec().concat());
        history.push(rows[0]);
        rows[0] *= factor.to_vec()[0][0];
        rows[1] = rows[2] - rows[3] + if self.is_noisy { 1e-17 * f64::from(calls) } else { 0.0 };
        Ok((column(rows), history))
    }
}

/// The derivative of (3 factor⁴)² by the factor, at 2.
const SLOPE: f64 = 9.0 * 8.0 * 128.0;

fn slope(world: &Communicator, driver: Checkpointed<'_, &Growing>) -> Result<f64> {
    let recording = world.record()?;
    let initial = recording.input(&(column([3.0].into_iter().chain([1.0; 519])), Vec::<f64>::new()));
    let factor = recording.input(&column([2.0]));
    let gradient =
        world.scope(|world| recording.gradient_of_sum(squares(&driver.run(world, 4, initial, &factor)?.0)?))?;
    Ok(gradient.of(&factor)?.to_vec()[0][0])
}

#[test]
fn rounding_in_a_field_is_no_other_replay() {
    on_ranks(3, |world| {
        let growing = Growing { is_noisy: world.rank() == 1, ..Growing::default() };
        assert_eq!(slope(world, Checkpointed::new(&growing, 2))?, SLOPE);
        Ok(())
    });
}

#[test]
fn the_stored_blocks_of_a_simulation_still_resume() {
    on_ranks(1, |world| {
        let (mut store, growing) = (Memory::default(), Growing::default());
        for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mpi/checkpoints-2-simulation"))? {
            let entry = entry?;
            store.put(&entry.file_name().to_string_lossy(), fs::read(entry.path())?)?;
        }
        assert_eq!(slope(world, Checkpointed::new(&growing, 4).store(store))?, SLOPE);
        assert_eq!(growing.calls.get(), 2);
        Ok(())
    });
}

#[test]
fn a_plain_field_travels_in_a_structure() {
    on_ranks(3, |world| {
        let mut structure = (world.rank() == 1).then(|| (String::from("layer"), column([1.0, 2.0])));
        world.broadcast_structure(&mut structure, 1)?;
        let (name, mut field) = structure.unwrap();
        assert_eq!((&*name, field.to_vec()), ("layer", vec![[1.0], [2.0]]));

        let clone = field.clone();
        match world.rank() {
            0 => world.send_content(&column([3.0, 4.0]), 2)?,
            2 => {
                world.receive_content(&mut field, 0)?;
                assert_eq!([field.to_vec(), clone.to_vec()], [[[3.0], [4.0]], [[1.0], [2.0]]]);
            }
            _ => {}
        }
        Ok(())
    });
}
