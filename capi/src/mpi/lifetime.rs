//! Starts ampi with MPI, and stops it first.

use std::ffi::{c_char, c_int};

use ampi::mpi::environment::{is_finalized, is_initialized};
use ampi::mpi::ffi;

use super::intercept::{expects_active_data, intercept};
use super::refusal::{Failure, Handler, Outcome, checked};
use super::{datatypes, ops, requests, search};
use crate::error::{Result, catching};
use crate::job;

fn as_refusal<T>(action: impl FnOnce() -> Result<T>) -> Outcome<T> {
    catching(action).map_err(|error| Failure::Refused(ffi::MPI_ERR_OTHER as c_int, error.to_string()))
}

unsafe fn start(name: &str, call: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: once the call has succeeded, MPI runs.
    unsafe {
        Handler::General.guard(name, || {
            checked(call())?;
            datatypes::start()?;
            ops::start()?;
            let has_checks = as_refusal(|| {
                job::start()?;
                let hints = job::communicator(ffi::RSMPI_COMM_WORLD)?.hints();
                Ok(hints.get("ampi_checks") == Some("enabled"))
            })?;
            search::turn(has_checks && expects_active_data());
            Ok(())
        })
    }
}

unsafe fn stop(call: impl FnOnce() -> c_int) -> c_int {
    if !is_initialized() || is_finalized() {
        return call();
    }
    // SAFETY: MPI runs.
    unsafe {
        let code = Handler::General.guard("MPI_Finalize", || as_refusal(job::stop));
        search::turn(false);
        requests::stop();
        ops::stop();
        datatypes::stop();
        call().max(code)
    }
}

type Arguments = *mut *mut *mut c_char;

intercept! {
    "MPI_Init", (count: *mut c_int, arguments: Arguments), if true,
    |next| start("MPI_Init", || next(count, arguments))
}

intercept! {
    "MPI_Init_thread", (count: *mut c_int, arguments: Arguments, required: c_int, provided: *mut c_int), if true,
    |next| start("MPI_Init_thread", || next(count, arguments, required, provided))
}

intercept!("MPI_Finalize", (), if true, |next| stop(|| next()));
