//! What we keep beside each window, from its making to its end.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use ampi::mpi::ffi::{self, MPI_Aint, MPI_Comm, MPI_Info, MPI_Win};

use super::locked::Locks;
use super::queued::{Batch, Exposure, Memory, Sending};
use crate::mpi::constants::{IN_PLACE, INT, key};
use crate::mpi::intercept::{expects_active_data, for_each_count, intercept};
use crate::mpi::refusal::{Handler, Outcome, checked, lock, output};

/// This rank's epochs as an origin.
#[derive(Default)]
pub struct Access {
    pub locks: Locks,
    /// The targets between a start and its complete.
    pub started: Option<Vec<c_int>>,
    pub is_after_fence: bool,
    pub batches: BTreeMap<c_int, Batch>,
    pub sending: Vec<Sending>,
}

pub struct Window {
    /// The window's ranks, for our own messages.
    pub comm: MPI_Comm,
    /// A window that is only locked, to make accumulates atomic.
    pub hidden: MPI_Win,
    pub memory: Memory,
    pub access: Mutex<Access>,
    pub exposure: Mutex<Exposure>,
    /// A process cannot lock a target twice, so its threads take turns.
    pub turn: Mutex<()>,
}

// SAFETY: it holds handles and addresses, which MPI lets any thread use, and all that changes is behind a lock.
unsafe impl Send for Window {}
// SAFETY: as above.
unsafe impl Sync for Window {}

static WINDOWS: Mutex<BTreeMap<usize, Arc<Window>>> = Mutex::new(BTreeMap::new());
static COUNT: AtomicUsize = AtomicUsize::new(0);

#[inline]
pub fn is_any_known() -> bool {
    COUNT.load(Relaxed) != 0
}

pub fn find(window: MPI_Win) -> Option<Arc<Window>> {
    lock(&WINDOWS).get(&key!(window)).cloned()
}

/// Whether `holds` is true on any rank.
pub unsafe fn on_any_rank(holds: bool, comm: MPI_Comm) -> Outcome<bool> {
    let mut any = c_int::from(holds);
    // SAFETY: the buffer is one integer.
    checked(unsafe { ffi::PMPI_Allreduce(IN_PLACE, (&raw mut any).cast(), 1, INT, ffi::RSMPI_MAX, comm) })
        .map(|()| any != 0)
}

thread_local! {
    static IS_MAKING_HIDDEN: Cell<bool> = const { Cell::new(false) };
}

/// Follows the window that a call with this `code` has made. Nothing says what a window will hold, so it is followed
/// if any of its ranks may have active data.
unsafe fn follow(code: c_int, window: *mut MPI_Win, comm: MPI_Comm, memory: impl FnOnce() -> Memory) -> c_int {
    // SAFETY: the window has been made on this communicator, by all of its ranks.
    unsafe {
        Handler::Comm(comm).guard("MPI_Win_create", || {
            checked(code)?;
            if IS_MAKING_HIDDEN.get() || !on_any_rank(expects_active_data(), comm)? {
                return Ok(());
            }
            // A duplicate would copy the program's attributes.
            let comm = output(|copy| ffi::PMPI_Comm_split(comm, 0, 0, copy))?;
            let mut base: *mut c_void = null_mut();
            IS_MAKING_HIDDEN.set(true);
            // MPICH 4 misplaces a window whose size is no multiple of 16.
            let hidden =
                output(|new| ffi::PMPI_Win_allocate(16, 1, ffi::RSMPI_INFO_NULL, comm, (&raw mut base).cast(), new));
            IS_MAKING_HIDDEN.set(false);
            let (access, exposure, turn) = Default::default();
            let ours = Window { comm, hidden: hidden?, memory: memory(), access, exposure, turn };
            lock(&WINDOWS).insert(key!(*window), Arc::new(ours));
            COUNT.fetch_add(1, Relaxed);
            Ok(())
        })
    }
}

unsafe fn free(window: *mut MPI_Win, call: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: the window is the program's, and the other handles are ours.
    unsafe {
        // Once MPI has freed the handle, it may be another thread's.
        let Some((key, ours)) = window.as_ref().and_then(|window| lock(&WINDOWS).remove_entry(&key!(window))) else {
            return call();
        };
        let code = call();
        if code != 0 {
            lock(&WINDOWS).insert(key, ours);
            return code;
        }
        COUNT.fetch_sub(1, Relaxed);
        while lock(&ours.access).sending.iter_mut().any(Sending::is_pending) {}
        ffi::PMPI_Win_free(&mut { ours.hidden }).max(ffi::PMPI_Comm_free(&mut { ours.comm }))
    }
}

macro_rules! constructors {
    ($suffix:literal, $count:ty, $unit:ty) => {
        intercept! {
            concat!("MPI_Win_create", $suffix),
            (base: *mut c_void, bytes: MPI_Aint, unit: $unit, info: MPI_Info, comm: MPI_Comm, window: *mut MPI_Win),
            if true,
            |next| follow(next(base, bytes, unit, info, comm, window), window, comm, || Memory {
                base,
                bytes: bytes as _,
                unit: unit as _,
            })
        }
        constructors!(@allocating concat!("MPI_Win_allocate", $suffix), $unit);
        constructors!(@allocating concat!("MPI_Win_allocate_shared", $suffix), $unit);
    };
    (@allocating $name:expr, $unit:ty) => {
        intercept! {
            $name,
            (bytes: MPI_Aint, unit: $unit, info: MPI_Info, comm: MPI_Comm, base: *mut *mut c_void, window: *mut MPI_Win),
            if true,
            |next| follow(next(bytes, unit, info, comm, base, window), window, comm, || Memory {
                base: *base,
                bytes: bytes as _,
                unit: unit as _,
            })
        }
    };
}

for_each_count!(constructors);

intercept! {
    "MPI_Win_create_dynamic", (info: MPI_Info, comm: MPI_Comm, window: *mut MPI_Win), if true,
    |next| follow(next(info, comm, window), window, comm, || Memory { base: null_mut(), bytes: isize::MAX, unit: 1 })
}

intercept!("MPI_Win_free", (window: *mut MPI_Win), if is_any_known(), |next| free(window, || next(window)));
