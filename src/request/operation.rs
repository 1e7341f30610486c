//! What an operation must say of itself to be run at each timing.

use super::{Request, background};
use crate::context::Caller;
use crate::error::{At, Result};
use crate::ffi::{Call, Outcome};
use crate::support::pool::{keep_box, spare_box};
use crate::support::spans::{self, Activity};
use crate::support::status::Status;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Timing {
    Blocking,
    Nonblocking,
}

/// What happens to a request when it is waited for, cancelled or dropped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// Dropped, it completes by itself.
    Send,
    /// Dropped, it is cancelled.
    Receive,
    /// As a send, and it must complete before MPI ends.
    Collective,
    /// It has no request of MPI's, and is polled.
    Composite,
}

/// One MPI call on the buffers `B`, with what it packs, unpacks and records.
pub(crate) trait Operation<B> {
    const ROLE: Role;

    /// Whether it moves `Real`s, so that a sweep must not cut it.
    fn is_recorded() -> bool;

    /// Checks the arguments, and changes nothing.
    fn check(&mut self, caller: &Caller, buffers: &mut B) -> Result<()>;

    fn begin<'a>(&'a mut self, caller: &'a Caller, buffers: &'a mut B, timing: Timing) -> Result<Call<'a>>;

    fn end(&mut self, caller: &Caller, buffers: &mut B, outcome: Outcome) -> Result<Status>;

    /// Takes the place of `end` for a receive that was dropped.
    fn discard(&mut self, _caller: &Caller, _outcome: Outcome) {}
}

/// An operation with its buffers, as a request holds it.
pub(crate) trait Task<B> {
    fn caller(&self) -> &Caller;
    fn caller_mut(&mut self) -> &mut Caller;
    fn begin(&mut self) -> Result<Call<'_>>;

    /// Advances a composite task, and says whether it is ready to end. An error is kept for `end`.
    fn poll(&mut self) -> bool {
        true
    }

    /// Cancels a composite task. It still has to be polled and ended.
    fn cancel(&mut self) -> Result<()> {
        Ok(())
    }

    fn end(&mut self, outcome: Outcome) -> Result<Status>;

    /// Takes the place of `end` for a receive or a composite task that was dropped.
    fn discard(&mut self, outcome: Outcome);

    /// These three are called only while the task is not open.
    fn buffers(&self) -> &B;
    fn buffers_mut(&mut self) -> &mut B;
    fn release(self: Box<Self>) -> Option<B>;
}

struct Parts<O, B> {
    caller: Caller,
    operation: O,
    buffers: B,
}

/// The box outlives its content, and goes back to the pool empty.
type Slot<O, B> = Option<Parts<O, B>>;

const FILLED: &str = "a slot is emptied only when its request ends";

impl<O: Operation<B> + 'static, B: 'static> Task<B> for Slot<O, B> {
    fn caller(&self) -> &Caller {
        &self.as_ref().expect(FILLED).caller
    }

    fn caller_mut(&mut self) -> &mut Caller {
        &mut self.as_mut().expect(FILLED).caller
    }

    fn begin(&mut self) -> Result<Call<'_>> {
        let Parts { caller, operation, buffers } = self.as_mut().expect(FILLED);
        operation.begin(caller, buffers, Timing::Nonblocking)
    }

    fn end(&mut self, outcome: Outcome) -> Result<Status> {
        let Parts { caller, operation, buffers } = self.as_mut().expect(FILLED);
        operation.end(caller, buffers, outcome)
    }

    fn discard(&mut self, outcome: Outcome) {
        let Parts { caller, operation, .. } = self.as_mut().expect(FILLED);
        operation.discard(caller, outcome);
    }

    fn buffers(&self) -> &B {
        &self.as_ref().expect(FILLED).buffers
    }

    fn buffers_mut(&mut self) -> &mut B {
        &mut self.as_mut().expect(FILLED).buffers
    }

    fn release(mut self: Box<Self>) -> Option<B> {
        let parts = self.take();
        keep_box(self);
        parts.map(|parts| parts.buffers)
    }
}

#[inline]
pub(crate) fn run_blocking<O: Operation<B>, B>(caller: &Caller, operation: O, mut buffers: B) -> Result<Status> {
    run_lending(caller, operation, &mut buffers)
}

/// As [`run_blocking`], for a caller that needs the buffers afterwards.
#[inline]
pub(crate) fn run_lending<O: Operation<B>, B>(caller: &Caller, mut operation: O, buffers: &mut B) -> Result<Status> {
    let run = || {
        if O::ROLE == Role::Collective {
            caller.recorder().send_notices()?;
        }
        let call = operation.begin(caller, buffers, Timing::Blocking)?;
        // MPI does not match a blocking collective with a nonblocking one, so that cannot be polled.
        let is_polled = O::ROLE != Role::Collective && !background::is_idle();
        let outcome = if is_polled { background::run_beside([call])?[0] } else { call.run()? };
        operation.end(caller, buffers, outcome)
    };
    spans::during(Activity::Call, caller.site, run).at(caller.site)
}

#[inline(always)]
fn idle<O: Operation<B> + 'static, B: 'static>(caller: Caller, operation: O, buffers: B) -> Request<B> {
    let mut slot = spare_box::<Slot<O, B>>();
    *slot = Some(Parts { caller, operation, buffers });
    Request::new(slot, O::ROLE, O::is_recorded())
}

#[inline(always)]
pub(crate) fn immediate<O: Operation<B> + 'static, B: Send + 'static>(
    caller: Caller,
    operation: O,
    buffers: B,
) -> Result<Request<B>> {
    idle(caller, operation, buffers).started_once()
}

/// Each start issues the nonblocking call again, so that this needs nothing of MPI 4.
pub(crate) fn persistent<O: Operation<B> + 'static, B: Send + 'static>(
    mut caller: Caller,
    mut operation: O,
    mut buffers: B,
) -> Result<Request<B>> {
    let set_up = operation.check(&caller, &mut buffers).and_then(|()| {
        if O::ROLE == Role::Collective {
            // Persistent collectives may start in any order, so each needs a communicator of its own.
            super::release_abandoned()?;
            caller.context = caller.context.duplicate()?.into();
        }
        Ok(())
    });
    match set_up {
        Ok(()) => Ok(idle(caller, operation, buffers)),
        Err(error) => Err(error.at(caller.site).with_buffer(buffers)),
    }
}
