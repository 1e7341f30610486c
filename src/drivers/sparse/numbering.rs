//! Global indices of vectors that are spread over the ranks, and values that are fetched by them.

use std::ops::Range;

use crate::communicator::Communicator;
use crate::drivers::Distributed;
use crate::error::{Result, ensure};

/// Numbers the local entries rank by rank, and then the replicated ones, which the last rank owns.
#[derive(Clone, Debug, PartialEq)]
pub struct Numbering {
    /// Each rank's first index, and then the first replicated one.
    starts: Vec<usize>,
    replicated: usize,
    rank: usize,
}

impl Numbering {
    /// It is collective.
    pub fn of<T>(private: &Communicator, vector: &Distributed<T>) -> Result<Self> {
        let lengths = private.all_gather(&[[vector.local.len(), vector.replicated.len()]])?;
        let is_alike = lengths.iter().all(|&[_, replicated]| replicated == lengths[0][1]);
        ensure!(is_alike, Mismatch, "the ranks differ in their numbers of replicated entries");
        let mut starts = vec![0];
        lengths.iter().for_each(|[local, _]| starts.push(starts[starts.len() - 1] + local));
        Ok(Self { starts, replicated: lengths[0][1], rank: private.rank() })
    }

    /// Of blocks of so many local entries. A block belongs to the owner of its first entry.
    pub fn of_blocks(&self, size: usize) -> Self {
        Self { starts: self.starts.iter().map(|start| start.div_ceil(size)).collect(), replicated: 0, rank: self.rank }
    }

    pub fn fits<T>(&self, vector: &Distributed<T>) -> bool {
        [vector.local.len(), vector.replicated.len()] == [self.local().len(), self.replicated]
    }

    /// The indices of this rank's local entries.
    pub fn local(&self) -> Range<usize> {
        self.starts[self.rank]..self.starts[self.rank + 1]
    }

    pub fn replicated(&self) -> Range<usize> {
        let first = self.starts[self.starts.len() - 1];
        first..first + self.replicated
    }

    pub fn owned(&self) -> Range<usize> {
        let is_last = self.rank + 2 == self.starts.len();
        self.local().start..if is_last { self.replicated().end } else { self.local().end }
    }

    pub fn owner(&self, index: usize) -> usize {
        self.starts[1..self.starts.len() - 1].partition_point(|&start| start <= index)
    }

    /// This rank's part of the vector that has `entry` of each index.
    pub fn vector<T>(&self, mut entry: impl FnMut(usize) -> T) -> Distributed<T> {
        Distributed {
            local: self.local().map(&mut entry).collect(),
            replicated: self.replicated().map(entry).collect(),
        }
    }

    /// The entries of `vector` at the owned indices.
    pub fn owned_entries<'a, T>(&self, vector: &'a Distributed<T>) -> impl Iterator<Item = &'a T> + use<'a, T> {
        vector.iter().take(self.owned().len())
    }
}

/// The indices that this rank needs of other ranks. A list of values has one for each owned index, and then for these.
pub struct Ghosts {
    owned: Range<usize>,
    /// In ascending order.
    pub indices: Vec<usize>,
    /// For each rank, the places in this one's list that it needs.
    wanted: Vec<Vec<usize>>,
}

impl Ghosts {
    /// For those of `needed` that other ranks own. It is collective.
    pub fn new(private: &Communicator, numbering: &Numbering, needed: impl Iterator<Item = usize>) -> Result<Self> {
        let owned = numbering.owned();
        let mut indices: Vec<_> = needed.filter(|index| !owned.contains(index)).collect();
        indices.sort_unstable();
        indices.dedup();
        let mut asked = vec![Vec::new(); private.size()];
        indices.iter().for_each(|&index| asked[numbering.owner(index)].push(index));
        let mut wanted = private.all_to_all_varcount(&asked)?;
        wanted.iter_mut().flatten().for_each(|index| *index -= owned.start);
        Ok(Self { owned, indices, wanted })
    }

    /// Where a list has the value of `index`.
    pub fn place(&self, index: usize) -> usize {
        if self.owned.contains(&index) {
            return index - self.owned.start;
        }
        self.owned.len() + self.indices.binary_search(&index).expect("it was needed")
    }

    /// Fetches the values of the ghosts into a list. It is collective.
    pub fn update(&self, private: &Communicator, values: &mut Vec<u32>) -> Result<()> {
        let sent: Vec<Vec<_>> =
            self.wanted.iter().map(|places| places.iter().map(|&place| values[place]).collect()).collect();
        values.truncate(self.owned.len());
        values.extend(private.all_to_all_varcount(&sent)?.into_iter().flatten());
        Ok(())
    }
}
