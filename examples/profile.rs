//! Seeing the tape: a table by region, a trace for Perfetto, and the place where an infinity enters the adjoint.

use ampi::{Real, Sum};

fn main() {
    ampi::run(|world| {
        let trace = world.trace()?;
        let recording = world.record()?.with_hints(&[("ampi_finite_check", "requested")]);
        let is_last = world.rank() == world.size() - 1;
        let x = recording.input(&[4.0, if is_last { 0.0 } else { 1.0 }]);

        let mut theirs = x;
        let halo = ampi::region("halo");
        world.send_receive_replace(&mut theirs, (world.rank() + 1) % world.size(), ampi::Source::ANY)?;
        drop(halo);
        let roots = ampi::region("roots");
        let root = |cell: usize| {
            roots.item(cell);
            x[cell].sqrt()
        };
        let share: Real = (0..2).map(root).sum();
        drop(roots);
        let (smooth, singular) = (world.all_reduce(theirs[0], Sum)?, world.all_reduce(share, Sum)?);

        assert_eq!(recording.gradient(smooth)?.of(&x)?, [1.0, 0.0]);
        let error = recording.gradient(singular).expect_err("the root of zero has no finite derivative");
        assert!(error.reason().starts_with(&format!("rank {}:", world.size() - 1)));
        assert!(error.reason().ends_with(r#"in region "roots", item 1"#));

        let (profile, path) = (recording.profile()?, std::env::temp_dir().join("ampi-trace.json"));
        trace.write(&path)?;
        if world.rank() == 0 {
            println!("{profile}\n\n{error}\n\nOpen {} at https://ui.perfetto.dev", path.display());
        }
        Ok(())
    })
}

#[test]
fn runs() {
    ampi::testing::Job::new([1, 2, 3]).run_main(main);
}
