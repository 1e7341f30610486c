//! Starts ampi with MPI and stops it first, and notices when the job meets another.

use std::ffi::{c_char, c_int};

use ampi::mpi::environment::{is_finalized, is_initialized};
use ampi::mpi::ffi::{self, MPI_Comm, MPI_Info};

use super::intercept::{expects_active_data, intercept};
use super::refusal::{Failure, Handler, Outcome, checked, output};
use super::search::Reason;
use super::{datatypes, ops, requests};
use crate::error::{Result, catching};
use crate::job;

fn as_refusal<T>(action: impl FnOnce() -> Result<T>) -> Outcome<T> {
    catching(action).map_err(|error| Failure::Refused(ffi::MPI_ERR_OTHER as c_int, error.to_string()))
}

/// Turns the search of buffers on or off, as the world's hint says.
pub fn follow_hints() -> Result<()> {
    // SAFETY: the world is a communicator for as long as there is a job.
    let hints = unsafe { job::communicator(ffi::RSMPI_COMM_WORLD)? }.hints();
    Reason::Checks.set(expects_active_data() && hints.get("ampi_checks") == Some("enabled"));
    Ok(())
}

unsafe fn start(name: &str, call: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: once the call has succeeded, MPI runs.
    unsafe {
        Handler::General.guard(name, || {
            checked(call())?;
            datatypes::start()?;
            ops::start()?;
            let parent: MPI_Comm = output(|parent| ffi::PMPI_Comm_get_parent(parent))?;
            Reason::OtherJobs.set(expects_active_data() && parent != ffi::RSMPI_COMM_NULL);
            as_refusal(|| job::start().and_then(|()| follow_hints()))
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
        [Reason::Checks, Reason::OtherJobs].into_iter().for_each(|reason| reason.set(false));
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

intercept!("MPI_Finalize", (), if true, |next| stop(next));

type Text = *const c_char;

macro_rules! meetings {
    ($($name:literal($($argument:ident: $type:ty),*);)*) => {$(
        intercept! {
            $name, ($($argument: $type),*), if expects_active_data(),
            |next| {
                Reason::OtherJobs.set(true);
                next($($argument),*)
            }
        }
    )*};
}

meetings! {
    "MPI_Comm_spawn"(command: Text, arguments: *mut *mut c_char, ranks: c_int, info: MPI_Info, root: c_int, comm: MPI_Comm,
        new: *mut MPI_Comm, codes: *mut c_int);
    "MPI_Comm_spawn_multiple"(count: c_int, commands: *mut *mut c_char, arguments: Arguments, ranks: *const c_int,
        infos: *const MPI_Info, root: c_int, comm: MPI_Comm, new: *mut MPI_Comm, codes: *mut c_int);
    "MPI_Comm_accept"(port: Text, info: MPI_Info, root: c_int, comm: MPI_Comm, new: *mut MPI_Comm);
    "MPI_Comm_connect"(port: Text, info: MPI_Info, root: c_int, comm: MPI_Comm, new: *mut MPI_Comm);
    "MPI_Comm_join"(socket: c_int, new: *mut MPI_Comm);
}
