//! What an importer tells an owner before a sweep.

use crate::engine::Id;

/// Names a list among those that one process sends.
pub type ListKey = u32;

/// Identifiers in equal steps: the first one's place in its block, the step, and their count. The arithmetic wraps. A
/// zero fills up the two words.
pub(super) type Offsets = [u32; 4];

/// What one tape imported from one block of identifiers, in order.
pub(super) struct List {
    pub key: ListKey,
    pub block: Id,
    pub runs: Vec<Offsets>,
}

/// All that one process has for one owner.
#[derive(Default)]
pub struct Request {
    pub(super) lists: Vec<List>,
    /// For each seed: the identifier, the direction, and the words of the value.
    pub(super) seeds: Vec<u64>,
    /// Identifiers that a reduction op combined before the recording was open.
    pub(super) combined_early: Vec<Id>,
}

impl Request {
    /// The form in which it travels.
    pub fn to_words(&self) -> Vec<u64> {
        let mut words = Vec::new();
        let mut section = |part: &[u64]| {
            words.push(part.len() as u64);
            words.extend_from_slice(part);
        };
        section(&self.seeds);
        section(&self.combined_early);
        for list in &self.lists {
            section(&[list.key.into(), list.block]);
            section(bytemuck::cast_slice(&list.runs));
        }
        words
    }

    /// The inverse of [`to_words`](Self::to_words).
    pub fn from_words(mut words: &[u64]) -> Self {
        let mut sections = std::iter::from_fn(|| {
            let length = *words.split_off_first()? as usize;
            words.split_off(..length)
        });
        let [seeds, combined_early] = [(); 2].map(|()| sections.next().unwrap_or_default().to_vec());
        let lists = std::iter::from_fn(|| {
            let &[key, block] = sections.next()? else { return None };
            Some(List { key: key as ListKey, block, runs: bytemuck::cast_slice(sections.next()?).to_vec() })
        });
        Self { lists: lists.collect(), seeds, combined_early }
    }
}
