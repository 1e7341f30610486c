//! The reductions and scans, in every timing.
//!
//! MPI runs them itself, with an op that computes on `Real`s. Whichever rank it picks for that imports the operands.

use std::ffi::{c_int, c_void};
use std::slice;
use std::sync::Arc;

use ampi::mpi::ffi::{self, MPI_Comm, MPI_Datatype, MPI_Op, MPI_Request};

use super::constants::IN_PLACE;
use super::intercept::{expects_active_data, for_each_count, intercept, length};
use super::layout::Layout;
use super::ops::{self, is_paused};
use super::refusal::{Handler, Outcome, checked, output};
use super::requests::{self, Work};
use super::search::{Block, Search, is_on, search};
use super::{datatypes, peers};

/// Who gets what, with the call's counts.
#[derive(Clone, Copy)]
enum Kind<Count> {
    Reduce(Count, c_int),
    /// An all-reduce or an inclusive scan.
    ForAll(Count),
    Exscan(Count),
    ScatterBlock(Count),
    Scatter(*const Count),
}

impl<Count: Copy + TryInto<usize>> Kind<Count> {
    /// How many items this rank contributes, and how many it gets.
    unsafe fn items(self, comm: MPI_Comm) -> Outcome<(usize, usize)> {
        // SAFETY: the communicator is the program's, and the counts have an entry for each of its ranks.
        unsafe {
            let rank = length(peers::rank(comm)?);
            let size = length(output(|size| ffi::PMPI_Comm_size(comm, size))?);
            let only_if = |condition, count| if condition { length(count) } else { 0 };
            Ok(match self {
                Self::Reduce(count, root) => (only_if(root >= 0, count), only_if(peers::is_root(root, comm)?, count)),
                Self::ForAll(count) => (length(count), length(count)),
                Self::Exscan(count) => (length(count), only_if(rank > 0, count)),
                Self::ScatterBlock(count) => (size * length(count), length(count)),
                Self::Scatter(counts) if counts.is_null() => (0, 0),
                Self::Scatter(counts) => {
                    let counts = slice::from_raw_parts(counts, size);
                    (counts.iter().copied().map(length).sum(), length(counts[rank]))
                }
            })
        }
    }
}

#[derive(Clone, Copy)]
enum Timing {
    Blocking,
    Nonblocking(*mut MPI_Request),
    #[cfg_attr(not(any(has_persistent_collectives, has_mpix_collectives)), expect(dead_code))]
    Persistent(*mut MPI_Request),
}

/// What a paused rank contributes and gets is constant. These are the buffers in which that is done.
struct Buffers {
    /// It is held until the end, since our op finds it by the datatype.
    layout: Arc<Layout>,
    send: *const c_void,
    receive: *mut c_void,
    contributed: usize,
    received: usize,
    /// The program's send buffer must not change, so MPI may be reading a copy.
    copy: Option<(Vec<u128>, *mut c_void)>,
    search: Search,
}

impl Work for Buffers {
    unsafe fn start(&mut self) -> Outcome {
        if self.layout.is_taped() {
            ops::forbid_in_preaccumulation(|| "a reduction");
        }
        // SAFETY: the buffers have so many items.
        unsafe {
            self.search.start()?;
            let copy = self.copy.as_ref().map(|&(_, copy)| copy);
            let source = if self.send == IN_PLACE { self.receive } else { self.send };
            copy.inspect(|&copy| self.layout.copy(source, copy, self.contributed));
            if let Some(ours) = copy.or((self.send == IN_PLACE).then_some(self.receive)).filter(|_| is_paused()) {
                self.layout.make_constant(ours, self.contributed);
            }
        }
        Ok(())
    }

    fn has_op(&self) -> bool {
        true
    }

    unsafe fn finish(&mut self) {
        if is_paused() {
            // SAFETY: the buffer has so many items.
            unsafe { self.layout.make_constant(self.receive, self.received) };
        }
    }
}

struct Reduction<Count> {
    kind: Kind<Count>,
    timing: Timing,
    send: *const c_void,
    receive: *mut c_void,
    datatype: MPI_Datatype,
    op: MPI_Op,
    comm: MPI_Comm,
}

