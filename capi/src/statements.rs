//! Statements, which any thread records on the innermost recording.

use std::ffi::{c_int, c_void};

use ampi::Real;
use ampi_tape::hook::statements::{self, KindId, Operand, Reverse, StatementCursor};

use crate::arguments::{array, array_mut, check_version, required};
use crate::error::{catching, guard};
use crate::threads;

unsafe extern "C" {
    safe fn ampi_own_cursor() -> *mut StatementCursor;
    safe fn ampi_keep_loaded(function: *const c_void);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ampi_register_kind(
    version: c_int,
    bytes: usize,
    operands: *const Operand,
    count: usize,
    reverse: Option<Reverse>,
    kind: Option<&mut KindId>,
) -> c_int {
    guard("register_kind", || {
        check_version(version)?;
        // SAFETY: as `ampi.h` says.
        let (kind, operands) = (required(kind, "kind")?, unsafe { array(operands, count, "operands") }?);
        *kind = statements::register(bytes, operands, reverse)?;
        reverse.inspect(|&reverse| ampi_keep_loaded(reverse as *const c_void));
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ampi_prepare_statement(ids: *const u64, offsets: *mut i32, count: usize, bytes: usize) -> bool {
    // SAFETY: the arrays are as `ampi.h` says, and the cursor is this thread's only one, which starts as zeros.
    let prepare = || unsafe {
        let (ids, offsets) = (array(ids, count, "ids")?, array_mut(offsets, count, "offsets")?);
        Ok(statements::prepare(ampi_own_cursor(), ids, offsets, bytes))
    };
    catching(prepare).unwrap_or_else(|error| {
        // The result will be a constant, which must not go unnoticed.
        threads::own_tape();
        ampi_tape::hook::poison_innermost(format!("a statement could not be recorded: {}", error.reason()));
        false
    })
}

/// Runs an `action` that changes this thread's innermost tape, and leaves the statement cursor as ready as it was.
#[inline]
pub fn keeping_open<R>(action: impl FnOnce() -> R) -> R {
    // SAFETY: the cursor is this thread's only one, and starts as zeros.
    unsafe { statements::keeping_open(ampi_own_cursor(), action) }
}

/// Makes `x` an input of this thread's innermost tape, which is part of the `recording` with this number.
pub fn make_input(x: &mut Real, recording: u64) {
    if !make_next_input(x, recording) {
        // SAFETY: the cursor is this thread's only one, and starts as zeros.
        *x = with_id(*x, unsafe { statements::input(ampi_own_cursor(), recording) });
    }
}

/// As that, for any recording. False unless it follows another input so closely that nothing need be checked.
#[inline(always)]
pub fn make_next_input(x: &mut Real, recording: u64) -> bool {
    // SAFETY: as above.
    unsafe { statements::next_input(ampi_own_cursor(), recording) }.map(|id| *x = with_id(*x, id)).is_some()
}

#[inline(always)]
fn with_id(x: Real, id: u64) -> Real {
    bytemuck::cast([x.value().to_bits(), id])
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ampi_record(
    value: f64,
    operands: *const Real,
    partials: *const f64,
    count: usize,
    result: *mut Real,
) -> c_int {
    guard("record", || {
        // SAFETY: as `ampi.h` says. The result may be one of the operands, so it is borrowed after them.
        unsafe {
            let (operands, partials) = (array(operands, count, "operands")?, array(partials, count, "partials")?);
            let is_recorded = threads::own_tape().is_some() && !result.is_null();
            let made = if is_recorded { statements::record(value, operands, partials) } else { Real::passive(value) };
            *required(result.as_mut(), "result")? = made;
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ampi_import(values: *mut Real, count: usize) -> c_int {
    guard("import", || {
        // SAFETY: as `ampi.h` says.
        let values = unsafe { array_mut(values, count, "values") }?;
        threads::own_tape().inspect(|_| ampi::import(values));
        Ok(())
    })
}
