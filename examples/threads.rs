//! Threads within each rank, and messages between the ranks.

use ampi::{Sum, parallel};

const CELLS: usize = 1000;

fn main() {
    ampi::run(|world| {
        let recording = world.record()?;
        let (x, scale) = (recording.input(&vec![3.0; CELLS]), recording.replicated_input(&2.0));
        let scaled = parallel::map(CELLS, |cell| scale * x[cell]);
        let share = parallel::reduce(CELLS, |cell| scaled[cell] * x[cell], |a, b| a + b).unwrap_or_default();

        let gradient = recording.gradient(world.all_reduce(share, Sum)?)?;
        println!("rank {}: dJ/d(scale) = {}", world.rank(), gradient.of(&scale)?);
        assert_eq!(gradient.of(&scale)?, 9.0 * (CELLS * world.size()) as f64);
        assert_eq!(gradient.of(&x)?, [12.0; CELLS]);
        Ok(())
    })
}

#[test]
fn runs() {
    ampi::testing::Job::new([1, 2, 3]).run_main(main);
}
