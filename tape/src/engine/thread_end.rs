//! When a thread's stack of recordings ends.
//!
//! Usually that is among the thread's other thread-locals. But a program in C++ computes in the destructors of its own
//! thread-locals and globals, which may run later. For such a thread the stack *lasts*: it ends with the destructor of a
//! POSIX key. That runs after all thread-locals', runs again if another key's has used the stack, and never runs in a
//! thread that ends the process.

use std::cell::Cell;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Unused,
    Ended,
    Usual,
    Lasting,
}

/// Ends the stack, unless that lasts.
struct Guard(Cell<Option<fn()>>);

thread_local! {
    static PHASE: Cell<Phase> = const { Cell::new(Phase::Unused) };
    static GUARD: Guard = const { Guard(Cell::new(None)) };
}

impl Drop for Guard {
    fn drop(&mut self) {
        if PHASE.get() == Phase::Usual {
            PHASE.set(Phase::Ended);
            self.0.get().inspect(|end| end());
        }
    }
}

/// Whether this thread's stack may be used. If so, `end` will be called to end it.
#[inline]
pub fn is_usable(end: fn()) -> bool {
    matches!(PHASE.get(), Phase::Usual | Phase::Lasting) || begin(end)
}

#[cold]
fn begin(end: fn()) -> bool {
    let is_guarded = PHASE.get() == Phase::Unused && GUARD.try_with(|guard| guard.0.set(Some(end))).is_ok();
    PHASE.set(if is_guarded { Phase::Usual } else { Phase::Ended });
    is_guarded
}

/// Lets this thread's stack last, even if it has ended once.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub fn last(end: fn()) {
    unsafe extern "C" fn destructor(end: *mut libc::c_void) {
        PHASE.set(Phase::Ended);
        // SAFETY: the key holds nothing but such a function.
        unsafe { std::mem::transmute::<*mut libc::c_void, fn()>(end)() }
    }

    static KEY: std::sync::LazyLock<Option<libc::pthread_key_t>> = std::sync::LazyLock::new(|| {
        let mut key = 0;
        // SAFETY: the destructor stays loaded, since only libampi calls this.
        (unsafe { libc::pthread_key_create(&mut key, Some(destructor)) } == 0).then_some(key)
    });
    // SAFETY: the key is never deleted.
    let arm = |key| unsafe { libc::pthread_setspecific(key, end as *const libc::c_void) } == 0;
    if PHASE.get() != Phase::Lasting && KEY.is_some_and(arm) {
        PHASE.set(Phase::Lasting);
    }
}

#[cfg(not(target_os = "linux"))]
pub fn last(_: fn()) {}
