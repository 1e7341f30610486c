//! The tape's entry for a loop.

use std::sync::Arc;

use super::access::{Argument, Target};
use super::change::Change;
use super::pass::{Pass, Port};
use super::program::{KernelGraph, LoadSource};
use super::rows::{FieldAccess, Rows};
use super::shape::LoopShape;
use super::storage::likely_start;
use super::sweep::{SweepFn, sweep};
use super::variable::{FieldAdjoints, FieldOperand, FieldValues, FieldVariable, keeping};
use crate::engine::buffer::Buffer;
use crate::engine::finite_check::NonFinite;
use crate::engine::opaque::{Handle, Opaque, OpaqueAdjoints};
use crate::engine::run::Run;
use crate::engine::{Result, record};
use crate::scalar::{Value, words};

/// A recorded loop.
///
/// Its pass changes the outputs' adjoints, and then the operands'. It only reads the log, and then the stored values. Of
/// a loop in place, it turns the adjoints of a target's new rows into those of its old ones where they are.
struct LoopEntry {
    adjoint: Pass,
    sweep: SweepFn,
    is_parallel: bool,
    value_words: usize,
    outputs: Vec<Change>,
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
        shape: &LoopShape,
        trace: &dyn Fn() -> KernelGraph,
    ) -> Result<Option<Self>> {
        let entry = LoopEntry::new(arguments, targets, shape, (sweep::<V>, words::<V>()), trace)?;
        Ok(entry.map(|entry| Self { entry, append: record::opaque::<V> }))
    }

    /// The room for the results of users' own functions, which the loop must fill as it runs.
    pub fn log(&mut self) -> &mut [f64] {
        &mut self.entry.log
    }

    /// Appends the entry, and gives each target's new variable. If the tape is full, there are none.
    pub fn record(self) -> Vec<FieldVariable> {
        let Self { entry, append } = self;
        let (stored, bytes) = (entry.stored.clone(), entry.own_bytes());
        let cells: Vec<_> = entry.outputs.iter().map(|output| output.after.clone()).collect();
        let handle = Handle::Shared(Arc::new(entry));
        let Some(run) = keeping(&stored, |kept| append(&handle, cells.len(), bytes + kept)) else { return Vec::new() };
        (run.start..).zip(cells).filter_map(|(id, cell)| FieldVariable::new(id, cell)).collect()
    }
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
        shape: &LoopShape,
        (sweep, value_words): (SweepFn, usize),
        trace: &dyn Fn() -> KernelGraph,
    ) -> Result<Option<Self>> {
        let (&LoopShape { items, manner, .. }, first_operand) = (shape, targets.len() as u32);
        let read = arguments.iter().map(|argument| (argument.variable, Some(argument.values)));
        let changed = targets.iter().map(|target| (target.variable.as_ref(), target.before));
        let (mut active, values): (Vec<_>, Vec<_>) =
            read.chain(changed).map(|(variable, values)| (variable.and_then(FieldVariable::operand), values)).unzip();
        if active.iter().all(Option::is_none) {
            return Ok(None);
        }
        let overwritten = targets.iter().zip(0..).filter(|(target, _)| manner.is_in_place && target.overwrites);
        let (overwritten, [inputs, seeds]): (Vec<_>, _) =
            (overwritten.map(|(_, array)| array).collect(), shape.ports());
        let is_active: Vec<_> = inputs.iter().map(|port| active[port.place as usize].is_some()).collect();
        let is_required = |&k: &usize| is_active[k] && inputs[k].is_target && overwritten.contains(&inputs[k].array);
        let program = trace().adjoint(&is_active, (0..inputs.len()).filter(is_required));

        let (mut places, mut stored, mut operands) = (shape.places.clone(), Vec::new(), Vec::new());
        let log = Port { array: 0, is_target: false, place: places.len() as u32, column: 0, component: 0 };
        let is_logged = program.loads.iter().any(|(source, _)| matches!(source, LoadSource::Logged(_)));
        places.extend(is_logged.then_some(FieldAccess {
            rows: Rows::Range(0..items),
            len: items,
            width: program.logged,
        }));
        let load = |&(source, _): &(LoadSource, _)| match source {
            LoadSource::Seed(k) => seeds[k],
            LoadSource::Logged(k) => Port { component: k as u32, ..log },
            LoadSource::Input(k) => {
                let values = values[inputs[k].place as usize].expect("the targets are not open yet");
                Port { array: 1 + intern(&mut stored, values, Arc::ptr_eq) as u32, is_target: false, ..inputs[k] }
            }
        };
        let store = |&(k, _): &(usize, _)| match inputs[k] {
            port if port.is_target => port,
            port => {
                let operand = active[port.place as usize].as_ref().expect("only active inputs get adjoints");
                let operand = intern(&mut operands, operand, |a, b| a.slot == b.slot) as u32;
                Port { array: first_operand + operand, is_target: true, ..port }
            }
        };
        let (loads, stores) = (program.loads.iter().map(load).collect(), program.results.iter().map(store).collect());
        let log = Buffer::dirty(usize::from(is_logged) * items * program.logged * value_words)?;
        let adjoint = Pass { program, places, loads, stores, overwritten, items };
        let output = |(target, before): (&Target<'_>, _)| {
            let start = target.before.map_or(0, |values| likely_start(values, target.access));
            Change::new(target.access, target.overwrites && !manner.is_in_place, before, value_words, start)
        };
        let outputs = targets.iter().zip(active.drain(arguments.len()..)).map(output).collect();
        Ok(Some(Self { adjoint, sweep, is_parallel: manner.is_parallel, value_words, outputs, log, stored, operands }))
    }

    /// The memory that nothing else shares.
    fn own_bytes(&self) -> usize {
        let Pass { program, places, loads, stores, .. } = &self.adjoint;
        let ports = (loads.len() + stores.len()) * (size_of::<Port>() + size_of::<(usize, usize)>());
        size_of::<Self>()
            + size_of_val(&*program.instructions)
            + size_of_val(&**places)
            + ports
            + size_of_val(&*self.log)
    }

    /// Adds the kernel's share to the operands' adjoints.
    fn reverse_kernel(&self, seeds: &mut [FieldAdjoints], tape_adjoints: &mut OpaqueAdjoints<'_>) -> Result<()> {
        let adjoints = self.operands.iter().map(|operand| operand.take_or_zeros(tape_adjoints, self.value_words));
        let mut adjoints = adjoints.collect::<Result<Vec<_>>>()?;
        let directions = tape_adjoints.directions;
        for direction in 0..directions {
            let part = |words: usize| words / directions * direction..words / directions * (direction + 1);
            let from: Vec<_> = [&*self.log].into_iter().chain(self.stored.iter().map(|kept| &*kept.buffer)).collect();
            let to = seeds.iter_mut().chain(&mut adjoints).map(|adjoints| {
                let part = part(adjoints.buffer.len());
                &mut adjoints.buffer[part]
            });
            (self.sweep)(&self.adjoint, self.is_parallel, &from, &mut to.collect::<Vec<_>>());
        }
        for (operand, adjoints) in self.operands.iter().zip(adjoints) {
            operand.put(adjoints, tape_adjoints, self.value_words);
        }
        Ok(())
    }
}

