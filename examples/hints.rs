//! Hints on a communicator, a recording and one operation.

use ampi::Sum;

fn main() {
    ampi::run(|world| {
        let solver = world.duplicate()?.with_hints(&[("ampi_sweep_time_limit", "60"), ("no_such_key", "1")])?;
        let recording = solver.record()?.with_hints(&[("ampi_strict", "requested"), ("ampi_tape_limit", "2 GiB")]);
        let x = recording.input(&3.0);
        let mut sum = solver.persistent_all_reduce(x * x, x, Sum)?.with_hints(&[("ampi_sweep_time_limit", "600")])?;

        assert_eq!(solver.hints().get("no_such_key"), None);
        assert_eq!(recording.hints().get("ampi_strict"), Some("enabled"));
        assert_eq!(recording.hints().get("ampi_sweep_time_limit"), Some("60"));
        assert_eq!(sum.hints()?.get("ampi_sweep_time_limit"), Some("600"));
        println!("rank {}: {:?}", world.rank(), recording.hints());

        sum.start()?;
        assert_eq!(recording.gradient(sum.into_data()?.1)?.of(&x)?, 6.0);
        Ok(())
    })
}

#[test]
fn runs() {
    ampi::testing::Job::new([1, 2, 3]).run_main(main);
}
