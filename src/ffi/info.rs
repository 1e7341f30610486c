//! MPI's own hints on a communicator.

use std::ffi::{CString, c_char};

use mpi::ffi;

use super::{Comm, checked, output};
use crate::error::{Result, error};

impl Comm {
    /// Passes one hint to MPI. It is collective.
    pub fn set_info(&self, key: &str, value: &str) -> Result<()> {
        let text = |text: &str| CString::new(text).map_err(|_| error!(InvalidArgument, "a hint holds a NUL"));
        let (raw, key, value) = (self.raw()?, text(key)?, text(value)?);
        // SAFETY: the handles are live, and the strings end in NUL.
        unsafe {
            let mut info = output(|info| ffi::MPI_Info_create(info))?;
            let set = checked(|| ffi::MPI_Info_set(info, key.as_ptr().cast::<c_char>(), value.as_ptr()))
                .and_then(|()| checked(|| ffi::MPI_Comm_set_info(raw, info)));
            checked(|| ffi::MPI_Info_free(&mut info)).and(set)
        }
    }
}
