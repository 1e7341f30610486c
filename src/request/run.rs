//! Running any [`Operation`] as a blocking, a nonblocking or a persistent call.

use super::operation::{Operation, Role, Task, Timing};
use super::single::Request;
use super::{abandoned, background};
use crate::context::Caller;
use crate::error::{At, Result};
use crate::ffi::{Call, Outcome};
use crate::support::pool::{keep_box, spare_box};
use crate::support::spans::{self, Activity};
use crate::support::status::Status;

/// An operation, bound to its caller and its buffers.
struct Bound<O, B> {
    caller: Caller,
    operation: O,
    buffers: B,
}

/// What a request has in its box. The box goes back to the pool with `None`, so that the next request allocates nothing.
type Reusable<O, B> = Option<Bound<O, B>>;

const FILLED: &str = "the box is emptied only when its request ends";

impl<O: Operation<B> + 'static, B: 'static> Task<B> for Reusable<O, B> {
    fn caller(&self) -> &Caller {
        &self.as_ref().expect(FILLED).caller
    }

    fn caller_mut(&mut self) -> &mut Caller {
        &mut self.as_mut().expect(FILLED).caller
    }

    fn begin(&mut self) -> Result<Call<'_>> {
        let Bound { caller, operation, buffers } = self.as_mut().expect(FILLED);
        operation.begin(caller, buffers, Timing::Nonblocking)
    }

    fn end(&mut self, outcome: Outcome) -> Result<Status> {
        let Bound { caller, operation, buffers } = self.as_mut().expect(FILLED);
        operation.end(caller, buffers, outcome)
    }

    fn discard(&mut self, outcome: Outcome) {
        let Bound { caller, operation, .. } = self.as_mut().expect(FILLED);
        operation.discard(caller, outcome);
    }

    fn buffers(&self) -> &B {
        &self.as_ref().expect(FILLED).buffers
    }

    fn buffers_mut(&mut self) -> &mut B {
        &mut self.as_mut().expect(FILLED).buffers
    }

    fn release(mut self: Box<Self>) -> Option<B> {
        let bound = self.take();
        keep_box(self);
        bound.map(|bound| bound.buffers)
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
        // Background work needs the nonblocking form, and polling. That will not do for a collective: another rank may
        // use the blocking form, and the two do not match (MPI 3.1, section 5.12).
        let is_polled = O::ROLE != Role::Collective && !background::is_idle();
        let outcome = if is_polled { background::run_beside([call])?[0] } else { call.run()? };
        operation.end(caller, buffers, outcome)
    };
    spans::during(Activity::Call, caller.site, run).at(caller.site)
}

#[inline(always)]
fn idle<O: Operation<B> + 'static, B: 'static>(caller: Caller, operation: O, buffers: B) -> Request<B> {
    let mut reusable = spare_box::<Reusable<O, B>>();
    *reusable = Some(Bound { caller, operation, buffers });
    Request::new(reusable, O::ROLE, O::is_recorded())
}

#[inline(always)]
pub(crate) fn immediate<O: Operation<B> + 'static, B: Send + 'static>(
    caller: Caller,
    operation: O,
    buffers: B,
) -> Result<Request<B>> {
    idle(caller, operation, buffers).started_once()
}

/// Sets up a request for many starts. Each makes the nonblocking call anew, so MPI's own persistent calls are not needed.
pub(crate) fn persistent<O: Operation<B> + 'static, B: Send + 'static>(
    mut caller: Caller,
    mut operation: O,
    mut buffers: B,
) -> Result<Request<B>> {
    let set_up = operation.check(&caller, &mut buffers).and_then(|()| {
        if O::ROLE == Role::Collective {
            // Ranks may start persistent collectives in different orders, but not nonblocking ones on one communicator
            // (MPI 3.1, section 5.12). So each gets a communicator of its own.
            abandoned::release_abandoned()?;
            caller.context = caller.context.duplicate()?.into();
        }
        Ok(())
    });
    match set_up {
        Ok(()) => Ok(idle(caller, operation, buffers)),
        Err(error) => Err(error.at(caller.site).with_buffer(buffers)),
    }
}
