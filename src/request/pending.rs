//! What the waits and tests of lists need of a request, whatever its kind.

use crate::error::Result;
use crate::ffi::Handle;
use crate::support::status::Status;

/// A request whatever its buffer. For a list of mixed kinds, use `&mut dyn Pending` or `Box<dyn Pending>`.
///
/// ```
/// # ampi::testing::on_ranks(2, |world| {
/// let mut count = world.immediate_broadcast(if world.rank() == 0 { 7 } else { 0 }, 0)?;
/// let mut barrier = world.immediate_barrier()?;
/// ampi::wait_all(&mut [&mut count as &mut dyn ampi::Pending, &mut barrier])?;
/// assert_eq!(count.into_data()?, 7);
/// # Ok(()) });
/// ```
pub trait Pending {
    #[doc(hidden)]
    fn progress(&mut self, _: Private) -> &mut dyn Progress;
}

/// An argument that users cannot name, so that they can neither implement nor call a sealed trait's method.
pub struct Private;

/// The steps of completing a request. MPI first completes its `handle`; it is then *ready*, and `complete` unpacks
/// and records it.
pub trait Progress {
    fn is_open(&self) -> bool;
    /// Whether it is open and MPI alone cannot complete it.
    fn is_polled(&self) -> bool;
    fn handle(&mut self) -> &mut Handle;
    /// Whether it is open and can be completed.
    fn is_ready(&mut self) -> bool;
    fn complete(&mut self) -> Result<Status>;
    fn wait(&mut self) -> Result<Status>;
    /// Fails if `start` would be refused, and changes nothing.
    fn check_start(&self) -> Result<()>;
    fn start(&mut self) -> Result<()>;
    /// Cancels it if it is open and of a kind that can be, and says whether it did.
    fn cancel_if_possible(&mut self) -> Result<bool>;
}

impl<P: Pending + ?Sized> Pending for &mut P {
    #[inline]
    fn progress(&mut self, _: Private) -> &mut dyn Progress {
        P::progress(self, Private)
    }
}

impl<P: Pending + ?Sized> Pending for Box<P> {
    #[inline]
    fn progress(&mut self, _: Private) -> &mut dyn Progress {
        P::progress(self, Private)
    }
}

#[inline]
pub(crate) fn each<P: Pending>(requests: &mut [P]) -> impl Iterator<Item = &mut dyn Progress> {
    requests.iter_mut().map(|request| request.progress(Private))
}
