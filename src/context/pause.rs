//! Work that is done later than the user's call for it, but must be recorded as if it were done then.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use ampi_tape::hook::{self, TapeId};
use ampi_tape::{is_paused, pause};

/// The innermost tape at some moment, and whether it was paused.
#[derive(Clone, Copy)]
pub(crate) struct PauseState(Option<(TapeId, bool)>);

impl PauseState {
    pub fn now() -> Self {
        Self(hook::innermost().map(|tape| (tape, is_paused())))
    }

    /// Runs `action` paused or not as the tape was at that moment.
    pub fn restore_for<T>(self, action: impl FnOnce() -> T) -> T {
        match self.0 {
            Some((_, true)) => {
                let _paused = pause();
                action()
            }
            Some((tape, false)) if is_paused() && hook::innermost() == Some(tape) => {
                let (mut action, mut result) = (Some(action), None);
                // A panic waits until the pauses are back, since their guards will take them off again.
                let mut run = || action.take().map(|action| catch_unwind(AssertUnwindSafe(action)));
                hook::unpaused(|| result = run());
                // The pause of a tape that is being swept cannot be lifted.
                result.or_else(run).expect("it has run once").unwrap_or_else(|panic| resume_unwind(panic))
            }
            _ => action(),
        }
    }
}
