//! A window of bytes in MPI's own memory, for access under locks (MPI 3.1, section 11.5.3).
//!
//! Rust has no reference into that memory, and every access is complete when its call returns. So a race between ranks
//! gives wrong bytes at worst.

use std::ffi::{c_int, c_void};
use std::marker::PhantomData;

use mpi::ffi;

use super::communicator::Comm;
use super::datatype::Unit;
use super::errors::{checked, output};
use crate::error::{Result, ensure};

/// Bytes at the start of each rank's memory that hold no data. MPICH needs a size that is a multiple of this.
const PADDING: usize = 16;

/// Freeing it is collective.
pub(crate) struct RawWindow {
    raw: ffi::MPI_Win,
    /// The bytes of each rank.
    sizes: Vec<usize>,
    this_thread: PhantomData<*const ()>,
}

impl RawWindow {
    /// It is collective, and all ranks give the same `sizes`.
    pub fn allocate(comm: &Comm, sizes: Vec<usize>) -> Result<Self> {
        let (comm, bytes) = (comm.raw()?, PADDING + sizes[comm.rank()?].next_multiple_of(PADDING));
        let mut base: *mut c_void = std::ptr::null_mut();
        // SAFETY: the communicator is live, and MPI writes one pointer to `base`.
        let raw = output(|raw| unsafe {
            ffi::MPI_Win_allocate(bytes as ffi::MPI_Aint, 1, ffi::RSMPI_INFO_NULL, comm, (&raw mut base).cast(), raw)
        })?;
        Ok(Self { raw, sizes, this_thread: PhantomData })
    }

    /// Returns once this rank holds the lock.
    pub fn lock(&self, rank: usize, is_exclusive: bool) -> Result<RawLock<'_>> {
        let (size, rank) = (self.sizes[rank], rank as c_int);
        let kind = if is_exclusive { ffi::MPI_LOCK_EXCLUSIVE } else { ffi::MPI_LOCK_SHARED };
        // SAFETY: the window is live, and has this rank.
        checked(|| unsafe { ffi::MPI_Win_lock(kind as c_int, rank, 0, self.raw) })?;
        let lock = RawLock { window: self, rank, size };
        // MPI may put off taking a lock until an access completes.
        lock.get_unchecked(&mut [0], 0).map(|()| lock)
    }
}

impl Drop for RawWindow {
    fn drop(&mut self) {
        // The other ranks may never come, and a panic is about to end the job.
        if !std::thread::panicking() {
            // SAFETY: the window is ours.
            let _ = checked(|| unsafe { ffi::MPI_Win_free(&mut self.raw) });
        }
    }
}

/// A lock on one rank's bytes, which is released when this is dropped.
pub(crate) struct RawLock<'a> {
    window: &'a RawWindow,
    rank: c_int,
    size: usize,
}

impl RawLock<'_> {
    pub fn get(&self, bytes: &mut [u8], at: usize) -> Result<()> {
        self.get_unchecked(bytes, self.displacement(at, bytes.len())?)
    }

    fn get_unchecked(&self, bytes: &mut [u8], displacement: ffi::MPI_Aint) -> Result<()> {
        let (origin, window) = (bytes.as_mut_ptr().cast(), self.window.raw);
        // SAFETY: the bytes lie in the target's memory, and the buffer stays borrowed until the flush.
        self.complete(bytes.len(), |count, unit| unsafe {
            ffi::MPI_Get(origin, count, unit, self.rank, displacement, count, unit, window)
        })
    }

    pub fn put(&self, bytes: &[u8], at: usize) -> Result<()> {
        let (origin, displacement) = (bytes.as_ptr().cast(), self.displacement(at, bytes.len())?);
        // SAFETY: as for a get.
        self.complete(bytes.len(), |count, unit| unsafe {
            ffi::MPI_Put(origin, count, unit, self.rank, displacement, count, unit, self.window.raw)
        })
    }

    fn displacement(&self, at: usize, bytes: usize) -> Result<ffi::MPI_Aint> {
        ensure!(at <= self.size && bytes <= self.size - at, InvalidArgument, "the access lies outside the window");
        Ok((PADDING + at) as ffi::MPI_Aint)
    }

    /// Makes an `access` of so many bytes, and waits for it. A window's errors end the job, so the flush always follows.
    fn complete(&self, bytes: usize, access: impl FnOnce(c_int, ffi::MPI_Datatype) -> c_int) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        let (count, unit) = Unit::of(None).message(bytes)?;
        checked(|| access(count, unit.raw))?;
        // SAFETY: this rank holds a lock on the target.
        checked(|| unsafe { ffi::MPI_Win_flush(self.rank, self.window.raw) })
    }
}

impl Drop for RawLock<'_> {
    fn drop(&mut self) {
        // SAFETY: this rank holds the lock.
        let _ = checked(|| unsafe { ffi::MPI_Win_unlock(self.rank, self.window.raw) });
    }
}
