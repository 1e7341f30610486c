//! Sweeps the workers' tapes on a pool of threads, and passes batches between tapes.
//!
//! A tape runs until it must wait, and is then parked in its mailbox. Whoever brings it a batch starts it again.

use std::mem::take;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, Thread};

use rustc_hash::FxHashMap;

use super::outbound::Batch;
use super::request::ListKey;
use super::tape_sweep::TapeSweep;
use super::{Peer, Step};
use crate::engine::recording::WorkerTape;
use crate::engine::reverse::Sweep;
use crate::engine::{Error, Result, cores, lock, sync};

/// For each list that comes in: its tape, and its index there. The recording's own tape is 0.
pub type Routes = FxHashMap<(Peer, ListKey), (usize, usize)>;

pub struct Worker {
    pub tape: WorkerTape,
    pub lists: TapeSweep,
    pub sweep: Sweep,
}

#[derive(Default)]
struct Mailbox {
    batches: Vec<(usize, Vec<f64>)>,
    parked: Option<Box<Worker>>,
}

pub struct Mailboxes {
    routes: Arc<Routes>,
    by_tape: Vec<Mutex<Mailbox>>,
    for_ranks: Mutex<Vec<(u32, Vec<f64>)>>,
    unfinished: AtomicUsize,
    failure: Mutex<Option<Error>>,
    is_cancelled: AtomicBool,
    /// The recording's own thread, which is woken whenever there is news for it.
    caller: Thread,
}

impl Mailboxes {
    /// Starts the `workers`.
    pub fn new(routes: Arc<Routes>, workers: Vec<Worker>) -> Arc<Self> {
        let mailboxes = Arc::new(Self {
            routes,
            by_tape: (0..=workers.len()).map(|_| Mutex::default()).collect(),
            for_ranks: Mutex::default(),
            unfinished: workers.len().into(),
            failure: Mutex::default(),
            is_cancelled: false.into(),
            caller: thread::current(),
        });
        workers.into_iter().zip(1..).for_each(|(worker, tape)| mailboxes.start(tape, Box::new(worker)));
        mailboxes
    }

    /// Passes on what `lists` has to send, and gives it what has come for its `tape`. False if nothing has.
    pub fn swap(self: &Arc<Self>, tape: usize, lists: &mut TapeSweep) -> bool {
        for Batch { peer, words } in lists.batches.drain(..) {
            match peer {
                Some(rank) => lock(&self.for_ranks).push((rank, words)),
                None => self.deliver(None, words),
            }
        }
        let batches = take(&mut lock(&self.by_tape[tape]).batches);
        let has_news = !batches.is_empty();
        batches.into_iter().for_each(|(list, batch)| lists.receive(list, batch));
        has_news
    }

    /// Takes a batch to its tape.
    pub fn deliver(self: &Arc<Self>, from: Peer, mut words: Vec<f64>) {
        let [key, _]: [ListKey; 2] = bytemuck::cast(words.pop().expect("a batch ends with its key"));
        let (tape, list) = self.routes[&(from, key)];
        let parked = {
            let mailbox = &mut *lock(&self.by_tape[tape]);
            mailbox.batches.push((list, words));
            mailbox.parked.take()
        };
        match parked {
            Some(worker) => self.start(tape, worker),
            None if tape == 0 && from.is_none() => self.caller.unpark(),
            None => {}
        }
    }

    pub fn take_for_ranks(&self) -> Vec<(u32, Vec<f64>)> {
        take(&mut lock(&self.for_ranks))
    }

    fn start(self: &Arc<Self>, tape: usize, worker: Box<Worker>) {
        let mailboxes = self.clone();
        sync::note_release(&*worker);
        cores::spawn(move || {
            sync::note_acquire(&*worker);
            mailboxes.run(tape, worker);
        });
    }

    fn run(self: &Arc<Self>, tape: usize, mut worker: Box<Worker>) {
        while !self.is_cancelled.load(Ordering::Relaxed) {
            let step = worker.advance().unwrap_or_else(|error| {
                lock(&self.failure).get_or_insert(error);
                self.is_cancelled.store(true, Ordering::Relaxed);
                Step::Paused
            });
            let has_news = self.swap(tape, &mut worker.lists);
            match step {
                Step::Done => {
                    self.unfinished.fetch_sub(1, Ordering::Release);
                    break;
                }
                Step::Waiting(_) if !has_news => {
                    let mailbox = &mut *lock(&self.by_tape[tape]);
                    if mailbox.batches.is_empty() {
                        mailbox.parked = Some(worker);
                        return;
                    }
                }
                Step::Waiting(_) | Step::Paused => {}
            }
        }
        lock(&self.by_tape[tape]).parked = Some(worker);
        self.caller.unpark();
    }

    /// Whether all workers are through. An error of any ends the sweep.
    pub fn have_finished(&self) -> Result<bool> {
        let have_finished = self.unfinished.load(Ordering::Acquire) == 0;
        lock(&self.failure).clone().map_or(Ok(have_finished), Err)
    }

    /// A rank that a parked worker waits for.
    pub fn awaited_rank(&self) -> Peer {
        self.by_tape.iter().find_map(|mailbox| lock(mailbox).parked.as_ref()?.lists.awaited())
    }

    /// Stops the workers, and gives their tapes back in order.
    pub fn stop(&self) -> Vec<WorkerTape> {
        self.is_cancelled.store(true, Ordering::Relaxed);
        let collect = |mailbox: &Mutex<Mailbox>| loop {
            if let Some(worker) = lock(mailbox).parked.take() {
                return worker.tape;
            }
            thread::park_timeout(std::time::Duration::from_millis(1));
        };
        self.by_tape[1..].iter().map(collect).collect()
    }
}

impl Worker {
    fn advance(&mut self) -> Result<Step> {
        match self.lists.advance(&mut *self.tape, &mut self.sweep)? {
            Step::Done => self.lists.finish(&mut *self.tape),
            other => Ok(other),
        }
    }
}
