//! Where generated code finds its numbers. Everything counts in words.

/// A pointer into an array, which moves along with the items of a tile.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stream {
    /// Which of the arrays that are changed, or else of those that are read.
    pub array: usize,
    pub is_target: bool,
    /// Where it stands for the first item.
    pub first: usize,
    /// How far it moves from item to item.
    pub step: usize,
    /// How far from line to line, and from plane to plane.
    pub strides: [usize; 2],
}

/// The number that lies `offset` above a stream's pointer.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Address {
    pub stream: usize,
    pub offset: usize,
}

/// What of a tile's place in memory is compiled into the code.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Wiring {
    /// The step of each stream. The targets come first.
    pub steps: Vec<usize>,
    /// For each target, whether its numbers are replaced, and not added to.
    pub overwrites: Vec<bool>,
    /// One for each of the program's loads.
    pub loads: Vec<Address>,
    /// One for each of its results.
    pub stores: Vec<Address>,
}

#[cfg(all(target_arch = "x86_64", unix))]
impl Wiring {
    /// For each stream, the highest offset that is used.
    pub fn reaches(&self) -> Vec<usize> {
        let mut reaches = vec![0; self.steps.len()];
        for address in self.loads.iter().chain(&self.stores) {
            reaches[address.stream] = reaches[address.stream].max(address.offset);
        }
        reaches
    }
}
