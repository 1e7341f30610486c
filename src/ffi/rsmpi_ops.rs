//! ampi's arithmetic ops, as MPI ops for rsmpi's reductions.
//!
//! ampi does not see those calls, and MPI may run the op of a nonblocking one inside any later call. So each op exists in
//! several copies, and a reduction gets the one of the present *period*: the time between two sweeps, rewinds or changes
//! of recording. An op that runs in another period knows that its reduction was open for too long.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use ampi_tape::hook::Fold;
use ampi_tape::hook::rsmpi::{self, Operands};
use mpi::ffi;

use super::datatype::{Native, RawOp};

/// The periods repeat after so many. It is a prime, so that no loop of recordings and sweeps soon comes back to its own.
const PERIODS: usize = 7;
const FOLDS: [(Fold, Native); 4] =
    [(Fold::Sum, Native::Sum), (Fold::Product, Native::Product), (Fold::Min, Native::Min), (Fold::Max, Native::Max)];

static PERIOD: AtomicUsize = AtomicUsize::new(0);

pub(crate) fn begin_period() {
    PERIOD.store((PERIOD.load(Ordering::Relaxed) + 1) % PERIODS, Ordering::Relaxed);
}

type Callback = unsafe extern "C" fn(*mut c_void, *mut c_void, *mut c_int, *mut ffi::MPI_Datatype);

unsafe extern "C" fn call_back<const FOLD: usize, const BEGUN: usize>(
    left: *mut c_void,
    right: *mut c_void,
    count: *mut c_int,
    datatype: *mut ffi::MPI_Datatype,
) {
    let ((fold, native), is_late) = (FOLDS[FOLD], PERIOD.load(Ordering::Relaxed) != BEGUN);
    // SAFETY: MPI passes two separate buffers of `count` items of the datatype.
    unsafe {
        if !rsmpi::fold(fold, *datatype, Operands { left, right, count: *count as usize, is_late }) {
            ffi::MPI_Reduce_local(left, right, *count, *datatype, RawOp::native(native, None).raw);
        }
    }
}

const fn callbacks<const F: usize>() -> [Callback; PERIODS] {
    [
        call_back::<F, 0>,
        call_back::<F, 1>,
        call_back::<F, 2>,
        call_back::<F, 3>,
        call_back::<F, 4>,
        call_back::<F, 5>,
        call_back::<F, 6>,
    ]
}

struct Handle(ffi::MPI_Op);

// SAFETY: an op's handle is the same on all threads, although some libraries make it a pointer.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

/// The op for a reduction that begins now. It is made on first use, and lasts until MPI is finalized.
pub(crate) fn op_for_rsmpi(fold: Fold) -> ffi::MPI_Op {
    const CALLBACKS: [[Callback; PERIODS]; 4] =
        [callbacks::<0>(), callbacks::<1>(), callbacks::<2>(), callbacks::<3>()];
    static OPS: [[OnceLock<Handle>; PERIODS]; 4] = [const { [const { OnceLock::new() }; _] }; _];
    let (index, period) = (fold as usize, PERIOD.load(Ordering::Relaxed));
    // In rank order, a tie goes to the lowest rank.
    let is_commutative = matches!(fold, Fold::Sum | Fold::Product);
    // SAFETY: as with rsmpi's own calls, MPI runs. The callback has the signature that it asks for.
    let create = || unsafe {
        let mut op = RawOp::native(Native::Sum, None).raw;
        ffi::MPI_Op_create(Some(CALLBACKS[index][period]), is_commutative.into(), &mut op);
        rsmpi::at_finalize(move || _ = ffi::MPI_Op_free(&mut op));
        Handle(op)
    };
    OPS[index][period].get_or_init(create).0
}
