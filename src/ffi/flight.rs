//! Nonblocking calls in flight, and the memory that they lock.

use std::ffi::c_int;
use std::marker::PhantomData;

use mpi::ffi;

use super::call::blank_status;
use super::{Call, Outcome, c_count, checked, code_of, mpi_error};
use crate::error::{Result, ensure};
use crate::support::pool::Pooled;

#[inline]
fn null_request() -> ffi::MPI_Request {
    // SAFETY: this is a constant of the library.
    unsafe { ffi::RSMPI_REQUEST_NULL }
}

/// MPI's requests for one call. It has *landed* when none is left.
pub struct Handle {
    current: ffi::MPI_Request,
    /// Further requests of a call that is made of several.
    later: Vec<ffi::MPI_Request>,
    is_receive: bool,
    may_be_cancelled: bool,
    /// Whether it has its message already. Cancelling it could hand that to another receive.
    is_matched: bool,
    outcome: Outcome,
    _stays_on_its_thread: PhantomData<*const ()>,
}

impl Default for Handle {
    #[inline]
    fn default() -> Self {
        Self {
            current: null_request(),
            later: Vec::new(),
            is_receive: false,
            may_be_cancelled: false,
            is_matched: false,
            outcome: Outcome::default(),
            _stays_on_its_thread: PhantomData,
        }
    }
}

impl Handle {
    #[inline]
    pub(super) fn reset(&mut self, is_receive: bool, is_matched: bool) {
        (self.is_receive, self.is_matched) = (is_receive, is_matched);
        (self.may_be_cancelled, self.outcome) = (false, Outcome::default());
    }

    /// Where MPI is to put the next request.
    #[inline]
    pub(super) fn next_request(&mut self) -> *mut ffi::MPI_Request {
        if !self.has_landed() {
            self.later.push(std::mem::replace(&mut self.current, null_request()));
        }
        &raw mut self.current
    }

    #[inline]
    pub(crate) fn has_landed(&self) -> bool {
        self.current == null_request() && self.later.is_empty()
    }

    #[inline]
    pub(crate) fn outcome(&self) -> Outcome {
        self.outcome
    }

    /// Notes the end of the current request, and goes on to the next.
    #[inline]
    fn land(&mut self, status: &ffi::MPI_Status, code: c_int) {
        if self.is_receive {
            self.outcome = Outcome::of_receive(status, code, self.may_be_cancelled);
        } else if code != 0 {
            self.outcome = Outcome::of_code(code);
        }
        self.current = self.later.pop().unwrap_or_else(null_request);
    }

    #[inline]
    pub(crate) fn wait(&mut self) -> Result<()> {
        while !self.has_landed() {
            let mut status = blank_status();
            // SAFETY: the request is live, or null.
            let code = code_of(|| unsafe { ffi::MPI_Wait(&mut self.current, &mut status) })?;
            self.land(&status, code);
        }
        Ok(())
    }

    /// Whether it has landed.
    pub(crate) fn test(&mut self) -> Result<bool> {
        while !self.has_landed() {
            let (mut is_done, mut status) = (0, blank_status());
            // SAFETY: the request is live, or null.
            let code = code_of(|| unsafe { ffi::MPI_Test(&mut self.current, &mut is_done, &mut status) })?;
            if is_done == 0 && self.current != null_request() {
                return if code == 0 { Ok(false) } else { Err(mpi_error(code)) };
            }
            self.land(&status, code);
        }
        Ok(true)
    }

    /// As [`test`](Self::test), where a call that failed is an error.
    pub(crate) fn test_checked(&mut self) -> Result<bool> {
        let has_landed = self.test()?;
        self.outcome.check().map(|()| has_landed)
    }

    /// Takes over the requests of a send.
    pub(super) fn absorb(&mut self, other: Self) {
        self.later.extend(other.later.into_iter().chain([other.current]).filter(|&request| request != null_request()));
        if self.current == null_request() {
            self.current = self.later.pop().unwrap_or_else(null_request);
        }
    }

    /// Leaves a send to MPI, which must be told so before it ends.
    ///
    /// # Safety
    /// The call's memory is never freed or written again.
    pub(super) unsafe fn give_up(self) -> Result<()> {
        let mut requests = self.later.into_iter().chain([self.current]).filter(|&request| request != null_request());
        // SAFETY: the requests are live.
        requests.try_for_each(|mut request| checked(|| unsafe { ffi::MPI_Request_free(&mut request) }))
    }

    /// Asks MPI to cancel a receive, and does nothing to another call.
    pub(crate) fn cancel(&mut self) -> Result<()> {
        if !self.is_receive
            || self.is_matched
            || self.has_landed()
            || std::mem::replace(&mut self.may_be_cancelled, true)
        {
            return Ok(());
        }
        // SAFETY: the request is live.
        checked(|| unsafe { ffi::MPI_Cancel(&mut self.current) })
    }
}

/// State that MPI may be using. It is out of reach until the call has landed, and is leaked if it never does.
pub(crate) struct Flight<S: ?Sized> {
    state: Option<Box<S>>,
    handle: Handle,
}

