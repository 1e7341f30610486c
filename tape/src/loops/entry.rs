//! The tape's entry for a loop.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::access::{Argument, FieldAccess, Target};
use super::place::Rows;
use super::program::{KernelGraph, LoadSource, Program};
use super::sweep::{AdjointLoop, LoopSweepFn, Port};
use super::transfer::add;
use super::variable::{AdjointCell, FieldAdjoints, FieldOperand, FieldValues, FieldVariable};
use crate::engine::buffer::Buffer;
use crate::engine::finite_check::NonFinite;
use crate::engine::opaque::{Handle, Opaque, OpaqueAdjoints};
use crate::engine::run::Run;
use crate::engine::{Result, record};
use crate::scalar::{Value, words};

/// A field that the loop has changed.
struct ChangedField {
    access: FieldAccess,
    overwrites: bool,
    /// The field's variable before the loop, if it was active.
    before: Option<FieldOperand>,
    /// The adjoints of its variable after the loop.
    after: Arc<AdjointCell>,
}

/// A recorded loop.
///
/// Its program's loads number their arrays in this order: the outputs' adjoints, the log, and the stored values.
struct LoopEntry {
    adjoint_loop: AdjointLoop,
    sweep: LoopSweepFn,
    value_words: usize,
    outputs: Vec<ChangedField>,
    log: Buffer,
    /// The fields whose values the adjoint needs.
    stored: Vec<Arc<FieldValues>>,
    /// The fields that get adjoints from the kernel.
    operands: Vec<FieldOperand>,
}

/// An entry that is made before its loop runs, and appended to the tape afterwards.
pub struct PendingEntry {
    entry: LoopEntry,
    append: fn(&Handle, usize, usize) -> Option<Run>,
}

