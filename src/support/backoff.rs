//! Pausing between polls, and noticing when a wait lasts long.

use std::time::{Duration, Instant};

use crate::support::settings::duration;

/// Spins at first, and then gives the core to others, which matters when ranks outnumber cores.
#[derive(Default)]
pub(crate) struct Backoff {
    polls: u64,
    may_sleep: bool,
}

impl Backoff {
    const SPINS: u64 = 256;

    /// For a wait that may be long and is not urgent.
    pub fn sleeping() -> Self {
        Self { polls: 0, may_sleep: true }
    }

    pub fn pause(&mut self) {
        self.polls += 1;
        if self.may_sleep && self.polls > 2 * Self::SPINS {
            std::thread::sleep(Duration::from_micros(200));
        } else if self.polls > Self::SPINS {
            std::thread::yield_now();
        }
    }
}

/// Times one wait.
pub(crate) struct WaitTimer {
    backoff: Backoff,
    since: Option<Instant>,
    next_warning: f32,
}

impl WaitTimer {
    pub fn new(first_warning: f32) -> Self {
        Self { backoff: Backoff::default(), since: None, next_warning: first_warning }
    }

    /// Pauses, and every few times returns how long the wait has lasted.
    ///
    /// The clock starts at the first pause. If ranks outnumber cores, MPI may give up the core in each poll, and even a
    /// few polls can take long.
    pub fn pause(&mut self) -> Option<Duration> {
        let since = *self.since.get_or_insert_with(Instant::now);
        self.backoff.pause();
        self.backoff.polls.is_multiple_of(16).then(|| since.elapsed())
    }

    /// How long the wait has lasted, if it ever paused.
    pub fn waited(&self) -> Option<Duration> {
        self.since.map(|since| since.elapsed())
    }

    /// Whether it is time to say what the wait is for. The time between two warnings grows.
    pub fn should_warn(&mut self, waited: Duration) -> bool {
        let is_due = waited > duration(self.next_warning);
        if is_due {
            self.next_warning = 4.0 * waited.as_secs_f32();
        }
        is_due
    }
}
