//! The scalars as datatypes of rsmpi, and what a reduction op does on them.
//!
//! A `Real` travels whole, with its identifier, so whoever uses it imports it.

#![allow(unsafe_code)]

use std::any::TypeId;
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::Mutex;

use bytemuck::Pod;
use mpi::datatype::{DatatypeRef, Equivalence, SystemDatatype};
use mpi::ffi::{self, MPI_Datatype};
use mpi::raw::FromRaw;

use crate::engine::{CONSTANT, Error, ErrorKind, Id, lock, reduction, stack};
use crate::scalar::data::Fold;
use crate::scalar::{Dual, Private, Real, Scalar, Value, words};

/// What MPI passes to an op.
pub struct Operands {
    /// The elements of the lower ranks.
    pub left: *const c_void,
    /// The elements of the higher ranks, which the results replace.
    pub right: *mut c_void,
    /// The elements in each.
    pub count: usize,
    /// Whether there has been a sweep, a rewind or a change of recording since the reduction began.
    pub is_late: bool,
}

struct Known {
    scalar: TypeId,
    datatype: MPI_Datatype,
    fold: unsafe fn(Fold, Operands),
}

// SAFETY: a datatype's handle is the same on all threads, although some libraries make it a pointer.
unsafe impl Send for Known {}

static KNOWN: Mutex<Vec<Known>> = Mutex::new(Vec::new());

// SAFETY: the datatype is the value's `f64`s, and then the identifier. Any bits make a `Real`.
unsafe impl<V: Value> Equivalence for Real<V> {
    type Out = SystemDatatype;

    fn equivalent_datatype() -> SystemDatatype {
        datatype::<Self>(words::<V>(), 1)
    }
}

// SAFETY: a `Dual` is so many `f64`s.
unsafe impl<V: Value, const N: usize> Equivalence for Dual<V, N> {
    type Out = SystemDatatype;

    fn equivalent_datatype() -> SystemDatatype {
        datatype::<Self>(words::<Self>(), 0)
    }
}

/// The datatype of `T`, which is made on first use and lasts until MPI is finalized.
fn datatype<T: Scalar + Pod>(doubles: usize, identifiers: c_int) -> SystemDatatype {
    let known = &mut *lock(&KNOWN);
    let found = known.iter().find(|known| known.scalar == TypeId::of::<T>()).map(|known| known.datatype);
    // SAFETY: as with rsmpi's own calls, MPI runs. Each list has two entries, and the type is freed only with MPI's end.
    unsafe {
        DatatypeRef::from_raw(found.unwrap_or_else(|| {
            let (counts, offsets) =
                ([doubles as c_int, identifiers], [0, (doubles * size_of::<f64>()) as ffi::MPI_Aint]);
            let (types, mut datatype) = ([ffi::RSMPI_DOUBLE, ffi::RSMPI_UINT64_T], ffi::RSMPI_DATATYPE_NULL);
            ffi::MPI_Type_create_struct(
                1 + identifiers,
                counts.as_ptr(),
                offsets.as_ptr(),
                types.as_ptr(),
                &mut datatype,
            );
            ffi::MPI_Type_commit(&mut datatype);
            at_finalize(move || _ = ffi::MPI_Type_free(&mut datatype));
            known.push(Known { scalar: TypeId::of::<T>(), datatype, fold: fold_as::<T> });
            datatype
        }))
    }
}

/// Has MPI call `release` as it is finalized, when it first deletes the attributes of `MPI_COMM_SELF` (MPI 3.1,
/// section 8.7.1).
///
/// # Safety
/// MPI must be running, and `release` must be safe to call on the thread that finalizes it.
pub unsafe fn at_finalize<F: FnOnce() + 'static>(release: F) {
    extern "C" fn copy(
        _: ffi::MPI_Comm,
        _: c_int,
        _: *mut c_void,
        _: *mut c_void,
        _: *mut c_void,
        copied: *mut c_int,
    ) -> c_int {
        // SAFETY: MPI passes room for the answer.
        unsafe { *copied = 0 };
        0
    }
    extern "C" fn delete<F: FnOnce()>(_: ffi::MPI_Comm, _: c_int, release: *mut c_void, _: *mut c_void) -> c_int {
        // SAFETY: the attribute is the box from below, and is deleted once.
        (unsafe { Box::from_raw(release.cast::<F>()) })();
        0
    }
    let mut key = 0;
    // SAFETY: passed on to the caller. A key that is freed lasts as long as its attribute.
    unsafe {
        ffi::MPI_Comm_create_keyval(Some(copy), Some(delete::<F>), &mut key, null_mut());
        ffi::MPI_Comm_set_attr(ffi::RSMPI_COMM_SELF, key, Box::into_raw(Box::new(release)).cast());
        ffi::MPI_Comm_free_keyval(&mut key);
    }
}

/// Combines the `operands`, if the `datatype` is a scalar's. False if it is not.
///
/// # Safety
/// The operands must be two separate buffers of that datatype.
pub unsafe fn fold(fold: Fold, datatype: MPI_Datatype, operands: Operands) -> bool {
    let of_scalar = lock(&KNOWN).iter().find(|known| known.datatype == datatype).map(|known| known.fold);
    // SAFETY: this is a constant of the library, and the rest is passed on to the caller.
    unsafe {
        let of_f64 = (datatype == ffi::RSMPI_DOUBLE).then_some(fold_as::<f64> as _);
        of_scalar.or(of_f64).map(|fold_as| fold_as(fold, operands)).is_some()
    }
}

/// # Safety
/// The operands must be two separate buffers of `T`, which need not be aligned.
unsafe fn fold_as<T: Scalar + Pod>(fold: Fold, Operands { left, right, count, is_late }: Operands) {
    let (left, right) = (left.cast::<T>(), right.cast::<T>());
    // SAFETY: passed on to the caller.
    let pair = |index: usize| unsafe { [left.add(index).read_unaligned(), right.add(index).read_unaligned()] };
    // SAFETY: as above.
    let store = |index: usize, result: T| unsafe { right.add(index).write_unaligned(result) };
    let combine = || (0..count).for_each(|index| store(index, T::fold_pair(fold, pair(index)[0], pair(index)[1])));
    if !T::mode(Private).is_taped {
        return combine();
    }
    let operands = || (0..count).flat_map(pair);
    let ids = || operands().map(|x| -> Id { x.split(Private).1 });
    if is_late && ids().any(|id| id != CONSTANT) {
        refuse(
            "a nonblocking reduction of `Real`s was open across a sweep, a rewind, or the start or end of a recording",
        );
    } else if matches!(fold, Fold::Min | Fold::Max) && operands().any(|x| x.value().is_nan()) {
        refuse("a minimum or a maximum over the ranks met a NaN");
    }
    reduction::record_op(ids(), combine);
}

fn refuse(cause: &str) {
    stack::with_innermost(|recording| recording.poison(Error::new(ErrorKind::Poisoned, cause)));
}
