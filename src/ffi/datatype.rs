//! MPI's datatypes and reduction ops, and plain elements seen as bytes.

use std::any::TypeId;
use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;

use ampi_tape::Element;
use ampi_tape::hook::{Basic, Signature};
use mpi::ffi;
use rustc_hash::FxHashMap;

use super::errors::{checked, output};
use super::{ampi_byte, ampi_double_int, ampi_maxloc, ampi_minloc, c_count};
use crate::error::Result;

/// The elements' own memory, if that is their packed form.
#[inline]
pub(crate) fn bytes_of<E: Element>(items: &[E]) -> Option<&[u8]> {
    // SAFETY: a packed element has no padding.
    const { Signature::is_packed::<E>() }
        .then(|| unsafe { std::slice::from_raw_parts(items.as_ptr().cast(), size_of_val(items)) })
}

/// As [`bytes_of`], to be written.
#[inline]
pub(crate) fn bytes_of_mut<E: Element>(items: &mut [E]) -> Option<&mut [u8]> {
    // SAFETY: a packed element has no padding, and every bit pattern is a valid one.
    const { Signature::is_packed::<E>() }
        .then(|| unsafe { std::slice::from_raw_parts_mut(items.as_mut_ptr().cast(), size_of_val(items)) })
}

/// The datatype that a call is counted in, and its size in bytes.
///
/// Except in a reduction it is a basic type, such as `MPI_DOUBLE`. Two ranks may group the same values differently, as
/// `[f64; 2]` and as `f64`. Open MPI cuts a long collective into segments of whole datatypes, so with a datatype for
/// each grouping they would cut at different places.
#[derive(Clone, Copy)]
pub(crate) struct Unit {
    pub(super) raw: ffi::MPI_Datatype,
    pub(super) size: usize,
}

impl Unit {
    /// The unit of an element whose fields are all of this `basic` type. One of mixed fields is counted in bytes.
    #[inline]
    pub fn of(basic: Option<Basic>) -> Self {
        // SAFETY: these are constants of the library.
        let raw = unsafe {
            match basic {
                Some(Basic::I8) => ffi::RSMPI_INT8_T,
                Some(Basic::I16) => ffi::RSMPI_INT16_T,
                Some(Basic::I32) => ffi::RSMPI_INT32_T,
                Some(Basic::I64) => ffi::RSMPI_INT64_T,
                Some(Basic::U8) => ffi::RSMPI_UINT8_T,
                Some(Basic::U16) => ffi::RSMPI_UINT16_T,
                Some(Basic::U32) => ffi::RSMPI_UINT32_T,
                Some(Basic::U64) => ffi::RSMPI_UINT64_T,
                Some(Basic::F32) => ffi::RSMPI_FLOAT,
                Some(Basic::F64) => ffi::RSMPI_DOUBLE,
                Some(Basic::Bool) => ffi::RSMPI_C_BOOL,
                None => ampi_byte(),
            }
        };
        Self { raw, size: basic.map_or(1, Basic::size) }
    }

    /// The unit of ampi's own messages: 8 bytes.
    pub fn words() -> Self {
        Self::of(Some(Basic::F64))
    }

    /// How many whole units `bytes` are.
    #[inline]
    pub(super) fn count(self, bytes: usize) -> usize {
        if self.size.is_power_of_two() { bytes >> self.size.trailing_zeros() } else { bytes / self.size }
    }

    /// The count and the datatype of a message of `bytes`. If an `int` cannot count its units, it is one derived type.
    #[inline]
    pub(super) fn message(self, bytes: usize) -> Result<(c_int, Datatype)> {
        let units = self.count(bytes);
        match c_int::try_from(units) {
            Ok(count) => Ok((count, self.repeated(1)?)),
            Err(_) => Ok((1, self.repeated(units)?)),
        }
    }

    /// The datatype of so many units side by side.
    #[inline]
    pub(super) fn repeated(self, units: usize) -> Result<Datatype> {
        if units == 1 { Ok(Datatype { raw: self.raw, is_derived: false }) } else { self.derive_repeated(units) }
    }

    #[cold]
    fn derive_repeated(self, units: usize) -> Result<Datatype> {
        const CHUNK: usize = 1 << 30;
        if let Ok(count) = c_int::try_from(units) {
            // SAFETY: the unit's type is live.
            return Datatype::derive(|new| unsafe { ffi::MPI_Type_contiguous(count, self.raw, new) });
        }
        let (chunk, rest) = (self.derive_repeated(CHUNK)?, units % CHUNK);
        let (counts, types) = ([c_count(units / CHUNK)?, rest as c_int], [chunk.raw, self.raw]);
        let offsets = [0, ((units - rest) * self.size) as ffi::MPI_Aint];
        // SAFETY: both types are live, and each list has two entries.
        Datatype::derive(|new| unsafe {
            ffi::MPI_Type_create_struct(2, counts.as_ptr(), offsets.as_ptr(), types.as_ptr(), new)
        })
    }
}

/// A datatype, which is freed with this value if ampi has derived it.
///
/// A call that has been started with it is unharmed by that (MPI 3.1, section 4.1.9).
pub(super) struct Datatype {
    pub raw: ffi::MPI_Datatype,
    is_derived: bool,
}

