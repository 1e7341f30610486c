//! What the `ampi` crate needs of the tape. It is no part of the stable API.

mod expired;
pub mod shapes;
pub mod statements;

use std::any::TypeId;
use std::sync::Arc;

pub use self::expired::{capture_expired, captures, expire, is_expired};
#[cfg(feature = "mpi")]
pub use crate::ecosystem::rsmpi;
pub use crate::engine::TapeId;
pub use crate::engine::blocks::{begin_job, end_job, job_proposal};
use crate::engine::cursor::{self, CurrentRun};
pub use crate::engine::recording::Ranks;
use crate::engine::recording::Recording;
pub use crate::engine::reduction::span_ranks;
use crate::engine::reverse::BorrowedAdjoints;
pub use crate::engine::reverse::sweep_between as sweep_own_tape;
use crate::engine::{Error, ErrorKind, Result, record, reduction, stack};
pub use crate::external::function::{call as call_external, call_generic as call_generic_external};
pub use crate::imports::{Exchange, Lists, Request, Step};
pub use crate::loops::place::RowList;
pub use crate::scalar::data::{Basic, Fold, Reader, Sequence, Signature, Writer};

pub use crate::scalar::structure::{Description, Flaw, Skeleton, SkeletonReader, Source, Visitor, VisitorMut, Walked};
use crate::scalar::{Private, Real, Scalar, Value};
use crate::tape::{Tape, Variables};

/// The name of a tape's recording.
#[inline]
pub fn id<V: Value>(tape: &Tape<V>) -> TapeId {
    tape.name
}

/// The recording that this thread's operations go to.
#[inline]
pub fn innermost() -> Option<TapeId> {
    stack::peek(|recording| recording.name)
}

/// Finds slots on the innermost tape. It is valid until a tape starts, ends, pauses, resumes or rewinds.
pub struct Lookup(CurrentRun);

impl Lookup {
    /// Takes a snapshot of the innermost tape.
    #[inline]
    #[allow(clippy::new_without_default, reason = "it depends on the thread's state")]
    pub fn new() -> Self {
        Self(cursor::with(|cursor| cursor.current_run()))
    }

    /// The slot of `x`: 0 for a constant, a stale value and while paused. A foreign value poisons the recording.
    #[inline]
    pub fn slot<V: Value>(&mut self, x: &Real<V>) -> u32 {
        record::operand(self.0, x.id)
    }
}

/// New variables with consecutive slots.
pub struct Fresh {
    variables: Variables,
    first_slot: u32,
    value_type: TypeId,
}

/// Makes `count` variables on the innermost tape. None if there is no tape, or it is paused or full.
#[inline]
pub fn fresh(count: usize) -> Option<Fresh> {
    let make = |recording: &mut Recording| {
        let run = recording.is_recording().then(|| recording.fresh(count))??;
        Some(Fresh {
            variables: Variables::new(Some(run)),
            first_slot: run.first_slot,
            value_type: recording.value_type.id,
        })
    };
    stack::with_innermost(make).flatten()
}

impl Fresh {
    /// The slot of the first variable.
    #[inline]
    pub fn first_slot(&self) -> u32 {
        self.first_slot
    }

    /// The next variable. If the tape has another value type, that poisons it and gives a constant.
    #[inline]
    pub fn next<V: Value>(&mut self, value: V) -> Real<V> {
        if self.value_type == TypeId::of::<V>() {
            return self.variables.next(value);
        }
        refuse_value_type(std::any::type_name::<V>());
        Real::passive(value)
    }
}

#[cold]
fn refuse_value_type(name: &str) {
    stack::with_innermost(|recording| recording.refuse_value_type(name));
}

