//! A recording that spans ranks, and its sweeps.

use std::fmt;
use std::rc::{Rc, Weak};

use ampi_tape::hook::shapes::{self, Leaves};
use ampi_tape::{Field, Gradient, Real, Shape, Statistics, Tape, Value, hook};

use crate::adjoint::{self, Objectives, Position, Record, Replicated};
use crate::communicator::Communicator;
use crate::error::{At, Error, Result, Site, error};
use crate::request::background::{self, Background};
use crate::support::hints::{Hints, Level};
use crate::support::spans::{self, Activity};

/// A recording of the arithmetic and the communication on [`Real`]s, on all ranks of a communicator.
///
/// It records until it is dropped. A recording that starts while another is open nests in it, and the outer one's
/// values are its inputs: each rank's own ones, even if they are replicated outside.
///
/// Whatever sweeps is collective: all ranks call it, and all get a result or all the same error. There are three ways
/// to say what is differentiated:
///
/// - [`gradient`](Self::gradient), for an objective that every rank has in full, as after an all-reduce;
/// - [`gradient_of_sum`](Self::gradient_of_sum), for an objective of which each rank has a share;
/// - [`seed`](Self::seed) and [`sweep`](Self::sweep), for the sum over all ranks of seed times value.
///
/// ```
/// # ampi::testing::on_ranks(3, |world| {
/// let recording = world.record()?;
/// let scale = recording.replicated_input(&2.0);
/// let x = recording.input(&(world.rank() as f64));
/// let gradient = recording.gradient_of_sum(scale * x)?;
/// assert_eq!(gradient.of(&(scale, x))?, (0.0 + 1.0 + 2.0, 2.0));
/// # Ok(()) });
/// ```
#[must_use = "the recording ends when it is dropped"]
pub struct Recording<V: Value = f64> {
    pub(crate) tape: Rc<Tape<V>>,
    pub(crate) record: Rc<Record>,
    pub(crate) communicator: Communicator,
}

impl Communicator {
    /// Starts a recording. All ranks of this intracommunicator call it, but none waits for another.
    ///
    /// Active values may then travel between these ranks, on any communicator.
    #[track_caller]
    pub fn record(&self) -> Result<Recording> {
        self.record_with()
    }

    /// As [`record`](Self::record), for `Real<V>`. With [`Dual`](crate::Dual) values, a sweep gives second derivatives.
    #[track_caller]
    pub fn record_with<V: Value>(&self) -> Result<Recording<V>> {
        let context = &self.context;
        context.raw.raw().and(context.refuse_intercommunicator()).at(Site::here("record"))?;
        let tape = Rc::new(Tape::new());
        let record = context.job.recorder.open(context.id, context.membership.clone(), tape.clone());
        record.change_settings(|_, inherited| *inherited = context.settings.get());
        Ok(Recording { tape, record, communicator: self.clone() })
    }
}

/// How the ranks' values make up an objective.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Objective {
    Replicated,
    Shared,
}

impl<V: Value> Recording<V> {
    /// Makes variables of this rank's own, in the shape of `values`. A field is one variable, and shares its numbers.
    pub fn input<S: Shape<Scalar = V> + ?Sized>(&self, values: &S) -> S::With<Real<V>> {
        self.tape.input(values)
    }

    /// Makes a field of this rank's own to differentiate by, as [`Tape::field_input`] does.
    pub fn field_input<const W: usize>(&self, rows: &[[V; W]]) -> Field<Real<V>, W> {
        self.tape.field_input(rows)
    }

    /// Makes variables that all ranks share. Their derivatives come back summed, on every rank.
    ///
    /// All ranks declare the same values in the same order, which the next sweep checks.
    pub fn replicated_input<S: Shape<Scalar = V> + ?Sized>(&self, values: &S) -> S::With<Real<V>> {
        self.input_of(&self.communicator, values)
    }

