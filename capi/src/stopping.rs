//! Stopping and resuming the innermost recording.

use std::cell::RefCell;
use std::ffi::c_int;
use std::mem::ManuallyDrop;

use ampi::Paused;
use ampi_tape::hook::{self, TapeId};

use crate::error::{Result, guard};
use crate::threads;

/// The tapes that the program has stopped.
pub type Stops = Vec<(TapeId, Paused)>;

thread_local! {
    /// It has no destructor, since the program's may still stop and resume. So it holds no memory while it is empty.
    static STOPS: ManuallyDrop<RefCell<Stops>> = const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

fn with_stops<T>(action: impl FnOnce(&mut Stops) -> T) -> T {
    STOPS.with(|stops| {
        let stops = &mut *stops.borrow_mut();
        let result = action(stops);
        stops.shrink_to_fit();
        result
    })
}

/// Exchanges this thread's stops. A callback starts with none, so that it cannot resume what its caller has stopped.
pub fn replace(stops: Stops) -> Stops {
    with_stops(|own| std::mem::replace(own, stops))
}

/// Resumes a tape, as before it ends.
#[inline]
pub fn lift(tape: TapeId) {
    if STOPS.with(|stops| !stops.borrow().is_empty()) {
        with_stops(|stops| stops.retain(|&(stopped, _)| stopped != tape));
    }
}

/// A preaccumulation's tape is this thread's own, so the other threads are left alone.
fn change(is_local: bool, action: impl FnOnce()) -> Result<()> {
    if is_local {
        action();
        return Ok(());
    }
    threads::change_for_all(action)
}

#[unsafe(no_mangle)]
extern "C" fn ampi_stop_recording() -> c_int {
    guard("stop_recording", || match threads::own_tape() {
        Some(tape) if tape.is_recording => {
            change(tape.is_local, || with_stops(|stops| stops.push((tape.name, ampi::pause()))))
        }
        _ => Ok(()),
    })
}

#[unsafe(no_mangle)]
extern "C" fn ampi_resume_recording() -> c_int {
    guard("resume_recording", || match threads::own_tape() {
        Some(tape) if !tape.is_recording => change(tape.is_local, || hook::innermost().into_iter().for_each(lift)),
        _ => Ok(()),
    })
}

#[unsafe(no_mangle)]
extern "C" fn ampi_is_recording() -> bool {
    crate::error::catching(|| Ok(threads::own_tape().is_some_and(|tape| tape.is_recording))).unwrap_or(false)
}
