//! The memory that events are built in.

use std::cell::Cell;

use bumpalo::Bump;

use crate::support::pool::has_room;

/// Holds the events of one page of the journal with their lists, and counts their bytes.
///
/// If the system refuses memory, a list comes back empty and the arena notes it. The journal then throws the event
/// away, so the code that builds one need not check each step.
#[derive(Default)]
pub(crate) struct Arena {
    bump: Bump,
    bytes: Cell<usize>,
    refused: Cell<Option<usize>>,
}

impl Arena {
    pub fn copy<T: Copy>(&self, items: &[T]) -> &[T] {
        self.list(items.len(), items.iter().copied())
    }

    /// Stores `items`, of which there must be `count`.
    pub fn list<T: Copy>(&self, count: usize, mut items: impl Iterator<Item = T>) -> &[T] {
        let bytes = count * size_of::<T>();
        let next = |_| items.next().expect("there are `count` items");
        let may_try = bytes <= self.bump.chunk_capacity() || has_room(bytes.max(self.capacity()));
        match may_try.then(|| self.bump.try_alloc_slice_fill_with(count, next)) {
            Some(Ok(list)) => {
                self.bytes.set(self.bytes.get() + bytes);
                list
            }
            _ => {
                self.refused.set(Some(bytes.max(self.capacity())));
                &[]
            }
        }
    }

    pub fn one<T: Copy>(&self, item: T) -> Option<&T> {
        self.copy(&[item]).first()
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes.get()
    }

    pub(super) fn capacity(&self) -> usize {
        self.bump.allocated_bytes()
    }

    /// The size of a request that the system has refused, if it has.
    pub(super) fn refused(&self) -> Option<usize> {
        self.refused.get()
    }

    pub(super) fn clear(&mut self) {
        self.bump.reset();
        (self.bytes, self.refused) = Default::default();
    }
}
