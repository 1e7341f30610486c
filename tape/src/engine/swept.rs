//! Which entries have been swept since their adjoints were cleared.

use std::ops::Range;

use super::Slot;

/// A second sweep would pass the same adjoints on again, and so is refused.
///
/// The ranges are disjoint and descending, so a sweep that goes on where the last one stopped touches only the end.
#[derive(Default)]
pub struct Swept(Vec<Range<Slot>>);

impl Swept {
    /// Adds `slots`, unless some of them are in already.
    #[inline]
    pub fn insert(&mut self, slots: Range<Slot>) -> bool {
        if slots.is_empty() {
            return true;
        }
        let index = match self.0.last_mut() {
            Some(lowest) if lowest.start == slots.end => {
                lowest.start = slots.start;
                return true;
            }
            Some(lowest) if lowest.start < slots.end => self.0.partition_point(|range| range.start >= slots.end),
            _ => self.0.len(),
        };
        let is_new = self.0.get(index).is_none_or(|below| below.end <= slots.start);
        if is_new {
            self.0.insert(index, slots);
        }
        is_new
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn overlaps(&self, slots: Range<Slot>) -> bool {
        self.0
            .get(self.0.partition_point(|range| range.start >= slots.end))
            .is_some_and(|range| range.end > slots.start)
    }

    pub fn remove(&mut self, slots: Range<Slot>) {
        let above = self.0.partition_point(|range| range.start >= slots.end);
        let below = self.0.partition_point(|range| range.end > slots.start);
        if above < below {
            let rests = [slots.end..self.0[above].end, self.0[below - 1].start..slots.start];
            self.0.splice(above..below, rests.into_iter().filter(|rest| !rest.is_empty()));
        }
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}
