//! What a collective takes as its two buffers.

use ampi_tape::{Data, DataMut, Element};

use super::{Blocked, Blocks};

/// Stands for a collective's send buffer, and says that what is sent lies in the receive buffer.
///
/// In a gather or a scatter, the root's buffer then holds all blocks, and any other rank's just its own.
///
/// ```
/// # ampi::testing::on_ranks(3, |world| {
/// let mut counts = [1, world.rank()];
/// world.all_reduce_into(ampi::InPlace, &mut counts, ampi::Sum)?;
/// assert_eq!(counts, [3, 3]);
/// # Ok(()) });
/// ```
#[doc(alias = "MPI_IN_PLACE")]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct InPlace;

/// What a collective can send `E`s from: any [`Data`], data with [`Blocks`] over it, or [`InPlace`].
pub trait SendBuffer<E: Element>: sealed::Read<E> {}

/// What a collective can receive `E`s into: any [`DataMut`], with or without [`Blocks`] over it.
pub trait ReceiveBuffer<E: Element>: sealed::Write<E> {}

impl<E: Element, S: sealed::Read<E>> SendBuffer<E> for S {}

impl<E: Element, R: sealed::Write<E> + ?Sized> ReceiveBuffer<E> for R {}

/// A buffer's data, and its blocks if it has any.
pub(super) type Parts<'a, D> = (D, Option<&'a Blocks>);

pub(super) mod sealed {
    use super::{Data, DataMut, Parts};

    pub trait Read<E> {
        type Data: Data<Item = E> + ?Sized;

        /// `None` is in place.
        fn parts(this: &Self) -> Option<Parts<'_, &Self::Data>>;
    }

    pub trait Write<E> {
        type Data: DataMut<Item = E> + ?Sized;

        fn parts(this: &mut Self) -> Parts<'_, &mut Self::Data>;
    }
}

impl<D: Data> sealed::Read<D::Item> for D {
    type Data = D;

    fn parts(this: &Self) -> Option<Parts<'_, &D>> {
        Some((this, None))
    }
}

impl<D: Data> sealed::Read<D::Item> for Blocked<D> {
    type Data = D;

    fn parts(this: &Self) -> Option<Parts<'_, &D>> {
        Some((&this.buffer, Some(&this.blocks)))
    }
}

impl<D: Data> sealed::Read<D::Item> for &Blocked<D> {
    type Data = D;

    fn parts(this: &Self) -> Option<Parts<'_, &D>> {
        Some((&this.buffer, Some(&this.blocks)))
    }
}

impl<E: Element> sealed::Read<E> for InPlace {
    type Data = [E];

    fn parts(_: &Self) -> Option<Parts<'_, &[E]>> {
        None
    }
}

impl<D: DataMut + ?Sized> sealed::Write<D::Item> for D {
    type Data = D;

    fn parts(this: &mut Self) -> Parts<'_, &mut D> {
        (this, None)
    }
}

impl<D: DataMut> sealed::Write<D::Item> for Blocked<D> {
    type Data = D;

    fn parts(this: &mut Self) -> Parts<'_, &mut D> {
        (&mut this.buffer, Some(&this.blocks))
    }
}
