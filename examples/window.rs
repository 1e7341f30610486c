//! One-sided access: each rank reads its neighbour's value, and adds to a total on rank 0.

use ampi::Real;

const TOTAL: usize = 0;
const VALUE: usize = 1;

fn main() {
    ampi::run(|world| {
        let recording = world.record()?;
        let x = recording.input(&(world.rank() as f64 + 1.0));
        let mut window = world.window(vec![Real::ZERO, x])?;

        let mut of_next = Real::ZERO;
        window.epoch(|epoch| epoch.get(&mut of_next, (world.rank() + 1) % world.size(), VALUE))?;
        window.epoch(|epoch| epoch.accumulate(of_next * of_next, 0, TOTAL))?;

        let derivative = recording.gradient_of_sum(window.data()[TOTAL])?.of(&x)?;
        println!("rank {}: dJ/dx = {derivative}", world.rank());
        assert_eq!(derivative, 2.0 * x.value());
        Ok(())
    })
}

#[test]
fn runs() {
    ampi::testing::Job::new([1, 2, 3]).run_main(main);
}
