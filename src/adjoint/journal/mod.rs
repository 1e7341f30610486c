//! The journal: a recording's communication, as a list of events in the order in which they happened.

mod arena;
mod event;

use std::rc::Rc;

use self_cell::self_cell;

pub(crate) use self::arena::Arena;
pub(super) use self::event::{Action, Event};
pub(crate) use self::event::{CollectiveAdjoint, CollectiveEnd, CollectiveStart, Description, Edge, Schedule, Sizes};
use crate::support::pool::{has_room, keep_box, spare_box};
use crate::transport::Membership;

/// A page that has so many bytes takes no more events, so that the journal grows in small steps.
const PAGE_BYTES: usize = 3 << 20;

type EventList<'a> = Vec<&'a Event<'a>>;

self_cell!(
    struct Events {
        owner: Box<Arena>,
        #[covariant]
        dependent: EventList,
    }
);

/// Consecutive events in one arena. An arena cannot shrink, so a rewind frees whole pages and starts a new one.
struct Page {
    /// Never used again, so that a mark from behind a rewind is recognised.
    serial: u64,
    /// What the events of all earlier pages take.
    bytes_before: usize,
    events: Events,
}

impl Page {
    fn release(self) {
        let mut arena = self.events.into_owner();
        arena.clear();
        keep_box(arena);
    }

    /// Keeps the first `count` events, which take at most `bytes`.
    ///
    /// If that leaves the arena mostly unused, they move to a new one. A loop that keeps a little and rewinds a lot
    /// would otherwise hold on to all that it ever recorded.
    fn truncate(&mut self, count: usize, bytes: usize) {
        self.events.with_dependent_mut(|_, events| events.truncate(count));
        if self.events.borrow_owner().capacity() > 4 * bytes + 1024 {
            let kept = self.events.borrow_dependent();
            let copy = Events::new(Box::default(), |arena| kept.iter().filter_map(|it| it.copied_to(arena)).collect());
            if copy.borrow_owner().refused().is_none() {
                let compact = Self { events: copy, ..*self };
                std::mem::replace(self, compact).release();
            }
        }
    }
}

/// The system has refused so many bytes.
pub(crate) struct OutOfMemory(pub usize);

/// A place between two events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Mark {
    /// The serial of the page, or 0 before the first event.
    page: u64,
    /// How many events of that page come before.
    events: usize,
    /// What all earlier events take.
    bytes: usize,
    /// How many groups they have added.
    groups: usize,
}

#[derive(Default)]
pub(crate) struct Journal {
    pages: Vec<Page>,
    /// The groups that collectives ran on. Their communicators may have been freed by the time of the sweep.
    groups: Vec<Rc<Membership>>,
    end: Mark,
    pages_made: u64,
    is_last_page_closed: bool,
}

impl Journal {
    /// Appends the event that `build` makes in the arena, and returns the bytes that it takes.
    ///
    /// `build` gives `None` only if the arena has refused it memory.
    pub fn push(&mut self, build: impl for<'a> FnOnce(&'a Arena) -> Option<Event<'a>>) -> Result<usize, OutOfMemory> {
        let is_full = self.pages.last().is_some_and(|page| page.events.borrow_owner().bytes() >= PAGE_BYTES);
        if is_full && !has_room(PAGE_BYTES) {
            return Err(OutOfMemory(PAGE_BYTES));
        }
        if std::mem::take(&mut self.is_last_page_closed) || is_full || self.pages.is_empty() {
            self.pages_made += 1;
            let events = Events::new(spare_box(), |_| Vec::new());
            self.pages.push(Page { serial: self.pages_made, bytes_before: self.end.bytes, events });
        }
        let page = self.pages.last_mut().expect("there is one now");
        let (events, mut bytes) = page.events.with_dependent_mut(|arena, events| {
            let before = arena.bytes();
            let event = build(arena).and_then(|event| arena.one(event));
            arena.refused().map_or(Ok(()), |bytes| Err(OutOfMemory(bytes)))?;
            events.extend(event);
            Ok((events.len(), arena.bytes() - before + size_of::<&Event>()))
        })?;
        // Groups count too, as the journal may be all that keeps them alive. The first is mostly the recording's own.
        bytes += self.groups.iter().skip(self.end.groups.max(1)).map(|group| group.bytes()).sum::<usize>();
        self.end = Mark { page: page.serial, events, bytes: self.end.bytes + bytes, groups: self.groups.len() };
        Ok(bytes)
    }

    /// The number by which events name `group`.
    pub fn group_index(&mut self, group: &Rc<Membership>) -> usize {
        // Only the latest are searched, so that a program with many communicators pays O(1) a collective.
        let mut latest = self.groups.iter().enumerate().rev().take(16);
        latest.find(|(_, known)| Rc::ptr_eq(known, group)).map(|(index, _)| index).unwrap_or_else(|| {
            self.groups.push(group.clone());
            self.groups.len() - 1
        })
    }

    pub fn group(&self, index: usize) -> &Membership {
        &self.groups[index]
    }

    pub fn end(&self) -> Mark {
        self.end
    }

    /// Whether `mark` is still a place in the journal, and does not lie behind a rewind.
    pub fn has(&self, mark: Mark) -> bool {
        let page = self.pages.binary_search_by_key(&mark.page, |page| page.serial);
        mark.page == 0 || page.is_ok_and(|page| mark.events <= self.pages[page].events.borrow_dependent().len())
    }

    /// The events from `start` to `end`, in order.
    pub fn between(&self, start: Mark, end: Mark) -> impl DoubleEndedIterator<Item = &Event<'_>> + Clone {
        let before = |serial| self.pages.partition_point(|page| page.serial < serial);
        self.pages[before(start.page)..before(end.page + 1)].iter().flat_map(move |page| {
            let events = page.events.borrow_dependent();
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
            page.release();
        }
        if let Some(page) = self.pages.last_mut() {
            page.truncate(mark.events, mark.bytes - page.bytes_before);
        }
        self.groups.truncate(mark.groups);
        self.is_last_page_closed = !self.pages.is_empty();
        std::mem::replace(&mut self.end, mark).bytes - mark.bytes
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        self.rewind(Mark::default());
    }
}
