//! Where an identifier comes from, as one of a thread's open recordings sees it.
//!
//! Each function takes the thread's `open` recordings from the outermost on, and the `level` of the one that asks.

use std::any::TypeId;

use super::blocks::{self, Owner};
use super::recording::Recording;
use super::run::{Run, find};
use super::{CONSTANT, Error, ErrorKind, Id, Slot, TapeId, expired};

pub const ANOTHER_THREAD: &str = "the value belongs to another thread's tape; \
                                  to compute on several threads, use `parallel::scope` or `parallel::map`";

pub enum Origin {
    /// It has this slot, or is a constant.
    Known(Slot),
    /// It is an enclosing recording's business, and has no slot here yet.
    Enclosing,
    /// It is of this recording, but of another rank's tape or, without a rank, another thread's.
    Import {
        block: Id,
        rank: Option<u32>,
        lowest: Id,
    },
    Stale,
    Refused(Error),
}

fn refused(message: impl Into<String>) -> Origin {
    Origin::Refused(Error::new(ErrorKind::ForeignValue, message))
}

/// The outermost of the recordings that the one at `level` is nested in, or itself. A chunk hides all around it.
fn floor(open: &[Recording], level: usize) -> usize {
    open[..=level].iter().rposition(|recording| recording.status.caller.is_some()).unwrap_or(0)
}

/// The variables of `value_type` that the recordings up to `level` make available, that one's own only `with_own`.
/// They ascend.
pub fn capturable(open: &[Recording], level: usize, value_type: TypeId, with_own: bool) -> Vec<Run> {
    let mut runs = Vec::new();
    for (at, recording) in open.iter().enumerate().take(level + 1).skip(floor(open, level)) {
        if recording.value_type.id == value_type {
            runs.extend(recording.status.caller.iter().flat_map(|caller| caller.iter()));
            if with_own || at < level {
                runs.extend(recording.tapes().flat_map(|tape| tape.ids.runs()));
            }
        }
    }
    runs.sort_unstable_by_key(|run: &Run| run.start);
    runs
}

/// The recordings of `value_type` whose variables this thread may use, whichever thread made them.
pub fn reach(open: &[Recording], value_type: TypeId) -> Vec<TapeId> {
    let visible = open.len().checked_sub(1).map_or(open, |level| &open[floor(open, level)..]);
    let of_type = visible.iter().filter(|recording| recording.value_type.id == value_type);
    of_type.flat_map(|recording| recording.reach().iter().copied().chain([recording.name])).collect()
}

#[inline]
pub fn origin(open: &[Recording], level: usize, id: Id) -> Origin {
    let recording = &open[level];
    if id == CONSTANT {
        return Origin::Known(0);
    }
    match recording.ids.slot(id).or_else(|| recording.captured.get(&id).copied()) {
        Some(slot) => Origin::Known(slot),
        None => outside_origin(open, level, id),
    }
}

fn outside_origin(open: &[Recording], level: usize, id: Id) -> Origin {
    let floor = floor(open, level);
    let from_caller =
        |at: usize| open[at].status.caller.as_ref().filter(|_| at == floor).and_then(|runs| find(runs, id));
    if let Some(at) = (floor..open.len()).find(|&at| open[at].ids.slot(id).or_else(|| from_caller(at)).is_some()) {
        return through(open, at, level);
    }
    let Recording { settings, value_type, .. } = open[level];
    let is_dead = open.iter().any(|recording| recording.ids.is_from_own_block(id) && recording.ids.slot(id).is_none());
    // For most stale values, this saves the lock.
    if is_dead && !settings.captures_expired {
        return Origin::Stale;
    }
    let (import, importer) = match blocks::owner(id) {
        Owner::Finished { block }
            if settings.captures_expired && !settings.strict && expired::contains(id, value_type.id) =>
        {
            // A worker leaves the capture to its recording, where the driver will look.
            return if open[level].is_worker() {
                Origin::Import { block, rank: None, lowest: id }
            } else {
                Origin::Enclosing
            };
        }
        Owner::Finished { .. } | Owner::Nobody => return Origin::Stale,
        Owner::Recording { .. } if is_dead => return Origin::Stale,
        Owner::Unknown => {
            return refused(
                "the value seems to be of a tape that another rank opened before ampi started; \
                 open that tape inside `run` or `attach`",
            );
        }
        Owner::Recording { name, block, lowest } => {
            let shares = |at: &usize| open[*at].name == name || open[*at].reach().contains(&name);
            let Some(at) = (floor..open.len()).find(shares) else { return refused(ANOTHER_THREAD) };
            (Origin::Import { block, rank: None, lowest }, at)
        }
        Owner::Rank { rank, block } => {
            // A worker or a chunk cannot tell, and leaves it to the recording that it is part of.
            let may_import = |at: &usize| open[*at].spans(rank) || open[*at].status.reach.is_some();
            let Some(at) = (floor..=level).rfind(may_import) else {
                return refused(format!(
                    "the value belongs to world rank {rank}, which is outside every open recording"
                ));
            };
            (Origin::Import { block, rank: Some(rank), lowest: block }, at)
        }
    };
    if importer == level && open[level].status.caller.is_none() { import } else { through(open, importer, level) }
}

/// The origin of a variable that the recording at `owner` has, or can get.
fn through(open: &[Recording], owner: usize, level: usize) -> Origin {
    let (theirs, ours) = (open[owner].value_type, open[level].value_type);
    if owner > level {
        refused("the value belongs to a recording that is nested in this one")
    } else if theirs.id == ours.id {
        Origin::Enclosing
    } else {
        let (theirs, ours) = ((theirs.name)(), (ours.name)());
        refused(format!("a `Real<{theirs}>` of an enclosing recording was used in a recording of `Real<{ours}>`"))
    }
}
