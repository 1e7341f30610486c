//! The barrier. It moves no values, so it has no adjoint and is not recorded.

use super::plan::{Arguments, Plan, Spec};
use super::{Buffers, Collective};
use crate::communicator::Communicator;
use crate::error::Result;
use crate::ffi::Routine;
use crate::request::{self, Request};

impl Communicator {
    /// Returns once all ranks have called it.
    #[doc(alias = "MPI_Barrier")]
    #[track_caller]
    pub fn barrier(&self) -> Result<()> {
        request::run_blocking(&self.caller("barrier"), operation(), ()).map(drop)
    }

    /// Starts a [`barrier`](Self::barrier).
    #[doc(alias = "MPI_Ibarrier")]
    #[track_caller]
    pub fn immediate_barrier(&self) -> Result<Request<()>> {
        request::immediate(self.caller("immediate_barrier"), operation(), ())
    }

    /// Sets up, collectively, a [`barrier`](Self::barrier) for many starts.
    #[doc(alias = "MPI_Barrier_init")]
    #[track_caller]
    pub fn persistent_barrier(&self) -> Result<Request<()>> {
        request::persistent(self.caller("persistent_barrier"), operation(), ())
    }
}

fn operation() -> Collective<(), [u8], [u8]> {
    Collective::new(Spec::new("barrier", plan), |()| Buffers::in_place(&mut []))
}

fn plan(_: &Arguments<'_>, plan: &mut Plan) -> Result<()> {
    plan.routine = Routine::Barrier;
    Ok(())
}
