//! ampi's life in a C program, from `MPI_Init` to `MPI_Finalize`, and the recordings that are open meanwhile.
//!
//! All of it belongs to the thread that started MPI.

use std::cell::{Cell, RefCell};
use std::ffi::c_int;
use std::mem::ManuallyDrop;
use std::rc::Rc;
use std::sync::Mutex;

use ampi::hook::Attached;
use ampi::mpi::environment::{is_finalized, is_initialized};
use ampi::mpi::ffi::{self, MPI_Comm};
use ampi::mpi::topology::SimpleCommunicator;
use ampi::mpi::traits::FromRaw;
use ampi::{Communicator, Position, Recording};

use crate::error::{Error, Result, ensure, error};
use crate::{preaccumulation, stopping, threads};

/// C's `ampi_recording*`. It holds the tape's number, which is never used again, so a closed recording is told apart.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Handle(pub u64);

const _: () = assert!(size_of::<Handle>() == size_of::<*const ()>(), "libampi needs 64-bit pointers");

/// A recording that the program has opened.
pub struct Open {
    pub handle: Handle,
    /// The positions that the program knows by their numbers, in ascending order.
    pub positions: RefCell<Vec<(u64, Position)>>,
    /// Whether a call on it is running, which may call the program back.
    pub is_busy: Cell<bool>,
    /// How many preaccumulations were open at its start.
    preaccumulations: usize,
    pub recording: Recording,
    /// It counts as open until the recording has ended.
    _counted: threads::Counted,
}

struct Job {
    /// The innermost is last.
    open: Vec<Rc<Open>>,

    /// ampi's own communicator for each group of ranks that the program has named. The world is first.
    communicators: Vec<Communicator>,
    attached: Attached,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Unstarted,
    Running,
    Stopped,
}

static PHASE: Mutex<Phase> = Mutex::new(Phase::Unstarted);

thread_local! {
    /// It has no destructor, since a global's destructor may still close a recording or finalize MPI.
    static JOB: ManuallyDrop<RefCell<Option<Job>>> = const { ManuallyDrop::new(RefCell::new(None)) };
}

fn phase() -> std::sync::MutexGuard<'static, Phase> {
    PHASE.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Calls MPI, and makes an error of its code.
fn checked(call: impl FnOnce() -> c_int) -> Result<()> {
    let code = call();
    ensure!(code == 0, Mpi, "MPI failed with the code {code}");
    Ok(())
}

/// Starts ampi on this thread, once MPI runs. It is collective over the world.
pub fn start() -> Result<()> {
    if *phase() != Phase::Unstarted {
        return Ok(());
    }
    ampi_tape::hook::statements::outlast_thread_locals();
    // SAFETY: MPI runs, and each handler is valid from when it is got until it is freed.
    let attached = unsafe {
        // ampi replaces these two handlers, but the program must find its own.
        let handlers = [ffi::RSMPI_COMM_WORLD, ffi::RSMPI_COMM_SELF].map(|comm| {
            let mut handler = ffi::RSMPI_ERRORS_ARE_FATAL;
            ffi::PMPI_Comm_get_errhandler(comm, &mut handler);
            (comm, handler)
        });
        let attached = copy_of(ffi::RSMPI_COMM_WORLD).and_then(Attached::new);
        for (comm, mut handler) in handlers {
            ffi::PMPI_Comm_set_errhandler(comm, handler);
            ffi::PMPI_Errhandler_free(&mut handler);
        }
        attached?
    };
    let communicators = vec![attached.world().clone()];
    JOB.with(|job| job.replace(Some(Job { open: Vec::new(), communicators, attached })));
    *phase() = Phase::Running;
    Ok(())
}

/// Closes the open recordings and stops ampi, before MPI is finalized. It is collective over the world.
pub fn stop() -> Result<()> {
    *phase() = Phase::Stopped;
    let Some(Job { mut open, communicators, attached }) = JOB.with(|job| job.take()) else { return Ok(()) };
    while let Some(innermost) = open.pop() {
        end(innermost)?;
    }
    drop(communicators);
    attached.stop()
}

