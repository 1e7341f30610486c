//! MPI's collective calls: one match arm for each routine, in its plain and its `v` form.

use std::ffi::{c_int, c_void};

use ampi_tape::hook::Basic;
use mpi::ffi;

use super::arguments::{address, either};
use super::{Comm, Counts, Handle, Native, Peer, RawOp, RawRoot, Routine, ampi_in_place, code_of};
use crate::error::Result;

/// A collective call. Each side of `counts` lists as many blocks as the routine reads there.
pub(crate) struct CollectiveCall<'a> {
    pub comm: &'a Comm,
    pub routine: Routine,
    pub counts: &'a mut Counts,
    /// `None` is in place: the sent blocks then lie in `receive`.
    pub send: Option<&'a [u8]>,
    /// `None` is in place, at the root of a scatter.
    pub receive: Option<&'a mut [u8]>,
}

impl CollectiveCall<'_> {
    /// # Safety
    /// Given a handle, the call's borrows must be honoured until the handle is complete.
    pub(super) unsafe fn issue(mut self, handle: Option<&mut Handle>) -> Result<c_int> {
        let Counts { sent, received, .. } = &*self.counts;
        let room = self.receive.as_ref().map_or(0, |bytes| bytes.len());
        let fits = sent.extent <= self.send.map_or(room, <[u8]>::len) && received.extent <= room;
        assert!(fits, "the blocks lie in their buffers");
        let send = self.send.map(|bytes| address(bytes, false).wrapping_byte_add(sent.origin));
        let receive =
            self.receive.take().map(|bytes| address(&raw mut *bytes, true).wrapping_byte_add(received.origin));
        let [send, receive] = [send, receive].map(|address| address.unwrap_or_else(|| ampi_in_place()));
        let granule = self.counts.unit.repeated(self.counts.granule)?;
        // SAFETY: the blocks lie inside the buffers, and the caller keeps the memory.
        unsafe {
            match (self.routine, handle) {
                (Routine::Pairwise, Some(handle)) => self.start_pairwise(send, receive, handle),
                (Routine::Pairwise, None) => {
                    let mut handle = Handle::default();
                    let started = self.start_pairwise(send, receive, &mut handle);
                    handle.wait()?;
                    started.map(|code| if code == 0 { handle.outcome().code } else { code })
                }
                (Routine::Broadcast(root), Some(handle)) if self.comm.remote_size()?.is_some() => {
                    self.start_inter_broadcast(receive, granule.raw, root, handle)
                }
                (Routine::Reduce(_, root), Some(handle))
                    if self.only_count() == 0 && self.comm.remote_size()?.is_some() =>
                {
                    self.start_empty_inter_reduce(root, handle)
                }
                (_, handle) => self.issue_routine(send, receive, granule.raw, handle.map(Handle::next_request)),
            }
        }
    }

    /// The count of a routine that takes only one, such as a broadcast.
    fn only_count(&self) -> c_int {
        // On an intercommunicator, a rank that passes `MPI_PROC_NULL` as the root has no blocks. MPI ignores its
        // buffers, but if its count is 0 the libraries skip the call there, and the other ranks hang.
        self.counts.sent.count().or(self.counts.received.count()).unwrap_or(1)
    }

    unsafe fn issue_routine(
        &self,
        send: *mut c_void,
        receive: *mut c_void,
        unit: ffi::MPI_Datatype,
        request: Option<*mut ffi::MPI_Request>,
    ) -> Result<c_int> {
        let (comm, only_count, Counts { sent, received, is_varying, .. }) =
            (self.comm.raw()?, self.only_count(), &*self.counts);
        let (sent_counts, sent_starts) = (sent.counts.as_ptr(), sent.displacements.as_ptr());
        let (counts, starts) = (received.counts.as_ptr(), received.displacements.as_ptr());
        let (sent, received) = (sent.count().unwrap_or(0), received.count().unwrap_or(0));
        // SAFETY: see `issue`.
        code_of(|| unsafe {
            match (self.routine, is_varying) {
                (Routine::Barrier, _) => either!(request, MPI_Barrier / MPI_Ibarrier(comm)),
                (Routine::Broadcast(root), _) => {
                    either!(request, MPI_Bcast / MPI_Ibcast(receive, only_count, unit, root.0, comm))
                }
                (Routine::Gather(root), false) => {
                    either!(request, MPI_Gather / MPI_Igather(send, sent, unit, receive, received, unit, root.0, comm))
                }
                (Routine::Gather(root), true) => {
                    either!(
                        request,
                        MPI_Gatherv / MPI_Igatherv(send, sent, unit, receive, counts, starts, unit, root.0, comm)
                    )
                }
                (Routine::Scatter(root), false) => {
                    either!(
                        request,
                        MPI_Scatter / MPI_Iscatter(send, sent, unit, receive, received, unit, root.0, comm)
                    )
                }
                (Routine::Scatter(root), true) => either!(
                    request,
                    MPI_Scatterv
                        / MPI_Iscatterv(send, sent_counts, sent_starts, unit, receive, received, unit, root.0, comm)
                ),
                (Routine::AllGather, false) => {
                    either!(request, MPI_Allgather / MPI_Iallgather(send, sent, unit, receive, received, unit, comm))
                }
                (Routine::AllGather, true) => {
                    either!(
                        request,
                        MPI_Allgatherv / MPI_Iallgatherv(send, sent, unit, receive, counts, starts, unit, comm)
                    )
                }
                (Routine::AllToAll, false) => {
                    either!(request, MPI_Alltoall / MPI_Ialltoall(send, sent, unit, receive, received, unit, comm))
                }
                (Routine::AllToAll, true) => either!(
                    request,
                    MPI_Alltoallv
                        / MPI_Ialltoallv(send, sent_counts, sent_starts, unit, receive, counts, starts, unit, comm)
                ),
                (Routine::Reduce(op, root), _) => {
                    either!(request, MPI_Reduce / MPI_Ireduce(send, receive, only_count, unit, op.raw, root.0, comm))
                }
                (Routine::AllReduce(op), _) => {
                    either!(request, MPI_Allreduce / MPI_Iallreduce(send, receive, only_count, unit, op.raw, comm))
                }
                (Routine::ReduceScatter(op), false) => {
                    either!(
                        request,
                        MPI_Reduce_scatter_block / MPI_Ireduce_scatter_block(send, receive, sent, unit, op.raw, comm)
                    )
                }
                (Routine::ReduceScatter(op), true) => {
                    either!(
                        request,
                        MPI_Reduce_scatter / MPI_Ireduce_scatter(send, receive, sent_counts, unit, op.raw, comm)
                    )
                }
                (Routine::Scan(op), _) => {
                    either!(request, MPI_Scan / MPI_Iscan(send, receive, only_count, unit, op.raw, comm))
                }
                (Routine::ExclusiveScan(op), _) => {
                    either!(request, MPI_Exscan / MPI_Iexscan(send, receive, only_count, unit, op.raw, comm))
                }
                (Routine::NeighborAllGather, false) => either!(
                    request,
                    MPI_Neighbor_allgather
                        / MPI_Ineighbor_allgather(send, only_count, unit, receive, only_count, unit, comm)
                ),
                (Routine::NeighborAllGather, true) => either!(
                    request,
                    MPI_Neighbor_allgatherv
                        / MPI_Ineighbor_allgatherv(send, sent, unit, receive, counts, starts, unit, comm)
                ),
                (Routine::NeighborAllToAll, false) => either!(
                    request,
                    MPI_Neighbor_alltoall
                        / MPI_Ineighbor_alltoall(send, only_count, unit, receive, only_count, unit, comm)
                ),
                (Routine::NeighborAllToAll, true) => either!(
                    request,
                    MPI_Neighbor_alltoallv
                        / MPI_Ineighbor_alltoallv(
                            send,
                            sent_counts,
                            sent_starts,
                            unit,
                            receive,
                            counts,
                            starts,
                            unit,
                            comm
                        )
                ),
                (Routine::Pairwise, _) => unreachable!("it has no routine of MPI's"),
            }
        })
    }

    unsafe fn start_pairwise(&self, send: *mut c_void, receive: *mut c_void, handle: &mut Handle) -> Result<c_int> {
        let (comm, Counts { sent, received, unit, .. }) = (self.comm.raw()?, &*self.counts);
        let mut code = 0;
        for (side, buffer, is_send) in [(received, receive, false), (sent, send, true)] {
            for (bytes, peer) in &side.blocks {
                let Some(Peer { rank, tag }) = *peer else { continue };
                let (data, (count, datatype)) = (buffer.wrapping_byte_add(bytes.start), unit.message(bytes.len())?);
                // SAFETY: see `issue`.
                code = code.max(code_of(|| unsafe {
                    match is_send {
                        true => ffi::MPI_Isend(data, count, datatype.raw, rank, tag, comm, handle.next_request()),
                        false => ffi::MPI_Irecv(data, count, datatype.raw, rank, tag, comm, handle.next_request()),
                    }
                })?);
            }
        }
        Ok(code)
    }

    /// MPICH's `MPI_Ibcast` on an intercommunicator delivers wrong data, so the root scatters one block to all.
    unsafe fn start_inter_broadcast(
        self,
        buffer: *mut c_void,
        unit: ffi::MPI_Datatype,
        root: RawRoot,
        handle: &mut Handle,
    ) -> Result<c_int> {
        let (comm, peers) = (self.comm.raw()?, self.comm.remote_size()?.unwrap_or(0));
        let (sent, received) = (&mut self.counts.sent, self.counts.received.count().unwrap_or(0));
        sent.counts.resize(peers, sent.count().unwrap_or(0));
        sent.displacements.resize(peers, 0);
        let (counts, starts) = (sent.counts.as_ptr(), sent.displacements.as_ptr());
        let (send, receive) =
            if root == RawRoot::this() { (buffer, address(&[], true)) } else { (address(&[], false), buffer) };
        // SAFETY: see `issue`.
        code_of(|| unsafe {
            ffi::MPI_Iscatterv(send, counts, starts, unit, receive, received, unit, root.0, comm, handle.next_request())
        })
    }

    /// Reduces one unused byte, in place of a nonblocking reduction of nothing on an intercommunicator.
    ///
    /// Open MPI matches nonblocking collectives by counting them, and does not count an empty one. Ranks that pass
    /// `MPI_PROC_NULL` cannot know that it is empty, and would count it. All later calls would then match wrongly.
    fn start_empty_inter_reduce(self, root: RawRoot, handle: &mut Handle) -> Result<c_int> {
        let (comm, op) = (self.comm.raw()?, RawOp::native(Native::BitOr, Some(Basic::U8)));
        let (send, receive) = (address(&[], false), address(&[], true));
        // SAFETY: both addresses have room for a byte for ever, and only MPI touches it.
        code_of(|| unsafe {
            ffi::MPI_Ireduce(send, receive, 1, op.unit.raw, op.raw, root.0, comm, handle.next_request())
        })
    }
}
