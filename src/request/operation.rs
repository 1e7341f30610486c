//! What a send, a receive or a collective implements, to be offered as a blocking, nonblocking and persistent call.

use crate::context::Caller;
use crate::error::Result;
use crate::ffi::{Call, Outcome};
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
    /// Dropped, it completes by itself, and ampi waits for that before it stops.
    Collective,
    /// A user's [`Composite`](crate::Composite). MPI has no request for it, so it is polled.
    Composite,
}

/// One MPI call on the buffers `B`, with what it packs, unpacks and records.
pub(crate) trait Operation<B> {
    const ROLE: Role;

    /// Whether it moves `Real`s, so that a sweep's range must hold both its start and its completion, or neither.
    fn is_recorded() -> bool;

    /// Checks the arguments, and changes nothing.
    fn check(&mut self, caller: &Caller, buffers: &mut B) -> Result<()>;

    /// Checks the arguments, packs and records what leaves, and gives the call that MPI is to make.
    fn begin<'a>(&'a mut self, caller: &'a Caller, buffers: &'a mut B, timing: Timing) -> Result<Call<'a>>;

    /// Unpacks and records what has arrived, once MPI has completed the call.
    fn end(&mut self, caller: &Caller, buffers: &mut B, outcome: Outcome) -> Result<Status>;

    /// Takes the place of `end` for a receive that was dropped.
    fn discard(&mut self, _caller: &Caller, _outcome: Outcome) {}
}

/// An [`Operation`] together with its buffers, or a composite, as a request holds it.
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
