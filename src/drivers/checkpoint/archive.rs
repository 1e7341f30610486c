//! The blocks of one rank in a store, and their format, which `docs/checkpointing.md` describes.

use std::collections::BTreeSet;
use std::ops::RangeBounds;

use xxhash_rust::xxh3::xxh3_64;

use super::store::Store;
use crate::communicator::Communicator;
use crate::error::{Result, ensure, error};
use crate::op::BitXor;

const MAGIC: [u8; 8] = *b"ampickpt";
const VERSION: u64 = 2;
/// The magic, the version, the run and the name's hash. The checksum follows the numbers.
const HEADER_WORDS: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    /// The state before a step.
    Snapshot,
    /// The adjoints before a step, and the objective.
    Adjoint,
    /// The fingerprint of the state after each step.
    Fingerprints,
    /// The state after the last step.
    Last,
}

const KINDS: [(Kind, &str); 4] = [
    (Kind::Snapshot, "snapshot"),
    (Kind::Adjoint, "adjoint"),
    (Kind::Fingerprints, "fingerprints"),
    (Kind::Last, "last"),
];

/// What tells this rank's blocks from those of any other rank or run: one hash for each format.
#[derive(Clone, Copy)]
pub(super) struct Identity([u64; VERSION as usize]);

impl Identity {
    /// From the `words` that define this rank's part of the run. It is collective.
    pub fn new(world: &Communicator, words: impl Iterator<Item = u64>) -> Result<Self> {
        let own = xxh3_64(&to_bytes(words));
        // A rank's states and adjoints depend on the other ranks' inputs too.
        Ok(Self([own, xxh3_64(&to_bytes([own, world.all_reduce(own, BitXor)?]))]))
    }
}

pub(super) struct Block {
    pub format: u64,
    pub words: Vec<u64>,
}

pub(super) struct Archive<'a> {
    store: Box<dyn Store + 'a>,
    prefix: String,
    identity: Identity,
    /// The steps that have a block, for each kind.
    steps: [BTreeSet<usize>; KINDS.len()],
}

fn to_bytes(words: impl IntoIterator<Item = u64>) -> Vec<u8> {
    words.into_iter().flat_map(u64::to_le_bytes).collect()
}

impl<'a> Archive<'a> {
    pub fn open(mut store: Box<dyn Store + 'a>, rank: usize, identity: Identity) -> Result<Self> {
        let prefix = format!("rank-{rank}-");
        let parse = |name: &String| {
            let (kind, step) = name.strip_prefix(&prefix)?.split_once('-')?;
            Some((KINDS.iter().find(|(_, known)| *known == kind)?.0, step.parse().ok()?))
        };
        let names = store.names().map_err(|cause| error!(Storage, "the store cannot be listed: {cause}"))?;
        let blocks: BTreeSet<(Kind, usize)> = names.iter().filter_map(parse).collect();
        let mut archive = Self { store, prefix, identity, steps: Default::default() };
        for (kind, step) in blocks {
            // Each block is checked now, so that none of another run is used or deleted later.
            archive.get(kind, step)?;
            archive.steps[kind as usize].insert(step);
        }
        Ok(archive)
    }

    fn name(&self, kind: Kind, step: usize) -> String {
        format!("{}{}-{step}", self.prefix, KINDS[kind as usize].1)
    }

    pub fn steps(&self, kind: Kind) -> &BTreeSet<usize> {
        &self.steps[kind as usize]
    }

    pub fn put(&mut self, kind: Kind, step: usize, words: &[u64]) -> Result<()> {
        let (name, Identity([.., run])) = (self.name(kind, step), self.identity);
        let header: [_; HEADER_WORDS] = [u64::from_le_bytes(MAGIC), VERSION, run, xxh3_64(name.as_bytes())];
        let mut bytes = to_bytes(header.into_iter().chain(words.iter().copied()).chain([0]));
        let (content, checksum) = bytes.split_last_chunk_mut().expect("it has a header");
        *checksum = xxh3_64(content).to_le_bytes();
        self.store.put(&name, bytes).map_err(|cause| error!(Storage, "`{name}` cannot be written: {cause}"))?;
        self.steps[kind as usize].insert(step);
        Ok(())
    }

    pub fn get(&mut self, kind: Kind, step: usize) -> Result<Block> {
        let name = self.name(kind, step);
        let bytes = self.store.get(&name).map_err(|cause| error!(Storage, "`{name}` cannot be read: {cause}"))?;
        ensure!(bytes.starts_with(&MAGIC), Storage, "`{name}` is damaged, or no checkpoint of ampi's");
        let (words, rest) = bytes.as_chunks();
        let word = |index: usize| words.get(index).copied().map_or(0, u64::from_le_bytes);
        let format = word(1);
        ensure!(
            (1..=VERSION).contains(&format),
            Storage,
            "`{name}` is damaged, or has the format {format} of a later release"
        );
        let is_whole = rest.is_empty()
            && words.len() > HEADER_WORDS
            && word(words.len() - 1) == xxh3_64(&bytes[..bytes.len() - 8]);
        ensure!(is_whole, Storage, "`{name}` is damaged: remove it, and its steps are computed again");
        ensure!(
            [word(2), word(3)] == [self.identity.0[format as usize - 1], xxh3_64(name.as_bytes())],
            Storage,
            "`{name}` is foreign: it is of a run with other ranks, steps, initial state or parameters, or was renamed"
        );
        Ok(Block {
            format,
            words: words[HEADER_WORDS..words.len() - 1].iter().map(|&word| u64::from_le_bytes(word)).collect(),
        })
    }

    /// Removes the blocks of one kind in a range of `steps`. The time does not depend on how many blocks stay.
    pub fn remove(&mut self, kind: Kind, steps: impl RangeBounds<usize>) -> Result<()> {
        for step in self.steps(kind).range(steps).copied().collect::<Vec<_>>() {
            let name = self.name(kind, step);
            self.store.remove(&name).map_err(|cause| error!(Storage, "`{name}` cannot be removed: {cause}"))?;
            self.steps[kind as usize].remove(&step);
        }
        Ok(())
    }
}
