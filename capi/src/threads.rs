//! Lets any thread compute with the values of the innermost recording.
//!
//! Whenever the program's own code runs, that recording has a standing invitation. Whatever concerns a whole
//! recording first recalls it.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, AtomicU64, Ordering};

use ampi_tape::hook::statements::{
    Innermost, Team, innermost, invite, is_outside_preaccumulation, join_standing_invitation,
};

use crate::error::{Result, ensure};

#[unsafe(no_mangle)]
#[allow(non_upper_case_globals)]
static ampi_open_recordings: AtomicI32 = AtomicI32::new(0);

/// The number of the tape that has the invitation, or 0.
static INVITED: AtomicU64 = AtomicU64::new(0);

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

#[derive(Default)]
struct Host {
    invitation: Option<Arc<Team>>,
    /// The regions that cover all threads. The innermost is last.
    regions: Vec<Arc<str>>,
}

thread_local! {
    /// It has no destructor, since a global's destructor may still close a recording.
    static HOST: ManuallyDrop<RefCell<Host>> = Default::default();
}

fn with_host<T>(action: impl FnOnce(&mut Host) -> T) -> T {
    HOST.with(|host| action(&mut host.borrow_mut()))
}

fn invite_all() {
    // The sweep has the tapes of a recording whose external adjoint is running.
    let Some(tape) = innermost().filter(|tape| !tape.is_swept && !tape.is_local) else { return };
    with_host(|host| {
        host.invitation = invite();
        if let Some(team) = &mut host.invitation {
            Arc::get_mut(team).expect("no thread has joined yet").set_region(host.regions.last().cloned());
            team.make_standing();
            INVITED.store(tape.name.number(), Ordering::Relaxed);
        }
    });
}

fn recall_all() {
    if let Some(team) = with_host(|host| host.invitation.take()) {
        INVITED.store(0, Ordering::Relaxed);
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

/// Runs `action` with all threads' tapes at hand. Only the thread that opens the recordings calls this.
pub fn alone<T>(action: impl FnOnce() -> Result<T>) -> Result<T> {
    ensure!(
        !innermost().is_some_and(|tape| tape.is_local),
        InvalidState,
        "this call concerns a whole recording, and cannot be made inside a preaccumulation"
    );
    recall_all();
    let _invite = Finally(invite_all);
    action()
}

/// Runs the program's own code from within [`alone`].
pub fn together<T>(code: impl FnOnce() -> T) -> T {
    invite_all();
    let _recall = Finally(recall_all);
    code()
}

/// As [`alone`], for a change to the innermost recording. If there is none to share, it just runs `action`.
pub fn change_for_all<T>(action: impl FnOnce() -> T) -> Result<T> {
    if INVITED.load(Ordering::Relaxed) == 0 {
        return Ok(action());
    }
    ensure!(with_host(|host| host.invitation.is_some()), InvalidState, "{WRONG_THREAD}");
    alone(|| Ok(action()))
}

/// Why a call is refused on another thread.
pub const WRONG_THREAD: &str = "this call concerns a whole recording, so it is for the thread that called `MPI_Init`, \
    while no other thread computes";

/// Names the region of the threads that join from the next invitation on. `None` ends the last one.
pub fn change_region(name: Option<&str>) {
    with_host(|host| match name {
        Some(name) => host.regions.push(name.into()),
        None => drop(host.regions.pop()),
    });
}

/// The tape that this thread's operations go to, if need be by joining the invitation.
#[inline]
pub fn own_tape() -> Option<Innermost> {
    innermost().or_else(|| (INVITED.load(Ordering::Relaxed) != 0 && join_standing_invitation()).then(innermost)?)
}

/// Whether this thread's statements go to the recording with this number, if need be by joining it.
#[inline]
pub fn records_for(recording: u64) -> bool {
    recording != 0
        && INVITED.load(Ordering::Relaxed) == recording
        && (is_outside_preaccumulation() || (join_standing_invitation() && is_outside_preaccumulation()))
}
