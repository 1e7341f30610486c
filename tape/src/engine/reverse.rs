//! Drives a sweep: plain entries, opaque ones between them, and the watch for adjoints that are not finite.

#![allow(unsafe_code)]

use std::mem::take;
use std::ops::Range;

use super::adjoints::Adjoints;
use super::finite_check::{DecodedEntry, NonFinite};
use super::opaque::{Opaque, OpaqueAdjoints};
use super::recording::{Recording, TapeId, ValueType};
use super::stream::{Boundary, Stream};
use super::sweep::Interruption;
use super::{Error, ErrorKind, Position, Result, Slot, stack};

/// Why a sweep ends early.
pub enum Halt {
    Failed(Error),
    /// The watch has found something at the entry that made this slot.
    NotFinite(NonFinite, Slot),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// How a stream is swept.
#[derive(Clone, Copy)]
pub struct SweepMode {
    pub value_type: &'static ValueType,
    pub directions: usize,
    pub checks_finite: bool,
}

impl SweepMode {
    #[inline]
    fn of(recording: &Recording) -> Self {
        Self {
            value_type: recording.value_type,
            directions: recording.directions,
            checks_finite: recording.settings.checks_finite,
        }
    }

    /// The `f64` words of one slot's adjoints.
    #[inline]
    pub fn stride(self) -> usize {
        self.directions * self.value_type.words
    }

    /// Moves `place` back to `start`, or to before the next opaque entry.
    ///
    /// # Safety
    /// `stream` must be of this value type, and `start` and `place` must be boundaries in it, in that order.
    #[inline]
    pub unsafe fn advance(
        self,
        stream: &Stream,
        start: Boundary,
        place: &mut Boundary,
        adjoints: &mut [f64],
    ) -> Result<Option<Interruption>, Halt> {
        let sweep = |start, place: &mut Boundary, adjoints: &mut [f64]| {
            // SAFETY: the range is the caller's, or one entry of it.
            unsafe { (self.value_type.sweep)(stream, start, place, adjoints, self.directions) }
        };
        if !self.checks_finite {
            return Ok(sweep(start, place, adjoints));
        }
        while place.slot > start.slot {
            let step = DecodedEntry::before(stream, *place, self.value_type.words);
            let report =
                |finding: Option<NonFinite>| finding.map_or(Ok(()), |it| Err(Halt::NotFinite(it, step.start.slot)));
            report(step.check_outputs(adjoints, self.stride()))?;
            if let Some(interruption) = sweep(step.start, place, adjoints) {
                return Ok(Some(interruption));
            }
            report(step.check_operands(adjoints, self.stride()))?;
        }
        Ok(None)
    }

    /// Reverses an opaque entry with the slots `outputs`.
    pub fn reverse(self, entry: &dyn Opaque, adjoints: &mut [f64], outputs: Range<usize>) -> Result<(), Halt> {
        let (earlier, later) = adjoints.split_at_mut(outputs.start * self.stride());
        let reversal =
            OpaqueAdjoints { earlier, outputs: &later[..outputs.len() * self.stride()], directions: self.directions };
        if !self.checks_finite {
            return Ok(entry.reverse(reversal)?);
        }
        let finding = entry.reverse_checked(reversal, self.stride())?;
        finding.map_or(Ok(()), |finding| Err(Halt::NotFinite(finding, outputs.start as Slot)))
    }
}

/// Sweeps the recording `name` from `end` back to `start`.
#[inline]
pub fn sweep_between(name: TapeId, start: Position, end: Position) -> Result<()> {
    sweep_or_halt(name, start, end).map_err(|halt| match halt {
        Halt::Failed(error) => error,
        Halt::NotFinite(finding, slot) => {
            stack::with_open(name, |recording| finding.into_error(&recording.marks, slot))
        }
    })
}

fn sweep_or_halt(name: TapeId, start: Position, end: Position) -> Result<(), Halt> {
    let mut place = end.place;
    loop {
        let interrupted = stack::with_open(name, |recording| {
            recording.check()?;
            recording.check_range(start, end)?;
            if place == end.place && !recording.swept.insert(start.place.slot..place.slot) {
                let message = "these entries have been swept already; clear the adjoints before seeding another sweep";
                return Err(Halt::Failed(Error::new(ErrorKind::SweptTwice, message)));
            }
            let pass = SweepMode::of(recording);
            let adjoints = recording.adjoints.first(place.slot as usize * pass.stride())?;
            // SAFETY: the pass is the recording's own, and both ends of the range have been checked.
            let stop = unsafe { pass.advance(&recording.stream, start.place, &mut place, adjoints) }?;
            Ok(stop.map(|stop| (pass, recording.opaques[stop.index].handle.clone(), stop.outputs)))
        })?;
        let Some((pass, handle, outputs)) = interrupted else { return Ok(()) };
        pass.reverse(handle.get(), BorrowedAdjoints::new(name)?.words(), outputs)?;
    }
}

/// A recording's adjoints, taken out of it so that users' code can run meanwhile. It is paused until they are back.
pub struct BorrowedAdjoints {
    name: TapeId,
    adjoints: Adjoints,
}

impl BorrowedAdjoints {
    #[inline]
    pub fn new(name: TapeId) -> Result<Self> {
        stack::with_open(name, |recording| {
            recording.check_idle()?;
            recording.all_adjoints()?;
            recording.status.adjoints_are_borrowed = true;
            recording.status.pauses += 1;
            Ok(Self { name, adjoints: take(&mut recording.adjoints) })
        })
    }

    /// The adjoints of all slots.
    #[inline]
    pub fn words(&mut self) -> &mut [f64] {
        self.adjoints.used_mut()
    }
}

impl Drop for BorrowedAdjoints {
    #[inline]
    fn drop(&mut self) {
        stack::with_open(self.name, |recording| {
            recording.adjoints = take(&mut self.adjoints);
            recording.status.adjoints_are_borrowed = false;
            recording.status.pauses -= 1;
        });
    }
}
