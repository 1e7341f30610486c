//! Calls that nobody waits for: ampi's own sends, buffered sends, and those whose requests were dropped.

use std::collections::VecDeque;

use super::{Call, Comm, Handle, Mode, Peer, Unit, Until, complete_many};
use crate::error::Result;
use crate::support::pool::Bytes;

/// Keeps started calls, with their buffers, until MPI is done with them. One that failed stays, to be reported.
pub(crate) struct Unawaited<C> {
    /// The oldest is first.
    calls: VecDeque<C>,
    /// The length at which all calls are tested again. It doubles, so that testing costs O(1) a call.
    next_test_at: usize,
}

impl<C> Default for Unawaited<C> {
    fn default() -> Self {
        Self { calls: VecDeque::new(), next_test_at: 0 }
    }
}

impl<C: AsMut<Handle>> Unawaited<C> {
    pub fn push(&mut self, call: C) {
        self.calls.push_back(call);
    }

    pub fn pop(&mut self) -> Option<C> {
        self.calls.pop_front()
    }

    pub fn count(&self) -> usize {
        self.calls.len()
    }

    /// Whether so many have been added that it is time for [`release_all`](Self::release_all).
    pub fn is_test_due(&self) -> bool {
        self.calls.len() > self.next_test_at
    }

    /// Frees completed calls up to the first that is not, and says whether none is left.
    pub fn release_oldest(&mut self) -> Result<bool> {
        while let Some(call) = self.calls.front_mut() {
            if !call.as_mut().test_checked()? {
                return Ok(false);
            }
            self.calls.pop_front();
        }
        Ok(true)
    }

    /// Frees all completed calls.
    pub fn release_all(&mut self) -> Result<()> {
        let tested = complete_many(self.calls.make_contiguous(), C::as_mut, Until::Now);
        self.calls.retain_mut(|call| !call.as_mut().is_complete() || call.as_mut().outcome().has_failed());
        self.next_test_at = 2 * self.calls.len() + 8;
        tested.and_then(|()| self.calls.iter_mut().try_for_each(|call| call.as_mut().outcome().check()))
    }
}

/// A send that owns its message.
pub(crate) struct OwnedSend {
    handle: Handle,
    bytes: Bytes,
}

impl AsMut<Handle> for OwnedSend {
    fn as_mut(&mut self) -> &mut Handle {
        &mut self.handle
    }
}

impl Drop for OwnedSend {
    fn drop(&mut self) {
        if !self.handle.test().unwrap_or(false) {
            // A send whose request is freed still goes on (MPI 3.1, section 3.7.3).
            std::mem::forget(std::mem::take(&mut self.bytes));
            // SAFETY: the bytes have just been leaked.
            let _ = unsafe { std::mem::take(&mut self.handle).free_request() };
        }
    }
}

impl Unawaited<OwnedSend> {
    /// Starts a send, and never blocks.
    pub fn send(&mut self, comm: &Comm, bytes: Bytes, unit: Unit, to: Peer) -> Result<()> {
        self.release_oldest()?;
        if self.is_test_due() {
            self.release_all()?;
        }
        let mut send = OwnedSend { handle: Handle::default(), bytes };
        // SAFETY: the bytes are on the heap, and `OwnedSend` neither changes nor frees them before MPI is done.
        unsafe { Call::Send { comm, bytes: &send.bytes, unit, to, mode: Mode::Standard }.start(&mut send.handle) }?;
        self.push(send);
        Ok(())
    }
}
