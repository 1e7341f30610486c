//! The units of a recording's entries, in chunks that never move and are kept for reuse.

use super::entry::Unit;
use super::{Result, Slot, memory, pool};

const SMALLEST_CHUNK: usize = 1 << 10;
const LARGEST_CHUNK: usize = 1 << 24;

/// A boundary between entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Boundary {
    pub chunk: u32,
    pub offset: u32,
    /// The slot of the first variable after the boundary.
    pub slot: Slot,
}

impl Boundary {
    pub const START: Self = Self { chunk: 0, offset: 0, slot: 1 };
}

#[derive(Default)]
struct Chunk {
    units: Box<[Unit]>,
    used: usize,
    /// The units used in all earlier chunks.
    before: usize,
}

/// No entry straddles two chunks. The first chunk is empty, so that a new stream costs next to nothing.
pub struct Stream {
    chunks: Vec<Chunk>,
    current: usize,
    is_pooled: bool,
}

impl Drop for Stream {
    fn drop(&mut self) {
        if self.is_pooled {
            pool::give_back(self.chunks.drain(..).map(|chunk| chunk.units));
        }
    }
}

impl Stream {
    /// A stream that keeps its chunks.
    pub fn new() -> Self {
        Self { chunks: vec![Chunk::default()], current: 0, is_pooled: false }
    }

    /// A stream whose chunks come from the [`pool`] and return there.
    pub fn pooled() -> Self {
        let mut stream = Self::new();
        stream.is_pooled = true;
        stream
    }

    /// The units in use.
    #[inline]
    fn units(&self) -> usize {
        let chunk = &self.chunks[self.current];
        chunk.before + chunk.used
    }

    /// The bytes in use.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.units() * size_of::<Unit>()
    }

    pub fn allocated_bytes(&self) -> usize {
        self.chunks.iter().map(|chunk| size_of_val(&*chunk.units)).sum()
    }

    /// The end, given the next slot.
    #[inline]
    pub fn end(&self, slot: Slot) -> Boundary {
        Boundary { chunk: self.current as u32, offset: self.chunks[self.current].used as u32, slot }
    }

    /// The units in use in one chunk.
    #[inline]
    pub fn chunk(&self, index: u32) -> &[Unit] {
        let chunk = &self.chunks[index as usize];
        &chunk.units[..chunk.used]
    }

    /// The unused rest of the current chunk.
    #[inline]
    pub fn spare(&mut self) -> &mut [Unit] {
        let chunk = &mut self.chunks[self.current];
        &mut chunk.units[chunk.used..]
    }

    /// Counts the start of [`spare`](Self::spare) as used, up to the address `end`.
    #[inline]
    pub fn use_up_to(&mut self, end: *const Unit) {
        let chunk = &mut self.chunks[self.current];
        chunk.used = (end.addr() - chunk.units.as_ptr().addr()) / size_of::<Unit>();
    }

    /// Makes [`spare`](Self::spare) at least `units` long, which must fit a `u32`.
    #[inline]
    pub fn reserve(&mut self, units: usize) -> Result<()> {
        if self.spare().len() >= units { Ok(()) } else { self.start_chunk(units) }
    }

    fn start_chunk(&mut self, units: usize) -> Result<()> {
        let (before, next) = (self.units(), self.current + 1);
        if next == self.chunks.len() {
            self.chunks.push(Chunk::default());
        }
        let chunk = &mut self.chunks[next];
        if chunk.units.len() < units {
            chunk.units = if self.is_pooled {
                pool::borrow(before.clamp(SMALLEST_CHUNK, pool::LARGEST).max(units))?
            } else {
                memory::zeroed(before.clamp(SMALLEST_CHUNK, LARGEST_CHUNK).max(units))?
            };
        }
        (chunk.used, chunk.before, self.current) = (0, before, next);
        Ok(())
    }

    /// Appends reserved units.
    #[inline(always)]
    pub fn push_all<const N: usize>(&mut self, parts: [&[Unit]; N]) {
        let Chunk { units, used, .. } = &mut self.chunks[self.current];
        for part in parts {
            units[*used..][..part.len()].copy_from_slice(part);
            *used += part.len();
        }
    }

    #[inline]
    pub fn truncate(&mut self, place: Boundary) {
        self.current = place.chunk as usize;
        self.chunks[self.current].used = place.offset as usize;
    }
}
