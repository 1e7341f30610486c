//! Starting MPI, attaching to it, and finalizing it.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU32, Ordering};

use mpi::environment::{Threading, is_finalized, is_initialized, threading_support};
use mpi::ffi;

use super::GENERATION;
use super::errors::{checked, output, return_errors};
use crate::error::{Result, ensure};

/// Starts MPI unless it runs already, and says whether it did.
pub(crate) fn initialize() -> Result<bool> {
    static STARTING: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _one_thread_at_a_time = STARTING.lock();
    ensure!(!is_finalized(), Stopped, "MPI has been finalized, and cannot be started twice in one process");
    let starts = !is_initialized();
    if starts {
        // SAFETY: MPI has not been started, and accepts null for the program's arguments.
        unsafe { ffi::MPI_Init_thread(null_mut(), null_mut(), ffi::RSMPI_THREAD_FUNNELED, &mut 0) };
    }
    Ok(starts)
}

/// Ends the MPI that [`initialize`] started.
pub(crate) fn finalize() {
    if !is_finalized() {
        // SAFETY: MPI runs, and this thread started it.
        unsafe { ffi::MPI_Finalize() };
    }
}

/// The time during which ampi uses a running MPI. There is at most one, and handles work only while it lasts.
pub(crate) struct Attachment {
    finalize_key: c_int,
}

impl Attachment {
    pub fn new() -> Result<Self> {
        static ATTACHMENTS: AtomicU32 = AtomicU32::new(0);
        ensure!(is_initialized() && !is_finalized(), InvalidState, "MPI is not running");
        let mut is_main_thread = 0;
        // SAFETY: MPI runs, and any thread may ask this.
        unsafe { ffi::MPI_Is_thread_main(&mut is_main_thread) };
        ensure!(
            is_main_thread != 0 || threading_support() >= Threading::Serialized,
            InvalidState,
            "MPI was started on another thread, and allows calls from that thread only"
        );
        let generation = ATTACHMENTS.fetch_add(1, Ordering::Relaxed) + 1;
        let is_first = GENERATION.compare_exchange(0, generation, Ordering::AcqRel, Ordering::Acquire).is_ok();
        ensure!(is_first, InvalidState, "ampi is running already");

        // SAFETY: MPI runs, and the callback has the signature that it asks for.
        let finalize_key = unsafe {
            // MPI raises an error that belongs to no communicator on one of these two.
            return_errors(ffi::RSMPI_COMM_WORLD)?;
            return_errors(ffi::RSMPI_COMM_SELF)?;
            // The program may finalize MPI itself. That first deletes the attributes of `MPI_COMM_SELF`, so an
            // attribute's callback tells us in time (MPI 3.1, section 8.7.1).
            let key =
                output(|key| ffi::MPI_Comm_create_keyval(Some(copy_nothing), Some(on_finalize), key, null_mut()))?;
            checked(|| ffi::MPI_Comm_set_attr(ffi::RSMPI_COMM_SELF, key, null_mut()))?;
            key
        };
        Ok(Self { finalize_key })
    }

    /// The largest tag.
    pub fn tag_bound(&self) -> Result<i32> {
        let mut bound: *const c_int = std::ptr::null();
        // SAFETY: the standard has every library set this attribute, to a pointer to an integer.
        unsafe {
            let key = ffi::MPI_TAG_UB as c_int;
            output::<c_int>(|found| {
                ffi::MPI_Comm_get_attr(ffi::RSMPI_COMM_WORLD, key, (&raw mut bound).cast(), found)
            })?;
            Ok(*bound)
        }
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        super::pieces::release_types();
        super::datatype::release_ops();
        // SAFETY: the key is ours, and `checked` skips the call if MPI has been finalized.
        let _ = checked(|| unsafe {
            ffi::MPI_Comm_delete_attr(ffi::RSMPI_COMM_SELF, self.finalize_key);
            ffi::MPI_Comm_free_keyval(&mut self.finalize_key)
        });
    }
}

/// `MPI_COMM_NULL_COPY_FN`, which is a macro.
unsafe extern "C" fn copy_nothing(
    _: ffi::MPI_Comm,
    _: c_int,
    _: *mut c_void,
    _: *mut c_void,
    _: *mut c_void,
    is_copied: *mut c_int,
) -> c_int {
    // SAFETY: MPI passes room for the answer.
    unsafe { *is_copied = 0 };
    0
}

extern "C" fn on_finalize(_: ffi::MPI_Comm, _: c_int, _: *mut c_void, _: *mut c_void) -> c_int {
    GENERATION.store(0, Ordering::Release);
    0
}
