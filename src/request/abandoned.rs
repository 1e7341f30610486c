//! Sends and collectives whose requests were dropped while open.
//!
//! A collective's request can be neither freed nor cancelled (MPI 3.1, section 5.12), and a send's buffer must outlive
//! it. So the thread keeps them until they have completed.

use std::cell::RefCell;

use super::Role;
use crate::error::Result;
use crate::ffi::{Handle, PendingCall, Unawaited};

/// A dropped request, whatever its buffer.
trait Abandoned {
    fn handle(&mut self) -> &mut Handle;

    /// For when ampi stops: completes a collective, and leaves to MPI a send that nobody has received by now.
    fn finish(&mut self) -> Result<()>;
}

impl<S: ?Sized + 'static> Abandoned for (PendingCall<S>, Role) {
    fn handle(&mut self) -> &mut Handle {
        self.0.handle()
    }

    fn finish(&mut self) -> Result<()> {
        match self {
            (call, Role::Collective) => call.handle().wait().and_then(|()| call.handle().outcome().check()),
            (call, _) => call.free_request(),
        }
    }
}

impl AsMut<Handle> for Box<dyn Abandoned> {
    fn as_mut(&mut self) -> &mut Handle {
        self.handle()
    }
}

thread_local!(static ABANDONED: RefCell<Unawaited<Box<dyn Abandoned>>> = RefCell::default());

/// Keeps the call until it has completed.
pub(crate) fn abandon<S: ?Sized + 'static>(mut call: PendingCall<S>, role: Role) {
    if call.handle().is_complete() {
        return;
    }
    let is_test_due = ABANDONED.try_with(|all| {
        let all = &mut *all.borrow_mut();
        all.push(Box::new((call, role)));
        all.is_test_due()
    });
    if is_test_due == Ok(true) {
        // A drop cannot report an error. A call that failed stays in the list, so a later test reports it.
        let _ = release_abandoned();
    }
}

/// Frees the buffers and communicators of those that have completed.
pub(crate) fn release_abandoned() -> Result<()> {
    // The list is taken out meanwhile, since freeing a buffer may drop further requests.
    let Ok(mut all) = ABANDONED.try_with(RefCell::take) else { return Ok(()) };
    let released = all.release_all();
    let mut newer = ABANDONED.replace(all);
    ABANDONED.with_borrow_mut(|all| std::iter::from_fn(|| newer.pop()).for_each(|call| all.push(call)));
    released
}

/// Ends them all, before ampi stops.
pub(crate) fn finish_abandoned() -> Result<()> {
    release_abandoned()?;
    let mut all = ABANDONED.try_with(RefCell::take).unwrap_or_default();
    std::iter::from_fn(|| all.pop()).try_for_each(|mut call| call.finish())
}