impl<Count: Copy + TryInto<usize>> Reduction<Count> {
    /// `call` passes it on to MPI, with another send buffer and op.
    unsafe fn run(self, call: &dyn Fn(*const c_void, MPI_Op) -> c_int) -> Outcome {
        let Self { kind, timing, send, receive, datatype, op, comm } = self;
        let is_persistent = matches!(timing, Timing::Persistent(_));
        // SAFETY: the arguments are the program's.
        unsafe {
            let layout = datatypes::layout(datatype)?;
            let source = if send == IN_PLACE { receive } else { send };
            let block =
                is_on().then(|| kind.items(comm)).transpose()?.map(|(items, _)| Block::new(source, items, datatype));
            let search = Search::of(block, Handler::Comm(comm))?;
            // A user op may compute on `Real`s whatever the datatype says, so its request is followed too.
            if layout.is_none() && (ops::is_predefined(op) || matches!(timing, Timing::Blocking)) {
                let persistent = if let Timing::Persistent(request) = timing { Some(request) } else { None };
                return search.around(persistent, || call(send, op));
            }
            // With an op that does not commute, MPICH 4 scatters the wrong items if they have gaps.
            let scatters = matches!(kind, Kind::Scatter(_) | Kind::ScatterBlock(_));
            let op =
                layout.as_ref().map_or(Ok(op), |layout| ops::substitute(op, layout, scatters && layout.has_gaps()))?;
            let (contributed, received) = if layout.is_some() { kind.items(comm)? } else { (0, 0) };
            let layout = layout.unwrap_or_default();
            let needs_copy = contributed > 0
                && if send == IN_PLACE {
                    // MPICH 4 crashes in these two when they are long, and our scalars reach its thresholds sooner.
                    matches!((kind, timing), (Kind::Reduce(_, 1..), Timing::Blocking) | (Kind::Scatter(_), _))
                } else {
                    // A persistent request may be started during any later pause.
                    layout.is_taped() && (is_persistent || is_paused())
                };
            let copy = needs_copy.then(|| layout.allocate(contributed));
            let read = copy.as_ref().map_or(send, |&(_, copy)| copy);
            let mut buffers = Buffers { layout, send, receive, contributed, received, copy, search };
            if !is_persistent {
                buffers.start()?;
            }
            checked(call(read, op))?;
            match timing {
                Timing::Blocking => buffers.finish(),
                Timing::Nonblocking(request) | Timing::Persistent(request) => {
                    requests::track(*request, Box::new(buffers), is_persistent);
                }
            }
            Ok(())
        }
    }
}

unsafe fn reduce_local(
    (operand, result): (*const c_void, *mut c_void),
    items: usize,
    datatype: MPI_Datatype,
    op: MPI_Op,
    call: impl FnOnce(MPI_Op) -> c_int,
) -> Outcome {
    // SAFETY: both buffers have so many items.
    unsafe {
        [operand, result]
            .into_iter()
            .try_for_each(|buffer| search(Block::new(buffer, items, datatype), Handler::General))?;
        let layout = datatypes::layout(datatype)?;
        let op = layout.as_ref().map_or(Ok(op), |layout| ops::substitute(op, layout, false))?;
        checked(ops::locally(|| call(op)))?;
        layout.filter(|_| is_paused()).inspect(|layout| layout.make_constant(result, items));
        Ok(())
    }
}

/// MPI's own op on MPI's own datatype goes straight through, also in a program that has active data.
#[inline(always)]
fn needs_us(datatype: MPI_Datatype, op: MPI_Op) -> bool {
    expects_active_data() && (is_on() || !datatypes::is_known_as_predefined(datatype) || !ops::is_predefined(op))
}

/// Defines one reduction in every timing, from its names, its count, its root if it has one, and its kind.
macro_rules! reduction {
    ($name:literal $immediate:literal $suffix:literal $arguments:tt $kind:expr) => {
        reduction!(@one concat!("MPI_", $name, $suffix), $arguments () $kind, Timing::Blocking);
        reduction!(@one concat!("MPI_", $immediate, $suffix), $arguments (request: *mut MPI_Request) $kind,
            Timing::Nonblocking(request));
        #[cfg(has_persistent_collectives)]
        reduction!(@persistent concat!("MPI_", $name, "_init", $suffix), $arguments $kind);
        #[cfg(has_mpix_collectives)]
        reduction!(@persistent concat!("MPIX_", $name, "_init", $suffix), $arguments $kind);
    };
    (@persistent $name:expr, $arguments:tt $kind:expr) => {
        reduction!(@one $name, $arguments (info: ffi::MPI_Info, request: *mut MPI_Request) $kind,
            Timing::Persistent(request));
    };
    (@one $name:expr, ($count:ident: $count_type:ty $(, $root:ident)?) ($($further:ident: $type:ty),*) $kind:expr,
        $timing:expr) => {
        intercept! {
            $name,
            (send: *const c_void, receive: *mut c_void, $count: $count_type, datatype: MPI_Datatype, op: MPI_Op,
                $($root: c_int,)? comm: MPI_Comm, $($further: $type),*),
            if needs_us(datatype, op),
            |next| Handler::Comm(comm).guard($name, || {
                Reduction { kind: $kind, timing: $timing, send, receive, datatype, op, comm }
                    .run(&|send, op| next(send, receive, $count, datatype, op, $($root,)? comm, $($further),*))
            })
        }
    };
}

macro_rules! reductions {
    ($suffix:literal, $count:ty, $displacement:ty) => {
        reduction!("Reduce" "Ireduce" $suffix (count: $count, root) Kind::Reduce(count, root));
        reduction!("Allreduce" "Iallreduce" $suffix (count: $count) Kind::ForAll(count));
        reduction!("Scan" "Iscan" $suffix (count: $count) Kind::ForAll(count));
        reduction!("Exscan" "Iexscan" $suffix (count: $count) Kind::Exscan(count));
        reduction!("Reduce_scatter" "Ireduce_scatter" $suffix (counts: *const $count) Kind::Scatter(counts));
        reduction!("Reduce_scatter_block" "Ireduce_scatter_block" $suffix (count: $count) Kind::ScatterBlock(count));

        intercept! {
            concat!("MPI_Reduce_local", $suffix),
            (operand: *const c_void, result: *mut c_void, count: $count, datatype: MPI_Datatype, op: MPI_Op),
            if expects_active_data(),
            |next| Handler::General.guard("MPI_Reduce_local", || {
                reduce_local((operand, result), length(count), datatype, op, |op| next(operand, result, count, datatype, op))
            })
        }
    };
}

for_each_count!(reductions);