    /// As [`replicated_input`](Self::replicated_input), for variables that only the ranks of `sharers` share. It does not
    /// communicate.
    ///
    /// A model that is cut up within each group of ranks is shared by the ranks that have the same part:
    ///
    /// ```
    /// # ampi::testing::on_ranks(4, |world| {
    /// let (group, part) = (world.rank() / 2, world.rank() % 2);
    /// let sharers = world.split(part, group as i32)?.unwrap();
    /// let recording = world.record()?;
    /// let model = recording.shared_input(&sharers, &[3.0, 5.0][part])?;
    /// let gradient = recording.gradient_of_sum(model * model * (group + 1) as f64)?;
    /// assert_eq!(gradient.of(&model)?, (1.0 + 2.0) * [6.0, 10.0][part]);
    /// # Ok(()) });
    /// ```
    ///
    /// # Errors
    /// If `sharers` is an intercommunicator, or has ranks outside the recording.
    #[track_caller]
    pub fn shared_input<S: Shape<Scalar = V> + ?Sized>(
        &self,
        sharers: &Communicator,
        values: &S,
    ) -> Result<S::With<Real<V>>> {
        let site = Site::here("shared_input");
        sharers.context.refuse_intercommunicator().at(site)?;
        if !self.record.includes_all(&sharers.context.membership) {
            return Err(error!(InvalidArgument, "the input would be shared with ranks outside the recording").at(site));
        }
        Ok(self.input_of(sharers, values))
    }

    fn input_of<S: Shape<Scalar = V> + ?Sized>(&self, sharers: &Communicator, values: &S) -> S::With<Real<V>> {
        let Leaves { scalars: row, fields } = Leaves::of(values);
        let scalars = self.tape.input(&row);
        let first_slot = hook::slot_count(&self.tape).saturating_sub(row.len()) as u32;
        let inputs = Leaves {
            scalars,
            fields: fields.into_iter().map(|field| shapes::input_field(&self.tape, field)).collect(),
        };
        // A tape that is full or poisoned cannot be swept, so nothing more is kept for it.
        let is_empty = row.is_empty() && inputs.fields.iter().all(|field| field.words().is_empty());
        if !is_empty && self.tape.check().is_ok() {
            let (end, words, fields) = (self.tape.position(), bytemuck::cast_slice(&row), inputs.fields.clone());
            let (mut all, context) = (self.record.replicated.borrow_mut(), &sharers.context);
            let shared = all.entry(context.id).or_insert_with(|| Replicated::new(context.membership.clone()));
            shared.push(end, first_slot, row.len(), words, fields);
        }
        inputs.into_shape(values)
    }

    /// The gradient of an objective that is the same on all ranks, which is checked. It counts once.
    ///
    /// It clears the adjoints and sweeps the whole recording, so it can be called again for another objective.
    #[track_caller]
    pub fn gradient(&self, objective: Real<V>) -> Result<Gradient<V>> {
        self.differentiate(&[objective], Objective::Replicated).at(Site::here("gradient"))
    }

    /// The gradient of the sum of all ranks' shares.
    #[track_caller]
    pub fn gradient_of_sum(&self, share: Real<V>) -> Result<Gradient<V>> {
        self.differentiate(&[share], Objective::Shared).at(Site::here("gradient_of_sum"))
    }

    /// As [`gradient`](Self::gradient), for several objectives in one sweep. Each is a
    /// [direction](Gradient::of_direction) of the result, and of the recording from then on.
    #[track_caller]
    pub fn gradients(&self, objectives: &[Real<V>]) -> Result<Gradient<V>> {
        self.differentiate(objectives, Objective::Replicated).at(Site::here("gradients"))
    }

    /// As [`gradients`](Self::gradients), for objectives of which each rank has a share.
    #[track_caller]
    pub fn gradients_of_sums(&self, shares: &[Real<V>]) -> Result<Gradient<V>> {
        self.differentiate(shares, Objective::Shared).at(Site::here("gradients_of_sums"))
    }

    #[track_caller]
    fn differentiate(&self, objectives: &[Real<V>], kind: Objective) -> Result<Gradient<V>> {
        self.tape.set_directions(objectives.len().max(1));
        let seed = |direction: usize| self.add_seeds(direction, &objectives[direction], &V::one());
        let fault = objectives.is_empty().then(|| error!(InvalidArgument, "the list of objectives is empty"));
        match kind {
            Objective::Replicated => self.sweep_replicated(objectives, seed, fault)?,
            Objective::Shared => self.sweep_seeded(fault.or((0..objectives.len()).try_for_each(seed).err()))?,
        }
        self.input_adjoints()
    }

