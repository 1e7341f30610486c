//! Seeding and reading adjoints by identifier, on whichever tape of a recording has them.

use bytemuck::cast_slice;

use super::gradient::{check_direction, read_at_owner};
use crate::engine::origin::{ANOTHER_THREAD, Origin};
use crate::engine::stack::{self, Stack};
use crate::engine::{Error, ErrorKind, Id, Result, Slot, TapeId};
use crate::scalar::Value;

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

/// Adds `seeds` to the adjoints of `ids`. Those of other ranks' variables wait for the next sweep.
pub fn seed<V: Value>(name: TapeId, direction: usize, ids: &[Id], seeds: &[V]) -> Result<()> {
    if ids.len() != seeds.len() {
        let message = format!("{} values were given {} seeds", ids.len(), seeds.len());
        return Err(Error::new(ErrorKind::InvalidArgument, message));
    }
    stack::with_level(name, |stack, level| {
        let homes = homes(stack, level, direction, ids, true)?;
        let recording = stack.at(level);
        recording.zero_on_threads();
        recording.all_adjoints()?;
        for ((home, &id), seed) in homes.into_iter().zip(ids).zip(seeds.chunks(1)) {
            match home {
                Home::Tape(tape, slot) => recording.tape_mut(tape).add_seed(slot, direction, cast_slice(seed))?,
                Home::Rank(rank) => {
                    let waiting = recording.status.for_owners.seeds.entry(rank).or_default();
                    waiting.extend([id, direction as u64].iter().chain(cast_slice(seed)));
                }
            }
        }
        Ok(())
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
