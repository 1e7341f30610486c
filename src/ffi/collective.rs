//! The table of MPI's collectives.

use std::ffi::{c_int, c_void};
use std::ops::Range;

use ampi_tape::hook::Basic;
use mpi::ffi;

use super::call::{address, either};
use super::{Comm, Handle, Native, Peer, RawOp, Unit, ampi_in_place, code_of};
use crate::error::Result;

/// A root as MPI takes it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct RawRoot(c_int);

impl RawRoot {
    pub fn rank(rank: usize) -> Self {
        Self(rank as c_int)
    }

    pub fn this() -> Self {
        Self(ffi::MPI_ROOT as c_int)
    }

    pub fn bystander() -> Self {
        Self(Peer::nobody().rank)
    }
}

/// Which collective MPI runs.
#[derive(Clone, Copy, Default)]
pub(crate) enum Routine {
    #[default]
    Barrier,
    Broadcast(RawRoot),
    Gather(RawRoot),
    Scatter(RawRoot),
    AllGather,
    AllToAll,
    Reduce(RawOp, RawRoot),
    AllReduce(RawOp),
    ReduceScatter(RawOp),
    Scan(RawOp),
    ExclusiveScan(RawOp),
    NeighborAllGather,
    NeighborAllToAll,
    /// A message for each block that has a peer. It stands in for those two where the libraries get them wrong.
    Pairwise,
}

impl Routine {
    pub fn is_among_neighbors(self) -> bool {
        matches!(self, Self::NeighborAllGather | Self::NeighborAllToAll | Self::Pairwise)
    }

    pub fn op(self) -> Option<RawOp> {
        match self {
            Self::Reduce(op, _)
            | Self::AllReduce(op)
            | Self::ReduceScatter(op)
            | Self::Scan(op)
            | Self::ExclusiveScan(op) => Some(op),
            _ => None,
        }
    }
}

/// The blocks of one buffer, in units.
#[derive(Default)]
pub(crate) struct Counts {
    counts: Vec<c_int>,
    starts: Vec<c_int>,
    peers: Vec<Option<Peer>>,
    end_in_bytes: usize,
}

impl Counts {
    /// Takes each block's bytes and, for [`Routine::Pairwise`], its peer.
    pub fn set(&mut self, unit: Unit, blocks: impl Iterator<Item = (Range<usize>, Option<Peer>)>) -> Result<()> {
        self.counts.clear();
        self.starts.clear();
        self.peers.clear();
        self.end_in_bytes = 0;
        for (bytes, peer) in blocks {
            self.counts.push(unit.count(bytes.len())?);
            self.starts.push(unit.count(bytes.start)?);
            self.peers.push(peer);
            self.end_in_bytes = self.end_in_bytes.max(bytes.end);
        }
        Ok(())
    }

    fn first(&self) -> Option<c_int> {
        self.counts.first().copied()
    }

    /// The address, count and peer of each block that has one.
    fn messages(&self, buffer: *mut c_void, unit: Unit) -> impl Iterator<Item = (*mut c_void, c_int, Peer)> {
        let start = move |block: usize| buffer.wrapping_byte_add(self.starts[block] as usize * unit.size);
        (0..self.counts.len()).filter_map(move |block| Some((start(block), self.counts[block], self.peers[block]?)))
    }
}

/// A collective call. Each side lists as many blocks as the routine reads there.
pub(crate) struct Collective<'a> {
    pub comm: &'a Comm,
    pub routine: Routine,
    pub unit: Unit,
    /// Whether it is the `v` form.
    pub is_varying: bool,
    /// `None` is in place: the sent blocks then lie in `receive`.
    pub send: Option<&'a [u8]>,
    pub sent: &'a mut Counts,
    pub receive: Option<&'a mut [u8]>,
    pub received: &'a Counts,
}

