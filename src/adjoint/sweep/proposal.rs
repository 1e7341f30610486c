//! What one rank is about to sweep, and what it can check of that by itself.

use crate::adjoint::journal::{Event, Journal};
use crate::adjoint::record::{Position, Record};
use crate::error::{Error, Result, error};

/// Replicated objectives may differ by this much, relatively, since MPI may sum in another order on each rank.
const OBJECTIVE_TOLERANCE: f64 = 1e-12;

/// Objectives that should be the same on all ranks.
///
/// Each must count once, so only the lowest rank on which it is a variable seeds it.
#[derive(Clone, Copy)]
pub(crate) struct Objectives<'a> {
    pub values: &'a [f64],
    pub are_active: &'a [bool],
    /// Seeds the one with this index.
    pub seed: &'a dyn Fn(usize) -> Result<()>,
}

impl Objectives<'_> {
    pub const NONE: Self = Self { values: &[], are_active: &[], seed: &|_| Ok(()) };
}

/// What this rank is about to sweep.
pub(super) struct Proposal<'a> {
    pub record: &'a Record,
    pub journal: &'a Journal,
    /// The journal's events in the range, in order. There are none if this rank has a fault.
    pub events: &'a [&'a Event<'a>],
    pub objectives: Objectives<'a>,
    /// Whether this rank has imports in the range, or seeds for other ranks' variables.
    pub has_imports: bool,
    /// Whether it has kept lists of imports from an earlier sweep, which serve this one too.
    pub has_lists: bool,
    /// Why this rank cannot sweep.
    pub fault: Option<Error>,
}

impl Proposal<'_> {
    /// The key of each message and collective in the range, with this rank's term of its checksum.
    pub fn checksum_terms(&self) -> impl Iterator<Item = (u64, u64)> {
        self.events.iter().filter_map(|event| event.action.checksum(self.record.membership.own()))
    }
}

/// What is wrong with sweeping this range, as far as one rank can tell.
pub(super) fn check_range(record: &Record, start: Position, end: Position) -> Result<()> {
    record.tape.check()?;
    let journal = record.journal.borrow();
    if !journal.has(start.mark) || !journal.has(end.mark) || start.mark > end.mark || start.tape > end.tape {
        return Err(error!(InvalidArgument, "the range runs backwards, or one of its ends lies behind a rewind"));
    }
    [start, end].iter().try_for_each(|position| record.tape.sweep_between(position.tape, position.tape))?;
    match (start.open_request, end.open_request) {
        (_, Some(site)) => {
            Err(error!(InvalidState, "the request started by {site} is still open at the end of the range"))
        }
        (Some(site), _) => {
            Err(error!(InvalidState, "the range cuts the request started by {site}: it is open at the range's start"))
        }
        (None, None) => Ok(()),
    }
}

pub(super) fn objectives_agree(ours: &[f64], theirs: &[f64]) -> bool {
    let is_close = |(&a, &b): (&f64, &f64)| {
        a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() <= OBJECTIVE_TOLERANCE * a.abs().min(b.abs())
    };
    ours.len() == theirs.len() && ours.iter().zip(theirs).all(is_close)
}
