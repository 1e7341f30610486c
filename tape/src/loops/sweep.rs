//! The sweep over a loop's items, block by block: gathers their numbers, runs the program, and scatters the adjoints.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use multiversion::multiversion;
use rayon::prelude::*;

use super::access::FieldAccess;
use super::place::Rows;
use super::program::machine::{self, Lanes};
use super::program::{LANES, Program};
use crate::engine::stack::hidden_from_stolen_jobs;
use crate::scalar::Value;

/// A parallel sweep gives each task this many blocks of items.
const TASK_SIZE: usize = 1 << 4;
/// After this many tasks it scatters their results, which bounds the memory that these take.
const TASKS_PER_BATCH: usize = 1 << 5;

/// A load or a store of the program: which number of an array goes with each item of a register.
pub struct Port {
    pub register: usize,
    /// Which of the arrays that are read, or of those that are added to.
    pub array: usize,
    pub access: FieldAccess,
    /// Which of the item's rows, and which number in it.
    pub column: usize,
    pub component: usize,
}

/// The adjoint of a whole loop: the kernel's adjoint program, and where it loads and stores.
pub struct AdjointLoop {
    pub program: Program,
    pub loads: Vec<Port>,
    pub stores: Vec<Port>,
    pub items: usize,
    pub is_parallel: bool,
}

/// [`AdjointLoop::sweep`] for one value type.
pub type LoopSweepFn = fn(&AdjointLoop, &[&[f64]], &mut [&mut [f64]]);

impl AdjointLoop {
    pub fn sweep_for<V: Value>() -> LoopSweepFn {
        if const { size_of::<V>() == size_of::<f64>() } {
            Self::sweep_plain
        } else {
            |blocks, from, to| blocks.sweep::<V>(from, to, Self::compute, Self::scatter)
        }
    }

    fn sweep_plain(&self, from: &[&[f64]], to: &mut [&mut [f64]]) {
        #[multiversion(targets("x86_64+avx512f+avx512dq+avx512vl", "x86_64+avx2"))]
        fn compute(blocks: &AdjointLoop, block: usize, from: &[&[f64]], registers: &mut [Lanes<f64>]) {
            blocks.compute(block, from, registers);
        }
        #[multiversion(targets("x86_64+avx512f+avx512dq+avx512vl", "x86_64+avx2"))]
        fn scatter(blocks: &AdjointLoop, block: usize, registers: &[Lanes<f64>], to: &mut [&mut [f64]]) {
            blocks.scatter(block, registers, to);
        }
        self.sweep(from, to, compute, scatter);
    }

    /// Blocks are scattered in ascending order, whichever thread has computed them, so that the sums always round alike.
    fn sweep<V: Value>(
        &self,
        from: &[&[f64]],
        to: &mut [&mut [f64]],
        compute: impl Fn(&Self, usize, &[&[f64]], &mut [Lanes<V>]) + Sync,
        scatter: impl Fn(&Self, usize, &[Lanes<V>], &mut [&mut [f64]]),
    ) {
        let (blocks, mut registers) = (self.items.div_ceil(LANES), machine::registers(&self.program));
        if !self.is_parallel {
            for block in 0..blocks {
                compute(self, block, from, &mut registers);
                scatter(self, block, &registers, to);
            }
            return;
        }
        let stores = self.stores.len();
        let mut results = vec![Lanes([V::zero(); LANES]); blocks.min(TASK_SIZE * TASKS_PER_BATCH) * stores];
        for first in (0..blocks).step_by(TASK_SIZE * TASKS_PER_BATCH) {
            let results = &mut results[..(blocks - first).min(TASK_SIZE * TASKS_PER_BATCH) * stores];
            let run_task = |(task, results): (usize, &mut [Lanes<V>])| {
                let mut registers = machine::registers(&self.program);
                for (results, block) in results.chunks_exact_mut(stores).zip(first + task * TASK_SIZE..) {
                    compute(self, block, from, &mut registers);
                    results.iter_mut().zip(&self.stores).for_each(|(result, port)| *result = registers[port.register]);
                }
            };
            hidden_from_stolen_jobs(|| results.par_chunks_mut(TASK_SIZE * stores).enumerate().for_each(run_task));
            for (results, block) in results.chunks_exact(stores).zip(first..) {
                results.iter().zip(&self.stores).for_each(|(result, port)| registers[port.register] = *result);
                scatter(self, block, &registers, to);
            }
        }
    }

    fn items_of(&self, block: usize) -> Range<usize> {
        block * LANES..self.items.min((block + 1) * LANES)
    }

    #[inline(always)]
    fn compute<V: Value>(&self, block: usize, from: &[&[f64]], registers: &mut [Lanes<V>]) {
        for port in &self.loads {
            let (array, lanes) = (cast_slice::<f64, V>(from[port.array]), &mut registers[port.register].0);
            match port.indices(self.items_of(block)) {
                Indices::Contiguous(first) => lanes.copy_from_slice(&array[first..][..LANES]),
                Indices::Strided(numbers) => lanes.iter_mut().zip(numbers).for_each(|(lane, at)| *lane = array[at]),
                Indices::Mapped(numbers) => lanes.iter_mut().zip(numbers).for_each(|(lane, at)| *lane = array[at]),
            }
        }
        machine::execute(&self.program, registers);
    }

    #[inline(always)]
    fn scatter<V: Value>(&self, block: usize, registers: &[Lanes<V>], to: &mut [&mut [f64]]) {
        for port in &self.stores {
            let (array, lanes) = (cast_slice_mut::<f64, V>(to[port.array]), &registers[port.register].0);
            match port.indices(self.items_of(block)) {
                Indices::Contiguous(first) => {
                    array[first..][..LANES].iter_mut().zip(lanes).for_each(|(to, &lane)| *to += lane)
                }
                Indices::Strided(numbers) => lanes.iter().zip(numbers).for_each(|(&lane, at)| array[at] += lane),
                Indices::Mapped(numbers) => lanes.iter().zip(numbers).for_each(|(&lane, at)| array[at] += lane),
            }
        }
    }
}

/// Where a block's numbers lie in their array.
enum Indices<S, M> {
    /// Side by side from this index on, for a whole block.
    Contiguous(usize),
    Strided(S),
    Mapped(M),
}

impl Port {
    #[inline(always)]
    fn indices(&self, items: Range<usize>) -> Indices<impl Iterator<Item = usize>, impl Iterator<Item = usize>> {
        let (width, component, column) = (self.access.width, self.component, self.column);
        let (row, step) = match &self.access.rows {
            Rows::Range(range) => (range.start + items.start, width),
            Rows::Shared(row) => (*row, 0),
            Rows::Mapped(table) => match table.runs[items.start / LANES * table.columns + column] {
                Some(row) => (row as usize, width),
                None => {
                    let number = move |item| table.rows[item * table.columns + column] as usize * width + component;
                    return Indices::Mapped(items.map(number));
                }
            },
        };
        let first = row * width + component;
        if step == 1 && items.len() == LANES {
            return Indices::Contiguous(first);
        }
        Indices::Strided((0..items.len()).map(move |lane| first + lane * step))
    }
}
