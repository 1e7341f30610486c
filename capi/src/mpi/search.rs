//! With checks on, refuses to send `Real`s as `MPI_DOUBLE`s, which would lose their derivatives.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ampi::mpi::ffi::{self, MPI_Aint, MPI_Comm, MPI_Datatype, MPI_Request, MPI_Status, MPI_Win};
use ampi_tape::hook::has_own_variable;

use super::constants::{C_DOUBLE_COMPLEX, CXX_DOUBLE_COMPLEX, DOUBLE_INT, IN_PLACE};
use super::intercept::{for_each_count, intercept, length};
use super::refusal::{Handler, Outcome, checked, output, refuse_unless};

static IS_ON: AtomicBool = AtomicBool::new(false);

#[inline]
pub fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

pub fn turn(on: bool) {
    IS_ON.store(on, Relaxed);
}

/// Searches the `items` from the `first` on, which MPI is about to read.
pub unsafe fn search(buffer: *const c_void, first: isize, items: usize, datatype: MPI_Datatype) -> Outcome {
    // SAFETY: the buffer has these items.
    unsafe {
        let is_pair = [DOUBLE_INT, C_DOUBLE_COMPLEX, CXX_DOUBLE_COMPLEX].contains(&datatype);
        if !is_on() || buffer.is_null() || buffer == IN_PLACE || !(is_pair || datatype == ffi::RSMPI_DOUBLE) {
            return Ok(());
        }
        let width = 1 + usize::from(is_pair);
        let words = buffer.cast::<u64>().offset(first * width as isize);
        refuse_unless!(
            !has_own_variable((0..items * width).map(|index| words.add(index).read_unaligned())),
            MPI_ERR_TYPE,
            "the datatype says doubles, but the buffer holds a variable of the recording: use AMPI_REAL in place of MPI_DOUBLE"
        );
        Ok(())
    }
}

/// Whether this rank is the `root` of a collective.
pub unsafe fn is_root(root: c_int, comm: MPI_Comm) -> Outcome<bool> {
    // SAFETY: the communicator is the program's.
    unsafe {
        let is_inter = output::<c_int>(|answer| ffi::PMPI_Comm_test_inter(comm, answer))? != 0;
        Ok(root == if is_inter { ffi::MPI_ROOT as c_int } else { output(|rank| ffi::PMPI_Comm_rank(comm, rank))? })
    }
}

/// How many ranks get a block of a scatter or an all-to-all.
unsafe fn peers(comm: MPI_Comm) -> Outcome<usize> {
    // SAFETY: the communicator is the program's.
    unsafe {
        let is_inter = output::<c_int>(|answer| ffi::PMPI_Comm_test_inter(comm, answer))? != 0;
        let size = if is_inter { ffi::PMPI_Comm_remote_size } else { ffi::PMPI_Comm_size };
        output(|answer| size(comm, answer)).map(length)
    }
}

unsafe fn search_blocks<Count: Copy + TryInto<usize>, Displacement: Copy + TryInto<isize>>(
    buffer: *const c_void,
    (counts, starts): (*const Count, *const Displacement),
    datatype: MPI_Datatype,
    comm: MPI_Comm,
) -> Outcome {
    // SAFETY: unless the call is in place, the arrays have an entry for each peer.
    unsafe {
        let block =
            |peer| search(buffer, (*starts.add(peer)).try_into().unwrap_or(0), length(*counts.add(peer)), datatype);
        if buffer == IN_PLACE { Ok(()) } else { (0..peers(comm)?).try_for_each(block) }
    }
}

/// Each row names calls that start with the same arguments, gives each one's further arguments, and then the search.
macro_rules! searched {
    ($suffix:literal: $($arguments:tt $($name:literal $further:tt),* => $handler:expr, $search:expr;)*) => {
        $($(searched!(@one $suffix $name $arguments $further $handler, $search);)*)*
    };
    (@one $suffix:literal $name:literal ($($a:ident: $at:ty),*) ($($b:ident: $bt:ty),*) $handler:expr, $search:expr) => {
        intercept! {
            concat!($name, $suffix), ($($a: $at,)* $($b: $bt),*), if is_on(),
            |next| $handler.guard($name, || $search.and_then(|()| checked(next($($a,)* $($b),*))))
        }
    };
}

type Send = *const c_void;
type Receive = *mut c_void;
type Request = *mut MPI_Request;
type Type = MPI_Datatype;

