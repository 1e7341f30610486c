//! One rank's memory and names, and the steps that need no request.

use std::collections::HashMap;
use std::time::Duration;

use ampi::{Communicator, Dimension, Laid, Layout, Paused, Scalar};

use bytemuck::Pod;

use super::Result;
use super::requests::AnyRequest;
use crate::case::{AccessKind, Boundary, Carrier, CommName, Constructor, Create, Epoch, Local, Step};

pub(super) type AtBoundary<'a> = dyn FnMut(Boundary) -> ampi::Result<()> + 'a;

pub(super) struct Machine<T> {
    pub memory: Vec<T>,
    pub comms: HashMap<CommName, Communicator>,
    pub requests: HashMap<String, AnyRequest<T>>,
    pub paused: Option<Paused>,
}

/// A copy of the memory with a buffer's layout over it. Consecutive positions reach MPI as a slice.
pub(super) fn laid<T: Scalar>(memory: &[T], positions: &[usize]) -> ampi::Result<Laid<Vec<T>>> {
    Layout::indexed(positions.iter().copied()).over(memory.to_vec())
}

pub(super) fn copy_back<T: Copy>(memory: &mut [T], copy: &[T], positions: &[usize]) {
    positions.iter().for_each(|&position| memory[position] = copy[position]);
}

impl<T: Scalar + Pod> Machine<T> {
    pub fn new(world: &Communicator, memory: Vec<T>) -> Self {
        Self { memory, comms: [(CommName::default(), world.clone())].into(), requests: HashMap::new(), paused: None }
    }

    /// Returns the memory at the end. At a mark or a rewind, `at_boundary` does what concerns the recording.
    pub fn run(mut self, steps: &[Step], at_boundary: &mut AtBoundary) -> Result<Vec<T>> {
        let mut memory_at_mark = self.memory.clone();
        for step in steps {
            let done = match (step, step.copies()) {
                (&Step::Boundary(boundary), _) => {
                    match boundary {
                        Boundary::Mark => memory_at_mark.clone_from(&self.memory),
                        Boundary::Rewind => self.memory.clone_from(&memory_at_mark),
                    }
                    at_boundary(boundary).map_err(Into::into)
                }
                (_, Some(count)) => self.perform_on_copies(step, count),
                (_, None) => self.perform(step),
            };
            done.map_err(|error| format!("{error}, in the step {}", step.to_text()))?;
        }
        Ok(self.memory)
    }

    pub fn perform(&mut self, step: &Step) -> Result<()> {
        match step {
            Step::Local(local) => {
                self.compute(*local);
                Ok(())
            }
            Step::Transfer(transfer) if transfer.bytes => self.transfer_as_bytes(transfer),
            Step::Transfer(transfer) if transfer.carrier != Carrier::Flat => self.carried_message(transfer),
            Step::Transfer(transfer) if transfer.call.is_message() => self.message(transfer),
            Step::Transfer(transfer) => self.collective(transfer),
            Step::Control(control) => self.control(control),
            Step::Epoch(epoch) => self.epoch(epoch),
            Step::Create(create) => self.create(create),
            Step::Boundary(_) => unreachable!("`run` passes the boundaries"),
        }
    }

    fn compute(&mut self, local: Local) {
        let memory = &mut self.memory;
        match local {
            Local::Add { to, from: [a, b] } => memory[to] = memory[a] + memory[b],
            Local::Mul { to, from: [a, b] } => memory[to] = memory[a] * memory[b],
            Local::Sin { to, from: [a] } => memory[to] = memory[a].sin(),
            Local::Copy { to, from: [a] } => memory[to] = memory[a],
            Local::Const { to, value } => memory[to] = T::constant(value),
            Local::Pause => self.paused = Some(ampi::pause()),
            Local::Resume => self.paused = None,
            Local::Delay { microseconds } => std::thread::sleep(Duration::from_micros(microseconds)),
        }
    }

    fn epoch(&mut self, step: &Epoch) -> Result<()> {
        let exposed = Layout::indexed(step.buffer.iter().copied());
        let mut window = self.comm(&step.comm)?.window(exposed.pack(&self.memory)?)?;
        let buffers = step.calls.iter().map(|call| laid(&self.memory, &[&call.send[..], &call.receive].concat()));
        let mut buffers = buffers.collect::<ampi::Result<Vec<_>>>()?;
        window.epoch(|epoch| {
            step.calls.iter().zip(&mut buffers).try_for_each(|(call, buffer)| match call.kind {
                AccessKind::Put => epoch.put(buffer, call.rank, call.at),
                AccessKind::Accumulate => epoch.accumulate(buffer, call.rank, call.at),
                AccessKind::Get => epoch.get(buffer, call.rank, call.at),
            })
        })?;
        exposed.unpack(window.data(), &mut self.memory)?;
        step.calls.iter().zip(buffers).for_each(|(call, got)| copy_back(&mut self.memory, got.buffer(), &call.receive));
        Ok(())
    }

    fn create(&mut self, step: &Create) -> Result<()> {
        let parent = self.comm(&step.comm)?;
        let made = match &step.constructor {
            Constructor::Duplicate => Some(parent.duplicate()?),
            Constructor::Split { color, key } => parent.split(*color, *key)?,
            Constructor::Cartesian { dims, periodic } => {
                let axis = |(&size, &wraps)| if wraps { Dimension::periodic(size) } else { Dimension::bounded(size) };
                parent.cartesian(&dims.iter().zip(periodic).map(axis).collect::<Vec<_>>())?.map(Communicator::from)
            }
            Constructor::Graph { sources, destinations } => Some(parent.graph(sources, destinations)?),
            Constructor::Intercommunicator { remote_leader } => {
                Some(parent.intercommunicator(0, &self.comm(&CommName::default())?, *remote_leader)?)
            }
            Constructor::Merge { high } => Some(parent.merge(*high)?),
        };
        self.comms.extend(made.map(|made| (step.name.clone(), made)));
        Ok(())
    }
}

impl<T> Machine<T> {
    pub fn comm(&self, name: &CommName) -> Result<Communicator> {
        Ok(self.comms.get(name).ok_or("there is no such communicator")?.clone())
    }
}
