//! The all-to-all. It is its own transpose.

use ampi_tape::Data;

use super::Blocks;
use super::plan::{Arguments, Placement, Plan, Spec};
use super::timing::timings;
use crate::communicator::Communicator;
use crate::error::Result;
use crate::ffi::Routine;
use crate::wire::blank;

timings! {
    /// Puts block `j` of rank `i`'s `send` into block `i` of rank `j`'s `receive`.
    ///
    /// A buffer's blocks are equal and in rank order, unless it has [`Blocks`] over it.
    all_to_all_into("MPI_Alltoall", "MPI_Alltoallv", "MPI_Alltoallw"),
    immediate_all_to_all("MPI_Ialltoall", "MPI_Ialltoallv", "MPI_Ialltoallw"),
    persistent_all_to_all("MPI_Alltoall_init", "MPI_Alltoallv_init", "MPI_Alltoallw_init")
    () => spec()
}

impl Communicator {
    /// Sends each rank its block of `data`, and returns the blocks from all, which are as long.
    #[track_caller]
    pub fn all_to_all<D: Data + ?Sized>(&self, data: &D) -> Result<Vec<D::Item>> {
        let mut all = vec![blank(); D::count(data)];
        self.run_collective("all_to_all", spec(), data, &mut all).map(|()| all)
    }

    /// Sends each rank its part, of any length, and returns the part from each.
    ///
    /// ```
    /// # ampi::testing::on_ranks(2, |world| {
    /// let parts = world.all_to_all_varcount(&[vec![world.rank()], vec![world.rank(); 2]])?;
    /// assert_eq!(parts, [vec![0; world.rank() + 1], vec![1; world.rank() + 1]]);
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn all_to_all_varcount<D: Data>(&self, parts: &[D]) -> Result<Vec<Vec<D::Item>>> {
        let mut counts = vec![0; self.context.membership.peers().len()];
        self.run_collective(
            "all_to_all_varcount",
            spec(),
            parts.iter().map(D::count).collect::<Vec<_>>(),
            &mut counts,
        )?;
        let blocks = Blocks::new(counts);
        let mut all = blocks.over(vec![blank::<D::Item>(); blocks.extent()]);
        self.run_collective("all_to_all_varcount", spec(), Blocks::join(parts), &mut all)?;
        Ok(blocks.split(all.buffer()))
    }
}

fn spec() -> Spec {
    Spec::new("all_to_all", plan).sending_blocks().receiving_blocks()
}

fn plan(arguments: &Arguments<'_>, plan: &mut Plan) -> Result<()> {
    arguments.refuse_in_place_on_intercommunicator()?;
    plan.routine = Routine::AllToAll;
    // Never give MPI `MPI_IN_PLACE`: it would make a copy anyway, and Open MPI 4 then mismatches later nonblocking
    // collectives if one rank's blocks are all empty.
    plan.placement = Placement::Separate;
    arguments.send.split(arguments.peers(), &mut plan.sent)?;
    arguments.receive.split_disjoint(arguments.peers(), &mut plan.received)?;
    if !arguments.context.is_intercommunicator() {
        let [sent, room] =
            [&plan.sent, &plan.received].map(|blocks| blocks[arguments.context.membership.rank].items.len());
        crate::error::ensure!(
            sent == room,
            InvalidArgument,
            "this rank's own block has {sent} elements in the send buffer, but {room} in the receive buffer"
        );
    }
    Ok(())
}