    /// Sweeps the whole recording. `fault` is what went wrong here while seeding.
    #[track_caller]
    pub(crate) fn sweep_seeded(&self, fault: Option<Error>) -> Result<()> {
        self.sweep_range([self.record.start, self.position()], Objectives::NONE, fault)
    }

    /// As [`sweep_seeded`](Self::sweep_seeded), for `values` that are the same on all ranks and must count once.
    ///
    /// `seed` is called with the index of each on one rank only: the lowest on which that value is a variable.
    #[track_caller]
    pub(crate) fn sweep_replicated(
        &self,
        values: &[Real<V>],
        seed: impl Fn(usize) -> Result<()>,
        fault: Option<Error>,
    ) -> Result<()> {
        // The real seeding comes after the agreement. A trial with zeros finds its errors now, so that all ranks get them.
        let fault = fault.or(self.add_seeds(0, values, &vec![V::zero(); values.len()]).err());
        let (values, are_active): (Vec<_>, Vec<_>) = values.iter().map(|it| (it.value(), it.is_active())).unzip();
        let objectives = Objectives { values: &values, are_active: &are_active, seed: &seed };
        self.sweep_range([self.record.start, self.position()], objectives, fault)
    }

    /// Makes each enclosing variable that another rank or thread has used an input of this recording. It is collective.
    pub(crate) fn settle_imports(&self) -> Result<()> {
        adjoint::settle_imports(&self.communicator.context.job.recorder, &self.record)
    }

    #[track_caller]
    fn sweep_range(&self, range: [Position; 2], objectives: Objectives<'_>, fault: Option<Error>) -> Result<()> {
        let recorder = &self.communicator.context.job.recorder;
        spans::during(Activity::Sweep, Site::here("sweep"), || {
            adjoint::sweep(recorder, &self.record, range, objectives, fault)
        })
    }

    /// Adds `seeds` to the adjoints of `values`, which may be any of this rank's. A constant's seed goes nowhere.
    #[track_caller]
    pub fn seed<S, W>(&self, values: &S, seeds: &W) -> Result<()>
    where
        S: Shape<Scalar = Real<V>> + ?Sized,
        W: Shape<Scalar = V> + ?Sized,
    {
        self.add_seeds(0, values, seeds).at(Site::here("seed"))
    }

    /// As [`seed`](Self::seed), for one direction of a vector sweep.
    #[track_caller]
    pub fn seed_direction<S, W>(&self, direction: usize, values: &S, seeds: &W) -> Result<()>
    where
        S: Shape<Scalar = Real<V>> + ?Sized,
        W: Shape<Scalar = V> + ?Sized,
    {
        self.add_seeds(direction, values, seeds).at(Site::here("seed_direction"))
    }

    fn add_seeds<S, W>(&self, direction: usize, values: &S, seeds: &W) -> Result<()>
    where
        S: Shape<Scalar = Real<V>> + ?Sized,
        W: Shape<Scalar = V> + ?Sized,
    {
        self.record.replicated_sums_to_shares();
        Ok(self.tape.seed_direction(direction, values, seeds)?)
    }

    /// Propagates the adjoints from the end of the recording to its start, on all ranks. They stay until cleared.
    #[track_caller]
    pub fn sweep(&self) -> Result<()> {
        self.sweep_seeded(None).at(Site::here("sweep"))
    }

    /// As [`sweep`](Self::sweep), through what each rank recorded from its `start` to its `end`.
    ///
    /// # Errors
    /// On all ranks, if the range holds one end of a message, a request or a collective without the other.
    #[track_caller]
    pub fn sweep_between(&self, start: Position, end: Position) -> Result<()> {
        self.sweep_range([start, end], Objectives::NONE, None).at(Site::here("sweep_between"))
    }

    /// The adjoints of `values`, which may be inputs or intermediate values. Those of constants are zero.
    #[track_caller]
    pub fn adjoint<S: Shape<Scalar = Real<V>> + ?Sized>(&self, values: &S) -> Result<S::With<V>> {
        self.tape.adjoint(values).at(Site::here("adjoint"))
    }

