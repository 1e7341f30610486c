//! Reversing the steps one by one, with all ranks in step.

use ampi_tape::{Real, Value};
use bytemuck::cast_slice;

use super::archive::{Archive, Identity, Kind};
use super::fingerprint::Fingerprint;
use super::schedule;
use super::store::Store;
use super::time_loop::{Outcome, TimeLoop};
use crate::communicator::Communicator;
use crate::drivers::Distributed;
use crate::drivers::stale::DriverRecording;
use crate::drivers::vectors::finite_or_zero;
use crate::error::{Result, ensure};
use crate::op::{LogicalAnd, Max, Sum};

pub(super) struct Problem<'a, L, V> {
    pub world: &'a Communicator,
    pub time_loop: &'a L,
    pub steps: usize,
    pub initial: &'a [V],
    pub parameters: &'a Distributed<V>,
    pub snapshots: usize,
    pub replay_tolerance: f64,
    pub is_resumable: bool,
}

pub(super) struct Reversal<'a, L, V> {
    pub problem: Problem<'a, L, V>,
    pub private: Communicator,
    archive: Archive<'a>,
    /// The fingerprint of the state after each step.
    pub fingerprints: Vec<Fingerprint>,
    /// Whether replays are still compared entry by entry, and not only in the norm.
    pub compares_entries: bool,
    /// The steps from here on have been reversed into `outcome`.
    end: usize,
    pub outcome: Outcome<V>,
}

pub(super) fn run<'a, V: Value, L: TimeLoop<V> + TimeLoop<Real<V>>>(
    problem: Problem<'a, L, V>,
    store: &'a mut dyn Store,
) -> Result<Outcome<V>> {
    let Problem { world, steps, initial, parameters, snapshots, .. } = problem;
    let private = world.private()?;
    // The largest complement is the complement of the smallest value.
    let options = private.all_reduce([steps, snapshots, !steps, !snapshots], Max)?;
    ensure!(
        options == [steps, snapshots, !steps, !snapshots],
        Mismatch,
        "the ranks differ in their steps or snapshots"
    );
    ensure!(snapshots > 0, InvalidArgument, "the initial state needs one snapshot, but none is allowed");

    let parts = [initial, &parameters.local, &parameters.replicated];
    let sizes = [world.rank(), world.size(), steps, size_of::<V>(), parts[0].len(), parts[1].len(), parts[2].len()];
    let identity = Identity::new(&private, sizes, parts.into_iter().flat_map(cast_slice).copied())?;
    let archive = private.agree_on(|| Archive::open(store, world.rank(), identity))?;
    let by_parameters = parameters.map(|_| V::zero());
    let outcome = Outcome { objective: V::zero(), by_state: Vec::new(), by_parameters, step_calls: 0 };
    let mut reversal = Reversal {
        problem,
        private,
        archive,
        fingerprints: vec![Fingerprint::UNKNOWN; steps],
        compares_entries: true,
        end: steps,
        outcome,
    };
    reversal.resume()?;
    if steps == 0 {
        reversal.reverse(None, initial)?;
    }
    while reversal.end > 0 {
        let state = reversal.recompute()?;
        reversal.reverse(Some(reversal.end - 1), &state)?;
        reversal.end -= 1;
        reversal.save_progress()?;
    }
    let kinds = [Kind::Snapshot, Kind::Fingerprints, Kind::Adjoint];
    reversal.private.agree_on(|| kinds.into_iter().try_for_each(|kind| reversal.archive.remove(kind, ..)))?;
    Ok(reversal.outcome)
}

