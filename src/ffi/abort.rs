//! Ending the whole job.

use std::io::Write;
use std::time::Duration;

use mpi::environment::{is_finalized, is_initialized};
use mpi::ffi;

/// Prints the report as an error, and ends all processes of the job.
pub(crate) fn end_the_job(report: &str) -> ! {
    let _ = std::io::stdout().flush();
    print_and_abort(format!("error: {report}\n").as_bytes())
}

pub(super) fn print_and_abort(line: &[u8]) -> ! {
    // One write keeps the line whole among other ranks' output.
    let _ = std::io::stderr().write_all(line);
    abort()
}

/// Ends all processes of the job with a non-zero status.
pub(crate) fn abort() -> ! {
    // The launcher needs a moment to pass on what has been printed.
    std::thread::sleep(Duration::from_millis(50));
    if is_initialized() && !is_finalized() {
        // SAFETY: MPI runs.
        unsafe { ffi::MPI_Abort(ffi::RSMPI_COMM_WORLD, 1) };
    }
    std::process::exit(1)
}