impl Collective<'_> {
    /// # Safety
    /// Given a handle, the call's borrows must be honoured until the handle has landed.
    pub(super) unsafe fn issue(mut self, handle: Option<&mut Handle>) -> Result<c_int> {
        let room = self.receive.as_ref().map_or(0, |bytes| bytes.len());
        let fits = self.sent.end_in_bytes <= self.send.map_or(room, <[u8]>::len) && self.received.end_in_bytes <= room;
        assert!(fits, "a buffer changed its length during a call");
        let send = self.send.map_or_else(|| ampi_in_place(), |bytes| address(bytes, false));
        let receive = self.receive.take().map_or_else(|| ampi_in_place(), |bytes| address(&raw mut *bytes, true));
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
                    self.start_broadcast_across(receive, root, handle)
                }
                (Routine::Reduce(_, root), Some(handle)) if self.whole() == 0 && self.comm.remote_size()?.is_some() => {
                    self.start_empty_reduction_across(root, handle)
                }
                (_, handle) => self.issue_routine(send, receive, handle.map(Handle::next_request)),
            }
        }
    }

    /// The count of a routine that has only one.
    fn whole(&self) -> c_int {
        // A bystander has no blocks, and MPI ignores its buffers; but a count of 0 hangs the others.
        self.sent.first().or(self.received.first()).unwrap_or(1)
    }

    unsafe fn issue_routine(
        &self,
        send: *mut c_void,
        receive: *mut c_void,
        request: Option<*mut ffi::MPI_Request>,
    ) -> Result<c_int> {
        let (comm, unit) = (self.comm.raw()?, self.unit.raw);
        let (sent, received) = (self.sent.first().unwrap_or(0), self.received.first().unwrap_or(0));
        let (sent_counts, sent_starts) = (self.sent.counts.as_ptr(), self.sent.starts.as_ptr());
        let (counts, starts) = (self.received.counts.as_ptr(), self.received.starts.as_ptr());
        let whole = self.whole();
        // SAFETY: see `issue`.
        code_of(|| unsafe {
            match (self.routine, self.is_varying) {
                (Routine::Barrier, _) => either!(request, MPI_Barrier / MPI_Ibarrier(comm)),
                (Routine::Broadcast(root), _) => {
                    either!(request, MPI_Bcast / MPI_Ibcast(receive, whole, unit, root.0, comm))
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
                    either!(request, MPI_Reduce / MPI_Ireduce(send, receive, whole, unit, op.raw, root.0, comm))
                }
                (Routine::AllReduce(op), _) => {
                    either!(request, MPI_Allreduce / MPI_Iallreduce(send, receive, whole, unit, op.raw, comm))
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
                    either!(request, MPI_Scan / MPI_Iscan(send, receive, whole, unit, op.raw, comm))
                }
                (Routine::ExclusiveScan(op), _) => {
                    either!(request, MPI_Exscan / MPI_Iexscan(send, receive, whole, unit, op.raw, comm))
                }
                (Routine::NeighborAllGather, false) => either!(
                    request,
                    MPI_Neighbor_allgather / MPI_Ineighbor_allgather(send, whole, unit, receive, whole, unit, comm)
                ),
                (Routine::NeighborAllGather, true) => either!(
                    request,
                    MPI_Neighbor_allgatherv
                        / MPI_Ineighbor_allgatherv(send, sent, unit, receive, counts, starts, unit, comm)
                ),
                (Routine::NeighborAllToAll, false) => either!(
                    request,
                    MPI_Neighbor_alltoall / MPI_Ineighbor_alltoall(send, whole, unit, receive, whole, unit, comm)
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
        let (comm, unit) = (self.comm.raw()?, self.unit.raw);
        // SAFETY: see `issue`.
        code_of(|| unsafe {
            let mut code = 0;
            for (data, count, from) in self.received.messages(receive, self.unit) {
                code = code.max(ffi::MPI_Irecv(data, count, unit, from.rank, from.tag, comm, handle.next_request()));
            }
            for (data, count, to) in self.sent.messages(send, self.unit) {
                code = code.max(ffi::MPI_Isend(data, count, unit, to.rank, to.tag, comm, handle.next_request()));
            }
            code
        })
    }

    /// MPICH's `MPI_Ibcast` on an intercommunicator delivers wrong data, so the root scatters one block to all.
    unsafe fn start_broadcast_across(self, buffer: *mut c_void, root: RawRoot, handle: &mut Handle) -> Result<c_int> {
        let (comm, unit, peers) = (self.comm.raw()?, self.unit.raw, self.comm.remote_size()?.unwrap_or(0));
        let (sent, received) = (self.sent.first().unwrap_or(0), self.received.first().unwrap_or(0));
        self.sent.counts.resize(peers, sent);
        self.sent.starts.resize(peers, 0);
        let (counts, starts) = (self.sent.counts.as_ptr(), self.sent.starts.as_ptr());
        let (send, receive) =
            if root == RawRoot::this() { (buffer, address(&[], true)) } else { (address(&[], false), buffer) };
        // SAFETY: see `issue`.
        code_of(|| unsafe {
            ffi::MPI_Iscatterv(send, counts, starts, unit, receive, received, unit, root.0, comm, handle.next_request())
        })
    }

    /// Open MPI numbers its nonblocking collectives but skips an empty one, which a bystander cannot know to be empty.
    /// The ranks' later calls would then pair wrongly, so one unused byte is reduced.
    fn start_empty_reduction_across(self, root: RawRoot, handle: &mut Handle) -> Result<c_int> {
        let (comm, op) = (self.comm.raw()?, RawOp::native(Native::BitOr, Some(Basic::U8)));
        let (send, receive) = (address(&[], false), address(&[], true));
        // SAFETY: both addresses have room for a byte for ever, and only MPI touches it.
        code_of(|| unsafe {
            ffi::MPI_Ireduce(send, receive, 1, op.unit.raw, op.raw, root.0, comm, handle.next_request())
        })
    }
}
