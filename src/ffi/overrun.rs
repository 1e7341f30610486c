//! Ends the job when Open MPI may have written past a buffer.
//!
//! A message that is longer than its receive must not change memory outside the buffer (MPI 3.1, section 3.2.4). Open
//! MPI keeps to that only for the short messages that it sends eagerly. A long one it copies whole, and reports the
//! truncation afterwards. By then memory is corrupt, so returning an error would let safe code run on over it.

use std::ffi::c_int;
use std::fmt;
use std::io::{Cursor, Write};

use mpi::ffi;

use super::environment::print_and_abort;
use super::{Outcome, ampi_reset_crash_signals, error_class, is_open_mpi};

/// Open MPI's smallest default eager limit is 1 KiB, headers included.
const ALWAYS_EAGER_BYTES: usize = 960;

/// Call it after a receive that failed.
#[cold]
pub(super) fn check_receive(outcome: &Outcome) {
    match outcome.envelope {
        Some(_) if outcome.bytes <= ALWAYS_EAGER_BYTES => {}
        Some((source, tag)) => abort_if_truncated(
            outcome.code,
            format_args!(
                "the message of {} bytes from rank {source} with tag {tag} is too long for its receive (or is the \
                 content of another skeleton)",
                outcome.bytes
            ),
        ),
        None => abort_if_truncated(outcome.code, format_args!("a message is too long for its receive")),
    }
}

/// Call it after a collective that failed. No status tells how long its messages were, so any truncation counts.
#[cold]
pub(super) fn check_collective(code: c_int) {
    abort_if_truncated(
        code,
        format_args!(
            "another rank's data in a collective is too long for this rank's buffer (AMPI_CHECKS=true compares the \
             ranks' blocking calls first)"
        ),
    );
}

fn abort_if_truncated(code: c_int, cause: fmt::Arguments<'_>) {
    // `MPI_ERR_IN_STATUS` stands for an error that Open MPI keeps in a status of its own, so it may be a truncation.
    let may_be_truncated = matches!(error_class(code) as _, ffi::MPI_ERR_TRUNCATE | ffi::MPI_ERR_IN_STATUS);
    if may_be_truncated && is_open_mpi() {
        // The heap may be corrupt. So the report is made on the stack, and a crash must not enter Open MPI's signal
        // handler, which can deadlock in `malloc`.
        ampi_reset_crash_signals();
        let mut line = Cursor::new([0; 512]);
        let _ = writeln!(line, "error: {cause}. Open MPI may have written past the buffer, so the job ends.");
        print_and_abort(&line.get_ref()[..line.position() as usize]);
    }
}
