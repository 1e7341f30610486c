//! Reading a structure's skeleton, without trusting it.

use bytemuck::Pod;

use super::limits::{Budget, Flaw, Walked};
use super::{Source, Structure};
use crate::scalar::data::Reader;
use crate::scalar::{Element, Real, Value};

/// What is left to read of a [`Skeleton`](super::Skeleton).
pub struct SkeletonReader<'a> {
    bytes: &'a [u8],
    budget: Budget,
}

const CUT_OFF: Flaw = Flaw::Malformed("its skeleton ends too early");

impl<'a> SkeletonReader<'a> {
    /// It refuses a structure that takes more than `limit` bytes of heap.
    pub fn new(bytes: &'a [u8], limit: usize) -> Self {
        Self { bytes, budget: Budget::new(limit) }
    }

    /// Whether all has been read.
    pub fn is_at_end(&self) -> bool {
        self.bytes.is_empty()
    }

    #[inline]
    pub(crate) fn number(&mut self) -> Walked<usize> {
        let mut number = 0;
        for shift in (0..usize::BITS).step_by(7) {
            let &byte = self.bytes.split_off_first().ok_or(CUT_OFF)?;
            number |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(Flaw::Malformed("a length does not end"))
    }

    /// The length of a container of `S`.
    #[inline]
    pub fn length<S>(&mut self) -> Walked<usize> {
        let length = self.number()?;
        self.budget.spend::<S>(length).map(|()| length)
    }

    #[inline]
    pub(crate) fn boxed<S>(&mut self) -> Walked {
        self.budget.spend::<S>(1)
    }

    /// Bytes of any length.
    pub fn text(&mut self) -> Walked<&'a [u8]> {
        let length = self.length::<u8>()?;
        self.bytes.split_off(..length).ok_or(CUT_OFF)
    }

    pub(crate) fn key<K: Structure>(&mut self) -> Walked<K> {
        K::read_parts(self)
    }

    /// Begins a value of a derived type: reads which of its `variants` it is, and counts one level of nesting.
    #[inline]
    pub fn enter(&mut self, variants: usize) -> Walked<usize> {
        self.budget.descend()?;
        if variants > 1 { self.number() } else { Ok(0) }
    }

    /// Ends what was entered last.
    #[inline]
    pub fn leave(&mut self) {
        self.budget.ascend();
    }
}

impl<'a> Source<'a> for SkeletonReader<'a> {
    fn skeleton(&mut self) -> &mut Self {
        self
    }

    fn elements<E: Element>(&mut self, count: usize) -> Walked<&mut impl Reader> {
        match count.saturating_mul(E::SIGNATURE.bytes) {
            _ if E::SIGNATURE.has_derivatives() => Err(Flaw::ACTIVE_KEY),
            wanted if wanted > self.bytes.len() => Err(CUT_OFF),
            _ => Ok(self),
        }
    }
}

impl Reader for SkeletonReader<'_> {
    fn plain<P: Pod>(&mut self) -> P {
        bytemuck::pod_read_unaligned(self.bytes.split_off(..size_of::<P>()).expect("`elements` has checked the length"))
    }

    fn real<V: Value>(&mut self) -> Real<V> {
        unreachable!("`elements` refuses keys with derivatives")
    }
}
