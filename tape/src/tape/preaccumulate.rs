//! Recording a stretch of code as its Jacobian alone.

use std::mem::take;

use super::Tape;
use crate::engine::recording::Recording;
use crate::engine::{CONSTANT, Id, Result, Slot, TapeId, record, stack};
use crate::scalar::shape::flatten;
use crate::scalar::{Private, Real, Scalar, Shape, Value};

/// So many outputs share one local sweep, and one block on the tape.
const OUTPUTS_AT_ONCE: usize = 16;

/// Runs `body`, and records only the derivatives of its result with respect to the variables that it used.
///
/// The inputs are found, not declared, and `body` may branch, loop and call whatever it likes, but not communicate.
/// It pays where many operations lead from few inputs to few outputs. With `f64` and `Dual` this is a plain call.
///
/// Only the result keeps its derivatives. A value that leaves `body` in another way, say through a `Cell`, is stale.
///
/// ```
/// use ampi_tape::{Tape, preaccumulate};
///
/// let tape = Tape::new();
/// let x = tape.input(&2.0);
/// let before = tape.statistics().entries;
/// let power = preaccumulate(|| (1..10).fold(x, |power, _| power * x));
/// assert_eq!(tape.statistics().entries, before + 1);
/// assert_eq!(tape.gradient(power)?.of(&x)?, 5120.0);
/// # Ok::<(), ampi_tape::Error>(())
/// ```
#[inline]
pub fn preaccumulate<T: Scalar, S: Shape<Scalar = T, With<T> = S>>(body: impl Fn() -> S) -> S {
    if !T::mode(Private).is_taped || stack::peek(Recording::is_recording_of::<T::Untaped>) != Some(true) {
        return body();
    }
    let local = Tape::<T::Untaped>::local();
    let result = body();
    let mut ids = flatten(&result, |y| y.split(Private).1);
    replace_by_jacobian(local, &mut ids);
    let mut ids = ids.into_iter();
    S::map_scalars(&result, &mut |y| T::join(y.split(Private).0, ids.next().unwrap_or(CONSTANT), Private))
}

/// As [`preaccumulate`], from one call to another.
pub struct Preaccumulation(Tape);

impl Preaccumulation {
    /// None if this thread is recording nothing.
    pub fn begin() -> Option<Self> {
        stack::peek(Recording::is_recording_of::<f64>)?.then(|| Self(Tape::local()))
    }

    /// The name of its own tape.
    pub fn name(&self) -> TapeId {
        self.0.name
    }

    /// Makes the `outputs` variables of the tape around it.
    pub fn finish(self, outputs: &mut [Real]) {
        let mut ids = flatten(outputs, |y| y.id);
        replace_by_jacobian(self.0, &mut ids);
        outputs.iter_mut().zip(ids).for_each(|(y, id)| y.id = id);
    }
}

/// Ends `local`, and turns those of `ids` that it made into outputs of blocks on the tape around it.
fn replace_by_jacobian<V: Value>(local: Tape<V>, ids: &mut [Id]) {
    let (outputs, inputs, stale_uses) = local.with(|recording| {
        // A seed of 1 may meet an infinite partial that the true adjoint, being zero, would not.
        recording.settings.checks_finite = false;
        let outputs = ids.iter().enumerate().filter_map(|(index, &id)| Some((index, recording.ids.slot(id)?)));
        let inputs = recording.captures.iter().map(|&(id, _)| id);
        (outputs.collect::<Vec<_>>(), inputs.collect::<Vec<_>>(), take(&mut recording.status.stale_uses))
    });
    let mut jacobian = Vec::with_capacity(outputs.len() * inputs.len());
    let outcome = outputs.chunks(OUTPUTS_AT_ONCE).try_for_each(|outputs| append_rows(&local, outputs, &mut jacobian));
    let outcome = outcome.and_then(|()| local.check());
    drop(local);
    if outcome.is_err() || stale_uses > 0 {
        stack::with_innermost(|outer| outer.absorb(stale_uses, outcome.clone()));
    }
    let mut rows = jacobian.chunks((OUTPUTS_AT_ONCE * inputs.len()).max(1)).filter(|_| outcome.is_ok());
    for outputs in outputs.chunks(OUTPUTS_AT_ONCE) {
        let first = rows.next().and_then(|rows| record::block(&inputs, outputs.len(), rows));
        for (&(index, _), offset) in outputs.iter().zip(0..) {
            ids[index] = first.map_or(CONSTANT, |first| first + offset);
        }
    }
}

/// Appends the Jacobian's rows for `outputs`.
fn append_rows<V: Value>(local: &Tape<V>, outputs: &[(usize, Slot)], jacobian: &mut Vec<V>) -> Result<()> {
    let directions = outputs.len();
    local.with(|recording| {
        recording.set_directions(directions);
        let adjoints: &mut [V] = bytemuck::cast_slice_mut(recording.all_adjoints()?);
        for (direction, &(_, slot)) in outputs.iter().enumerate() {
            adjoints[slot as usize * directions + direction] = V::one();
        }
        Ok(())
    })?;
    local.sweep()?;
    local.with(|recording| {
        let adjoints: &[V] = bytemuck::cast_slice(recording.adjoints.used());
        for direction in 0..directions {
            jacobian
                .extend(recording.captures.iter().map(|&(_, slot)| adjoints[slot as usize * directions + direction]));
        }
    });
    Ok(())
}