impl<V: Value, L: TimeLoop<V> + TimeLoop<Real<V>>> Reversal<'_, L, V> {
    /// The steps for which all ranks have a block of this kind, in ascending order.
    fn common_steps(&self, kind: Kind) -> Result<Vec<usize>> {
        let own = self.archive.steps(kind);
        let mut of_first = Some(own.iter().copied().collect::<Vec<_>>());
        self.private.broadcast_structure(&mut of_first, 0)?;
        let of_first = of_first.unwrap_or_default();
        let held =
            self.private.all_reduce(of_first.iter().map(|step| own.contains(step)).collect::<Vec<_>>(), LogicalAnd)?;
        Ok(of_first.into_iter().zip(held).filter_map(|(step, held)| held.then_some(step)).collect())
    }

    /// Goes on from the newest adjoint and the snapshots that all ranks have. After a kill, some ranks may have more.
    fn resume(&mut self) -> Result<()> {
        let (adjoints, snapshots) = (self.common_steps(Kind::Adjoint)?, self.common_steps(Kind::Snapshot)?);
        let private = self.private.clone();
        private.agree_on(|| {
            if let Some(&end) = adjoints.first() {
                let block = self.archive.get(Kind::Adjoint, end)?;
                let mut numbers = cast_slice::<u64, V>(&block.words).iter().copied();
                let mut next = || numbers.next().unwrap_or_default();
                (self.end, self.outcome.objective) = (end, next());
                self.outcome.by_parameters = self.problem.parameters.map(|_| next());
                self.outcome.by_state = numbers.collect();
            }
            if self.archive.steps(Kind::Fingerprints).contains(&0) {
                let block = self.archive.get(Kind::Fingerprints, 0)?;
                self.fingerprints = Fingerprint::from_words(&block.words, block.format);
            }
            Ok(())
        })?;
        // A block of format 1 does not name the other ranks' inputs, but its objective depends on them.
        let objective = finite_or_zero(self.outcome.objective.value());
        let [high, low] = private.all_reduce([objective, -objective], Max)?;
        ensure!(
            high + low <= 1e-12 * high.abs(),
            Storage,
            "a block `adjoint-{}` is foreign: the ranks' blocks hold different objectives",
            self.end
        );
        private.agree_on(|| {
            self.archive.remove(Kind::Adjoint, ..self.end)?;
            let own = self.archive.steps(Kind::Snapshot).clone();
            for step in own.into_iter().filter(|step| snapshots.binary_search(step).is_err()) {
                self.archive.remove(Kind::Snapshot, step..=step)?;
            }
            remove_reversed(&mut self.archive, self.end)
        })
    }

    /// The state before the last step that is left, from the last snapshot on. It takes new snapshots on the way.
    fn recompute(&mut self) -> Result<Vec<V>> {
        let Problem { world, time_loop, initial, parameters, snapshots, steps, .. } = self.problem;
        let mut at = self.archive.steps(Kind::Snapshot).last().copied().unwrap_or(0);
        let mut state: Vec<V> = self.private.agree_on(|| match at {
            0 => Ok(initial.into()),
            _ => self.archive.get(Kind::Snapshot, at).map(|block| cast_slice(&block.words).into()),
        })?;
        while at + 1 < self.end {
            let spare = snapshots.min(steps).saturating_sub(1 + self.archive.steps(Kind::Snapshot).len());
            let stop = at + schedule::advance(self.end - at, spare);
            for index in at..stop {
                state = self.checked_step(index, &state, || time_loop.step(world, index, &state, parameters))?;
            }
            at = stop;
            if at + 1 < self.end {
                self.private.agree_on(|| self.archive.put(Kind::Snapshot, at, cast_slice(&state)))?;
            }
        }
        Ok(state)
    }

    /// Records and sweeps the step `index`, with the objective if it is the last.
    fn reverse(&mut self, index: Option<usize>, state: &[V]) -> Result<()> {
        let Problem { world, time_loop, parameters, steps, .. } = self.problem;
        let recording = DriverRecording::<V>::new(world)?;
        let (inputs, parameters) = (recording.input(state), recording.distributed_input(parameters));
        let mut outputs = match index {
            Some(index) => self.checked_step(index, state, || time_loop.step(world, index, &inputs, &parameters))?,
            None => inputs.clone(),
        };
        let mut name = index.map_or("the objective".into(), |index| format!("step {index}"));
        if self.end == steps {
            let share = self.private.agree_on(|| time_loop.objective_share(world, &outputs, &parameters))?;
            self.outcome.objective = self.private.all_reduce(share.primal(), Sum)?;
            (outputs, self.outcome.by_state) = (vec![share], vec![V::one()]);
            name += if index.is_some() { " or the objective" } else { "" };
        }
        recording.capture(&mut outputs);
        let seeds = Distributed::local(std::mem::take(&mut self.outcome.by_state));
        let swept = recording.sweep_weighted(&Distributed::local(outputs), &[seeds]);
        swept.map_err(|error| error.prefixed(format_args!("in {name}: ")))?;
        recording.refuse_stale(name)?;
        self.outcome.by_state = recording.adjoint_row(0, &inputs)?;
        let shares = recording.distributed_adjoint(0, &parameters)?;
        self.outcome.by_parameters = self.outcome.by_parameters.zip(&shares, |&sum, &share| sum + share);
        Ok(())
    }

    pub(super) fn save_fingerprints(&mut self) -> Result<()> {
        let words: Vec<u64> = self.fingerprints.iter().flat_map(|fingerprint| fingerprint.to_words()).collect();
        self.private.agree_on(|| self.archive.put(Kind::Fingerprints, 0, &words))
    }

    /// Removes the blocks that the last reversed step has outdated, but only once all ranks have saved its adjoint.
    fn save_progress(&mut self) -> Result<()> {
        if !self.problem.is_resumable {
            return remove_reversed(&mut self.archive, self.end);
        }
        let Outcome { objective, by_state, by_parameters, .. } = &self.outcome;
        let numbers: Vec<V> = [objective].into_iter().chain(by_parameters.iter()).chain(by_state).copied().collect();
        self.private.agree_on(|| self.archive.put(Kind::Adjoint, self.end, cast_slice(&numbers)))?;
        if self.end + 1 == self.problem.steps {
            self.save_fingerprints()?;
        }
        self.private.agree_on(|| remove_reversed(&mut self.archive, self.end))
    }
}

/// Removes the blocks that are no longer needed once the steps from `end` on are reversed.
fn remove_reversed(archive: &mut Archive<'_>, end: usize) -> Result<()> {
    archive.remove(Kind::Adjoint, end + 1..)?;
    archive.remove(Kind::Snapshot, end..)
}
