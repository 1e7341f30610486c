//! Locks that ThreadSanitizer can see.
//!
//! A program in C++ may be compiled with it, but this library is not. The program's code writes and sweeps statements,
//! so every tape that passes from one thread to another would look like a race.

use std::ops::{Deref, DerefMut};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

type Hook = extern "C" fn(*const ());

/// The sanitizer's functions to acquire and to release, if the process has them.
static SANITIZER: LazyLock<Option<[Hook; 2]>> =
    LazyLock::new(|| Some([find(c"__tsan_acquire")?, find(c"__tsan_release")?]));

#[cfg(all(target_os = "linux", not(miri)))]
#[allow(unsafe_code)]
fn find(name: &std::ffi::CStr) -> Option<Hook> {
    // SAFETY: both functions take any address. Looking for them in vain leaves an error, which is not the program's.
    unsafe {
        let found = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        libc::dlerror();
        std::mem::transmute::<*mut libc::c_void, Option<Hook>>(found)
    }
}

#[cfg(not(all(target_os = "linux", not(miri))))]
fn find(_: &std::ffi::CStr) -> Option<Hook> {
    None
}

/// Tells the sanitizer that this thread has synchronised with all that have [released](note_release) `object`.
#[inline]
pub fn note_acquire<T>(object: &T) {
    SANITIZER.inspect(|[acquire, _]| acquire(std::ptr::from_ref(object).cast()));
}

#[inline]
pub fn note_release<T>(object: &T) {
    SANITIZER.inspect(|[_, release]| release(std::ptr::from_ref(object).cast()));
}

pub struct Guard<'a, T>(MutexGuard<'a, T>);

/// None of the tape's own state is locked while users' code runs, so a panic leaves nothing half done.
pub fn lock<T>(mutex: &Mutex<T>) -> Guard<'_, T> {
    let guard = mutex.lock().unwrap_or_else(PoisonError::into_inner);
    note_acquire(&*guard);
    Guard(guard)
}

impl<T> Drop for Guard<'_, T> {
    fn drop(&mut self) {
        note_release(&*self.0);
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}
