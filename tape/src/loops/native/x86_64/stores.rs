//! Stores a program's results, so that each number gets its additions in the order of the items.
//!
//! Of two stores to one array, that with the higher offset reaches a number at an earlier item. So it goes first.
//!
//! A stencil's neighbours along the line overlap in memory, and a load that overlaps a recent store in part stalls until
//! that has reached the cache. So such stores are made as one, at the lowest offset. The others' results are delayed by
//! as many items as they lie higher, and the frame carries them from one vector to the next.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::frame::{Frame, SIGN, WIDTH};
use super::vector::{ADD, Body, Memory, Op, Vector};
use crate::loops::native::wiring::{Address, Wiring};
use crate::loops::program::{Program, Register};

/// The most items by which a result is delayed.
const LONGEST_DELAY: usize = 16;

/// Results that go to memory together.
struct Group {
    address: Address,
    /// Each result's index, and its delay.
    members: Vec<(usize, usize)>,
}

/// The results of the last items, in the frame, with the oldest first.
#[derive(Clone, Copy)]
struct Carry {
    /// One of the results that it holds.
    result: usize,
    vectors: usize,
    /// The word after it.
    end: usize,
}

pub struct Stores<'a> {
    program: &'a Program,
    wiring: &'a Wiring,
    groups: Vec<Group>,
    carries: FxHashMap<Register, Carry>,
}

impl<'a> Stores<'a> {
    pub fn new(program: &'a Program, wiring: &'a Wiring, frame: &mut Frame) -> Self {
        let mut order: Vec<_> = wiring.stores.iter().copied().enumerate().collect();
        order.sort_by_key(|(_, address)| (address.stream, Reverse(address.offset)));
        let mut groups = Vec::<Group>::new();
        for (result, address @ Address { stream, offset }) in order {
            let is_near = |group: &Group| {
                group.address.stream == stream && group.address.offset + group.members[0].1 - offset <= LONGEST_DELAY
            };
            match groups.last_mut() {
                Some(group) if wiring.steps[stream] == 1 && !wiring.overwrites[stream] && is_near(group) => {
                    group.members.iter_mut().for_each(|(_, delay)| *delay += group.address.offset - offset);
                    group.members.push((result, 0));
                    group.address = address;
                }
                _ => groups.push(Group { address, members: vec![(result, 0)] }),
            }
        }
        let mut carries = FxHashMap::<Register, Carry>::default();
        for &(result, delay) in groups.iter().flat_map(|group| &group.members).filter(|(_, delay)| *delay > 0) {
            let carry = carries.entry(program.results[result].1).or_insert(Carry { result, vectors: 0, end: 0 });
            carry.vectors = carry.vectors.max(delay.div_ceil(WIDTH));
        }
        carries.values_mut().for_each(|carry| carry.end = frame.reserve(carry.vectors) + carry.vectors * WIDTH);
        Self { program, wiring, groups, carries }
    }

    /// Where the carry has the result of so many items ago.
    fn carried(&self, result: usize, items: usize) -> Memory {
        Memory::Frame(self.carries[&self.program.results[result].1].end - items)
    }

    /// The results of so many vectors ago.
    fn earlier(&self, body: &mut Body, results: &[Vector], result: usize, vectors: usize) -> Vector {
        if vectors == 0 { results[result] } else { body.pure(Op::Load(self.carried(result, vectors * WIDTH))) }
    }

    /// Empties the carries, at the start of a line.
    pub fn open(&self) -> Body {
        let mut body = Body::default();
        let nothing = body.constant(SIGN);
        for carry in self.carries.values() {
            (1..=carry.vectors).for_each(|age| body.store(self.carried(carry.result, age * WIDTH), 1, nothing));
        }
        body
    }

    /// Stores the results of four items.
    pub fn of_vector(&self, body: &mut Body, results: &[Vector]) {
        for Group { address, members } in &self.groups {
            let (to, step) = (Memory::Stream(*address), self.wiring.steps[address.stream]);
            let first = results[members[0].0];
            if self.wiring.overwrites[address.stream] {
                body.store(to, step, first);
                continue;
            }
            let terms: Vec<_> = if step == 0 {
                (0..WIDTH).map(|lane| body.rotated(first, lane)).collect()
            } else {
                members.iter().map(|&(result, delay)| self.delayed(body, results, result, delay)).collect()
            };
            add(body, to, step, terms);
        }
        // The oldest first, so that none is overwritten before it has moved.
        for &Carry { result, vectors, .. } in self.carries.values() {
            for age in (1..=vectors).rev() {
                let newer = self.earlier(body, results, result, age - 1);
                body.store(self.carried(result, age * WIDTH), 1, newer);
            }
        }
    }

    fn delayed(&self, body: &mut Body, results: &[Vector], result: usize, items: usize) -> Vector {
        let newer = self.earlier(body, results, result, items / WIDTH);
        if items.is_multiple_of(WIDTH) {
            return newer;
        }
        let older = self.earlier(body, results, result, items / WIDTH + 1);
        body.join(older, newer, items % WIDTH)
    }

    /// Stores what the carries still hold, after the last vector of a line.
    pub fn close(&self) -> Body {
        let mut body = Body::default();
        for Group { address, members } in &self.groups {
            for ahead in 0..members[0].1 {
                let waiting = members.iter().filter(|(_, delay)| *delay > ahead);
                let terms = waiting.map(|&(result, delay)| body.load(self.carried(result, delay - ahead), 0)).collect();
                add(&mut body, Memory::Stream(*address).plus(ahead), 0, terms);
            }
        }
        body
    }

    /// Stores the results of one item.
    pub fn of_item(&self, body: &mut Body, results: &[Vector]) {
        for Group { address, members } in &self.groups {
            for &(result, delay) in members {
                let to = Memory::Stream(*address).plus(delay);
                if self.wiring.overwrites[address.stream] {
                    body.store(to, 0, results[result]);
                } else {
                    add(body, to, 0, vec![results[result]]);
                }
            }
        }
    }
}

/// Adds `terms` to the words at `to`, one after another.
fn add(body: &mut Body, to: Memory, step: usize, terms: Vec<Vector>) {
    let before = body.load(to, step);
    let sum = terms.into_iter().fold(before, |sum, term| body.binary(ADD, sum, term));
    body.store(to, step, sum);
}
