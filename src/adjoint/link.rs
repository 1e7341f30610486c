//! The patterns that schedules are made of, each in O(log P) rounds of channel messages.
//!
//! They are `async` only so that they read straight down: the sweep polls a schedule when a message for it arrives.

use std::cell::{Cell, RefCell};
use std::task::Poll;

use super::Sizes;
use super::channel::{Address, Channel, Inbox};
use super::comm_state::SweepId;
use crate::error::Result;
use crate::support::pool::Bytes;

/// One sweep's access to the channel.
#[derive(Clone, Copy)]
pub(super) struct Post<'a> {
    pub channel: &'a Channel,
    pub sweep: SweepId,
    pub inbox: &'a RefCell<Inbox>,
    /// The world rank that the schedule polled last is waiting for.
    pub awaited: &'a Cell<u32>,
}

impl Post<'_> {
    pub fn send(&self, to: Address, bytes: Bytes) -> Result<()> {
        self.channel.send(self.sweep, to, bytes)
    }

    pub fn take(&self, from: Address) -> Option<Bytes> {
        let message = self.inbox.borrow_mut().messages.remove(&from);
        if message.is_none() {
            self.awaited.set(from.peer);
        }
        message
    }

    pub async fn receive(&self, from: Address) -> Bytes {
        std::future::poll_fn(|_| self.take(from).map_or(Poll::Pending, Poll::Ready)).await
    }
}

/// One schedule's access to its group. All members run the same patterns in the same order.
pub(super) struct Link<'a> {
    pub post: Post<'a>,
    pub key: u64,
    /// World ranks.
    group: &'a [u32],
    pub rank: usize,
    patterns_begun: u32,
}

impl<'a> Link<'a> {
    /// Rounds that lie outside every pattern.
    pub const SEED: u32 = Address::SCHEDULED;
    pub const ACROSS: u32 = Address::SCHEDULED + 1;
    /// The sweep itself waits for this one.
    pub const OWED: u32 = 0;

    pub fn new(post: Post<'a>, key: u64, group: &'a [u32], rank: usize) -> Self {
        Self { post, key, group, rank, patterns_begun: 0 }
    }

    pub fn size(&self) -> usize {
        self.group.len()
    }

    /// Gives the next pattern rounds of its own.
    pub fn begin_pattern(&mut self) {
        self.patterns_begun += 1;
    }

    fn address(&self, rank: usize, step: u32) -> Address {
        Address {
            key: self.key,
            round: Address::SCHEDULED + 64 * self.patterns_begun + step,
            peer: self.group[rank % self.size()],
        }
    }

    pub fn send(&self, to: usize, step: u32, bytes: Bytes) -> Result<()> {
        self.post.send(self.address(to, step), bytes)
    }

    pub async fn receive(&self, from: usize, step: u32) -> Bytes {
        self.post.receive(self.address(from, step)).await
    }

    /// The steps of a pattern, each with its distance: 1, 2, 4, ...
    pub fn doublings(&self) -> impl DoubleEndedIterator<Item = (u32, usize)> + use<> {
        (0..self.size().next_power_of_two().ilog2()).map(|step| (step, 1 << step))
    }

    /// This rank's parent and children in the binomial tree under `root`.
    fn family(&self, root: usize) -> (Option<usize>, impl DoubleEndedIterator<Item = usize> + use<>) {
        let (size, place) = (self.size(), (self.rank + self.size() - root) % self.size());
        let reach = if place == 0 { size } else { 1 << place.trailing_zeros() };
        let children = self.doublings().filter(move |&(_, distance)| distance < reach && place + distance < size);
        ((place > 0).then(|| root + place - reach), children.map(move |(_, distance)| root + place + distance))
    }

    /// The sum, on `root`.
    pub async fn sum_to(&mut self, root: usize, mut sum: Bytes) -> Result<Option<Bytes>> {
        self.begin_pattern();
        let (parent, children) = self.family(root);
        for child in children {
            add(sum.words_mut(), self.receive(child, 0).await.words());
        }
        match parent {
            Some(parent) => self.send(parent, 0, sum).map(|()| None),
            None => Ok(Some(sum)),
        }
    }

    /// The root's `value`, on all.
    pub async fn spread_from(&mut self, root: usize, value: Bytes) -> Result<Bytes> {
        self.begin_pattern();
        let (parent, children) = self.family(root);
        let value = if let Some(parent) = parent { self.receive(parent, 0).await } else { value };
        children.rev().try_for_each(|child| self.send(child, 0, value.clone()))?;
        Ok(value)
    }

    /// Combines all ranks' values in rank order, on all and with the same bits.
    ///
    /// The group is halved again and again. From the smallest part up, each rank gets the other half's result, and
    /// `combine` gets its own half's, the other's, and whether its own is the lower half.
    pub async fn butterfly(
        &mut self,
        mut own: Bytes,
        mut combine: impl FnMut(Bytes, Bytes, bool) -> Bytes,
    ) -> Result<Bytes> {
        self.begin_pattern();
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
            // The lower half may have one rank more, which only listens.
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

    pub async fn sum_for_all(&mut self, own: Bytes) -> Result<Bytes> {
        self.butterfly(own, |mut own, other, _| {
            add(own.words_mut(), other.words());
            own
        })
        .await
    }

    /// The words in the first `blocks` blocks, counted round from this rank's.
    fn words_ahead(&self, sizes: Sizes<'_>, width: usize, blocks: usize) -> usize {
        width * (self.start_of(sizes, self.rank + blocks) - self.start_of(sizes, self.rank))
    }

    fn start_of(&self, sizes: Sizes<'_>, block: usize) -> usize {
        match sizes {
            Sizes::Equal(size) => size * block,
            Sizes::Offsets(offsets) => offsets[block % self.size()] + block / self.size() * offsets[self.size()],
        }
    }

    /// All ranks' blocks, on all, by Bruck's algorithm.
    pub async fn gather_for_all(&mut self, sizes: Sizes<'_>, width: usize, mut known: Bytes) -> Result<Bytes> {
        self.begin_pattern();
        for (step, distance) in self.doublings() {
            let wanted = self.words_ahead(sizes, width, distance.min(self.size() - distance));
            self.send(self.rank + self.size() - distance, step, Bytes::copy_of(&known[..8 * wanted]))?;
            known.append(&self.receive(self.rank + distance, step).await);
        }
        known.words_mut().rotate_right(width * self.start_of(sizes, self.rank));
        Ok(known)
    }

    /// This rank's block of the sum: the transpose of [`gather_for_all`](Self::gather_for_all).
    pub async fn sum_and_scatter(&mut self, sizes: Sizes<'_>, width: usize, mut sum: Bytes) -> Result<Bytes> {
        self.begin_pattern();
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
