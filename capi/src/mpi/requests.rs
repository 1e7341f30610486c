//! Knows which reductions are open, and lets each do its work when it starts and when it completes.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::slice;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ampi::mpi::ffi::{self, MPI_Request, MPI_Status};

use super::constants::{BYTE, key};
use super::intercept::{intercept, length};
use super::refusal::{Handler, Outcome, checked, lock, output, refuse_unless};
use crate::error::{Result, ensure};

static OPEN: AtomicUsize = AtomicUsize::new(0);

/// Counts a reduction or an accumulate whose op may still run.
pub struct Open(());

impl Open {
    pub fn new() -> Self {
        OPEN.fetch_add(1, Relaxed);
        Self(())
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        OPEN.fetch_sub(1, Relaxed);
    }
}

#[inline]
fn is_any_open() -> bool {
    OPEN.load(Relaxed) != 0
}

/// MPI may run an op inside any later call, so none may be due while the tape is swept or changes.
pub fn check_no_open_reduction() -> Result<()> {
    ensure!(
        !is_any_open(),
        InvalidState,
        "a nonblocking reduction or an accumulate is still open: complete it first, by its wait or the end of its epoch"
    );
    Ok(())
}

/// What is to be done around each run of a request.
pub trait Work {
    /// # Safety
    /// The request's buffers are valid.
    unsafe fn start(&mut self) -> Outcome;

    /// # Safety
    /// As above.
    unsafe fn finish(&mut self) {}

    /// Whether MPI may run an op for the request. Only then is its completion followed.
    fn has_op(&self) -> bool {
        false
    }
}

struct Tracked {
    work: Box<dyn Work>,
    is_persistent: bool,
    open: Option<Open>,
}

// SAFETY: the work points to the program's buffers, and MPI lets any thread complete a request.
unsafe impl Send for Tracked {}

/// By handle. Requests that were complete from the start may share one.
static TRACKED: Mutex<BTreeMap<usize, Vec<Tracked>>> = Mutex::new(BTreeMap::new());
static PERSISTENT: AtomicUsize = AtomicUsize::new(0);

#[inline]
fn is_any_persistent() -> bool {
    PERSISTENT.load(Relaxed) != 0
}

/// Follows a request that has just been made. Unless it is persistent, its work has started.
pub fn track(request: MPI_Request, work: Box<dyn Work>, is_persistent: bool) {
    PERSISTENT.fetch_add(is_persistent.into(), Relaxed);
    put(request, Tracked { work, is_persistent, open: (!is_persistent).then(Open::new) });
}

pub fn stop() {
    lock(&TRACKED).clear();
}

fn put(request: MPI_Request, tracked: Tracked) {
    lock(&TRACKED).entry(key!(request)).or_default().push(tracked);
}

/// Takes those of the requests that we follow out of the table, with their indices. That comes before the call of MPI,
/// because a handle that it frees may be another thread's at once.
unsafe fn take(requests: *const MPI_Request, count: c_int) -> Vec<(usize, MPI_Request, Tracked)> {
    // SAFETY: the program passes so many.
    let requests = if requests.is_null() { &[] } else { unsafe { slice::from_raw_parts(requests, length(count)) } };
    let table = &mut *lock(&TRACKED);
    let take_one = |(index, &request): (usize, &MPI_Request)| {
        let sharing = table.get_mut(&key!(request))?;
        let tracked = sharing.pop()?;
        if sharing.is_empty() {
            table.remove(&key!(request));
        }
        Some((index, request, tracked))
    };
    requests.iter().enumerate().filter_map(take_one).collect()
}

/// Runs a wait or a test. Afterwards, `is_reported` says whether the call gave an index as complete.
unsafe fn complete(
    requests: *const MPI_Request,
    count: c_int,
    call: impl FnOnce() -> c_int,
    is_reported: impl Fn(usize) -> bool,
) -> c_int {
    // SAFETY: the program passes so many requests, and their buffers last until they are complete.
    unsafe {
        let taken = take(requests, count);
        let code = call();
        let has_answered = code == 0 || code == ffi::MPI_ERR_IN_STATUS as c_int;
        for (index, request, mut tracked) in taken {
            let is_complete = *requests.add(index) == ffi::RSMPI_REQUEST_NULL || (has_answered && is_reported(index));
            if is_complete && tracked.open.take().is_some() {
                tracked.work.finish();
            }
            if tracked.is_persistent || !is_complete {
                put(request, tracked);
            }
        }
        code
    }
}

