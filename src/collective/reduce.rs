//! The reduction to a root. Its transpose is a broadcast, followed by the op's rule.

use ampi_tape::{DataMut, Element};

use super::plan::{Arguments, Placement, Plan, Spec, Transpose};
use super::timing::timings;
use super::{InPlace, Root};
use crate::adjoint::Schedule;
use crate::communicator::Communicator;
use crate::error::Result;
use crate::ffi::{Routine, is_open_mpi};
use crate::op::Op;

timings! {
    /// Combines all ranks' `send`, element by element, into the root's `receive`. Other ranks' `receive` is ignored.
    reduce_into("MPI_Reduce"), immediate_reduce("MPI_Ireduce"), persistent_reduce("MPI_Reduce_init")
    (op: impl Op<E>, root: impl Into<Root>) => spec(op, root.into())
}

impl Communicator {
    /// The combination of all ranks' `data`, element by element, on the root.
    #[track_caller]
    pub fn reduce<D: DataMut>(&self, mut data: D, op: impl Op<D::Item>, root: impl Into<Root>) -> Result<Option<D>> {
        let root = root.into();
        self.run_collective("reduce", spec(op, root), InPlace, &mut data)?;
        Ok(root.is_here(&self.context).then_some(data))
    }
}

fn spec<E: Element>(op: impl Op<E>, root: Root) -> Spec {
    Spec::new("reduce", plan).op(op).root(root)
}

fn plan(arguments: &Arguments<'_>, plan: &mut Plan) -> Result<()> {
    let (root, raw) = arguments.root()?;
    plan.routine = Routine::Reduce(arguments.op()?, raw);
    plan.transpose = Transpose::Schedule(Schedule::Broadcast(root.partner().unwrap_or(0)));
    match (root.partner(), root.is_here(arguments.context)) {
        (Some(_), true) => arguments.element_by_element(plan)?,
        (Some(_), false) => plan.sent.push(arguments.send.whole()),
        (None, true) => plan.received.push(arguments.receive.whole()),
        (None, false) => {}
    }
    plan.place_one_way();
    if plan.placement == Placement::InPlace && root.partner() != Some(0) && !is_open_mpi() {
        // MPICH 4.0 and 4.1 crash in place at a root other than 0, from 2 KiB on. So the operand is copied.
        plan.placement = Placement::Separate;
    }
    Ok(())
}
