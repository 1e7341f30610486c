//! Writing a structure's skeleton.

use bytemuck::Pod;

use super::limits::{Budget, Flaw, Walked};
use super::{Structure, Visitor};
use crate::scalar::data::Writer;
use crate::scalar::{Element, Real, Value};

/// A structure's skeleton, as it is written. [`SkeletonReader`](super::SkeletonReader) mirrors it.
pub struct Skeleton {
    bytes: Vec<u8>,
    budget: Budget,
    has_active_key: bool,
}

impl Skeleton {
    /// It writes over `bytes`, and refuses a structure that takes more than `limit` bytes of heap.
    pub fn new(mut bytes: Vec<u8>, limit: usize) -> Self {
        bytes.clear();
        Self { bytes, budget: Budget::new(limit), has_active_key: false }
    }

    /// What has been written.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    /// Seven bits to a byte, lowest first. The top bit says that more follow.
    #[inline]
    pub(crate) fn number(&mut self, mut number: usize) {
        while number >= 0x80 {
            self.bytes.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.bytes.push(number as u8);
    }

    /// The length of a container of `S`.
    #[inline]
    pub fn length<S>(&mut self, length: usize) -> Walked {
        self.number(length);
        self.budget.spend::<S>(length)
    }

    #[inline]
    pub(crate) fn boxed<S>(&mut self) -> Walked {
        self.budget.spend::<S>(1)
    }

    /// Bytes of any length.
    pub fn text(&mut self, text: &[u8]) -> Walked {
        self.length::<u8>(text.len())?;
        self.bytes.extend_from_slice(text);
        Ok(())
    }

    /// Writes a map's key. Its numbers go into the skeleton too, since two maps match only if their keys are equal.
    pub(crate) fn key<K: Structure>(&mut self, key: &K) -> Walked {
        K::visit_parts(key, self)?;
        if self.has_active_key { Err(Flaw::ACTIVE_KEY) } else { Ok(()) }
    }

    /// Begins a value of a derived type: writes which of its `variants` it is, and counts one level of nesting.
    #[inline]
    pub fn enter(&mut self, variant: usize, variants: usize) -> Walked {
        if variants > 1 {
            self.number(variant);
        }
        self.budget.descend()
    }

    /// Ends what was entered last.
    #[inline]
    pub fn leave(&mut self) {
        self.budget.ascend();
    }
}

impl<'a> Visitor<'a> for Skeleton {
    fn skeleton(&mut self) -> &mut Skeleton {
        self
    }

    fn elements<E: Element>(&mut self, elements: &'a [E]) {
        self.has_active_key |= E::SIGNATURE.has_derivatives();
        elements.iter().for_each(|element| E::write_fields(element, self));
    }
}

impl Writer for Skeleton {
    fn plain<P: Pod>(&mut self, field: P) {
        self.bytes.extend_from_slice(bytemuck::bytes_of(&field));
    }

    /// There is nothing to write: [`Skeleton::key`] refuses a key that holds a `Real`.
    fn real<V: Value>(&mut self, _: Real<V>) {}
}
