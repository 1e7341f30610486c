//! What a collective takes as its two buffers.

use ampi_tape::{Data, DataMut, Element};

use super::{Blocked, Blocks};
use crate::wire::{Items, ItemsMut};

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
pub struct Buffer<'a, D> {
    pub(super) data: D,
    pub(super) blocks: Option<&'a Blocks>,
}

/// The two buffers of one call.
pub(crate) struct Buffers<'a, S: ?Sized, R: ?Sized> {
    /// `None` is in place.
    pub(super) send: Option<Buffer<'a, &'a S>>,
    pub(super) receive: Buffer<'a, &'a mut R>,
}

pub(super) type Erased<'a> = Buffers<'a, dyn Items + 'a, dyn ItemsMut + 'a>;

impl<'a, S: ?Sized, R: ?Sized> Buffers<'a, S, R> {
    /// Finds the data and the blocks in the user's two arguments.
    pub fn of<E>(
        send: &'a impl sealed::Read<E, Data = S>,
        receive: &'a mut (impl sealed::Write<E, Data = R> + ?Sized),
    ) -> Self {
        Self { send: sealed::Read::buffer(send), receive: sealed::Write::buffer(receive) }
    }
}

impl<'a, D: ?Sized> Buffers<'a, D, D> {
    pub(super) fn in_place(data: &'a mut D) -> Self {
        Self { send: None, receive: Buffer { data, blocks: None } }
    }
}

impl<S: Data + ?Sized, R: DataMut + ?Sized> Buffers<'_, S, R> {
    /// Lends them with their types erased, so that the engine is compiled once.
    pub(super) fn erased<T>(&mut self, action: impl FnOnce(Erased<'_>) -> T) -> T {
        let send = self.send.as_ref().map(|send| Buffer { data: &send.data as &dyn Items, blocks: send.blocks });
        action(Buffers { send, receive: Buffer { data: &mut self.receive.data, blocks: self.receive.blocks } })
    }
}

pub(crate) mod sealed {
    use super::{Buffer, Data, DataMut};

    pub trait Read<E> {
        type Data: Data<Item = E> + ?Sized;

        /// `None` is in place.
        fn buffer(this: &Self) -> Option<Buffer<'_, &Self::Data>>;
    }

    pub trait Write<E> {
        type Data: DataMut<Item = E> + ?Sized;

        fn buffer(this: &mut Self) -> Buffer<'_, &mut Self::Data>;
    }
}

impl<D: Data> sealed::Read<D::Item> for D {
    type Data = D;

    fn buffer(this: &Self) -> Option<Buffer<'_, &D>> {
        Some(Buffer { data: this, blocks: None })
    }
}

impl<D: Data> sealed::Read<D::Item> for Blocked<D> {
    type Data = D;

    fn buffer(this: &Self) -> Option<Buffer<'_, &D>> {
        Some(Buffer { data: &this.buffer, blocks: Some(&this.blocks) })
    }
}

impl<D: Data> sealed::Read<D::Item> for &Blocked<D> {
    type Data = D;

    fn buffer(this: &Self) -> Option<Buffer<'_, &D>> {
        Some(Buffer { data: &this.buffer, blocks: Some(&this.blocks) })
    }
}

impl<E: Element> sealed::Read<E> for InPlace {
    type Data = [E];

    fn buffer(_: &Self) -> Option<Buffer<'_, &[E]>> {
        None
    }
}

impl<D: DataMut + ?Sized> sealed::Write<D::Item> for D {
    type Data = D;

    fn buffer(this: &mut Self) -> Buffer<'_, &mut D> {
        Buffer { data: this, blocks: None }
    }
}

impl<D: DataMut> sealed::Write<D::Item> for Blocked<D> {
    type Data = D;

    fn buffer(this: &mut Self) -> Buffer<'_, &mut D> {
        Buffer { data: &mut this.buffer, blocks: Some(&this.blocks) }
    }
}
