//! Packs and unpacks structures. A structure's *skeleton* is its lengths, variants, keys and texts, and its *content* is
//! its elements.

use ampi_tape::hook::{Flaw, Reader, Skeleton, SkeletonReader, Source, Visitor, VisitorMut, Walked};
use ampi_tape::{Element, Structure};

use super::{Packer, Run, Unpacker, check_reals};
use crate::error::{Error, Result, error};
use crate::ffi::{Pieces, bytes_of, bytes_of_mut};
use crate::support::pool::Pooled;

impl From<Flaw> for Error {
    fn from(flaw: Flaw) -> Self {
        match flaw {
            Flaw::TooLarge(_) => error!(TooLarge, "{flaw}; the hint `ampi_structure_limit` raises it"),
            Flaw::TooDeep => error!(TooLarge, "{flaw}"),
            Flaw::Malformed(_) | Flaw::Serde(_) => error!(TypeMismatch, "{flaw}"),
        }
    }
}

/// A structure's skeleton, and the size of its content.
pub(crate) struct Measured {
    pub skeleton: Pooled<Vec<u8>>,
    pub content_size: ContentSize,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct ContentSize {
    pub bytes: usize,
    pub reals: usize,
    /// How many slices of memory the content lies in, and whether any of them needs packing.
    pieces: usize,
    needs_packing: bool,
}

impl ContentSize {
    /// Whether the content is plain, and in pieces so long that a datatype over them costs less than a copy.
    pub fn is_zero_copy(&self) -> bool {
        const LEAST_BYTES: usize = 1 << 15;
        const LEAST_BYTES_A_PIECE: usize = 512;
        !self.needs_packing
            && self.bytes.is_multiple_of(8)
            && self.bytes >= LEAST_BYTES.max(LEAST_BYTES_A_PIECE * self.pieces)
    }
}

/// Writes the skeleton, and hands the content to `C`.
struct Walk<C> {
    skeleton: Skeleton,
    content: C,
}

impl<'a> Visitor<'a> for Walk<ContentSize> {
    fn skeleton(&mut self) -> &mut Skeleton {
        &mut self.skeleton
    }

    #[inline]
    fn elements<E: Element>(&mut self, elements: &'a [E]) {
        let content_size = &mut self.content;
        content_size.bytes += elements.len() * E::SIGNATURE.bytes;
        content_size.reals += elements.len() * E::SIGNATURE.reals;
        content_size.pieces += 1;
        content_size.needs_packing |= E::SIGNATURE.has_derivatives() || bytes_of(elements).is_none();
    }
}

impl<'a> Visitor<'a> for Walk<Pieces<&'a [u8]>> {
    fn skeleton(&mut self) -> &mut Skeleton {
        &mut self.skeleton
    }

    fn elements<E: Element>(&mut self, elements: &'a [E]) {
        self.content.push(bytes_of(elements).unwrap_or_default());
    }
}

impl<'a> VisitorMut<'a> for Pieces<&'a mut [u8]> {
    fn elements<E: Element>(&mut self, elements: &'a mut [E]) {
        self.push(bytes_of_mut(elements).unwrap_or_default());
    }
}

/// The content of a structure that [is sent uncopied](ContentSize::is_zero_copy).
pub(crate) fn pieces_of<S: Structure + ?Sized>(structure: &S) -> Result<Pieces<&[u8]>> {
    let mut walk = Walk { skeleton: Skeleton::new(Vec::new(), usize::MAX), content: Pieces::<&[u8]>::default() };
    S::visit_parts(structure, &mut walk)?;
    Ok(walk.content)
}

/// As [`pieces_of`], to be written.
pub(crate) fn pieces_of_mut<S: Structure + ?Sized>(structure: &mut S) -> Pieces<&mut [u8]> {
    let mut pieces = Pieces::<&mut [u8]>::default();
    S::visit_parts_mut(structure, &mut pieces);
    pieces
}

impl<'a> Visitor<'a> for Walk<Packer<'_>> {
    fn skeleton(&mut self) -> &mut Skeleton {
        &mut self.skeleton
    }

    #[inline]
    fn elements<E: Element>(&mut self, elements: &'a [E]) {
        self.content.elements(elements);
    }
}

impl Measured {
    pub fn of<S: Structure + ?Sized>(structure: &S, limit: usize) -> Result<Self> {
        let mut skeleton = Pooled::<Vec<u8>>::default();
        let mut walk =
            Walk { skeleton: Skeleton::new(std::mem::take(&mut skeleton), limit), content: ContentSize::default() };
        S::visit_parts(structure, &mut walk)?;
        *skeleton = walk.skeleton.into_bytes();
        check_reals(walk.content.reals)?;
        Ok(Self { skeleton, content_size: walk.content })
    }

    /// Packs the content of the structure that was measured, and gives the slots of its `Real`s.
    pub fn pack<S: Structure + ?Sized>(&mut self, structure: &S, bytes: &mut [u8]) -> Result<Pooled<Vec<Run>>> {
        let mut slots = Pooled::<Vec<Run>>::default();
        slots.clear();
        let skeleton = Skeleton::new(std::mem::take(&mut self.skeleton), usize::MAX);
        let mut walk = Walk { skeleton, content: Packer::new(bytes, &mut slots) };
        S::visit_parts(structure, &mut walk)?;
        *self.skeleton = walk.skeleton.into_bytes();
        walk.content.finish();
        Ok(slots)
    }
}

impl<'a> VisitorMut<'a> for Unpacker<'_> {
    #[inline]
    fn elements<E: Element>(&mut self, elements: &'a mut [E]) {
        self.elements(elements);
    }
}

/// Overwrites the elements of a structure whose skeleton is the sender's.
pub(crate) fn overwrite_content<S: Structure + ?Sized>(structure: &mut S, mut content: Unpacker<'_>) {
    S::visit_parts_mut(structure, &mut content);
}

/// What is left to read of a structure that has arrived.
struct StructureReader<'a> {
    skeleton: SkeletonReader<'a>,
    content: Unpacker<'a>,
    reals_left: usize,
}

impl<'a> Source<'a> for StructureReader<'a> {
    fn skeleton(&mut self) -> &mut SkeletonReader<'a> {
        &mut self.skeleton
    }

    fn elements<E: Element>(&mut self, count: usize) -> Walked<&mut impl Reader> {
        let reals_left = self.reals_left.checked_sub(count.saturating_mul(E::SIGNATURE.reals));
        let fits = count.saturating_mul(E::SIGNATURE.bytes) <= self.content.bytes_left();
        self.reals_left = reals_left.filter(|_| fits).ok_or(Flaw::Malformed("its content ends too early"))?;
        Ok(&mut self.content)
    }
}

/// Puts a structure together from its skeleton and its content, which holds so many `reals`.
pub(crate) fn build_structure<S: Structure>(
    skeleton: &[u8],
    content: Unpacker<'_>,
    reals: usize,
    limit: usize,
) -> Result<S> {
    let mut parts = StructureReader { skeleton: SkeletonReader::new(skeleton, limit), content, reals_left: reals };
    let structure = S::read_parts(&mut parts)?;
    let is_whole = parts.skeleton.is_at_end() && parts.content.bytes_left() == 0;
    if is_whole { Ok(structure) } else { Err(Flaw::Malformed("something is left over at its end").into()) }
}
