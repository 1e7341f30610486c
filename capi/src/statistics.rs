//! How large a recording is.

use std::ffi::c_int;

use crate::arguments::required;
use crate::job::Handle;
use crate::recording::on_whole;

/// C's `ampi_statistics`.
#[repr(C)]
struct Totals {
    entries: usize,
    variables: usize,
    bytes: usize,
    allocated_bytes: usize,
    stale_uses: usize,
    imports: usize,
    threads: usize,
}

#[unsafe(no_mangle)]
extern "C" fn ampi_get_statistics(handle: Handle, totals: Option<&mut Totals>) -> c_int {
    on_whole("statistics", handle, |open| {
        let ampi::Statistics { entries, variables, bytes, allocated_bytes, stale_uses, imports, threads, .. } =
            open.recording.statistics();
        *required(totals, "statistics")? =
            Totals { entries, variables, bytes, allocated_bytes, stale_uses, imports, threads };
        Ok(())
    })
}
