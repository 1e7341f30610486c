//! Collectives, in each form and timing.

use std::ops::Range;

use ampi::{Blocked, Blocks, Communicator, InPlace, Laid, Layout, Located, Root, Scalar, Status};

use super::Result;
use super::machine::{Machine, copy_back, laid};
use super::ops::{Affine, Hypot, Operand};
use super::requests::{Binding, Issued};
use crate::case::{Buffers, Call, Form, Op, Peer, Transfer};

/// A buffer that is filled from the memory, and read back.
trait MemoryView<T>: Send + 'static {
    fn fill(&mut self, memory: &[T]);

    /// The memory `before`, with the buffer's present values written over it.
    fn memory(&self, before: &[T]) -> Vec<T>;
}

impl<T: Copy> MemoryView<T> for InPlace {
    fn fill(&mut self, _: &[T]) {}

    fn memory(&self, before: &[T]) -> Vec<T> {
        before.to_vec()
    }
}

impl<T: Scalar> MemoryView<T> for Laid<Vec<T>> {
    fn fill(&mut self, memory: &[T]) {
        self.buffer_mut().copy_from_slice(memory);
    }

    fn memory(&self, _: &[T]) -> Vec<T> {
        self.buffer().clone()
    }
}

impl<T: Scalar, S: MemoryView<T>> MemoryView<T> for Blocked<S> {
    fn fill(&mut self, memory: &[T]) {
        self.buffer_mut().fill(memory);
    }

    fn memory(&self, before: &[T]) -> Vec<T> {
        self.buffer().memory(before)
    }
}

/// The operand or the result of a reduction.
struct Operands<E> {
    operands: Vec<E>,
    positions: Range<usize>,
    rank: usize,
}

impl<E: ampi::Element> ampi::Data for Operands<E> {
    type Item = E;

    fn count(this: &Self) -> usize {
        this.operands.len()
    }

    fn as_slice(this: &Self) -> Option<&[E]> {
        Some(&this.operands)
    }

    fn for_each(this: &Self, range: Range<usize>, visit: impl FnMut(&E)) {
        this.operands[range].iter().for_each(visit);
    }
}

impl<E: ampi::Element> ampi::DataMut for Operands<E> {
    fn as_mut_slice(this: &mut Self) -> Option<&mut [E]> {
        Some(&mut this.operands)
    }

    fn for_each_mut(this: &mut Self, range: Range<usize>, visit: impl FnMut(&mut E)) {
        this.operands[range].iter_mut().for_each(visit);
    }
}

impl<T: Scalar, E: Operand<T>> MemoryView<T> for Operands<E> {
    fn fill(&mut self, memory: &[T]) {
        self.operands =
            memory[self.positions.clone()].chunks(E::WIDTH).map(|numbers| E::read(numbers, self.rank)).collect();
    }

    fn memory(&self, before: &[T]) -> Vec<T> {
        let mut memory = before.to_vec();
        memory[self.positions.clone()]
            .chunks_mut(E::WIDTH)
            .zip(&self.operands)
            .for_each(|(to, operand)| operand.write(to));
        memory
    }
}

fn slice(positions: &[usize]) -> Range<usize> {
    positions.first().map_or(0..0, |&first| first..first + positions.len())
}

fn root(step: &Transfer) -> Root {
    match step.root {
        Some(Peer::Number(rank)) => rank.into(),
        Some(Peer::This) => Root::THIS,
        _ => Root::BYSTANDER,
    }
}

/// Makes the call at the step's timing, and keeps it.
macro_rules! timed {
    ($machine:ident, $step:ident, $comm:ident.[$blocking:ident $immediate:ident $persistent:ident]($send:expr, $receive:expr $(, $more:expr)*)) => {{
        let (send, mut receive) = ($send, $receive);
        let issued = match (&$step.request, $step.persistent) {
            (None, _) => {
                let copy = $send;
                $comm.$blocking(copy, &mut receive $(, $more)*)?;
                Issued::Done((send, receive), Status::default())
            }
            (_, false) => Issued::Request($comm.$immediate(send, receive $(, $more)*)?),
            (_, true) => Issued::Request($comm.$persistent(send, receive $(, $more)*)?),
        };
        $machine.keep($step, issued, binding($step))
    }};
}

