//! The ops that MPI runs on active data: ours in place of its own, and the program's behind a trampoline.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::fmt::Display;
use std::mem::take;
use std::sync::{Mutex, OnceLock};

use ampi::mpi::ffi::{self, MPI_Datatype, MPI_Op};
use ampi_tape::hook::statements::{innermost, join_standing_invitation};
use ampi_tape::hook::{poison_innermost, record_op, unpaused};

use super::constants::{MAXLOC, MINLOC, NO_OP, REPLACE};
use super::datatypes;
use super::element::{Element, Op, loses_derivatives};
use super::intercept::{expects_active_data, for_each_count, intercept, length};
use super::layout::{Layout, address};
use super::refusal::{Failure, Handler, Outcome, checked, end_the_job, lock, output, refuse_unless};

/// `MPI_User_function`. With large counts, only the type behind the third pointer differs.
type Function = unsafe extern "C" fn(*mut c_void, *mut c_void, *mut c_int, *mut MPI_Datatype);

/// Whether the recording that this thread computes for is stopped.
pub fn is_paused() -> bool {
    join_standing_invitation() && ampi::is_paused()
}

/// A preaccumulation's variables end with it, so another rank would get only their values.
pub fn forbid_in_preaccumulation<Name: Display>(call: impl FnOnce() -> Name) {
    if innermost().is_some_and(|tape| tape.is_local && tape.is_recording) {
        poison_innermost(format!("{} ran on active data inside a preaccumulation, which must not call MPI", call()));
    }
}

#[inline]
fn arithmetic(handle: MPI_Op) -> Option<Op> {
    // SAFETY: these are constants.
    let handles =
        unsafe { [ffi::RSMPI_SUM, ffi::RSMPI_PROD, ffi::RSMPI_MIN, ffi::RSMPI_MAX, MINLOC, MAXLOC, REPLACE, NO_OP] };
    handles.iter().position(|&known| known == handle).map(|index| Op::ALL[index])
}

#[inline]
pub fn is_predefined(handle: MPI_Op) -> bool {
    // SAFETY: these are constants.
    let others =
        unsafe { [ffi::RSMPI_LAND, ffi::RSMPI_LOR, ffi::RSMPI_LXOR, ffi::RSMPI_BAND, ffi::RSMPI_BOR, ffi::RSMPI_BXOR] };
    arithmetic(handle).is_some() || others.contains(&handle)
}

/// What a predefined op means for an element.
pub fn predefined(handle: MPI_Op, element: Element) -> Outcome<Op> {
    arithmetic(handle).filter(|&op| element.has(op)).ok_or_else(|| {
        let ops = Op::ALL[..REDUCING].iter().filter(|&&op| element.has(op));
        let ops: Vec<_> = ops.map(|op| format!("MPI_{op:?}").to_uppercase()).collect();
        let cause = format!("this op is not defined for {}, which has {}", datatypes::name(element), ops.join(", "));
        Failure::Refused(ffi::MPI_ERR_OP as c_int, cause)
    })
}

/// So many of [`Op::ALL`] are for reductions too. The others are only for accumulates.
const REDUCING: usize = 6;

struct Ours(Vec<MPI_Op>);

// SAFETY: any thread may use a handle.
unsafe impl Send for Ours {}

/// In the order of [`Op::ALL`]: first as ops that keep the ranks' order, and then as ops that commute.
static OURS: Mutex<Ours> = Mutex::new(Ours(Vec::new()));

thread_local! {
    /// Whether the op that runs now is that of `MPI_Reduce_local`, which is this rank's own arithmetic.
    static IS_LOCAL: Cell<bool> = const { Cell::new(false) };
}

/// Runs `reduce`, in which the op obeys a pause.
pub fn locally<R>(reduce: impl FnOnce() -> R) -> R {
    let before = IS_LOCAL.replace(true);
    let result = reduce();
    IS_LOCAL.set(before);
    result
}

unsafe extern "C" fn reduce<const OP: usize>(
    left: *mut c_void,
    right: *mut c_void,
    count: *mut c_int,
    datatype: *mut MPI_Datatype,
) {
    // SAFETY: MPI passes two buffers of so many items of the datatype.
    unsafe {
        let Some(layout) = datatypes::layout_in_use(*datatype) else {
            end_the_job("MPI has called a reduction's op with another datatype than the reduction's")
        };
        let pairs = || {
            layout
                .elements(length(*count))
                .map(|(offset, element)| (element, address(left, offset), address(right, offset)))
        };
        let combine = || pairs().for_each(|(element, left, right)| element.combine(Op::ALL[OP], left, right, right));
        join_standing_invitation();
        if IS_LOCAL.get() || !layout.is_taped() {
            return combine();
        }
        record_op(pairs().flat_map(|(element, left, right)| element.reals(left).chain(element.reals(right))), || {
            forbid_in_preaccumulation(|| "a reduction");
            combine();
        });
    }
}

/// # Safety
/// MPI runs.
pub unsafe fn start() -> Outcome {
    let functions: [Function; REDUCING] =
        [reduce::<0>, reduce::<1>, reduce::<2>, reduce::<3>, reduce::<4>, reduce::<5>];
    let declared = [0, 1].into_iter().flat_map(|commutes| functions.map(|function| (Some(function), commutes)));
    // SAFETY: the functions have the signature that MPI asks for.
    let create = |(function, commutes)| unsafe { output(|op| ffi::PMPI_Op_create(function, commutes, op)) };
    let ops = declared.map(create).collect::<Outcome<_>>()?;
    lock(&OURS).0 = ops;
    Ok(())
}

