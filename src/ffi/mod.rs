//! Every `unsafe` call into MPI, behind a safe interface that knows nothing of derivatives.
//!
//! Three rules make it sound:
//!
//! 1. No handle is `Send`, so only the thread that started ampi calls MPI.
//! 2. Each call goes through [`code_of`], which refuses it once ampi has stopped.
//! 3. A buffer reaches MPI only inside a [`Call`], which borrows it. A blocking call is done when the borrow ends. For
//!    a nonblocking one, an owner such as [`PendingCall`] keeps the buffer out of reach until MPI has completed the
//!    call.
//!
//! Where a library breaks the standard and writes past a buffer, [`overrun`] ends the job.

#![allow(unsafe_code)]

mod abort;
mod arguments;
mod call;
mod collective;
mod communicator;
mod counts;
mod datatype;
mod environment;
mod errors;
mod handle;
mod info;
mod outcome;
mod overrun;
mod pending;
mod pieces;
mod rsmpi_ops;
mod sections;
mod unawaited;
mod window;

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::{AtomicU32, Ordering};

use mpi::ffi;

pub(crate) use abort::{abort, end_the_job};
pub(crate) use arguments::{Mode, Peer, RawRoot, Routine};
pub(crate) use call::{Call, Matched};
pub(crate) use collective::CollectiveCall;
pub(crate) use communicator::Comm;
pub(crate) use counts::Counts;
pub(crate) use datatype::{Combine, Native, RawOp, Unit, bytes_of, bytes_of_mut};
pub(crate) use environment::{Attachment, finalize, initialize};
pub(crate) use handle::{Handle, Until, complete_many};
pub(crate) use outcome::Outcome;
pub(crate) use pending::PendingCall;
pub(crate) use pieces::Pieces;
pub(crate) use rsmpi_ops::{begin_period, op_for_rsmpi};
pub(crate) use sections::Sections;
pub(crate) use unawaited::{OwnedSend, Unawaited};
pub(crate) use window::{RawLock, RawWindow};

use crate::error::{Error, Result, error};

unsafe extern "C" {
    safe fn ampi_in_place() -> *mut c_void;
    safe fn ampi_byte() -> ffi::MPI_Datatype;
    safe fn ampi_double_int() -> ffi::MPI_Datatype;
    safe fn ampi_minloc() -> ffi::MPI_Op;
    safe fn ampi_maxloc() -> ffi::MPI_Op;
    safe fn ampi_is_open_mpi() -> c_int;
    safe fn ampi_reset_crash_signals();
    fn ampi_create_error_handler(handle: extern "C" fn(c_int), handler: *mut ffi::MPI_Errhandler) -> c_int;
}

/// Which [`Attachment`] is current, counted from 1, or 0 if there is none. A handle from an earlier one is refused.
static GENERATION: AtomicU32 = AtomicU32::new(0);

thread_local! {
    /// `Some` while ampi is inside an MPI call. It then holds the code that MPI gave to our error handler, or else 0.
    static HANDLED_CODE: Cell<Option<c_int>> = const { Cell::new(None) };
}

#[cold]
fn stopped() -> Error {
    error!(Stopped, "ampi has stopped: a communicator, request or recording works only inside `run` or `attach`")
}

/// Makes an MPI call and returns its error code, unless ampi has stopped.
#[inline]
fn code_of(call: impl FnOnce() -> c_int) -> Result<c_int> {
    if GENERATION.load(Ordering::Relaxed) == 0 {
        return Err(stopped());
    }
    HANDLED_CODE.set(Some(0));
    let (returned, handled) = (call(), HANDLED_CODE.take());
    // MPICH 5 returns success once an error handler has seen the error.
    Ok(if returned == 0 { handled.unwrap_or(0) } else { returned })
}

pub(crate) fn is_open_mpi() -> bool {
    ampi_is_open_mpi() != 0
}

fn error_class(code: c_int) -> c_int {
    let mut class = 0;
    // SAFETY: the code is one that MPI returned.
    unsafe { ffi::MPI_Error_class(code, &mut class) };
    class
}

#[cold]
fn mpi_error(code: c_int) -> Error {
    error!(Mpi, "{}", error_text(code))
}

fn error_text(code: c_int) -> String {
    let mut text = [0_u8; ffi::MPI_MAX_ERROR_STRING as usize + 1];
    // SAFETY: the buffer has the size that MPI asks for.
    unsafe { ffi::MPI_Error_string(code, text.as_mut_ptr().cast::<c_char>(), &mut 0) };
    c_text(&text)
}

fn c_text(bytes: &[u8]) -> String {
    CStr::from_bytes_until_nul(bytes).unwrap_or_default().to_string_lossy().into_owned()
}

/// A count as MPI takes it.
#[inline]
fn c_count(count: usize) -> Result<c_int> {
    c_int::try_from(count).map_err(|_| error!(TooLarge, "{count} is more than the {} that MPI can count", c_int::MAX))
}