impl PendingEntry {
    /// Gives `None` if no field is active, so that there is nothing to record.
    pub fn new<V: Value>(
        arguments: &[&Argument<'_>],
        targets: &[Target<'_>],
        items: usize,
        is_parallel: bool,
        trace: &dyn Fn() -> KernelGraph,
    ) -> Result<Option<Self>> {
        let adjoint_loop =
            AdjointLoop { program: Program::default(), loads: Vec::new(), stores: Vec::new(), items, is_parallel };
        let entry =
            LoopEntry::new(arguments, targets, adjoint_loop, AdjointLoop::sweep_for::<V>(), words::<V>(), trace)?;
        Ok(entry.map(|entry| Self { entry, append: record::opaque::<V> }))
    }

    /// The room for the results of users' own functions, which the loop must fill as it runs.
    pub fn log(&mut self) -> &mut [f64] {
        &mut self.entry.log
    }

    /// Appends the entry, and gives each target's new variable. If the tape is full, there are none.
    pub fn record(self) -> Vec<FieldVariable> {
        let Self { entry, append } = self;
        let uncounted: Vec<_> = entry.stored.iter().filter(|values| !values.is_counted()).cloned().collect();
        let bytes = entry.own_bytes() + uncounted.iter().map(|values| size_of_val(&*values.buffer)).sum::<usize>();
        let cells: Vec<_> = entry.outputs.iter().map(|output| output.after.clone()).collect();
        let Some(run) = append(&Handle::Shared(Arc::new(entry)), cells.len(), bytes) else { return Vec::new() };
        uncounted.iter().for_each(|values| values.counted_by.store(run.start, Ordering::Relaxed));
        (run.start..).zip(cells).filter_map(|(id, cell)| FieldVariable::new(id, cell)).collect()
    }
}

/// Where each of a kernel's inputs or outputs lies: in which of `accesses`, in which of the item's rows (the map's
/// column), and at which place in that row.
fn positions<'a>(accesses: impl Iterator<Item = &'a FieldAccess>) -> Vec<[usize; 3]> {
    let of = |(index, access): (usize, &'a FieldAccess)| {
        (0..access.rows.columns() * access.width).map(move |k| [index, k / access.width, k % access.width])
    };
    accesses.enumerate().flat_map(of).collect()
}

/// The place of `item` in `list`, to which it is added if it is missing.
fn intern<T: Clone>(list: &mut Vec<T>, item: &T, is_same: impl Fn(&T, &T) -> bool) -> usize {
    list.iter().position(|other| is_same(item, other)).unwrap_or_else(|| {
        list.push(item.clone());
        list.len() - 1
    })
}

impl LoopEntry {
    fn new(
        arguments: &[&Argument<'_>],
        targets: &[Target<'_>],
        mut adjoint_loop: AdjointLoop,
        sweep: LoopSweepFn,
        value_words: usize,
        trace: &dyn Fn() -> KernelGraph,
    ) -> Result<Option<Self>> {
        let read: Vec<_> = arguments.iter().map(|argument| argument.variable?.operand()).collect();
        let before: Vec<_> = targets.iter().map(|target| target.variable.as_ref()?.operand()).collect();
        if read.iter().chain(&before).all(Option::is_none) {
            return Ok(None);
        }
        let inputs = positions(arguments.iter().map(|argument| &argument.access));
        let seeds = positions(targets.iter().map(|target| target.access));
        let program = trace().adjoint(&inputs.iter().map(|&[index, ..]| read[index].is_some()).collect::<Vec<_>>());

        let port = |register: u32, array, access: &FieldAccess, [_, column, component]: [usize; 3]| Port {
            register: register as usize,
            array,
            access: access.clone(),
            column,
            component,
        };
        let (mut stored, mut operands, mut log_words) = (Vec::new(), Vec::new(), 0);
        for &(source, register) in &program.loads {
            adjoint_loop.loads.push(match source {
                LoadSource::Seed(k) => port(register, seeds[k][0], targets[seeds[k][0]].access, seeds[k]),
                LoadSource::Logged(k) => {
                    log_words = adjoint_loop.items * program.logged * value_words;
                    let access = FieldAccess {
                        rows: Rows::Range(0..adjoint_loop.items),
                        len: adjoint_loop.items,
                        width: program.logged,
                    };
                    port(register, targets.len(), &access, [0, 0, k])
                }
                LoadSource::Input(k) => {
                    let argument = arguments[inputs[k][0]];
                    let array = targets.len() + 1 + intern(&mut stored, argument.values, Arc::ptr_eq);
                    port(register, array, &argument.access, inputs[k])
                }
            });
        }
        for &(k, register) in &program.results {
            let operand = read[inputs[k][0]].as_ref().expect("only active inputs get adjoints");
            let array = intern(&mut operands, operand, |a, b| a.slot == b.slot);
            adjoint_loop.stores.push(port(register, array, &arguments[inputs[k][0]].access, inputs[k]));
        }
        adjoint_loop.program = program;

        let output = |(target, before): (&Target<'_>, _)| ChangedField {
            access: target.access.clone(),
            overwrites: target.overwrites,
            before,
            after: AdjointCell::new(target.access.len * target.access.width * value_words),
        };
        let outputs = targets.iter().zip(before).map(output).collect();
        Ok(Some(Self { adjoint_loop, sweep, value_words, outputs, log: Buffer::dirty(log_words)?, stored, operands }))
    }

    /// The memory that nothing else shares.
    fn own_bytes(&self) -> usize {
        let AdjointLoop { program, loads, stores, .. } = &self.adjoint_loop;
        size_of::<Self>()
            + size_of_val(&*program.instructions)
            + (loads.len() + stores.len()) * size_of::<Port>()
            + size_of_val(&*self.log)
    }

    /// Adds the kernel's share to the operands' adjoints.
    fn reverse_kernel(&self, seeds: &[FieldAdjoints], tape_adjoints: &mut OpaqueAdjoints<'_>) -> Result<()> {
        let adjoints = self.operands.iter().map(|operand| operand.take_or_zeros(tape_adjoints, self.value_words));
        let mut adjoints = adjoints.collect::<Result<Vec<_>>>()?;
        let directions = tape_adjoints.directions;
        for direction in 0..directions {
            let part = |words: usize| words / directions * direction..words / directions * (direction + 1);
            let seeds = seeds.iter().map(|seed| &seed.buffer[part(seed.buffer.len())]);
            let from: Vec<_> = seeds.chain([&*self.log]).chain(self.stored.iter().map(|kept| &*kept.buffer)).collect();
            let to = adjoints.iter_mut().map(|adjoints| {
                let part = part(adjoints.buffer.len());
                &mut adjoints.buffer[part]
            });
            (self.sweep)(&self.adjoint_loop, &from, &mut to.collect::<Vec<_>>());
        }
        for (operand, adjoints) in self.operands.iter().zip(adjoints) {
            operand.put(adjoints, tape_adjoints, self.value_words);
        }
        Ok(())
    }

    /// Hands the adjoints of a changed field to the field as it was before.
    fn pass_to_earlier_state(
        &self,
        output: &ChangedField,
        mut seed: FieldAdjoints,
        tape_adjoints: &mut OpaqueAdjoints<'_>,
    ) {
        let Some(before) = &output.before else { return };
        if output.overwrites {
            let row = output.access.width * self.value_words;
            for field in seed.buffer.chunks_exact_mut(output.after.words) {
                output.access.rows.for_each_span(|span| field[span.start * row..span.end * row].fill(0.0));
            }
        }
        if let Some(earlier) = before.take(tape_adjoints, self.value_words) {
            add(&mut seed.buffer, 1, &earlier.buffer, 1, 1);
        }
        before.put(seed, tape_adjoints, self.value_words);
    }
}

impl Opaque for LoopEntry {
    fn reverse(&self, mut tape_adjoints: OpaqueAdjoints<'_>) -> Result<()> {
        let flag = tape_adjoints.outputs.chunks(tape_adjoints.directions * self.value_words);
        let seeds: Vec<_> = self.outputs.iter().zip(flag).map(|(output, flag)| output.after.take(flag)).collect();
        if seeds.iter().all(Option::is_none) {
            return Ok(());
        }
        let or_zeros = |(seed, output): (Option<_>, &ChangedField)| {
            seed.map_or_else(|| output.after.zeros(tape_adjoints.directions), Ok)
        };
        let seeds = seeds.into_iter().zip(&self.outputs).map(or_zeros).collect::<Result<Vec<_>>>()?;
        if !self.operands.is_empty() {
            self.reverse_kernel(&seeds, &mut tape_adjoints)?;
        }
        self.outputs
            .iter()
            .zip(seeds)
            .for_each(|(output, seed)| self.pass_to_earlier_state(output, seed, &mut tape_adjoints));
        Ok(())
    }

    fn reverse_checked(&self, tape_adjoints: OpaqueAdjoints<'_>, _: usize) -> Result<Option<NonFinite>> {
        self.reverse(OpaqueAdjoints { earlier: &mut *tape_adjoints.earlier, ..tape_adjoints })?;
        Ok(self.operands.iter().find_map(|operand| operand.first_non_finite(&tape_adjoints, self.value_words)))
    }
}
