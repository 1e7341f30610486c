//! Polling politely, and noticing when a wait lasts long.

use std::time::{Duration, Instant};

use crate::settings::duration;

/// Spins at first, and then gives the core to others, which matters when ranks outnumber cores.
#[derive(Default)]
pub(crate) struct Backoff {
    polls: u32,
    may_sleep: bool,
}

impl Backoff {
    const SPINS: u32 = 256;

    /// For a wait that may be long and is not urgent.
    pub fn sleeping() -> Self {
        Self { polls: 0, may_sleep: true }
    }

    pub fn pause(&mut self) {
        self.polls = self.polls.saturating_add(1);
        if self.may_sleep && self.polls > 2 * Self::SPINS {
            std::thread::sleep(Duration::from_micros(200));
        } else if self.is_past_spinning() {
            std::thread::yield_now();
        }
    }

    fn is_past_spinning(&self) -> bool {
        self.polls > Self::SPINS
    }
}

/// Times one wait.
pub(super) struct Patience {
    backoff: Backoff,
    since: Option<Instant>,
    next_warning: f32,
}

impl Patience {
    pub fn new(first_warning: f32) -> Self {
        Self { backoff: Backoff::default(), since: None, next_warning: first_warning }
    }

    /// Pauses, and returns how long the wait has lasted. A short wait never reads the clock.
    pub fn pause(&mut self) -> Duration {
        self.backoff.pause();
        if self.backoff.is_past_spinning() {
            self.since.get_or_insert_with(Instant::now).elapsed()
        } else {
            Duration::ZERO
        }
    }

    /// How long the wait has lasted, unless it was short.
    pub fn waited(&self) -> Option<Duration> {
        self.since.map(|since| since.elapsed())
    }

    /// Whether it is time to say what the wait is for. The time between two warnings grows.
    pub fn should_warn(&mut self, waited: Duration) -> bool {
        let is_due = !waited.is_zero() && waited > duration(self.next_warning);
        if is_due {
            self.next_warning = 4.0 * waited.as_secs_f32();
        }
        is_due
    }
}
