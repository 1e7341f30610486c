//! Seeding and reading adjoints by identifier, on whichever tape of a recording has them.

use bytemuck::cast_slice;

use super::gradient::{check_direction, read_at_owner};
use crate::engine::any_field::{AnyField, FieldSlot, no_input};
use crate::engine::buffer::Buffer;
use crate::engine::origin::{ANOTHER_THREAD, Origin};
use crate::engine::stack::{self, Stack};
use crate::engine::{Error, ErrorKind, Id, Result, Slot, TapeId};
use crate::scalar::Value;
use crate::scalar::shape::Leaves;

/// The adjoints of a shape's leaves in one direction. A field has none where all are zero.
pub type Adjoints<V> = Leaves<V, Option<Buffer>>;

/// Where a variable's adjoint is.
enum Home {
    /// The index of one of the recording's tapes, and a slot there. Slot 0 stands for a constant.
    Tape(usize, Slot),
    Rank(u32),
}

/// The homes of `ids`, for access in `direction`. Enclosing recordings' variables get one if `capture`.
fn homes(stack: &mut Stack, level: usize, direction: usize, ids: &[Id], capture: bool) -> Result<Vec<Home>> {
    stack.at(level).check()?;
    check_direction(direction, stack.at(level).directions)?;
    let mut homes = Vec::with_capacity(ids.len());
    for &id in ids {
        let (origin, recording) = (stack.origin(level, id), stack.at(level));
        homes.push(match origin {
            Origin::Known(slot) => Home::Tape(0, slot),
            Origin::Enclosing => Home::Tape(0, if capture { recording.capture(id) } else { 0 }),
            Origin::Import { rank: Some(rank), .. } => Home::Rank(rank),
            Origin::Import { rank: None, .. } => {
                let (tape, slot) =
                    recording.find(id).ok_or_else(|| Error::new(ErrorKind::ForeignValue, ANOTHER_THREAD))?;
                Home::Tape(tape, slot)
            }
            Origin::Stale => recording.note_stale(1).map(|()| Home::Tape(0, 0))?,
            Origin::Refused(error) => return Err(error),
        });
    }
    stack.at(level).check_poison().map(|()| homes)
}

/// Finds each of the `fields` on the tape at `level`. Those that count as constants give `None`.
fn field_slots(stack: &mut Stack, level: usize, fields: &[AnyField]) -> Result<Vec<Option<FieldSlot>>> {
    let find = |field: &AnyField| {
        let Some(variable) = field.variable.clone() else { return Ok(None) };
        match stack.origin(level, variable.id) {
            Origin::Known(slot) if variable.tape == stack.at(level).name => Ok(Some(FieldSlot { slot, variable })),
            Origin::Stale => stack.at(level).note_stale(1).map(|()| None),
            Origin::Refused(error) => Err(error),
            _ => {
                let message = "the field is of an enclosing recording or another thread, or is a stale one in a driver";
                Err(Error::new(ErrorKind::ForeignValue, message))
            }
        }
    };
    fields.iter().map(find).collect()
}

fn check_seeds<V>(values: &Leaves<Id>, seeds: &Adjoints<V>) -> Result<()> {
    let words = |field: &AnyField| field.variable.as_ref().map(|variable| variable.cell.words);
    let mut lengths =
        values.fields.iter().zip(&seeds.fields).filter_map(|(field, seeds)| words(field).zip(seeds.as_ref()));
    let message = if values.scalars.len() != seeds.scalars.len() {
        format!("{} values were given {} seeds", values.scalars.len(), seeds.scalars.len())
    } else if values.fields.len() != seeds.fields.len() {
        format!("{} fields were given {} fields of seeds", values.fields.len(), seeds.fields.len())
    } else if let Some((words, seeds)) = lengths.find(|(words, seeds)| *words != seeds.len()) {
        let [values, seeds] = [words, seeds.len()].map(|words| words * size_of::<f64>() / size_of::<V>());
        format!("a field of {values} values was given {seeds} seeds")
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::InvalidArgument, message))
}

/// Adds `seeds` to the adjoints of `values`. Those of other ranks' variables wait for the next sweep.
pub fn seed<V: Value>(name: TapeId, direction: usize, values: &Leaves<Id>, seeds: Adjoints<V>) -> Result<()> {
    check_seeds(values, &seeds)?;
    let ids = &values.scalars;
    stack::with_level(name, |stack, level| {
        let homes = homes(stack, level, direction, ids, true)?;
        let fields = field_slots(stack, level, &values.fields)?;
        let recording = stack.at(level);
        recording.zero_on_threads();
        recording.all_adjoints()?;
        for ((home, &id), seed) in homes.into_iter().zip(ids).zip(seeds.scalars.chunks(1)) {
            match home {
                Home::Tape(tape, slot) => recording.tape_mut(tape).add_seed(slot, direction, cast_slice(seed))?,
                Home::Rank(rank) => {
                    let waiting = recording.status.for_owners.seeds.entry(rank).or_default();
                    waiting.extend([id, direction as u64].iter().chain(cast_slice(seed)));
                }
            }
        }
        let mut seeded = fields.into_iter().zip(seeds.fields).filter_map(|(field, seeds)| field.zip(seeds));
        seeded.try_for_each(|(field, seeds)| recording.seed_field(&field, direction, seeds))
    })
}

/// Copies the adjoints of input fields.
pub fn read_fields(name: TapeId, direction: usize, fields: &[AnyField]) -> Result<Vec<AnyField>> {
    stack::with_level(name, |stack, level| {
        let slots = field_slots(stack, level, fields)?;
        let read = |(found, field): (Option<FieldSlot>, &AnyField)| match found {
            Some(found) if found.variable.is_input => Ok(stack.at(level).field_adjoints(&found, direction)),
            Some(_) => Err(no_input()),
            None => Ok(AnyField::zeros(field.words().len())),
        };
        slots.into_iter().zip(fields).map(read).collect()
    })
}

/// Takes the adjoints of input fields away, in all directions.
pub fn take_fields(name: TapeId, fields: &[AnyField]) -> Result<Vec<Option<Buffer>>> {
    stack::with_level(name, |stack, level| {
        let slots = field_slots(stack, level, fields)?;
        Ok(slots.into_iter().map(|field| stack.at(level).take_field_adjoints(&field?)).collect())
    })
}

pub fn read<V: Value>(name: TapeId, direction: usize, ids: &[Id]) -> Result<Vec<V>> {
    stack::with_level(name, |stack, level| {
        let homes = homes(stack, level, direction, ids, false)?;
        let recording = stack.at(level);
        let read = |home| match home {
            Home::Tape(_, 0) => Ok(V::zero()),
            Home::Tape(tape, slot) => {
                let tape = recording.tape_mut(tape);
                let adjoints: &[V] = cast_slice(tape.adjoints.used());
                Ok(adjoints.get(slot as usize * tape.directions + direction).copied().unwrap_or_default())
            }
            Home::Rank(rank) => Err(read_at_owner(rank)),
        };
        homes.into_iter().map(read).collect()
    })
}
