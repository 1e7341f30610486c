//! The accumulates, and their arguments.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use ampi::mpi::ffi::{self, MPI_Aint, MPI_Datatype, MPI_Op, MPI_Request, MPI_Status, MPI_Win};

use super::locked::{self, Lock, Target};
use super::update::{Buffer, Update};
use super::window;
use crate::mpi::constants::{BYTE, NO_OP};
use crate::mpi::element::Element;
use crate::mpi::intercept::{expects_active_data, for_each_count, intercept, length};
use crate::mpi::refusal::{Failure, Handler, Outcome, SUCCESS, checked, lock, output, refuse_unless};
use crate::mpi::search::{Block, search};
use crate::mpi::{datatypes, ops};

/// A buffer's address, count and datatype.
type Argument = (*const c_void, usize, MPI_Datatype);

struct Accumulate {
    origin: Argument,
    result: Option<Argument>,
    /// Its address is not used.
    target: Argument,
    rank: c_int,
    displacement: MPI_Aint,
    op: MPI_Op,
    window: MPI_Win,
    request: Option<*mut MPI_Request>,
}

unsafe fn active((start, items, datatype): Argument) -> Outcome<Option<Buffer>> {
    // SAFETY: the datatype is the program's.
    unsafe { Ok(datatypes::layout(datatype)?.map(|layout| Buffer { start: start.cast_mut(), items, layout })) }
}

impl Accumulate {
    unsafe fn run(self, call: impl FnOnce() -> c_int) -> Outcome {
        // SAFETY: the arguments are the program's. With `MPI_NO_OP`, those of the origin may be anything.
        unsafe {
            let origin = (self.op != NO_OP).then_some(self.origin);
            let [target, origin, result] = [Some(self.target), origin, self.result].map(|it| it.map(|it| active(it)));
            let buffers = [target.transpose()?, origin.transpose()?, result.transpose()?];
            let given = || buffers.iter().flatten();
            if let (start, items, datatype) = self.origin
                && self.op != NO_OP
                && self.rank >= 0
            {
                search(Block::new(start, items, datatype), Handler::Window(self.window))?;
            }
            if given().all(Option::is_none) {
                return checked(call());
            }
            let elements: Vec<_> = given().map(|buffer| buffer.as_ref()?.layout.sole_element()).collect();
            let element = elements[0].filter(|_| elements.iter().all(|&element| element == elements[0]));
            let (Some(element), [Some(Some(target)), origin, result]) = (element, buffers) else {
                let cause = "all its datatypes must be made of the same one of ampi's, and of nothing else";
                return Err(Failure::Refused(ffi::MPI_ERR_TYPE as c_int, cause.into()));
            };
            self.run_on(element, &target, origin.flatten(), result.flatten())?;
            self.request.map_or(Ok(()), |request| complete_request().map(|complete| *request = complete))
        }
    }

    unsafe fn run_on(
        &self,
        element: Element,
        target: &Buffer,
        origin: Option<Buffer>,
        result: Option<Buffer>,
    ) -> Outcome {
        let (&Self { rank, displacement, window, .. }, count) = (self, target.count());
        let op = ops::predefined(self.op, element)?;
        refuse_unless!(origin.is_some() || result.is_some(), MPI_ERR_OP, "MPI_NO_OP is only for the calls that fetch");
        // SAFETY: it is a constant.
        if rank == unsafe { ffi::RSMPI_PROC_NULL } {
            return Ok(());
        }
        refuse_unless!(count <= c_int::MAX as usize, MPI_ERR_COUNT, "it takes at most 2147483647 active elements");
        refuse_unless!(
            origin.as_ref().is_none_or(|it| it.count() <= count)
                && result.as_ref().is_none_or(|it| it.count() >= count),
            MPI_ERR_TRUNCATE,
            "the origin must fit the target, and the target the result"
        );
        let Some(ours) = window::find(window) else {
            let cause = "the window was made before any code with ampi's header was loaded";
            return Err(Failure::Refused(ffi::MPI_ERR_WIN as c_int, cause.into()));
        };
        // SAFETY: the buffers and the target are the program's.
        unsafe {
            let size = output(|size| ffi::PMPI_Comm_size(ours.comm, size))?;
            refuse_unless!((0..size).contains(&rank), MPI_ERR_RANK, "the window has no rank {rank}");
            if element.is_taped() {
                ops::forbid_in_preaccumulation(|| "an accumulate");
            }
            let operands = origin.map(|origin| origin.pack(element)).unwrap_or_default();
            let update = Update { op, element, operands: &operands };
            let mut access = lock(&ours.access);
            let Some(held) = access.locks.on(rank) else {
                refuse_unless!(
                    self.request.is_none(),
                    MPI_ERR_RMA_SYNC,
                    "a call with a request needs a lock on its target"
                );
                let is_open = access.started.as_ref().map_or(access.is_after_fence, |targets| targets.contains(&rank));
                refuse_unless!(is_open, MPI_ERR_RMA_SYNC, "no epoch is open for this target");
                let offsets = Vec::from_iter(target.layout.elements(target.items).map(|(offset, _)| offset));
                return access.batches.entry(rank).or_default().push(update, displacement as _, &offsets, result);
            };
            drop(access);
            if count > 0 {
                let _turn = lock(&ours.turn);
                let place =
                    Target { window, rank, displacement, items: target.items as c_int, datatype: self.target.2 };
                let old = locked::accumulate(update, place, count as c_int, held, ours.hidden)?;
                result.inspect(|result| result.unpack(element, &old));
                if held == Lock::Requested {
                    lock(&ours.access).locks.by_rank.insert(rank, Lock::Shared);
                }
            }
            Ok(())
        }
    }
}