macro_rules! sends {
    ($suffix:literal, $count:ty, $start:ty) => {
        searched! { $suffix:
            (send: Send, count: $count, datatype: Type, to: c_int, tag: c_int, comm: MPI_Comm)
                "MPI_Send"(), "MPI_Bsend"(), "MPI_Ssend"(), "MPI_Rsend"(), "MPI_Isend"(request: Request),
                "MPI_Ibsend"(request: Request), "MPI_Issend"(request: Request), "MPI_Irsend"(request: Request)
                => Handler::Comm(comm), search(send, 0, if to < 0 { 0 } else { length(count) }, datatype);
            (send: Send, count: $count, datatype: Type, to: c_int, tag: c_int, receive: Receive, room: $count,
                receive_type: Type, from: c_int, receive_tag: c_int, comm: MPI_Comm)
                "MPI_Sendrecv"(status: *mut MPI_Status)
                => Handler::Comm(comm), search(send, 0, if to < 0 { 0 } else { length(count) }, datatype);
            (buffer: Receive, count: $count, datatype: Type, to: c_int, tag: c_int, from: c_int, receive_tag: c_int,
                comm: MPI_Comm)
                "MPI_Sendrecv_replace"(status: *mut MPI_Status)
                => Handler::Comm(comm), search(buffer, 0, if to < 0 { 0 } else { length(count) }, datatype);
            (buffer: Receive, count: $count, datatype: Type, root: c_int, comm: MPI_Comm)
                "MPI_Bcast"(), "MPI_Ibcast"(request: Request)
                => Handler::Comm(comm),
                is_root(root, comm).and_then(|is| search(buffer, 0, if is { length(count) } else { 0 }, datatype));
            (send: Send, count: $count, datatype: Type, receive: Receive, room: $count, receive_type: Type, root: c_int,
                comm: MPI_Comm)
                "MPI_Gather"(), "MPI_Igather"(request: Request)
                => Handler::Comm(comm), search(send, 0, if root < 0 { 0 } else { length(count) }, datatype);
            (send: Send, count: $count, datatype: Type, receive: Receive, rooms: *const $count, starts: *const $start,
                receive_type: Type, root: c_int, comm: MPI_Comm)
                "MPI_Gatherv"(), "MPI_Igatherv"(request: Request)
                => Handler::Comm(comm), search(send, 0, if root < 0 { 0 } else { length(count) }, datatype);
            (send: Send, count: $count, datatype: Type, receive: Receive, room: $count, receive_type: Type, comm: MPI_Comm)
                "MPI_Allgather"(), "MPI_Iallgather"(request: Request)
                => Handler::Comm(comm), search(send, 0, length(count), datatype);
            (send: Send, count: $count, datatype: Type, receive: Receive, rooms: *const $count, starts: *const $start,
                receive_type: Type, comm: MPI_Comm)
                "MPI_Allgatherv"(), "MPI_Iallgatherv"(request: Request)
                => Handler::Comm(comm), search(send, 0, length(count), datatype);
            (send: Send, count: $count, datatype: Type, receive: Receive, room: $count, receive_type: Type, root: c_int,
                comm: MPI_Comm)
                "MPI_Scatter"(), "MPI_Iscatter"(request: Request)
                => Handler::Comm(comm),
                is_root(root, comm).and_then(|is| search(send, 0, if is { peers(comm)? * length(count) } else { 0 }, datatype));
            (send: Send, counts: *const $count, starts: *const $start, datatype: Type, receive: Receive, room: $count,
                receive_type: Type, root: c_int, comm: MPI_Comm)
                "MPI_Scatterv"(), "MPI_Iscatterv"(request: Request)
                => Handler::Comm(comm),
                is_root(root, comm).and_then(|is| if is { search_blocks(send, (counts, starts), datatype, comm) } else { Ok(()) });
            (send: Send, count: $count, datatype: Type, receive: Receive, room: $count, receive_type: Type, comm: MPI_Comm)
                "MPI_Alltoall"(), "MPI_Ialltoall"(request: Request)
                => Handler::Comm(comm), peers(comm).and_then(|peers| search(send, 0, peers * length(count), datatype));
            (send: Send, counts: *const $count, starts: *const $start, datatype: Type, receive: Receive,
                rooms: *const $count, room_starts: *const $start, receive_type: Type, comm: MPI_Comm)
                "MPI_Alltoallv"(), "MPI_Ialltoallv"(request: Request)
                => Handler::Comm(comm), search_blocks(send, (counts, starts), datatype, comm);
            (send: Send, count: $count, datatype: Type, packed: Receive, room: $count, at: *mut $count, comm: MPI_Comm)
                "MPI_Pack"() => Handler::Comm(comm), search(send, 0, length(count), datatype);
            (send: Send, count: $count, datatype: Type, to: c_int, at: MPI_Aint, room: $count, target_type: Type,
                window: MPI_Win)
                "MPI_Put"(), "MPI_Rput"(request: Request)
                => Handler::Window(window), search(send, 0, if to < 0 { 0 } else { length(count) }, datatype);
        }
    };
}

for_each_count!(sends);
