//! C's pointers as Rust's references. A null pointer is an error that names the argument.

use std::any::Any;
use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int};

use crate::error::{Error, Result, c_string, ensure, error};

/// `AMPI_ABI_VERSION` of `ampi.h`.
const ABI_VERSION: c_int = 1;

pub fn check_version(version: c_int) -> Result<()> {
    ensure!(
        version == ABI_VERSION,
        InvalidArgument,
        "the program was compiled with version {version} of ampi's binary interface, but this library has version \
         {ABI_VERSION}: compile it again with this library's headers"
    );
    Ok(())
}

#[inline]
pub fn required<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.ok_or_else(|| error!(InvalidArgument, "`{name}` is null"))
}

#[inline]
fn check_array<T>(start: *const T, count: usize, name: &str) -> Result<()> {
    let is_valid = !start.is_null() && count <= isize::MAX as usize / size_of::<T>();
    if is_valid { Ok(()) } else { Err(bad_array(start.is_null(), count, name)) }
}

/// It is out of line, since statements and inputs check their arrays millions of times.
#[cold]
#[inline(never)]
fn bad_array(is_null: bool, count: usize, name: &str) -> Error {
    match is_null {
        true => error!(InvalidArgument, "`{name}` is null"),
        false => error!(InvalidArgument, "`{name}` cannot have {count} items"),
    }
}

/// # Safety
/// `start` is null, or points to `count` items that nothing changes during `'a`.
#[inline]
pub unsafe fn array<'a, T>(start: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    // SAFETY: passed on to the caller.
    check_array(start, count, name).map(|()| unsafe { std::slice::from_raw_parts(start, count) })
}

/// # Safety
/// `start` is null, or points to `count` items that nothing else uses during `'a`.
#[inline]
pub unsafe fn array_mut<'a, T>(start: *mut T, count: usize, name: &str) -> Result<&'a mut [T]> {
    if count == 0 {
        return Ok(&mut []);
    }
    // SAFETY: passed on to the caller.
    check_array(start, count, name).map(|()| unsafe { std::slice::from_raw_parts_mut(start, count) })
}

/// # Safety
/// `start` is null, or points to a C string that nothing changes during `'a`.
pub unsafe fn text<'a>(start: *const c_char, name: &str) -> Result<&'a str> {
    check_array(start, 1, name)?;
    // SAFETY: passed on to the caller.
    unsafe { CStr::from_ptr(start) }.to_str().map_err(|_| error!(InvalidArgument, "`{name}` is not UTF-8"))
}

/// The memory behind the pointers that a call hands to C.
#[derive(Default)]
pub struct Loan(Vec<Box<dyn Any>>);

impl Loan {
    pub fn array<T: 'static>(&mut self, items: Vec<T>) -> *const T {
        let start = items.as_ptr();
        self.0.push(Box::new(items));
        start
    }

    pub fn text(&mut self, text: &str) -> *const c_char {
        self.array(c_string(text).into_bytes_with_nul()).cast()
    }

    /// Keeps the memory until this thread's next loan.
    pub fn keep(self) {
        thread_local!(static LAST: Cell<Loan> = Cell::default());
        let mut loan = Some(self);
        _ = LAST.try_with(|last| last.set(loan.take().unwrap_or_default()));
        // A destructor may borrow after its thread's own have run. That memory is never freed.
        std::mem::forget(loan);
    }
}