/// As `timed!`, in place if the step says so. `$both` is then the only buffer.
macro_rules! placed {
    ($machine:ident, $step:ident, $comm:ident.$calls:tt($send:expr, $receive:expr, in place $both:expr $(, $more:expr)*)) => {
        if $step.in_place {
            timed!($machine, $step, $comm.$calls(InPlace, $both $(, $more)*))
        } else {
            timed!($machine, $step, $comm.$calls($send, $receive $(, $more)*))
        }
    };
}

/// The collectives without an op. `$one` makes a buffer that is one block, and `$many` one that has a block for each peer.
macro_rules! moves {
    ($machine:ident, $step:ident, $comm:ident, $one:ident, $many:ident) => {{
        let Transfer { send, receive, .. } = $step;
        match $step.call {
            Call::Gather => placed!($machine, $step, $comm.[gather_into immediate_gather persistent_gather](
                $one(send)?, $many(receive)?, in place $many(receive)?, root($step))),
            Call::Scatter => placed!($machine, $step, $comm.[scatter_into immediate_scatter persistent_scatter](
                $many(send)?, $one(receive)?, in place $many(send)?, root($step))),
            Call::AllGather => placed!($machine, $step, $comm.[all_gather_into immediate_all_gather persistent_all_gather](
                $one(send)?, $many(receive)?, in place $many(receive)?)),
            Call::AllToAll => placed!($machine, $step, $comm.[all_to_all_into immediate_all_to_all persistent_all_to_all](
                $many(send)?, $many(receive)?, in place $many(receive)?)),
            Call::NeighborAllGather => timed!($machine, $step,
                $comm.[neighbor_all_gather_into immediate_neighbor_all_gather persistent_neighbor_all_gather](
                    $one(send)?, $many(receive)?)),
            Call::NeighborAllToAll => timed!($machine, $step,
                $comm.[neighbor_all_to_all_into immediate_neighbor_all_to_all persistent_neighbor_all_to_all](
                    $many(send)?, $many(receive)?)),
            _ => return Err("this call needs an op".into()),
        }
    }};
}

fn binding<T: Scalar, S: MemoryView<T>, R: MemoryView<T>>(step: &Transfer) -> Binding<T, (S, R)> {
    let received = step.receive.positions();
    Binding {
        fill: Box::new(|(send, receive), memory| {
            send.fill(memory);
            receive.fill(memory);
        }),
        write_back: Box::new(move |(_, receive), _, memory| copy_back(memory, &receive.memory(memory), &received)),
    }
}

impl<T: Scalar> Machine<T> {
    pub fn collective(&mut self, step: &Transfer) -> Result<()> {
        let comm = self.comm(&step.comm)?;
        match (step.op, step.call) {
            (Some(Op::Sum), _) => self.reduction::<T, _>(&comm, step, || ampi::Sum),
            (Some(Op::Product), _) => self.reduction::<T, _>(&comm, step, || ampi::Product),
            (Some(Op::Min), _) => self.reduction::<T, _>(&comm, step, || ampi::Min),
            (Some(Op::Max), _) => self.reduction::<T, _>(&comm, step, || ampi::Max),
            (Some(Op::Minloc), _) => self.reduction::<Located<T, i32>, _>(&comm, step, || ampi::MinLoc),
            (Some(Op::Maxloc), _) => self.reduction::<Located<T, i32>, _>(&comm, step, || ampi::MaxLoc),
            (Some(Op::Hypot), _) => self.reduction::<T, _>(&comm, step, || Hypot),
            (Some(Op::Affine), _) => self.reduction::<[T; 2], _>(&comm, step, || Affine),
            (None, Call::Barrier) => self.barrier(&comm, step),
            (None, Call::Broadcast) => self.broadcast(&comm, step),
            (None, _) if step.form == Form::Plain => self.in_equal_blocks(&comm, step),
            (None, _) => self.in_any_blocks(&comm, step),
        }
    }

    fn barrier(&mut self, comm: &Communicator, step: &Transfer) -> Result<()> {
        let issued = match (&step.request, step.persistent) {
            (None, _) => Issued::Done(comm.barrier()?, Status::default()),
            (_, false) => Issued::Request(comm.immediate_barrier()?),
            (_, true) => Issued::Request(comm.persistent_barrier()?),
        };
        self.keep(step, issued, Binding { fill: Box::new(|(), _| ()), write_back: Box::new(|(), _, _| ()) });
        Ok(())
    }

