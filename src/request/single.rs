//! One request.

use std::fmt;

use super::pending::{Pending, Private, Progress};
use super::{Role, Task, abandoned, background};
use crate::adjoint::OpenRequestGuard;
use crate::error::{At, Result, Site, ensure, error};
use crate::ffi::{Handle, PendingCall};
use crate::support::hints::{Hints, Level};
use crate::support::spans::{self, Activity};
use crate::support::status::Status;
use crate::support::traffic;

/// A nonblocking or persistent operation, which owns its buffer `B` and so has no lifetime.
///
/// It is *open* from its start until a wait or a test reports its completion, and meanwhile the buffer is out of
/// reach. Received `Real`s join the recording at that report, exactly once.
///
/// Dropping an open request is safe. A send or a collective still completes and is differentiated. A receive is
/// cancelled; if it had matched, its sender's derivative is zero.
///
/// ```
/// # ampi::testing::on_ranks(3, |world| {
/// let (left, right) = ((world.rank() + 2) % 3, (world.rank() + 1) % 3);
/// let mut requests = [
///     world.immediate_receive(vec![0.0], left)?,
///     world.immediate_send(vec![world.rank() as f64], right)?,
/// ];
/// ampi::wait_all(&mut requests)?;
/// assert_eq!(requests[0].data()?[0], left as f64);
/// # Ok(()) });
/// ```
#[doc(alias = "MPI_Request", alias = "MPI_Request_free")]
#[must_use = "a receive is cancelled when its request is dropped"]
pub struct Request<B: 'static> {
    pending: PendingCall<dyn Task<B>>,
    site: Site,
    role: Role,
    is_recorded: bool,
    is_persistent: bool,
    is_open: bool,
    open_guard: Option<OpenRequestGuard>,
    status: Status,
}

/// With so many requests open, a burst of sends is slowed down. See [`Request::let_sends_drain`].
const MANY_REQUESTS: i64 = 1024;

