//! Setting and clearing a recording's adjoints, on its workers' tapes too.

use std::mem::take;
use std::sync::mpsc;

use super::recording::Recording;
use super::{Error, ErrorKind, Position, Result, Slot, cores};

/// Keeps the size of the adjoints far from overflowing.
const MAX_DIRECTIONS: usize = 1 << 20;

/// Zeroing so many words takes much longer than waking a thread.
const WORDS_FOR_A_THREAD: usize = 1 << 20;

impl Recording {
    pub fn clear_adjoints(&mut self) {
        if let Err(error) = self.check_idle() {
            return self.poison(error);
        }
        self.adjoints.truncate(0);
        self.swept.clear();
        self.status.for_owners.seeds.clear();
        self.workers.open.iter_mut().for_each(|tape| tape.clear_adjoints());
    }

    pub fn clear_adjoints_between(&mut self, start: Position, end: Position) -> Result<()> {
        self.check_idle()?;
        self.check_range(start, end)?;
        let [first, last] =
            [start, end].map(|at| (at.place.slot as usize * self.stride()).min(self.adjoints.used().len()));
        self.adjoints.used_mut()[first..last].fill(0.0);
        self.swept.remove(start.place.slot..end.place.slot);
        let mut ranges = self.workers.ranges(start, end).into_iter().zip(&mut self.workers.open);
        ranges.try_for_each(|([start, end], tape)| tape.clear_adjoints_between(start, end))
    }

    pub fn set_directions(&mut self, directions: usize) {
        self.clear_adjoints();
        if !(1..=MAX_DIRECTIONS).contains(&directions) {
            let message = format!("a sweep has 1 to {MAX_DIRECTIONS} directions, not {directions}");
            self.poison(Error::new(ErrorKind::InvalidArgument, message));
        } else if !self.status.adjoints_are_borrowed {
            self.directions = directions;
            self.workers.open.iter_mut().for_each(|tape| tape.directions = directions);
            self.workers.count_bytes();
            self.reserve(0, 0);
        }
    }

    /// The adjoints of all slots of this tape.
    #[inline]
    pub fn all_adjoints(&mut self) -> Result<&mut [f64]> {
        self.adjoints.first(self.ids.next_slot() as usize * self.stride())
    }

    /// Zeroes the adjoints of the large tapes at once. A worker's sweep would otherwise begin with that, while others wait.
    pub fn zero_on_threads(&mut self) {
        if self.workers.open.is_empty() || !self.adjoints.used().is_empty() {
            return;
        }
        let words = |tape: &Self| tape.ids.next_slot() as usize * tape.stride();
        // If memory is refused here, the seed or the sweep tries again.
        let (done, zeroed) = mpsc::channel();
        for (index, tape) in self.workers.open.iter_mut().enumerate() {
            let count = words(tape);
            if count >= tape.adjoints.used().len() + WORDS_FOR_A_THREAD {
                let (mut adjoints, done) = (take(&mut tape.adjoints), done.clone());
                cores::spawn(move || {
                    _ = adjoints.first(count);
                    _ = done.send((index, adjoints));
                });
            }
        }
        drop(done);
        _ = self.all_adjoints();
        zeroed.into_iter().for_each(|(index, adjoints)| self.workers.open[index].adjoints = adjoints);
    }

    /// Adds the words of one value to the adjoint of `slot` in `direction`.
    #[inline]
    pub fn add_seed(&mut self, slot: Slot, direction: usize, seed: &[f64]) -> Result<()> {
        let first = slot as usize * self.stride() + direction * seed.len();
        self.all_adjoints()?[first..].iter_mut().zip(seed).for_each(|(sum, word)| *sum += word);
        Ok(())
    }
}
