//! Collectives on adjoints, each in O(log P) rounds of channel messages.
//!
//! They are `async` only so that they read from top to bottom. There is no runtime: the sweep polls a schedule when a
//! message for it has arrived.

use crate::adjoint::channel::{Address, Channel, Inbox};
use crate::adjoint::journal::Sizes;
use crate::error::Result;
use crate::support::pool::Bytes;
use crate::transport::Membership;

/// What serves one schedule as its communicator: a group, and a key that keeps its messages apart from all others.
///
/// All members must run the same algorithms in the same order.
pub(crate) struct ScheduleComm<'a> {
    pub channel: &'a Channel,
    pub inbox: &'a Inbox,
    key: u64,
    /// World ranks.
    group: &'a [u32],
    pub rank: usize,
    phases_begun: u32,
}

impl<'a> ScheduleComm<'a> {
    /// The rounds set aside for each phase, which has at most log P steps.
    const ROUNDS_PER_PHASE: u32 = 64;

    pub fn new(channel: &'a Channel, inbox: &'a Inbox, key: u64, group: &'a Membership) -> Self {
        Self { channel, inbox, key, group: &group.local, rank: group.rank, phases_begun: 0 }
    }

    pub fn size(&self) -> usize {
        self.group.len()
    }

    /// Gives the next algorithm rounds of its own, so that its steps can count from 0.
    pub fn begin_phase(&mut self) {
        self.phases_begun += 1;
    }

    /// `rank` is taken modulo the group's size.
    fn address(&self, rank: usize, step: u32) -> Address {
        Address {
            key: self.key,
            round: Address::FIRST_SCHEDULED + Self::ROUNDS_PER_PHASE * self.phases_begun + step,
            peer: self.group[rank % self.size()],
        }
    }

    pub fn send(&self, to: usize, step: u32, bytes: Bytes) -> Result<()> {
        self.channel.send(self.inbox.sweep, self.address(to, step), bytes)
    }

    pub async fn receive(&self, from: usize, step: u32) -> Bytes {
        self.inbox.receive(self.address(from, step)).await
    }

    /// The steps of an algorithm, each with its distance: 1, 2, 4, ...
    pub fn doublings(&self) -> impl DoubleEndedIterator<Item = (u32, usize)> + use<> {
        (0..self.size().next_power_of_two().ilog2()).map(|step| (step, 1 << step))
    }

    /// This rank's parent and children in the binomial tree under `root`.
    fn binomial_tree(&self, root: usize) -> (Option<usize>, impl DoubleEndedIterator<Item = usize> + use<>) {
        let (size, place) = (self.size(), (self.rank + self.size() - root) % self.size());
        let reach = if place == 0 { size } else { 1 << place.trailing_zeros() };
        let children = self.doublings().filter(move |&(_, distance)| distance < reach && place + distance < size);
        ((place > 0).then(|| root + place - reach), children.map(move |(_, distance)| root + place + distance))
    }

    /// The sum, on `root`.
    pub async fn reduce(&mut self, root: usize, mut sum: Bytes) -> Result<Option<Bytes>> {
        self.begin_phase();
        let (parent, children) = self.binomial_tree(root);
        for child in children {
            add(sum.words_mut(), self.receive(child, 0).await.words());
        }
        match parent {
            Some(parent) => self.send(parent, 0, sum).map(|()| None),
            None => Ok(Some(sum)),
        }
    }

    /// The root's `value`, on all.
    pub async fn broadcast(&mut self, root: usize, value: Bytes) -> Result<Bytes> {
        self.begin_phase();
        let (parent, children) = self.binomial_tree(root);
        let value = if let Some(parent) = parent { self.receive(parent, 0).await } else { value };
        children.rev().try_for_each(|child| self.send(child, 0, value.clone()))?;
        Ok(value)
    }

