//! Small chunks of tape, which all threads share. A parallel map makes many short streams, on any thread.

use std::mem::take;
use std::sync::Mutex;

use super::entry::Unit;
use super::sync::Guard;
use super::{Result, lock, memory};

/// The units of the largest chunk that is kept. It bounds what a stream wastes at its end.
pub const LARGEST: usize = 1 << 14;

/// Spare chunks, by the logarithm of their size.
type Shelves = [Vec<Box<[Unit]>>; LARGEST.ilog2() as usize + 1];

fn shelves() -> Guard<'static, Shelves> {
    static SHELVES: Mutex<Shelves> = Mutex::new([const { Vec::new() }; _]);
    lock(&SHELVES)
}

/// A chunk of at least `units` units.
pub fn borrow(units: usize) -> Result<Box<[Unit]>> {
    if units > LARGEST {
        return memory::zeroed(units);
    }
    let units = units.next_power_of_two();
    let spare = shelves()[units.ilog2() as usize].pop();
    spare.map_or_else(|| memory::zeroed(units), Ok)
}

/// Takes back what was [`borrow`]ed.
pub fn give_back(chunks: impl Iterator<Item = Box<[Unit]>>) {
    let mut shelves = shelves();
    for chunk in chunks.filter(|chunk| (1..=LARGEST).contains(&chunk.len())) {
        shelves[chunk.len().ilog2() as usize].push(chunk);
    }
}

/// Frees the spare chunks.
pub fn release_memory() {
    drop(take(&mut *shelves()));
}
