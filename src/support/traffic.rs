//! Counts of this process's messages and open requests, of any scalar.
//!
//! Checkpointing sums them over the ranks, to find a time step that leaves a message or a request to the next.

use std::cell::Cell;

thread_local! {
    static UNRECEIVED: Cell<i64> = const { Cell::new(0) };
    static OPEN_REQUESTS: Cell<i64> = const { Cell::new(0) };
}

/// 1 for a message that is sent, and -1 for one that is received.
#[inline]
pub(crate) fn count_messages(change: i64) {
    UNRECEIVED.set(UNRECEIVED.get() + change);
}

#[inline]
pub(crate) fn count_requests(change: i64) {
    OPEN_REQUESTS.set(OPEN_REQUESTS.get() + change);
}

#[inline]
pub(crate) fn open_requests() -> i64 {
    OPEN_REQUESTS.get()
}

/// Messages sent less messages received, and open requests.
pub(crate) fn balance() -> [i64; 2] {
    [UNRECEIVED.get(), OPEN_REQUESTS.get()]
}
