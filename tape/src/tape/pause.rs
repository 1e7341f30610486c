//! Computing without recording.

use std::marker::PhantomData;

use crate::engine::recording::Recording;
use crate::engine::{Error, ErrorKind, TapeId, stack};

/// Keeps a recording paused until it is dropped.
#[derive(Debug)]
#[must_use = "the recording resumes when this is dropped"]
pub struct Paused {
    tape: Option<TapeId>,
    this_thread: PhantomData<*const ()>,
}

/// Pauses the thread's innermost recording, if there is one. What is computed meanwhile is constant.
///
/// ```
/// use ampi_tape::{Tape, pause};
///
/// let tape = Tape::new();
/// let x = tape.input(&3.0);
/// let frozen = {
///     let _paused = pause();
///     x * x
/// };
/// assert_eq!(tape.gradient(frozen * x)?.of(&x)?, 9.0);
/// # Ok::<(), ampi_tape::Error>(())
/// ```
pub fn pause() -> Paused {
    let pause = |recording: &mut Recording| {
        if recording.is_worker() {
            let message =
                "a pause covers all threads, and cannot begin inside `parallel::scope`; pause around the scope";
            recording.poison(Error::new(ErrorKind::Unsupported, message));
        }
        recording.status.pauses += 1;
        recording.name
    };
    Paused { tape: stack::with_innermost(pause), this_thread: PhantomData }
}

/// Whether the thread's innermost recording is paused.
#[inline]
pub fn is_paused() -> bool {
    stack::peek(|recording| recording.status.pauses > 0).unwrap_or(false)
}

impl Drop for Paused {
    fn drop(&mut self) {
        stack::try_with(|stack| {
            if let Some(level) = self.tape.and_then(|tape| stack.level(tape)) {
                stack.at(level).status.pauses -= 1;
            }
        });
    }
}
