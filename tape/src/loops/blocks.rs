//! The sweep over a loop's items, block by block: gathers their numbers, runs the program, and scatters the adjoints.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use multiversion::multiversion;
use rayon::prelude::*;

use super::access::Layout;
use super::place::Rows;
use super::program::machine::{self, Lanes};
use super::program::{LANES, Program};
use crate::engine::stack::hidden_from_stolen_jobs;
use crate::scalar::Value;

/// The blocks of one task of a parallel sweep, and the tasks whose results wait to be scattered.
const TASK: usize = 1 << 4;
const TASKS: usize = 1 << 5;

/// Ties a register to one number of each item.
pub struct Port {
    pub register: usize,
    /// Which of the arrays that are read, or of those that are added to.
    pub array: usize,
    pub layout: Layout,
    /// Which of the item's rows, and which number in it.
    pub column: usize,
    pub component: usize,
}

/// A program with its ports.
pub struct Blocks {
    pub program: Program,
    pub loads: Vec<Port>,
    pub stores: Vec<Port>,
    pub items: usize,
    pub is_parallel: bool,
}

/// [`Blocks::sweep`] for one value type.
pub type Sweep = fn(&Blocks, &[&[f64]], &mut [&mut [f64]]);

impl Blocks {
    pub fn sweep_for<V: Value>() -> Sweep {
        if const { size_of::<V>() == size_of::<f64>() } {
            Self::sweep_plain
        } else {
            |blocks, from, to| blocks.sweep::<V>(from, to, Self::compute, Self::scatter)
        }
    }

    fn sweep_plain(&self, from: &[&[f64]], to: &mut [&mut [f64]]) {
        #[multiversion(targets("x86_64+avx512f+avx512dq+avx512vl", "x86_64+avx2"))]
        fn compute(blocks: &Blocks, block: usize, from: &[&[f64]], registers: &mut [Lanes<f64>]) {
            blocks.compute(block, from, registers);
        }
        #[multiversion(targets("x86_64+avx512f+avx512dq+avx512vl", "x86_64+avx2"))]
        fn scatter(blocks: &Blocks, block: usize, registers: &[Lanes<f64>], to: &mut [&mut [f64]]) {
            blocks.scatter(block, registers, to);
        }
        self.sweep(from, to, compute, scatter);
    }

    /// Blocks are scattered in one order, whichever thread has computed them.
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
        let mut results = vec![Lanes([V::zero(); LANES]); blocks.min(TASK * TASKS) * stores];
        for first in (0..blocks).step_by(TASK * TASKS) {
            let results = &mut results[..(blocks - first).min(TASK * TASKS) * stores];
            let run_task = |(task, results): (usize, &mut [Lanes<V>])| {
                let mut registers = machine::registers(&self.program);
                for (results, block) in results.chunks_exact_mut(stores).zip(first + task * TASK..) {
                    compute(self, block, from, &mut registers);
                    results.iter_mut().zip(&self.stores).for_each(|(result, port)| *result = registers[port.register]);
                }
            };
            hidden_from_stolen_jobs(|| results.par_chunks_mut(TASK * stores).enumerate().for_each(run_task));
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
            match port.reach(self.items_of(block)) {
                Reach::Row(first) => lanes.copy_from_slice(&array[first..][..LANES]),
                Reach::Strided(numbers) => lanes.iter_mut().zip(numbers).for_each(|(lane, at)| *lane = array[at]),
                Reach::Mapped(numbers) => lanes.iter_mut().zip(numbers).for_each(|(lane, at)| *lane = array[at]),
            }
        }
        machine::execute(&self.program, registers);
    }

    #[inline(always)]
    fn scatter<V: Value>(&self, block: usize, registers: &[Lanes<V>], to: &mut [&mut [f64]]) {
        for port in &self.stores {
            let (array, lanes) = (cast_slice_mut::<f64, V>(to[port.array]), &registers[port.register].0);
            match port.reach(self.items_of(block)) {
                Reach::Row(first) => array[first..][..LANES].iter_mut().zip(lanes).for_each(|(to, &lane)| *to += lane),
                Reach::Strided(numbers) => lanes.iter().zip(numbers).for_each(|(&lane, at)| array[at] += lane),
                Reach::Mapped(numbers) => lanes.iter().zip(numbers).for_each(|(&lane, at)| array[at] += lane),
            }
        }
    }
}

/// Where a block's numbers lie in their array.
enum Reach<S, M> {
    /// A whole block's, side by side from here.
    Row(usize),
    Strided(S),
    Mapped(M),
}

impl Port {
    #[inline(always)]
    fn reach(&self, items: Range<usize>) -> Reach<impl Iterator<Item = usize>, impl Iterator<Item = usize>> {
        let (width, component, column) = (self.layout.width, self.component, self.column);
        let (row, step) = match &self.layout.rows {
            Rows::Range(range) => (range.start + items.start, width),
            Rows::Shared(row) => (*row, 0),
            Rows::Mapped(table) => match table.runs[items.start / LANES * table.columns + column] {
                Some(row) => (row as usize, width),
                None => {
                    let number = move |item| table.rows[item * table.columns + column] as usize * width + component;
                    return Reach::Mapped(items.map(number));
                }
            },
        };
        let first = row * width + component;
        if step == 1 && items.len() == LANES {
            return Reach::Row(first);
        }
        Reach::Strided((0..items.len()).map(move |lane| first + lane * step))
    }
}
