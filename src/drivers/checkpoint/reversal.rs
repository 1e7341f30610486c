//! Reversing the steps one by one, with all ranks in step.

use ampi_tape::{Real, Value};
use bytemuck::cast_slice;

use super::archive::{Archive, Kind, identify};
use super::{Outcome, Store, TimeLoop, schedule};
use crate::communicator::Communicator;
use crate::drivers::Distributed;
use crate::error::{Result, ensure};
use crate::op::{LogicalAnd, Max, Sum};
use crate::support::traffic;
use crate::wire::mix;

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

struct Reversal<'a, L, V> {
    problem: Problem<'a, L, V>,
    private: Communicator,
    archive: Archive<'a>,
    /// Of the state after each step. NaN is not known.
    fingerprints: Vec<[f64; 2]>,
    /// The steps from here on have been reversed into `outcome`.
    end: usize,
    outcome: Outcome<V>,
}

pub(super) fn run<'a, V: Value, L: TimeLoop<V> + TimeLoop<Real<V>>>(
    problem: Problem<'a, L, V>,
    store: &'a mut dyn Store,
) -> Result<Outcome<V>> {
    let Problem { world, steps, initial, parameters, snapshots, .. } = problem;
    let private = world.private()?;
    let options = private.all_reduce([steps, snapshots, !steps, !snapshots], Max)?;
    ensure!(
        options == [steps, snapshots, !steps, !snapshots],
        Mismatch,
        "the ranks differ in their steps or snapshots"
    );
    ensure!(snapshots > 0, InvalidArgument, "the initial state needs one snapshot, but none is allowed");

    let parts = [initial, &parameters.local, &parameters.replicated];
    let sizes = [world.rank(), world.size(), steps, size_of::<V>(), parts[0].len(), parts[1].len(), parts[2].len()];
    let identity = identify(sizes, parts.into_iter().flat_map(cast_slice).copied());
    let archive = private.agree(Archive::open(store, world.rank(), identity))?;
    let by_parameters = parameters.map(|_| V::zero());
    let outcome = Outcome { objective: V::zero(), by_state: Vec::new(), by_parameters, step_calls: 0 };
    let mut reversal =
        Reversal { problem, private, archive, fingerprints: vec![[f64::NAN; 2]; steps], end: steps, outcome };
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
    let removed =
        [Kind::Snapshot, Kind::Fingerprints, Kind::Adjoint].map(|kind| reversal.archive.remove(kind, |_| true));
    reversal.private.agree(removed.into_iter().collect::<Result<()>>())?;
    Ok(reversal.outcome)
}

/// A projection of the state on a fixed random direction, and its norm.
fn fingerprint(state: impl Iterator<Item = f64>) -> [f64; 2] {
    let weight = |index| (mix([index]) >> 11) as f64 / (1_u64 << 52) as f64 - 1.0;
    let [projection, squares] =
        state.zip(0..).fold([0.0; 2], |sums, (x, index)| [sums[0] + x * weight(index), sums[1] + x * x]);
    [projection, squares.sqrt()]
}

