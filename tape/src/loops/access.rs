//! The two sides of a loop: the fields that it reads, and those that it changes.

use std::fmt;
use std::sync::Arc;

use super::place::{Index, Place, Rows};
use super::variable::{FieldValues, FieldVariable};
use crate::engine::{Error, ErrorKind, Result};
use crate::scalar::numbers::for_tuples;
use crate::scalar::{Private, Scalar};

/// What a loop reads: a [`Read`], or a tuple of up to six `Arguments`, in the order of the kernel's input.
pub trait Arguments<T: Scalar>: Fetch<T> {}

impl<T: Scalar, F: Fetch<T>> Arguments<T> for F {}

/// What a loop changes: an [`Update`], or a tuple of up to six `Targets`, in the order of the kernel's output.
pub trait Targets<T: Scalar>: Store<T> {}

impl<T: Scalar, S: Store<T>> Targets<T> for S {}

/// The private part of [`Arguments`].
pub trait Fetch<T: Scalar>: Sync {
    type Item;

    fn fetch(&self, item: usize, _: Private) -> Self::Item;

    fn list<'a>(&'a self, list: &mut Vec<&'a Argument<'a>>, _: Private);
}

/// The private part of [`Targets`].
pub trait Store<T: Scalar> {
    type Item;

    fn store(&mut self, item: usize, values: Self::Item, _: Private);

    fn list<'a>(&'a mut self, list: &mut Vec<Target<'a>>, _: Private);
}

/// Where in a field a loop works.
#[derive(Clone)]
pub struct FieldAccess {
    pub rows: Rows,
    /// How many rows the field has.
    pub len: usize,
    /// How many numbers a row has.
    pub width: usize,
}

/// A [`Read`] with its type erased.
pub struct Argument<'a> {
    pub access: FieldAccess,
    pub values: &'a Arc<FieldValues>,
    pub variable: Option<&'a FieldVariable>,
}

/// An [`Update`] with its type erased.
pub struct Target<'a> {
    pub access: &'a FieldAccess,
    pub overwrites: bool,
    pub variable: &'a mut Option<FieldVariable>,
}

/// Rows that a loop reads, from [`Field::read`](super::Field::read).
#[must_use = "only a loop reads the rows"]
pub struct Read<'a, T: Scalar, const W: usize, P: Place> {
    pub(super) rows: &'a [[T::Untaped; W]],
    pub(super) index: P::Index,
    pub(super) argument: Argument<'a>,
}

/// Rows that a loop changes, from [`Field::increment`](super::Field::increment) or [`write`](super::Field::write).
#[must_use = "only a loop changes the rows"]
pub struct Update<'a, T: Scalar, const W: usize, P: Place, const OVERWRITES: bool> {
    pub(super) rows: &'a mut [[T::Untaped; W]],
    pub(super) index: P::Index,
    pub(super) access: FieldAccess,
    pub(super) variable: &'a mut Option<FieldVariable>,
}

impl<T: Scalar, const W: usize, P: Place> Fetch<T> for Read<'_, T, W, P> {
    type Item = <P::Index as Index>::Each<[T::Untaped; W]>;

    #[inline(always)]
    fn fetch(&self, item: usize, _: Private) -> Self::Item {
        self.index.fetch(item, self.rows)
    }

    fn list<'a>(&'a self, list: &mut Vec<&'a Argument<'a>>, _: Private) {
        list.push(&self.argument);
    }
}

impl<T: Scalar, const W: usize, P: Place, const OVERWRITES: bool> Store<T> for Update<'_, T, W, P, OVERWRITES> {
    type Item = <P::Index as Index>::Each<[T::Untaped; W]>;

    #[inline(always)]
    fn store(&mut self, item: usize, values: Self::Item, _: Private) {
        self.index.store(
            item,
            self.rows,
            values,
            #[inline(always)]
            |row, values| {
                for k in 0..W {
                    row[k] = if OVERWRITES { values[k] } else { row[k] + values[k] };
                }
            },
        );
    }

    fn list<'a>(&'a mut self, list: &mut Vec<Target<'a>>, _: Private) {
        list.push(Target { access: &self.access, overwrites: OVERWRITES, variable: self.variable });
    }
}

macro_rules! tuple {
    ($($part:ident $index:tt)*) => {
        impl<T: Scalar, $($part: Fetch<T>),*> Fetch<T> for ($($part,)*) {
            type Item = ($($part::Item,)*);

            #[inline(always)]
            fn fetch(&self, item: usize, _: Private) -> Self::Item {
                ($(self.$index.fetch(item, Private),)*)
            }

            fn list<'a>(&'a self, list: &mut Vec<&'a Argument<'a>>, _: Private) {
                $(self.$index.list(list, Private);)*
            }
        }

        impl<T: Scalar, $($part: Store<T>),*> Store<T> for ($($part,)*) {
            type Item = ($($part::Item,)*);

            #[inline(always)]
            fn store(&mut self, item: usize, values: Self::Item, _: Private) {
                $(self.$index.store(item, values.$index, Private);)*
            }

            fn list<'a>(&'a mut self, list: &mut Vec<Target<'a>>, _: Private) {
                $(self.$index.list(list, Private);)*
            }
        }
    };
}
for_tuples!(tuple);

/// The number of items, if all places agree on it and lie inside their fields.
pub fn count_items(arguments: &[&Argument<'_>], targets: &[Target<'_>]) -> Result<usize> {
    let refuse = |cause: String| Err(Error::new(ErrorKind::InvalidArgument, format!("in a loop, {cause}")));
    let read = arguments.iter().zip(1..).map(|(argument, number)| ("argument", number, &argument.access));
    let changed = targets.iter().zip(1..).map(|(target, number)| ("target", number, target.access));
    let mut first = None;
    for (side, number, access) in read.chain(changed) {
        if let Some(fault) = access.rows.fault(access.len) {
            return refuse(format!("{side} {number} {fault}"));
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
    for (target, number) in targets.iter().zip(1..).filter(|(target, _)| target.overwrites) {
        if let Some(row) = target.access.rows.repeated(items) {
            return refuse(format!("target {number} would write row {row} twice; to add to a row, use `increment`"));
        }
    }
    Ok(items)
}

impl<T: Scalar, const W: usize, P: Place> fmt::Debug for Read<'_, T, W, P> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Read").finish_non_exhaustive()
    }
}

impl<T: Scalar, const W: usize, P: Place, const OVERWRITES: bool> fmt::Debug for Update<'_, T, W, P, OVERWRITES> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Update").finish_non_exhaustive()
    }
}
