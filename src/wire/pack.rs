//! Packing elements, and unpacking them with fresh identifiers.

use std::ops::Range;

use ampi_tape::hook::{self, Fresh, Lookup, Reader, Signature, Writer};
use ampi_tape::{Data, DataMut, Element, Real, Value};
use bytemuck::Pod;

use super::Run;
use super::runs::RunWriter;
use crate::error::{Result, error};
use crate::ffi;

/// Writes values to bytes, and notes the slots of the `Real`s.
pub(crate) struct Packer<'a> {
    bytes: &'a mut [u8],
    lookup: Lookup,
    slots: RunWriter<'a>,
}

impl<'a> Packer<'a> {
    #[inline]
    pub fn new(bytes: &'a mut [u8], runs: &'a mut Vec<Run>) -> Self {
        Self { bytes, lookup: Lookup::new(), slots: RunWriter::new(runs) }
    }

    #[inline]
    pub fn elements<E: Element>(&mut self, elements: &[E]) {
        match ffi::bytes_of(elements) {
            Some(own) => self.bytes.split_off_mut(..own.len()).expect("there is room").copy_from_slice(own),
            None => elements.iter().for_each(|element| E::write_fields(element, self)),
        }
    }

    /// Completes the list of slots.
    #[inline]
    pub fn finish(mut self) {
        self.slots.flush();
    }
}

impl Writer for Packer<'_> {
    #[inline(always)]
    fn plain<P: Pod>(&mut self, field: P) {
        let (place, rest) = std::mem::take(&mut self.bytes).split_at_mut(size_of::<P>());
        place.copy_from_slice(bytemuck::bytes_of(&field));
        self.bytes = rest;
    }

    #[inline(always)]
    fn real<V: Value>(&mut self, field: Real<V>) {
        self.plain(field.primal());
        self.slots.push(self.lookup.slot(&field));
    }
}

/// Reads values from bytes. The `Real`s become new variables if it has `fresh` identifiers for them, and else
/// constants.
pub(crate) struct Unpacker<'a> {
    bytes: &'a [u8],
    fresh: Option<Fresh>,
}

impl<'a> Unpacker<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8], fresh: Option<Fresh>) -> Self {
        Self { bytes, fresh }
    }

    /// An unpacker for so many `reals`, and the slots that they will get. Unless `is_active`, they are constants.
    #[inline]
    pub fn numbering(bytes: &'a [u8], reals: usize, is_active: bool) -> (Self, Run) {
        let fresh = if is_active && reals > 0 { hook::fresh(reals) } else { None };
        let slots = Run::consecutive(fresh.as_ref().map_or(0, Fresh::first_slot), reals);
        (Self::new(bytes, fresh), slots)
    }

    pub fn bytes_left(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub fn elements<E: Element>(&mut self, elements: &mut [E]) {
        match ffi::bytes_of_mut(elements) {
            Some(own) => own.copy_from_slice(self.bytes.split_off(..own.len()).expect("the length was checked")),
            None => elements.iter_mut().for_each(|element| *element = E::read_fields(self)),
        }
    }
}

impl Reader for Unpacker<'_> {
    #[inline(always)]
    fn plain<P: Pod>(&mut self) -> P {
        let (field, rest) = self.bytes.split_at(size_of::<P>());
        self.bytes = rest;
        bytemuck::pod_read_unaligned(field)
    }

    #[inline(always)]
    fn real<V: Value>(&mut self) -> Real<V> {
        let value = self.plain();
        match &mut self.fresh {
            Some(fresh) => fresh.next(value),
            None => Real::passive(value),
        }
    }
}

/// An element of zeros, to fill a buffer that is about to be received into.
pub(crate) fn blank<E: Element>() -> E {
    struct Zeros;
    impl Reader for Zeros {
        fn plain<P: Pod>(&mut self) -> P {
            P::zeroed()
        }

        fn real<V: Value>(&mut self) -> Real<V> {
            Real::passive(V::zeroed())
        }
    }
    E::read_fields(&mut Zeros)
}

/// The data's own memory, if MPI can read it as it is.
#[inline]
pub(crate) fn direct_bytes<D: Data + ?Sized>(data: &D) -> Option<&[u8]> {
    ffi::bytes_of(D::as_slice(data)?)
}

/// The data's own memory, if MPI can write it as it is.
#[inline]
pub(crate) fn direct_bytes_mut<D: DataMut + ?Sized>(data: &mut D) -> Option<&mut [u8]> {
    ffi::bytes_of_mut(D::as_mut_slice(data)?)
}

/// Refuses to receive into a layout that names a position twice.
#[inline]
pub(crate) fn check_writable(repeated_position: Option<usize>) -> Result<()> {
    match repeated_position {
        Some(position) => Err(error!(InvalidArgument, "the receive buffer's layout names position {position} twice")),
        None => Ok(()),
    }
}

/// [`Data`] with its type erased, so that the code around it is compiled once.
pub(crate) trait Items {
    fn signature(&self) -> &'static Signature;
    fn count(&self) -> usize;
    /// Packs the items in `range` into `bytes`, and appends the slots of their `Real`s to `runs`.
    fn pack(&self, range: Range<usize>, bytes: &mut [u8], runs: &mut Vec<Run>);
}

/// [`DataMut`] with its type erased.
pub(crate) trait ItemsMut: Items {
    /// Overwrites the items in `range`, with new variables if `is_active`. Returns the slots of their `Real`s.
    fn unpack(&mut self, range: Range<usize>, bytes: &[u8], is_active: bool) -> Run;
    fn repeated_position(&self) -> Option<usize>;
}

impl<D: Data> Items for D {
    fn signature(&self) -> &'static Signature {
        const { &D::Item::SIGNATURE }
    }

    fn count(&self) -> usize {
        D::count(self)
    }

    fn pack(&self, range: Range<usize>, bytes: &mut [u8], runs: &mut Vec<Run>) {
        if let Some(own) = D::as_slice(self).and_then(|items| ffi::bytes_of(items.get(range.clone())?)) {
            return bytes.copy_from_slice(own);
        }
        let mut packer = Packer::new(bytes, runs);
        D::for_each(self, range, |item| D::Item::write_fields(item, &mut packer));
        packer.finish();
    }
}

impl<D: DataMut> ItemsMut for D {
    fn unpack(&mut self, range: Range<usize>, bytes: &[u8], is_active: bool) -> Run {
        let (mut unpacker, slots) = Unpacker::numbering(bytes, range.len() * D::Item::SIGNATURE.reals, is_active);
        D::for_each_mut(self, range, |item| *item = D::Item::read_fields(&mut unpacker));
        slots
    }

    fn repeated_position(&self) -> Option<usize> {
        D::repeated_position(self)
    }
}
