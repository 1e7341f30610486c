//! The log behind a [`Trace`](crate::Trace): when this rank was in which call.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::Instant;

use ampi_tape::hook;

use crate::error::Site;

/// So many are kept on each rank, which takes about 100 MB.
const MOST_SPANS: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Activity {
    Call,
    Wait,
    Sweep,
    Adjoint,
}

pub(crate) struct Span {
    pub activity: Activity,
    pub site: Site,
    pub region: Option<Arc<str>>,
    pub start: Instant,
    pub end: Instant,
}

/// One end of an arrow from a send to its receive, or from an adjoint's send to where it is added.
pub(crate) struct ArrowEnd {
    pub id: u64,
    pub is_tail: bool,
    pub time: Instant,
}

#[derive(Default)]
pub(crate) struct Log {
    pub spans: Vec<Span>,
    pub arrows: Vec<ArrowEnd>,
    pub is_cut_off: bool,
}

thread_local! {
    static IS_ON: Cell<bool> = const { Cell::new(false) };
    static LOG: RefCell<Log> = RefCell::default();
}

/// Starts the log, and says whether it was off.
pub(crate) fn start() -> bool {
    !IS_ON.replace(true)
}

pub(crate) fn stop() -> Log {
    IS_ON.set(false);
    LOG.take()
}

#[cold]
fn write(entry: impl FnOnce(&mut Log)) {
    LOG.with_borrow_mut(|log| {
        log.is_cut_off = log.spans.len() + log.arrows.len() >= MOST_SPANS;
        if !log.is_cut_off {
            entry(log);
        }
    });
}

/// Runs `action`, as a span if the log is on.
#[inline(always)]
pub(crate) fn during<T>(activity: Activity, site: Site, action: impl FnOnce() -> T) -> T {
    during_in(activity, site, hook::current_region, action)
}

/// As [`during`], in another region than the thread's.
#[inline(always)]
pub(crate) fn during_in<T>(
    activity: Activity,
    site: Site,
    region: impl FnOnce() -> Option<Arc<str>>,
    action: impl FnOnce() -> T,
) -> T {
    let start = IS_ON.get().then(Instant::now);
    let result = action();
    if let Some(start) = start {
        write(|log| log.spans.push(Span { activity, site, region: region(), start, end: Instant::now() }));
    }
    result
}

#[inline]
pub(crate) fn arrow(id: impl FnOnce() -> u64, is_tail: bool) {
    if IS_ON.get() {
        write(|log| log.arrows.push(ArrowEnd { id: id(), is_tail, time: Instant::now() }));
    }
}
