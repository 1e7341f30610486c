//! Recording a stretch of code as its Jacobian alone.

use std::marker::PhantomData;
use std::mem::{ManuallyDrop, take};

use smallvec::SmallVec;

use super::Tape;
use crate::engine::capture_table::CaptureTable;
use crate::engine::preaccumulation::{self, MOST_DIRECTIONS, RealBits};
use crate::engine::recording::ValueType;
use crate::engine::{CONSTANT, Id, Result, Slot, TapeId, record, stack};

use crate::scalar::{Private, Real, Scalar, Shape, Value};

/// So many results take no allocation.
const FEW: usize = 16;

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
    if !T::mode(Private).is_taped {
        return body();
    }
    let local = Local::<T::Untaped>::begin();
    let result = body();
    let Some(local) = local else { return result };
    // The numbers of a constant field count too, since they are visited and mapped below.
    let mut results = SmallVec::<[RealBits; FEW]>::new();
    S::for_each_scalar(&result, &mut |y| results.push([0, y.split(Private).1]));
    local.finish(&mut results);
    let mut ids = results.iter().map(|&[_, id]| id);
    S::map_scalars(&result, &mut |y| T::join(y.split(Private).0, ids.next().unwrap_or(CONSTANT), Private))
}

/// As [`preaccumulate`], from one call to another.
pub struct Preaccumulation(Local<f64>);

impl Preaccumulation {
    /// None if this thread is recording nothing.
    #[inline]
    pub fn begin() -> Option<Self> {
        Local::begin().map(Self)
    }

    /// The name of its own tape.
    #[inline]
    pub fn name(&self) -> TapeId {
        self.0.0
    }

    /// Makes the `outputs` variables of the tape around it.
    #[inline]
    pub fn finish(self, outputs: &mut [Real]) {
        self.0.finish(bytemuck::cast_slice_mut(outputs));
    }
}

/// An open preaccumulation. If it is dropped, what it computed is stale.
struct Local<V: Value>(TapeId, PhantomData<Tape<V>>);

impl<V: Value> Local<V> {
    #[inline]
    fn begin() -> Option<Self> {
        Some(Self(preaccumulation::begin(ValueType::of::<V>())?, PhantomData))
    }

    /// Turns those `results` that it made into outputs of blocks on the tape around it.
    #[inline]
    fn finish(self, results: &mut [RealBits]) {
        let name = ManuallyDrop::new(self).0;
        if !preaccumulation::try_finish(name, results) {
            finish_by_usual_sweeps(Tape::<V>::named(name), results);
        }
    }
}

impl<V: Value> Drop for Local<V> {
    fn drop(&mut self) {
        drop(Tape::<V>::named(self.0));
    }
}

/// This way serves any value type, entry and number of inputs, and keeps zero times infinity zero.
#[cold]
fn finish_by_usual_sweeps<V: Value>(local: Tape<V>, results: &mut [RealBits]) {
    let (outputs, (inputs, slots), stale_uses): (_, (Vec<Id>, Vec<Slot>), _) = local.with(|recording| {
        // A seed of 1 may meet an infinite partial that the true adjoint, being zero, would not.
        recording.settings.checks_finite = false;
        let tabled = recording.capture_table.as_ref().map_or(&[][..], |table| table.inputs());
        let inputs = tabled.iter().copied().zip(CaptureTable::slots(tabled.len()).map(|slot| slot as Slot));
        let outputs = results.iter().enumerate().filter_map(|(index, &[_, id])| Some((index, recording.ids.slot(id)?)));
        (
            outputs.collect::<Vec<_>>(),
            inputs.chain(recording.captures.iter().copied()).unzip(),
            take(&mut recording.status.stale_uses),
        )
    });
    let mut jacobian = Vec::with_capacity(outputs.len() * inputs.len());
    let outcome =
        outputs.chunks(MOST_DIRECTIONS).try_for_each(|outputs| append_rows(&local, &slots, outputs, &mut jacobian));
    let outcome = outcome.and_then(|()| local.check());
    drop(local);
    if outcome.is_err() || stale_uses > 0 {
        stack::with_innermost(|outer| outer.absorb(stale_uses, outcome.clone()));
    }
    let mut rows = jacobian.chunks((MOST_DIRECTIONS * inputs.len()).max(1)).filter(|_| outcome.is_ok());
    for outputs in outputs.chunks(MOST_DIRECTIONS) {
        let first = rows.next().and_then(|rows| record::block(&inputs, outputs.len(), rows));
        for (&(index, _), offset) in outputs.iter().zip(0..) {
            results[index][1] = first.map_or(CONSTANT, |first| first + offset);
        }
    }
}

/// Appends the Jacobian's rows for `outputs`, by the `inputs`.
fn append_rows<V: Value>(
    local: &Tape<V>,
    inputs: &[Slot],
    outputs: &[(usize, Slot)],
    jacobian: &mut Vec<V>,
) -> Result<()> {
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
            jacobian.extend(inputs.iter().map(|&slot| adjoints[slot as usize * directions + direction]));
        }
    });
    Ok(())
}
