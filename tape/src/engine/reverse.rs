//! Drives a sweep of an open recording, and lends its adjoints out.

use std::mem::take;

use super::adjoints::Adjoints;
use super::opaque::{Handle, Reversal};
use super::recording::{Recording, TapeId};
use super::stack;
use super::stream::Place;
use super::sweep::Interruption;
use crate::{Error, ErrorKind, Position, Result};

/// Sweeps the recording `name` from `end` back to `start`.
pub fn sweep_between(name: TapeId, start: Position, end: Position) -> Result<()> {
    let mut place = end.place;
    loop {
        let interrupted = stack::with_open(name, |recording| {
            recording.check()?;
            recording.check_position(start)?;
            recording.check_position(end)?;
            if start > end {
                return Err(Error::new(ErrorKind::InvalidPosition, "the range of the sweep starts after its end"));
            }
            advance(recording, start.place, &mut place)
        })?;
        let Some((handle, Interruption { outputs, .. })) = interrupted else { return Ok(()) };
        let mut loan = Loan::new(name)?;
        let (stride, directions) = (loan.stride, loan.directions);
        handle.get().reverse(Reversal::new(loan.words(), stride, directions, outputs))?;
    }
}

/// Sweeps up to the next opaque entry.
#[allow(unsafe_code)]
#[inline]
fn advance(recording: &mut Recording, start: Place, place: &mut Place) -> Result<Option<(Handle, Interruption)>> {
    let adjoints = recording.adjoints.first(place.slot as usize * recording.stride())?;
    // SAFETY: the sweep is that of the recording's value type, and the caller has checked both ends of the range.
    let stop = unsafe { (recording.value_type.sweep)(&recording.stream, start, place, adjoints, recording.directions) };
    Ok(stop.map(|stop| (recording.opaques[stop.index].handle.clone(), stop)))
}

/// A recording's adjoints, taken out of it so that users' code can run meanwhile. It is paused until they are back.
pub struct Loan {
    name: TapeId,
    adjoints: Adjoints,
    stride: usize,
    directions: usize,
}

impl Loan {
    #[inline]
    pub fn new(name: TapeId) -> Result<Self> {
        stack::with_open(name, |recording| {
            recording.check_idle()?;
            recording.all_adjoints()?;
            recording.status.is_lent = true;
            recording.status.pauses += 1;
            Ok(Self {
                name,
                adjoints: take(&mut recording.adjoints),
                stride: recording.stride(),
                directions: recording.directions,
            })
        })
    }

    /// The adjoints of all slots.
    #[inline]
    pub fn words(&mut self) -> &mut [f64] {
        self.adjoints.used_mut()
    }
}

impl Drop for Loan {
    #[inline]
    fn drop(&mut self) {
        stack::with_open(self.name, |recording| {
            recording.adjoints = take(&mut self.adjoints);
            recording.status.is_lent = false;
            recording.status.pauses -= 1;
        });
    }
}
