//! The memory that events are built in.

use std::cell::Cell;

use bumpalo::Bump;

/// Holds the events of one page of the journal with their lists, and counts their bytes.
#[derive(Default)]
pub(crate) struct Arena {
    bump: Bump,
    bytes: Cell<usize>,
}

impl Arena {
    pub fn copy<T: Copy>(&self, items: &[T]) -> &[T] {
        self.list(items.len(), items.iter().copied())
    }

    /// Stores `items`, of which there must be `count`.
    pub fn list<T: Copy>(&self, count: usize, mut items: impl Iterator<Item = T>) -> &[T] {
        self.bytes.set(self.bytes.get() + count * size_of::<T>());
        self.bump.alloc_slice_fill_with(count, |_| items.next().expect("there are `count` items"))
    }

    pub fn one<T: Copy>(&self, item: T) -> &T {
        &self.copy(&[item])[0]
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes.get()
    }

    pub(super) fn clear(&mut self) {
        self.bump.reset();
        self.bytes.set(0);
    }
}