impl<B: 'static> Request<B> {
    /// An idle persistent request.
    #[inline(always)]
    pub(crate) fn new(task: Box<dyn Task<B>>, role: Role, is_recorded: bool) -> Self {
        let (site, status) = (task.caller().site, Status::default());
        Self {
            pending: PendingCall::new(task),
            site,
            role,
            is_recorded,
            is_persistent: true,
            is_open: false,
            open_guard: None,
            status,
        }
    }

    /// Starts it for the only time. If that fails, the error holds the buffer.
    #[inline(always)]
    pub(crate) fn started_once(mut self) -> Result<Self>
    where
        B: Send,
    {
        self.is_persistent = false;
        match self.start_call() {
            Ok(()) => Ok(self),
            Err(error) => Err(match self.pending.take_state().and_then(Task::release) {
                Some(buffer) => error.with_buffer(buffer),
                None => error,
            }),
        }
    }

    /// As [`started_once`](Self::started_once), for a buffer that is not `Send`, which an error therefore cannot hold.
    pub(crate) fn started(mut self) -> Result<Self> {
        self.is_persistent = false;
        self.start_call().map(|()| self)
    }

    #[inline(always)]
    fn start_call(&mut self) -> Result<()> {
        let recording =
            self.pending.state().filter(|_| self.is_recorded).and_then(|task| task.caller().recorder().current());
        spans::during(Activity::Call, self.site, || self.pending.start(|task| task.begin())).at(self.site)?;
        self.open_guard = recording.map(|recording| recording.open_request(self.site));
        self.is_open = true;
        traffic::count_requests(1);
        if self.role == Role::Send && traffic::open_requests() >= MANY_REQUESTS {
            self.let_sends_drain();
        }
        Ok(())
    }

    /// Open MPI queues the sends that its buffers cannot take, and retries them all in every call, which takes quadratic
    /// time. So every 32nd send of a long burst is tested for a moment, to let the queue drain.
    #[cold]
    fn let_sends_drain(&mut self) {
        if traffic::open_requests() % 32 == 0 {
            // An error shows again when the request is completed.
            (0..1000).any(|_| self.pending.handle().test().unwrap_or(true));
        }
    }

    /// Starts a persistent request, which reads its send buffer anew.
    ///
    /// # Errors
    /// If it is open, or not persistent. An open request is unharmed.
    #[doc(alias = "MPI_Start")]
    #[track_caller]
    pub fn start(&mut self) -> Result<()> {
        self.check_start().at(Site::here("start"))?;
        self.start_call()
    }

    /// Blocks until it has completed. If it is not open, that gives its last status at once.
    #[doc(alias = "MPI_Wait")]
    #[inline]
    pub fn wait(&mut self) -> Result<Status> {
        if !self.is_open {
            return Ok(self.status);
        }
        spans::during(Activity::Wait, self.site, || self.await_completion())
    }

    #[inline(always)]
    fn await_completion(&mut self) -> Result<Status> {
        if self.role != Role::Composite && background::is_idle() {
            self.pending.handle().wait().at(self.site)?;
        } else {
            background::poll_until(|| Ok(self.is_done()?.then_some(())))?;
        }
        self.complete()
    }

    /// Completes it if that needs no waiting.
    #[doc(alias = "MPI_Test")]
    pub fn test(&mut self) -> Result<Option<Status>> {
        background::advance();
        match self.is_open {
            true => self.is_done()?.then(|| self.complete()).transpose(),
            false => Ok(Some(self.status)),
        }
    }

    /// Whether a wait would return at once. It does not complete the request.
    pub(crate) fn is_done(&mut self) -> Result<bool> {
        Ok(!self.is_open || (self.pending.handle().test().at(self.site)? && self.is_ready()))
    }

    /// Asks to cancel a receive or a request of one's own. A wait or a test then tells whether that came in time.
    ///
    /// # Errors
    /// For a send or a collective, which MPI cannot cancel.
    #[doc(alias = "MPI_Cancel")]
    #[track_caller]
    pub fn cancel(&mut self) -> Result<()> {
        match (self.role, self.pending.state_mut()) {
            _ if !self.is_open => Ok(()),
            (Role::Composite, Some(task)) => task.cancel(),
            (Role::Receive, _) => self.pending.handle().cancel(),
            _ => Err(error!(InvalidState, "a send or a collective cannot be cancelled, and {} started one", self.site)),
        }
        .at(Site::here("cancel"))
    }

    /// Whether it has been started, and no wait or test has reported its completion.
    pub fn is_open(&self) -> bool {
        self.is_open
    }

    /// How it last completed.
    pub fn status(&self) -> Status {
        self.status
    }

    #[track_caller]
    #[cold]
    fn still_open(site: Site, call: &'static str) -> crate::error::Error {
        error!(InvalidState, "the request of {site} is open: wait for it first").at(Site::here(call))
    }

    #[track_caller]
    fn task(&self, call: &'static str) -> Result<&(dyn Task<B> + 'static)> {
        match self.pending.state() {
            Some(task) if !self.is_open => Ok(task),
            _ => Err(Self::still_open(self.site, call)),
        }
    }

    #[track_caller]
    fn task_mut(&mut self, call: &'static str) -> Result<&mut (dyn Task<B> + 'static)> {
        match self.pending.state_mut() {
            Some(task) if !self.is_open => Ok(task),
            _ => Err(Self::still_open(self.site, call)),
        }
    }

    /// The buffer, unless the request is open.
    #[track_caller]
    pub fn data(&self) -> Result<&B> {
        self.task("data").map(Task::buffers)
    }

    /// The buffer, to be filled for the next start, unless the request is open.
    #[track_caller]
    pub fn data_mut(&mut self) -> Result<&mut B> {
        self.task_mut("data_mut").map(Task::buffers_mut)
    }

    /// Waits, and gives the buffer back. To keep the buffer even if the operation fails, [`wait`](Self::wait) first.
    #[inline(always)]
    pub fn into_data(mut self) -> Result<B> {
        self.wait()?;
        Ok(self.pending.take_state().and_then(Task::release).expect("it has completed"))
    }

    /// Sets a hint for the starts to come, which wins over the communicator's and the recording's.
    ///
    /// An unknown key or a bad value is left out. It is an error only that the request is open.
    #[track_caller]
    pub fn set_hint(&mut self, key: &str, value: &str) -> Result<()> {
        self.task_mut("set_hint")?.caller_mut().hints.set(Level::Operation, key, value);
        Ok(())
    }

    /// Sets these hints on a persistent request, as [`set_hint`](Self::set_hint) does.
    #[track_caller]
    pub fn with_hints(mut self, hints: &[(&str, &str)]) -> Result<Self> {
        for (key, value) in hints {
            self.set_hint(key, value)?;
        }
        Ok(self)
    }

    /// The hints in use, unless the request is open.
    #[track_caller]
    pub fn hints(&self) -> Result<Hints> {
        let caller = self.task("hints")?.caller();
        let outer = caller.recorder().current().map_or(caller.context.settings.get(), |recording| recording.settings());
        Ok(caller.hints.or(outer).hints(Level::Operation))
    }
}

