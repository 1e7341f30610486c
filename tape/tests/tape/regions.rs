//! Named regions, and finding where a NaN enters.

use ampi_tape::{ErrorKind, Real, Tape, parallel, preaccumulate, region};

fn shares(tape: &Tape) -> Vec<(String, usize, usize)> {
    tape.statistics().regions.into_iter().map(|region| (region.name, region.entries, region.bytes)).collect()
}

#[test]
fn entries_count_for_the_innermost_region() {
    let all = region("all");
    let tape = Tape::new();
    let mut x = tape.input(&2.0);
    for _ in 0..3 {
        let _step = region("step");
        x += x;
        drop(region("idle"));
        let _flux = region("flux");
        x *= x;
    }
    drop(all);
    let before = tape.position();
    let expected = [("all".into(), 1, 16), ("step".into(), 3, 3 * 12), ("flux".into(), 3, 3 * 28)];
    let _ = x.sin();
    assert_eq!(shares(&tape), expected);

    let _late = region("late");
    let _ = x * x * x;
    tape.rewind(before).unwrap();
    let _ = x + x;
    assert_eq!(shares(&tape), [&expected[..], &[("late".into(), 1, 12)]].concat());
}

#[test]
fn the_finite_check_names_the_region_and_the_item() {
    type Level = fn(&[Real]) -> Vec<Real>;
    fn by_item(x: &[Real], root: fn(Real) -> Real) -> Vec<Real> {
        let cells = region("cells");
        x.iter().enumerate().inspect(|(i, _)| cells.item(*i)).map(|(_, &x)| root(x)).collect()
    }
    let levels: [Level; 3] = [
        |x| by_item(x, Real::sqrt),
        |x| by_item(x, |x| preaccumulate(|| x.sqrt())),
        |x| {
            let _cells = region("cells");
            parallel::map(x.len(), |i| x[i].sqrt())
        },
    ];
    for level in levels {
        let tape = Tape::new();
        tape.set_finite_check(true);
        let x = tape.input(&(0..1000).map(|i| f64::from(i % 700 - 123).abs()).collect::<Vec<_>>());
        let roots = level(&x.iter().map(|x| x * 4.0).collect::<Vec<_>>());
        let error = tape.gradient(roots[..800].iter().sum()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NotFinite);
        assert!(error.to_string().contains("inf") && error.to_string().ends_with(r#""cells", item 123"#), "{error}");
        // An infinite partial that meets a zero adjoint is harmless.
        assert_eq!(tape.gradient(roots[127]).unwrap().of(&x[127]).unwrap(), 0.5);
    }
}

#[test]
fn a_seed_that_is_not_finite_is_told_apart() {
    let tape = Tape::new();
    tape.set_finite_check(true);
    tape.seed(&tape.input(&2.0).sin(), &f64::NAN).unwrap();
    let message = tape.sweep().unwrap_err().to_string();
    assert!(message.contains("seeded") && message.contains("outside any region"), "{message}");
}