impl<S: ?Sized + 'static> Flight<S> {
    #[inline]
    pub fn new(state: Box<S>) -> Self {
        Self { state: Some(state), handle: Handle::default() }
    }

    /// Starts the call that `plan` makes of the state.
    #[inline]
    pub fn launch(&mut self, plan: impl for<'a> FnOnce(&'a mut S) -> Result<Call<'a>>) -> Result<()> {
        ensure!(self.handle.has_landed(), InvalidState, "the request is open");
        let call = plan(self.state.as_mut().expect("taken only when the flight ends"))?;
        // SAFETY: the call borrows from the boxed state alone, which does not move, and which nothing reaches or frees
        // until the handle has landed.
        unsafe { call.start(&mut self.handle) }
    }

    #[inline]
    pub fn handle(&mut self) -> &mut Handle {
        &mut self.handle
    }

    #[inline]
    pub fn state(&self) -> Option<&S> {
        self.state.as_deref().filter(|_| self.handle.has_landed())
    }

    #[inline]
    pub fn state_mut(&mut self) -> Option<&mut S> {
        self.state.as_deref_mut().filter(|_| self.handle.has_landed())
    }

    /// Moves the state and the call out, for someone else to wait for.
    pub fn detach(&mut self) -> Self {
        Self { state: self.state.take(), handle: std::mem::take(&mut self.handle) }
    }

    /// Leaves a send to MPI, and leaks the state.
    pub fn give_up(&mut self) -> Result<()> {
        std::mem::forget(self.state.take());
        // SAFETY: the state has just been leaked.
        unsafe { std::mem::take(&mut self.handle).give_up() }
    }

    #[inline]
    pub fn take_state(&mut self) -> Option<Box<S>> {
        self.state.take_if(|_| self.handle.has_landed())
    }
}

impl<S: ?Sized> Drop for Flight<S> {
    #[inline]
    fn drop(&mut self) {
        if !self.handle.has_landed() {
            std::mem::forget(self.state.take());
        }
    }
}

/// How long [`complete_many`] blocks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Until {
    /// Not at all.
    Now,
    /// Until at least one has completed. `MPI_Waitany` will not do: after a failure Open MPI frees all requests that
    /// have failed, but gives the status of only one.
    Some,
}

#[derive(Default)]
struct Lists {
    requests: Vec<ffi::MPI_Request>,
    owners: Vec<usize>,
    finished: Vec<c_int>,
    statuses: Vec<ffi::MPI_Status>,
}

/// Makes one of MPI's completion calls over the current requests of these handles.
pub(crate) fn complete_many<P>(items: &mut [P], handle: impl Fn(&mut P) -> &mut Handle, until: Until) -> Result<()> {
    let mut lists = Pooled::<Lists>::default();
    lists.requests.clear();
    lists.owners.clear();
    for (owner, item) in items.iter_mut().enumerate() {
        let handle = handle(item);
        if !handle.has_landed() {
            lists.requests.push(handle.current);
            lists.owners.push(owner);
        }
    }
    lists.complete(until, &mut |owner, status, code| handle(&mut items[owner]).land(status, code))
}

impl Lists {
    fn complete(&mut self, until: Until, land: &mut dyn FnMut(usize, &ffi::MPI_Status, c_int)) -> Result<()> {
        let total = c_count(self.requests.len())?;
        if total == 0 {
            return Ok(());
        }
        self.finished.resize(self.requests.len(), 0);
        self.statuses.resize(self.requests.len(), blank_status());
        let (requests, finished, statuses) =
            (self.requests.as_mut_ptr(), self.finished.as_mut_ptr(), self.statuses.as_mut_ptr());
        // A call that fails as a whole leaves it at 0.
        let mut count = 0;
        // SAFETY: the requests are live, and all three lists have `total` entries.
        let code = code_of(|| unsafe {
            match until {
                Until::Now => ffi::MPI_Testsome(total, requests, &mut count, finished, statuses),
                Until::Some => ffi::MPI_Waitsome(total, requests, &mut count, finished, statuses),
            }
        })?;
        let mut is_explained = code == 0;
        for (&index, status) in self.finished.iter().zip(&self.statuses).take(count.max(0) as usize) {
            let own_code = if code == 0 { 0 } else { status.MPI_ERROR };
            let is_pending = own_code == ffi::MPI_ERR_PENDING as c_int;
            match self.requests.get_mut(index as usize) {
                Some(request) if *request == null_request() || (own_code != 0 && !is_pending) => {
                    is_explained |= own_code != 0;
                    land(std::mem::replace(&mut self.owners[index as usize], usize::MAX), status, own_code);
                }
                _ => {}
            }
        }
        if code != 0 {
            // Open MPI frees every failed request when it reports one of them.
            let freed = self.requests.iter().zip(&self.owners);
            for (_, &owner) in freed.filter(|&(&request, &owner)| request == null_request() && owner != usize::MAX) {
                land(owner, &blank_status(), code);
            }
        }
        if is_explained { Ok(()) } else { Err(mpi_error(code)) }
    }
}
