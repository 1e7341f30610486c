//! The scans. Their transposes run from the last rank to the first.

use ampi_tape::{DataMut, Element};

use super::InPlace;
use super::plan::{Arguments, Partner, Plan, Spec, Transpose};
use super::timing::timings;
use crate::adjoint::Schedule;
use crate::communicator::Communicator;
use crate::error::Result;
use crate::ffi::Routine;
use crate::op::Op;

timings! {
    /// Combines the `send` of the ranks up to and including this one, element by element, into `receive`.
    scan_into("MPI_Scan"), immediate_scan("MPI_Iscan"), persistent_scan("MPI_Scan_init")
    (op: impl Op<E>) => inclusive(op)
}

timings! {
    /// Combines the `send` of the ranks before this one, element by element, into `receive`. Rank 0's stays as it is.
    exclusive_scan_into("MPI_Exscan"), immediate_exclusive_scan("MPI_Iexscan"), persistent_exclusive_scan("MPI_Exscan_init")
    (op: impl Op<E>) => exclusive(op)
}

impl Communicator {
    /// The combination of the `data` of the ranks up to and including this one.
    #[track_caller]
    pub fn scan<D: DataMut>(&self, mut data: D, op: impl Op<D::Item>) -> Result<D> {
        self.run_collective("scan", inclusive(op), InPlace, &mut data).map(|()| data)
    }

    /// The combination of the `data` of the ranks before this one, of which rank 0 has none.
    ///
    /// ```
    /// # ampi::testing::on_ranks(3, |world| {
    /// let first_cell = world.exclusive_scan(10 + world.rank(), ampi::Sum)?.unwrap_or(0);
    /// assert_eq!(first_cell, [0, 10, 21][world.rank()]);
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn exclusive_scan<D: DataMut>(&self, mut data: D, op: impl Op<D::Item>) -> Result<Option<D>> {
        self.run_collective("exclusive_scan", exclusive(op), InPlace, &mut data)?;
        Ok((self.rank() > 0).then_some(data))
    }
}

fn inclusive<E: Element>(op: impl Op<E>) -> Spec {
    Spec::new("scan", |call, plan| plan_scan(call, plan, false)).op(op)
}

fn exclusive<E: Element>(op: impl Op<E>) -> Spec {
    Spec::new("exclusive_scan", |call, plan| plan_scan(call, plan, true)).op(op)
}

fn plan_scan(arguments: &Arguments<'_>, plan: &mut Plan, exclusive: bool) -> Result<()> {
    arguments.context.refuse_intercommunicator()?;
    plan.routine = if exclusive { Routine::ExclusiveScan(arguments.op()?) } else { Routine::Scan(arguments.op()?) };
    plan.transpose = Transpose::Schedule(Schedule::ReverseScan { exclusive });
    arguments.element_by_element(plan)?;
    if exclusive && arguments.context.membership.rank == 0 {
        // MPI leaves rank 0's result undefined (MPI 3.1, section 5.11.2), and ampi promises to keep what was there.
        (plan.received[0].partner, plan.clobbers_receive_buffer) = (Partner::Nobody, true);
    }
    Ok(())
}
