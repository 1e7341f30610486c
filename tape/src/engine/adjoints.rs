//! The memory of a recording's adjoints.

use super::{Result, memory};

/// `f64` words that are zero until written. Clearing is put off until they are next used.
#[derive(Default)]
pub struct Adjoints {
    words: Box<[f64]>,
    /// The words that hold adjoints.
    used: usize,
    /// All words from here on are zero.
    dirty: usize,
}

impl Adjoints {
    /// The first `count` words.
    #[inline]
    pub fn first(&mut self, count: usize) -> Result<&mut [f64]> {
        if count > self.used {
            self.extend(count)?;
        }
        Ok(&mut self.words[..count])
    }

    fn extend(&mut self, count: usize) -> Result<()> {
        if count > self.words.len() {
            // A recording that goes on after a sweep comes back for more, so its room doubles.
            let mut words = memory::zeroed(count.max(2 * self.used))?;
            words[..self.used].copy_from_slice(&self.words[..self.used]);
            (self.words, self.dirty) = (words, self.used);
        }
        self.words[self.used..self.dirty.min(count)].fill(0.0);
        (self.used, self.dirty) = (count, self.dirty.max(count));
        Ok(())
    }

    /// The words that may be nonzero. All later ones count as zero.
    #[inline]
    pub fn used(&self) -> &[f64] {
        &self.words[..self.used]
    }

    #[inline]
    pub fn used_mut(&mut self) -> &mut [f64] {
        &mut self.words[..self.used]
    }

    /// Clears all but the first `count` words.
    pub fn truncate(&mut self, count: usize) {
        self.used = self.used.min(count);
    }

    /// The words allocated.
    pub fn capacity(&self) -> usize {
        self.words.len()
    }
}
