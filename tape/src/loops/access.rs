//! The two sides of a loop: the fields that it reads, and those that it changes.

use std::fmt;
use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};

use super::place::{Index, Item, Place};
use super::rows::FieldAccess;
use super::storage;
use super::variable::{FieldValues, FieldVariable};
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

    /// The number of places, which is a constant once this is inlined.
    fn places(&self, _: Private) -> usize;

    /// `shifts` starts with the [`Item::shift`] of each place.
    fn fetch(&self, number: usize, shifts: &[usize], _: Private) -> Self::Item;

    fn list<'a>(&'a self, list: &mut Vec<&'a Argument<'a>>, _: Private);
}

/// The private part of [`Targets`].
pub trait Store<T: Scalar>: Sync {
    type Item;

    /// The number of places, which is a constant once this is inlined.
    fn places(&self, _: Private) -> usize;

    /// Gives each field memory of its own to change. Until then, a [`Target`] has no words.
    fn open(&mut self, _: Private);

    /// Copies the rows that stay into a field's new memory. After the loop, their cache lines are near.
    fn close(&mut self, _: Private);

    /// What the item's rows held before the loop.
    fn load(&self, number: usize, shifts: &[usize], _: Private) -> Self::Item;

    fn store(&mut self, number: usize, shifts: &[usize], values: Self::Item, _: Private);

    fn list<'a>(&'a mut self, list: &mut Vec<Target<'a>>, _: Private);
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
    /// The numbers before the loop. Once it is open: only if `words` does not have them.
    pub before: Option<&'a Arc<FieldValues>>,
    pub words: &'a mut [f64],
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
    /// The field's numbers until the loop has passed its checks, and then `rows` has them.
    pub(super) values: Option<&'a mut Arc<FieldValues>>,
    pub(super) rows: &'a mut [[T::Untaped; W]],
    /// The numbers before the loop, while it overwrites rows in new memory because these are shared.
    pub(super) shared: Option<Arc<FieldValues>>,
    pub(super) index: P::Index,
    pub(super) access: FieldAccess,
    pub(super) variable: &'a mut Option<FieldVariable>,
}

impl<T: Scalar, const W: usize, P: Place> Fetch<T> for Read<'_, T, W, P> {
    type Item = <P::Index as Index>::Each<[T::Untaped; W]>;

    #[inline(always)]
    fn places(&self, _: Private) -> usize {
        1
    }

    #[inline(always)]
    fn fetch(&self, number: usize, shifts: &[usize], _: Private) -> Self::Item {
        self.index.fetch(Item { number, shift: shifts[0] }, self.rows)
    }

    fn list<'a>(&'a self, list: &mut Vec<&'a Argument<'a>>, _: Private) {
        list.push(&self.argument);
    }
}

impl<T: Scalar, const W: usize, P: Place, const OVERWRITES: bool> Store<T> for Update<'_, T, W, P, OVERWRITES> {
    type Item = <P::Index as Index>::Each<[T::Untaped; W]>;

    #[inline(always)]
    fn places(&self, _: Private) -> usize {
        1
    }

    #[inline(always)]
    fn load(&self, number: usize, shifts: &[usize], _: Private) -> Self::Item {
        let rows = self.shared.as_ref().map_or(&*self.rows, |shared| cast_slice(&shared.buffer));
        self.index.fetch(Item { number, shift: shifts[0] }, rows)
    }

    fn open(&mut self, _: Private) {
        if let Some(values) = self.values.take() {
            let (words, shared) = storage::detached(values, storage::likely_start(values, &self.access));
            (self.rows, self.shared) = (cast_slice_mut(words), shared);
            if !OVERWRITES {
                self.close(Private);
            }
        }
    }

    fn close(&mut self, _: Private) {
        if let Some(shared) = self.shared.take() {
            storage::copy(cast_slice_mut(self.rows), &shared, OVERWRITES.then_some(&self.access));
        }
    }

    #[inline(always)]
    fn store(&mut self, number: usize, shifts: &[usize], values: Self::Item, _: Private) {
        self.index.store(
            Item { number, shift: shifts[0] },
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
        let (before, words) = (self.values.as_deref().or(self.shared.as_ref()), cast_slice_mut(self.rows));
        list.push(Target { access: &self.access, overwrites: OVERWRITES, before, words, variable: self.variable });
    }
}

/// A loop in place may read nothing else.
impl<T: Scalar> Fetch<T> for () {
    type Item = ();

    fn places(&self, _: Private) -> usize {
        0
    }

    fn fetch(&self, _: usize, _: &[usize], _: Private) {}

    fn list<'a>(&'a self, _: &mut Vec<&'a Argument<'a>>, _: Private) {}
}

macro_rules! tuple {
    ($($part:ident $index:tt)*) => {
        impl<T: Scalar, $($part: Fetch<T>),*> Fetch<T> for ($($part,)*) {
            type Item = ($($part::Item,)*);

            #[inline(always)]
            fn places(&self, _: Private) -> usize {
                0 $(+ self.$index.places(Private))*
            }

            #[inline(always)]
            fn fetch(&self, number: usize, shifts: &[usize], _: Private) -> Self::Item {
                let mut end = 0;
                ($({
                    let start = end;
                    end += self.$index.places(Private);
                    self.$index.fetch(number, &shifts[start..end], Private)
                },)*)
            }

            fn list<'a>(&'a self, list: &mut Vec<&'a Argument<'a>>, _: Private) {
                $(self.$index.list(list, Private);)*
            }
        }

        impl<T: Scalar, $($part: Store<T>),*> Store<T> for ($($part,)*) {
            type Item = ($($part::Item,)*);

            #[inline(always)]
            fn places(&self, _: Private) -> usize {
                0 $(+ self.$index.places(Private))*
            }

            fn open(&mut self, _: Private) {
                $(self.$index.open(Private);)*
            }

            fn close(&mut self, _: Private) {
                $(self.$index.close(Private);)*
            }

            #[inline(always)]
            fn load(&self, number: usize, shifts: &[usize], _: Private) -> Self::Item {
                let mut end = 0;
                ($({
                    let start = end;
                    end += self.$index.places(Private);
                    self.$index.load(number, &shifts[start..end], Private)
                },)*)
            }

            #[inline(always)]
            fn store(&mut self, number: usize, shifts: &[usize], values: Self::Item, _: Private) {
                let mut end = 0;
                $(
                    let start = end;
                    end += self.$index.places(Private);
                    self.$index.store(number, &shifts[start..end], values.$index, Private);
                )*
            }

            fn list<'a>(&'a mut self, list: &mut Vec<Target<'a>>, _: Private) {
                $(self.$index.list(list, Private);)*
            }
        }
    };
}
for_tuples!(tuple);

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
