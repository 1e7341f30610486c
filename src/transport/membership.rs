//! Who is in a communicator, by world rank.

use std::cell::OnceCell;

use crate::wire::mix;

pub(crate) struct Membership {
    pub local: Vec<u32>,
    /// The other group of an intercommunicator.
    pub remote: Option<Vec<u32>>,
    /// This process's place in `local`.
    pub rank: usize,
    /// `local` in ascending order, made when first searched.
    sorted: OnceCell<Vec<u32>>,
}

impl Membership {
    pub fn new(local: Vec<u32>, remote: Option<Vec<u32>>, rank: usize) -> Self {
        Self { local, remote, rank, sorted: OnceCell::new() }
    }

    /// The group that a call's ranks refer to: the remote one on an intercommunicator, and else the local one.
    #[inline]
    pub fn peers(&self) -> &[u32] {
        self.remote.as_deref().unwrap_or(&self.local)
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + size_of::<u32>() * (self.local.len() + self.remote.as_ref().map_or(0, Vec::len))
    }

    /// This process's world rank.
    pub fn own(&self) -> u32 {
        self.local[self.rank]
    }

    pub fn everyone(&self) -> impl Iterator<Item = u32> {
        self.local.iter().chain(self.remote.iter().flatten()).copied()
    }

    pub fn contains(&self, world_rank: u32) -> bool {
        let sorted = self.sorted.get_or_init(|| {
            let mut sorted = self.local.clone();
            sorted.sort_unstable();
            sorted
        });
        sorted.binary_search(&world_rank).is_ok()
    }

    /// This rank's term of a checksum: h(fact, rank) - h(fact, next rank).
    ///
    /// Round the ring of all ranks the terms sum to zero, if every rank gives one and all have the same `fact`. On an
    /// intercommunicator the ring goes through both groups.
    pub fn ring_share(&self, fact: u64) -> u64 {
        let next = self.local.get(self.rank + 1).unwrap_or(&self.peers()[0]);
        mix([fact, self.own().into()]).wrapping_sub(mix([fact, (*next).into()]))
    }

    /// This rank's parent and children in a binary tree over the group.
    pub fn tree_neighbours(&self) -> impl Iterator<Item = u32> {
        let parent = self.rank.checked_sub(1).map(|before| before / 2);
        parent
            .into_iter()
            .chain([2 * self.rank + 1, 2 * self.rank + 2])
            .filter_map(|rank| self.local.get(rank).copied())
    }
}
