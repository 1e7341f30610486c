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

/// What a sweep is to add, and where it is to stop.
#[derive(Clone, Copy, Default)]
pub struct Feed<'a> {
    /// Whole adjoints, for one slot after another.
    pub values: &'a [f64],
    pub targets: Targets,
    /// The sweep stops before an entry that made this slot or a lower one. 0 stops nothing.
    pub stop: Slot,
}

impl Feed<'_> {
    /// The highest slot at which there is something to do.
    #[inline(always)]
    pub fn next_due(&self) -> Slot {
        if self.values.is_empty() { self.stop } else { self.stop.max(self.targets.due()) }
    }

    /// Adds the values that are due at `slot` or above. A slot has `stride` words.
    #[inline(always)]
    pub fn add_down_to(&mut self, slot: Slot, adjoints: &mut [f64], stride: usize) {
        while self.targets.due() >= slot
            && let Some((next, rest)) = self.values.split_at_checked(stride)
        {
            let target = &mut adjoints[self.targets.slot as usize * stride..][..stride];
            target.iter_mut().zip(next).for_each(|(sum, value)| *sum += value);
            (self.values, self.targets.slot) = (rest, self.targets.slot.wrapping_add(self.targets.step));
        }
    }
}
