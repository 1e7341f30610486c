//! The reduction whose result is scattered. Its transpose is an all-gather, followed by the op's rule.

use super::plan::{Arguments, Block, Partner, Placement, Plan, Spec, Transpose, lie_side_by_side};
use super::timing::timings;
use crate::error::{Result, ensure};
use crate::ffi::{Routine, is_open_mpi};
use crate::op::Op;

timings! {
    /// Combines all ranks' `send`, element by element, and puts each rank's block of the result into its `receive`.
    ///
    /// The blocks are equal, unless `send` has [`Blocks::new`](crate::Blocks::new) over it. In place, the rank's block
    /// arrives at the front, and what lies behind it is then undefined.
    reduce_scatter_into("MPI_Reduce_scatter", "MPI_Reduce_scatter_block"),
    immediate_reduce_scatter("MPI_Ireduce_scatter", "MPI_Ireduce_scatter_block"),
    persistent_reduce_scatter("MPI_Reduce_scatter_init", "MPI_Reduce_scatter_block_init")
    (op: impl Op<E>) => Spec::new("reduce_scatter", plan).op(op).sending_blocks()
}

fn plan(arguments: &Arguments<'_>, plan: &mut Plan) -> Result<()> {
    arguments.refuse_in_place_on_intercommunicator()?;
    plan.routine = Routine::ReduceScatter(arguments.op()?);
    plan.transpose = Transpose::AllGather;
    if arguments.send.blocks.is_some() && !is_open_mpi() {
        // In place, MPICH 4 moves a long result to the front by `memcpy`, and aborts if the two ranges overlap. Only
        // unequal blocks can do that. So the operand is copied.
        plan.placement = Placement::Separate;
    }
    let membership = &arguments.context.membership;
    arguments.send.split(membership.local.iter().map(|_| Partner::Group), &mut plan.sent)?;
    ensure!(
        lie_side_by_side(&plan.sent),
        InvalidArgument,
        "the {} buffer's blocks must lie side by side from its start",
        arguments.send.name
    );
    let own = plan.sent[membership.rank].items.len();
    let items = if arguments.is_in_place { 0..own } else { arguments.receive.exactly(own, plan.sent.len())? };
    plan.received.push(Block { items, partner: Partner::Group });
    Ok(())
}
