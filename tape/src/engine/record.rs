//! Appends operations to the innermost recording.
//!
//! The inlined path serves constants and operands of the current run while there is room. Everything else goes out of line.
//! A debug build inlines none of it, which would only fill the stack. Each function takes identifiers of `Real<V>`s, and gives the result's.

#![allow(unsafe_code)]

use smallvec::{SmallVec, smallvec};

use super::cursor::{self, Cursor, UNKNOWN};
use super::entry::{Factor, HEADER_UNITS, Header, MAX_BLOCK_OUTPUTS, Pair, Unit, block_units, units};
use super::memory::prefetch_ahead;
use super::opaque::Handle;
use super::partial::{Partial, as_plain, plain};
use super::place::Place;
use super::run::Run;
use super::stack::{self, Stack};
use super::{CONSTANT, Id, Slot};

#[cfg(test)]
thread_local! {
    /// How often this thread has left the fast path.
    pub static SLOW_PATHS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

#[inline(always)]
fn count_slow_path() {
    #[cfg(test)]
    SLOW_PATHS.set(SLOW_PATHS.get() + 1);
}

/// Defines functions that operators call when the fast path fails.
///
/// The usual convention of x86-64 saves no floating-point register, so the mere chance of such a call would send all
/// the user's numbers through the stack. That of Windows saves ten.
macro_rules! out_of_line {
    ($($(#[$attribute:meta])* $visibility:vis fn $name:ident [$($generics:tt)*] $arguments:tt -> $result:ty $body:block)*) => {$(
        $(#[$attribute])*
        #[cfg(target_arch = "x86_64")]
        #[inline(never)]
        #[allow(improper_ctypes_definitions, reason = "only Rust calls it")]
        $visibility extern "win64-unwind" fn $name<$($generics)*> $arguments -> $result $body

        $(#[$attribute])*
        #[cfg(not(target_arch = "x86_64"))]
        #[inline(never)]
        $visibility fn $name<$($generics)*> $arguments -> $result $body
    )*};
}

/// An operation with one partial, a plain number.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn scaled<V: Partial>(a: Id, factor: f64) -> Id {
    match Factor::new(factor) {
        Some(short) => try_scaled::<V>(a, short).unwrap_or_else(|| retry_scaled::<V>(a, short, factor)),
        None => unary(a, plain::<V>(factor)),
    }
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub fn unary<V: Partial>(a: Id, partial: V) -> Id {
    try_unary(a, partial).unwrap_or_else(|| retry_unary(a, partial))
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub fn binary<V: Partial>(a: Id, b: Id, by_a: V, by_b: V) -> Id {
    try_binary(a, b, by_a, by_b).unwrap_or_else(|| retry_binary(a, b, by_a, by_b))
}

/// `a + b`, or `a - b` if `NEGATE`.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn sum<V: Partial, const NEGATE: bool>(a: Id, b: Id) -> Id {
    try_sum::<V, NEGATE>(a, b).unwrap_or_else(|| retry_sum::<V, NEGATE>(a, b))
}

// The usual reason for a failure is an import, or an input of a preaccumulation. The second try takes its own identifier.
out_of_line! {
    fn retry_scaled[V: Partial](a: Id, short: Factor, factor: f64) -> Id {
        try_scaled::<V>(own::<V>(a), short).unwrap_or_else(|| general(a, CONSTANT, plain::<V>(factor), V::zeroed()))
    }

    fn retry_unary[V: Partial](a: Id, partial: V) -> Id {
        try_unary(own::<V>(a), partial).unwrap_or_else(|| general(a, CONSTANT, partial, V::zeroed()))
    }

    fn retry_binary[V: Partial](a: Id, b: Id, by_a: V, by_b: V) -> Id {
        let (a, b) = (own::<V>(a), own::<V>(b));
        try_binary(a, b, by_a, by_b).unwrap_or_else(|| general(a, b, by_a, by_b))
    }

    fn retry_sum[V: Partial, const NEGATE: bool](a: Id, b: Id) -> Id {
        let (a, b, sign) = (own::<V>(a), own::<V>(b), if NEGATE { -1.0 } else { 1.0 });
        try_sum::<V, NEGATE>(a, b).unwrap_or_else(|| general(a, b, plain::<V>(1.0), plain::<V>(sign)))
    }

    /// Any operation of up to two operands, in the shortest entry that holds it.
    #[cold]
    fn general[V: Partial](a: Id, b: Id, by_a: V, by_b: V) -> Id {
        let mut slots = [0; 2];
        if !prepare::<V>(&[a, b], &mut slots, block_units::<V>(2, 1), 1) {
            return CONSTANT;
        }
        // SAFETY: there is room for the longest entry, in a recording of `V`.
        cursor::with(|cursor| unsafe { append_shortest(cursor, slots, [by_a, by_b]) })
    }

    /// As [`stack::note_tie`].
    #[cold]
    pub fn tie[](a: Id, b: Id, location: &'static std::panic::Location<'static>) -> () {
        stack::note_tie([a, b], location);
    }
}

#[inline(always)]
fn own<V: Partial>(id: Id) -> Id {
    count_slow_path();
    cursor::with(
        #[inline(always)]
        |cursor| cursor.own_id::<V>(id),
    )
}

#[inline(always)]
fn try_at<V: Partial, const N: usize>(append: impl FnOnce(Place<'_, V, N>) -> Option<Id>) -> Option<Id> {
    cursor::with(
        #[inline(always)]
        |cursor| append(Place::new(cursor)?),
    )
}

#[inline(always)]
fn try_scaled<V: Partial>(a: Id, factor: Factor) -> Option<Id> {
    try_at::<V, 0>(
        #[inline(always)]
        |place| place.scaled(a, factor),
    )
    .or_else(|| if_constant(a))
}

#[inline(always)]
fn try_unary<V: Partial>(a: Id, partial: V) -> Option<Id> {
    try_at(
        #[inline(always)]
        |place| place.unary(a, partial),
    )
    .or_else(|| if_constant(a))
}

#[inline(always)]
fn if_constant(id: Id) -> Option<Id> {
    std::hint::cold_path();
    (id == CONSTANT).then_some(CONSTANT)
}

#[inline(always)]
fn try_binary<V: Partial>(a: Id, b: Id, by_a: V, by_b: V) -> Option<Id> {
    if let Some(id) = try_at(
        #[inline(always)]
        |place| place.product([a, b], [by_a, by_b]),
    ) {
        return Some(id);
    }
    let (alone, partial) = if b == CONSTANT { (a, by_a) } else { (a == CONSTANT).then_some((b, by_b))? };
    try_unary(alone, partial)
}

#[inline(always)]
fn try_sum<V: Partial, const NEGATE: bool>(a: Id, b: Id) -> Option<Id> {
    if let Some(id) = try_at::<V, 0>(
        #[inline(always)]
        |place| place.sum::<NEGATE>([a, b]),
    ) {
        return Some(id);
    }
    let sign = if NEGATE { Factor::MINUS_ONE } else { Factor::ONE };
    let (alone, factor) = if b == CONSTANT { (a, Factor::ONE) } else { (a == CONSTANT).then_some((b, sign))? };
    try_scaled::<V>(alone, factor)
}

/// # Safety
/// The recording must be of `V`, have the `slots`, and have room for a block of them.
#[inline(always)]
unsafe fn append_shortest<V: Partial>(cursor: &Cursor, slots: [Slot; 2], partials: [V; 2]) -> Id {
    let run = cursor.current_run();
    let offset = |slot: Slot| i64::from(slot) - i64::from(run.first_slot) - run.count as i64;
    let ([a, b], [by_a, by_b]) =
        if slots[0] == 0 { ([slots[1], 0], [partials[1], partials[0]]) } else { (slots, partials) };
    let pair = |kind| Header::pair(kind, offset(a), offset(b));
    let (header, stored) = match (b, as_plain(by_a), as_plain(by_b)) {
        (0, factor, _) => match factor.and_then(Factor::new).and_then(|factor| Header::scaled(offset(a), factor)) {
            None => (Header::unary(offset(a)), 1),
            scaled => (scaled, 0),
        },
        (_, Some(1.0), Some(1.0)) => (pair(Pair::Sum), 0),
        (_, Some(1.0), Some(-1.0)) => (pair(Pair::Difference), 0),
        _ => (pair(Pair::Product), 2),
    };
    // SAFETY: passed on to the caller. Each entry's data is the start of the block's.
    unsafe {
        cursor.free().cast::<[V; 2]>().write_unaligned([by_a, by_b]);
        let Some(header) = header else {
            cursor.free().add(units::<[V; 2]>()).cast::<[Slot; 2]>().write([a, b]);
            return cursor.append(Header::block(2, 1), 1, block_units::<V>(2, 1));
        };
        cursor.append(header, 1, stored * units::<V>())
    }
}

/// Finds the operands' slots, and makes room for an entry with `data` units. False if nothing is to be recorded.
#[inline(always)]
fn prepare<V: Partial>(operands: &[Id], slots: &mut [Slot], data: usize, outputs: usize) -> bool {
    if operands.iter().all(|&id| id == CONSTANT) || cursor::with(|cursor| cursor.is_paused()) {
        return false;
    }
    let (mut any_active, mut all_known) = (false, true);
    for (slot, &id) in slots.iter_mut().zip(operands) {
        *slot = cursor::with(|cursor| cursor.find(id));
        any_active |= *slot != 0;
        all_known &= *slot != UNKNOWN;
    }
    let is_ready = all_known && cursor::with(|cursor| cursor.has_room::<V>(data));
    any_active && (is_ready || prepare_on_stack::<V>(operands, slots, data, outputs))
}

#[inline(never)]
fn prepare_on_stack<V: Partial>(operands: &[Id], slots: &mut [Slot], data: usize, outputs: usize) -> bool {
    let prepared = stack::try_with(|stack| {
        find_on_stack(stack, operands, slots);
        slots.iter().any(|&slot| slot != 0)
            && stack.innermost().is_some_and(|recording| recording.make_room_for::<V>(data + HEADER_UNITS, outputs))
    });
    prepared == Some(true)
}

/// Finds those of the operands' `slots` that are [`UNKNOWN`].
pub fn find_on_stack(stack: &mut Stack, operands: &[Id], slots: &mut [Slot]) {
    for (slot, &id) in slots.iter_mut().zip(operands).filter(|(slot, _)| **slot == UNKNOWN) {
        *slot = stack.operand(id);
    }
}

/// A function with a dense `jacobian`, output by output. Gives the first of the outputs' consecutive identifiers.
///
/// # Panics
/// If there are no outputs or more than [`MAX_BLOCK_OUTPUTS`], or the Jacobian has another size.
#[inline]
pub fn block<V: Partial>(inputs: &[Id], outputs: usize, jacobian: &[V]) -> Option<Id> {
    block_in_place::<V>(
        inputs.len(),
        |input| inputs[input],
        outputs,
        |units| units.copy_from_slice(bytemuck::cast_slice(jacobian)),
    )
}

/// As [`block`], for so many `inputs` with the identifiers `id`. `fill` writes the Jacobian onto the tape.
///
/// All of it is inlined, so that a kernel's sizes are known. Neither function may record.
#[inline(always)]
pub fn block_in_place<V: Partial>(
    inputs: usize,
    id: impl Fn(usize) -> Id + Copy,
    outputs: usize,
    fill: impl FnOnce(&mut [Unit]),
) -> Option<Id> {
    assert!((1..=MAX_BLOCK_OUTPUTS).contains(&outputs));
    let data = block_units::<V>(inputs, outputs);
    let slots_start = data - inputs;
    cursor::with(
        #[inline(always)]
        // SAFETY: either way there is room in a recording of `V`, and the slots are in place.
        |cursor| unsafe {
            let is_ready = cursor.has_room::<V>(data)
                && write_slots(cursor.current_run(), inputs, id, cursor.free().add(slots_start));
            (is_ready || prepare_block::<V>(inputs, id, slots_start, data, outputs)).then_some(())?;
            prefetch_ahead(cursor.free(), data);
            fill(std::slice::from_raw_parts_mut(cursor.free(), slots_start));
            Some(cursor.append(Header::block(inputs, outputs), outputs, data))
        },
    )
}

/// False if all inputs are constants, or if a variable lies outside the current run.
///
/// # Safety
/// `slots` must have room for the `inputs`.
#[inline(always)]
unsafe fn write_slots(
    current_run: cursor::CurrentRun,
    inputs: usize,
    id: impl Fn(usize) -> Id,
    slots: *mut Slot,
) -> bool {
    let mut constants = 0;
    for input in 0..inputs {
        let id = id(input);
        let slot = match current_run.slot(id) {
            Some(slot) => slot,
            None if id == CONSTANT => {
                constants += 1;
                0
            }
            None => return false,
        };
        // SAFETY: passed on to the caller.
        unsafe { slots.add(input).write(slot) };
    }
    constants < inputs
}

/// Makes room for a block's `data`, and writes its slots from the unit `start` on. False if nothing is to be recorded.
#[cold]
#[inline(never)]
fn prepare_block<V: Partial>(
    inputs: usize,
    id: impl Fn(usize) -> Id,
    start: usize,
    data: usize,
    outputs: usize,
) -> bool {
    count_slow_path();
    let ids: SmallVec<[Id; 32]> = (0..inputs).map(id).collect();
    let mut slots: SmallVec<[Slot; 32]> = smallvec![0; inputs];
    let is_ready = prepare::<V>(&ids, &mut slots, data, outputs);
    if is_ready {
        assert!(start + inputs <= data);
        // SAFETY: `prepare` has made room for the data, in which the slots lie.
        cursor::with(|cursor| unsafe { cursor.free().add(start).copy_from(slots.as_ptr(), inputs) });
    }
    is_ready
}

/// The slot of an operand in the innermost recording, or 0 if it counts as a constant.
#[inline]
pub fn operand(current_run: cursor::CurrentRun, id: Id) -> Slot {
    #[cold]
    fn outside_current_run(id: Id) -> Slot {
        match cursor::with(|cursor| cursor.find(id)) {
            UNKNOWN => stack::try_with(|stack| stack.operand(id)).unwrap_or(0),
            slot => slot,
        }
    }
    current_run.slot(id).unwrap_or_else(|| if id == CONSTANT { 0 } else { outside_current_run(id) })
}

/// An entry that holds `bytes` and makes `outputs` variables of `Real<V>`. Its inputs' slots come from [`operand`].
pub fn opaque<V: Partial>(handle: &Handle, outputs: usize, bytes: usize) -> Option<Run> {
    stack::with_innermost(|recording| {
        recording.is_recording_of::<V>().then(|| recording.opaque(handle, outputs, bytes))?
    })?
}

/// Counts how often operations leave the fast path.
#[cfg(test)]
mod tests {
    use num_complex::Complex;
    use num_traits::Float;

    use super::SLOW_PATHS;
    use crate::functions::{complex, special};
    use crate::scalar::function_names::{with_binary_functions, with_step_functions, with_unary_functions};
    use crate::{Arithmetic, Dual, Kernel, Real, Scalar, Tape, Value};

    struct Mix;

    impl Kernel for Mix {
        type Input<A: Arithmetic> = [A; 2];
        type Output<A: Arithmetic> = [A; 2];

        fn evaluate<A: Arithmetic>(&self, [a, b]: [A; 2]) -> [A; 2] {
            [a * b, a.hypot(b)]
        }
    }

    type Function<T> = (&'static str, fn(T, T) -> T);

    fn functions<T: Scalar>() -> Vec<Function<T>> {
        let mut all: Vec<Function<T>> = Vec::new();
        macro_rules! push {
        (unary $($name:ident)*) => { $(all.push((stringify!($name), |a, _| Float::$name(a)));)* };
        (binary $($name:ident)*) => { $(all.push((stringify!($name), |a, b| Float::$name(a, b)));)* };
        (operators $($sign:tt)*) => {$(
            all.push((stringify!($sign), |a, b| a $sign b));
            all.extend::<[Function<T>; 2]>([("a factor", |a, _| a $sign 2.0), ("any f64", |a, _| a $sign 0.3)]);
        )*};
        (|$a:ident, $b:ident| $($body:expr),*) => { $(all.push((stringify!($body), |$a, $b| $body));)* };
    }
        with_unary_functions!(push, unary);
        with_step_functions!(push, unary);
        with_binary_functions!(push, binary);
        push!(binary min max log abs_sub);
        push!(operators + - * / %);
        push!(|a, b| -a + Float::powi(b, 3), a.mul_add(b, a), b.mul_add(b, a), Float::clamp(a, b, b + 1.0));
        push!(|a, b| [a, b].iter().sum(), [a, b].iter().product(), special::erf(a) * special::gamma(b));
        push!(|a, b| complex::sqrt(Complex::new(a, b)).im, Mix.at([a, b]).into_iter().sum());
        all
    }

    fn check_constants<V: Value>() {
        let values = [0.7, 0.4];
        for ((name, function), (_, tangent)) in functions::<Real<V>>().into_iter().zip(functions::<Dual<f64, 2>>()) {
            let expected = tangent(Dual::new(values[0], [1.0, 0.0]), Dual::new(values[1], [0.0, 1.0])).tangents();
            for is_variable in [[false, false], [true, false], [false, true], [true, true]] {
                let tape = Tape::<V>::new();
                let x = tape.input(&values.map(<V as Scalar>::constant));
                let [a, b] = [0, 1].map(|k| if is_variable[k] { x[k] } else { Real::constant(values[k]) });
                let before = SLOW_PATHS.get();
                let y = function(a, b);
                assert_eq!(SLOW_PATHS.get(), before, "{name} with {is_variable:?}");
                assert!(is_variable != [false; 2] || tape.statistics().entries == 1, "{name} records constants");
                let gradient = tape.gradient(y).unwrap().of(&x).unwrap();
                for k in (0..2).filter(|&k| expected[k].is_finite()) {
                    let expected = if is_variable[k] { expected[k] } else { 0.0 };
                    assert!((gradient[k].value() - expected).abs() < 1e-13, "{name} with {is_variable:?}");
                }
            }
        }
    }

    #[test]
    fn constants_stay_on_the_fast_path() {
        check_constants::<f64>();
        check_constants::<Dual>();
    }

    #[test]
    fn stale_values_leave_it() {
        let stale = Tape::new().input(&2.0);
        let tape = Tape::new();
        let x = tape.input(&3.0);
        let functions: [fn(Real, Real) -> Real; 5] =
            [|a, b| a * b, |a, b| a + b, |_, b| -b, |_, b| b.sin(), |a, b| Mix.at([a, b])[0]];
        for function in functions {
            let before = SLOW_PATHS.get();
            function(x, stale);
            assert!(SLOW_PATHS.get() > before);
        }
    }
}
