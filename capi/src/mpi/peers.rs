//! Who takes part in a call.

use std::ffi::c_int;

use ampi::mpi::ffi::{self, MPI_Comm};

use super::constants::{CART, DIST_GRAPH, GRAPH};
use super::intercept::length;
use super::refusal::{Handler, Outcome, checked, output};

unsafe fn is_inter(comm: MPI_Comm) -> Outcome<bool> {
    // SAFETY: the communicator is the program's.
    unsafe { Ok(output::<c_int>(|answer| ffi::PMPI_Comm_test_inter(comm, answer))? != 0) }
}

pub unsafe fn rank(comm: MPI_Comm) -> Outcome<c_int> {
    // SAFETY: the communicator is the program's.
    unsafe { output(|rank| ffi::PMPI_Comm_rank(comm, rank)) }
}

/// Whether this rank is the `root` of a collective.
pub unsafe fn is_root(root: c_int, comm: MPI_Comm) -> Outcome<bool> {
    // SAFETY: the communicator is the program's.
    unsafe { Ok(root == if is_inter(comm)? { ffi::MPI_ROOT as c_int } else { rank(comm)? }) }
}

/// How many ranks get a block of a scatter or an all-to-all.
pub unsafe fn all(comm: MPI_Comm) -> Outcome<usize> {
    // SAFETY: the communicator is the program's.
    unsafe {
        let size = if is_inter(comm)? { ffi::PMPI_Comm_remote_size } else { ffi::PMPI_Comm_size };
        output(|answer| size(comm, answer)).map(length)
    }
}

/// How many blocks a neighbour all-to-all receives, and how many it sends.
pub unsafe fn neighbors(comm: MPI_Comm) -> Outcome<[usize; 2]> {
    let mut sources = 0;
    // SAFETY: the communicator is the program's.
    let counts = unsafe {
        match output::<c_int>(|kind| ffi::PMPI_Topo_test(comm, kind))? {
            kind if kind == CART => [2 * output::<c_int>(|axes| ffi::PMPI_Cartdim_get(comm, axes))?; 2],
            kind if kind == GRAPH => {
                let rank = rank(comm)?;
                [output(|count| ffi::PMPI_Graph_neighbors_count(comm, rank, count))?; 2]
            }
            kind if kind == DIST_GRAPH => {
                let destinations = output(|out| ffi::PMPI_Dist_graph_neighbors_count(comm, &mut sources, out, &mut 0))?;
                [sources, destinations]
            }
            _ => [0; 2],
        }
    };
    Ok(counts.map(length))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ampi_detail_count_blocks(comm: MPI_Comm, is_for_neighbors: bool, is_sent: bool) -> c_int {
    // SAFETY: `ampi/mpi.hpp` passes the program's communicator. If that is bad, the call itself will fail.
    let count = unsafe { if is_for_neighbors { neighbors(comm).map(|n| n[usize::from(is_sent)]) } else { all(comm) } };
    count.map_or(0, |count| count as c_int)
}

/// Whether data that is sent on the object can reach a process outside this job's world.
pub unsafe fn leaves_the_job(object: Handler) -> Outcome<bool> {
    // SAFETY: the object is the program's, and the groups are ours.
    unsafe {
        let group = match object {
            Handler::Comm(comm) if is_inter(comm)? => output(|group| ffi::PMPI_Comm_remote_group(comm, group))?,
            Handler::Comm(comm) => output(|group| ffi::PMPI_Comm_group(comm, group))?,
            Handler::Window(window) => output(|group| ffi::PMPI_Win_get_group(window, group))?,
            Handler::General => return Ok(false),
        };
        let world = output(|world| ffi::PMPI_Comm_group(ffi::RSMPI_COMM_WORLD, world))?;
        let both = output(|both| ffi::PMPI_Group_union(world, group, both))?;
        let [before, after] = [world, both].map(|group| output::<c_int>(|size| ffi::PMPI_Group_size(group, size)));
        [group, world, both].into_iter().try_for_each(|mut group| checked(ffi::PMPI_Group_free(&mut group)))?;
        Ok(after? > before?)
    }
}
