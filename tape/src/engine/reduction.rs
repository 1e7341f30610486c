//! Recording a reduction op, which MPI runs on other ranks' values whenever it likes.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::mem::take;
use std::rc::Rc;

use super::blocks::{self, BLOCK, Owner};
use super::recording::Ranks;
use super::{CONSTANT, Error, ErrorKind, Id, TapeId, stack};

thread_local! {
    /// For each block of another rank: that rank, and the highest identifier that an op has combined here since this
    /// thread last opened a recording with it. If that identifier turns out to be of the next such recording, the op
    /// ran too early and lost its derivative.
    static COMBINED: RefCell<BTreeMap<Id, (u32, Id)>> = const { RefCell::new(BTreeMap::new()) };
}

/// Makes the recording `name` span these `ranks`, so that it imports their variables.
pub fn span_ranks(name: TapeId, ranks: Rc<dyn Ranks>) {
    let combined_early = COMBINED.try_with(|combined| {
        combined.borrow_mut().extract_if(.., |_, (rank, _)| ranks.includes(*rank)).map(|(_, early)| early).collect()
    });
    stack::with_open(name, |recording| {
        recording.status.for_owners.combined_early = combined_early.unwrap_or_default();
        recording.status.ranks = Some(ranks);
    });
}

fn note_combined(operands: impl Iterator<Item = Id>) {
    _ = COMBINED.try_with(|combined| {
        let (combined, mut own) = (&mut *combined.borrow_mut(), None);
        for id in operands.filter(|&id| id != CONSTANT) {
            if let Some((_, (_, highest))) = combined.range_mut(id.saturating_sub(BLOCK - 1)..=id).next() {
                *highest = id.max(*highest);
            } else if own.is_none_or(|block: Id| id.wrapping_sub(block) >= BLOCK) {
                match blocks::owner(id) {
                    Owner::Rank { rank, block } => _ = combined.insert(block, (rank, id)),
                    Owner::Recording { block, .. } | Owner::Finished { block } => own = Some(block),
                    Owner::Unknown | Owner::Nobody => {}
                }
            }
        }
    });
}

/// Runs `op` on `operands`, with the innermost recording's pauses lifted: a rank that pauses cannot speak for the others.
///
/// During a sweep the tape must not grow, so there the op poisons it.
pub fn record_op<R>(operands: impl Iterator<Item = Id>, op: impl FnOnce() -> R) -> R {
    note_combined(operands);

    let changed = stack::with_innermost(|recording| {
        let pauses = take(&mut recording.status.pauses);
        if recording.status.adjoints_are_borrowed {
            // An external adjoint is running, and the reduction is its own.
            recording.status.pauses = pauses;
        } else if recording.status.is_swept_with_ranks {
            let message = "a nonblocking reduction of `Real`s is open during a sweep; complete it first";
            recording.poison(Error::new(ErrorKind::Unsupported, message));
            recording.status.pauses = 1;
        }
        (recording.name, pauses.wrapping_sub(recording.status.pauses))
    });
    let result = op();
    if let Some((name, lifted)) = changed {
        stack::with_open(name, |recording| recording.status.pauses = recording.status.pauses.wrapping_add(lifted));
    }
    result
}