impl<V: Value, L: TimeLoop<V> + TimeLoop<Real<V>>> Reversal<'_, L, V> {
    /// Goes on from the newest adjoint and the snapshots that all ranks have. A kill may have left them one apart.
    fn resume(&mut self) -> Result<()> {
        let mut common =
            [Kind::Adjoint, Kind::Snapshot].map(|kind| (kind, self.archive.steps(kind).collect::<Vec<_>>()));
        for (kind, steps) in &mut common {
            let mut of_first = Some(std::mem::take(steps));
            self.private.broadcast_structure(&mut of_first, 0)?;
            let of_first = of_first.unwrap_or_default();
            let held: Vec<bool> = of_first.iter().map(|&step| self.archive.blocks.contains(&(*kind, step))).collect();
            let held = self.private.all_reduce(held, LogicalAnd)?;
            steps.extend(of_first.into_iter().zip(held).filter_map(|(step, held)| held.then_some(step)));
        }
        let [(_, adjoints), (_, snapshots)] = common;
        let mut restore = || {
            if let Some(&end) = adjoints.first() {
                let numbers = self.archive.get(Kind::Adjoint, end)?;
                let mut numbers = cast_slice::<f64, V>(&numbers).iter().copied();
                let mut next = || numbers.next().unwrap_or_default();
                (self.end, self.outcome.objective) = (end, next());
                self.outcome.by_parameters = self.problem.parameters.map(|_| next());
                self.outcome.by_state = numbers.collect();
            }
            if self.archive.blocks.contains(&(Kind::Fingerprints, 0)) {
                self.fingerprints = self.archive.get(Kind::Fingerprints, 0)?.as_chunks().0.to_vec();
            }
            let end = self.end;
            self.archive.remove(Kind::Adjoint, |step| step != end)?;
            self.archive.remove(Kind::Snapshot, |step| step >= end || snapshots.binary_search(&step).is_err())
        };
        let restored = restore();
        self.private.agree(restored)
    }

    /// The state before the last step that is left, from the last snapshot on. It takes new snapshots on the way.
    fn recompute(&mut self) -> Result<Vec<V>> {
        let Problem { world, time_loop, initial, parameters, snapshots, steps, .. } = self.problem;
        let mut at = self.archive.steps(Kind::Snapshot).next_back().unwrap_or(0);
        let restored = if at == 0 {
            Ok(initial.into())
        } else {
            self.archive.get(Kind::Snapshot, at).map(|it| cast_slice(&it).into())
        };
        let mut state: Vec<V> = self.private.agree(restored)?;
        while at + 1 < self.end {
            let spare = snapshots.min(steps).saturating_sub(1 + self.archive.steps(Kind::Snapshot).count());
            let stop = at + schedule::advance(self.end - at, spare);
            for index in at..stop {
                state = self.checked_step(index, || time_loop.step(world, index, &state, parameters))?;
            }
            at = stop;
            if at + 1 < self.end {
                let stored = self.archive.put(Kind::Snapshot, at, cast_slice(&state));
                self.private.agree(stored)?;
            }
        }
        Ok(state)
    }

    /// Runs a step, and has the ranks agree that it left nothing behind and gave what it gave before.
    fn checked_step<T: ampi_tape::Scalar>(
        &mut self,
        index: usize,
        step: impl FnOnce() -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        let before = traffic::balance();
        self.outcome.step_calls += 1;
        let state = step().and_then(|state| {
            let (now, first) = (fingerprint(state.iter().map(|x| x.value())), &mut self.fingerprints[index]);
            let difference = (now[0] - first[0]).abs().max((now[1] - first[1]).abs());
            ensure!(
                first[1].is_nan() || difference <= self.problem.replay_tolerance * first[1],
                Mismatch,
                "step {index} replays differently: its result is off by about {difference:.1e}, at a norm of {:.1e}. \
                 Does it depend on something outside its state?",
                first[1]
            );
            *first = if first[1].is_nan() { now } else { *first };
            Ok(state)
        });
        let after = traffic::balance();
        let (state, [messages, requests]) = self.private.agree_and_sum(state, [0, 1].map(|k| after[k] - before[k]))?;
        ensure!(
            [messages, requests] == [0, 0],
            InvalidState,
            "step {index} leaves something in flight: it sends {messages} more messages than it receives, \
             and starts {requests} more requests than it completes"
        );
        Ok(state)
    }

    /// Records and sweeps the step `index`, with the objective if it is the last.
    fn reverse(&mut self, index: Option<usize>, state: &[V]) -> Result<()> {
        let Problem { world, time_loop, parameters, steps, .. } = self.problem;
        let recording = world.record_with::<V>()?;
        let (inputs, parameters) = (recording.input(state), recording.distributed_input(parameters));
        let mut outputs = match index {
            Some(index) => self.checked_step(index, || time_loop.step(world, index, &inputs, &parameters))?,
            None => inputs.clone(),
        };
        if self.end == steps {
            let share = self.private.agree(time_loop.objective_share(world, &outputs, &parameters))?;
            self.outcome.objective = self.private.all_reduce(share.primal(), Sum)?;
            (outputs, self.outcome.by_state) = (vec![share], vec![V::one()]);
        }
        recording.sweep_weighted(
            &Distributed::local(outputs),
            &[Distributed::local(std::mem::take(&mut self.outcome.by_state))],
        )?;
        self.outcome.by_state = recording.adjoint_row(0, &inputs)?;
        let shares = recording.distributed_adjoint(0, &parameters)?;
        self.outcome.by_parameters = self.outcome.by_parameters.zip(&shares, |&sum, &share| sum + share);
        Ok(())
    }

    /// A block goes only once all ranks have what replaces it.
    fn save_progress(&mut self) -> Result<()> {
        let (end, Outcome { objective, by_state, by_parameters, .. }) = (self.end, &self.outcome);
        if self.problem.is_resumable {
            let numbers: Vec<V> =
                [objective].into_iter().chain(by_parameters.iter()).chain(by_state).copied().collect();
            let mut saved = self.archive.put(Kind::Adjoint, end, cast_slice(&numbers));
            if end + 1 == self.problem.steps {
                saved = saved.and_then(|()| self.archive.put(Kind::Fingerprints, 0, self.fingerprints.as_flattened()));
            }
            self.private.agree(saved)?;
        }
        let removed = self.archive.remove(Kind::Adjoint, |step| step > end);
        let removed = removed.and_then(|()| self.archive.remove(Kind::Snapshot, |step| step >= end));
        if self.problem.is_resumable { self.private.agree(removed) } else { removed }
    }
}
