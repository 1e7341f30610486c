//! Running one step, and checking that it leaves nothing in flight and gives what it gave before.

use ampi_tape::{Real, Scalar, Value, values};

use super::fingerprint::Fingerprint;
use super::reversal::{Problem, Reversal};
use super::time_loop::TimeLoop;
use crate::drivers::Distributed;
use crate::drivers::vectors::{local_norm, perturbed};
use crate::error::{Error, Result, ensure, error};
use crate::support::traffic;

/// The relative change of a step's inputs that shows how sensitive its results are.
const PERTURBATION: f64 = 1e-4;

fn replays_differently(index: usize, distance: f64, of_what: &str) -> Error {
    error!(
        Mismatch,
        "step {index} replays differently: its result is off by about {distance:.1e} of {of_what}. \
         Does it depend on something outside its state?"
    )
}

impl<V: Value, L: TimeLoop<V> + TimeLoop<Real<V>>> Reversal<'_, L, V> {
    /// Runs `step`, which is the step `index` from the state `before`, taped or not.
    pub(super) fn checked_step<T: Scalar>(
        &mut self,
        index: usize,
        before: &[V],
        step: impl FnOnce() -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        let (first, tolerance, traffic) = (self.fingerprints[index], self.problem.replay_tolerance, traffic::balance());
        self.outcome.step_calls += 1;
        let mut by_entry = 0.0;
        let state = self.private.sharing_panic(step).and_then(|state| {
            let now = Fingerprint::of(values(&state));
            if !first.is_known() {
                self.fingerprints[index] = if self.compares_entries { now } else { now.without_entries() };
            }
            by_entry = now.distance_by_entry(first);
            match now.distance_in_norm(first) {
                distance if distance > tolerance => Err(replays_differently(index, distance, "its norm")),
                _ => Ok(state),
            }
        });
        let after = traffic::balance();
        let shares = [after[0] - traffic[0], after[1] - traffic[1], (by_entry > tolerance).into()];
        let (state, [messages, requests, ranks_that_differ]) = self.private.agree_and_sum(state, shares)?;
        ensure!(
            [messages, requests] == [0, 0],
            InvalidState,
            "step {index} leaves something in flight: it sends {messages} more messages than it receives, \
             and starts {requests} more requests than it completes"
        );
        if ranks_that_differ > 0 {
            self.accept_as_rounding(index, before, &values(&state), by_entry)?;
        }
        Ok(state)
    }

    /// Judges a replay that is right in the norm, but whose entries are off by `distance`, relatively.
    ///
    /// An entry in which large terms cancel holds mostly rounding, and changes with the order of a sum. Such an entry
    /// is very sensitive to the step's inputs too, and that tells it from one that reads something outside the state.
    fn accept_as_rounding(&mut self, index: usize, before: &[V], after: &[f64], distance: f64) -> Result<()> {
        let Problem { world, time_loop, parameters, replay_tolerance: tolerance, is_resumable, .. } = self.problem;
        let moved_parameters = Distributed {
            local: perturbed(&parameters.local, PERTURBATION, 0),
            replicated: perturbed(&parameters.replicated, PERTURBATION, 1),
        };
        let moved_state = perturbed(before, PERTURBATION, 2 + world.rank() as u64);
        let mut relative_changes = |state: &[V], parameters: &Distributed<V>| {
            self.outcome.step_calls += 1;
            let result = self.private.try_on_all(|| time_loop.step(world, index, state, parameters))?;
            let change =
                |(x, y): (&V, &f64)| if x.value().is_finite() { ((x.value() - y) / y).abs().max(0.0) } else { 0.0 };
            Ok::<_, Error>(result.map(|result| result.iter().zip(after).map(change).collect::<Vec<_>>()))
        };
        let (again, moved) =
            (relative_changes(before, parameters)?, relative_changes(&moved_state, &moved_parameters)?);
        // If the step refuses the moved inputs, only the norm can judge.
        let is_rounding = again.zip(moved).is_none_or(|(again, moved)| {
            let allowed = |moved: f64| tolerance * (10.0 * moved / PERTURBATION).max(1.0);
            distance <= allowed(local_norm(&moved))
                && again.iter().zip(moved).all(|(&again, moved)| again <= allowed(moved))
        });
        self.private.agree(if is_rounding { Ok(()) } else { Err(replays_differently(index, distance, "an entry")) })?;

        // Later steps inherit the noise, and no perturbation of their inputs would explain it.
        self.compares_entries = false;
        self.fingerprints.iter_mut().for_each(|fingerprint| *fingerprint = fingerprint.without_entries());
        if is_resumable { self.save_fingerprints() } else { Ok(()) }
    }
}
