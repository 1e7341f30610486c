//! The adjoints of a recording's inputs, kept apart from its tape.

use std::any::TypeId;

use rustc_hash::FxHashMap;

use crate::engine::any_field::{AnyField, no_input};
use crate::engine::blocks::{self, Owner};
use crate::engine::origin::capturable;
use crate::engine::run::{Run, find};
use crate::engine::stack::Stack;
use crate::engine::{CONSTANT, Error, ErrorKind, Id, Result, Slot};
use crate::scalar::{Real, Shape, Value};

/// The derivatives with respect to a recording's inputs. It stays valid after the tape has changed or ended.
#[derive(Clone, Debug)]
pub struct Gradient<V: Value = f64> {
    /// Here and in `captures`, a slot is a row of `adjoints`.
    inputs: Vec<Run>,
    captures: FxHashMap<Id, Slot>,
    /// Variables of enclosing recordings are inputs even if they were never used.
    enclosing: Vec<Run>,
    adjoints: Vec<V>,
    /// For each input field, its adjoints in each direction.
    fields: FxHashMap<Id, Vec<AnyField>>,
    directions: usize,
}

impl<V: Value> Gradient<V> {
    pub(crate) fn snapshot(stack: &mut Stack, level: usize) -> Self {
        let enclosing = capturable(stack.open_recordings(), level, TypeId::of::<V>(), false);
        let recording = stack.at(level);
        let (all, directions) = (bytemuck::cast_slice::<f64, V>(recording.adjoints.used()), recording.directions);
        let rows = recording.inputs.iter().map(|run| run.slots().len()).sum::<usize>() + recording.captures.len();
        let mut adjoints = Vec::with_capacity(rows * directions);
        let mut keep = |first: usize, count: usize| {
            let (row, wanted) = (adjoints.len() / directions, count * directions);
            let stored = all.get(first * directions..).unwrap_or_default();
            adjoints.extend_from_slice(&stored[..wanted.min(stored.len())]);
            adjoints.resize(row * directions + wanted, V::zero());
            row as Slot
        };
        let inputs =
            recording.inputs.iter().map(|run| Run { first_slot: keep(run.slots().start, run.slots().len()), ..*run });
        let inputs = inputs.collect();
        let captures = recording.captures.iter().map(|&(id, slot)| (id, keep(slot as usize, 1))).collect();
        let of_field = |field| (0..directions).map(|direction| recording.field_adjoints(field, direction)).collect();
        let fields = recording.field_inputs.iter().map(|field| (field.variable.id, of_field(field))).collect();
        Self { inputs, captures, enclosing, adjoints, fields, directions }
    }

    /// The number of directions that were swept at once.
    pub fn directions(&self) -> usize {
        self.directions
    }

    /// The derivatives with respect to `inputs`, in their shape, which may hold fields. Those of constants are zero.
    ///
    /// # Errors
    /// If one of them was computed, or is of another recording, and so is no input.
    pub fn of<S: Shape<Scalar = Real<V>> + ?Sized>(&self, inputs: &S) -> Result<S::With<V>> {
        self.of_direction(0, inputs)
    }

    /// As [`of`](Self::of), for one direction of a vector sweep.
    pub fn of_direction<S: Shape<Scalar = Real<V>> + ?Sized>(
        &self,
        direction: usize,
        inputs: &S,
    ) -> Result<S::With<V>> {
        check_direction(direction, self.directions)?;
        let (mut index, mut stranger) = (0, None);
        let mut are_inputs = true;
        let mut of_field = |field: AnyField| match self.fields.get(&field.id()) {
            Some(directions) => directions[direction].clone(),
            None => {
                are_inputs &= !field.has_variable();
                AnyField::zeros(field.words().len())
            }
        };
        let mut of_scalar = |x: Real<V>| {
            let row = find(&self.inputs, x.id).or_else(|| self.captures.get(&x.id).copied());
            if row.is_none() && x.id != CONSTANT && find(&self.enclosing, x.id).is_none() {
                stranger.get_or_insert((index, x));
            }
            index += 1;
            row.map_or(V::zero(), |row| self.adjoints[row as usize * self.directions + direction])
        };
        let derivatives = S::map_leaves(inputs, &mut of_scalar, &mut Some(&mut of_field));
        if !are_inputs {
            return Err(no_input());
        }
        stranger.map_or(Ok(derivatives), |(index, x)| {
            if let Owner::Rank { rank, .. } = blocks::owner(x.id) {
                return Err(read_at_owner(rank));
            }
            let value = x.value();
            let message = format!(
                "scalar {index}, with the value {value}, is no input of this recording; \
                 if its variable was overwritten, keep a copy of what `input` returned"
            );
            Err(Error::new(ErrorKind::NotAnInput, message))
        })
    }
}

pub(super) fn read_at_owner(rank: u32) -> Error {
    let message = format!("the value belongs to world rank {rank}, and so does its adjoint: read it there");
    Error::new(ErrorKind::ForeignValue, message)
}

pub(super) fn check_direction(direction: usize, directions: usize) -> Result<()> {
    if direction < directions {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::InvalidArgument,
        format!("direction {direction} is out of range: there are {directions}"),
    ))
}
