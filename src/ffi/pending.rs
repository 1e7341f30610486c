//! Nonblocking calls that have started, and the memory that MPI may use until they complete (MPI 3.1, section 3.7.2).

use super::{Call, Handle};
use crate::error::{Result, ensure};

/// A nonblocking call together with the state `S` that holds its buffers.
///
/// The state is out of reach from the start of the call to its completion. If this is dropped in between, the state is
/// leaked, because MPI may still write to it.
pub(crate) struct PendingCall<S: ?Sized> {
    state: Option<Box<S>>,
    handle: Handle,
}

impl<S: ?Sized + 'static> PendingCall<S> {
    #[inline]
    pub fn new(state: Box<S>) -> Self {
        Self { state: Some(state), handle: Handle::default() }
    }

    /// Starts the call that `plan` makes of the state.
    #[inline]
    pub fn start(&mut self, plan: impl for<'a> FnOnce(&'a mut S) -> Result<Call<'a>>) -> Result<()> {
        ensure!(self.handle.is_complete(), InvalidState, "the request is open");
        let call = plan(self.state.as_mut().expect("the state has not been taken"))?;
        // SAFETY: the call borrows from the boxed state alone, which does not move, and which nothing reaches or frees
        // until the handle is complete.
        unsafe { call.start(&mut self.handle) }
    }

    #[inline]
    pub fn handle(&mut self) -> &mut Handle {
        &mut self.handle
    }

    #[inline]
    pub fn state(&self) -> Option<&S> {
        self.state.as_deref().filter(|_| self.handle.is_complete())
    }

    #[inline]
    pub fn state_mut(&mut self) -> Option<&mut S> {
        self.state.as_deref_mut().filter(|_| self.handle.is_complete())
    }

    /// Moves the state and the call out, for someone else to wait for.
    pub fn detach(&mut self) -> Self {
        Self { state: self.state.take(), handle: std::mem::take(&mut self.handle) }
    }

    /// Frees the request of a send that nobody will wait for, and leaks the state.
    pub fn free_request(&mut self) -> Result<()> {
        std::mem::forget(self.state.take());
        // SAFETY: the state has just been leaked.
        unsafe { std::mem::take(&mut self.handle).free_request() }
    }

    #[inline]
    pub fn take_state(&mut self) -> Option<Box<S>> {
        self.state.take_if(|_| self.handle.is_complete())
    }
}

impl<S: ?Sized> Drop for PendingCall<S> {
    #[inline]
    fn drop(&mut self) {
        if !self.handle.is_complete() {
            std::mem::forget(self.state.take());
        }
    }
}
