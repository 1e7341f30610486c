//! The broadcast. Its transpose is a reduction by sum to the root.

use ampi_tape::DataMut;

use super::plan::{Arguments, Plan, Spec, Transpose};
use super::{Buffers, Collective, Root};
use crate::adjoint::Schedule;
use crate::communicator::Communicator;
use crate::context::Caller;
use crate::error::Result;
use crate::ffi::Routine;
use crate::request::{self, Request};

impl Communicator {
    /// Overwrites `data` on all ranks with the root's.
    ///
    /// ```
    /// # ampi::testing::on_ranks(3, |world| {
    /// let mut steps = if world.rank() == 1 { 50 } else { 0 };
    /// world.broadcast(&mut steps, 1)?;
    /// assert_eq!(steps, 50);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Bcast")]
    #[track_caller]
    pub fn broadcast<D: DataMut + ?Sized>(&self, data: &mut D, root: impl Into<Root>) -> Result<()> {
        self.caller("broadcast").broadcast(data, root.into())
    }

    /// Starts a [`broadcast`](Self::broadcast).
    #[doc(alias = "MPI_Ibcast")]
    #[track_caller]
    pub fn immediate_broadcast<B: DataMut + Send + 'static>(
        &self,
        data: B,
        root: impl Into<Root>,
    ) -> Result<Request<B>> {
        request::immediate(self.caller("immediate_broadcast"), operation::<B>(root.into()), data)
    }

    /// Sets up, collectively, a [`broadcast`](Self::broadcast) for many starts.
    #[doc(alias = "MPI_Bcast_init")]
    #[track_caller]
    pub fn persistent_broadcast<B: DataMut + Send + 'static>(
        &self,
        data: B,
        root: impl Into<Root>,
    ) -> Result<Request<B>> {
        request::persistent(self.caller("persistent_broadcast"), operation::<B>(root.into()), data)
    }
}

impl Caller {
    /// A blocking broadcast, as a part of this call.
    pub fn broadcast<D: DataMut + ?Sized>(&self, data: &mut D, root: Root) -> Result<()> {
        request::run_blocking(self, operation::<&mut D>(root), data).map(drop)
    }
}

fn operation<B: DataMut>(root: Root) -> Collective<B, B, B> {
    Collective::new(Spec::new("broadcast", plan).root(root), |data| Buffers::in_place(data))
}

fn plan(arguments: &Arguments<'_>, plan: &mut Plan) -> Result<()> {
    let (root, raw) = arguments.root()?;
    plan.routine = Routine::Broadcast(raw);
    plan.transpose = Transpose::Schedule(Schedule::Reduce(root.partner().unwrap_or(0)));
    if root.is_here(arguments.context) {
        plan.sent.push(arguments.send.whole());
    } else if root.partner().is_some() {
        plan.received.push(arguments.receive.whole());
    }
    Ok(())
}
