//! Having MPI return its errors, and turning them into ampi's.

use std::ffi::c_int;

use mpi::ffi;

use super::abort::end_the_job;
use super::{HANDLED_CODE, ampi_create_error_handler, code_of, error_text, mpi_error, overrun};
use crate::error::Result;

/// Makes an MPI call, and turns its error code into an error.
#[inline]
pub(super) fn checked(call: impl FnOnce() -> c_int) -> Result<()> {
    match code_of(call)? {
        0 => Ok(()),
        code => {
            overrun::check_other(code);
            Err(mpi_error(code))
        }
    }
}

/// Makes an MPI call whose last argument is its result.
pub(super) fn output<T>(call: impl FnOnce(*mut T) -> c_int) -> Result<T> {
    let mut result = std::mem::MaybeUninit::zeroed();
    checked(|| call(result.as_mut_ptr()))?;
    // SAFETY: `T` is one of MPI's C types, for which zeros are valid too.
    Ok(unsafe { result.assume_init() })
}

/// Makes ampi's calls on `comm` return their errors. For other code they stay fatal, since rsmpi ignores error codes.
///
/// # Safety
/// `comm` is a live communicator.
pub(super) unsafe fn return_errors(comm: ffi::MPI_Comm) -> Result<()> {
    extern "C" fn handle(code: c_int) {
        if HANDLED_CODE.replace(Some(code)).is_none() {
            end_the_job(&format!("an MPI call outside ampi failed: {}", error_text(code)));
        }
    }
    // SAFETY: the caller vouches for `comm`, which keeps its handler alive when we free our references.
    unsafe {
        let mut current = output(|handler| ffi::MPI_Comm_get_errhandler(comm, handler))?;
        if current == ffi::RSMPI_ERRORS_ARE_FATAL {
            let mut ours = output(|handler| ampi_create_error_handler(handle, handler))?;
            checked(|| ffi::MPI_Comm_set_errhandler(comm, ours))?;
            checked(|| ffi::MPI_Errhandler_free(&mut ours))?;
        }
        checked(|| ffi::MPI_Errhandler_free(&mut current))
    }
}
