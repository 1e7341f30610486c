//! The states that are kept, in memory or in a store.

use std::collections::BTreeMap;
use std::ops::RangeBounds;

use ampi_tape::hook::Description;
use ampi_tape::{Shape, Structure, Value};
use bytemuck::{cast_slice, cast_slice_mut};

use super::archive::{Archive, Identity, Kind};
use super::store::Store;
use crate::communicator::Communicator;
use crate::drivers::shapes::{self, copied};
use crate::error::{Result, ensure};
use crate::op::LogicalAnd;
use crate::wire::{Measured, Unpacker, build_structure};

/// How a state becomes the data of a block, and comes back.
pub(super) struct Codec<S> {
    pub encode: fn(&S) -> Result<Vec<u64>>,
    pub decode: fn(&[u64]) -> Result<S>,
    /// Whether states are bare numbers. Their adjoints' blocks then have no part for fields.
    pub is_flat: bool,
}

impl<V: Value> Codec<Vec<V>> {
    pub fn flat() -> Self {
        Self {
            encode: |state| Ok(cast_slice(state).into()),
            decode: |words| Ok(cast_slice(words).into()),
            is_flat: true,
        }
    }
}

impl<S: Structure> Codec<S> {
    /// The hash of the type, the bytes of the content and of the skeleton, and then those two.
    pub fn structure() -> Self {
        let encode = |structure: &S| {
            let mut measured = Measured::of(structure, usize::MAX)?;
            let (content, skeleton) = (measured.content_size.bytes, measured.skeleton.len());
            let mut words = vec![Description::of::<S>().sequence.hash, content as u64, skeleton as u64];
            words.resize(3 + (content + skeleton).div_ceil(8), 0);
            let bytes = cast_slice_mut(&mut words[3..]);
            measured.pack(structure, bytes)?;
            bytes[content..][..skeleton].copy_from_slice(&measured.skeleton);
            Ok(words)
        };
        let decode = |words: &[u64]| {
            let parts = words.split_first_chunk().and_then(|(&[_, content, skeleton], rest)| {
                let (content, rest) = cast_slice::<u64, u8>(rest).split_at_checked(content as usize)?;
                Some((content, rest.get(..skeleton as usize)?))
            });
            ensure!(parts.is_some(), Storage, "a stored state ends too early");
            let (content, skeleton) = parts.unwrap_or_default();
            build_structure(skeleton, Unpacker::new(content, None), 0, usize::MAX)
        };
        Self { encode, decode, is_flat: false }
    }
}

/// This rank's blocks in a store, and how to read the states among them.
pub(super) struct Storage<'a, S> {
    pub archive: Archive<'a>,
    pub codec: Codec<S>,
}

impl<'a, S> Storage<'a, S> {
    pub fn open(
        private: &Communicator,
        store: Box<dyn Store + 'a>,
        identity: Identity,
        codec: Codec<S>,
    ) -> Result<Self> {
        Ok(Self { archive: private.agree_on(|| Archive::open(store, private.rank(), identity))?, codec })
    }

    pub fn put(&mut self, kind: Kind, step: usize, state: &S) -> Result<()> {
        self.archive.put(kind, step, &(self.codec.encode)(state)?)
    }

    pub fn get(&mut self, kind: Kind, step: usize) -> Result<S> {
        (self.codec.decode)(&self.archive.get(kind, step)?.words)
    }

    /// The steps for which all ranks have a block of this kind, in ascending order. After a kill, some may have more.
    pub fn common_steps(&self, private: &Communicator, kind: Kind) -> Result<Vec<usize>> {
        let own = self.archive.steps(kind);
        let mut of_first = Some(own.iter().copied().collect::<Vec<_>>());
        private.broadcast_structure(&mut of_first, 0)?;
        let of_first = of_first.unwrap_or_default();
        let held =
            private.all_reduce(of_first.iter().map(|step| own.contains(step)).collect::<Vec<_>>(), LogicalAnd)?;
        Ok(of_first.into_iter().zip(held).filter_map(|(step, held)| held.then_some(step)).collect())
    }
}

