//! What the C interface needs of the tape: statements that are written inline, and threads that join by themselves.

use smallvec::SmallVec;

pub use crate::engine::stack::outlast_thread_locals;
pub use crate::engine::statement_batch::StatementCursor;
pub use crate::engine::statement_kinds::{KindId, Operand, Reverse, register};
pub use crate::engine::statements::{input, keeping_open, next_input, prepare};
pub use crate::engine::team::{Team, invite, join_standing_invitation};
use crate::engine::{CONSTANT, Id, TapeId, record, stack};
pub use crate::external::function::call_shared as call_external;
use crate::scalar::Real;
pub use crate::tape::Preaccumulation;

/// The state of the tape that a thread's operations go to.
#[derive(Clone, Copy)]
pub struct Innermost {
    /// Its name.
    pub name: TapeId,
    /// Whether it is neither paused nor full.
    pub is_recording: bool,
    /// Whether it is a preaccumulation's.
    pub is_local: bool,
    /// Whether its sweep is running, and has called an external adjoint.
    pub is_swept: bool,
}

/// A cheap look at this thread's innermost tape.
#[inline]
pub fn innermost() -> Option<Innermost> {
    stack::peek(|recording| Innermost {
        name: recording.name,
        is_recording: recording.is_recording(),
        is_local: recording.status.is_local,
        is_swept: recording.status.adjoints_are_borrowed,
    })
}

/// Whether this thread has a tape, and the innermost is no preaccumulation's.
#[inline]
pub fn is_outside_preaccumulation() -> bool {
    stack::peek(|recording| !recording.status.is_local) == Some(true)
}

/// Records a result with these `partials` by its `operands`.
pub fn record(value: f64, operands: &[Real], partials: &[f64]) -> Real {
    let ids: SmallVec<[Id; 8]> = operands.iter().map(|x| x.id).collect();
    Real { primal: value, id: record::block(&ids, 1, partials).unwrap_or(CONSTANT) }
}

/// A quick way to the adjoint of `x`. It gives up unless the tape with this number is innermost and sound, and `x` is its own variable.
#[inline]
pub fn own_adjoint(tape: u64, direction: usize, x: &Real) -> Option<f64> {
    stack::peek(|recording| {
        let is_sound = recording.status.poison.is_none() && !recording.status.adjoints_are_borrowed;
        let is_readable = recording.name.number() == tape && direction < recording.directions && is_sound;
        let slot = recording.ids.slot(x.id).filter(|_| is_readable)?;
        recording.adjoints.used().get(slot as usize * recording.directions + direction).copied()
    })?
}
