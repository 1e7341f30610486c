//! Seeding, sweeping and reading adjoints.

use std::ffi::c_int;

use ampi::{Real, Recording};
use ampi_tape::hook::statements::own_adjoint;

use crate::arguments::{array, array_mut, required};
use crate::error::{Result, ensure, guard};
use crate::job::{self, Handle, Open};
use crate::mpi::check_no_open_reduction;
use crate::positions::Numbered;
use crate::recording::{on_whole, with_whole};

/// The body of a C function that sweeps. If this rank cannot, it still takes part, so that all ranks get its error.
fn sweep<A>(
    call: &str,
    handle: Handle,
    arguments: impl FnOnce(&Open) -> Result<A>,
    sweep: impl FnOnce(&Recording, A) -> Result<()>,
) -> c_int {
    on_whole(call, handle, |open| match check_no_open_reduction().and_then(|()| arguments(open)) {
        Ok(arguments) => sweep(&open.recording, arguments),
        Err(fault) => ampi::hook::fail_sweep(&open.recording, fault),
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ampi_gradient(handle: Handle, objectives: *const Real, count: usize) -> c_int {
    // SAFETY: as `ampi.h` says.
    let objectives = unsafe { array(objectives, count, "objectives") }.map(<[_]>::to_vec);
    sweep("gradient", handle, |_| objectives, |recording, objectives| recording.gradients(&objectives).map(drop))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ampi_gradient_of_sum(handle: Handle, shares: *const Real, count: usize) -> c_int {
    // SAFETY: as `ampi.h` says.
    let shares = unsafe { array(shares, count, "shares") }.map(<[_]>::to_vec);
    sweep("gradient_of_sum", handle, |_| shares, |recording, shares| recording.gradients_of_sums(&shares).map(drop))
}

#[unsafe(no_mangle)]
extern "C" fn ampi_sweep(handle: Handle) -> c_int {
    sweep("sweep", handle, |_| Ok(()), |recording, ()| recording.sweep())
}

#[unsafe(no_mangle)]
extern "C" fn ampi_sweep_between(handle: Handle, start: Numbered, end: Numbered) -> c_int {
    let range = |open: &Open| Ok((start.find(open)?, end.find(open)?));
    sweep("sweep_between", handle, range, |recording, (start, end)| recording.sweep_between(start, end))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ampi_seed(
    handle: Handle,
    direction: usize,
    values: *const Real,
    seeds: *const f64,
    count: usize,
) -> c_int {
    on_whole("seed", handle, |open| {
        // SAFETY: as `ampi.h` says.
        let (values, seeds) = unsafe { (array(values, count, "values")?, array(seeds, count, "seeds")?) };
        open.recording.seed_direction(direction, values, seeds)
    })
}

#[unsafe(no_mangle)]
extern "C" fn ampi_detail_check_seeds(values: usize, seeds: usize) -> c_int {
    guard("seed", || {
        ensure!(values == seeds, InvalidArgument, "{values} values were given {seeds} seeds");
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ampi_adjoint(
    handle: Handle,
    direction: usize,
    values: *const Real,
    adjoints: *mut f64,
    count: usize,
) -> c_int {
    // SAFETY: as `ampi.h` says.
    unsafe {
        // Programs ask for millions of adjoints one by one, and those on this thread's own tape need no recall.
        if count == 1
            && !adjoints.is_null()
            && let Some(own) = values.as_ref().and_then(|value| own_adjoint(handle.0, direction, value))
        {
            *adjoints = own;
            return 0;
        }
        read(handle, direction, values, adjoints, count)
    }
}

#[inline(never)]
unsafe fn read(handle: Handle, direction: usize, values: *const Real, adjoints: *mut f64, count: usize) -> c_int {
    guard("adjoint", || {
        // SAFETY: as `ampi.h` says.
        let (values, adjoints) = unsafe { (array(values, count, "values")?, array_mut(adjoints, count, "adjoints")?) };
        with_whole(handle, |open| {
            open.recording.adjoint_direction(direction, values).map(|read| adjoints.copy_from_slice(&read))
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn ampi_clear_adjoints(handle: Handle) -> c_int {
    on_whole("clear_adjoints", handle, |open| {
        open.recording.clear_adjoints();
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ampi_clear_adjoints_between(handle: Handle, start: Numbered, end: Numbered) -> c_int {
    on_whole("clear_adjoints_between", handle, |open| {
        open.recording.clear_adjoints_between(start.find(open)?, end.find(open)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn ampi_set_directions(handle: Handle, directions: usize) -> c_int {
    on_whole("set_directions", handle, |open| {
        ensure!(directions > 0, InvalidArgument, "a recording has at least one direction");
        open.recording.set_directions(directions);
        open.recording.check()
    })
}

#[unsafe(no_mangle)]
extern "C" fn ampi_get_directions(handle: Handle, directions: Option<&mut usize>) -> c_int {
    guard("directions", || {
        *required(directions, "directions")? = job::find(handle)?.recording.directions();
        Ok(())
    })
}
