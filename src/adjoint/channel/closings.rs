//! The notices of closed recordings that have yet to be sent.
//!
//! A rank can close any number of recordings while a neighbour computes and takes no messages. Open MPI retries all
//! its queued sends in every call, so a notice for each would take quadratic time. While sends are backed up, the
//! notices are therefore collected, and go as one message.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::inbox::SweepId;

/// With so many sends unfinished, the channel counts as backed up.
const BACKLOG: usize = 64;
/// How long a notice is held back even then.
const LONGEST_DELAY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Closings {
    /// For each neighbour and each closed recording, the first sweep that this rank will not make.
    by_neighbour: BTreeMap<u32, Vec<SweepId>>,
    held_since: Option<Instant>,
}

impl Closings {
    pub fn push(&mut self, neighbour: u32, first_skipped: SweepId) {
        self.by_neighbour.entry(neighbour).or_default().push(first_skipped);
    }

    pub fn is_empty(&self) -> bool {
        self.by_neighbour.is_empty()
    }

    pub fn are_due(&mut self, unfinished_sends: usize) -> bool {
        unfinished_sends < BACKLOG || self.held_since.get_or_insert_with(Instant::now).elapsed() > LONGEST_DELAY
    }

    pub fn take(&mut self) -> BTreeMap<u32, Vec<SweepId>> {
        std::mem::take(self).by_neighbour
    }
}
