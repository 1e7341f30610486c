//! What lets a driver find the values that the user's function keeps from one recording to the next.

use std::any::TypeId;

use crate::engine::{CONSTANT, expired};
use crate::scalar::{Real, Value};
use crate::tape::Tape;

/// Sets whether expired values get a slot in `tape` and the tapes nested in it, unless these are strict.
pub fn capture_expired<V: Value>(tape: &Tape<V>, captures: bool) {
    tape.with(|recording| recording.settings.captures_expired = captures);
}

/// Makes the variables of `tape`, which is about to end, expired values.
pub fn expire<V: Value>(tape: &Tape<V>) {
    tape.with(|recording| {
        recording
            .tapes()
            .flat_map(|tape| tape.ids.runs())
            .for_each(|run| expired::add(run.start..run.end, TypeId::of::<V>()))
    });
}

/// Whether `x` is a variable of a tape that was given to [`expire`].
pub fn is_expired<V: Value>(x: Real<V>) -> bool {
    x.id != CONSTANT && !x.is_active() && expired::contains(x.id, TypeId::of::<V>())
}

/// The enclosing recordings' variables and the expired values that `tape` has used. All have the value zero.
pub fn captures<V: Value>(tape: &Tape<V>) -> Vec<Real<V>> {
    tape.with(|recording| recording.captures.iter().map(|&(id, _)| Real { primal: V::zero(), id }).collect())
}
