//! Adjoints from importers, which a sweep adds as it goes.

use super::Slot;

/// Where the adjoints of a run of imports go on their owner's tape, in the order in which they come.
#[derive(Clone, Copy, Default)]
pub struct Targets {
    /// The slot of the next one.
    pub slot: Slot,
    /// What takes a slot to the one after. The arithmetic wraps.
    pub step: Slot,
    pub lowest_due: Slot,
    pub highest_due: Slot,
}

impl Targets {
    /// The next adjoint is added before the sweep takes the entry that made this slot.
    #[inline(always)]
    pub fn due(&self) -> Slot {
        self.slot.max(self.lowest_due).min(self.highest_due)
    }
}

/// A run of adjoints that are to come.
#[derive(Clone, Copy, Default)]
pub struct Expected {
    pub targets: Targets,
    pub count: u32,
    /// Whether they are for variables that this tape made, and not for captured or stale ones.
    pub is_own: bool,
}

/// What a sweep is to add, and where it is to stop.
#[derive(Clone, Copy, Default)]
pub struct Feed<'a> {
    /// Whole adjoints, for one slot after another.
    pub values: &'a [f64],
    /// The run that the next one belongs to, and the runs after that, from the last to the first.
    pub run: Expected,
    pub later: &'a [Expected],
    /// The sweep stops before an entry that made this slot or a lower one. 0 stops nothing.
    pub stop: Slot,
}

impl Feed<'_> {
    /// The highest slot at which there is something to do.
    #[inline(always)]
    pub fn next_due(&self) -> Slot {
        if self.values.is_empty() { self.stop } else { self.stop.max(self.run.targets.due()) }
    }

    /// Adds the values that are due at `slot` or above. A slot has `stride` words.
    #[inline(always)]
    pub fn add_down_to(&mut self, slot: Slot, adjoints: &mut [f64], stride: usize) {
        while self.run.targets.due() >= slot
            && let Some((next, rest)) = self.values.split_at_checked(stride)
        {
            let Expected { targets, count, .. } = &mut self.run;
            let target = &mut adjoints[targets.slot as usize * stride..][..stride];
            target.iter_mut().zip(next).for_each(|(sum, value)| *sum += value);
            (self.values, targets.slot, *count) = (rest, targets.slot.wrapping_add(targets.step), *count - 1);
            if *count == 0
                && let Some((&run, later)) = self.later.split_last()
            {
                (self.run, self.later) = (run, later);
            }
        }
    }
}
