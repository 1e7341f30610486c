//! Running the steps forward, and reversing them one by one, with all ranks in step.

use ampi_tape::hook::shapes::{self as hook, Adjoints, Held, Leaves};
use ampi_tape::{Real, Value};
use bytemuck::cast_slice;

use super::fingerprint::Fingerprint;
use super::schedule;
use super::simulation::{Parameters, Progress, Simulation, State};
use super::snapshots::{Snapshots, Storage};
use crate::communicator::Communicator;
use crate::drivers::shapes::{self, same};
use crate::drivers::stale::DriverRecording;
use crate::error::{Result, ensure};
use crate::op::{LogicalOr, Max, Sum};

pub(super) const REPLAY_TOLERANCE: f64 = 1e-9;

pub(super) struct Options<'a> {
    pub snapshots: usize,
    pub in_memory: usize,
    pub replay_tolerance: f64,
    pub watcher: Option<Box<dyn FnMut(Progress) + 'a>>,
}

impl Options<'_> {
    /// Checks that the options are valid, and the same on all ranks.
    pub fn compare(&self, private: &Communicator, steps: Option<usize>, has_store: bool) -> Result<()> {
        let own = [steps.unwrap_or(usize::MAX), self.snapshots, self.in_memory, has_store.into()];
        // The largest complement is the complement of the smallest value.
        let own = own.map(|option| [option, !option]);
        ensure!(private.all_reduce(own, Max)? == own, Mismatch, "the ranks differ in their steps or snapshots");
        ensure!(self.snapshots > 0, InvalidArgument, "the initial state needs one snapshot, but none is allowed");
        Ok(())
    }

    pub fn show(&mut self, progress: Progress) {
        self.watcher.iter_mut().for_each(|watcher| watcher(progress));
    }
}

/// Where a run stops.
pub(super) enum End<'a, S> {
    After(usize),
    When(&'a mut dyn FnMut(usize, &S) -> Result<bool>),
}

impl<S> End<'_, S> {
    pub fn steps(&self) -> Option<usize> {
        if let Self::After(steps) = self { Some(*steps) } else { None }
    }
}

/// Whether the `state` after so many `steps` is the last. It is collective.
pub(super) fn is_finished<S>(private: &Communicator, end: &mut End<'_, S>, steps: usize, state: &S) -> Result<bool> {
    let answer = match end {
        End::After(all) => return Ok(steps == *all),
        End::When(is_last) => private.sharing_panic(|| is_last(steps, state)),
    };
    let vote = i64::from(matches!(answer, Ok(true)));
    let (is_last, [votes, ..]) = private.agree_and_sum(answer, [vote, 0, 0])?;
    let ranks = private.size() as i64;
    ensure!(
        votes == 0 || votes == ranks,
        Mismatch,
        "after {steps} steps the condition holds on {votes} of {ranks} ranks; reduce it over the ranks"
    );
    Ok(is_last)
}

/// How far a sweep has come: the steps from `end` on are reversed.
pub(super) struct Cursor<V> {
    pub end: usize,
    /// What the sweep started from: the loop's own objective, or a hash of the seeds.
    pub label: Vec<u64>,
    pub of_state: Adjoints<V>,
    pub of_parameters: Adjoints<V>,
    pub of_held: Held<V>,
}

/// This rank's share of the objective of a loop that has its own, from the last state.
type Objective<'a, L, V> = dyn Fn(&State<L, Real<V>>, &Parameters<L, Real<V>>) -> Result<Real<V>> + 'a;

pub(super) struct Reversal<'a, L: Simulation<V>, V> {
    pub world: Communicator,
    pub private: Communicator,
    pub simulation: L,
    pub parameters: Parameters<L, V>,
    /// So many of the parameters' last scalars are replicated inputs of each step's recording.
    pub replicated: usize,
    /// Which fields of the parameters get adjoints.
    pub active_fields: Vec<bool>,
    pub options: Options<'a>,
    pub snapshots: Snapshots<'a, State<L, V>>,
    pub steps: usize,
    /// The fingerprint of the state after each step, as far as the steps have run.
    pub fingerprints: Vec<Fingerprint>,
    /// Whether replays are still compared entry by entry, and not only in the norm.
    pub compares_entries: bool,
    pub calls: usize,
    pub calls_left: Option<usize>,
}

