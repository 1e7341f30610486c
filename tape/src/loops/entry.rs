//! The tape's entry for a loop.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::access::{Argument, Layout, Target};
use super::blocks::{Blocks, Port, Sweep};
use super::place::Rows;
use super::program::{Program, Source, Trace};
use super::transfer::add;
use super::variable::{Adjoints, Holder, Operand, Values, Variable};
use crate::engine::buffer::Buffer;
use crate::engine::finite_check::NonFinite;
use crate::engine::ids::Run;
use crate::engine::opaque::{Handle, Opaque, OpaqueAdjoints};
use crate::engine::{Result, record};
use crate::scalar::{Value, words};

/// A field that the loop has changed.
struct Output {
    layout: Layout,
    overwrites: bool,
    before: Option<Operand>,
    after: Arc<Holder>,
}

/// The sweep reads the arrays in this order: the outputs' adjoints, the log, the stored values.
struct Entry {
    blocks: Blocks,
    sweep: Sweep,
    value_words: usize,
    outputs: Vec<Output>,
    log: Buffer,
    stored: Vec<Arc<Values>>,
    /// The fields that get adjoints from the kernel.
    operands: Vec<Operand>,
}

/// An entry that waits for its loop to run.
pub struct Plan {
    entry: Entry,
    append: fn(&Handle, usize, usize) -> Option<Run>,
}

