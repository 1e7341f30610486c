//! Chooses buffers that do not clash with those of open requests.

use fastrand::Rng;

use super::{Generator, MEMORY};
use crate::case::Form;

/// The positions of one rank that a new step may use. What it takes for reading it cannot also take for writing.
pub(super) struct FreePositions {
    random: Rng,
    can_read: [bool; MEMORY],
    can_write: [bool; MEMORY],
}

impl Generator {
    pub(super) fn room(&mut self, rank: usize) -> FreePositions {
        let mut room =
            FreePositions { random: self.random.fork(), can_read: [true; MEMORY], can_write: [true; MEMORY] };
        for step in self.steps_holding_buffers(rank) {
            room.take(&step.reads(), false);
            room.take(&step.writes(), true);
        }
        room
    }
}

impl FreePositions {
    pub fn take(&mut self, positions: &[usize], writes: bool) {
        for &position in positions {
            self.can_write[position] = false;
            self.can_read[position] &= !writes;
        }
    }

    pub fn readable(&mut self, count: usize, any_layout: bool) -> Option<Vec<usize>> {
        self.buffer(count, any_layout, false)
    }

    pub fn writable(&mut self, count: usize, any_layout: bool) -> Option<Vec<usize>> {
        self.buffer(count, any_layout, true)
    }

    /// A slice or, half of the time if `any_layout`, a stride or a list, in which a read may repeat a position.
    pub fn buffer(&mut self, count: usize, any_layout: bool, writes: bool) -> Option<Vec<usize>> {
        let is_free = if writes { self.can_write } else { self.can_read };
        let mut free: Vec<_> = (0..MEMORY).filter(|&position| is_free[position]).collect();
        self.random.shuffle(&mut free);
        let with_stride = |stride: usize| {
            let mut runs = free.iter().map(|start| (0..count).map(|index| start + index * stride).collect::<Vec<_>>());
            runs.find(|run| run.iter().all(|&position| is_free.get(position) == Some(&true)))
        };
        let positions = match self.random.usize(..if any_layout { 6 } else { 3 }) {
            0..3 => with_stride(1)?,
            3 => with_stride(self.random.usize(2..5))?,
            4 if !writes => (0..count).map(|_| free.get(self.random.usize(..count)).copied()).collect::<Option<_>>()?,
            _ => free.get(..count)?.to_vec(),
        };
        self.take(&positions, writes);
        Some(positions)
    }

    /// Blocks of these lengths, placed as freely as the form allows.
    pub fn blocks(&mut self, counts: &[usize], form: Form, writes: bool) -> Option<Vec<Vec<usize>>> {
        if form == Form::Plain {
            let mut all = self.buffer(counts.iter().sum(), false, writes)?.into_iter();
            return Some(counts.iter().map(|&count| all.by_ref().take(count).collect()).collect());
        }
        counts.iter().map(|&count| self.buffer(count, form == Form::W, writes)).collect()
    }
}
