//! Work that MPI cannot advance by itself, such as a user's composite request.
//!
//! ampi has no progress thread. While there is such work, waits poll instead of blocking inside MPI, and advance it.

use std::cell::RefCell;
use std::rc::Weak;

use crate::context::JobState;
use crate::error::Result;
use crate::ffi::{Call, Outcome};
use crate::support::backoff::Backoff;

/// Work that goes on inside every wait, test and blocking send or receive.
pub(crate) trait Background {
    /// Does what can be done without blocking. It may be called again from inside itself.
    fn advance(&self);

    /// Whether it needs no more advancing, although it lives on.
    fn is_finished(&self) -> bool {
        false
    }
}

/// The notices of closed recordings that the channel has held back. A rank that waits for this one may need them.
impl Background for JobState {
    fn advance(&self) {
        // If the channel has failed, the next sweep reports that.
        let _ = self.recorder.send_notices_if_due();
    }

    fn is_finished(&self) -> bool {
        !self.recorder.holds_notices()
    }
}

thread_local! {
    static WORK: RefCell<Vec<Weak<dyn Background>>> = const { RefCell::new(Vec::new()) };
}

/// Advances `work` from now on, until it is finished or dropped.
pub(crate) fn register(work: Weak<dyn Background>) {
    WORK.with_borrow_mut(|all| all.push(work));
}

/// As [`register`], for work that may be registered already.
pub(crate) fn register_once(work: Weak<dyn Background>) {
    if !WORK.with_borrow(|all| all.iter().any(|known| known.ptr_eq(&work))) {
        register(work);
    }
}

/// Whether there is no such work, so that a call may block inside MPI.
#[inline]
pub(crate) fn is_idle() -> bool {
    WORK.try_with(|all| all.borrow().is_empty()).unwrap_or(true)
}

pub(crate) fn advance() {
    if is_idle() {
        return;
    }
    for index in 0.. {
        let Some(work) = WORK.with_borrow(|all| all.get(index).cloned()) else { break };
        work.upgrade().inspect(|work| work.advance());
    }
    WORK.with_borrow_mut(|all| all.retain(|work| work.upgrade().is_some_and(|work| !work.is_finished())));
}

/// Advances the work until `attempt` succeeds.
pub(crate) fn poll_until<T>(mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let mut backoff = Backoff::default();
    loop {
        advance();
        if let Some(result) = attempt()? {
            return Ok(result);
        }
        backoff.pause();
    }
}

/// Runs sends and receives to their ends, and advances the work meanwhile.
pub(crate) fn run_beside<const N: usize>(calls: [Call<'_>; N]) -> Result<[Outcome; N]> {
    let mut backoff = Backoff::default();
    Call::run_together(calls, || {
        advance();
        backoff.pause();
    })
}
