//! The calls that only move data. Each is one jump to MPI's own, unless its buffer is to be searched.

use std::ffi::c_void;

use ampi::mpi::ffi::{MPI_Aint, MPI_Comm, MPI_Datatype, MPI_Request, MPI_Status, MPI_Win};

use super::constants::IN_PLACE;
use super::intercept::{for_each_count, intercept, length};
use super::layout::address;
use super::peers::{self, is_root, neighbors};
use super::refusal::Handler;
use super::search::{self, Block, Search};

type Send = *const c_void;
type Receive = *mut c_void;
type Request = *mut MPI_Request;
type Type = MPI_Datatype;

/// So many equal blocks, side by side.
fn equal(blocks: impl Into<usize>, buffer: Send, count: impl TryInto<usize>, datatype: Type) -> Vec<Block> {
    vec![Block::new(buffer, blocks.into() * length(count), datatype)]
}

/// The blocks of these `peers`, each with a count and a displacement.
unsafe fn varying<Count: Copy + TryInto<usize>, Start: Copy + TryInto<isize>>(
    peers: impl IntoIterator<Item = usize>,
    buffer: Send,
    (counts, starts): (*const Count, *const Start),
    datatype: Type,
) -> Vec<Block> {
    // SAFETY: the arrays have an entry for each peer.
    let entries = peers.into_iter().map(|peer| unsafe { (*starts.add(peer), *counts.add(peer)) });
    entries
        .map(|(start, count)| Block { buffer, first: start.try_into().unwrap_or(0), items: length(count), datatype })
        .collect()
}

/// As that, with a datatype for each block and displacements in bytes.
unsafe fn typed<Count: Copy + TryInto<usize>, Start: Copy + TryInto<isize>>(
    peers: usize,
    buffer: Send,
    places: (*const Count, *const Start),
    datatypes: *const Type,
) -> Vec<Block> {
    // SAFETY: the arrays have an entry for each peer.
    let blocks = (0..peers).flat_map(|peer| unsafe { varying([peer], buffer, places, *datatypes.add(peer)) });
    blocks.map(|block| Block::new(address(buffer, block.first).cast(), block.items, block.datatype)).collect()
}

/// Each row has arguments, the calls that start with them, the object that they send on, and the blocks that they send.
macro_rules! searched {
    ($suffix:literal: $($arguments:tt $($call:tt),+ => $object:expr, $blocks:expr;)*) => {
        $($(searched!(@call $call $suffix $arguments $object, $blocks);)+)*
    };
    (@call [collective $name:literal $immediate:literal] $suffix:literal $($row:tt)*) => {
        searched!(@call [$name] $suffix $($row)*);
        searched!(@call [$immediate request] $suffix $($row)*);
        #[cfg(has_persistent_collectives)]
        searched!(@one concat!("MPI_", $name, "_init", $suffix), (info: ampi::mpi::ffi::MPI_Info, request: Request)
            Some(request), $($row)*);
        #[cfg(has_mpix_collectives)]
        searched!(@one concat!("MPIX_", $name, "_init", $suffix), (info: ampi::mpi::ffi::MPI_Info, request: Request)
            Some(request), $($row)*);
    };
    (@call [message $name:literal $immediate:literal] $suffix:literal $($row:tt)*) => {
        searched!(@call [$name] $suffix $($row)*);
        searched!(@call [$immediate request] $suffix $($row)*);
        searched!(@one concat!("MPI_", $name, "_init", $suffix), (request: Request) Some(request), $($row)*);
    };
    (@call [exchange $name:literal $immediate:literal] $suffix:literal $($row:tt)*) => {
        searched!(@one concat!("MPI_", $name, $suffix), (status: *mut MPI_Status) None, $($row)*);
        #[cfg(has_large_counts)]
        searched!(@call [$immediate request] $suffix $($row)*);
    };
    (@call [$name:literal $($request:ident)?] $suffix:literal $($row:tt)*) => {
        searched!(@one concat!("MPI_", $name, $suffix), ($($request: Request)?) None, $($row)*);
    };
    (@one $name:expr, ($($b:ident: $bt:ty),*) $persistent:expr, ($($a:ident: $at:ty),*) $object:expr, $blocks:expr) => {
        intercept! {
            $name, ($($a: $at,)* $($b: $bt),*), if search::is_on(),
            |next| $object.guard($name, || Search::of($blocks, $object)?.around($persistent, || next($($a,)* $($b),*)))
        }
    };
}

