//! Runs an adjoint program on any items, a block at a time: gathers their numbers, computes, and scatters the results.

use std::cmp::Reverse;
use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use multiversion::multiversion;

use super::native::{Address, Compiled, Stream, Wiring};
use super::pass::{Pass, Port};
use super::program::machine::{self, Lanes};
use super::program::{LANES, Program};
use super::rows::Rows;
use super::tile::Tile;
use crate::scalar::{Value, words};

/// Up to [`LANES`] consecutive items.
pub struct Block {
    items: Range<usize>,
    /// The first item of its tile, if that is regular.
    regular_from: Option<usize>,
    /// Whether it lies in one line of a regular tile.
    is_straight: bool,
}

impl Block {
    pub fn all_of(tile: Tile) -> impl Iterator<Item = Self> {
        // Short lines would leave most lanes empty.
        let is_straight = tile.is_regular && tile.extents[0] >= LANES / 2;
        let regular_from = tile.is_regular.then_some(tile.first);
        let lines = if is_straight { tile } else { Tile::irregular(tile.items()) }.lines();
        let cut =
            move |line: Range<usize>| line.clone().step_by(LANES).map(move |first| first..line.end.min(first + LANES));
        lines.flat_map(cut).map(move |items| Self { items, regular_from, is_straight })
    }

    /// Visits each lane with the index of its item's number in the port's array. If those lie side by side, it returns them
    /// instead. The loops are plain ones, which every build inlines.
    #[inline(always)]
    fn visit(&self, pass: &Pass, port: &Port, mut visit: impl FnMut(usize, usize)) -> Option<Range<usize>> {
        let (place, first, lanes) = (&pass.places[port.place as usize], self.items.start, self.items.len().min(LANES));
        match &place.rows {
            Rows::Mapped(table) if !self.is_straight => {
                let (rows, columns) = (&table.rows[first * table.columns + port.column as usize..], table.columns);
                let (width, component) = (place.width, port.component as usize);
                for lane in 0..lanes {
                    visit(lane, rows[lane * columns] as usize * width + component);
                }
            }
            Rows::Grid(_) if !self.is_straight => {
                for lane in 0..lanes {
                    visit(lane, pass.number(port, first + lane));
                }
            }
            rows => {
                let (number, step) = (pass.number(port, first), rows.step() * place.width);
                if step == 1 {
                    return Some(number..number + lanes);
                }
                for lane in 0..lanes {
                    visit(lane, number + lane * step);
                }
            }
        }
        None
    }
}

/// The arrays that are only read, and those that are changed.
pub type Arrays<'a> = (&'a [&'a [f64]], &'a [&'a mut [f64]]);

/// What a thread needs to compute blocks.
#[derive(Clone)]
pub struct Worker<V> {
    registers: Vec<Lanes<V>>,
    /// Without it, the program is interpreted.
    compiled: Option<Compiled>,
}

impl<V: Value> Worker<V> {
    pub fn new(Pass { program, .. }: &Pass, is_compiled: bool) -> Self {
        let wiring = || Wiring {
            steps: vec![1, 1],
            overwrites: vec![true],
            loads: program
                .loads
                .iter()
                .map(|&(_, from)| Address { stream: 1, offset: from as usize * LANES })
                .collect(),
            stores: (0..program.results.len()).map(|to| Address { stream: 0, offset: to * LANES }).collect(),
        };
        Self {
            registers: machine::registers(program),
            compiled: is_compiled.then(|| Compiled::new(program, &wiring())).flatten(),
        }
    }

    /// Puts the block's results into `results`, in the order of the pass's stores.
    pub fn compute(&mut self, pass: &Pass, block: &Block, (from, to): Arrays<'_>, results: &mut [Lanes<V>]) {
        #[multiversion(targets("x86_64+avx512f+avx512dq+avx512vl", "x86_64+avx2"))]
        fn interpret(program: &Program, registers: &mut [Lanes<f64>]) {
            machine::execute(program, registers);
        }

        for (port, &(_, register)) in pass.loads.iter().zip(&pass.program.loads) {
            let array = if port.is_target { &*to[port.array as usize] } else { from[port.array as usize] };
            let (array, lanes) = (cast_slice::<f64, V>(array), &mut self.registers[register as usize].0);
            if let Some(numbers) = block.visit(
                pass,
                port,
                #[inline(always)]
                |lane, at| lanes[lane] = array[at],
            ) {
                lanes[..numbers.len()].copy_from_slice(&array[numbers]);
            }
        }
        if let Some(compiled) = &mut self.compiled {
            let streams =
                [true, false].map(|is_target| Stream { array: 0, is_target, first: 0, step: 1, strides: [0; 2] });
            let (from, to) = (cast_slice(&self.registers), cast_slice_mut(results));
            return compiled.run(&streams, [block.items.len(), 1, 1], &[from], &mut [to]);
        }
        if const { words::<V>() == 1 } {
            interpret(&pass.program, cast_slice_mut(&mut self.registers));
        } else {
            machine::execute(&pass.program, &mut self.registers);
        }
        results
            .iter_mut()
            .zip(&pass.program.results)
            .for_each(|(result, &(_, from))| *result = self.registers[from as usize]);
    }
}

/// Puts blocks' results into their arrays.
pub struct Scatterer<'a> {
    pass: &'a Pass,
    /// The stores, in the order for blocks with this [`Block::regular_from`].
    order: (Option<usize>, Vec<usize>),
}

impl<'a> Scatterer<'a> {
    pub fn new(pass: &'a Pass) -> Self {
        Self { pass, order: (None, (0..pass.stores.len()).collect()) }
    }

    pub fn add<V: Value>(&mut self, block: &Block, results: &[Lanes<V>], to: &mut [&mut [f64]]) {
        let (pass, (tile, order)) = (self.pass, &mut self.order);
        if std::mem::replace(tile, block.regular_from) != *tile {
            // In a regular tile the highest number goes first, which is the order of the items, and of generated code.
            order.sort_by_key(|&store| (Reverse(tile.map(|first| pass.number(&pass.stores[store], first))), store));
        }
        for &store in &*order {
            let (port, lanes) = (&pass.stores[store], &results[store].0);
            let array = cast_slice_mut::<f64, V>(to[port.array as usize]);
            if pass.overwritten.contains(&port.array) {
                let numbers = block.visit(
                    pass,
                    port,
                    #[inline(always)]
                    |lane, at| array[at] = lanes[lane],
                );
                numbers.into_iter().for_each(|numbers| array[numbers.clone()].copy_from_slice(&lanes[..numbers.len()]));
            } else if let Some(numbers) = block.visit(
                pass,
                port,
                #[inline(always)]
                |lane, at| array[at] += lanes[lane],
            ) {
                array[numbers].iter_mut().zip(lanes).for_each(|(to, &lane)| *to += lane);
            }
        }
    }
}