impl<'a, V: Value, L: Simulation<V> + Simulation<Real<V>>> Reversal<'a, L, V> {
    pub fn new(
        world: &Communicator,
        simulation: L,
        initial: State<L, V>,
        parameters: Parameters<L, V>,
        options: Options<'a>,
        storage: Option<Storage<'a, State<L, V>>>,
    ) -> Result<Self> {
        let private = world.private()?;
        let mut snapshots = Snapshots::new(private.clone(), initial, options.in_memory, storage);
        Ok(Self {
            fingerprints: snapshots.stored(|storage| Fingerprint::load(&mut storage.archive))?.unwrap_or_default(),
            world: world.clone(),
            private,
            simulation,
            parameters,
            replicated: 0,
            active_fields: Vec::new(),
            options,
            snapshots,
            steps: 0,
            compares_entries: true,
            calls: 0,
            calls_left: None,
        })
    }

    /// The memory that the tape holds through this.
    pub fn bytes(&self) -> usize {
        self.snapshots.bytes() + shapes::bytes(&self.parameters) + size_of_val(&*self.fingerprints)
    }

    /// Runs the step `index` untaped, with no check.
    pub fn plain_step(&self, index: usize, state: State<L, V>, parameters: &Parameters<L, V>) -> Result<State<L, V>> {
        Simulation::<V>::step(&self.simulation, &self.world, index, state, parameters)
    }

    fn advance(&mut self, index: usize, state: State<L, V>) -> Result<State<L, V>> {
        self.checked_step(index, false, |this| this.plain_step(index, state, &this.parameters))
    }

    /// The last state. It takes the first snapshots on the way.
    pub fn run_forward(&mut self, mut end: End<'_, State<L, V>>) -> Result<State<L, V>> {
        self.snapshots.keep_common()?;
        if let Some(last) = self.saved_last_state()? {
            return Ok(last);
        }
        let last = match end.steps() {
            // What the program does with the last state is as one more step, which is recorded already.
            Some(steps) => {
                self.steps = steps;
                self.calls_left = Some(self.untaped_calls(steps + 1) + steps);
                self.recompute(steps + 1)?
            }
            None => self.run_until(&mut end)?,
        };
        self.save_last_state(&last).map(|()| last)
    }

    fn run_until(&mut self, end: &mut End<'_, State<L, V>>) -> Result<State<L, V>> {
        self.steps = self.snapshots.last_before(usize::MAX);
        let (first, mut state) = (self.steps, self.snapshots.get(self.steps)?);
        while !is_finished(&self.private, end, self.steps, &state)? {
            if self.steps > first {
                self.offer_snapshot(self.steps, &state)?;
            }
            state = self.advance(self.steps, state)?;
            self.steps += 1;
        }
        Ok(state)
    }

    /// Keeps the `state` before `step`, if there is room or it serves better than another snapshot.
    fn offer_snapshot(&mut self, step: usize, state: &State<L, V>) -> Result<()> {
        if self.snapshots.count() >= self.options.snapshots {
            let Some(worst) = schedule::replaced(&self.snapshots.steps(), step) else { return Ok(()) };
            self.snapshots.remove(worst..=worst)?;
        }
        self.snapshots.put(step, state)
    }

    /// The untaped calls that reverse the steps before `end`, from the present snapshots.
    fn untaped_calls(&self, end: usize) -> usize {
        schedule::untaped_from(&self.snapshots.steps(), end, self.options.snapshots)
    }

    /// The state before the step `end - 1`, from the last snapshot on. It takes new snapshots on the way.
    fn recompute(&mut self, end: usize) -> Result<State<L, V>> {
        let mut at = self.snapshots.last_before(end);
        let mut state = if at + 1 == end { self.snapshots.take(at)? } else { self.snapshots.get(at)? };
        while at + 1 < end {
            let stop = at + schedule::advance(end - at, self.options.snapshots.saturating_sub(self.snapshots.count()));
            state = (at..stop).try_fold(state, |state, index| self.advance(index, state))?;
            at = stop;
            if at + 1 < end {
                self.snapshots.put(at, &state)?;
            }
        }
        Ok(state)
    }

    /// A sweep that has yet to start from the adjoints of the last state.
    pub fn cursor_at_end(&self, of_state: Adjoints<V>) -> Cursor<V> {
        let Leaves { scalars, fields } = Leaves::mapped(&self.parameters, |_| V::zero());
        let of_parameters = Leaves { scalars, fields: fields.iter().map(|_| None).collect() };
        Cursor { end: self.steps, label: Vec::new(), of_state, of_parameters, of_held: Held::default() }
    }

