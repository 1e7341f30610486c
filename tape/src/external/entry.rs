//! An adjoint function on the tape.

use std::any::TypeId;

use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::{Arc, Mutex};

use bytemuck::{cast_slice, cast_slice_mut};

use crate::engine::finite_check::NonFinite;
use crate::engine::opaque::{Handle, Opaque, OpaqueAdjoints};
use crate::engine::recording::Recording;
use crate::engine::{CONSTANT, Error, ErrorKind, Failure, Result, Slot, cursor, lock, record, stack};
use crate::scalar::{Private, Real, Scalar, Value};
use crate::tape::Variables;

/// How an adjoint function goes onto the tape.
pub struct Registration {
    /// What errors call it.
    pub name: &'static str,
    /// The memory that it holds.
    pub bytes: usize,
    /// Whether it is recorded even if no input is active, or the tape is paused. An adjoint that communicates needs
    /// this, since other ranks wait for it.
    pub always: bool,
}

/// The scalars without their identifiers.
pub fn untaped<T: Scalar>(scalars: &[T]) -> Vec<T::Untaped> {
    scalars.iter().map(|x| x.split(Private).0).collect()
}

/// Turns `outputs` into scalars. If these are `Real`s, they depend on `inputs` by way of `adjoint`.
///
/// For each direction, `adjoint` gets the outputs' adjoints, and zeros to overwrite with those of the inputs.
pub fn attach<T: Scalar>(
    inputs: &[T],
    outputs: &[T::Untaped],
    registration: Registration,
    adjoint: impl FnMut(&[T::Untaped], &mut [T::Untaped]) -> Result<(), Failure> + 'static,
) -> Vec<T> {
    attach_as(inputs, outputs, registration, adjoint, |entry| Handle::Local(Rc::new(entry)))
}

/// As [`attach`], for an adjoint that any thread may run. A worker's tape takes only such a one.
pub fn attach_shared(
    inputs: &[Real],
    outputs: &[f64],
    registration: Registration,
    adjoint: impl FnMut(&[f64], &mut [f64]) -> Result<(), Failure> + Send + 'static,
) -> Vec<Real> {
    attach_as(inputs, outputs, registration, adjoint, |entry| Handle::Shared(Arc::new(entry)))
}

fn attach_as<T: Scalar, F>(
    inputs: &[T],
    outputs: &[T::Untaped],
    registration: Registration,
    adjoint: F,
    into_handle: fn(ExternalEntry<T::Untaped, F>) -> Handle,
) -> Vec<T> {
    let mut variables = Variables::new(None);
    if T::mode(Private).is_taped {
        let Registration { name, bytes, always } = registration;
        let stretches = active_stretches(inputs);
        if always || !stretches.is_empty() {
            let bytes = bytes + size_of_val(&*stretches);
            let (inputs, outputs, adjoint) = (inputs.len(), outputs.len(), Mutex::new(adjoint));
            let handle =
                into_handle(ExternalEntry { name, inputs, outputs, stretches, adjoint, value_type: PhantomData });
            let append = |recording: &mut Recording| append::<T::Untaped>(recording, &handle, outputs, bytes);
            variables = stack::with_innermost(append).unwrap_or(variables);
        }
    }
    outputs.iter().map(|&output| variables.next_scalar(output)).collect()
}

/// Appends the entry, also to a paused recording. The outputs are constants then, so its adjoint is called with zeros.
pub(super) fn append<V: Value>(recording: &mut Recording, handle: &Handle, outputs: usize, bytes: usize) -> Variables {
    if recording.value_type.id != TypeId::of::<V>() {
        let message = "an external function was called with `Real`s of another value type than the recording's";
        recording.poison(Error::new(ErrorKind::ForeignValue, message));
    }
    let is_open = recording.check().is_ok();
    let run = is_open.then(|| recording.opaque(handle, outputs, bytes)).flatten();
    Variables::new(run.filter(|_| recording.is_recording()))
}

/// Consecutive inputs with consecutive slots.
pub(super) struct Stretch {
    first_input: usize,
    first_slot: Slot,
    count: Slot,
}

pub(super) fn active_stretches<T: Scalar>(inputs: &[T]) -> Box<[Stretch]> {
    let current_run = cursor::with(|cursor| cursor.current_run());
    let mut stretches: Vec<Stretch> = Vec::new();
    let ids = inputs.iter().map(|x| x.split(Private).1).enumerate().filter(|&(_, id)| id != CONSTANT);
    for (input, slot) in ids.map(|(input, id)| (input, record::operand(current_run, id))).filter(|&(_, slot)| slot != 0)
    {
        match stretches.last_mut() {
            Some(last) if last.first_input + last.count as usize == input && last.first_slot + last.count == slot => {
                last.count += 1
            }
            _ => stretches.push(Stretch { first_input: input, first_slot: slot, count: 1 }),
        }
    }
    stretches.into()
}

struct ExternalEntry<V, F> {
    name: &'static str,
    inputs: usize,
    outputs: usize,
    stretches: Box<[Stretch]>,
    adjoint: Mutex<F>,
    value_type: PhantomData<V>,
}

/// The index and the slot of each active input.
pub(super) fn active_inputs(stretches: &[Stretch]) -> impl Iterator<Item = (usize, usize)> {
    stretches.iter().flat_map(|it| (it.first_input..).zip(it.first_slot as usize..).take(it.count as usize))
}

impl<V: Value, F: FnMut(&[V], &mut [V]) -> Result<(), Failure>> Opaque for ExternalEntry<V, F> {
    fn reverse(&self, OpaqueAdjoints { earlier, outputs, directions }: OpaqueAdjoints<'_>) -> Result<()> {
        let (earlier, outputs): (&mut [V], &[V]) = (cast_slice_mut(earlier), cast_slice(outputs));
        for direction in 0..directions {
            let seeds: Vec<V> = outputs.chunks(directions).take(self.outputs).map(|all| all[direction]).collect();
            let mut adjoints = vec![V::zero(); self.inputs];
            lock(&self.adjoint)(&seeds, &mut adjoints).map_err(|failure| Error::external(self.name, failure))?;
            for (input, slot) in active_inputs(&self.stretches) {
                earlier[slot * directions + direction] += adjoints[input];
            }
        }
        Ok(())
    }

    fn reverse_checked(&self, tape_adjoints: OpaqueAdjoints<'_>, stride: usize) -> Result<Option<NonFinite>> {
        self.reverse(OpaqueAdjoints { earlier: &mut *tape_adjoints.earlier, ..tape_adjoints })?;
        Ok(active_inputs(&self.stretches)
            .find_map(|(_, slot)| NonFinite::among(&tape_adjoints.earlier[slot * stride..][..stride])))
    }
}
