//! A recording's events, in a bump arena.

use bumpalo::Bump;
use self_cell::self_cell;

use super::event::Event;
use crate::support::pool::{keep_box, spare_box};

type Events<'a> = Vec<&'a Event<'a>>;

self_cell!(
    struct Arena {
        owner: Box<Bump>,
        #[covariant]
        dependent: Events,
    }
);

/// The events between two rewinds. An arena cannot shrink, so a rewind frees whole pages and starts a new one.
struct Page {
    serial: u64,
    arena: Arena,
}

/// A place between two events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Mark {
    page: u64,
    events: usize,
    bytes: usize,
}

#[derive(Default)]
pub(super) struct Journal {
    pages: Vec<Page>,
    end: Mark,
    pages_made: u64,
    is_last_page_closed: bool,
}

impl Journal {
    /// Copies the event into the arena, and returns the bytes that it takes.
    pub fn push(&mut self, event: &Event<'_>) -> usize {
        if self.pages.is_empty() || std::mem::take(&mut self.is_last_page_closed) {
            self.pages_made += 1;
            self.pages.push(Page { serial: self.pages_made, arena: Arena::new(spare_box(), |_| Vec::new()) });
        }
        let page = self.pages.last_mut().expect("there is one now");
        let events = page.arena.with_dependent_mut(|arena, events| {
            events.push(arena.alloc(Event { action: event.action.copied_to(arena), ..*event }));
            events.len()
        });
        let bytes = size_of::<Event>() + size_of::<&Event>() + event.action.extra_bytes();
        self.end = Mark { page: page.serial, events, bytes: self.end.bytes + bytes };
        bytes
    }

    pub fn end(&self) -> Mark {
        self.end
    }

    pub fn has(&self, mark: Mark) -> bool {
        let page = self.pages.binary_search_by_key(&mark.page, |page| page.serial);
        mark.page == 0 || page.is_ok_and(|page| mark.events <= self.pages[page].arena.borrow_dependent().len())
    }

    /// The events from `start` to `end`, in order.
    pub fn between(&self, start: Mark, end: Mark) -> impl DoubleEndedIterator<Item = &Event<'_>> + Clone {
        let before = |serial| self.pages.partition_point(|page| page.serial < serial);
        self.pages[before(start.page)..before(end.page + 1)].iter().flat_map(move |page| {
            let events = page.arena.borrow_dependent();
            let at = |mark: Mark| (page.serial == mark.page).then_some(mark.events);
            events[at(start).unwrap_or(0)..at(end).unwrap_or(events.len())].iter().copied()
        })
    }

    /// Forgets the events after `mark`, and returns the bytes that they took.
    pub fn rewind(&mut self, mark: Mark) -> usize {
        if mark == self.end {
            return 0;
        }
        while let Some(page) = self.pages.pop_if(|page| page.serial > mark.page) {
            let mut arena = page.arena.into_owner();
            arena.reset();
            keep_box(arena);
        }
        if let Some(page) = self.pages.last_mut() {
            page.arena.with_dependent_mut(|_, events| events.truncate(mark.events));
        }
        self.is_last_page_closed = !self.pages.is_empty();
        std::mem::replace(&mut self.end, mark).bytes - mark.bytes
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        self.rewind(Mark::default());
    }
}