    fn broadcast(&mut self, comm: &Communicator, step: &Transfer) -> Result<()> {
        let received = step.receive.positions();
        let mut buffer = laid(&self.memory, &[step.send.positions(), received.clone()].concat())?;
        let issued = match (&step.request, step.persistent) {
            (None, _) => comm.broadcast(&mut buffer, root(step)).map(|()| Issued::Done(buffer, Status::default()))?,
            (_, false) => Issued::Request(comm.immediate_broadcast(buffer, root(step))?),
            (_, true) => Issued::Request(comm.persistent_broadcast(buffer, root(step))?),
        };
        let write_back =
            move |buffer: &Laid<Vec<T>>, _, memory: &mut [T]| copy_back(memory, buffer.buffer(), &received);
        self.keep(step, issued, Binding { fill: Box::new(MemoryView::fill), write_back: Box::new(write_back) });
        Ok(())
    }

    fn in_equal_blocks(&mut self, comm: &Communicator, step: &Transfer) -> Result<()> {
        let memory = self.memory.clone();
        let whole = |buffers: &Buffers| laid(&memory, &buffers.positions());
        moves!(self, step, comm, whole, whole);
        Ok(())
    }

    fn in_any_blocks(&mut self, comm: &Communicator, step: &Transfer) -> Result<()> {
        let memory = self.memory.clone();
        let whole = |buffers: &Buffers| laid(&memory, &buffers.positions());
        let blocked = |buffers: &Buffers| {
            let blocks = if let Buffers::Blocks(blocks) = buffers { &blocks[..] } else { &[] };
            if step.form == Form::W {
                let layouts: Vec<_> = blocks.iter().map(|block| Layout::indexed(block.iter().copied())).collect();
                return Blocks::of_layouts(&layouts, memory.clone());
            }
            // A rank in place that is not the root has only its own block.
            let all = if blocks.is_empty() { buffers.positions() } else { (0..memory.len()).collect() };
            Ok(Blocks::at(blocks.iter().map(|block| slice(block))).over(laid(&memory, &all)?))
        };
        moves!(self, step, comm, whole, blocked);
        Ok(())
    }

    fn reduction<E: Operand<T>, O: ampi::Op<E>>(
        &mut self,
        comm: &Communicator,
        step: &Transfer,
        op: impl Fn() -> O,
    ) -> Result<()> {
        let memory = self.memory.clone();
        let operands = |buffers: &Buffers| {
            let mut operands =
                Operands::<E> { operands: Vec::new(), positions: slice(&buffers.positions()), rank: comm.rank() };
            operands.fill(&memory);
            operands
        };
        let (send, receive) = (|| operands(&step.send), || operands(&step.receive));
        let blocked = || Blocks::new(step.send.blocks().iter().map(|block| block.len() / E::WIDTH)).over(send());
        match step.call {
            Call::Reduce => placed!(self, step, comm.[reduce_into immediate_reduce persistent_reduce](
                send(), receive(), in place send(), op(), root(step))),
            Call::AllReduce => placed!(self, step, comm.[all_reduce_into immediate_all_reduce persistent_all_reduce](
                send(), receive(), in place send(), op())),
            Call::Scan => placed!(self, step, comm.[scan_into immediate_scan persistent_scan](
                send(), receive(), in place send(), op())),
            Call::ExclusiveScan => placed!(
                self, step, comm.[exclusive_scan_into immediate_exclusive_scan persistent_exclusive_scan](
                    send(), receive(), in place send(), op())),
            Call::ReduceScatter if step.form == Form::Plain => placed!(
                self, step, comm.[reduce_scatter_into immediate_reduce_scatter persistent_reduce_scatter](
                    send(), receive(), in place send(), op())),
            Call::ReduceScatter => placed!(
                self, step, comm.[reduce_scatter_into immediate_reduce_scatter persistent_reduce_scatter](
                    blocked(), receive(), in place blocked(), op())),
            _ => return Err("this call takes no op".into()),
        }
        Ok(())
    }
}
