//! Opening and closing a recording, and its inputs.

use std::ffi::c_int;

use ampi::Real;
use ampi::mpi::ffi::MPI_Comm;

use crate::arguments::{array_mut, check_version, required};
use crate::error::{Result, guard};
use crate::job::{self, Handle, Open};
use crate::threads;

/// The body of a C function that concerns the whole recording.
pub fn on_whole(call: &str, handle: Handle, action: impl FnOnce(&Open) -> Result<()>) -> c_int {
    guard(call, || job::find(handle).and_then(|open| threads::alone(|| action(&open))))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ampi_open_with_version(version: c_int, comm: MPI_Comm, handle: Option<&mut Handle>) -> c_int {
    guard("open", || {
        check_version(version)?;
        // SAFETY: as `ampi.h` says.
        let (handle, communicator) = (required(handle, "recording")?, unsafe { job::communicator(comm) }?);
        threads::alone(|| {
            let recording = communicator.record()?;
            // MPI may run a reduction's op on a rank as soon as another has begun the call.
            communicator.barrier()?;
            job::add(recording).map(|added| *handle = added)
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn ampi_close(handle: Handle) -> c_int {
    guard("close", || job::find(handle).and_then(|open| threads::alone(|| job::remove(open))))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ampi_input(handle: Handle, values: *mut Real, count: usize) -> c_int {
    guard("input", || {
        // SAFETY: as `ampi.h` says.
        let (open, values) = (job::find(handle)?, unsafe { array_mut(values, count, "values") }?);
        values.iter_mut().for_each(|x| *x = open.recording.input(&x.value()));
        Ok(())
    })
}
