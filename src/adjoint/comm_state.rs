//! What a process knows of the recordings and sweeps on one communicator, its own and its neighbours'.

use serde::{Deserialize, Serialize};

use crate::error::{Error, ErrorKind, error};
use crate::wire::RecordingId;

/// A sweep, as all its ranks know it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct SweepId {
    pub recording: RecordingId,
    /// It counts the recording's sweeps, from 0.
    pub number: u32,
}

/// What ranks tell each other about a sweep, apart from adjoints.
#[derive(Serialize, Deserialize)]
pub(super) enum Notice {
    /// The sender closed the recording before this sweep.
    Closed,
    /// The sender waits, or waited in vain, for this sweep to open, after so many that did open on the communicator.
    Waiting { opened: u64 },
    /// The sweep has failed.
    Abort { kind: ErrorKind, reason: String },
}

#[derive(Default)]
pub(super) struct CommSweepState {
    pub recordings_made: u32,
    /// The numbers of the open recordings, each with how many of its sweeps have ended.
    pub open: Vec<(u32, u32)>,
    /// How many sweeps have got through their agreement.
    pub sweeps_opened: u64,
    /// The sweeps since then that have not.
    pub failed: Vec<SweepId>,
    /// Each is the first sweep that a rank will not make, with that rank.
    pub closed: Vec<(SweepId, u32)>,
    /// The last [`Notice::Waiting`], with its sender.
    pub waiting: Option<(SweepId, u64, u32)>,
}

impl CommSweepState {
    pub fn is_closed(&self, recording: u32) -> bool {
        recording <= self.recordings_made && self.open.iter().all(|&(number, _)| number != recording)
    }

    /// Whether this process is done with the sweep, so that its messages are of no use.
    pub fn is_past(&self, sweep: SweepId) -> bool {
        let recording = sweep.recording.number;
        self.is_closed(recording)
            || self.open.iter().any(|&(number, ended)| number == recording && sweep.number < ended)
    }

    /// A neighbour that has closed the recording without this sweep.
    pub fn closed_rank(&self, sweep: SweepId) -> Option<u32> {
        let has_left = |first: &SweepId| first.recording == sweep.recording && first.number <= sweep.number;
        self.closed.iter().find(|(first, _)| has_left(first)).map(|&(_, rank)| rank)
    }

    /// The error if another rank tries to open another sweep in this one's place, and that sweep with its rank.
    pub fn conflicting_sweep(&self, sweep: SweepId, own_rank: u32) -> Option<(Error, SweepId, u32)> {
        let (theirs, opened, rank) = self.waiting?;
        (opened == self.sweeps_opened && theirs != sweep && !self.failed.contains(&theirs)).then(|| {
            let place =
                |sweep: SweepId| format!("recording {} (its sweep {})", sweep.recording.number, sweep.number + 1);
            let (ours, other) = (place(sweep), place(theirs));
            (
                error!(
                    Mismatch,
                    "the ranks sweep different recordings: rank {own_rank} is in {ours}, rank {rank} in {other}"
                ),
                theirs,
                rank,
            )
        })
    }
}
