//! How a call ended, as its status and its error code tell.

use std::ffi::c_int;
use std::mem::MaybeUninit;

use mpi::ffi;

use super::{ampi_byte, error_class, mpi_error, overrun};
use crate::error::{Error, Result};

/// What completing a call involves.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// It receives from a real rank, so its status has to be read.
    Receive,
    /// The same, for a message that a probe has matched.
    MatchedReceive,
    Collective,
    /// It writes to no buffer: a send, or a receive from `MPI_PROC_NULL`, whose status wrongly names rank 0 in MPICH 4.
    Other,
}

/// How a call ended.
#[derive(Clone, Copy, Default)]
pub(crate) struct Outcome {
    /// The sender and the tag, if a message arrived.
    pub envelope: Option<(usize, i32)>,
    pub bytes: usize,
    pub is_cancelled: bool,
    pub(super) code: c_int,
}

impl Outcome {
    /// Reads the status of a receive.
    #[inline]
    pub(super) fn of_receive(status: &ffi::MPI_Status, code: c_int, may_be_cancelled: bool) -> Self {
        let (mut is_cancelled, mut bytes) = (0, 0);
        // SAFETY: MPI has filled in the status.
        unsafe {
            if may_be_cancelled {
                ffi::MPI_Test_cancelled(status, &mut is_cancelled);
            }
            let has_arrived = is_cancelled == 0 && status.MPI_SOURCE >= 0;
            if has_arrived {
                let mut few = 0;
                ffi::MPI_Get_count(status, ampi_byte(), &mut few);
                bytes = few.into();
                if few < 0 {
                    ffi::MPI_Get_elements_x(status, ampi_byte(), &mut bytes);
                }
            }
            let envelope = has_arrived.then_some((status.MPI_SOURCE as usize, status.MPI_TAG));
            let outcome = Self { envelope, bytes: bytes.max(0) as usize, is_cancelled: is_cancelled != 0, code };
            if code != 0 {
                overrun::check_receive(code, envelope, outcome.bytes);
            }
            outcome
        }
    }

    /// For a call whose status holds no source, tag or count.
    #[inline]
    pub(super) fn of_code(kind: Kind, code: c_int) -> Self {
        if code != 0 && kind == Kind::Collective {
            overrun::check_collective(code);
        }
        Self { code, ..Self::default() }
    }

    #[inline]
    pub fn has_failed(&self) -> bool {
        self.code != 0
    }

    pub fn is_truncated(&self) -> bool {
        self.code != 0 && error_class(self.code) == ffi::MPI_ERR_TRUNCATE as c_int
    }

    #[inline]
    pub fn check(&self) -> Result<(), Error> {
        if self.code == 0 { Ok(()) } else { Err(mpi_error(self.code)) }
    }
}

/// A status whose source is no rank, so that it reads as "nothing arrived" unless MPI fills it in.
#[inline]
pub(super) fn blank_status() -> ffi::MPI_Status {
    // SAFETY: a status is a C struct of integers.
    ffi::MPI_Status { MPI_SOURCE: -1, ..unsafe { MaybeUninit::zeroed().assume_init() } }
}
