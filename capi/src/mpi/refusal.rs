//! Failing as MPI does: with an error code, through an object's error handler.

use std::collections::BTreeMap;
use std::ffi::{CString, c_int};
use std::io::Write;
use std::mem::MaybeUninit;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use ampi::mpi::environment::{is_finalized, is_initialized};
use ampi::mpi::ffi::{self, MPI_Comm, MPI_Win};

pub const SUCCESS: c_int = 0;

pub type Outcome<T = ()> = Result<T, Failure>;

pub enum Failure {
    /// MPI has failed with this code, and has called an error handler.
    Raised(c_int),
    /// We refuse the call, with one of MPI's error classes and a cause.
    Refused(c_int, String),
}

/// Returns a refusal of an error class, with a formatted cause, unless a condition holds.
macro_rules! refuse_unless {
    ($condition:expr, $class:ident, $($cause:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::mpi::refusal::Failure::Refused(ampi::mpi::ffi::$class as _, format!($($cause)*)));
        }
    };
}

pub(super) use refuse_unless;

pub fn checked(code: c_int) -> Outcome {
    if code == SUCCESS { Ok(()) } else { Err(Failure::Raised(code)) }
}

/// What a function of MPI writes through the pointer that `call` gives it.
///
/// # Safety
/// `T` is a handle or a number, or is made of them.
pub unsafe fn output<T>(call: impl FnOnce(*mut T) -> c_int) -> Outcome<T> {
    let mut value = MaybeUninit::zeroed();
    // SAFETY: all bits are valid for such a type.
    checked(call(value.as_mut_ptr())).map(|()| unsafe { value.assume_init() })
}

/// A panic cannot leave one of MPI's functions, so no lock is ever seen poisoned.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// One write keeps the line whole among other ranks' output.
pub fn print(line: &str) {
    _ = std::io::stderr().write_all(format!("ampi: {line}\n").as_bytes());
}

/// For a misuse that no error handler can be told of.
pub fn end_the_job(cause: &str) -> ! {
    print(cause);
    // The launcher needs a moment to pass the line on.
    std::thread::sleep(std::time::Duration::from_millis(50));
    if is_initialized() && !is_finalized() {
        // SAFETY: MPI runs.
        unsafe { ffi::PMPI_Abort(ffi::RSMPI_COMM_WORLD, 1) };
    }
    std::process::exit(1)
}

/// By text, the code and the standard class of each refusal. MPI cannot free a code, so each text gets only one.
static CODES: Mutex<BTreeMap<String, (c_int, c_int)>> = Mutex::new(BTreeMap::new());

/// MPICH 4 garbles the text of a code that is added to a standard class. So all are added to this one.
static OWN_CLASS: OnceLock<Option<c_int>> = OnceLock::new();

/// An error code of `class` with this text. A fatal handler may lose the text, so it is also printed, once.
pub fn error_code(class: c_int, text: String) -> c_int {
    let add = |text: &String| {
        print(text);
        let text = format!("ampi: {text}");
        let fitting = &text[..text.floor_char_boundary(ffi::MPI_MAX_ERROR_STRING as usize - 1)];
        let text = CString::new(fitting).unwrap_or_default();
        // SAFETY: MPI runs, and copies the text.
        unsafe {
            let own = (*OWN_CLASS.get_or_init(|| output(|own| ffi::PMPI_Add_error_class(own)).ok()))?;
            let code = output(|code| ffi::PMPI_Add_error_code(own, code)).ok()?;
            checked(ffi::PMPI_Add_error_string(code, text.as_ptr())).ok().map(|()| code)
        }
    };
    let known = lock(&CODES).get(&text).copied();
    known.map_or_else(
        || {
            let code = add(&text).unwrap_or(class);
            lock(&CODES).insert(text, (code, class));
            code
        },
        |(code, _)| code,
    )
}

#[inline]
pub fn has_refused() -> bool {
    OWN_CLASS.get().is_some()
}

/// The standard class of one of our codes.
pub fn class_of(code: c_int) -> Option<c_int> {
    lock(&CODES).values().find(|known| known.0 == code).map(|&(_, class)| class)
}

/// Whose error handler a call uses.
#[derive(Clone, Copy)]
pub enum Handler {
    Comm(MPI_Comm),
    Window(MPI_Win),
    /// That of the calls without an object, which MPI 4 has moved from the world to `MPI_COMM_SELF`.
    General,
}

impl Handler {
    /// Runs the body of the function `call`, and gives its code.
    pub unsafe fn guard(self, call: &str, body: impl FnOnce() -> Outcome) -> c_int {
        let code = match body() {
            Ok(()) => return SUCCESS,
            Err(Failure::Raised(code)) => return code,
            Err(Failure::Refused(class, cause)) => error_code(class, format!("`{call}`: {cause}")),
        };
        // SAFETY: the object is the program's argument.
        unsafe {
            match self {
                Self::Comm(comm) => ffi::PMPI_Comm_call_errhandler(comm, code),
                Self::Window(window) => ffi::PMPI_Win_call_errhandler(window, code),
                Self::General if ffi::MPI_VERSION < 4 => ffi::PMPI_Comm_call_errhandler(ffi::RSMPI_COMM_WORLD, code),
                Self::General => ffi::PMPI_Comm_call_errhandler(ffi::RSMPI_COMM_SELF, code),
            }
        };
        code
    }
}
