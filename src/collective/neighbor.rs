//! The neighbour collectives. Each block's adjoint goes back along its edge.

use super::plan::{Arguments, Block, Plan, Spec};
use super::timing::timings;
use crate::context::Topology;
use crate::error::{Result, ensure, error};
use crate::ffi::Routine;

timings! {
    /// Sends `send` to all [destinations](Self::destinations), and puts that of each [source](Self::sources) into its
    /// block of `receive`. A missing neighbour's block stays as it is.
    ///
    /// The blocks are equal and in order, unless `receive` has [`Blocks`](crate::Blocks) over it.
    neighbor_all_gather_into("MPI_Neighbor_allgather", "MPI_Neighbor_allgatherv"),
    immediate_neighbor_all_gather("MPI_Ineighbor_allgather", "MPI_Ineighbor_allgatherv"),
    persistent_neighbor_all_gather("MPI_Neighbor_allgather_init", "MPI_Neighbor_allgatherv_init")
    () => Spec::new("neighbor_all_gather", plan_all_gather).receiving_blocks()
}

timings! {
    /// Sends each [destination](Self::destinations) its block of `send`, and puts that of each
    /// [source](Self::sources) into its block of `receive`. A missing neighbour's block stays as it is.
    ///
    /// A buffer's blocks are equal and in order, unless it has [`Blocks`](crate::Blocks) over it.
    neighbor_all_to_all_into("MPI_Neighbor_alltoall", "MPI_Neighbor_alltoallv", "MPI_Neighbor_alltoallw"),
    immediate_neighbor_all_to_all("MPI_Ineighbor_alltoall", "MPI_Ineighbor_alltoallv", "MPI_Ineighbor_alltoallw"),
    persistent_neighbor_all_to_all("MPI_Neighbor_alltoall_init", "MPI_Neighbor_alltoallv_init", "MPI_Neighbor_alltoallw_init")
    () => Spec::new("neighbor_all_to_all", plan_all_to_all).sending_blocks().receiving_blocks()
}

fn plan_receiving<'a>(arguments: &Arguments<'a>, plan: &mut Plan, routine: Routine) -> Result<&'a Topology> {
    let missing = || error!(InvalidState, "the communicator has no neighbours: make one by `cartesian` or `graph`");
    let topology = arguments.context.topology.as_ref().ok_or_else(missing)?;
    ensure!(!arguments.is_in_place, InvalidArgument, "a neighbour collective cannot be in place");
    plan.routine = if topology.private.is_some() { Routine::Pairwise } else { routine };
    arguments.receive.split_disjoint(topology.sources.iter(), &mut plan.received).map(|()| topology)
}

fn plan_all_gather(arguments: &Arguments<'_>, plan: &mut Plan) -> Result<()> {
    let destinations = &plan_receiving(arguments, plan, Routine::NeighborAllGather)?.destinations;
    plan.sent.extend(destinations.iter().map(|to| Block { items: 0..arguments.send.count, partner: to.into() }));
    check_sizes(arguments, plan)
}

fn plan_all_to_all(arguments: &Arguments<'_>, plan: &mut Plan) -> Result<()> {
    arguments
        .send
        .split(plan_receiving(arguments, plan, Routine::NeighborAllToAll)?.destinations.iter(), &mut plan.sent)?;
    check_sizes(arguments, plan)
}

/// Without [`Blocks`](crate::Blocks), the sent and the received blocks must all have one size.
fn check_sizes(arguments: &Arguments<'_>, plan: &Plan) -> Result<()> {
    let sizes = plan.sent.first().zip(plan.received.first()).map(|(sent, room)| (sent.items.len(), room.items.len()));
    let (sent, room) =
        sizes.filter(|_| arguments.send.blocks.or(arguments.receive.blocks).is_none()).unwrap_or_default();
    ensure!(
        sent == room,
        InvalidArgument,
        "a sent block has {sent} elements, but a received one {room}: for blocks of different sizes, use `Blocks`"
    );
    Ok(())
}
