//! Legal random programs.
//!
//! A program is written in one global order, in which a rank blocks only when all its partners have started or block
//! with it; so it cannot deadlock. Within that order the starts, waits and restarts of many operations interleave
//! freely. `timeline` keeps the order, and the other modules invent operations.

mod buffers;
mod collectives;
mod communicators;
mod messages;
mod sizes;
mod timeline;

use fastrand::Rng;
use timeline::{Exchange, Part};

use crate::case::{Boundary, Case, CommName, Local, Step, Table, scale};
use crate::group::Group;
use crate::reference::{self, Unfit};

const MEMORY: usize = 40;
/// Tolerances grow with the largest number, so a program with huge ones would hide errors in the others.
const LARGEST_NUMBER: f64 = 1e3;

/// The program of this seed, on 1 to 5 ranks, with the results of the reference interpreter.
///
/// The transfers that it enlarges send up to about `largest_bytes` from each rank.
///
/// # Panics
/// If the interpreter finds the program illegal, which is a fault of the generator.
pub fn generate(seed: u64, largest_bytes: usize) -> Case {
    let mut random = Rng::with_seed(seed);
    let ranks = [1, 2, 2, 3, 3, 3, 4, 4, 5, 5][random.usize(..10)];
    loop {
        let mut table = || -> Table {
            let mut number = |_| f64::from(random.i32(-15_000..=15_000)) / 1e4;
            (0..ranks).map(|_| (0..MEMORY).map(&mut number).collect()).collect()
        };
        let (mut memory, seeds) = (table(), table());
        let replicated = if random.usize(..3) == 0 { random.usize(1..MEMORY / 2) } else { 0 };
        let shared = memory[0][..replicated].to_vec();
        memory.iter_mut().for_each(|row| row[..replicated].copy_from_slice(&shared));
        let (name, steps) = (format!("seed {seed}"), Generator::new(random.fork(), ranks, largest_bytes).program());
        match reference::solve(Case { name, memory, replicated, steps, seeds, ..Case::default() }) {
            Ok(case) if scale(&case.values).max(scale(&case.gradient)) <= LARGEST_NUMBER => return case,
            Ok(_) | Err(Unfit::Unstable) => {}
            Err(Unfit::Illegal(cause)) => panic!("seed {seed} gives an illegal program: {cause}"),
        }
    }
}

#[derive(Clone)]
struct Comm {
    name: CommName,
    group: Group,
}

struct Generator {
    random: Rng,
    steps: Vec<Vec<Step>>,
    comms: Vec<Comm>,
    /// Operations that are planned or under way, oldest first. They hold their buffers.
    exchanges: Vec<Exchange>,
    paused: Vec<bool>,
    /// Whether some of this program's transfers are made large.
    has_large_transfers: bool,
    /// The most numbers that such a transfer sends from a rank.
    largest_size: usize,
    names_given: usize,
}

impl Generator {
    fn new(mut random: Rng, ranks: usize, largest_bytes: usize) -> Self {
        let comms = vec![Comm { name: CommName::default(), group: Group::flat((0..ranks).collect()) }];
        let (steps, paused) = (vec![Vec::new(); ranks], vec![false; ranks]);
        let (has_large_transfers, largest_size) = (random.usize(..3) == 0, largest_bytes / size_of::<f64>());
        Self { random, steps, comms, exchanges: Vec::new(), paused, has_large_transfers, largest_size, names_given: 0 }
    }

    fn program(mut self) -> Vec<Vec<Step>> {
        let (ranks, pauses, has_boundaries) = (self.steps.len(), self.one_in(4), self.one_in(3));
        for _ in 0..self.random.usize(30..120) {
            let rank = self.random.usize(..ranks);
            // The newest communicator is favoured, so that each gets used.
            let comm = self.comms[self.random.usize(..self.comms.len() * 3 / 2).min(self.comms.len() - 1)].clone();
            // An operation that finds no free buffers is left out.
            let _ = match self.random.usize(..104) {
                0..20 => (0..ranks).try_for_each(|rank| self.compute(rank)),
                20..34 => self.message(&comm),
                34..48 => self.collective(&comm),
                48..51 => self.message_pattern(&comm),
                51..53 => self.epoch(&comm),
                53..59 => self.change_communicators(&comm),
                59..77 => self.start_something(),
                77..88 => self.complete_something(rank),
                88..95 => self.restart_something(),
                95..98 if pauses => self.toggle_pause(rank),
                98..102 if has_boundaries => self.mark_or_rewind(),
                _ => self.delay(rank),
            };
        }
        for rank in 0..ranks {
            self.complete_all(rank);
            if self.paused[rank] {
                self.toggle_pause(rank);
            }
        }
        // One rank comes late to the sweep.
        let late = self.random.usize(..ranks);
        self.delay(late);
        self.steps
    }

    fn compute(&mut self, rank: usize) -> Option<()> {
        let mut room = self.room(rank);
        let (a, b) = (room.readable(1, false)?[0], room.readable(1, false)?[0]);
        let to = self.room(rank).writable(1, false)?[0];
        let local = match self.random.usize(..12) {
            0..3 => Local::Add { to, from: [a, b] },
            3..7 => Local::Mul { to, from: [a, b] },
            7..10 => Local::Sin { to, from: [a] },
            10 => Local::Copy { to, from: [a] },
            _ => Local::Const { to, value: self.pick(&[0.0, 0.5, -1.0]) },
        };
        self.steps[rank].push(Step::Local(local));
        Some(())
    }

    fn delay(&mut self, rank: usize) -> Option<()> {
        self.steps[rank].push(Step::Local(Local::Delay { microseconds: self.random.u64(..400) }));
        Some(())
    }

    fn toggle_pause(&mut self, rank: usize) -> Option<()> {
        self.complete_all(rank);
        self.paused[rank] ^= true;
        self.steps[rank].push(Step::Local(if self.paused[rank] { Local::Pause } else { Local::Resume }));
        Some(())
    }

    fn mark_or_rewind(&mut self) -> Option<()> {
        (0..self.steps.len()).for_each(|rank| self.complete_all(rank));
        let boundary = self.pick(&[Boundary::Mark, Boundary::Mark, Boundary::Rewind]);
        self.steps.iter_mut().for_each(|steps| steps.push(Step::Boundary(boundary)));
        Some(())
    }

    fn one_in(&mut self, chances: usize) -> bool {
        self.random.usize(..chances) == 0
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    /// The length of a message or a block, which is sometimes zero.
    fn count(&mut self) -> usize {
        self.pick(&[0, 1, 1, 1, 2, 2, 2, 3, 3])
    }

    fn new_name(&mut self, prefix: char) -> String {
        self.names_given += 1;
        format!("{prefix}{}", self.names_given)
    }
}
