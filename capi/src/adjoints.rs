//! Seeding, sweeping and reading adjoints.

use std::ffi::c_int;

use ampi::Real;

use crate::arguments::{array, array_mut};
use crate::job::Handle;
use crate::recording::on_whole;

#[unsafe(no_mangle)]
unsafe extern "C" fn ampi_gradient(handle: Handle, objectives: *const Real, count: usize) -> c_int {
    on_whole("gradient", handle, |open| {
        // SAFETY: as `ampi.h` says.
        open.recording.gradients(unsafe { array(objectives, count, "objectives") }?).map(drop)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ampi_gradient_of_sum(handle: Handle, shares: *const Real, count: usize) -> c_int {
    on_whole("gradient_of_sum", handle, |open| {
        // SAFETY: as `ampi.h` says.
        open.recording.gradients_of_sums(unsafe { array(shares, count, "shares") }?).map(drop)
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
    on_whole("adjoint", handle, |open| {
        // SAFETY: as `ampi.h` says.
        let (values, adjoints) = unsafe { (array(values, count, "values")?, array_mut(adjoints, count, "adjoints")?) };
        open.recording.adjoint_direction(direction, values).map(|read| adjoints.copy_from_slice(&read))
    })
}