impl Plan {
    /// None if the loop is not to be recorded.
    pub fn new<V: Value>(
        arguments: &[&Argument<'_>],
        targets: &[Target<'_>],
        items: usize,
        is_parallel: bool,
        trace: &dyn Fn() -> Trace,
    ) -> Result<Option<Self>> {
        let blocks = Blocks { program: Program::default(), loads: Vec::new(), stores: Vec::new(), items, is_parallel };
        let entry = Entry::new(arguments, targets, blocks, Blocks::sweep_for::<V>(), words::<V>(), trace)?;
        Ok(entry.map(|entry| Self { entry, append: record::opaque::<V> }))
    }

    /// What the loop must fill as it runs.
    pub fn log(&mut self) -> &mut [f64] {
        &mut self.entry.log
    }

    /// Gives the targets' variables, or none if the tape takes no more.
    pub fn record(self) -> Vec<Variable> {
        let Self { entry, append } = self;
        let uncounted: Vec<_> = entry.stored.iter().filter(|values| !values.is_counted()).cloned().collect();
        let bytes = entry.own_bytes() + uncounted.iter().map(|values| size_of_val(&*values.buffer)).sum::<usize>();
        let holders: Vec<_> = entry.outputs.iter().map(|output| output.after.clone()).collect();
        let Some(run) = append(&Handle::Shared(Arc::new(entry)), holders.len(), bytes) else { return Vec::new() };
        uncounted.iter().for_each(|values| values.counted_by.store(run.start, Ordering::Relaxed));
        (run.start..).zip(holders).filter_map(|(id, holder)| Variable::new(id, holder)).collect()
    }
}

/// For each number that a kernel takes from, or gives to, `layouts`: which of them, its column and its component.
fn numbers<'a>(layouts: impl Iterator<Item = &'a Layout>) -> Vec<[usize; 3]> {
    let of = |(index, layout): (usize, &'a Layout)| {
        (0..layout.rows.columns() * layout.width).map(move |k| [index, k / layout.width, k % layout.width])
    };
    layouts.enumerate().flat_map(of).collect()
}

/// The place of `item` in `list`, to which it is added if it is missing.
fn intern<T: Clone>(list: &mut Vec<T>, item: &T, is_same: impl Fn(&T, &T) -> bool) -> usize {
    list.iter().position(|other| is_same(item, other)).unwrap_or_else(|| {
        list.push(item.clone());
        list.len() - 1
    })
}

impl Entry {
    fn new(
        arguments: &[&Argument<'_>],
        targets: &[Target<'_>],
        mut blocks: Blocks,
        sweep: Sweep,
        value_words: usize,
        trace: &dyn Fn() -> Trace,
    ) -> Result<Option<Self>> {
        let read: Vec<_> = arguments.iter().map(|argument| argument.variable?.operand()).collect();
        let before: Vec<_> = targets.iter().map(|target| target.variable.as_ref()?.operand()).collect();
        if read.iter().chain(&before).all(Option::is_none) {
            return Ok(None);
        }
        let inputs = numbers(arguments.iter().map(|argument| &argument.layout));
        let seeds = numbers(targets.iter().map(|target| target.layout));
        let program = trace().adjoint(&inputs.iter().map(|&[index, ..]| read[index].is_some()).collect::<Vec<_>>());

        let port = |register: u32, array, layout: &Layout, [_, column, component]: [usize; 3]| Port {
            register: register as usize,
            array,
            layout: layout.clone(),
            column,
            component,
        };
        let (mut stored, mut operands, mut log_words) = (Vec::new(), Vec::new(), 0);
        for &(source, register) in &program.loads {
            blocks.loads.push(match source {
                Source::Seed(k) => port(register, seeds[k][0], targets[seeds[k][0]].layout, seeds[k]),
                Source::Logged(k) => {
                    log_words = blocks.items * program.logged * value_words;
                    let layout =
                        Layout { rows: Rows::Range(0..blocks.items), len: blocks.items, width: program.logged };
                    port(register, targets.len(), &layout, [0, 0, k])
                }
                Source::Input(k) => {
                    let argument = arguments[inputs[k][0]];
                    let array = targets.len() + 1 + intern(&mut stored, argument.values, Arc::ptr_eq);
                    port(register, array, &argument.layout, inputs[k])
                }
            });
        }
        for &(k, register) in &program.results {
            let operand = read[inputs[k][0]].as_ref().expect("only active inputs get adjoints");
            let array = intern(&mut operands, operand, |a, b| a.slot == b.slot);
            blocks.stores.push(port(register, array, &arguments[inputs[k][0]].layout, inputs[k]));
        }
        blocks.program = program;

        let output = |(target, before): (&Target<'_>, _)| Output {
            layout: target.layout.clone(),
            overwrites: target.overwrites,
            before,
            after: Holder::new(target.layout.len * target.layout.width * value_words),
        };
        let outputs = targets.iter().zip(before).map(output).collect();
        Ok(Some(Self { blocks, sweep, value_words, outputs, log: Buffer::dirty(log_words)?, stored, operands }))
    }

    /// The memory that nothing else shares.
    fn own_bytes(&self) -> usize {
        let Blocks { program, loads, stores, .. } = &self.blocks;
        size_of::<Self>()
            + size_of_val(&*program.instructions)
            + (loads.len() + stores.len()) * size_of::<Port>()
            + size_of_val(&*self.log)
    }

    /// Adds the kernel's share to the operands' adjoints.
    fn reverse_kernel(&self, seeds: &[Adjoints], reversal: &mut OpaqueAdjoints<'_>) -> Result<()> {
        let adjoints = self.operands.iter().map(|operand| operand.take_or_zeros(reversal, self.value_words));
        let mut adjoints = adjoints.collect::<Result<Vec<_>>>()?;
        let directions = reversal.directions;
        for direction in 0..directions {
            let part = |words: usize| words / directions * direction..words / directions * (direction + 1);
            let seeds = seeds.iter().map(|seed| &seed.buffer[part(seed.buffer.len())]);
            let from: Vec<_> = seeds.chain([&*self.log]).chain(self.stored.iter().map(|kept| &*kept.buffer)).collect();
            let to = adjoints.iter_mut().map(|adjoints| {
                let part = part(adjoints.buffer.len());
                &mut adjoints.buffer[part]
            });
            (self.sweep)(&self.blocks, &from, &mut to.collect::<Vec<_>>());
        }
        for (operand, adjoints) in self.operands.iter().zip(adjoints) {
            operand.put(adjoints, reversal, self.value_words);
        }
        Ok(())
    }

    /// Hands the adjoints of a changed field to the field as it was before.
    fn pass_on(&self, output: &Output, mut seed: Adjoints, reversal: &mut OpaqueAdjoints<'_>) {
        let Some(before) = &output.before else { return };
        if output.overwrites {
            let row = output.layout.width * self.value_words;
            for field in seed.buffer.chunks_exact_mut(output.after.words) {
                output.layout.rows.for_each_span(|span| field[span.start * row..span.end * row].fill(0.0));
            }
        }
        if let Some(earlier) = before.take(reversal, self.value_words) {
            add(&mut seed.buffer, 1, &earlier.buffer, 1, 1);
        }
        before.put(seed, reversal, self.value_words);
    }
}

impl Opaque for Entry {
    fn reverse(&self, mut reversal: OpaqueAdjoints<'_>) -> Result<()> {
        let marks = reversal.outputs.chunks(reversal.directions * self.value_words);
        let seeds: Vec<_> = self.outputs.iter().zip(marks).map(|(output, marks)| output.after.take(marks)).collect();
        if seeds.iter().all(Option::is_none) {
            return Ok(());
        }
        let or_zeros =
            |(seed, output): (Option<_>, &Output)| seed.map_or_else(|| output.after.zeros(reversal.directions), Ok);
        let seeds = seeds.into_iter().zip(&self.outputs).map(or_zeros).collect::<Result<Vec<_>>>()?;
        if !self.operands.is_empty() {
            self.reverse_kernel(&seeds, &mut reversal)?;
        }
        self.outputs.iter().zip(seeds).for_each(|(output, seed)| self.pass_on(output, seed, &mut reversal));
        Ok(())
    }

    fn reverse_checked(&self, reversal: OpaqueAdjoints<'_>, _: usize) -> Result<Option<NonFinite>> {
        self.reverse(OpaqueAdjoints { earlier: &mut *reversal.earlier, ..reversal })?;
        Ok(self.operands.iter().find_map(|operand| operand.watch(&reversal, self.value_words)))
    }
}
