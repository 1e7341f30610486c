//! The check with which every sweep opens.

use super::diagnosis::diagnose;
use super::event::Event;
use super::link::Link;
use super::{Position, Record};
use crate::error::{Error, Result, error};
use crate::support::pool::Bytes;
use crate::wire::mix;

/// Replicated objectives may differ by this much, relatively, since MPI may sum in another order on each rank.
const OBJECTIVE_TOLERANCE: f64 = 1e-12;

/// Objectives that should be the same on all ranks. Each counts once, on the lowest rank where it is no constant.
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
    pub events: &'a [&'a Event<'a>],
    pub objectives: Objectives<'a>,
    /// Why this rank cannot sweep.
    pub fault: Option<Error>,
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

/// The indices of the objectives that count here, or the error on which all ranks agree. The outer one is the channel's.
pub(super) async fn agree(mut link: Link<'_>, proposal: Proposal<'_>) -> Result<Result<Vec<usize>>> {
    let Proposal { record, events, objectives, .. } = proposal;
    let shape =
        mix([record.tape.directions() as u64, record.tape.value_words() as u64, record.replicated.borrow().digest()]);
    let shares = events.iter().filter_map(|event| event.action.checksum(record.membership.own()));
    let checksum = shares.fold(record.membership.ring_share(shape), |sum, (_, share)| sum.wrapping_add(share));

    let mut summary = Bytes::copy_of(bytemuck::bytes_of(&[checksum, proposal.fault.is_some().into()]));
    summary.append(bytemuck::cast_slice(objectives.values));
    let own = record.membership.rank as f64;
    for &is_active in objectives.are_active {
        summary.append(&if is_active { own } else { f64::INFINITY }.to_ne_bytes());
    }
    // After the checksum and the flag come the objectives' values, and then the ranks where they count.
    let ranks_start = |summary: &Bytes| summary.words().len() / 2 + 1;
    let summary = link
        .butterfly(summary, |own, other, is_lower| {
            let (mut lower, upper) = if is_lower { (own, other) } else { (other, own) };
            let (start, their_start) = (ranks_start(&lower), ranks_start(&upper));
            let differ = !objectives_agree(&lower.words()[2..start], &upper.words()[2..their_start]);
            let ranks = lower.words_mut()[start..].iter_mut().zip(&upper.words()[their_start..]);
            ranks.for_each(|(rank, theirs)| *rank = rank.min(*theirs));
            let (sums, theirs) = (bytemuck::cast_slice_mut::<f64, u64>(lower.words_mut()), upper.words());
            sums[0] = sums[0].wrapping_add(theirs[0].to_bits());
            sums[1] |= theirs[1].to_bits() | u64::from(differ);
            lower
        })
        .await?;
    if summary[..16] != [0; 16] {
        return diagnose(link, proposal).await.map(Err);
    }
    let ranks = summary.words()[ranks_start(&summary)..].iter().enumerate();
    Ok(Ok(ranks.filter(|&(_, &rank)| rank == own).map(|(index, _)| index).collect()))
}