/// A communicator of the same ranks, without the attributes that a duplicate would copy. Its errors are returned.
///
/// # Safety
/// `comm` is a live intracommunicator.
unsafe fn copy_of(comm: MPI_Comm) -> Result<SimpleCommunicator> {
    // SAFETY: passed on to the caller. The copy is ours alone.
    unsafe {
        let mut copy = ffi::RSMPI_COMM_NULL;
        checked(|| ffi::PMPI_Comm_split(comm, 0, 0, &mut copy))?;
        checked(|| ffi::PMPI_Comm_set_errhandler(copy, ffi::RSMPI_ERRORS_RETURN))?;
        Ok(SimpleCommunicator::from_raw(copy))
    }
}

/// Lends the job. `action` must not run the program's code.
#[inline]
fn with_job<T>(action: impl FnOnce(&mut Job) -> T) -> Result<T> {
    JOB.with(|job| job.borrow_mut().as_mut().map(action)).ok_or_else(why_there_is_no_job)
}

#[cold]
fn why_there_is_no_job() -> Error {
    match *phase() {
        Phase::Running if !is_finalized() => error!(InvalidState, "{}", threads::WRONG_THREAD),
        Phase::Unstarted if !is_initialized() => error!(InvalidState, "MPI is not running: call `MPI_Init` first"),
        Phase::Unstarted if !is_finalized() => error!(
            InvalidState,
            "ampi has not started, since the program's `MPI_Init` was not ampi's: link libampi before the MPI library"
        ),
        _ => error!(Stopped, "MPI has been finalized, which ends all recordings"),
    }
}

/// ampi's own communicator for the ranks of `comm`. It is collective over them.
///
/// # Safety
/// `comm` is a live communicator or the null one.
pub unsafe fn communicator(comm: MPI_Comm) -> Result<Communicator> {
    if !is_initialized() || is_finalized() {
        return Err(why_there_is_no_job());
    }
    // SAFETY: MPI runs, and the rest is the caller's promise.
    unsafe {
        ensure!(comm != ffi::RSMPI_COMM_NULL, InvalidArgument, "the communicator is `MPI_COMM_NULL`");
        if comm == ffi::RSMPI_COMM_WORLD {
            // A Fortran program, or one that links MPI first, has started MPI without ampi.
            start()?;
        }
        let known = with_job(|job| job.communicators.clone())?;
        let (mut is_inter, mut likeness) = (0, 0);
        checked(|| ffi::PMPI_Comm_test_inter(comm, &mut is_inter))?;
        ensure!(is_inter == 0, InvalidArgument, "this call is not for an intercommunicator: merge it first");
        for own in &known {
            let raw = own.as_raw()?;
            checked(|| ffi::PMPI_Comm_compare(comm, raw, &mut likeness))?;
            if likeness == ffi::RSMPI_CONGRUENT {
                return Ok(own.clone());
            }
        }
        let own = known[0].import_rsmpi(copy_of(comm)?)?;
        with_job(|job| job.communicators.push(own.clone())).map(|()| own)
    }
}

/// Takes over a recording that has just started.
pub fn add(recording: Recording) -> Result<Handle> {
    let handle = Handle(ampi_tape::hook::id(ampi::hook::tape(&recording)).number());
    let (positions, is_busy) = Default::default();
    let (preaccumulations, _counted) = (preaccumulation::depth(), threads::Counted::new());
    let open = Rc::new(Open { handle, positions, is_busy, preaccumulations, recording, _counted });
    with_job(|job| job.open.push(open)).map(|()| handle)
}

/// The recording of `handle`, which must be open and idle.
#[inline]
pub fn find(handle: Handle) -> Result<Rc<Open>> {
    ensure!(handle.0 != 0, InvalidArgument, "the recording is null");
    let open = with_job(|job| job.open.iter().rfind(|open| open.handle == handle).cloned())?;
    let open = open.ok_or_else(|| error!(InvalidState, "the recording has been closed"))?;
    ensure!(!open.is_busy.get(), InvalidState, "a recording cannot be used from inside its own sweep");
    Ok(open)
}

/// Ends the recording of `handle`.
pub fn close(handle: Handle) -> Result<()> {
    let open = find(handle)?;
    with_job(|job| job.open.retain(|other| other.handle != handle))?;
    end(open)
}

fn end(open: Rc<Open>) -> Result<()> {
    preaccumulation::abandon_after(open.preaccumulations);
    threads::alone(|| {
        stopping::lift(ampi_tape::hook::id(ampi::hook::tape(&open.recording)));
        drop(open);
        Ok(())
    })
}