    /// As [`adjoint`](Self::adjoint), for one direction of a vector sweep.
    #[track_caller]
    pub fn adjoint_direction<S: Shape<Scalar = Real<V>> + ?Sized>(
        &self,
        direction: usize,
        values: &S,
    ) -> Result<S::With<V>> {
        self.tape.adjoint_direction(direction, values).at(Site::here("adjoint_direction"))
    }

    /// A copy of the adjoints of the inputs, and of the enclosing recordings' values, in all directions.
    #[track_caller]
    pub fn input_adjoints(&self) -> Result<Gradient<V>> {
        self.tape.input_adjoints().at(Site::here("input_adjoints"))
    }

    /// The adjoints of a field from [`field_input`](Self::field_input), as [`Tape::field_adjoint`] gives them.
    #[track_caller]
    pub fn field_adjoint<const W: usize>(&self, field: &Field<Real<V>, W>) -> Result<Vec<[V; W]>> {
        self.tape.field_adjoint(field).at(Site::here("field_adjoint"))
    }

    /// As [`field_adjoint`](Self::field_adjoint), for one direction of a vector sweep.
    #[track_caller]
    pub fn field_adjoint_direction<const W: usize>(
        &self,
        direction: usize,
        field: &Field<Real<V>, W>,
    ) -> Result<Vec<[V; W]>> {
        self.tape.field_adjoint_direction(direction, field).at(Site::here("field_adjoint_direction"))
    }

    /// Sets all adjoints of this rank to zero.
    pub fn clear_adjoints(&self) {
        self.tape.clear_adjoints();
    }

    /// Sets the adjoints of the values that were made from `start` to `end` to zero, so that this range can be swept
    /// again while the others go on adding up.
    #[track_caller]
    pub fn clear_adjoints_between(&self, start: Position, end: Position) -> Result<()> {
        self.tape.clear_adjoints_between(start.tape, end.tape).at(Site::here("clear_adjoints_between"))
    }

    /// Sets how many adjoints each variable has, and clears them. All ranks have the same number when they sweep.
    pub fn set_directions(&self, directions: usize) {
        self.tape.set_directions(directions);
    }

    /// How many adjoints each variable has.
    pub fn directions(&self) -> usize {
        self.tape.directions()
    }

    /// The present end of this rank's recording.
    pub fn position(&self) -> Position {
        self.record.position()
    }

    /// Forgets what this rank recorded after `position`. The values that were computed there become constants.
    ///
    /// # Errors
    /// If a request of `Real`s is open now, or was open there.
    #[track_caller]
    pub fn rewind(&self, position: Position) -> Result<()> {
        self.record.rewind(position).at(Site::here("rewind"))
    }

    /// Reports what has poisoned this rank's recording, if anything has.
    #[track_caller]
    pub fn check(&self) -> Result<()> {
        self.tape.check().at(Site::here("check"))
    }

    /// How large this rank's recording is, its messages' records included.
    pub fn statistics(&self) -> Statistics {
        self.tape.statistics()
    }

    /// Sets a hint on this rank, which wins over the communicator's. An unknown key or a bad value is left out.
    pub fn set_hint(&self, key: &str, value: &str) {
        self.record.change_settings(|own, _| _ = own.set(Level::Recording, key, value));
    }

    /// Sets these hints, as [`set_hint`](Self::set_hint) does.
    pub fn with_hints(self, hints: &[(&str, &str)]) -> Self {
        hints.iter().for_each(|(key, value)| self.set_hint(key, value));
        self
    }

    /// The hints in use.
    pub fn hints(&self) -> Hints {
        self.record.settings().hints(Level::Recording)
    }
}

impl<V: Value> Drop for Recording<V> {
    fn drop(&mut self) {
        let job = &self.communicator.context.job;
        // It fails only if ampi has stopped, and then no rank waits for this one.
        let _ = job.recorder.close(&self.record);
        if job.recorder.holds_notices() {
            background::register_once(Rc::downgrade(job) as Weak<dyn Background>);
        }
    }
}

impl<V: Value> fmt::Debug for Recording<V> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Recording({} on {} ranks)", self.record.id.number, self.record.membership.local.len())
    }
}
