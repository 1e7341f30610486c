//! Whether a loop's places fit its kernel, its fields and each other.

use super::access::{Argument, Arguments, Target, Targets};
use super::rows::Rows;
use crate::engine::{Error, ErrorKind, Result};
use crate::scalar::Scalar;

/// Declares a bound that says no more than its supertrait, but explains itself when it fails.
macro_rules! fits {
    ($($name:ident: $side:ident, $message:literal;)*) => {$(
        #[diagnostic::on_unimplemented(
            message = $message,
            label = "these fields and places give each item another shape",
            note = "of a `Field<T, W>`, a `Map<K>` or a `Stencil<K>` gives `[[A; W]; K]`, and any other place `[A; W]`",
            note = "several fields go in a tuple, in the kernel's order"
        )]
        pub trait $name<T: Scalar, Shape>: $side<T, Item = Shape> {}

        #[diagnostic::do_not_recommend]
        impl<T: Scalar, Shape, S: $side<T, Item = Shape>> $name<T, Shape> for S {}
    )*};
}
fits! {
    FitsInput: Arguments, "the loop's arguments do not fit the kernel, whose input has the shape `{Shape}`";
    FitsOutput: Targets, "the loop's targets do not fit the kernel, whose output has the shape `{Shape}`";
}

/// The input of a kernel that runs in place.
#[diagnostic::on_unimplemented(
    message = "in place, a kernel's input is a pair of the arguments and the output `{Own}`, but this one's is `{Self}`"
)]
pub trait Pair<Own> {
    type Read;

    fn of(read: Self::Read, own: Own) -> Self;
}

#[diagnostic::do_not_recommend]
impl<Read, Own> Pair<Own> for (Read, Own) {
    type Read = Read;

    #[inline(always)]
    fn of(read: Read, own: Own) -> Self {
        (read, own)
    }
}

/// The number of items, if all places agree on it and lie inside their fields.
pub fn count_items(arguments: &[&Argument<'_>], targets: &[Target<'_>], is_in_place: bool) -> Result<usize> {
    let refuse = |cause: String| Err(Error::new(ErrorKind::InvalidArgument, format!("in a loop, {cause}")));
    let read = arguments.iter().zip(1..).map(|(argument, number)| ("argument", number, &argument.access));
    let changed = targets.iter().zip(1..).map(|(target, number)| ("target", number, target.access));
    let (mut first, mut first_box) = (None, None);
    for (side, number, access) in read.chain(changed) {
        if let Some(fault) = access.rows.fault(access.len) {
            return refuse(format!("{side} {number} {fault}"));
        }
        if let Rows::Grid(table) = &access.rows {
            let (first_side, first_number, expected) = *first_box.get_or_insert((side, number, &table.shape));
            // A face of a grid may go with a grid of fewer dimensions.
            let axes = |shape: &[usize]| shape.iter().copied().filter(|&points| points != 1).collect::<Vec<_>>();
            if axes(&table.shape) != axes(expected) {
                let shape = &table.shape;
                return refuse(format!(
                    "{side} {number} has a box of {shape:?}, but {first_side} {first_number} of {expected:?}"
                ));
            }
        }
        let Some(items) = access.rows.items() else { continue };
        let (first_side, first_number, expected) = *first.get_or_insert((side, number, items));
        if items != expected {
            return refuse(format!(
                "{side} {number} has {items} items, but {first_side} {first_number} has {expected}"
            ));
        }
    }
    let items = first.map_or(1, |(_, _, items)| items);
    for (target, number) in targets.iter().zip(1..).filter(|(target, _)| target.overwrites || is_in_place) {
        if let Some(row) = target.access.rows.repeated(items) {
            let hint = if is_in_place {
                "in place, each item needs rows of its own"
            } else {
                "to add to a row, use `increment`"
            };
            return refuse(format!("target {number} would write row {row} twice; {hint}"));
        }
    }
    Ok(items)
}
