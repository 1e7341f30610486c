//! Errors and panics as C sees them: a code, and a text that the thread keeps.

use std::cell::{Cell, RefCell};
use std::ffi::{CString, c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};

pub use ampi::{Error, ErrorKind, Result};

/// Builds an [`Error`] of a kind, with a formatted cause.
macro_rules! error {
    ($kind:ident, $($cause:tt)*) => {
        ::ampi::hook::error(::ampi::ErrorKind::$kind, format!($($cause)*))
    };
}

/// Returns an [`Error`] unless a condition holds.
macro_rules! ensure {
    ($condition:expr, $($error:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::error!($($error)*));
        }
    };
}

pub(crate) use {ensure, error};

/// The kinds, in the order of their codes in `ampi.h`, from 1 on.
const KINDS: [ErrorKind; 14] = {
    use ErrorKind::*;
    [
        InvalidArgument,
        InvalidState,
        Truncated,
        TypeMismatch,
        Mismatch,
        SweepSkipped,
        TimedOut,
        TooLarge,
        Tape,
        Storage,
        NotConverged,
        Other,
        Mpi,
        Stopped,
    ]
};

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
    /// The error of a destructor that runs after the thread's own. It is never freed.
    static LATE_ERROR: Cell<*const c_char> = const { Cell::new(c"".as_ptr()) };
}

fn code_of(kind: ErrorKind) -> c_int {
    KINDS.iter().position(|&known| known == kind).map_or_else(|| code_of(ErrorKind::Other), |index| index as c_int + 1)
}

/// The kind of a code, which is `Other` if it is none of ampi's.
pub fn kind_of(code: c_int) -> ErrorKind {
    KINDS.into_iter().find(|&kind| code_of(kind) == code).unwrap_or(ErrorKind::Other)
}

/// Runs `action`, and turns a panic into an error.
#[inline]
pub fn catching<T>(action: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(action)).unwrap_or_else(|panic| Err(ampi::hook::error_of_panic(&*panic)))
}

/// The body of the C function that messages name as `call`. It gives 0 or the error's code.
#[inline]
pub fn guard(call: &str, action: impl FnOnce() -> Result<()>) -> c_int {
    catching(action).map_or_else(|error| report(call, &error), |()| 0)
}

/// `text` for C, which would take a zero byte for its end.
pub fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', " ")).unwrap_or_default()
}

/// The drivers name a function by its type, which is this crate's for all of a C++ program's.
fn without_type_names(text: &str) -> String {
    let mut pieces = text.split(concat!(" `", env!("CARGO_CRATE_NAME"), "::"));
    let first = pieces.next();
    first.into_iter().chain(pieces.map(|piece| piece.split_once('`').map_or(piece, |(_, rest)| rest))).collect()
}

/// An error in a sweep names the line that called the driver, which is this crate's too.
fn without_lines(text: &str) -> String {
    let mut pieces = text.split("` at capi/src/");
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |text, piece| text + "`" + piece.find(": ").map_or("", |end| &piece[end..]))
}

#[cold]
fn report(call: &str, error: &Error) -> c_int {
    let text = c_string(&without_lines(&without_type_names(&ampi::hook::describe(error, call))));
    if LAST_ERROR.try_with(|last| last.replace(text.clone())).is_err() {
        LATE_ERROR.set(text.into_raw());
    }
    code_of(error.kind())
}

#[unsafe(no_mangle)]
extern "C" fn ampi_last_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(LATE_ERROR.get())
}
