//! Running one step, and checking that it leaves nothing in flight and gives what it gave before.

use ampi_tape::hook::shapes::{AnyField, Leaves, buffer_of};
use ampi_tape::{Real, Scalar, Shape, Value};

use super::fingerprint::Fingerprint;
use super::reversal::Reversal;
use super::simulation::{Parameters, Progress, Simulation, State};
use crate::drivers::shapes::{copied, same};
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

/// The values of the scalars of `shape`, and then the words of its fields.
fn numbers(shape: &impl Shape) -> Vec<f64> {
    let Leaves { scalars: mut numbers, fields } = Leaves::mapped(shape, Scalar::value);
    numbers.extend(fields.iter().flat_map(AnyField::words));
    numbers
}

/// `shape`, with each number a little larger. Its last scalars are `replicated`, and change alike on all ranks.
fn moved<S: Shape + 'static>(shape: &S, seed: u64, replicated: usize) -> S {
    let Leaves { scalars, fields } = Leaves::of(shape);
    let (own, replicated) = scalars.split_at(scalars.len() - replicated);
    let scalars = [perturbed(own, PERTURBATION, seed), perturbed(replicated, PERTURBATION, seed + 1)].concat();
    let move_field = |field: &AnyField| AnyField::constant(buffer_of(&perturbed(field.words(), PERTURBATION, seed)));
    same(Leaves { scalars, fields: fields.iter().map(move_field).collect() }.into_shape(shape))
}

impl<V: Value, L: Simulation<V> + Simulation<Real<V>>> Reversal<'_, L, V> {
    /// Runs `step`, which is the step `index`, taped or not.
    pub(super) fn checked_step<S: Shape>(
        &mut self,
        index: usize,
        is_taped: bool,
        step: impl FnOnce(&Self) -> Result<S>,
    ) -> Result<S> {
        self.fingerprints.resize(self.fingerprints.len().max(index + 1), Fingerprint::UNKNOWN);
        let (first, tolerance, traffic) = (self.fingerprints[index], self.options.replay_tolerance, traffic::balance());
        (self.calls, self.calls_left) = (self.calls + 1, self.calls_left.map(|left| left.saturating_sub(1)));
        let progress = Progress { step: index, is_reversing: is_taped, calls: self.calls, calls_left: self.calls_left };
        let (private, mut by_entry) = (self.private.clone(), 0.0);
        let state = private.sharing_panic(|| step(self).inspect(|_| self.options.show(progress))).and_then(|state| {
            if tolerance == f64::INFINITY {
                return Ok(state);
            }
            let now = Fingerprint::of(Leaves::mapped(&state, Scalar::value));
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
            self.accept_as_rounding(index, &numbers(&state), by_entry)?;
        }
        Ok(state)
    }

    /// Judges a replay that is right in the norm, but whose entries are off by `distance`, relatively.
    ///
    /// An entry in which large terms cancel holds mostly rounding, and changes with the order of a sum. Such an entry
    /// is very sensitive to the step's inputs too, and that tells it from one that reads something outside the state.
    fn accept_as_rounding(&mut self, index: usize, after: &[f64], distance: f64) -> Result<()> {
        // The step has used its state up. Keeping one for this rare case would make every step copy its fields.
        let start = self.snapshots.last_before(index + 1);
        let before = (start..index).try_fold(self.snapshots.get(start)?, |state, index| {
            self.private.agree_on(|| self.plain_step(index, state, &self.parameters))
        })?;
        self.calls += index - start + 2;
        let relative_changes = |state: State<L, V>, parameters: &Parameters<L, V>| {
            let result = self.private.try_on_all(|| self.plain_step(index, state, parameters))?;
            let change = |(x, y): (f64, &f64)| if x.is_finite() { ((x - y) / y).abs().max(0.0) } else { 0.0 };
            Ok::<_, Error>(result.map(|result| numbers(&result).into_iter().zip(after).map(change).collect::<Vec<_>>()))
        };
        let again = relative_changes(copied(&before), &self.parameters)?;
        let moved_state = moved(&before, 2 + self.world.rank() as u64, 0);
        let moved = relative_changes(moved_state, &moved(&self.parameters, 0, self.replicated))?;
        let tolerance = self.options.replay_tolerance;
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
        self.save_fingerprints()
    }
}
