//! `Real`s that are made from bytes.

use ampi_tape::{Dual, ErrorKind, Real, Tape};

fn with_id(value: f64, id: u64) -> Real {
    bytemuck::cast([value.to_bits(), id])
}

fn id_of(x: Real) -> u64 {
    bytemuck::cast::<_, [u64; 2]>(x)[1]
}

#[test]
fn bytes_hold_the_value_first_and_keep_the_derivative() {
    let tape = Tape::new();
    let x = tape.input(&3.0);
    let bytes = (x * x).to_bytes();
    assert_eq!(bytes[..8], 9.0_f64.to_ne_bytes());
    assert_eq!(tape.gradient(Real::from_bytes(bytes) * 2.0).unwrap().of(&x).unwrap(), 12.0);
    assert!(!Real::from_bytes([0; 16]).is_active());
}

#[test]
fn identifier_that_is_not_yet_issued_is_stale() {
    let tape = Tape::new();
    let x = tape.input(&3.0) * 1.0;
    // The first is the identifier that the product itself would get.
    let ahead = [1, 100, 1 << 20, (1 << 31) - 10];
    let products = ahead.map(|distance| with_id(2.0, id_of(x) + distance) * x);
    tape.seed(&products, &[1.0; 4]).unwrap();
    tape.sweep().unwrap();
    assert_eq!((tape.adjoint(&x).unwrap(), tape.statistics().stale_uses), (8.0, ahead.len()));

    tape.set_strict(true);
    assert_eq!(tape.gradient(with_id(2.0, id_of(x) + 100) * x).unwrap_err().kind(), ErrorKind::StaleValue);
}

#[test]
fn live_identifier_in_another_value_type_is_an_error() {
    let tape = Tape::new();
    let x = tape.input(&3.0) * 1.0;
    let disguised: Real<Dual<f64, 4>> = bytemuck::cast([0, 0, 0, 0, 0, id_of(x)]);
    assert!(!(disguised * disguised).is_active());
    assert_eq!(tape.gradient(x).unwrap_err().kind(), ErrorKind::ForeignValue);
    drop(tape);

    let tape = Tape::new();
    let [.., id]: [u64; 3] = bytemuck::cast(tape.input(&Dual::variable(3.0)) * 1.0);
    assert!(!(with_id(1.0, id) * with_id(1.0, id)).is_active());
    assert_eq!(tape.check().unwrap_err().kind(), ErrorKind::ForeignValue);
}
