//! Which named region each entry was recorded in.

use std::sync::Arc;

use super::Slot;

/// A region, and the item that it is working on.
#[derive(Clone, Default, PartialEq)]
pub struct Label {
    pub region: Option<Arc<str>>,
    pub item: Option<usize>,
}

/// The size of a recording at one moment.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Extent {
    pub variables: usize,
    pub entries: usize,
    /// The bytes without the adjoints, whose width can still change.
    pub held: usize,
}

/// The start of a stretch with one label.
pub struct Mark {
    pub label: Label,
    pub at: Extent,
}

/// The changes of label along a recording.
#[derive(Default)]
pub struct Marks(Vec<Mark>);

impl Marks {
    pub fn change(&mut self, label: Label, at: Extent) {
        self.0.pop_if(|empty| empty.at == at);
        if self.0.last().map_or(label != Label::default(), |last| last.label != label) {
            self.0.push(Mark { label, at });
        }
    }

    /// Forgets the changes after the first `variables`.
    pub fn truncate(&mut self, variables: usize) {
        while self.0.pop_if(|mark| mark.at.variables >= variables).is_some() {}
    }

    /// The stretch in which the variable with `slot` was made.
    pub fn find(&self, slot: Slot) -> Option<&Mark> {
        self.0[..self.0.partition_point(|mark| mark.at.variables < slot as usize)].last()
    }

    /// Each stretch with its end, where the recording ends at `end`.
    pub fn stretches(&self, end: Extent) -> impl Iterator<Item = (&Mark, Extent)> {
        self.0.iter().zip(self.0.iter().skip(1).map(|next| next.at).chain([end]))
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        size_of_val(self.0.as_slice())
    }
}

/// The regions that a thread is in, from the outermost on. Their guards may be dropped in any order.
pub struct OpenRegions {
    labels: Vec<(u64, Label)>,
    opened: u64,
}

impl OpenRegions {
    pub const NONE: Self = Self { labels: Vec::new(), opened: 0 };

    /// Enters a region, and gives the key for leaving it.
    pub fn open(&mut self, label: Label) -> u64 {
        self.opened += 1;
        self.labels.push((self.opened, label));
        self.opened
    }

    /// As [`open`](Self::open), around all regions that are open.
    pub fn open_outermost(&mut self, label: Label) -> u64 {
        let key = self.open(label);
        self.labels.rotate_right(1);
        key
    }

    pub fn close(&mut self, key: u64) {
        self.labels.retain(|(open, _)| *open != key);
    }

    pub fn set_item(&mut self, key: u64, item: usize) {
        if let Some((_, label)) = self.labels.iter_mut().rfind(|(open, _)| *open == key) {
            label.item = Some(item);
        }
    }

    /// The innermost region, with the innermost item.
    pub fn current(&self) -> Label {
        let mut labels = self.labels.iter().rev().map(|(_, label)| label);
        Label {
            region: labels.clone().find_map(|label| label.region.clone()),
            item: labels.find_map(|label| label.item),
        }
    }
}
