//! Defines a function of MPI, and finds the definition that it hides.
//!
//! A profiler defines `MPI_X` and calls `PMPI_X`. If it comes before this library, only `PMPI_X` reaches us, so both
//! names are ours. If it comes after, we call its `MPI_X`, and let its call of `PMPI_X` pass.

use std::cell::Cell;
use std::ffi::{CString, c_void};
use std::mem::MaybeUninit;
use std::ptr::{self, null, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::Relaxed};

use super::refusal::end_the_job;

static EXPECTS_ACTIVE_DATA: AtomicBool = AtomicBool::new(false);

/// Whether any part of the program was compiled with ampi's header.
#[inline]
pub fn expects_active_data() -> bool {
    EXPECTS_ACTIVE_DATA.load(Relaxed)
}

#[unsafe(no_mangle)]
pub extern "C" fn ampi_detail_expect_active_data() {
    EXPECTS_ACTIVE_DATA.store(true, Relaxed);
}

thread_local! {
    /// The function that this thread has just passed on to a profiler.
    static WITH_PROFILER: Cell<*const Hidden> = const { Cell::new(null()) };
}

/// The definitions of one function that come after ours.
pub struct Hidden {
    name: &'static str,
    /// MPI's own, once it is known that no profiler lies between.
    pub direct: AtomicPtr<c_void>,
    addresses: OnceLock<Addresses>,
}

#[derive(Clone, Copy)]
struct Addresses {
    mpi: usize,
    profiler: Option<usize>,
}

/// The next definition of a symbol, and the shared object that has it.
fn find_next(name: &str) -> Option<(usize, *mut c_void)> {
    let (name, mut info) = (CString::new(name).ok()?, MaybeUninit::uninit());
    // SAFETY: the name ends with a zero, and `dladdr` fills the information if it succeeds.
    unsafe {
        let address = libc::dlsym(libc::RTLD_NEXT, name.as_ptr());
        (libc::dladdr(address, info.as_mut_ptr()) != 0).then(|| (address as usize, info.assume_init().dli_fbase))
    }
}

impl Hidden {
    pub const fn new(name: &'static str) -> Self {
        Self { name, direct: AtomicPtr::new(null_mut()), addresses: OnceLock::new() }
    }

    fn addresses(&self) -> Addresses {
        *self.addresses.get_or_init(|| {
            let Some((mpi, library)) = find_next(&format!("P{}", self.name)) else {
                end_the_job(&format!("`P{}` was not found: link libampi before a shared MPI library", self.name))
            };
            let profiler = find_next(self.name).filter(|&(_, object)| object != library).map(|(address, _)| address);
            if profiler.is_none() {
                self.direct.store(mpi as *mut c_void, Relaxed);
            }
            Addresses { mpi, profiler }
        })
    }

    /// Whether a call of the `PMPI_` name is the profiler's answer to ours, so that our work is done already.
    pub fn is_back_from_profiler(&self) -> bool {
        ptr::eq(WITH_PROFILER.replace(null()), self)
    }

    /// Runs `call` with the next definition's address. A call of the `PMPI_` name is not for profilers.
    pub fn forward<R>(&self, is_for_profilers: bool, call: impl FnOnce(*mut c_void) -> R) -> R {
        let Addresses { mpi, profiler } = self.addresses();
        let Some(profiler) = profiler.filter(|_| is_for_profilers) else { return call(mpi as *mut c_void) };
        WITH_PROFILER.set(self);
        let result = call(profiler as *mut c_void);
        WITH_PROFILER.set(null());
        result
    }
}

/// Defines a function under its `MPI_` and its `PMPI_` name. Unless the condition holds, it is one jump to MPI's own.
/// In the body, the first name is a closure that passes the call on.
macro_rules! intercept {
    ($name:expr, ($($argument:ident: $type:ty),* $(,)?), if $condition:expr, |$next:ident| $body:expr) => {
        const _: () = {
            use std::ffi::{c_int, c_void};

            static HIDDEN: $crate::mpi::intercept::Hidden = $crate::mpi::intercept::Hidden::new($name);

            #[inline(always)]
            #[allow(clippy::too_many_arguments)]
            unsafe fn call(address: *mut c_void, $($argument: $type),*) -> c_int {
                type Signature = unsafe extern "C" fn($($type),*) -> c_int;
                // SAFETY: the address is that of MPI's function of this name, which has this signature.
                unsafe { std::mem::transmute::<*mut c_void, Signature>(address)($($argument),*) }
            }

            #[inline(never)]
            #[allow(unused_unsafe)]
            unsafe extern "C" fn work<const IS_FOR_PROFILERS: bool>($($argument: $type),*) -> c_int {
                // SAFETY: the program's arguments are valid for this function of MPI.
                unsafe {
                    let $next = |$($argument: $type),*| {
                        HIDDEN.forward(IS_FOR_PROFILERS, |address| call(address, $($argument),*))
                    };
                    let is_done = !IS_FOR_PROFILERS && HIDDEN.is_back_from_profiler();
                    if $condition && !is_done { $body } else { $next($($argument),*) }
                }
            }

            #[inline(always)]
            #[allow(clippy::too_many_arguments)]
            unsafe fn enter<const IS_FOR_PROFILERS: bool>($($argument: $type),*) -> c_int {
                let direct = HIDDEN.direct.load(std::sync::atomic::Ordering::Relaxed);
                // SAFETY: as above.
                unsafe {
                    if $condition || direct.is_null() {
                        work::<IS_FOR_PROFILERS>($($argument),*)
                    } else {
                        call(direct, $($argument),*)
                    }
                }
            }

            #[unsafe(export_name = $name)]
            unsafe extern "C" fn by_mpi_name($($argument: $type),*) -> c_int {
                // SAFETY: as above.
                unsafe { enter::<true>($($argument),*) }
            }

            #[unsafe(export_name = concat!("P", $name))]
            unsafe extern "C" fn by_pmpi_name($($argument: $type),*) -> c_int {
                // SAFETY: as above.
                unsafe { enter::<false>($($argument),*) }
            }
        };
    };
}

/// Calls a macro for each type of count that the library has, with the suffix of the names and the types of a count
/// and of a displacement.
macro_rules! for_each_count {
    ($define:ident) => {
        $define!("", std::ffi::c_int, std::ffi::c_int);
        #[cfg(has_large_counts)]
        $define!("_c", ampi::mpi::ffi::MPI_Count, ampi::mpi::ffi::MPI_Aint);
    };
}

pub(super) use {for_each_count, intercept};

/// A count of either type. MPI refuses a negative one, and until then it stands for nothing.
pub fn length(count: impl TryInto<usize>) -> usize {
    count.try_into().unwrap_or(0)
}
