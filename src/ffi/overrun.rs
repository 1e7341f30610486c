//! Ends the job when Open MPI may have written past a buffer.
//!
//! A message that is longer than its receive must not change memory outside the buffer (MPI 3.1, section 3.2.4). Open
//! MPI keeps to that only for the short messages that it sends eagerly. A long one it copies whole, and reports the
//! truncation afterwards. By then memory is corrupt, so returning an error would let safe code run on over it.

use std::ffi::c_int;
use std::fmt;
use std::io::{Cursor, Write};

use mpi::ffi;

use super::abort::print_and_abort;
use super::{ampi_reset_crash_signals, error_class, is_open_mpi};

/// Open MPI's smallest default eager limit is 1 KiB, headers included.
const ALWAYS_EAGER_BYTES: usize = 960;

/// Call it after a receive that failed.
#[cold]
pub(super) fn check_receive(code: c_int, envelope: Option<(usize, i32)>, bytes: usize) {
    match envelope {
        _ if !may_be_truncation(code) => {}
        Some(_) if bytes <= ALWAYS_EAGER_BYTES => {}
        Some((source, tag)) => abort_on_open_mpi(format_args!(
            "the message of {bytes} bytes from rank {source} with tag {tag} is too long for its receive (or is the content \
             of another skeleton)"
        )),
        None => abort_on_open_mpi(format_args!("a message is too long for its receive")),
    }
}

/// Call it after a collective that failed.
///
/// No status tells how long its messages were, and a nonblocking one may report a truncation as an unknown error. So
/// every error counts, except those for bad arguments, which are found before anything is received.
#[cold]
pub(super) fn check_collective(code: c_int) {
    use ffi::{MPI_ERR_ARG, MPI_ERR_BUFFER, MPI_ERR_COMM, MPI_ERR_COUNT, MPI_ERR_OP, MPI_ERR_ROOT, MPI_ERR_TYPE};
    let bad_arguments =
        [MPI_ERR_ARG, MPI_ERR_BUFFER, MPI_ERR_COMM, MPI_ERR_COUNT, MPI_ERR_OP, MPI_ERR_ROOT, MPI_ERR_TYPE];
    if !bad_arguments.contains(&(error_class(code) as _)) {
        abort_on_open_mpi(format_args!(
            "a collective has failed, most likely because another rank's data is too long for this rank's buffer \
             (AMPI_CHECKS=true compares the ranks' blocking calls first)"
        ));
    }
}

/// Call it after any other call that failed. It may be a collective of ampi's own that met a longer one of the user's.
#[cold]
pub(super) fn check_other(code: c_int) {
    if may_be_truncation(code) {
        check_collective(code);
    }
}

/// `MPI_ERR_IN_STATUS` stands for an error that Open MPI keeps in a status of its own, so it may be one too.
fn may_be_truncation(code: c_int) -> bool {
    matches!(error_class(code) as _, ffi::MPI_ERR_TRUNCATE | ffi::MPI_ERR_IN_STATUS)
}

fn abort_on_open_mpi(cause: fmt::Arguments<'_>) {
    if is_open_mpi() {
        // The heap may be corrupt. So the report is made on the stack, and a crash must not enter Open MPI's signal
        // handler, which can deadlock in `malloc`.
        ampi_reset_crash_signals();
        let mut line = Cursor::new([0; 512]);
        let _ = writeln!(line, "error: {cause}. Open MPI may have written past the buffer, so the job ends.");
        print_and_abort(&line.get_ref()[..line.position() as usize]);
    }
}
