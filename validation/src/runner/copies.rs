//! Steps with `copies`, which make a small case move large buffers and leave its results as they are.
//!
//! The step runs on a wide memory, in which each number x that it touches becomes many copies s x. Each copy's factor s
//! is a power of two, so nothing is rounded. Afterwards, the copies that arrived are divided by their factors and
//! averaged with unequal weights. So a copy that is lost or misplaced changes the result, and so does its adjoint.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::num::NonZeroUsize;

use ampi::{Pending, Scalar, Status};

use super::Result;
use super::machine::Machine;
use super::requests::{AnyRequest, BoundRequest};
use crate::case::{Buffers, Op, Step, Transfer};

/// Where one step's copies lie in the wide memory. Adjacent positions stay adjacent, so a slice stays a slice.
struct Copies {
    /// The factor and the weight of each copy.
    coefficients: Vec<(f64, f64)>,
    /// How many numbers make one element. The copies of an element follow each other.
    width: usize,
    /// For each position that the step touches, where its first copy is.
    first: BTreeMap<usize, usize>,
    length: usize,
    written: Vec<usize>,
}

impl Copies {
    fn new(step: &Step, count: usize) -> Self {
        let op = if let Step::Transfer(transfer) = step { transfer.op } else { None };
        let width = if op == Some(Op::Affine) { 2 } else { 1 };
        // A product of copies would have a power of their factor, so these ops get plain copies.
        let largest_exponent = if matches!(op, Some(Op::Product | Op::Affine)) { 0 } else { 3 };
        let mut random = fastrand::Rng::with_seed(0);
        let coefficient = |_| {
            let exponent = random.i32(-largest_exponent..=largest_exponent);
            (2_f64.powi(exponent), (0.5 + random.f64()) / count as f64)
        };
        let coefficients = (0..count).map(coefficient).collect();

        let distinct = |positions: Vec<usize>| Vec::from_iter(BTreeSet::from_iter(positions));
        let (mut first, mut length) = (BTreeMap::new(), 0);
        for element in distinct([step.reads(), step.writes()].concat()).chunks(width) {
            let follows_a_gap = first.last_key_value().is_some_and(|(last, _)| last + 1 < element[0]);
            length += usize::from(follows_a_gap);
            first.extend(element.iter().copied().zip(length..));
            length += count * width;
        }
        Self { coefficients, width, first, length, written: distinct(step.writes()) }
    }

    /// Where the copies of `position` are.
    fn places(&self, position: usize) -> impl Iterator<Item = usize> {
        (self.first[&position]..).step_by(self.width).take(self.coefficients.len())
    }

    /// The same step on the wide memory.
    fn widen(&self, step: &Step) -> Step {
        let widen = |buffer: &mut Vec<usize>| {
            let elements = buffer.chunks(self.width).flat_map(|element| self.places(element[0]));
            *buffer = elements.flat_map(|place| place..place + self.width).collect();
        };
        let mut step = step.clone();
        match &mut step {
            Step::Transfer(Transfer { send, receive, .. }) => {
                [send, receive].into_iter().flat_map(Buffers::blocks_mut).for_each(widen);
            }
            Step::Epoch(epoch) => {
                widen(&mut epoch.buffer);
                for call in &mut epoch.calls {
                    call.at *= self.coefficients.len();
                    [&mut call.send, &mut call.receive].into_iter().for_each(widen);
                }
            }
            _ => unreachable!("no other step has copies"),
        }
        step
    }

    /// A wide memory with the copies of these positions. The first copy is the number itself.
    fn spread<'a, T: Scalar>(&self, memory: &[T], positions: impl IntoIterator<Item = &'a usize>) -> Vec<T> {
        let mut wide = vec![T::zero(); self.length];
        for &position in positions {
            wide[self.first[&position]] = memory[position];
            for (place, &(factor, _)) in self.places(position).zip(&self.coefficients).skip(1) {
                wide[place] = memory[position] * factor;
            }
        }
        wide
    }

    /// Averages the copies of all that the step may have written.
    fn collect<T: Scalar>(&self, wide: &[T], memory: &mut [T]) {
        for &position in &self.written {
            let first = wide[self.first[&position]];
            let others = self.places(position).zip(&self.coefficients).skip(1);
            // As differences from the first copy, equal copies average to exactly their value.
            let change: T = others.map(|(place, &(factor, weight))| (wide[place] / factor - first) * weight).sum();
            // Arithmetic on a paused rank would make a constant of a number that the step has left alone.
            let is_left_plain = ampi::is_paused() && change.value().abs() <= 1e-13 * first.value().abs();
            memory[position] = if is_left_plain { first } else { first + change };
        }
    }
}

/// A request on the wide memory, as one on the rank's own.
struct Widened<T> {
    request: AnyRequest<T>,
    copies: Copies,
}

impl<T: Scalar> BoundRequest<T> for Widened<T> {
    fn pending(&mut self) -> &mut dyn Pending {
        self.request.pending()
    }

    fn is_open(&self) -> bool {
        self.request.is_open()
    }

    fn start(&mut self, memory: &[T]) -> ampi::Result<()> {
        self.request.start(&self.copies.spread(memory, self.copies.first.keys()))
    }

    fn wait(&mut self) -> ampi::Result<Status> {
        self.request.wait()
    }

    fn test(&mut self) -> ampi::Result<Option<Status>> {
        self.request.test()
    }

    fn cancel(&mut self) -> ampi::Result<()> {
        self.request.cancel()
    }

    fn write_back(&self, memory: &mut [T]) -> ampi::Result<()> {
        let mut wide = self.copies.spread(memory, &self.copies.written);
        self.request.write_back(&mut wide).map(|()| self.copies.collect(&wide, memory))
    }
}

impl<T: Scalar + bytemuck::Pod> Machine<T> {
    pub fn perform_on_copies(&mut self, step: &Step, count: NonZeroUsize) -> Result<()> {
        let copies = Copies::new(step, count.get());
        let memory = copies.spread(&self.memory, copies.first.keys());
        let mut wide = Self { memory, comms: self.comms.clone(), requests: HashMap::new(), paused: None };
        wide.perform(&copies.widen(step))?;
        match wide.requests.into_iter().next() {
            Some((name, request)) => drop(self.requests.insert(name, Box::new(Widened { request, copies }))),
            None => copies.collect(&wide.memory, &mut self.memory),
        }
        Ok(())
    }
}
