//! A case: a small MPI program as data, with its true gradient. `docs/case-format.md` describes the files.

mod step;
mod transfer;

use std::path::Path;
use std::{fs, io};

use serde::{Deserialize, Serialize};
pub(crate) use step::{Access, AccessKind, Boundary, Constructor, Control, Create, Epoch, How, Local, Step};
pub(crate) use transfer::{Buffers, Call, Carrier, Form, Mode, Op, Peer, Transfer};

/// One number for each position of each rank's memory.
pub(crate) type Table = Vec<Vec<f64>>;

/// The step of central differences along a [`Case::direction`].
pub(crate) const DIFFERENCE_STEP: f64 = 1e-6;

/// A program, its inputs, and what it must give.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Case {
    /// What a report calls it.
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) about: String,
    pub(crate) memory: Table,
    /// So many positions at the start of the memory are inputs that all ranks share.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) replicated: usize,
    pub(crate) steps: Vec<Vec<Step>>,
    pub(crate) seeds: Table,
    pub(crate) values: Table,
    pub(crate) gradient: Table,
    /// Finite differences agree with the gradient: the program has no pause, tie or kink.
    #[serde(default, skip_serializing_if = "is_default")]
    pub smooth: bool,
}

impl Case {
    /// Each line of a file as a case, or as the reason why it is none.
    pub fn read_all(path: &Path) -> io::Result<Vec<Result<Self, String>>> {
        let text = fs::read_to_string(path)?;
        let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines()).filter(|(_, line)| !line.trim().is_empty());
        let locate = |number: usize, cause| format!("{}, line {number}: {cause}", path.display());
        Ok(lines.map(|(number, line)| Self::parse(line).map_err(|cause| locate(number, cause))).collect())
    }

    fn parse(line: &str) -> Result<Self, String> {
        let case: Self = serde_json::from_str(line).map_err(|e| e.to_string().replace(" line 1 column", " column"))?;
        if case.ranks() == 0 || case.steps.len() != case.ranks() {
            return Err(format!("`memory` has {} ranks and `steps` has {}", case.ranks(), case.steps.len()));
        }
        for (key, table) in [("seeds", &case.seeds), ("values", &case.values), ("gradient", &case.gradient)] {
            if !table.iter().map(Vec::len).eq(case.memory.iter().map(Vec::len)) {
                return Err(format!("`{key}` has another shape than `memory`"));
            }
        }
        let shared = case.memory[0].get(..case.replicated);
        if shared.is_none() || case.memory.iter().any(|row| row.get(..case.replicated) != shared) {
            return Err(format!(
                "`replicated` is {}, but not all ranks start with the same so many numbers",
                case.replicated
            ));
        }
        for (rank, steps) in case.steps.iter().enumerate() {
            let positions = steps.iter().flat_map(|step| [step.reads(), step.writes()].concat());
            if let Some(position) = positions.max().filter(|&position| position >= case.memory[rank].len()) {
                return Err(format!("rank {rank} uses position {position}, past the end of its memory"));
            }
        }
        Ok(case)
    }

    /// The case as a line of a file.
    pub fn to_line(&self) -> String {
        serde_json::to_string(self).expect("a case has only string keys")
    }

    /// How many ranks it runs on.
    pub fn ranks(&self) -> usize {
        self.memory.len()
    }

    /// How many steps all ranks have together.
    pub fn step_count(&self) -> usize {
        self.steps.iter().map(Vec::len).sum()
    }

    /// How many numbers the steps with copies read and write, on all ranks together.
    pub(crate) fn copied_numbers(&self) -> usize {
        let numbers = |step: &Step| {
            step.copies().map_or(0, |copies| copies.get().saturating_mul(step.reads().len() + step.writes().len()))
        };
        self.steps.iter().flatten().map(numbers).fold(0, usize::saturating_add)
    }

    /// Makes every message travel as bytes. So does each collective without an op, unless the case pauses.
    pub fn send_as_bytes(&mut self) {
        let pauses = self.pauses();
        for step in self.steps.iter_mut().flatten() {
            if let Step::Transfer(transfer) = step {
                transfer.bytes |= transfer.call.is_message() || !(pauses || transfer.call.is_reduction());
            }
        }
    }

    pub(crate) fn pauses(&self) -> bool {
        self.steps.iter().flatten().any(|step| matches!(step, Step::Local(Local::Pause)))
    }

    /// An entry of one of several fixed directions, between 0.5 and 1.5 in size so that none is overlooked.
    pub(crate) fn direction(&self, number: usize, rank: usize, position: usize) -> f64 {
        let owner = if position < self.replicated { 0 } else { rank };
        let mut random = fastrand::Rng::with_seed((number as u64) << 48 | (owner as u64) << 32 | position as u64);
        (0.5 + random.f64()) * if random.bool() { 1.0 } else { -1.0 }
    }

    /// The memory at the start, moved by `distance` along the first [`direction`](Self::direction).
    pub(crate) fn moved(&self, distance: f64) -> Table {
        let row = |(rank, row): (usize, &Vec<f64>)| {
            row.iter().enumerate().map(|(position, x)| x + distance * self.direction(0, rank, position)).collect()
        };
        self.memory.iter().enumerate().map(row).collect()
    }

    /// The true derivative of the objective along a [`direction`](Self::direction).
    pub(crate) fn slope(&self, number: usize) -> f64 {
        let row = |(rank, row): (usize, &Vec<f64>)| {
            // Every rank lists the derivatives by the replicated inputs, which count once.
            let counted = row.iter().enumerate().skip(if rank == 0 { 0 } else { self.replicated });
            counted.map(|(position, g)| g * self.direction(number, rank, position)).sum::<f64>()
        };
        self.gradient.iter().enumerate().map(row).sum()
    }
}

/// The largest magnitude in a table, or 1 if that is more. Tolerances are relative to it.
pub(crate) fn scale(table: &Table) -> f64 {
    table.iter().flatten().fold(1.0, |largest, x| x.abs().max(largest))
}

/// Names the first number of `got` that is further than `tolerance` from the expected one.
pub(crate) fn compare(what: &str, got: &[f64], expected: &[f64], tolerance: f64) -> Result<(), String> {
    assert_eq!(got.len(), expected.len(), "{what}: the lengths differ");
    match got.iter().zip(expected).position(|(got, expected)| got.is_nan() || (got - expected).abs() > tolerance) {
        Some(position) => Err(format!("{what}[{position}] is {}, but should be {}", got[position], expected[position])),
        None => Ok(()),
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The name of a communicator.
#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub(crate) struct CommName(pub String);

impl Default for CommName {
    fn default() -> Self {
        Self("world".into())
    }
}
