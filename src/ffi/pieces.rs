//! A message that lies in many pieces of memory, which MPI reads or writes where they are.

use std::ffi::c_int;
use std::marker::PhantomData;

use mpi::ffi;

use super::{Call, Unit, ampi_byte, c_count, checked, output};
use crate::error::Result;

/// The pieces, each borrowed as a `P`.
pub(crate) struct Pieces<P> {
    /// The first entry of each is for the call's own buffer.
    addresses: Vec<ffi::MPI_Aint>,
    lengths: Vec<usize>,
    borrowed: PhantomData<P>,
}

impl<P> Default for Pieces<P> {
    fn default() -> Self {
        Self { addresses: vec![0], lengths: vec![0], borrowed: PhantomData }
    }
}

/// Keeps the datatype of a call in pieces.
#[derive(Default)]
pub(crate) struct PiecesType(Option<ffi::MPI_Datatype>);

impl Drop for PiecesType {
    fn drop(&mut self) {
        // SAFETY: the type is ours, and MPI keeps it alive for a call that still uses it.
        let _ = self.0.as_mut().map(|raw| checked(|| unsafe { ffi::MPI_Type_free(raw) }));
    }
}

impl<P> Pieces<P> {
    fn add(&mut self, piece: *const [u8]) {
        self.addresses.push(piece.expose_provenance() as ffi::MPI_Aint);
        self.lengths.push(piece.len());
    }

    /// A type of which `head` is one unit, and which goes on into the pieces.
    fn unit_behind(mut self, head: *const [u8], keeper: &mut PiecesType) -> Result<Unit> {
        assert!(!head.is_empty(), "a unit has a size");
        (self.addresses[0], self.lengths[0]) = (head.expose_provenance() as ffi::MPI_Aint, head.len());
        let origin = self.addresses[0];
        self.addresses.iter_mut().for_each(|address| *address = address.wrapping_sub(origin));
        let lengths = self.lengths.into_iter().map(c_count).collect::<Result<Vec<c_int>>>()?;
        let (count, lengths, offsets) = (c_count(lengths.len())?, lengths.as_ptr(), self.addresses.as_ptr());
        // SAFETY: both lists have `count` entries.
        let mut raw =
            output(|raw| unsafe { ffi::MPI_Type_create_hindexed(count, lengths, offsets, ampi_byte(), raw) })?;
        // SAFETY: the type has just been made.
        checked(|| unsafe { ffi::MPI_Type_commit(&mut raw) })?;
        *keeper = PiecesType(Some(raw));
        Ok(Unit { raw, size: head.len() })
    }
}

impl<'a> Pieces<&'a [u8]> {
    pub fn push(&mut self, piece: &'a [u8]) {
        self.add(piece);
    }

    /// Has a send go on from its buffer into the pieces.
    pub fn append_to(self, mut call: Call<'a>, keeper: &'a mut PiecesType) -> Result<Call<'a>> {
        if let Call::Send { bytes, unit, .. } = &mut call {
            *unit = self.unit_behind(*bytes, keeper)?;
        }
        Ok(call)
    }
}

impl<'a> Pieces<&'a mut [u8]> {
    pub fn push(&mut self, piece: &'a mut [u8]) {
        self.add(&raw mut *piece);
    }

    /// Has a receive go on from its buffer into the pieces.
    pub fn append_to(self, mut call: Call<'a>, keeper: &'a mut PiecesType) -> Result<Call<'a>> {
        if let Call::Receive { bytes, unit, .. } = &mut call {
            *unit = self.unit_behind(&raw mut **bytes, keeper)?;
        }
        Ok(call)
    }
}
