//! How much a recording holds, and how much more it may.

use std::any::type_name;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use super::entry::Unit;
use super::memory::Allowance;
use super::partial::Partial;
use super::recording::{Recording, Settings};
use super::{Error, ErrorKind, Result, SLOT_LIMIT};

const WORD: usize = size_of::<f64>();
const UNIT: usize = size_of::<Unit>();

impl Recording {
    /// The bytes that a sweep of the recording needs.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes_with(self.stride())
    }

    /// The same, if a variable's adjoints have so many `words`.
    #[inline]
    pub fn bytes_with(&self, words: usize) -> usize {
        self.stream.bytes() + self.variables() * words * WORD + self.outside_bytes() + self.workers.bytes
    }

    /// This tape's bytes outside the stream and the adjoints.
    #[inline]
    pub fn outside_bytes(&self) -> usize {
        let passing = self.status.passing.as_ref().map_or(0, |meter| meter.peak());
        self.status.charged + self.marks.bytes() + self.imports.bytes() + passing
    }

    /// The settings of a recording nested in this one, which may use the memory that is left.
    #[inline]
    pub fn nested_settings(&self) -> Settings {
        let shared = self.status.allowance.as_ref().map_or(0, Allowance::unclaimed);
        Settings { memory_limit: self.bytes_left().map(|own| own + shared), ..self.settings }
    }

    #[inline]
    fn bytes_left(&self) -> Option<usize> {
        let limit = self.settings.memory_limit?;
        Some(self.status.allowance.as_ref().map_or(limit, Allowance::bytes).saturating_sub(self.bytes()))
    }

    /// Puts what is left of the memory limit into a budget, from which this tape and its workers draw.
    pub fn share_memory(&mut self) -> Option<Arc<AtomicUsize>> {
        let budget = Arc::new(AtomicUsize::new(self.bytes_left()?));
        self.status.allowance = Some(Allowance::new(budget.clone(), self.bytes()));
        Some(budget)
    }

    pub fn stop_sharing_memory(&mut self) {
        if let Some(allowance) = self.status.allowance.take() {
            allowance.give_back(self.bytes());
        }
    }

    /// How many units can be written without a look at the limits, given that no entry has more variables than units.
    #[inline]
    pub fn unchecked_units(&self) -> usize {
        let slots = (SLOT_LIMIT - u64::from(self.ids.next_slot())) as usize;
        self.bytes_left().map_or(slots, |bytes| slots.min(bytes / (UNIT + WORD * self.stride())))
    }

    /// Makes room for an entry, or else stops and poisons the recording.
    #[inline(always)]
    pub fn reserve(&mut self, units: usize, variables: usize) -> bool {
        if !self.status.is_full
            && let Err(error) = self.check_limits(units, variables).and_then(|()| self.stream.reserve(units))
        {
            self.absorb(0, Err(error));
        }
        !self.status.is_full
    }

    /// As [`reserve`](Self::reserve), for an entry with partials of `V`. False also while paused.
    #[inline]
    pub fn make_room_for<V: Partial>(&mut self, units: usize, variables: usize) -> bool {
        if self.is_recording_of::<V>() {
            return self.reserve(units, variables);
        }
        if self.is_recording() {
            self.refuse_value_type(type_name::<V>());
        }
        false
    }

    #[cold]
    pub fn refuse_value_type(&mut self, name: &str) {
        let message = format!("a `Real<{name}>` arrived in a recording of `Real<{}>`", (self.value_type.name)());
        self.poison(Error::new(ErrorKind::ForeignValue, message));
    }

    #[inline]
    fn check_limits(&mut self, units: usize, variables: usize) -> Result<()> {
        let full = |cause| Err(Error::new(ErrorKind::Full, format!("the tape is full: {cause}")));
        if variables as u64 > SLOT_LIMIT - u64::from(self.ids.next_slot()) || Unit::try_from(units).is_err() {
            return full(format!("a recording holds at most {} variables", SLOT_LIMIT - 1));
        }
        let Some(limit) = self.settings.memory_limit else { return Ok(()) };
        let needed = self.bytes() + units * UNIT + variables * self.stride() * WORD;
        match self.status.allowance.as_mut().map_or(needed <= limit, |allowance| allowance.raise_to(needed)) {
            true => Ok(()),
            false => full(format!("it would pass its memory limit of {limit} bytes")),
        }
    }

    /// Counts memory that is held elsewhere, or, if negative, no longer held.
    pub fn charge(&mut self, bytes: isize) {
        self.status.charged = self.status.charged.saturating_add_signed(bytes);
        self.reserve(0, 0);
    }
}
