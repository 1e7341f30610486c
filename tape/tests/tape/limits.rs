//! The memory of a tape, and what happens when it runs out.

use ampi_tape::{ErrorKind, Real, Tape, hook, parallel, preaccumulate, release_memory};

fn long_product(x: Real, factors: usize) -> Real {
    (1..factors).fold(x, |product, _| product * x)
}

#[test]
fn memory_is_reused_until_it_is_released() {
    let allocated = || {
        let tape = Tape::new();
        let x = tape.input(&1.0);
        assert_eq!(tape.gradient(long_product(x, 5000)).unwrap().of(&x).unwrap(), 5000.0);
        tape.statistics().allocated_bytes
    };
    let first = allocated();
    assert_eq!([allocated(), allocated(), Tape::<f64>::new().statistics().allocated_bytes], [first; 3]);
    release_memory();
    assert_eq!(Tape::<f64>::new().statistics().allocated_bytes, 0);
}

#[test]
fn statistics_count_entries_and_their_bytes() {
    let tape = Tape::new();
    let x = tape.input(&[1.0; 100]);
    let _ = ((x[0] + x[1]) * x[2] * 0.5).sin();
    let statistics = tape.statistics();
    // 8 bytes for the inputs, 4 for the sum and the half, 12 for the sine, 20 for the product; 8 for each adjoint.
    assert_eq!((statistics.entries, statistics.variables, statistics.bytes), (5, 104, 48 + 104 * 8));
}

#[test]
fn a_tape_with_no_more_variables_is_an_error() {
    let tape = Tape::new();
    let x = tape.input(&2.0);
    // Recording so many operations would take 24 GB.
    hook::fresh((1 << 31) - 10).unwrap();
    let fitting = long_product(x, 9);
    assert!(fitting.is_active() && tape.check().is_ok());
    let y = long_product(fitting, 3);
    assert_eq!((y.value(), y.is_active()), (512f64.powi(3), false));
    let error = tape.gradient(y).unwrap_err();
    assert!(error.kind() == ErrorKind::Full && error.to_string().contains("2147483647 variables"), "{error}");
}

#[test]
fn the_memory_limit_holds_at_every_level() {
    const LIMIT: usize = 100_000;
    let levels: [fn(Real) -> Real; 4] = [
        |x| long_product(x, 10_000),
        |x| preaccumulate(|| long_product(x, 10_000)),
        |x| (0..10_000).fold(x, |y, _| preaccumulate(|| y * x)),
        |x| parallel::map(100, |_| long_product(x, 300))[0],
    ];
    for level in levels {
        let tape = Tape::new();
        tape.set_memory_limit(Some(LIMIT));
        let y = level(tape.input(&1.0));
        let error = tape.gradient(y).unwrap_err();
        assert!(error.kind() == ErrorKind::Full && error.to_string().contains("memory limit"), "{error}");
        assert!(y == 1.0 && tape.statistics().bytes <= LIMIT);
    }
}

#[test]
fn a_recording_may_use_its_limit_but_no_wider_adjoints() {
    let tape = Tape::new();
    tape.set_memory_limit(Some(16 + 32 * 999));
    let x = tape.input(&1.0);
    assert_eq!(tape.gradient(long_product(x, 1000)).unwrap().of(&x).unwrap(), 1000.0);
    tape.set_directions(2);
    assert_eq!(tape.sweep().unwrap_err().kind(), ErrorKind::Full);
}

#[test]
fn operands_may_lie_any_way_back() {
    for bits in [3, 14, 26, 28] {
        let tape = Tape::new();
        let [a, b] = tape.input(&[2.0, 3.0]);
        // The first operations just reach the inputs with offsets of so many bits, and the later ones do not.
        hook::fresh((1 << bits) - 8).unwrap();
        let y: Real = (0..3).map(|_| (a * b - a) * b + (b - a) + a * 4.0 - b * 0.25 + (b + Real::ZERO)).sum();
        tape.seed(&y, &1.0).unwrap();
        tape.sweep().unwrap();
        assert_eq!(tape.adjoint(&[a, b]).unwrap(), [27.0, 35.25], "{bits} bits");
    }
    release_memory();
}
