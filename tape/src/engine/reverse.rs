//! Drives the sweep of one tape: plain entries, opaque ones between them, and the check for adjoints that are not finite.

#![allow(unsafe_code)]

use std::mem::take;
use std::ops::Range;

use super::adjoints::Adjoints;
use super::feed::Feed;
use super::finite_check::{DecodedEntry, NonFinite};
use super::opaque::{Opaque, OpaqueAdjoints};
use super::recording::{Recording, ValueType};
use super::stream::{Boundary, Stream};
use super::sweep::{Interruption, OpaqueEntry, Progress};
use super::{Error, ErrorKind, Position, Result, Slot, TapeId, stack};

/// Why a sweep ends early.
pub enum Halt {
    Failed(Error),
    /// The finite check has found something at the entry that made this slot.
    NotFinite(NonFinite, Slot),
}

impl Halt {
    fn into_error(self, recording: &Recording) -> Error {
        match self {
            Self::Failed(error) => error,
            Self::NotFinite(found, slot) => found.into_error(&recording.marks, slot),
        }
    }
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

    /// Moves `progress` back to `start`, or to an interruption.
    ///
    /// # Safety
    /// `stream` must be of this value type, `start` must be a boundary in it, and `progress` a later one or one from here.
    #[inline]
    pub unsafe fn advance(
        self,
        stream: &Stream,
        start: Boundary,
        progress: &mut Progress,
        adjoints: &mut [f64],
        mut feed: Option<&mut Feed<'_>>,
    ) -> Result<Option<Interruption>, Halt> {
        let sweep = |progress: &mut Progress, adjoints: &mut [f64], feed: Option<&mut Feed<'_>>| {
            // SAFETY: passed on to the caller.
            unsafe { (self.value_type.sweep)(stream, start, progress, adjoints, self.directions, feed) }
        };
        if !self.checks_finite {
            return Ok(sweep(progress, adjoints, feed));
        }
        while progress.at.slot > start.slot {
            // SAFETY: passed on to the caller.
            let entry = unsafe { DecodedEntry::before(stream, *progress) };
            let slot = entry.outputs.start as Slot;
            if let Some(feed) = &mut feed {
                feed.add_down_to(slot, adjoints, self.stride());
                if slot <= feed.stop {
                    return Ok(Some(Interruption::Before(slot)));
                }
            }
            let report = |found: Option<NonFinite>| found.map_or(Ok(()), |found| Err(Halt::NotFinite(found, slot)));
            report(entry.check_outputs(adjoints, self.stride()))?;
            let one_entry = &mut Feed { stop: slot - 1, ..Feed::default() };
            if let opaque @ Some(Interruption::Opaque(_)) = sweep(progress, adjoints, Some(one_entry)) {
                return Ok(opaque);
            }
            report(entry.check_operands(adjoints, self.stride()))?;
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

/// A way to reach the tape that is swept: by its name on this thread's stack, or directly for a worker's.
pub trait Access {
    fn with<R>(&mut self, action: impl FnOnce(&mut Recording) -> R) -> R;

    /// Lends the adjoints of all slots to `action`, which may run users' code.
    fn lend_adjoints<R>(&mut self, action: impl FnOnce(&mut [f64]) -> R) -> Result<R>;
}

impl Access for TapeId {
    #[inline]
    fn with<R>(&mut self, action: impl FnOnce(&mut Recording) -> R) -> R {
        stack::with_open(*self, action)
    }

    fn lend_adjoints<R>(&mut self, action: impl FnOnce(&mut [f64]) -> R) -> Result<R> {
        Ok(action(BorrowedAdjoints::new(*self)?.words()))
    }
}

impl Access for Recording {
    fn with<R>(&mut self, action: impl FnOnce(&mut Recording) -> R) -> R {
        action(self)
    }

    fn lend_adjoints<R>(&mut self, action: impl FnOnce(&mut [f64]) -> R) -> Result<R> {
        self.all_adjoints().map(action)
    }
}

/// Where [`Sweep::advance`] has got to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Done,
    /// The feed has stopped it before the entry whose first variable has this slot.
    Before(Slot),
    /// An opaque entry is next, which may take long.
    AtOpaque,
}

/// The sweep of one range of one tape.
pub struct Sweep {
    range: [Position; 2],
    mode: SweepMode,
    progress: Progress,
    next_opaque: Option<OpaqueEntry>,
}

impl Sweep {
    /// From here on, the range counts as swept.
    #[inline]
    pub fn new(recording: &mut Recording, start: Position, end: Position) -> Result<Self> {
        recording.check()?;
        recording.check_range(start, end)?;
        if !recording.swept.insert(start.place.slot..end.place.slot) {
            let message = "these entries have been swept already; clear the adjoints before seeding another sweep";
            return Err(Error::new(ErrorKind::SweptTwice, message));
        }
        Ok(Self { range: [start, end], mode: SweepMode::of(recording), progress: end.place.into(), next_opaque: None })
    }

    /// The sweep has passed this slot and all above it.
    pub fn slot(&self) -> Slot {
        self.progress.at.slot
    }

    pub fn stride(&self) -> usize {
        self.mode.stride()
    }

    /// Goes on to the end of the range, to where `feed` stops it, or to the next opaque entry.
    pub fn advance(&mut self, tape: &mut impl Access, feed: Option<&mut Feed<'_>>) -> Result<Outcome> {
        if let Some(OpaqueEntry { index, outputs }) = self.next_opaque.take() {
            let handle = tape.with(|recording| recording.opaques[index].handle.clone());
            let reversed = tape.lend_adjoints(|adjoints| self.mode.reverse(handle.get(), adjoints, outputs))?;
            reversed.map_err(|halt| tape.with(|recording| halt.into_error(recording)))?;
        }
        tape.with(|recording| {
            recording.check()?;
            recording.check_range(self.range[0], self.range[1])?;
            self.advance_checked(recording, feed)
        })
    }

    /// The range must be known to be on `recording`.
    #[inline]
    fn advance_checked(&mut self, recording: &mut Recording, feed: Option<&mut Feed<'_>>) -> Result<Outcome> {
        // A feed may add to captured variables, which can lie after the range.
        let slots = if feed.is_some() { recording.ids.next_slot() } else { self.slot() };
        let adjoints = recording.adjoints.first(slots as usize * self.stride())?;
        // SAFETY: the range is on the recording, and so the value type is the one that it had when the sweep began.
        let stop =
            unsafe { self.mode.advance(&recording.stream, self.range[0].place, &mut self.progress, adjoints, feed) };
        Ok(match stop.map_err(|halt| halt.into_error(recording))? {
            None => Outcome::Done,
            Some(Interruption::Before(slot)) => Outcome::Before(slot),
            Some(Interruption::Opaque(entry)) => {
                self.next_opaque = Some(entry);
                Outcome::AtOpaque
            }
        })
    }
}

/// Sweeps the recording `name` from `end` back to `start`, but not its workers' tapes.
#[inline]
pub fn sweep_between(mut name: TapeId, start: Position, end: Position) -> Result<()> {
    let (mut sweep, mut outcome) = stack::with_open(name, |recording| {
        let mut sweep = Sweep::new(recording, start, end)?;
        sweep.advance_checked(recording, None).map(|outcome| (sweep, outcome))
    })?;
    while outcome != Outcome::Done {
        outcome = sweep.advance(&mut name, None)?;
    }
    Ok(())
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
