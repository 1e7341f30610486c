//! The blocks of one rank in a store, and their format, which `docs/checkpointing.md` describes.

use std::collections::BTreeSet;

use xxhash_rust::xxh3::xxh3_64;

use super::Store;
use crate::error::{Result, ensure, error};

const MAGIC: [u8; 8] = *b"ampickpt";
const VERSION: u64 = 1;
/// The magic, the version, the run and the name's hash. The checksum follows the numbers.
const HEADER_WORDS: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    /// The state before a step.
    Snapshot,
    /// The adjoints before a step, and the objective.
    Adjoint,
    /// What the first pass saw of each state.
    Fingerprints,
}

const KINDS: [(Kind, &str); 3] =
    [(Kind::Snapshot, "snapshot"), (Kind::Adjoint, "adjoint"), (Kind::Fingerprints, "fingerprints")];

pub(super) struct Archive<'a> {
    store: &'a mut dyn Store,
    prefix: String,
    /// It tells this rank's run from all others.
    run: u64,
    pub blocks: BTreeSet<(Kind, usize)>,
}

fn to_bytes(words: impl IntoIterator<Item = u64>) -> Vec<u8> {
    words.into_iter().flat_map(u64::to_le_bytes).collect()
}

/// The hash of what defines a run.
pub(super) fn identify(sizes: [usize; 7], numbers: impl Iterator<Item = f64>) -> u64 {
    xxh3_64(&to_bytes(sizes.map(|size| size as u64).into_iter().chain(numbers.map(f64::to_bits))))
}

impl<'a> Archive<'a> {
    pub fn open(store: &'a mut dyn Store, rank: usize, run: u64) -> Result<Self> {
        let prefix = format!("rank-{rank}-");
        let parse = |name: &String| {
            let (kind, step) = name.strip_prefix(&prefix)?.split_once('-')?;
            Some((KINDS.iter().find(|(_, known)| *known == kind)?.0, step.parse().ok()?))
        };
        let names = store.names().map_err(|cause| error!(Storage, "the store cannot be listed: {cause}"))?;
        let blocks = names.iter().filter_map(parse).collect();
        let mut archive = Self { store, prefix, run, blocks };
        // Nothing of another run may be used, or deleted.
        archive.blocks.clone().into_iter().try_for_each(|(kind, step)| archive.get(kind, step).map(drop))?;
        Ok(archive)
    }

    fn name(&self, kind: Kind, step: usize) -> String {
        format!("{}{}-{step}", self.prefix, KINDS[kind as usize].1)
    }

    pub fn steps(&self, kind: Kind) -> impl DoubleEndedIterator<Item = usize> {
        self.blocks.range((kind, 0)..=(kind, usize::MAX)).map(|&(_, step)| step)
    }

    pub fn put(&mut self, kind: Kind, step: usize, numbers: &[f64]) -> Result<()> {
        let name = self.name(kind, step);
        let header: [_; HEADER_WORDS] = [u64::from_le_bytes(MAGIC), VERSION, self.run, xxh3_64(name.as_bytes())];
        let mut bytes = to_bytes(header.into_iter().chain(numbers.iter().map(|number| number.to_bits())).chain([0]));
        let (content, checksum) = bytes.split_last_chunk_mut().expect("it has a header");
        *checksum = xxh3_64(content).to_le_bytes();
        self.store.put(&name, bytes).map_err(|cause| error!(Storage, "`{name}` cannot be written: {cause}"))?;
        self.blocks.insert((kind, step));
        Ok(())
    }

    pub fn get(&mut self, kind: Kind, step: usize) -> Result<Vec<f64>> {
        let name = self.name(kind, step);
        let bytes = self.store.get(&name).map_err(|cause| error!(Storage, "`{name}` cannot be read: {cause}"))?;
        ensure!(bytes.starts_with(&MAGIC), Storage, "`{name}` is damaged, or no checkpoint of ampi's");
        let (words, rest) = bytes.as_chunks();
        let word = |index: usize| words.get(index).copied().map_or(0, u64::from_le_bytes);
        ensure!(word(1) <= VERSION, Storage, "`{name}` is damaged, or has the format {} of a later release", word(1));
        let is_whole = rest.is_empty()
            && words.len() > HEADER_WORDS
            && word(words.len() - 1) == xxh3_64(&bytes[..bytes.len() - 8]);
        ensure!(is_whole, Storage, "`{name}` is damaged: remove it, and its steps are computed again");
        ensure!(
            [word(2), word(3)] == [self.run, xxh3_64(name.as_bytes())],
            Storage,
            "`{name}` is foreign: it is of a run with other ranks, steps, initial state or parameters, or was renamed"
        );
        Ok(words[HEADER_WORDS..words.len() - 1].iter().map(|&word| f64::from_le_bytes(word)).collect())
    }

    /// Removes the blocks of one kind for whose steps `is_done` holds.
    pub fn remove(&mut self, kind: Kind, is_done: impl Fn(usize) -> bool) -> Result<()> {
        for step in self.steps(kind).filter(|&step| is_done(step)).collect::<Vec<_>>() {
            let name = self.name(kind, step);
            self.store.remove(&name).map_err(|cause| error!(Storage, "`{name}` cannot be removed: {cause}"))?;
            self.blocks.remove(&(kind, step));
        }
        Ok(())
    }
}