unsafe fn start(requests: *const MPI_Request, count: c_int, call: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: the program passes so many requests, whose buffers are valid when they start.
    unsafe {
        Handler::General.guard("MPI_Start", || {
            let mut taken = take(requests, count);
            let mut idle = taken.iter_mut().filter(|(.., tracked)| tracked.open.is_none());
            let outcome = idle.try_for_each(|(.., tracked)| tracked.work.start()).and_then(|()| checked(call()));
            for (index, _, mut tracked) in taken {
                if outcome.is_ok() && tracked.work.has_op() {
                    tracked.open = Some(Open::new());
                }
                put(*requests.add(index), tracked);
            }
            outcome
        })
    }
}

/// Whether MPI gives this handle to any request that is complete from the start.
unsafe fn is_shared(request: MPI_Request) -> Outcome<bool> {
    // SAFETY: the send has no data and no receiver.
    unsafe {
        let (nobody, comm) = (ffi::RSMPI_PROC_NULL, ffi::RSMPI_COMM_SELF);
        let mut empty = output(|empty| ffi::PMPI_Isend(std::ptr::null(), 0, BYTE, nobody, 0, comm, empty))?;
        let is_shared = empty == request;
        checked(ffi::PMPI_Wait(&mut empty, ffi::RSMPI_STATUS_IGNORE)).map(|()| is_shared)
    }
}

unsafe fn free(request: *const MPI_Request, call: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: the program passes a request.
    unsafe {
        Handler::General.guard("MPI_Request_free", || {
            if let Some((_, request, tracked)) = take(request, 1).pop() {
                if tracked.open.is_none() {
                    PERSISTENT.fetch_sub(1, Relaxed);
                } else {
                    // A shared handle is taken to be a message's.
                    let is_shared = is_shared(request);
                    put(request, tracked);
                    refuse_unless!(
                        is_shared?,
                        MPI_ERR_REQUEST,
                        "a reduction cannot be freed while it is open: wait for it"
                    );
                }
            }
            checked(call())
        })
    }
}

type Requests = *mut MPI_Request;
type Statuses = *mut MPI_Status;
type Answer = *mut c_int;

/// Each row has the requests and their count, and says from the call's answers whether an index is complete.
macro_rules! completions {
    ($($name:literal($($argument:ident: $type:ty),*): $requests:expr, $count:expr, $is_reported:expr;)*) => {$(
        intercept! {
            $name, ($($argument: $type),*), if is_any_open(),
            |next| complete($requests, $count, || next($($argument),*), $is_reported)
        }
    )*};
}

completions! {
    "MPI_Wait"(request: Requests, status: Statuses): request, 1, |_| true;
    "MPI_Test"(request: Requests, flag: Answer, status: Statuses): request, 1, |_| *flag != 0;
    "MPI_Request_get_status"(request: MPI_Request, flag: Answer, status: Statuses): &request, 1, |_| *flag != 0;
    "MPI_Waitall"(count: c_int, requests: Requests, statuses: Statuses): requests, count, |_| true;
    "MPI_Testall"(count: c_int, requests: Requests, flag: Answer, statuses: Statuses): requests, count, |_| *flag != 0;
    "MPI_Waitany"(count: c_int, requests: Requests, which: Answer, status: Statuses):
        requests, count, |index| *which == index as c_int;
    "MPI_Testany"(count: c_int, requests: Requests, which: Answer, flag: Answer, status: Statuses):
        requests, count, |index| *flag != 0 && *which == index as c_int;
    "MPI_Waitsome"(count: c_int, requests: Requests, done: Answer, which: Answer, statuses: Statuses):
        requests, count, |index| slice::from_raw_parts(which, length(*done)).contains(&(index as c_int));
    "MPI_Testsome"(count: c_int, requests: Requests, done: Answer, which: Answer, statuses: Statuses):
        requests, count, |index| slice::from_raw_parts(which, length(*done)).contains(&(index as c_int));
}

intercept!("MPI_Start", (request: Requests), if is_any_persistent(), |next| start(request, 1, || next(request)));

intercept! {
    "MPI_Startall", (count: c_int, requests: Requests), if is_any_persistent(),
    |next| start(requests, count, || next(count, requests))
}

intercept! {
    "MPI_Request_free", (request: Requests), if is_any_open() || is_any_persistent(),
    |next| free(request, || next(request))
}
