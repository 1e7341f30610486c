//! A buffer whose equal sections are sent or received one by one, while the others stay in reach.

use std::ops::Range;

use ampi_tape::Element;

use super::{Call, Comm, Handle, Mode, Peer, PendingCall, Unit, bytes_of_mut};
use crate::error::Result;

pub(crate) struct Sections<E> {
    /// MPI may be using any part of it, so it is never borrowed whole.
    items: Vec<E>,
    handles: Vec<Handle>,
}

impl<E: Element> Sections<E> {
    pub fn new(items: Vec<E>) -> Self {
        Self { items, handles: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.items.len()
    }

    /// Cuts it into so many sections, once.
    pub fn cut(&mut self, count: usize) {
        assert!(self.handles.is_empty() && !self.items.is_empty() && self.items.len().is_multiple_of(count));
        self.handles.resize_with(count, Handle::default);
    }

    /// One for each section.
    pub fn handles(&mut self) -> &mut [Handle] {
        &mut self.handles
    }

    fn section_size(&self) -> usize {
        self.items.len() / self.handles.len()
    }

    /// Whether these items exist, and MPI is using none of them.
    fn is_accessible(&self, items: &Range<usize>) -> bool {
        let sections = || items.start / self.section_size()..items.end.div_ceil(self.section_size());
        items.start <= items.end
            && items.end <= self.items.len()
            && (self.handles.is_empty() || self.handles[sections()].iter().all(Handle::is_complete))
    }

    /// # Panics
    /// If MPI is using one of the items.
    pub fn get(&self, items: Range<usize>) -> &[E] {
        assert!(self.is_accessible(&items));
        // SAFETY: they lie in the vector, and MPI is done with them.
        unsafe { std::slice::from_raw_parts(self.items.as_ptr().add(items.start), items.len()) }
    }

    /// As [`get`](Self::get).
    pub fn get_mut(&mut self, items: Range<usize>) -> &mut [E] {
        self.get_with_handles(items).0
    }

    fn get_with_handles(&mut self, items: Range<usize>) -> (&mut [E], &mut [Handle]) {
        assert!(self.is_accessible(&items));
        // SAFETY: see `get`.
        let items = unsafe { std::slice::from_raw_parts_mut(self.items.as_mut_ptr().add(items.start), items.len()) };
        (items, &mut self.handles)
    }

    /// Starts to send or to receive a section of packed elements.
    pub fn start(&mut self, section: usize, is_send: bool, comm: &Comm, peer: Peer) -> Result<()> {
        let size = self.section_size();
        let (items, handles) = self.get_with_handles(section * size..(section + 1) * size);
        let (bytes, unit) = (bytes_of_mut(items).expect("the elements are packed"), Unit::of(None));
        let call = match is_send {
            true => Call::Send { comm, bytes, unit, to: peer, mode: Mode::Standard },
            false => Call::Receive { comm, bytes, unit, from: peer },
        };
        // SAFETY: the section is out of reach until its handle is complete, and is not freed before.
        unsafe { call.start(&mut handles[section]) }
    }

    /// # Panics
    /// If a section is still being sent or received.
    pub fn take_items(&mut self) -> Vec<E> {
        assert!(self.handles.iter().all(Handle::is_complete));
        self.handles.clear();
        std::mem::take(&mut self.items)
    }

    /// Moves the items and their calls out, for someone else to wait for.
    pub fn detach(&mut self) -> PendingCall<Vec<E>> {
        let mut pending = PendingCall::new(Box::new(std::mem::take(&mut self.items)));
        self.handles.drain(..).for_each(|handle| pending.handle().merge(handle));
        pending
    }
}

impl<E> Drop for Sections<E> {
    fn drop(&mut self) {
        if !self.handles.iter().all(Handle::is_complete) {
            std::mem::forget(std::mem::take(&mut self.items));
        }
    }
}