// A negative rank is `MPI_PROC_NULL`, or marks the root's own group in an intercommunicator. Neither sends.
macro_rules! sends {
    ($suffix:literal, $count:ty, $start:ty) => {
        searched! { $suffix:
            (send: Send, count: $count, datatype: Type, to: c_int, tag: c_int, comm: MPI_Comm)
                [message "Send" "Isend"], [message "Bsend" "Ibsend"], [message "Ssend" "Issend"], [message "Rsend" "Irsend"]
                => Handler::Comm(comm), equal(to >= 0, send, count, datatype);
            (send: Send, count: $count, datatype: Type, to: c_int, tag: c_int, receive: Receive, room: $count,
                receive_type: Type, from: c_int, receive_tag: c_int, comm: MPI_Comm)
                [exchange "Sendrecv" "Isendrecv"]
                => Handler::Comm(comm), equal(to >= 0, send, count, datatype);
            (buffer: Receive, count: $count, datatype: Type, to: c_int, tag: c_int, from: c_int, receive_tag: c_int,
                comm: MPI_Comm)
                [exchange "Sendrecv_replace" "Isendrecv_replace"]
                => Handler::Comm(comm), equal(to >= 0, buffer, count, datatype);
            (buffer: Receive, count: $count, datatype: Type, root: c_int, comm: MPI_Comm)
                [collective "Bcast" "Ibcast"]
                => Handler::Comm(comm), equal(is_root(root, comm)?, buffer, count, datatype);
            (send: Send, count: $count, datatype: Type, receive: Receive, room: $count, receive_type: Type, root: c_int,
                comm: MPI_Comm)
                [collective "Gather" "Igather"]
                => Handler::Comm(comm), equal(root >= 0, send, count, datatype);
            (send: Send, count: $count, datatype: Type, receive: Receive, rooms: *const $count, starts: *const $start,
                receive_type: Type, root: c_int, comm: MPI_Comm)
                [collective "Gatherv" "Igatherv"]
                => Handler::Comm(comm), equal(root >= 0, send, count, datatype);
            (send: Send, count: $count, datatype: Type, receive: Receive, room: $count, receive_type: Type, comm: MPI_Comm)
                [collective "Allgather" "Iallgather"], [collective "Neighbor_allgather" "Ineighbor_allgather"]
                => Handler::Comm(comm), match send == IN_PLACE {
                    true => {
                        let first = peers::rank(comm)? as isize * room as isize;
                        vec![Block { first, ..Block::new(receive, length(room), receive_type) }]
                    }
                    false => equal(true, send, count, datatype),
                };
            (send: Send, count: $count, datatype: Type, receive: Receive, rooms: *const $count, starts: *const $start,
                receive_type: Type, comm: MPI_Comm)
                [collective "Allgatherv" "Iallgatherv"], [collective "Neighbor_allgatherv" "Ineighbor_allgatherv"]
                => Handler::Comm(comm), match send == IN_PLACE {
                    true => varying([length(peers::rank(comm)?)], receive, (rooms, starts), receive_type),
                    false => equal(true, send, count, datatype),
                };
            (send: Send, count: $count, datatype: Type, receive: Receive, room: $count, receive_type: Type, root: c_int,
                comm: MPI_Comm)
                [collective "Scatter" "Iscatter"]
                => Handler::Comm(comm), equal(if is_root(root, comm)? { peers::all(comm)? } else { 0 }, send, count, datatype);
            (send: Send, counts: *const $count, starts: *const $start, datatype: Type, receive: Receive, room: $count,
                receive_type: Type, root: c_int, comm: MPI_Comm)
                [collective "Scatterv" "Iscatterv"]
                => Handler::Comm(comm),
                varying(0..if is_root(root, comm)? { peers::all(comm)? } else { 0 }, send, (counts, starts), datatype);
            (send: Send, count: $count, datatype: Type, receive: Receive, room: $count, receive_type: Type, comm: MPI_Comm)
                [collective "Alltoall" "Ialltoall"]
                => Handler::Comm(comm), match send == IN_PLACE {
                    true => equal(peers::all(comm)?, receive, room, receive_type),
                    false => equal(peers::all(comm)?, send, count, datatype),
                };
            (send: Send, counts: *const $count, starts: *const $start, datatype: Type, receive: Receive,
                rooms: *const $count, room_starts: *const $start, receive_type: Type, comm: MPI_Comm)
                [collective "Alltoallv" "Ialltoallv"]
                => Handler::Comm(comm), match send == IN_PLACE {
                    true => varying(0..peers::all(comm)?, receive, (rooms, room_starts), receive_type),
                    false => varying(0..peers::all(comm)?, send, (counts, starts), datatype),
                };
            (send: Send, counts: *const $count, starts: *const $start, datatypes: *const Type, receive: Receive,
                rooms: *const $count, room_starts: *const $start, receive_types: *const Type, comm: MPI_Comm)
                [collective "Alltoallw" "Ialltoallw"]
                => Handler::Comm(comm), match send == IN_PLACE {
                    true => typed(peers::all(comm)?, receive, (rooms, room_starts), receive_types),
                    false => typed(peers::all(comm)?, send, (counts, starts), datatypes),
                };
            (send: Send, count: $count, datatype: Type, receive: Receive, room: $count, receive_type: Type, comm: MPI_Comm)
                [collective "Neighbor_alltoall" "Ineighbor_alltoall"]
                => Handler::Comm(comm), equal(neighbors(comm)?[1], send, count, datatype);
            (send: Send, counts: *const $count, starts: *const $start, datatype: Type, receive: Receive,
                rooms: *const $count, room_starts: *const $start, receive_type: Type, comm: MPI_Comm)
                [collective "Neighbor_alltoallv" "Ineighbor_alltoallv"]
                => Handler::Comm(comm), varying(0..neighbors(comm)?[1], send, (counts, starts), datatype);
            (send: Send, counts: *const $count, starts: *const MPI_Aint, datatypes: *const Type, receive: Receive,
                rooms: *const $count, room_starts: *const MPI_Aint, receive_types: *const Type, comm: MPI_Comm)
                [collective "Neighbor_alltoallw" "Ineighbor_alltoallw"]
                => Handler::Comm(comm), typed(neighbors(comm)?[1], send, (counts, starts), datatypes);
            (send: Send, count: $count, datatype: Type, packed: Receive, room: $count, at: *mut $count, comm: MPI_Comm)
                ["Pack"]
                => Handler::Comm(comm), equal(true, send, count, datatype);
            (send: Send, count: $count, datatype: Type, to: c_int, at: MPI_Aint, room: $count, target_type: Type,
                window: MPI_Win)
                ["Put"], ["Rput" request]
                => Handler::Window(window), equal(to >= 0, send, count, datatype);
        }
    };
}

for_each_count!(sends);
