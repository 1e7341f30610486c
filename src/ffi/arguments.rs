//! The arguments of MPI's calls, apart from datatypes and counts.

use std::ffi::{c_int, c_void};

use mpi::ffi;

use super::RawOp;

/// A partner and a tag, as MPI takes them.
#[derive(Clone, Copy)]
pub(crate) struct Peer {
    pub(super) rank: c_int,
    pub(super) tag: c_int,
}

impl Peer {
    /// `None` is a wildcard.
    #[inline]
    pub fn new(rank: Option<usize>, tag: Option<i32>) -> Self {
        // SAFETY: these are constants of the library.
        unsafe {
            Self {
                rank: rank.map_or(ffi::RSMPI_ANY_SOURCE, |rank| rank as c_int),
                tag: tag.unwrap_or(ffi::RSMPI_ANY_TAG),
            }
        }
    }

    /// `MPI_PROC_NULL`: a call with this partner succeeds at once, and moves nothing.
    pub fn nobody() -> Self {
        // SAFETY: this is a constant of the library.
        Self { rank: unsafe { ffi::RSMPI_PROC_NULL }, tag: 0 }
    }
}

/// The send modes that MPI is asked for.
#[derive(Clone, Copy)]
pub(crate) enum Mode {
    Standard,
    Synchronous,
    Ready,
}

/// A root as MPI takes it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct RawRoot(pub(super) c_int);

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
    /// A send or a receive for each block. It replaces the two above where a rank has the same neighbour twice, since
    /// both Open MPI and MPICH then mix up the blocks.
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

/// Calls the blocking function or, given a place for a request, the nonblocking one.
macro_rules! either {
    ($request:expr, $blocking:ident / $immediate:ident ($($argument:expr),*) $(+ $status:expr)?) => {
        match $request {
            None => ffi::$blocking($($argument),* $(, $status)?),
            Some(request) => ffi::$immediate($($argument),*, request),
        }
    };
}

pub(super) use either;

/// The address to give MPI for a buffer.
///
/// Rust puts an empty slice at address 1, which Open MPI reads as `MPI_IN_PLACE`. So an empty buffer gets the address
/// of a dummy, and of a second one if it `is_written`, since a call's two buffers must differ.
#[inline]
pub(super) fn address(bytes: *const [u8], is_written: bool) -> *mut c_void {
    static mut UNUSED: [u128; 2] = [0; 2];
    match bytes.len() {
        0 => (&raw mut UNUSED).cast::<u128>().wrapping_add(is_written.into()).cast(),
        _ => bytes.cast_mut().cast(),
    }
}
