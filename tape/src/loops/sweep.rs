//! The sweep over a loop's items. Regular tiles run straight on the arrays, and the rest block by block.

use rayon::prelude::*;

use super::blocks::{Block, Scatterer, Worker};
use super::native::Compiled;
use super::pass::{Direct, Pass};
use super::program::LANES;
use super::program::machine::Lanes;
use crate::engine::stack::hidden_from_stolen_jobs;
use crate::scalar::{Value, words};

/// A shorter loop is not worth generating code for.
const FEWEST_COMPILED: usize = 64;
/// One thread adds all results. So others help only if the program has this many instructions for each.
const WORTH_THREADS: usize = 10;
/// A parallel sweep gives each task this many blocks of items.
const TASK_SIZE: usize = 1 << 4;
/// After this many tasks it scatters their results, which bounds the memory that these take.
const TASKS_PER_BATCH: usize = 1 << 5;

/// [`sweep`] for one value type.
pub type SweepFn = fn(&Pass, bool, &[&[f64]], &mut [&mut [f64]]);

/// Runs the adjoint `pass`. The additions to each number have one order, however it runs, so the sums always round alike.
pub fn sweep<V: Value>(pass: &Pass, is_parallel: bool, from: &[&[f64]], to: &mut [&mut [f64]]) {
    let is_compiled = words::<V>() == 1 && pass.items >= FEWEST_COMPILED && Compiled::is_available();
    let uses_threads = is_parallel && rayon::current_num_threads() > 1;
    let is_light = pass.program.instructions.len() < WORTH_THREADS * pass.stores.len();
    let (mut direct, mut worker, mut scatterer) = (Direct::new(pass), None, Scatterer::new(pass));
    let mut results = vec![Lanes([V::zero(); LANES]); pass.stores.len()];
    let mut batch = Batch { pass, from, blocks: Vec::new(), results: Vec::new() };
    for tile in pass.tiles() {
        if is_compiled && tile.is_regular && (is_light || !uses_threads) {
            worker.iter().for_each(|worker| batch.finish(worker, &mut scatterer, to));
            if direct.run(tile, from, to) {
                continue;
            }
        }
        let worker = worker.get_or_insert_with(|| Worker::new(pass, is_compiled));
        for block in Block::all_of(tile) {
            if uses_threads {
                batch.blocks.push(block);
                if batch.blocks.len() == TASK_SIZE * TASKS_PER_BATCH {
                    batch.finish(worker, &mut scatterer, to);
                }
            } else {
                worker.compute(pass, &block, (from, to), &mut results);
                scatterer.add(&block, &results, to);
            }
        }
    }
    worker.iter().for_each(|worker| batch.finish(worker, &mut scatterer, to));
}

/// Blocks that wait to be computed by all threads.
struct Batch<'a, V> {
    pass: &'a Pass,
    from: &'a [&'a [f64]],
    blocks: Vec<Block>,
    results: Vec<Lanes<V>>,
}

impl<V: Value> Batch<'_, V> {
    fn finish(&mut self, worker: &Worker<V>, scatterer: &mut Scatterer<'_>, to: &mut [&mut [f64]]) {
        let (pass, arrays, stores) = (self.pass, (self.from, &*to), self.pass.stores.len());
        self.results.resize(self.results.len().max(self.blocks.len() * stores), Lanes([V::zero(); LANES]));
        let tasks = self.blocks.par_chunks(TASK_SIZE).zip(self.results.par_chunks_mut(TASK_SIZE * stores));
        let run_task = |(blocks, results): (&[Block], &mut [Lanes<V>])| {
            let mut worker = worker.clone();
            blocks
                .iter()
                .zip(results.chunks_mut(stores))
                .for_each(|(block, results)| worker.compute(pass, block, arrays, results));
        };
        hidden_from_stolen_jobs(|| tasks.for_each(run_task));
        self.blocks
            .drain(..)
            .zip(self.results.chunks(stores))
            .for_each(|(block, results)| scatterer.add(&block, results, to));
    }
}