    /// Combines all ranks' values in rank order, on all and with the same bits.
    ///
    /// This is recursive doubling for a group of any size. The group is halved again and again. From the smallest
    /// parts up, each rank exchanges its half's result with a rank of the other half. `combine` gets the result of
    /// this rank's half, that of the other, and whether this rank's is the lower half.
    pub async fn butterfly(
        &mut self,
        mut own: Bytes,
        mut combine: impl FnMut(Bytes, Bytes, bool) -> Bytes,
    ) -> Result<Bytes> {
        self.begin_phase();
        for (depth, _) in self.doublings().rev() {
            let middle_of = |(low, high): (usize, usize)| low + (high - low).div_ceil(2);
            let (low, high) = (0..depth).fold((0, self.size()), |part, _| match middle_of(part) {
                middle if self.rank < middle => (part.0, middle),
                middle => (middle, part.1),
            });
            let middle = middle_of((low, high));
            let (is_lower, upper_size) = (self.rank < middle, high - middle);
            if upper_size == 0 {
                continue;
            }
            let partner = if is_lower { middle + (self.rank - low) % upper_size } else { low + self.rank - middle };
            // The lower half may have one rank more. That one only receives, from the upper half's first rank.
            if !is_lower || self.rank - low < upper_size {
                self.send(partner, depth, own.clone())?;
            }
            if self.rank == middle && middle - low > upper_size {
                self.send(middle - 1, depth, own.clone())?;
            }
            own = combine(own, self.receive(partner, depth).await, is_lower);
        }
        Ok(own)
    }

    pub async fn all_reduce(&mut self, own: Bytes) -> Result<Bytes> {
        self.butterfly(own, |mut own, other, _| {
            add(own.words_mut(), other.words());
            own
        })
        .await
    }

    /// The words in so many blocks, from this rank's own on and wrapping round after the last rank's.
    fn words_ahead(&self, sizes: Sizes<'_>, width: usize, blocks: usize) -> usize {
        width * (self.start_of(sizes, self.rank + blocks) - self.start_of(sizes, self.rank))
    }

    /// Where a block starts, in `Real`s. After the last block the list repeats.
    fn start_of(&self, sizes: Sizes<'_>, block: usize) -> usize {
        match sizes {
            Sizes::Equal(size) => size * block,
            Sizes::Offsets(offsets) => offsets[block % self.size()] + block / self.size() * offsets[self.size()],
        }
    }

    /// All ranks' blocks, on all, by Bruck's algorithm.
    pub async fn all_gather(&mut self, sizes: Sizes<'_>, width: usize, mut known: Bytes) -> Result<Bytes> {
        self.begin_phase();
        for (step, distance) in self.doublings() {
            let wanted = self.words_ahead(sizes, width, distance.min(self.size() - distance));
            self.send(self.rank + self.size() - distance, step, Bytes::copy_of(&known[..8 * wanted]))?;
            known.append(&self.receive(self.rank + distance, step).await);
        }
        known.words_mut().rotate_right(width * self.start_of(sizes, self.rank));
        Ok(known)
    }

    /// This rank's block of the sum: the transpose of [`all_gather`](Self::all_gather).
    pub async fn reduce_scatter(&mut self, sizes: Sizes<'_>, width: usize, mut sum: Bytes) -> Result<Bytes> {
        self.begin_phase();
        sum.words_mut().rotate_left(width * self.start_of(sizes, self.rank));
        for (step, distance) in self.doublings().rev() {
            let kept = 8 * self.words_ahead(sizes, width, distance);
            self.send(self.rank + distance, step, Bytes::copy_of(&sum[kept..]))?;
            sum.truncate(kept);
            add(sum.words_mut(), self.receive(self.rank + self.size() - distance, step).await.words());
        }
        Ok(sum)
    }
}

/// Adds `words` to the front of `sums`.
pub(super) fn add(sums: &mut [f64], words: &[f64]) {
    sums.iter_mut().zip(words).for_each(|(sum, word)| *sum += word);
}