/// A request whose work is done.
unsafe fn complete_request() -> Outcome<MPI_Request> {
    unsafe extern "C" fn query(_: *mut c_void, status: *mut MPI_Status) -> c_int {
        // SAFETY: MPI passes a status to fill.
        unsafe { ffi::PMPI_Status_set_cancelled(status, 0).max(ffi::PMPI_Status_set_elements(status, BYTE, 0)) }
    }
    extern "C" fn free(_: *mut c_void) -> c_int {
        SUCCESS
    }
    extern "C" fn cancel(_: *mut c_void, _: c_int) -> c_int {
        SUCCESS
    }
    // SAFETY: the callbacks have the signatures that MPI asks for.
    unsafe {
        let request = output(|new| ffi::PMPI_Grequest_start(Some(query), Some(free), Some(cancel), null_mut(), new))?;
        checked(ffi::PMPI_Grequest_complete(request)).map(|()| request)
    }
}

macro_rules! optional {
    () => {
        None
    };
    ($value:expr) => {
        Some($value)
    };
}

macro_rules! accumulates {
    ($suffix:literal, $count:ty, $displacement:ty) => {
        accumulates!("MPI_Accumulate" $suffix $count, [] []);
        accumulates!("MPI_Raccumulate" $suffix $count, [] [request]);
        accumulates!("MPI_Get_accumulate" $suffix $count, [result room result_type] []);
        accumulates!("MPI_Rget_accumulate" $suffix $count, [result room result_type] [request]);
    };
    ($name:literal $suffix:literal $count:ty, [$($result:ident $room:ident $type:ident)?] [$($request:ident)?]) => {
        intercept! {
            concat!($name, $suffix),
            (origin: *const c_void, count: $count, datatype: MPI_Datatype,
                $($result: *mut c_void, $room: $count, $type: MPI_Datatype,)?
                rank: c_int, displacement: MPI_Aint, items: $count, target_type: MPI_Datatype, op: MPI_Op, window: MPI_Win,
                $($request: *mut MPI_Request)?),
            if expects_active_data(),
            |next| Handler::Window(window).guard($name, || {
                let result = optional!($(($result.cast_const(), length($room), $type))?);
                let (target, request) = ((origin, length(items), target_type), optional!($($request)?));
                Accumulate { origin: (origin, length(count), datatype), result, target, rank, displacement, op, window, request }
                    .run(|| next(origin, count, datatype, $($result, $room, $type,)? rank, displacement, items, target_type,
                        op, window, $($request)?))
            })
        }
    };
}

for_each_count!(accumulates);

intercept! {
    "MPI_Fetch_and_op",
    (origin: *const c_void, result: *mut c_void, datatype: MPI_Datatype, rank: c_int, displacement: MPI_Aint, op: MPI_Op,
        window: MPI_Win),
    if expects_active_data(),
    |next| Handler::Window(window).guard("MPI_Fetch_and_op", || {
        let (one, fetched) = ((origin, 1, datatype), Some((result.cast_const(), 1, datatype)));
        Accumulate { origin: one, result: fetched, target: one, rank, displacement, op, window, request: None }
            .run(|| next(origin, result, datatype, rank, displacement, op, window))
    })
}

intercept! {
    "MPI_Compare_and_swap",
    (origin: *const c_void, compared: *const c_void, result: *mut c_void, datatype: MPI_Datatype, rank: c_int,
        displacement: MPI_Aint, window: MPI_Win),
    if expects_active_data(),
    |next| Handler::Window(window).guard("MPI_Compare_and_swap", || {
        refuse_unless!(
            datatypes::layout(datatype)?.is_none(),
            MPI_ERR_TYPE,
            "it compares bits, and takes no active data: get, compare and put under an exclusive lock"
        );
        checked(next(origin, compared, result, datatype, rank, displacement, window))
    })
}