/// The state before some of the steps, the same ones on all ranks. Whatever can fail is collective.
pub(super) struct Snapshots<'a, S> {
    private: Communicator,
    initial: S,
    memory: BTreeMap<usize, S>,
    /// With a store, `memory` holds at most so many.
    in_memory: usize,
    pub storage: Option<Storage<'a, S>>,
}

impl<'a, S: Shape + 'static> Snapshots<'a, S> {
    pub fn new(private: Communicator, initial: S, in_memory: usize, storage: Option<Storage<'a, S>>) -> Self {
        Self { private, initial, memory: BTreeMap::new(), in_memory, storage }
    }

    /// Runs `action` on the store, if there is one, and agrees on its outcome.
    pub fn stored<R>(&mut self, action: impl FnOnce(&mut Storage<'a, S>) -> Result<R>) -> Result<Option<R>> {
        self.storage.as_mut().map(|storage| self.private.agree_on(|| action(storage))).transpose()
    }

    /// The steps in `range` whose snapshots are in the store, in ascending order.
    pub fn stored_steps(&self, range: impl RangeBounds<usize>) -> impl DoubleEndedIterator<Item = usize> {
        let steps = self.storage.as_ref().map(|storage| storage.archive.steps(Kind::Snapshot).range(range));
        steps.into_iter().flatten().copied()
    }

    /// The steps that have a snapshot, in ascending order. The first is 0.
    pub fn steps(&self) -> Vec<usize> {
        let mut steps: Vec<usize> =
            [0].into_iter().chain(self.stored_steps(..)).chain(self.memory.keys().copied()).collect();
        steps.sort_unstable();
        steps
    }

    pub fn count(&self) -> usize {
        1 + self.memory.len() + self.storage.as_ref().map_or(0, |storage| storage.archive.steps(Kind::Snapshot).len())
    }

    /// The last step before `end` that has a snapshot.
    pub fn last_before(&self, end: usize) -> usize {
        let in_memory = self.memory.range(..end).next_back().map(|(&step, _)| step);
        in_memory.max(self.stored_steps(..end).next_back()).unwrap_or(0)
    }

    pub fn get(&mut self, step: usize) -> Result<S> {
        match self.memory.get(&step).or((step == 0).then_some(&self.initial)) {
            Some(state) => Ok(copied(state)),
            None => Ok(self.stored(|storage| storage.get(Kind::Snapshot, step))?.expect("it is in the store")),
        }
    }

    /// As [`get`](Self::get), for the last time. The step can then change the state's fields in place.
    pub fn take(&mut self, step: usize) -> Result<S> {
        self.memory.remove(&step).map_or_else(|| self.get(step), Ok)
    }

    pub fn put(&mut self, step: usize, state: &S) -> Result<()> {
        self.memory.insert(step, copied(state));
        if self.storage.is_some() && self.memory.len() > self.in_memory {
            let (step, oldest) = self.memory.pop_first().expect("it is not empty");
            self.stored(|storage| storage.put(Kind::Snapshot, step, &oldest))?;
        }
        Ok(())
    }

    /// Forgets the snapshots in a range of `steps`. The time does not depend on how many stay.
    pub fn remove(&mut self, steps: impl RangeBounds<usize> + Clone) -> Result<()> {
        self.memory.extract_if(steps.clone(), |_, _| true).for_each(drop);
        if self.stored_steps(steps.clone()).next().is_some() {
            self.stored(|storage| storage.archive.remove(Kind::Snapshot, steps))?;
        }
        Ok(())
    }

    /// Forgets the stored snapshots that some rank lacks.
    pub fn keep_common(&mut self) -> Result<()> {
        let Some(storage) = &self.storage else { return Ok(()) };
        let common = storage.common_steps(&self.private, Kind::Snapshot)?;
        let own: Vec<usize> = self.stored_steps(..).filter(|step| common.binary_search(step).is_err()).collect();
        self.stored(|it| own.into_iter().try_for_each(|step| it.archive.remove(Kind::Snapshot, step..=step))).map(drop)
    }

    /// The memory of the numbers. A field that several snapshots share counts for each.
    pub fn bytes(&self) -> usize {
        self.memory.values().chain([&self.initial]).map(shapes::bytes).sum()
    }
}
