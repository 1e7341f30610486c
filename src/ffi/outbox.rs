//! Sends that nobody waits for.

use std::collections::VecDeque;

use super::{Call, Comm, Handle, Mode, Peer, Unit};
use crate::error::Result;
use crate::support::pool::Bytes;

/// Keeps the buffers of started sends until MPI is done with them.
#[derive(Default)]
pub(crate) struct Outbox {
    sends: VecDeque<(Handle, Bytes)>,
    /// The length at which all sends are tested again. It doubles, so that testing costs O(1) a send.
    full_at: usize,
}

impl Outbox {
    pub fn send(&mut self, comm: &Comm, bytes: Bytes, unit: Unit, to: Peer) -> Result<()> {
        self.release_oldest()?;
        if self.sends.len() >= self.full_at {
            self.release_all()?;
            self.full_at = 2 * self.sends.len() + 64;
        }
        let mut handle = Handle::default();
        // SAFETY: the bytes are on the heap, and are kept unchanged beside the handle until it has landed.
        unsafe { Call::Send { comm, bytes: &bytes, unit, to, mode: Mode::Standard }.start(&mut handle) }?;
        self.sends.push_back((handle, bytes));
        Ok(())
    }

    /// Frees finished sends from the front, and says whether none is left.
    pub fn release_oldest(&mut self) -> Result<bool> {
        while let Some((handle, _)) = self.sends.front_mut() {
            if !handle.test_checked()? {
                return Ok(false);
            }
            self.sends.pop_front();
        }
        Ok(true)
    }

    pub fn release_all(&mut self) -> Result<()> {
        super::complete_many(self.sends.make_contiguous(), |(handle, _)| handle, super::Until::Now)?;
        let checked = self.sends.iter().try_for_each(|(handle, _)| handle.outcome().check());
        self.sends.retain(|(handle, _)| !handle.has_landed());
        checked
    }
}

impl Drop for Outbox {
    fn drop(&mut self) {
        let _ = self.release_all();
        for (handle, bytes) in self.sends.drain(..) {
            std::mem::forget(bytes);
            // SAFETY: the bytes have just been leaked.
            let _ = unsafe { handle.give_up() };
        }
    }
}