impl Datatype {
    /// Runs one of MPI's constructors, and commits the result.
    pub fn derive(constructor: impl FnOnce(*mut ffi::MPI_Datatype) -> c_int) -> Result<Self> {
        let mut derived = Self { raw: output(constructor)?, is_derived: true };
        // SAFETY: the type has just been made.
        checked(|| unsafe { ffi::MPI_Type_commit(&mut derived.raw) }).map(|()| derived)
    }
}

impl Drop for Datatype {
    #[inline]
    fn drop(&mut self) {
        if self.is_derived {
            // SAFETY: the type is ours.
            let _ = checked(|| unsafe { ffi::MPI_Type_free(&mut self.raw) });
        }
    }
}

/// MPI's own reduction ops.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Native {
    Sum,
    Product,
    Min,
    Max,
    /// This and the next work on `MPI_DOUBLE_INT`: a double, an int and four bytes of padding.
    MinLoc,
    MaxLoc,
    LogicalAnd,
    LogicalOr,
    LogicalXor,
    BitAnd,
    BitOr,
    BitXor,
}

/// An op that MPI calls back, on packed items (MPI 3.1, section 5.9.5).
pub(crate) trait Combine: 'static {
    const ITEM_BYTES: usize;
    const COMMUTATIVE: bool;

    /// Replaces each item of `right` by its combination with the one of `left`, which is from the lower ranks.
    fn combine(left: &[u8], right: &mut [u8]);
}

/// An op with the unit that it works on.
#[derive(Clone, Copy)]
pub(crate) struct RawOp {
    pub(super) raw: ffi::MPI_Op,
    pub unit: Unit,
}

impl RawOp {
    pub fn native(op: Native, basic: Option<Basic>) -> Self {
        // SAFETY: these are constants of the library.
        let raw = unsafe {
            match op {
                Native::Sum => ffi::RSMPI_SUM,
                Native::Product => ffi::RSMPI_PROD,
                Native::Min => ffi::RSMPI_MIN,
                Native::Max => ffi::RSMPI_MAX,
                Native::MinLoc => ampi_minloc(),
                Native::MaxLoc => ampi_maxloc(),
                Native::LogicalAnd => ffi::RSMPI_LAND,
                Native::LogicalOr => ffi::RSMPI_LOR,
                Native::LogicalXor => ffi::RSMPI_LXOR,
                Native::BitAnd => ffi::RSMPI_BAND,
                Native::BitOr => ffi::RSMPI_BOR,
                Native::BitXor => ffi::RSMPI_BXOR,
            }
        };
        let is_located = matches!(op, Native::MinLoc | Native::MaxLoc);
        Self { raw, unit: if is_located { Unit { raw: ampi_double_int(), size: 16 } } else { Unit::of(basic) } }
    }

    /// The op that calls `C`. It is made once, and lasts until ampi stops.
    pub fn calling<C: Combine>() -> Result<Self> {
        if let Some(op) = USER_OPS.with_borrow(|ops| ops.get(&TypeId::of::<C>()).map(|made| made.op)) {
            return Ok(op);
        }
        let size = C::ITEM_BYTES.max(1);
        let item = Unit::of(None).derive_repeated(size)?;
        // SAFETY: the callback has the signature that MPI asks for, and is used with this datatype only.
        let raw = output(|op| unsafe { ffi::MPI_Op_create(Some(call_back::<C>), C::COMMUTATIVE.into(), op) })?;
        let op = Self { raw, unit: Unit { raw: item.raw, size } };
        USER_OPS.with_borrow_mut(|ops| ops.insert(TypeId::of::<C>(), UserOp { op, _item: item }));
        Ok(op)
    }
}

/// Owns an op that ampi has made, and the datatype of its items.
struct UserOp {
    op: RawOp,
    _item: Datatype,
}

impl Drop for UserOp {
    fn drop(&mut self) {
        // SAFETY: the op is ours, and MPI keeps it alive for a call that still uses it.
        let _ = checked(|| unsafe { ffi::MPI_Op_free(&mut self.op.raw) });
    }
}

thread_local! {
    /// It has no destructor, since a program in C++ may still record in a global's.
    static USER_OPS: RefCell<ManuallyDrop<FxHashMap<TypeId, UserOp>>> = RefCell::default();
}

/// Frees the ops that ampi has made. MPICH would report their datatypes as leaked when it is finalized.
pub(super) fn release_ops() {
    drop(ManuallyDrop::into_inner(USER_OPS.take()));
}

unsafe extern "C" fn call_back<C: Combine>(
    left: *mut c_void,
    right: *mut c_void,
    count: *mut c_int,
    _: *mut ffi::MPI_Datatype,
) {
    // SAFETY: MPI passes two separate buffers of `count` items.
    unsafe {
        let bytes = *count as usize * C::ITEM_BYTES;
        if bytes > 0 {
            C::combine(
                std::slice::from_raw_parts(left.cast(), bytes),
                std::slice::from_raw_parts_mut(right.cast(), bytes),
            );
        }
    }
}
