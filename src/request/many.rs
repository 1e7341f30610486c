//! Waiting for, testing and starting lists of requests.

use super::background;
use super::pending::{Pending, Private, Progress, each};
use crate::error::{At, Result, Site};
use crate::ffi::{Until, complete_many};
use crate::support::spans::{self, Activity};
use crate::support::status::Status;

/// Has MPI complete what it can of the requests' calls. Their data is not unpacked yet.
#[inline]
fn drive<P: Pending>(requests: &mut [P], until: Until, site: Site) -> Result<()> {
    let mut complete = || complete_many(requests, |request| request.progress(Private).handle(), until).at(site);
    if until == Until::Now { complete() } else { spans::during(Activity::Call, site, complete) }
}

/// Whether nothing needs polling, so that the wait may block inside MPI.
#[inline]
fn may_block<P: Pending>(requests: &mut [P]) -> bool {
    background::is_idle() && !each(requests).any(|request| request.is_polled())
}

/// Returns once a request is ready, or none is open.
fn await_one<P: Pending>(requests: &mut [P], site: Site) -> Result<()> {
    let is_over =
        |requests: &mut [P]| each(requests).any(Progress::is_ready) || !each(requests).any(|request| request.is_open());
    while !is_over(requests) {
        if may_block(requests) {
            drive(requests, Until::Some, site)?;
        } else {
            background::poll_until(|| drive(requests, Until::Now, site).map(|()| is_over(requests).then_some(())))?;
        }
    }
    Ok(())
}

fn poll_once<P: Pending>(requests: &mut [P], site: Site) -> Result<()> {
    background::advance();
    drive(requests, Until::Now, site)
}

/// Completes the ready requests, one with each step of the iterator.
fn complete_ready<P: Pending>(requests: &mut [P]) -> impl Iterator<Item = Result<(usize, Status)>> {
    each(requests)
        .enumerate()
        .filter_map(|(index, request)| request.is_ready().then(|| Ok((index, request.complete()?))))
}

/// Blocks until all requests have completed. Each then has its [`status`](super::Request::status).
///
/// If some fail, the others are still completed, and the first error is returned.
#[doc(alias = "MPI_Waitall")]
#[track_caller]
#[inline]
pub fn wait_all<P: Pending>(requests: &mut [P]) -> Result<()> {
    // In turn, since Open MPI 4's `MPI_Waitall` never returns if one of the requests has already failed.
    each(requests).map(|request| request.wait().map(drop)).fold(Ok(()), Result::and)
}

/// Blocks until one of the open requests has completed, and gives its index. It gives `None` if none is open.
#[doc(alias = "MPI_Waitany")]
#[track_caller]
pub fn wait_any<P: Pending>(requests: &mut [P]) -> Result<Option<(usize, Status)>> {
    await_one(requests, Site::here("wait_any"))?;
    complete_ready(requests).next().transpose()
}

/// As [`wait_any`], and completes all that are ready. The list is empty if none is open.
#[doc(alias = "MPI_Waitsome")]
#[track_caller]
pub fn wait_some<P: Pending>(requests: &mut [P]) -> Result<Vec<(usize, Status)>> {
    await_one(requests, Site::here("wait_some"))?;
    complete_ready(requests).collect()
}

/// Completes all requests if that needs no waiting, and otherwise none.
#[doc(alias = "MPI_Testall")]
#[track_caller]
pub fn test_all<P: Pending>(requests: &mut [P]) -> Result<bool> {
    poll_once(requests, Site::here("test_all"))?;
    // Each is asked, since asking is what advances a polled request.
    let unready = each(requests).filter_map(|request| (request.is_open() && !request.is_ready()).then_some(())).count();
    if unready > 0 { Ok(false) } else { wait_all(requests).map(|()| true) }
}

/// Completes one of the open requests, if one is ready.
#[doc(alias = "MPI_Testany")]
#[track_caller]
pub fn test_any<P: Pending>(requests: &mut [P]) -> Result<Option<(usize, Status)>> {
    poll_once(requests, Site::here("test_any"))?;
    complete_ready(requests).next().transpose()
}

/// Completes those of the open requests that are ready.
#[doc(alias = "MPI_Testsome")]
#[track_caller]
pub fn test_some<P: Pending>(requests: &mut [P]) -> Result<Vec<(usize, Status)>> {
    poll_once(requests, Site::here("test_some"))?;
    complete_ready(requests).collect()
}

/// As [`test_some`], but it does not advance the background work, from which it is called.
pub(crate) fn take_finished<P: Pending>(requests: &mut [P], site: Site) -> Result<Vec<(usize, Status)>> {
    drive(requests, Until::Now, site)?;
    complete_ready(requests).collect()
}

/// Starts persistent requests, in order. If one is open or not persistent, none is started.
#[doc(alias = "MPI_Startall")]
#[track_caller]
pub fn start_all<P: Pending>(requests: &mut [P]) -> Result<()> {
    each(requests).try_for_each(|request| request.check_start()).at(Site::here("start_all"))?;
    each(requests).try_for_each(Progress::start)
}
