//! What a process knows of the recordings and sweeps on one communicator, its own and other ranks'.
//!
//! With it a rank finds out that it waits in vain: another has closed the recording, or is sweeping a different one.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::inbox::SweepId;
use crate::error::{Error, ErrorKind};

/// What ranks tell each other about a sweep, apart from adjoints.
#[derive(Serialize, Deserialize)]
pub(crate) enum Notice {
    /// The sender closed the recording before this sweep, and likewise before each of the `others`.
    Closed { others: Vec<SweepId> },
    /// The sender waits for this sweep to open. `opened` is its count of [`CommSweepState::sweeps_opened`].
    Waiting { opened: u64 },
    /// The sweep has failed.
    Abort { kind: ErrorKind, reason: String },
}

impl Notice {
    pub fn abort(error: &Error) -> Self {
        Self::Abort { kind: error.kind(), reason: error.reason().into() }
    }
}

/// A [`Notice::Waiting`] that has arrived.
#[derive(Clone, Copy)]
pub(crate) struct WaitingRank {
    pub rank: u32,
    pub sweep: SweepId,
    pub opened: u64,
}

#[derive(Default)]
pub(crate) struct CommSweepState {
    recordings_made: u32,
    /// The numbers of the open recordings, each with how many of its sweeps have ended.
    open: Vec<(u32, u32)>,
    /// How many sweeps all ranks have come to. Two ranks with the same count must be about to make the same sweep.
    pub sweeps_opened: u64,
    /// The sweeps that this rank has given up waiting for, since the last that opened.
    given_up: Vec<SweepId>,
    /// For each recording that a neighbour has closed and this rank has not: the first sweep that a neighbour will not
    /// make, and that neighbour. A rank that lags behind can have very many.
    closed: BTreeMap<u32, (u32, u32)>,
    /// The latest is enough, since a rank that goes on waiting sends its notice again.
    pub(super) waiting: Option<WaitingRank>,
}

impl CommSweepState {
    /// Gives the recording's number, which counts from 1.
    pub(super) fn open_recording(&mut self) -> u32 {
        self.recordings_made += 1;
        self.open.push((self.recordings_made, 0));
        self.recordings_made
    }

    pub(super) fn close_recording(&mut self, recording: u32) {
        self.open.retain(|&(number, _)| number != recording);
        self.closed.remove(&recording);
    }

    /// Notes whether all ranks came to the agreement that opens `sweep`.
    pub fn note_opening(&mut self, sweep: SweepId, have_all_come: bool) {
        if have_all_come {
            self.sweeps_opened += 1;
            self.given_up.clear();
        } else {
            self.given_up.push(sweep);
        }
    }

    pub(super) fn end_sweep(&mut self, sweep: SweepId) {
        if let Some((_, ended)) = self.open.iter_mut().find(|(number, _)| *number == sweep.recording.number) {
            *ended += 1;
        }
    }

    /// Notes that `rank` closed the recording before `sweep`. This process may not even have opened it yet.
    pub(super) fn note_closed(&mut self, sweep: SweepId, rank: u32) {
        if !self.is_closed(sweep.recording.number) {
            let earliest = self.closed.entry(sweep.recording.number).or_insert((sweep.number, rank));
            if sweep.number < earliest.0 {
                *earliest = (sweep.number, rank);
            }
        }
    }

    fn is_closed(&self, recording: u32) -> bool {
        recording <= self.recordings_made && self.open.iter().all(|&(number, _)| number != recording)
    }

    /// Whether this process is done with the sweep, so that its messages are of no use.
    pub(super) fn is_past(&self, sweep: SweepId) -> bool {
        let recording = sweep.recording.number;
        self.is_closed(recording)
            || self.open.iter().any(|&(number, ended)| number == recording && sweep.number < ended)
    }

    /// A rank that has closed the recording without this sweep.
    pub fn closed_rank(&self, sweep: SweepId) -> Option<u32> {
        self.closed.get(&sweep.recording.number).filter(|(first, _)| *first <= sweep.number).map(|&(_, rank)| rank)
    }

    /// A rank that waits for another sweep to open, at the point where this one waits for `sweep`.
    pub fn conflicting_sweep(&self, sweep: SweepId) -> Option<WaitingRank> {
        self.waiting.filter(|other| {
            other.opened == self.sweeps_opened && other.sweep != sweep && !self.given_up.contains(&other.sweep)
        })
    }
}