/// # Safety
/// MPI still runs.
pub unsafe fn stop() {
    let ops = take(&mut lock(&OURS).0);
    // SAFETY: the handles are ours.
    ops.into_iter().for_each(|mut op| _ = unsafe { ffi::PMPI_Op_free(&mut op) });
}

/// The op that MPI is to run on such items, in place of the program's.
///
/// A minimum or a maximum is declared not to commute unless it `must_commute`. MPI then keeps the ranks' order, which
/// decides ties.
pub fn substitute(handle: MPI_Op, layout: &Layout, must_commute: bool) -> Outcome<MPI_Op> {
    if !is_predefined(handle) {
        return Ok(handle);
    }
    let mut index = 0;
    for kind in layout.kinds() {
        refuse_unless!(kind.is_some(), MPI_ERR_OP, "the datatype mixes ampi's with others, so it needs a user op");
        index = kind.map_or(Ok(0), |element| predefined(handle, element).map(|op| op as usize))?;
    }
    refuse_unless!(index < REDUCING, MPI_ERR_OP, "MPI_REPLACE and MPI_NO_OP are only for accumulates");
    let commutes = must_commute || matches!(Op::ALL[index], Op::Sum | Op::Prod);
    Ok(lock(&OURS).0[index + usize::from(commutes) * REDUCING])
}

/// MPI passes an op no data of its own, so each function of the program needs a function of ours.
static PROGRAMS: [OnceLock<Function>; 256] = [const { OnceLock::new() }; 256];

unsafe extern "C" fn trampoline<const SLOT: usize>(
    left: *mut c_void,
    right: *mut c_void,
    count: *mut c_int,
    datatype: *mut MPI_Datatype,
) {
    // SAFETY: MPI's arguments are passed on.
    unsafe { run_programs(SLOT, left, right, count, datatype) }
}

/// A pause is lifted whatever the datatype, since bytes may be `Real`s too.
#[inline(never)]
unsafe fn run_programs(
    slot: usize,
    left: *mut c_void,
    right: *mut c_void,
    count: *mut c_int,
    datatype: *mut MPI_Datatype,
) {
    let tape = join_standing_invitation().then(innermost).flatten();
    let is_of_concern = !IS_LOCAL.get() && tape.is_none_or(|tape| tape.is_local);
    // SAFETY: MPI passes a datatype and a count.
    let (layout, items) =
        unsafe { (is_of_concern.then(|| datatypes::layout_in_use(*datatype)).flatten(), length(*count)) };
    let elements = |buffer: *mut c_void| {
        let all = layout.iter().flat_map(move |layout| layout.elements(items));
        all.map(move |(offset, element)| (element, address(buffer, offset)))
    };
    if layout.as_ref().is_some_and(|layout| layout.is_taped()) {
        forbid_in_preaccumulation(|| "a reduction");
    }
    // SAFETY: both buffers have so many items.
    let is_lossy =
        loses_derivatives(elements(left).chain(elements(right)).flat_map(|(kind, at)| unsafe { kind.reals(at) }));
    let mut function = PROGRAMS[slot].get();
    // SAFETY: MPI's arguments are passed on.
    let mut run_once = || _ = function.take().map(|function| unsafe { function(left, right, count, datatype) });
    if is_paused() && !IS_LOCAL.get() {
        // It runs nothing inside an external adjoint, where the pause must stay.
        unpaused(&mut run_once);
    }
    run_once();
    if is_lossy {
        // SAFETY: as above.
        elements(right).for_each(|(element, at)| unsafe { element.mark_as_lost(at) });
    }
}

macro_rules! trampolines {
    ($($digit:literal)*) => { trampolines!([$($digit)*] $($digit)*) };
    ($digits:tt $($high:literal)*) => { [$(trampolines!(@row $high $digits)),*] };
    (@row $high:literal [$($low:literal)*]) => { [$(trampoline::<{ 16 * $high + $low }>),*] };
}

static TRAMPOLINES: [[Function; 16]; 16] = trampolines!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);

fn behind_trampoline(function: Function) -> Outcome<Function> {
    let slot = PROGRAMS.iter().position(|slot| std::ptr::fn_addr_eq(*slot.get_or_init(|| function), function));
    let cause = || format!("a program can make ops of at most {} different functions", PROGRAMS.len());
    slot.map(|slot| TRAMPOLINES.as_flattened()[slot])
        .ok_or_else(|| Failure::Refused(ffi::MPI_ERR_OTHER as c_int, cause()))
}

macro_rules! op_create {
    ($suffix:literal, $count:ty, $displacement:ty) => {
        intercept! {
            concat!("MPI_Op_create", $suffix), (function: Option<Function>, commutes: c_int, op: *mut MPI_Op),
            if expects_active_data(),
            |next| Handler::General.guard("MPI_Op_create", || {
                checked(next(function.map(behind_trampoline).transpose()?, commutes, op))
            })
        }
    };
}

for_each_count!(op_create);
