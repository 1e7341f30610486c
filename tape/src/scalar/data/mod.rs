//! What can be sent: fixed-size [`Element`]s, and the [`Data`] that holds them.

mod buffers;
mod elements;
mod number;
mod signature;

use std::ops::Range;

pub use elements::{Element, Reader, Writer};
pub use number::{Fold, Number, Sealed as SealedNumber};
pub use signature::{Basic, Sequence, Signature};

/// A sequence of [`Element`]s that can be sent: one value, an array, a slice, a `Vec`, or a layout over one of these.
///
/// The functions take `this` and not `self`, so that they do not show up as methods of every number.
pub trait Data {
    /// What the sequence is made of. Counts are in these.
    type Item: Element;

    /// The number of items.
    fn count(this: &Self) -> usize;

    /// The items, if they lie side by side in memory. Plain data then goes to MPI uncopied.
    fn as_slice(this: &Self) -> Option<&[Self::Item]>;

    /// Visits the items in `range`, in order.
    fn for_each(this: &Self, range: Range<usize>, visit: impl FnMut(&Self::Item));
}

/// [`Data`] that can be received into.
pub trait DataMut: Data {
    /// The items, if they lie side by side in memory.
    fn as_mut_slice(this: &mut Self) -> Option<&mut [Self::Item]>;

    /// Visits the items in `range`, in order.
    fn for_each_mut(this: &mut Self, range: Range<usize>, visit: impl FnMut(&mut Self::Item));

    /// A position in memory that the sequence names twice, which makes it unfit to receive into.
    fn repeated_position(_this: &Self) -> Option<usize> {
        None
    }
}