/// Lends the adjoints of all slots, by slot, direction and word of `V`. Meanwhile the tape is paused and cannot be
/// swept, but `action` may open others.
///
/// # Panics
/// Inside the tape's own sweep or another loan, and if the adjoints cannot be allocated, which a seed or a sweep
/// reports as an error.
#[inline]
pub fn with_adjoints<V: Value, R>(tape: &Tape<V>, action: impl FnOnce(&mut [f64]) -> R) -> R {
    action(BorrowedAdjoints::new(tape.name).unwrap_or_else(|error| panic!("{error}")).words())
}

/// Makes every later fallible call on `tape` fail with `message`, unless it is poisoned already.
pub fn poison<V: Value>(tape: &Tape<V>, message: String) {
    tape.with(|recording| recording.poison(Error::new(ErrorKind::Poisoned, message)));
}

/// As [`poison`], for the innermost tape, if there is one.
pub fn poison_innermost(message: String) {
    stack::with_innermost(|recording| recording.poison(Error::new(ErrorKind::Poisoned, message)));
}

/// Whether any of the `words` is the identifier of a live variable that this thread has made.
pub fn has_own_variable(mut words: impl Iterator<Item = u64>) -> bool {
    stack::with(|stack| {
        let open = stack.open_recordings();
        !open.is_empty() && words.any(|word| open.iter().any(|recording| recording.ids.slot(word).is_some()))
    })
}

/// Counts stale values on the innermost tape. In strict mode that is an error.
pub fn note_stale(count: usize) -> Result<()> {
    stack::with_innermost(|recording| recording.note_stale(count)).unwrap_or(Ok(()))
}

/// Counts memory that is held elsewhere for the innermost tape, or, if negative, no longer held.
#[inline]
pub fn charge(bytes: isize) {
    stack::with_innermost(|recording| recording.charge(bytes));
}

/// Stops the innermost tape as full, because the system has refused `bytes` that were to be held for it elsewhere.
pub fn note_refused(bytes: usize) {
    stack::with_innermost(|recording| recording.absorb(0, Err(crate::engine::memory::refused(bytes))));
}

/// Runs `action` with the innermost tape's pauses lifted, unless that tape is in the middle of a sweep.
pub fn unpaused(action: impl FnOnce()) {
    let lift = |it: &mut Recording| {
        (!it.status.adjoints_are_borrowed).then(|| (it.name, std::mem::take(&mut it.status.pauses)))
    };
    let Some((name, pauses)) = stack::with_innermost(lift).flatten() else { return };
    action();
    stack::with(|stack| stack.level(name).map(|level| stack.at(level).status.pauses += pauses));
}

/// The innermost named region that this thread is in, with any scalar and with or without a tape.
#[inline]
pub fn current_region() -> Option<Arc<str>> {
    stack::current_region()
}

/// Whether `T` is a `Real`.
#[inline]
pub fn is_taped<T: Scalar>() -> bool {
    T::mode(Private).is_taped
}

/// One more than the highest slot.
#[inline]
pub fn slot_count<V: Value>(tape: &Tape<V>) -> usize {
    tape.with(|recording| recording.ids.next_slot() as usize)
}

/// The first slot of the last opaque entry, such as an external function's.
pub fn last_opaque_slot(name: TapeId) -> Option<u32> {
    stack::with_open(name, |recording| recording.opaques.last().map(|entry| entry.first_slot))
}

/// Says whether the recording is being swept together with other ranks.
#[inline]
pub fn set_swept_with_ranks(name: TapeId, is_swept: bool) {
    stack::with_open(name, |recording| recording.status.is_swept_with_ranks = is_swept);
}

/// Runs a reduction `op` that MPI has called on these `operands`, which may be other ranks'.
///
/// It is recorded even while this rank is paused. If the rank has yet to open the operands' recording, that
/// recording's next sweep fails. During a sweep, it poisons the recording.
pub fn record_op<V: Value, R>(operands: impl Iterator<Item = Real<V>>, op: impl FnOnce() -> R) -> R {
    reduction::record_op(operands.map(|x| x.id), op)
}
