//! The calls that open and close a window's epochs.

use std::ffi::c_int;
use std::thread::yield_now;
use std::time::{Duration, Instant};

use ampi::mpi::ffi::{self, MPI_Group, MPI_Win};

use super::locked::{Lock, Locks};
use super::queued::{Exposure, Reply, Sending};
use super::window::{Window, find, is_any_known, on_any_rank};
use crate::mpi::constants::INT;
use crate::mpi::intercept::intercept;
use crate::mpi::refusal::{Handler, Outcome, checked, lock, output, print};

/// After so long, an origin says why it is still waiting.
const WARNING_AFTER: Duration = Duration::from_secs(30);

impl Window {
    /// The ranks in the window of a group's members.
    unsafe fn ranks_of(&self, group: MPI_Group) -> Outcome<Vec<c_int>> {
        // SAFETY: the group is the program's, and both lists have its size.
        unsafe {
            let size = output(|size| ffi::PMPI_Group_size(group, size))?;
            let (members, mut ranks) = (Vec::from_iter(0..size), vec![0; size as usize]);
            let mut all = output(|all| ffi::PMPI_Comm_group(self.comm, all))?;
            checked(ffi::PMPI_Group_translate_ranks(group, size, members.as_ptr(), all, ranks.as_mut_ptr()))?;
            checked(ffi::PMPI_Group_free(&mut all)).map(|()| ranks)
        }
    }

    /// Sends each target its batch, even an empty one.
    unsafe fn send_batches(&self, targets: &[c_int]) -> Outcome<Vec<Reply>> {
        let (access, mut replies) = (&mut *lock(&self.access), Vec::new());
        access.sending.retain_mut(Sending::is_pending);
        for &rank in targets {
            // SAFETY: the communicator is ours.
            let (sending, reply) = unsafe { access.batches.remove(&rank).unwrap_or_default().send(rank, self.comm)? };
            access.sending.push(sending);
            replies.extend(reply);
        }
        Ok(replies)
    }

    unsafe fn progress(&self, replies_at_once: bool) -> Outcome<bool> {
        // SAFETY: the memory is the window's.
        unsafe { lock(&self.exposure).progress(self.memory, self.comm, replies_at_once) }
    }

    /// Meanwhile this rank serves its own origins, which may be the ones that it waits for.
    unsafe fn await_replies(&self, replies: Vec<Reply>) -> Outcome {
        let mut warning = Some(Instant::now() + WARNING_AFTER);
        for mut reply in replies {
            // SAFETY: the epoch is still open.
            while unsafe { !reply.test()? } {
                // SAFETY: as above.
                unsafe { self.progress(true)? };
                if warning.take_if(|time| *time < Instant::now()).is_some() {
                    print("an accumulate that fetches active data is still waiting for its target to close the epoch");
                }
                yield_now();
            }
        }
        Ok(())
    }

    /// Applies all ranks' batches, if any rank has one.
    unsafe fn exchange(&self) -> Outcome {
        let targets = Vec::from_iter(lock(&self.access).batches.keys().copied());
        // SAFETY: all ranks are in a fence, and both lists have an entry for each.
        unsafe {
            if !on_any_rank(!targets.is_empty(), self.comm)? {
                return Ok(());
            }
            let size = output(|size| ffi::PMPI_Comm_size(self.comm, size))?;
            let to = Vec::from_iter((0..size).map(|rank| c_int::from(targets.binary_search(&rank).is_ok())));
            let mut from = to.clone();
            checked(ffi::PMPI_Alltoall(to.as_ptr().cast(), 1, INT, from.as_mut_ptr().cast(), 1, INT, self.comm))?;
            *lock(&self.exposure) = Exposure::of((0..size).filter(|&rank| from[rank as usize] != 0).collect());
            let replies = self.send_batches(&targets)?;
            while !self.progress(false)? {
                yield_now();
            }
            self.await_replies(replies)
        }
    }

    unsafe fn fence(&self, assertions: c_int, call: impl FnOnce(c_int) -> c_int) -> Outcome {
        // All ranks make this assertion or none does.
        if assertions & ffi::MPI_MODE_NOPRECEDE as c_int == 0 {
            // SAFETY: all ranks are in this call.
            unsafe { self.exchange()? };
        }
        checked(call(without_no_store(assertions)))?;
        lock(&self.access).is_after_fence = assertions & ffi::MPI_MODE_NOSUCCEED as c_int == 0;
        lock(&self.exposure).check()
    }

    unsafe fn complete(&self, call: impl FnOnce() -> c_int) -> Outcome {
        let targets = lock(&self.access).started.take().unwrap_or_default();
        // SAFETY: the program's buffers last until this call returns.
        unsafe {
            let replies = self.send_batches(&targets)?;
            checked(call()).and(self.await_replies(replies))
        }
    }
}

/// A batch is applied by stores, which the program does not know of.
fn without_no_store(assertions: c_int) -> c_int {
    assertions & !(ffi::MPI_MODE_NOSTORE as c_int)
}

/// Each row is a call on a window, and what it does for one that we follow.
macro_rules! epoch_calls {
    ($window:ident, $next:ident, $ours:ident: $($name:literal($($argument:ident: $type:ty),*) $body:block)*) => {$(
        intercept! {
            $name, ($($argument: $type),*), if is_any_known(),
            |$next| match find($window) {
                Some($ours) => Handler::Window($window).guard($name, || $body),
                None => $next($($argument),*),
            }
        }
    )*};
}

epoch_calls! { window, next, ours:
    "MPI_Win_fence"(assertions: c_int, window: MPI_Win) {
        ours.fence(assertions, |assertions| next(assertions, window))
    }
    "MPI_Win_start"(group: MPI_Group, assertions: c_int, window: MPI_Win) {
        checked(next(group, assertions, window))?;
        ours.ranks_of(group).map(|targets| lock(&ours.access).started = Some(targets))
    }
    "MPI_Win_complete"(window: MPI_Win) {
        ours.complete(|| next(window))
    }
    "MPI_Win_post"(group: MPI_Group, assertions: c_int, window: MPI_Win) {
        checked(next(group, without_no_store(assertions), window))?;
        ours.ranks_of(group).map(|origins| *lock(&ours.exposure) = Exposure::of(origins))
    }
    "MPI_Win_wait"(window: MPI_Win) {
        while !ours.progress(true)? {
            yield_now();
        }
        checked(next(window)).and_then(|()| lock(&ours.exposure).check())
    }
    "MPI_Win_test"(window: MPI_Win, flag: *mut c_int) {
        if !ours.progress(true)? {
            *flag = 0;
            return Ok(());
        }
        checked(next(window, flag)).and_then(|()| lock(&ours.exposure).check())
    }
    "MPI_Win_lock"(kind: c_int, rank: c_int, assertions: c_int, window: MPI_Win) {
        let held = if kind == ffi::MPI_LOCK_EXCLUSIVE as c_int { Lock::Exclusive } else { Lock::Requested };
        checked(next(kind, rank, assertions, window)).map(|()| _ = lock(&ours.access).locks.by_rank.insert(rank, held))
    }
    "MPI_Win_unlock"(rank: c_int, window: MPI_Win) {
        lock(&ours.access).locks.by_rank.remove(&rank);
        checked(next(rank, window))
    }
    "MPI_Win_lock_all"(assertions: c_int, window: MPI_Win) {
        checked(next(assertions, window)).map(|()| lock(&ours.access).locks.is_on_all = true)
    }
    "MPI_Win_unlock_all"(window: MPI_Win) {
        lock(&ours.access).locks = Locks::default();
        checked(next(window))
    }
}
