//! Statements, recorded as the C++ header records them.

#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::sync::LazyLock;

use ampi_tape::hook::statements::{self, KindId, Operand, StatementCursor};
use ampi_tape::{ErrorKind, Real, Tape, pause};

thread_local! {
    static CURSOR: UnsafeCell<StatementCursor> = const { UnsafeCell::new(StatementCursor::CLOSED) };
}

/// The data of `factor * a - b`.
#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Data {
    factor: f64,
    a: i32,
    b: i32,
}

unsafe extern "C" fn reverse(data: *const u8, adjoint: f64, adjoints: *mut f64) {
    // SAFETY: the tape passes a statement of this kind, and adjoints that hold its operands.
    unsafe {
        let Data { factor, a, b } = data.cast::<Data>().read();
        *adjoints.offset(a as isize) += factor * adjoint;
        *adjoints.offset(b as isize) -= adjoint;
    }
}

static KIND: LazyLock<KindId> = LazyLock::new(|| {
    let a = Operand { offset_at: 8, partial_at: 0, is_negated: false };
    let b = Operand { offset_at: 12, partial_at: Operand::UNIT, is_negated: true };
    statements::register(size_of::<Data>(), &[a, b], Some(reverse)).unwrap()
});

fn statement(factor: f64, a: Real, b: Real) -> Real {
    let (ids, mut offsets) = ([a, b].map(|x| bytemuck::cast::<_, [u64; 2]>(x)[1]), [0; 2]);
    let (cursor, bytes) = (CURSOR.with(UnsafeCell::get), size_of::<Data>() + size_of::<KindId>());
    // SAFETY: the cursor is this thread's, and gets one whole statement with the offsets that were found.
    let id = unsafe {
        statements::prepare(cursor, &ids, &mut offsets, bytes).then(|| {
            let cursor = &mut *cursor;
            cursor.free.cast::<Data>().write(Data { factor, a: offsets[0], b: offsets[1] });
            cursor.free = cursor.free.add(bytes);
            cursor.free.cast::<KindId>().sub(1).write_unaligned(*KIND);
            cursor.count += 1;
            cursor.first_id + cursor.count - 1
        })
    };
    bytemuck::cast([(factor * a.primal() - b.primal()).to_bits(), id.unwrap_or(0)])
}

#[test]
fn statements_mix_with_operators_rewinds_and_directions() {
    let tape = Tape::new();
    let x = tape.input(&[1.0, 2.0]);
    let position = tape.position();
    statement(9.0, x[0], x[1]);
    tape.rewind(position).unwrap();
    let count = 100_000;
    let y = (0..count).fold(x[0], |y, k| statement(1.0, if k % 1000 == 0 { y * 1.0 } else { y }, x[1]));
    let frozen = (pause(), statement(1.0, y, y)).1;
    let z = statement(3.0, Real::passive(1.0), frozen + y);
    assert_eq!(tape.statistics().entries, 1 + count + count / 1000 + 2);
    for checks in [false, true] {
        tape.set_finite_check(checks);
        assert_eq!(tape.gradient(z).unwrap().of(&x).unwrap(), [-1.0, count as f64]);
    }
    tape.set_directions(2);
    tape.seed_direction(1, &y, &2.0).unwrap();
    tape.sweep().unwrap();
    assert_eq!(tape.adjoint_direction(1, &x).unwrap(), [2.0, -2.0 * count as f64]);
}

#[test]
fn zero_times_infinity_is_zero_and_the_limit_holds() {
    let tape = Tape::new();
    let x = tape.input(&[1.0, 0.0]);
    assert_eq!(tape.gradient(statement(0.0, x[0], x[1]).sqrt()).unwrap().of(&x).unwrap(), [0.0, f64::NEG_INFINITY]);
    tape.set_memory_limit(Some(100_000));
    (0..10_000).fold(x[0], |y, _| statement(1.0, y, x[1]));
    assert_eq!(tape.check().unwrap_err().kind(), ErrorKind::Full);
    assert!(tape.statistics().bytes <= 100_000);
}

#[test]
fn threads_join_a_standing_invitation_and_reuse_tapes() {
    let tape = Tape::new();
    let x = tape.input(&[1.0, 2.0]);
    let team = statements::invite().unwrap();
    team.make_standing();
    let mut y = x[0];
    for _ in 0..200 {
        let on_main = statement(1.0, y, x[1]);
        y = std::thread::spawn(move || statement(1.0, statement(1.0, on_main, x[1]), x[0])).join().unwrap();
    }
    // SAFETY: all threads have ended.
    unsafe { team.recall() };
    assert_eq!(tape.statistics().threads, 2);
    for checks in [false, true] {
        tape.set_finite_check(checks);
        assert_eq!(tape.gradient(y).unwrap().of(&x).unwrap(), [-199.0, -400.0]);
    }
}

#[test]
fn preaccumulated_statements_are_right_before_and_after_they_get_generated_code() {
    let tape = Tape::new();
    let x = tape.input(&[1.0, 2.0]);
    let mut sum = Real::ZERO;
    for k in 0..3000 {
        let [y, z] = ampi_tape::preaccumulate(|| {
            let y = statement(f64::from(k), x[0], x[1]);
            [y, statement(2.0, y * x[1], statement(5.0, Real::passive(1.0), y))]
        });
        sum += z - y;
    }
    // With y = k a - b, each term is 2 y b - 5.
    let k = 2999.0 * 3000.0 / 2.0;
    assert_eq!(tape.gradient(sum).unwrap().of(&x).unwrap(), [4.0 * k, 2.0 * k - 8.0 * 3000.0]);
}
