//! A whole parallel map as one entry of the caller's tape.

use std::mem::take;
use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::chunk::Chunk;
use crate::engine::adjoints::Adjoints;
use crate::engine::detached::Detached;
use crate::engine::finite_check::NonFinite;
use crate::engine::opaque::{Handle, Opaque, OpaqueAdjoints};
use crate::engine::reverse::Halt;
use crate::engine::stack::hidden_from_stolen_jobs;
use crate::engine::{Result, Slot, cursor, record, stack};
use crate::scalar::{Value, words};
use crate::tape::Variables;

/// Puts the chunks on the innermost tape, and gives the variables for their outputs.
///
/// # Panics
/// If a chunk is poisoned, and there is no tape to pass that on to.
pub fn append<V: Value>(mut chunks: Vec<Result<Chunk>>) -> Variables {
    stack::with_innermost(|caller| {
        chunks.iter_mut().flatten().for_each(|chunk| caller.status.ties.merge(take(&mut chunk.ties)));
    });
    let stale_uses = chunks.iter().flatten().map(|chunk| chunk.stale_uses).sum();
    let chunks: Result<Vec<Chunk>> = chunks.into_iter().collect();
    let outcome = chunks.as_ref().map(drop).map_err(Clone::clone);
    if stack::with_innermost(|caller| caller.absorb(stale_uses, outcome.clone())).is_none() {
        outcome.unwrap_or_else(|error| panic!("{error}"));
    }
    let current_run = cursor::with(|cursor| cursor.current_run());
    let (mut outputs, mut bytes, mut chunk_entries) = (0, 0, Vec::new());
    for chunk in chunks.into_iter().flatten().filter(|chunk| !chunk.outputs.is_empty()) {
        let inputs = chunk.captures.iter().map(|&(id, slot)| (record::operand(current_run, id), slot)).collect();
        let share = outputs..outputs + chunk.outputs.len();
        (outputs, bytes) = (share.end, bytes + chunk.bytes);
        chunk_entries.push(ChunkEntry { entries: chunk.entries, inputs, outputs: chunk.outputs, share });
    }
    let handle = Handle::Shared(Arc::new(ParallelEntry { chunk_entries, value_words: words::<V>() }));
    Variables::new((outputs > 0).then(|| record::opaque::<V>(&handle, outputs, bytes)).flatten())
}

struct ParallelEntry {
    chunk_entries: Vec<ChunkEntry>,
    value_words: usize,
}

/// One chunk.
struct ChunkEntry {
    entries: Detached,
    /// The slot of each input on the caller's tape, and in the chunk.
    inputs: Vec<(Slot, Slot)>,
    outputs: Vec<Slot>,
    /// Which of the entry's outputs these are.
    share: Range<usize>,
}

fn add(target: &mut [f64], slot: Slot, source: &[f64]) {
    let target = &mut target[slot as usize * source.len()..][..source.len()];
    target.iter_mut().zip(source).for_each(|(target, source)| *target += source);
}

impl ParallelEntry {
    /// The adjoints of a chunk's inputs.
    fn sweep_chunk(
        &self,
        chunk: &ChunkEntry,
        tape_adjoints: &OpaqueAdjoints<'_>,
        checks_finite: bool,
        scratch: &mut Adjoints,
    ) -> Result<Vec<f64>, Halt> {
        let stride = tape_adjoints.directions * self.value_words;
        scratch.truncate(0);
        let adjoints = scratch.first(chunk.entries.slots() * stride)?;
        let seeds = tape_adjoints.outputs[chunk.share.start * stride..chunk.share.end * stride].chunks(stride);
        chunk.outputs.iter().zip(seeds).for_each(|(&slot, seed)| add(adjoints, slot, seed));
        chunk.entries.sweep(adjoints, tape_adjoints.directions, checks_finite)?;
        let mut of_inputs = Vec::with_capacity(chunk.inputs.len() * stride);
        for &(_, slot) in &chunk.inputs {
            of_inputs.extend(adjoints[slot as usize * stride..][..stride].iter().copied());
        }
        Ok(of_inputs)
    }

    fn sweep(&self, tape_adjoints: OpaqueAdjoints<'_>, checks_finite: bool) -> Result<Option<NonFinite>> {
        let sweep = |scratch: &mut Adjoints, chunk| self.sweep_chunk(chunk, &tape_adjoints, checks_finite, scratch);
        let swept: Vec<_> =
            hidden_from_stolen_jobs(|| self.chunk_entries.par_iter().map_init(Adjoints::default, sweep).collect());
        let stride = tape_adjoints.directions * self.value_words;
        for (chunk, adjoints) in self.chunk_entries.iter().zip(swept).rev() {
            match adjoints {
                Ok(adjoints) => {
                    let shares = chunk.inputs.iter().zip(adjoints.chunks(stride));
                    shares.for_each(|(&(slot, _), share)| add(tape_adjoints.earlier, slot, share));
                }
                Err(Halt::NotFinite(finding, _)) => return Ok(Some(finding)),
                Err(Halt::Failed(error)) => return Err(error),
            }
        }
        Ok(None)
    }
}

impl Opaque for ParallelEntry {
    fn reverse(&self, tape_adjoints: OpaqueAdjoints<'_>) -> Result<()> {
        self.sweep(tape_adjoints, false).map(drop)
    }

    fn reverse_checked(&self, tape_adjoints: OpaqueAdjoints<'_>, _: usize) -> Result<Option<NonFinite>> {
        self.sweep(tape_adjoints, true)
    }
}
