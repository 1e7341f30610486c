//! Lets any thread compute with the values of the innermost recording.
//!
//! Whenever the program's own code runs, that recording has a standing invitation. Whatever concerns a whole
//! recording first recalls it.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};

use ampi_tape::hook::statements::{Team, invite};

#[unsafe(no_mangle)]
#[allow(non_upper_case_globals)]
static ampi_open_recordings: AtomicI32 = AtomicI32::new(0);

/// Tells statements, as long as it lives, that there is a recording to ask.
pub struct Counted(());

impl Counted {
    pub fn new() -> Self {
        ampi_open_recordings.fetch_add(1, Ordering::Relaxed);
        Self(())
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        ampi_open_recordings.fetch_sub(1, Ordering::Relaxed);
    }
}

thread_local! {
    static INVITATION: ManuallyDrop<RefCell<Option<Arc<Team>>>> = const { ManuallyDrop::new(RefCell::new(None)) };
}

fn invite_all() {
    let team = invite().inspect(|team| team.make_standing());
    INVITATION.with(|invitation| invitation.replace(team));
}

fn recall_all() {
    if let Some(team) = INVITATION.with(|invitation| invitation.take()) {
        // SAFETY: `ampi.h` makes it the program's duty that no other thread computes during such a call.
        unsafe { team.recall() };
    }
}

struct Finally(fn());

impl Drop for Finally {
    fn drop(&mut self) {
        self.0();
    }
}

/// Runs `action` with all threads' tapes at hand. Only the job's thread calls this.
pub fn alone<T>(action: impl FnOnce() -> T) -> T {
    recall_all();
    let _invite = Finally(invite_all);
    action()
}