impl<B: 'static> Pending for Request<B> {
    #[inline]
    fn progress(&mut self, _: Private) -> &mut dyn Progress {
        self
    }
}

impl<B: 'static> Progress for Request<B> {
    fn is_open(&self) -> bool {
        self.is_open
    }

    fn is_polled(&self) -> bool {
        self.is_open && self.role == Role::Composite
    }

    fn handle(&mut self) -> &mut Handle {
        self.pending.handle()
    }

    fn is_ready(&mut self) -> bool {
        self.is_open && self.pending.state_mut().is_some_and(|task| task.poll())
    }

    #[inline]
    fn complete(&mut self) -> Result<Status> {
        let outcome = self.pending.handle().outcome();
        traffic::count_requests(-1);
        (self.is_open, self.open_guard, self.status) = (false, None, Status::default());
        self.status = self.pending.state_mut().expect("it is complete").end(outcome).at(self.site)?;
        Ok(self.status)
    }

    #[inline]
    fn wait(&mut self) -> Result<Status> {
        self.wait()
    }

    fn check_start(&self) -> Result<()> {
        ensure!(self.is_persistent, InvalidState, "the request of {} is not persistent", self.site);
        ensure!(!self.is_open, InvalidState, "the request of {} is open already: wait for it first", self.site);
        Ok(())
    }

    fn start(&mut self) -> Result<()> {
        self.start()
    }

    fn cancel_if_possible(&mut self) -> Result<bool> {
        let is_possible = self.is_open && matches!(self.role, Role::Receive | Role::Composite);
        is_possible.then(|| self.cancel()).transpose().map(|_| is_possible)
    }
}

impl<B: 'static> Request<B> {
    /// Ends a request that is dropped while open.
    #[cold]
    fn abandon(&mut self) {
        traffic::count_requests(-1);
        let handle = self.pending.handle();
        let is_taken_back = match self.role {
            // The wait after a cancel returns whatever other ranks do (MPI 3.1, section 3.8.4).
            Role::Receive => handle.cancel().and_then(|()| handle.wait()).is_ok(),
            Role::Composite => true,
            Role::Send | Role::Collective => return abandoned::abandon(self.pending.detach(), self.role),
        };
        let outcome = handle.outcome();
        if let Some(task) = self.pending.state_mut().filter(|_| is_taken_back) {
            task.discard(outcome);
        }
    }
}

impl<B: 'static> Drop for Request<B> {
    #[inline]
    fn drop(&mut self) {
        if self.is_open {
            self.abandon();
        }
        drop(self.pending.take_state().map(Task::release));
    }
}

impl<B: 'static> fmt::Debug for Request<B> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Request({}, {})", self.site, if self.is_open { "open" } else { "idle" })
    }
}
