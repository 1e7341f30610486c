//! A program applied to a loop's items: where it loads and stores, and how it runs on regular tiles.

use super::native::{Address, Compiled, Stream, Wiring};
use super::program::Program;
use super::rows::{FieldAccess, tiles};
use super::tile::Tile;

/// Each distinct [`Wiring`] is compiled, so a loop may have only this many.
const MOST_WIRINGS: usize = 8;

/// A load or a store of the program: which number of an array goes with each item.
#[derive(Clone, Copy)]
pub struct Port {
    /// Which of the arrays that are changed, or else of those that are only read.
    pub array: u32,
    pub is_target: bool,
    /// Which of the loop's places.
    pub place: u32,
    /// Which of the item's rows, and which number in it.
    pub column: u32,
    pub component: u32,
}

/// A kernel or its adjoint, over a whole loop.
pub struct Pass {
    pub program: Program,
    pub places: Vec<FieldAccess>,
    /// One for each of the program's loads. One from a target reads numbers that only the same item changes.
    pub loads: Vec<Port>,
    /// One for each of its results.
    pub stores: Vec<Port>,
    /// The arrays whose numbers are replaced. The others are added to.
    pub overwritten: Vec<u32>,
    pub items: usize,
}

impl Pass {
    pub fn tiles(&self) -> impl Iterator<Item = Tile> {
        tiles(&self.places, self.items)
    }

    /// Where in its array the port has the number of `item`.
    #[inline]
    pub fn number(&self, port: &Port, item: usize) -> usize {
        let place = &self.places[port.place as usize];
        place.rows.row(item, port.column as usize) * place.width + port.component as usize
    }

    /// How a regular tile lies in memory. None if two stores meet in a way that generated code cannot keep in order.
    fn wire(&self, tile: Tile) -> Option<(Wiring, Vec<Stream>)> {
        let [length, lines, planes] = tile.extents;
        let motion = |FieldAccess { rows, width, .. }: &FieldAccess| {
            let rise = |items: usize| (rows.row(tile.first + items, 0) - rows.row(tile.first, 0)) * width;
            let stride = |count: usize, items: usize| if count > 1 { rise(items) } else { 0 };
            (rows.step() * width, [stride(lines, length), stride(planes, length * lines)])
        };
        let (motions, mut streams): (Vec<_>, Vec<Stream>) = (self.places.iter().map(motion).collect(), Vec::new());
        let mut locate = |port: &Port| {
            let (array, is_target, first) = (port.array as usize, port.is_target, self.number(port, tile.first));
            let (step, strides) = motions[port.place as usize];
            let own = Stream { array, is_target, step, strides, first };
            let index = streams.iter().position(|other| Stream { first, ..*other } == own).unwrap_or(streams.len());
            streams.extend((index == streams.len()).then_some(own));
            streams[index].first = streams[index].first.min(first);
            Address { stream: index, offset: first }
        };
        // The targets' streams come first.
        let mut stores: Vec<_> = self.stores.iter().map(&mut locate).collect();
        self.loads.iter().filter(|port| port.is_target).for_each(|port| _ = locate(port));
        let mut loads: Vec<_> = self.loads.iter().map(locate).collect();
        stores.iter_mut().chain(&mut loads).for_each(|address| address.offset -= streams[address.stream].first);

        let targets = &streams[..streams.partition_point(|stream| stream.is_target)];
        let is_split = |(i, stream): (usize, &Stream)| targets[..i].iter().any(|other| other.array == stream.array);
        let is_shared_twice =
            |(i, store): (usize, &Address)| streams[store.stream].step == 0 && stores[..i].contains(store);
        if targets.iter().enumerate().any(is_split) || stores.iter().enumerate().any(is_shared_twice) {
            return None;
        }
        let overwrites = targets.iter().map(|target| self.overwritten.contains(&(target.array as u32))).collect();
        Some((Wiring { steps: streams.iter().map(|stream| stream.step).collect(), overwrites, loads, stores }, streams))
    }
}

/// Runs a pass on `f64` as generated code, straight on the arrays.
pub struct Direct<'a> {
    pass: &'a Pass,
    compiled: Vec<(Wiring, Option<Compiled>)>,
}

impl<'a> Direct<'a> {
    pub fn new(pass: &'a Pass) -> Self {
        Self { pass, compiled: Vec::new() }
    }

    /// False if it has done nothing, and the caller must. Each number gets its additions in the order of the items.
    pub fn run(&mut self, tile: Tile, from: &[&[f64]], to: &mut [&mut [f64]]) -> bool {
        let Some((wiring, streams)) = tile.is_regular.then(|| self.pass.wire(tile)).flatten() else { return false };
        let index = self.compiled.iter().position(|(known, _)| *known == wiring).unwrap_or(self.compiled.len());
        if index == self.compiled.len() && index < MOST_WIRINGS {
            let compiled = Compiled::new(&self.pass.program, &wiring);
            self.compiled.push((wiring, compiled));
        }
        let Some((_, Some(compiled))) = self.compiled.get_mut(index) else { return false };
        compiled.run(&streams, tile.extents, from, to);
        true
    }
}
