//! The calls behind statements that are recorded inline.

use std::ffi::{c_int, c_void};
use std::slice;

use ampi_tape::hook::statements::{self, KindId, Operand, Reverse, StatementCursor};

use crate::arguments::{array, check_version, required};
use crate::error::{catching, guard};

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
    if ids.is_null() || offsets.is_null() {
        return false;
    }
    // SAFETY: the arrays are as `ampi.h` says, and the cursor is this thread's only one, which starts as zeros.
    let prepare = || unsafe {
        let (ids, offsets) = (slice::from_raw_parts(ids, count), slice::from_raw_parts_mut(offsets, count));
        Ok(statements::prepare(ampi_own_cursor(), ids, offsets, bytes))
    };
    catching(prepare).unwrap_or(false)
}
