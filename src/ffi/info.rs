//! MPI's own hints on a communicator.

use std::ffi::{CString, c_char};

use mpi::ffi;

use super::communicator::with_info;
use super::errors::checked;
use super::{Comm, is_open_mpi};
use crate::error::{Result, error};

impl Comm {
    /// Passes one hint to MPI. It is collective.
    pub fn set_info(&self, key: &str, value: &str) -> Result<()> {
        // Open MPI 4 stops numbering a communicator's messages at once, so ranks that set this at different moments
        // deadlock. It only permits an optimisation, and is safe to leave out.
        if key == "mpi_assert_allow_overtaking" && is_open_mpi() {
            return Ok(());
        }
        let text = |text: &str| CString::new(text).map_err(|_| error!(InvalidArgument, "a hint holds a NUL"));
        let (raw, key, value) = (self.raw()?, text(key)?, text(value)?);
        // SAFETY: the handles are live, and the strings end in NUL.
        with_info(|info| unsafe {
            checked(|| ffi::MPI_Info_set(info, key.as_ptr().cast::<c_char>(), value.as_ptr()))?;
            checked(|| ffi::MPI_Comm_set_info(raw, info))
        })
    }
}
