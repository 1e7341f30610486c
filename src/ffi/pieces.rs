//! A message that lies in many pieces of memory, which MPI reads or writes where they are.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ffi::c_int;
use std::marker::PhantomData;

use mpi::ffi;

use super::datatype::Datatype;
use super::{Call, Unit, ampi_byte, c_count};
use crate::error::Result;
use crate::support::pool::Pooled;

/// Making a datatype takes a quarter as long as the send itself, so this many are kept for reuse.
const KEPT_TYPES: usize = 32;

/// The address and the length of each piece.
type Places = Vec<(usize, usize)>;

thread_local! {
    /// The datatypes, with the most recently used one first.
    static KEPT: RefCell<VecDeque<(Places, Datatype)>> = const { RefCell::new(VecDeque::new()) };
}

/// Frees the datatypes that are kept.
pub(super) fn release_types() {
    _ = KEPT.try_with(RefCell::take);
}

/// The pieces, each borrowed as a `P`.
pub(crate) struct Pieces<P> {
    /// The first entry is reserved for the call's own buffer, which holds the stamp.
    places: Pooled<Places>,
    borrowed: PhantomData<P>,
}

impl<P> Default for Pieces<P> {
    fn default() -> Self {
        let mut places = Pooled::<Places>::default();
        places.clear();
        places.push((0, 0));
        Self { places, borrowed: PhantomData }
    }
}

/// The datatype of the bytes in these places, with offsets from the first one.
fn datatype_of(places: &Places) -> Result<Datatype> {
    const MOST_BYTES: usize = 1 << 30;
    let (mut offsets, mut lengths) = (Vec::new(), Vec::new());
    for &(address, length) in places {
        // An `int` holds each length, so a long piece is cut.
        for start in (0..length).step_by(MOST_BYTES) {
            offsets.push((address + start).wrapping_sub(places[0].0) as ffi::MPI_Aint);
            lengths.push((length - start).min(MOST_BYTES) as c_int);
        }
    }
    let (count, lengths, offsets) = (c_count(lengths.len())?, lengths.as_ptr(), offsets.as_ptr());
    // SAFETY: both lists have `count` entries.
    Datatype::derive(|new| unsafe { ffi::MPI_Type_create_hindexed(count, lengths, offsets, ampi_byte(), new) })
}

fn place_of(piece: *const [u8]) -> (usize, usize) {
    (piece.expose_provenance(), piece.len())
}

impl<P> Pieces<P> {
    /// A datatype that covers `head` and then all pieces. It is given the size of `head`, so that a call on `head` has
    /// a count of 1. It stays in `KEPT` at least until that call has started.
    fn unit_behind(mut self, head: *const [u8]) -> Result<Unit> {
        assert!(!head.is_empty(), "a unit has a size");
        self.places[0] = place_of(head);
        KEPT.with_borrow_mut(|kept| {
            let known =
                kept.iter().position(|(places, _)| *places == *self.places).and_then(|index| kept.remove(index));
            let entry = match known {
                Some(known) => known,
                None => (self.places.clone(), datatype_of(&self.places)?),
            };
            kept.truncate(KEPT_TYPES - 1);
            Ok(Unit { raw: kept.push_front_mut(entry).1.raw, size: head.len() })
        })
    }
}

impl<'a> Pieces<&'a [u8]> {
    pub fn push(&mut self, piece: &'a [u8]) {
        self.places.push(place_of(piece));
    }

    /// Makes a send take the pieces too, after its own buffer.
    pub fn append_to(self, mut call: Call<'a>) -> Result<Call<'a>> {
        if let Call::Send { bytes, unit, .. } = &mut call {
            *unit = self.unit_behind(*bytes)?;
        }
        Ok(call)
    }
}

impl<'a> Pieces<&'a mut [u8]> {
    pub fn push(&mut self, piece: &'a mut [u8]) {
        self.places.push(place_of(&raw mut *piece));
    }

    /// Makes a receive fill the pieces too, after its own buffer.
    pub fn append_to(self, mut call: Call<'a>) -> Result<Call<'a>> {
        if let Call::Receive { bytes, unit, .. } = &mut call {
            *unit = self.unit_behind(&raw mut **bytes)?;
        }
        Ok(call)
    }
}
