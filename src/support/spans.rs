//! The log behind a [`Trace`](crate::Trace): when this rank was in which call.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::Instant;

use ampi_tape::hook;

use crate::error::Site;

/// The most spans and ends of arrows that a rank keeps, which take about 100 MB.
const MOST_SPANS: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Activity {
    Call,
    Wait,
    /// Taking in a message outside a wait or a blocking call, as a test does.
    Completion,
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
///
/// Perfetto draws an arrow only if each end lies inside a span.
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
    /// How many spans have begun and not ended.
    depth: usize,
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

impl Log {
    fn has_room(&mut self) -> bool {
        self.is_cut_off |= self.spans.len() + self.arrows.len() >= MOST_SPANS;
        !self.is_cut_off
    }
}

/// A span that has begun. It is logged when dropped, also by a panic or after the cut-off, as it may hold arrows.
struct OpenSpan(Option<Span>);

impl OpenSpan {
    #[cold]
    fn begin(activity: Activity, site: Site, region: Option<Arc<str>>) -> Option<Self> {
        LOG.with_borrow_mut(|log| {
            log.has_room().then(|| {
                log.depth += 1;
                let start = Instant::now();
                Self(Some(Span { activity, site, region, start, end: start }))
            })
        })
    }
}

impl Drop for OpenSpan {
    #[cold]
    fn drop(&mut self) {
        LOG.with_borrow_mut(|log| {
            // The depth is 0 if the log has been stopped meanwhile.
            if log.depth > 0 {
                log.depth -= 1;
                log.spans.extend(self.0.take().map(|span| Span { end: Instant::now(), ..span }));
            }
        });
    }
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
    let _span = if IS_ON.get() { OpenSpan::begin(activity, site, region()) } else { None };
    action()
}

/// As [`during`], unless a span is open already. It is for an `action` that draws an [`arrow`].
#[inline(always)]
pub(crate) fn enclose<T>(activity: Activity, site: Site, action: impl FnOnce() -> T) -> T {
    let is_needed = IS_ON.get() && LOG.with_borrow(|log| log.depth == 0);
    let _span = if is_needed { OpenSpan::begin(activity, site, hook::current_region()) } else { None };
    action()
}

/// Logs one end of the arrow `id`: its tail where a message leaves, or else its head.
#[inline]
pub(crate) fn arrow(id: impl FnOnce() -> u64, is_tail: bool) {
    if IS_ON.get() {
        LOG.with_borrow_mut(|log| {
            if log.has_room() {
                log.arrows.push(ArrowEnd { id: id(), is_tail, time: Instant::now() });
            }
        });
    }
}
