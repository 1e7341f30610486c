//! The all-reduce. Its transpose is an all-reduce by sum, followed by the op's rule.

use ampi_tape::{DataMut, Element};

use super::InPlace;
use super::plan::{Arguments, Placement, Plan, Spec, Transpose};
use super::timing::timings;
use crate::adjoint::Schedule;
use crate::communicator::Communicator;
use crate::error::Result;
use crate::ffi::Routine;
use crate::op::Op;

timings! {
    /// Combines all ranks' `send`, element by element, into every rank's `receive`.
    all_reduce_into("MPI_Allreduce"), immediate_all_reduce("MPI_Iallreduce"), persistent_all_reduce("MPI_Allreduce_init")
    (op: impl Op<E>) => spec(op)
}

impl Communicator {
    /// The combination of all ranks' `data`, element by element.
    ///
    /// ```
    /// use ampi::{Max, Sum};
    /// # ampi::testing::on_ranks(3, |world| {
    /// assert_eq!(world.all_reduce(world.rank(), Max)?, 2);
    /// assert_eq!(world.all_reduce([1.0, 0.5], Sum)?, [3.0, 1.5]);
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn all_reduce<D: DataMut>(&self, mut data: D, op: impl Op<D::Item>) -> Result<D> {
        self.run_collective("all_reduce", spec(op), InPlace, &mut data).map(|()| data)
    }
}

fn spec<E: Element>(op: impl Op<E>) -> Spec {
    Spec::new("all_reduce", plan).op(op)
}

fn plan(arguments: &Arguments<'_>, plan: &mut Plan) -> Result<()> {
    plan.routine = Routine::AllReduce(arguments.op()?);
    plan.transpose = Transpose::Schedule(Schedule::AllReduce);
    if arguments.context.is_intercommunicator() {
        // `MPI_IN_PLACE` is for intracommunicators only (MPI 3.1, section 5.9.6), so the operand is copied.
        plan.placement = Placement::Separate;
    }
    arguments.element_by_element(plan)
}
