//! Makes some transfers large, since MPI libraries change their protocols and algorithms with a buffer's size.

use std::num::NonZeroUsize;

use super::Generator;
use crate::case::{Epoch, Step, Transfer};

/// The smallest size that is drawn, in numbers: 256 bytes. Most of the libraries' thresholds are powers of two above it.
const SMALLEST: usize = 1 << 5;

impl Generator {
    /// Now and then, gives all `steps` of one message, collective or epoch the same number of copies.
    pub(super) fn enlarge<'a>(&mut self, steps: impl IntoIterator<Item = &'a mut Step>) {
        let steps = Vec::from_iter(steps);
        let most = |positions: fn(&Step) -> Vec<usize>| steps.iter().map(|step| positions(step).len()).max();
        let (sent, received) = (most(Step::reads).unwrap_or(0), most(Step::writes).unwrap_or(0));
        if !self.has_large_transfers || sent == 0 || !self.one_in(4) {
            return;
        }
        // Just below, at or above the size that was drawn, unless a receiver would then get far more than the largest.
        let count = (self.size() / sent + self.random.usize(..3)).saturating_sub(1);
        let count = count.min(2 * self.largest_size / received.max(1));
        for step in steps {
            if let Step::Transfer(Transfer { copies, .. }) | Step::Epoch(Epoch { copies, .. }) = step {
                *copies = NonZeroUsize::new(count);
            }
        }
    }

    /// A power of two, or else any size up to the next one. Each doubling is a third rarer, as it takes longer to run.
    fn size(&mut self) -> usize {
        let mut size = SMALLEST;
        while 2 * size <= self.largest_size && !self.one_in(3) {
            size *= 2;
        }
        if 2 * size > self.largest_size || self.one_in(2) { size } else { self.random.usize(size..2 * size) }
    }
}
