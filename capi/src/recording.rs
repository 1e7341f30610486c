//! Opening and closing a recording, its inputs and its hints.

use std::ffi::{c_char, c_int};

use ampi::Real;
use ampi::mpi::ffi::MPI_Comm;

use crate::arguments::{Loan, array_mut, check_version, required, text};
use crate::error::{Result, catching, guard};
use crate::job::{self, Handle, Open};
use crate::mpi::check_no_open_reduction;
use crate::{statements, threads};

/// Runs a call that concerns the whole recording.
pub fn with_whole(handle: Handle, action: impl FnOnce(&Open) -> Result<()>) -> Result<()> {
    let open = job::find(handle)?;
    open.is_busy.set(true);
    let result = catching(|| threads::alone(|| action(&open)));
    open.is_busy.set(false);
    result
}

/// The body of a C function that does only that.
pub fn on_whole(call: &str, handle: Handle, action: impl FnOnce(&Open) -> Result<()>) -> c_int {
    guard(call, || with_whole(handle, action))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ampi_open_with_version(version: c_int, comm: MPI_Comm, handle: Option<&mut Handle>) -> c_int {
    guard("open", || {
        check_version(version)?;
        // SAFETY: as `ampi.h` says.
        let communicator = unsafe { job::communicator(comm) }?;
        threads::alone(|| {
            let may_nest = if ampi_tape::hook::innermost().is_some() { check_no_open_reduction() } else { Ok(()) };
            let recording = communicator.record()?;
            // This also waits for all ranks. Otherwise an accumulate could combine values for one that records nothing.
            let handle = ampi::hook::agree(&communicator, may_nest.and(required(handle, "recording")))?;
            job::add(recording).map(|added| *handle = added)
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn ampi_close(handle: Handle) -> c_int {
    guard("close", || {
        job::close(handle)?;
        ampi_tape::hook::innermost().map_or(Ok(()), |_| check_no_open_reduction())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ampi_check(handle: Handle) -> c_int {
    on_whole("check", handle, |open| open.recording.check())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ampi_input(handle: Handle, values: *mut Real, count: usize) -> c_int {
    // SAFETY: as `ampi.h` says.
    unsafe {
        // Programs declare millions of inputs one by one.
        let is_done = count == 1 && values.as_mut().is_some_and(|x| statements::make_next_input(x, handle.0));
        if is_done { 0 } else { input(handle, values, count) }
    }
}

#[inline(never)]
unsafe fn input(handle: Handle, values: *mut Real, count: usize) -> c_int {
    guard("input", || {
        // SAFETY: as `ampi.h` says.
        let values = unsafe { array_mut(values, count, "values") }?;
        if threads::records_for(handle.0) {
            values.iter_mut().for_each(|x| statements::make_input(x, handle.0));
        } else {
            let inputs = job::find(handle)?.recording.input(&ampi::values(&*values));
            values.copy_from_slice(&inputs);
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ampi_replicated_input(handle: Handle, values: *mut Real, count: usize) -> c_int {
    on_whole("replicated_input", handle, |open| {
        // SAFETY: as `ampi.h` says.
        let values = unsafe { array_mut(values, count, "values") }?;
        let inputs = open.recording.replicated_input(&ampi::values(&*values));
        values.copy_from_slice(&inputs);
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ampi_shared_input(handle: Handle, sharers: MPI_Comm, values: *mut Real, count: usize) -> c_int {
    on_whole("shared_input", handle, |open| {
        // SAFETY: as `ampi.h` says.
        let (sharers, values) = unsafe { (job::communicator(sharers)?, array_mut(values, count, "values")?) };
        let inputs = open.recording.shared_input(&sharers, &ampi::values(&*values))?;
        values.copy_from_slice(&inputs);
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ampi_set_hint(handle: Handle, key: *const c_char, value: *const c_char) -> c_int {
    on_whole("set_hint", handle, |open| {
        // SAFETY: as `ampi.h` says.
        let (key, value) = unsafe { (text(key, "key")?, text(value, "value")?) };
        open.recording.set_hint(key, value);
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ampi_set_comm_hint(comm: MPI_Comm, key: *const c_char, value: *const c_char) -> c_int {
    guard("set_hint", || {
        // SAFETY: as `ampi.h` says.
        let (communicator, key, value) =
            unsafe { (job::communicator(comm)?, text(key, "key")?, text(value, "value")?) };
        threads::alone(|| communicator.set_hint(key, value)).and_then(|()| crate::mpi::follow_hints())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ampi_get_hint(handle: Handle, key: *const c_char, value: Option<&mut *const c_char>) -> c_int {
    guard("hint", || {
        // SAFETY: as `ampi.h` says.
        let (key, mut loan) = (unsafe { text(key, "key") }?, Loan::default());
        let hints = job::find(handle)?.recording.hints();
        *required(value, "value")? = hints.get(key).map_or(std::ptr::null(), |value| loan.text(value));
        loan.keep();
        Ok(())
    })
}
