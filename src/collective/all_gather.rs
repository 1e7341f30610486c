//! The all-gather. Its transpose is a reduce-scatter by sum.

use ampi_tape::Data;

use super::Blocks;
use super::plan::{Arguments, Block, Partner, Plan, Spec, Transpose};
use super::timing::timings;
use crate::communicator::Communicator;
use crate::error::Result;
use crate::ffi::Routine;
use crate::wire::blank;

timings! {
    /// Puts each rank's `send` into its block of every rank's `receive`.
    ///
    /// The blocks are equal and in rank order, unless `receive` has [`Blocks`] over it.
    all_gather_into("MPI_Allgather", "MPI_Allgatherv"),
    immediate_all_gather("MPI_Iallgather", "MPI_Iallgatherv"),
    persistent_all_gather("MPI_Allgather_init", "MPI_Allgatherv_init")
    () => spec()
}

impl Communicator {
    /// All ranks' `data`, which have one length, side by side.
    #[track_caller]
    pub fn all_gather<D: Data + ?Sized>(&self, data: &D) -> Result<Vec<D::Item>> {
        let mut all = vec![blank(); self.context.membership.peers().len() * D::count(data)];
        self.run_collective("all_gather", spec(), data, &mut all).map(|()| all)
    }

    /// Each rank's `data`, of any length.
    #[track_caller]
    pub fn all_gather_varcount<D: Data + ?Sized>(&self, data: &D) -> Result<Vec<Vec<D::Item>>> {
        let mut counts = vec![0; self.context.membership.peers().len()];
        self.run_collective("all_gather_varcount", spec(), D::count(data), &mut counts)?;
        let blocks = Blocks::new(counts);
        let mut all = blocks.over(vec![blank::<D::Item>(); blocks.extent()]);
        self.run_collective("all_gather_varcount", spec(), data, &mut all)?;
        Ok(blocks.split(all.buffer()))
    }
}

fn spec() -> Spec {
    Spec::new("all_gather", plan).receiving_blocks()
}

fn plan(arguments: &Arguments<'_>, plan: &mut Plan) -> Result<()> {
    arguments.refuse_in_place_on_intercommunicator()?;
    plan.routine = Routine::AllGather;
    arguments.receive.split_disjoint(arguments.peers(), &mut plan.received)?;
    let items = arguments.own_block(arguments.send, &plan.received)?;
    if arguments.context.is_intercommunicator() {
        plan.sent.extend(arguments.peers().map(|peer| Block { items: items.clone(), partner: peer.into() }));
    } else {
        plan.sent.push(Block { items, partner: Partner::Group });
        plan.transpose = Transpose::ReduceScatter;
    }
    Ok(())
}
