//! MPI's requests for a nonblocking call, and completing them (MPI 3.1, section 3.7.3).

use std::ffi::c_int;
use std::marker::PhantomData;

use mpi::ffi;

use super::errors::checked;
use super::outcome::{Kind, blank_status};
use super::{Outcome, c_count, code_of, mpi_error};
use crate::error::Result;
use crate::support::pool::Pooled;

#[inline]
fn null_request() -> ffi::MPI_Request {
    // SAFETY: this is a constant of the library.
    unsafe { ffi::RSMPI_REQUEST_NULL }
}

/// The `MPI_Request`s of one call, which usually has one. The call is complete when none is left.
pub struct Handle {
    current: ffi::MPI_Request,
    /// Further requests of a call that is made of several.
    later: Vec<ffi::MPI_Request>,
    kind: Kind,
    may_be_cancelled: bool,
    outcome: Outcome,
    _stays_on_its_thread: PhantomData<*const ()>,
}

impl Default for Handle {
    #[inline]
    fn default() -> Self {
        Self {
            current: null_request(),
            later: Vec::new(),
            kind: Kind::Other,
            may_be_cancelled: false,
            outcome: Outcome::default(),
            _stays_on_its_thread: PhantomData,
        }
    }
}

impl Handle {
    #[inline]
    pub(super) fn reset(&mut self, kind: Kind) {
        (self.kind, self.may_be_cancelled, self.outcome) = (kind, false, Outcome::default());
    }

    /// Where MPI is to put the next request.
    #[inline]
    pub(super) fn next_request(&mut self) -> *mut ffi::MPI_Request {
        if !self.is_complete() {
            self.later.push(std::mem::replace(&mut self.current, null_request()));
        }
        &raw mut self.current
    }

    #[inline]
    pub(crate) fn is_complete(&self) -> bool {
        self.current == null_request() && self.later.is_empty()
    }

    #[inline]
    pub(crate) fn outcome(&self) -> Outcome {
        self.outcome
    }

    /// Notes the end of the current request, and goes on to the next.
    #[inline]
    fn note_completion(&mut self, status: &ffi::MPI_Status, code: c_int) {
        if let Kind::Receive | Kind::MatchedReceive = self.kind {
            self.outcome = Outcome::of_receive(status, code, self.may_be_cancelled);
        } else if code != 0 {
            self.outcome = Outcome::of_code(self.kind, code);
        }
        self.current = self.later.pop().unwrap_or_else(null_request);
    }

    #[inline]
    pub(crate) fn wait(&mut self) -> Result<()> {
        while !self.is_complete() {
            let mut status = blank_status();
            // SAFETY: the request is live, or null.
            let code = code_of(|| unsafe { ffi::MPI_Wait(&mut self.current, &mut status) })?;
            self.note_completion(&status, code);
        }
        Ok(())
    }

    /// Lets MPI make progress, and says whether the call is complete.
    pub(crate) fn test(&mut self) -> Result<bool> {
        while !self.is_complete() {
            let (mut is_done, mut status) = (0, blank_status());
            // SAFETY: the request is live, or null.
            let code = code_of(|| unsafe { ffi::MPI_Test(&mut self.current, &mut is_done, &mut status) })?;
            if is_done == 0 && self.current != null_request() {
                return Outcome::of_code(self.kind, code).check().map(|()| false);
            }
            self.note_completion(&status, code);
        }
        Ok(true)
    }

    /// As [`test`](Self::test), where a call that failed is an error.
    pub(crate) fn test_checked(&mut self) -> Result<bool> {
        let is_complete = self.test()?;
        self.outcome.check().map(|()| is_complete)
    }

    /// Adds the requests of another send, so that this handle completes when both have.
    pub(super) fn merge(&mut self, other: Self) {
        self.later.extend(other.later.into_iter().chain([other.current]).filter(|&request| request != null_request()));
        if self.current == null_request() {
            self.current = self.later.pop().unwrap_or_else(null_request);
        }
    }

    /// Frees the requests of a send that nobody will wait for. MPI goes on with the send itself (MPI 3.1, section
    /// 3.7.3).
    ///
    /// # Safety
    /// The call's memory is never freed or written again.
    pub(super) unsafe fn free_request(self) -> Result<()> {
        let mut requests = self.later.into_iter().chain([self.current]).filter(|&request| request != null_request());
        // SAFETY: the requests are live.
        requests.try_for_each(|mut request| checked(|| unsafe { ffi::MPI_Request_free(&mut request) }))
    }

    /// Asks MPI to cancel a receive, which must still be waited for (MPI 3.1, section 3.8.4). It does nothing to
    /// another call.
    ///
    /// A matched receive is not cancelled either, since that could hand its message to another receive.
    pub(crate) fn cancel(&mut self) -> Result<()> {
        if self.kind != Kind::Receive || self.is_complete() || std::mem::replace(&mut self.may_be_cancelled, true) {
            return Ok(());
        }
        // SAFETY: the request is live.
        checked(|| unsafe { ffi::MPI_Cancel(&mut self.current) })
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

/// The arguments of `MPI_Waitsome` and `MPI_Testsome`, kept between calls to save allocations.
#[derive(Default)]
struct Lists {
    requests: Vec<ffi::MPI_Request>,
    /// For each request, the index of the item that it came from.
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
        if !handle.is_complete() {
            lists.requests.push(handle.current);
            lists.owners.push(owner);
        }
    }
    lists.complete(until, &mut |owner, status, code| handle(&mut items[owner]).note_completion(status, code))
}

impl Lists {
    fn complete(
        &mut self,
        until: Until,
        note_completion: &mut dyn FnMut(usize, &ffi::MPI_Status, c_int),
    ) -> Result<()> {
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
                    note_completion(std::mem::replace(&mut self.owners[index as usize], usize::MAX), status, own_code);
                }
                _ => {}
            }
        }
        if code != 0 {
            // After an error, Open MPI may have freed requests for which it gave no status. They must not be used
            // again.
            let freed = self.requests.iter().zip(&self.owners);
            for (_, &owner) in freed.filter(|&(&request, &owner)| request == null_request() && owner != usize::MAX) {
                note_completion(owner, &blank_status(), code);
            }
        }
        if is_explained { Ok(()) } else { Err(mpi_error(code)) }
    }
}
