//! Records one call of a kernel as its Jacobian.

use multiversion::multiversion;

use super::Kernel;
use super::lanes::Lanes;
use super::numbers::{Sealed, build, convert, visit};
use crate::engine::{CONSTANT, Id, cursor, record};
use crate::scalar::Private;
use crate::{Dual, Scalar};

/// The inputs that one pass of the general way differentiates by.
const PASS: usize = 8;

#[inline(always)]
pub fn record<K: Kernel + ?Sized, T: Scalar>(kernel: &K, input: K::Input<T>) -> K::Output<T> {
    let mut is_active = false;
    visit(&input, |_, x: T| is_active |= x.split(Private).1 != CONSTANT);
    if !is_active || cursor::with(|cursor| cursor.is_paused()) || K::Output::<T>::COUNT == 0 {
        return unrecorded(kernel, &input);
    }
    // The conditions are constant, so only one width is compiled.
    macro_rules! in_fewest_lanes {
        ($($lanes:literal)*) => {
            $(if const { size_of::<T::Untaped>() == size_of::<f64>() && K::Input::<T>::COUNT <= $lanes } {
                in_lanes::<K, T, $lanes>(kernel, &input)
            } else)* {
                in_passes(kernel, &input)
            }
        };
    }
    in_fewest_lanes!(2 4 8 12 16 24 32)
}

#[inline(never)]
fn unrecorded<K: Kernel + ?Sized, T: Scalar>(kernel: &K, input: &K::Input<T>) -> K::Output<T> {
    let output = kernel.evaluate::<T::Untaped>(convert(input, |x: T| x.split(Private).0));
    convert(&output, |y| T::join(y, CONSTANT, Private))
}

/// The fast way, for plain values.
#[multiversion(targets("x86_64+avx512f+avx512dq+avx512vl", "x86_64+avx2"))]
fn in_lanes<K: Kernel + ?Sized, T: Scalar, const L: usize>(kernel: &K, input: &K::Input<T>) -> K::Output<T> {
    let output = kernel.evaluate::<Lanes<L>>(build(
        #[inline(always)]
        |position| Lanes::variable(input.get(position, Private).value(), position),
    ));
    let (mut ids, mut has_nan) = ([CONSTANT; L], false);
    visit(input, |position, x: T| ids[position] = x.split(Private).1);
    visit(&output, |_, y: Lanes<L>| y.tangents.iter().for_each(|tangent| has_nan |= tangent.is_nan()));
    if has_nan {
        return in_passes(kernel, input);
    }
    let first = record::small_block(
        &ids,
        K::Input::<T>::COUNT,
        K::Output::<T>::COUNT,
        #[inline(always)]
        |position| output.get(position, Private).tangents,
    );
    build(
        #[inline(always)]
        |position| numbered(Scalar::constant(output.get(position, Private).value), first, position),
    )
}

/// The general way: any value type, any number of inputs, and zero times anything is zero.
#[inline(never)]
fn in_passes<K: Kernel + ?Sized, T: Scalar>(kernel: &K, input: &K::Input<T>) -> K::Output<T> {
    let (inputs, outputs) = (K::Input::<T>::COUNT, K::Output::<T>::COUNT);
    let (mut values, mut jacobian) =
        (vec![T::Untaped::default(); outputs], vec![T::Untaped::default(); inputs * outputs]);
    for first in (0..inputs).step_by(PASS) {
        let output = kernel.evaluate::<Dual<T::Untaped, PASS>>(build(|position| {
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
    let first = record::block(&ids, outputs, &jacobian);
    build(|position| numbered(values[position], first, position))
}

/// The output at `position` of a block whose first output is `first`.
#[inline(always)]
fn numbered<T: Scalar>(value: T::Untaped, first: Option<Id>, position: usize) -> T {
    T::join(value, first.map_or(CONSTANT, |first| first + position as Id), Private)
}
