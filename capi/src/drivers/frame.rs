//! What all collective drivers do first and last.

use std::ffi::c_int;

use ampi::mpi::ffi::MPI_Comm;
use ampi::{Communicator, LogicalOr, Real};

use super::callback::Span;
use crate::arguments::{Loan, array_mut, check_version, required};
use crate::error::{Result, guard};
use crate::mpi::check_no_open_reduction;
use crate::{job, threads};

/// C's `ampi_detail_ranks`: whom a driver runs on, and which header has called it.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Ranks {
    version: c_int,
    comm: MPI_Comm,
}

impl Ranks {
    /// The body of a C function that is collective over these ranks.
    ///
    /// # Safety
    /// The communicator is live or the null one.
    pub unsafe fn run(self, call: &str, driver: impl FnOnce(&Communicator) -> Result<()>) -> c_int {
        guard(call, || {
            check_version(self.version)?;
            // SAFETY: passed on to the caller.
            let world = unsafe { job::communicator(self.comm) }?;
            threads::alone(|| driver(&world))
        })
    }

    /// As [`run`](Self::run), for a driver that opens recordings of its own.
    ///
    /// # Safety
    /// As there.
    pub unsafe fn run_nested(self, call: &str, driver: impl FnOnce(&Communicator) -> Result<()>) -> c_int {
        // SAFETY: passed on to the caller.
        unsafe {
            self.run(call, |world| ampi::hook::agree(world, check_no_open_reduction()).and_then(|()| driver(world)))
        }
    }
}

/// Copies a driver's `results` to the caller.
///
/// # Safety
/// `target` has room for them.
pub unsafe fn deliver<T: Copy>(results: &[T], target: *mut T) -> Result<()> {
    // SAFETY: passed on to the caller.
    unsafe { array_mut(target, results.len(), "results") }.map(|target| target.copy_from_slice(results))
}

/// Lends a driver's `outputs` to the caller, who does not know their number.
pub fn lend(outputs: Vec<Real>, target: Option<&mut Span>) -> Result<()> {
    let (count, mut loan) = (outputs.len(), Loan::default());
    *required(target, "outputs")? = Span { start: loan.array(outputs), count };
    loan.keep();
    Ok(())
}

/// Whether any rank records. If none does, a driver runs on `f64`, and so also works in a step that a sweep replays.
pub fn any_records(world: &Communicator) -> Result<bool> {
    world.all_reduce(threads::own_tape().is_some_and(|tape| tape.is_recording), LogicalOr)
}
