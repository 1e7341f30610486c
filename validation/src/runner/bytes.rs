//! Steps with `bytes`, whose scalars travel as plain words that ampi knows nothing of.
//!
//! The step runs on a memory of `f64`s that holds the scalars' bytes. A copy keeps its derivative even on a paused rank,
//! but in a case what such a rank sends or receives is constant. So the runner makes it so.

use std::collections::HashMap;

use ampi::{Pending, Scalar, Status};
use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::Result;
use super::machine::Machine;
use super::requests::{AnyRequest, BoundRequest};
use crate::case::{Buffers, Peer, Step, Transfer};

/// A NaN that marks the positions where nothing has arrived.
const UNWRITTEN: u64 = 0x7ff8_0000_5eed_0001;

/// The positions that a step reads and writes.
struct Positions {
    read: Vec<usize>,
    written: Vec<usize>,
}

fn as_seen_here<T: Scalar>(number: T) -> T {
    if ampi::is_paused() { number * 1.0 } else { number }
}

impl Positions {
    fn blank_words<T: Pod>(memory: &[T]) -> Vec<f64> {
        vec![f64::from_bits(UNWRITTEN); cast_slice::<T, f64>(memory).len()]
    }

    fn words<T: Scalar + Pod>(&self, memory: &[T]) -> Vec<f64> {
        let mut words = Self::blank_words(memory);
        self.read.iter().for_each(|&position| cast_slice_mut(&mut words)[position] = as_seen_here(memory[position]));
        words
    }

    fn take_arrivals<T: Scalar + Pod>(&self, words: &[f64], memory: &mut [T]) {
        for &position in &self.written {
            let arrived: T = cast_slice(words)[position];
            if arrived.value().to_bits() != UNWRITTEN {
                memory[position] = as_seen_here(arrived);
            }
        }
    }
}

/// A request on the words, as one on the scalars.
struct OfWords(AnyRequest<f64>, Positions);

impl<T: Scalar + Pod> BoundRequest<T> for OfWords {
    fn pending(&mut self) -> &mut dyn Pending {
        self.0.pending()
    }

    fn is_open(&self) -> bool {
        self.0.is_open()
    }

    fn start(&mut self, memory: &[T]) -> ampi::Result<()> {
        self.0.start(&self.1.words(memory))
    }

    fn wait(&mut self) -> ampi::Result<Status> {
        self.0.wait()
    }

    fn test(&mut self) -> ampi::Result<Option<Status>> {
        self.0.test()
    }

    fn cancel(&mut self) -> ampi::Result<()> {
        self.0.cancel()
    }

    fn write_back(&self, memory: &mut [T]) -> ampi::Result<()> {
        let mut words = Positions::blank_words(memory);
        self.0.write_back(&mut words).map(|()| self.1.take_arrivals(&words, memory))
    }
}

impl<T: Scalar + Pod> Machine<T> {
    pub fn transfer_as_bytes(&mut self, transfer: &Transfer) -> Result<()> {
        if transfer.call.is_reduction() {
            return Err("a reduction cannot work on bytes".into());
        }
        let step = Step::Transfer(transfer.clone());
        let read = if transfer.in_place { step.writes() } else { step.reads() };
        let positions =
            Positions { read, written: if transfer.from == Some(Peer::None) { Vec::new() } else { step.writes() } };

        let (mut of_words, width) = (Transfer { bytes: false, ..transfer.clone() }, size_of::<T>() / size_of::<f64>());
        for buffer in [&mut of_words.send, &mut of_words.receive].into_iter().flat_map(Buffers::blocks_mut) {
            *buffer = buffer.iter().flat_map(|position| position * width..(position + 1) * width).collect();
        }
        let memory = positions.words(&self.memory);
        let mut machine = Machine { memory, comms: self.comms.clone(), requests: HashMap::new(), paused: None };
        machine.perform(&Step::Transfer(of_words))?;
        match machine.requests.into_iter().next() {
            Some((name, request)) => drop(self.requests.insert(name, Box::new(OfWords(request, positions)))),
            None => positions.take_arrivals(&machine.memory, &mut self.memory),
        }
        Ok(())
    }
}