impl Opaque for LoopEntry {
    fn reverse(&self, mut tape_adjoints: OpaqueAdjoints<'_>) -> Result<()> {
        let flag = tape_adjoints.outputs.chunks(tape_adjoints.directions * self.value_words);
        let seeds: Vec<_> = self.outputs.iter().zip(flag).map(|(output, flag)| output.after.take(flag)).collect();
        if seeds.iter().all(Option::is_none) {
            return Ok(());
        }
        let or_zeros = |(seed, output): (Option<_>, &Change)| {
            seed.map_or_else(|| output.after.zeros(tape_adjoints.directions), Ok)
        };
        let mut seeds = seeds.into_iter().zip(&self.outputs).map(or_zeros).collect::<Result<Vec<_>>>()?;
        if !self.adjoint.stores.is_empty() {
            self.reverse_kernel(&mut seeds, &mut tape_adjoints)?;
        }
        self.outputs
            .iter()
            .zip(seeds)
            .for_each(|(output, seed)| output.pass_to_earlier_state(seed, &mut tape_adjoints));
        Ok(())
    }

    fn reverse_checked(&self, tape_adjoints: OpaqueAdjoints<'_>, _: usize) -> Result<Option<NonFinite>> {
        self.reverse(OpaqueAdjoints { earlier: &mut *tape_adjoints.earlier, ..tape_adjoints })?;
        // A loop in place gives adjoints to its targets' earlier states too.
        let changed =
            self.adjoint.stores.iter().filter_map(|port| self.outputs.get(port.array as usize)?.before.as_ref());
        Ok(self
            .operands
            .iter()
            .chain(changed)
            .find_map(|operand| operand.first_non_finite(&tape_adjoints, self.value_words)))
    }
}
