//! Records one call of a kernel as its Jacobian.

use std::hint::black_box;

use multiversion::multiversion;

use super::simd_dual::{GROUP, SimdDual, UNITS};
use crate::engine::{CONSTANT, Id, cursor, record};
use crate::loops::LoopBody;
use crate::scalar::numbers::{Sealed, build, convert, visit};
use crate::scalar::{Dual, Parts, Private, Scalar, words};

/// How many inputs [`in_passes`] differentiates by in each pass.
const PASS: usize = 8;

#[inline(always)]
pub fn record<K: LoopBody + ?Sized, T: Scalar>(kernel: &K, input: K::Input<T>) -> K::Output<T> {
    // The conditions are constant, so only one width is compiled.
    macro_rules! in_fewest_lanes {
        ($($groups:literal)*) => {
            $(if const { words::<T::Untaped>() == 1 && K::Input::<T>::COUNT <= $groups * GROUP } {
                in_lanes::<K, T, $groups>(kernel, &input)
            } else)* {
                in_passes(kernel, &input)
            }
        };
    }
    let mut ids = CONSTANT;
    visit(&input, |_, x: T| ids |= x.split(Private).1);
    let (values, first) = if ids == CONSTANT || cursor::with(|cursor| cursor.is_paused()) || K::Output::<T>::COUNT == 0
    {
        unrecorded(kernel, &input)
    } else {
        in_fewest_lanes!(1 2 3 4 6 8 12 16)
    };
    build(
        #[inline(always)]
        |position| {
            T::join(values.get(position, Private), first.map_or(CONSTANT, |first| first + position as Id), Private)
        },
    )
}

/// The outputs' values, and the first of their consecutive identifiers unless they are constant.
type Recorded<K, T> = (<K as LoopBody>::Output<<T as Parts>::Untaped>, Option<Id>);

#[inline(never)]
fn unrecorded<K: LoopBody + ?Sized, T: Scalar>(kernel: &K, input: &K::Input<T>) -> Recorded<K, T> {
    (kernel.compute(convert(input, |x: T| x.split(Private).0)), None)
}

/// Computes the whole Jacobian in one forward pass, with a SIMD lane for each input. It serves first-order tapes.
#[multiversion(targets("x86_64+avx512f+avx512dq+avx512vl", "x86_64+avx2"))]
fn in_lanes<K: LoopBody + ?Sized, T: Scalar, const G: usize>(kernel: &K, input: &K::Input<T>) -> Recorded<K, T> {
    // If the compiler saw the ones and zeros, it would simplify each lane separately, and then not use SIMD.
    let units = black_box(&UNITS);
    let output = kernel.compute::<SimdDual<G>>(build(
        #[inline(always)]
        |position| SimdDual::variable(input.get(position, Private).value(), position, units),
    ));
    let mut has_nan = false;
    visit(
        &output,
        #[inline(always)]
        |_, y: SimdDual<G>| has_nan |= y.tangents.as_flattened().iter().fold(false, |any, lane| any | lane.is_nan()),
    );
    if has_nan {
        return in_passes(kernel, input);
    }
    let inputs = K::Input::<T>::COUNT;
    let first = record::block_in_place::<f64>(
        inputs,
        #[inline(always)]
        |position| input.get(position, Private).split(Private).1,
        K::Output::<T>::COUNT,
        #[inline(always)]
        |partials| {
            visit(
                &output,
                #[inline(always)]
                |row, y: SimdDual<G>| {
                    let units = bytemuck::cast_slice(&y.tangents.as_flattened()[..inputs]);
                    partials[row * units.len()..][..units.len()].copy_from_slice(units);
                },
            );
        },
    );
    (convert(&output, |y: SimdDual<G>| Scalar::constant(y.value)), first)
}

/// Computes the Jacobian with `Dual`s, a few inputs at a time. It is slower than [`in_lanes`], but takes any value type
/// and any number of inputs, and keeps the rule that zero times anything is zero.
#[inline(never)]
fn in_passes<K: LoopBody + ?Sized, T: Scalar>(kernel: &K, input: &K::Input<T>) -> Recorded<K, T> {
    let (inputs, outputs) = (K::Input::<T>::COUNT, K::Output::<T>::COUNT);
    let (mut values, mut jacobian) =
        (vec![T::Untaped::default(); outputs], vec![T::Untaped::default(); inputs * outputs]);
    for first in (0..inputs).step_by(PASS) {
        let output = kernel.compute::<Dual<T::Untaped, PASS>>(build(|position| {
            let tangents = std::array::from_fn(|lane| Scalar::constant(f64::from(first + lane == position)));
            Dual::new(input.get(position, Private).split(Private).0, tangents)
        }));
        visit(&output, |position, y: Dual<T::Untaped, PASS>| {
            values[position] = y.primal();
            let row = &mut jacobian[position * inputs..][first..inputs];
            row.iter_mut().zip(y.tangents()).for_each(|(partial, tangent)| *partial = tangent);
        });
    }
    let ids: Vec<Id> = (0..inputs).map(|position| input.get(position, Private).split(Private).1).collect();
    (build(|position| values[position]), record::block(&ids, outputs, &jacobian))
}