    /// The adjoints of the initial state and then of the parameters, from those of the last state.
    pub fn pull_back(&mut self, seeds: Adjoints<V>) -> Result<(Adjoints<V>, Held<V>)> {
        let is_seeded = cast_slice::<V, f64>(&seeds.scalars).iter().any(|&seed| seed != 0.0);
        let cursor = if self.private.all_reduce(is_seeded || seeds.fields.iter().any(Option::is_some), LogicalOr)? {
            let cursor = self.resumed(seeds)?;
            self.sweep(cursor, None)?
        } else {
            self.clear_store()?;
            let Leaves { scalars, fields } = Leaves::mapped(&self.snapshots.get(0)?, |_| V::zero());
            self.cursor_at_end(Leaves { scalars, fields: fields.iter().map(|_| None).collect() })
        };
        let Cursor { of_state: mut all, of_parameters, of_held, .. } = cursor;
        all.scalars.extend(of_parameters.scalars);
        all.fields.extend(of_parameters.fields);
        Ok((all, of_held))
    }

    /// Reverses the steps that are left. An `objective` is recorded with the last step, and seeds it.
    pub fn sweep(&mut self, mut cursor: Cursor<V>, objective: Option<&Objective<'_, L, V>>) -> Result<Cursor<V>> {
        self.remove_outdated(cursor.end)?;
        self.calls_left = Some(self.untaped_calls(cursor.end) + cursor.end);
        if self.steps == 0 && objective.is_some() {
            let initial = self.snapshots.get(0)?;
            self.reverse(&mut cursor, None, initial, objective)?;
        }
        while cursor.end > 0 {
            let (index, state) = (cursor.end - 1, self.recompute(cursor.end)?);
            self.reverse(&mut cursor, Some(index), state, objective)?;
            cursor.end = index;
            self.save_cursor(&cursor, objective.is_some())?;
        }
        self.clear_store().map(|()| cursor)
    }

    /// Records and sweeps the step `index`, with the `objective` if it is the last.
    fn reverse(
        &mut self,
        cursor: &mut Cursor<V>,
        index: Option<usize>,
        state: State<L, V>,
        objective: Option<&Objective<'_, L, V>>,
    ) -> Result<()> {
        let recording = DriverRecording::<V>::new(&self.world)?;
        let mut state: State<L, Real<V>> = same(recording.input(&{ state }));
        let (inputs, mut by) = (
            shapes::variables(&state),
            recording.parameter_inputs(&self.parameters, self.replicated, &self.active_fields),
        );
        let parameters: Parameters<L, Real<V>> = same(by.clone().into_shape(&self.parameters));
        if let Some(index) = index {
            let step =
                |this: &Self| Simulation::<Real<V>>::step(&this.simulation, &this.world, index, state, &parameters);
            state = self.checked_step(index, true, step)?;
        }
        let mut name = index.map_or("the objective".into(), |index| format!("step {index}"));
        let mut outputs = shapes::variables(&state);
        if let Some(objective) = objective.filter(|_| cursor.end == self.steps) {
            let share = self.private.agree_on(|| objective(&state, &parameters))?;
            cursor.label = cast_slice(&[self.private.all_reduce(share.primal(), Sum)?]).into();
            (outputs.scalars, cursor.of_state.scalars) = (vec![share], vec![V::one()]);
            name += if index.is_some() { " or the objective" } else { "" };
        }
        drop(state);
        recording.capture(&mut outputs.scalars);

        // The sums for the parameters' fields start as their adjoints, so that the sweep adds to them in place.
        let by_scalars = std::mem::take(&mut by.scalars);
        let sums = Leaves { scalars: Vec::new(), fields: std::mem::take(&mut cursor.of_parameters.fields) };
        let seeded = hook::seed(&recording.tape, 0, &outputs, std::mem::take(&mut cursor.of_state))
            .and_then(|()| hook::seed(&recording.tape, 0, &by, sums));
        recording
            .sweep_seeded(seeded.err().map(Into::into))
            .map_err(|error| error.prefixed(format_args!("in {name}: ")))?;
        recording.refuse_stale(name)?;

        cursor.of_state = recording.take_adjoints(&inputs)?;
        cursor.of_parameters.fields = hook::take_field_adjoints(&recording.tape, &by.fields)?;
        let shares = recording.adjoint_row(0, &by_scalars)?;
        cursor.of_parameters.scalars.iter_mut().zip(shares).for_each(|(sum, share)| *sum += share);
        if objective.is_none() {
            cursor.of_held.add_captures(&recording.tape)?;
        }
        Ok(())
    }
}
