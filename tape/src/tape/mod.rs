//! A recording, and everything that is done with it.

pub(crate) mod adjoints;
mod gradient;
mod import;
mod pause;
mod preaccumulate;
mod region;
mod statistics;
mod variables;

use std::marker::PhantomData;

pub use gradient::Gradient;

pub use import::import;
pub use pause::{Paused, is_paused, pause};
pub use preaccumulate::{Preaccumulation, preaccumulate};
pub use region::{Region, region};
pub use statistics::{RegionStatistics, Statistics, TiePlace};
pub(crate) use variables::Variables;

use crate::engine::any_field::buffer_of;
use crate::engine::recording::{Recording, ValueType};
use crate::engine::stack::{self, Stack};
use crate::engine::{Position, Result, TapeId, buffer, pool};
use crate::imports;

use crate::scalar::shape::{Leaves, count};
use crate::scalar::{Real, Shape, Value};

/// A recording of the operations on [`Real`]s that this thread carries out, until it is dropped.
///
/// A tape that is started while another is open nests in it: it takes over the recording, and the outer tape's
/// values are its inputs. The thread keeps a dropped tape's memory for the next one.
///
/// Operators cannot return errors, so they *poison* the recording: every later call that gives a `Result` fails.
///
/// ```
/// use ampi_tape::Tape;
///
/// let tape = Tape::new();
/// let x = tape.input(&[3.0, 4.0]);
/// let length = x[0].hypot(x[1]);
/// assert_eq!(tape.gradient(length)?.of(&x)?, [0.6, 0.8]);
/// # Ok::<(), ampi_tape::Error>(())
/// ```
///
/// A tape stays on its thread:
///
/// ```compile_fail,E0277
/// let tape = ampi_tape::Tape::<f64>::new();
/// std::thread::spawn(move || drop(tape));
/// ```
#[derive(Debug)]
pub struct Tape<V: Value = f64> {
    pub(crate) name: TapeId,
    start: Position,
    this_thread: PhantomData<*const V>,
}

impl<V: Value> Tape<V> {
    /// Starts a recording on this thread.
    #[must_use = "the recording ends when the tape is dropped"]
    #[allow(clippy::new_without_default, reason = "a default should not redirect the thread's operations")]
    pub fn new() -> Self {
        Self::open(false)
    }

    /// Starts a recording whose results the one around it takes over, and which stays on this thread.
    pub(crate) fn local() -> Self {
        Self::open(true)
    }

    fn open(is_local: bool) -> Self {
        stack::with(|stack| {
            let recording = stack.open(ValueType::of::<V>());
            recording.status.is_local = is_local;
            Self::named(recording.name)
        })
    }

    /// Takes charge of the open recording `name`.
    fn named(name: TapeId) -> Self {
        Self { name, start: Position::start_of(name), this_thread: PhantomData }
    }

    #[inline]
    pub(crate) fn with<R>(&self, action: impl FnOnce(&mut Recording) -> R) -> R {
        stack::with_open(self.name, action)
    }

    /// Makes variables to differentiate by, in the shape of `values`. A field is one variable, and shares its numbers.
    pub fn input<S: Shape<Scalar = V> + ?Sized>(&self, values: &S) -> S::With<Real<V>> {
        let count = count(values);
        let mut variables = Variables::new(self.with(|recording| recording.input(count)));
        let mut input_field = |field| self.with(|recording| recording.input_field(field));
        S::map_leaves(values, &mut |value| variables.next(value), &mut Some(&mut input_field))
    }

    /// The derivatives of `objective` with respect to the inputs: clears the adjoints, seeds it with 1 and sweeps.
    pub fn gradient(&self, objective: Real<V>) -> Result<Gradient<V>> {
        self.clear_adjoints();
        self.seed(&objective, &V::one())?;
        self.sweep()?;
        self.input_adjoints()
    }

    /// The present end of the tape.
    #[inline]
    pub fn position(&self) -> Position {
        self.with(|recording| recording.position())
    }

    /// Forgets what was recorded after `position`. The values that were computed there become constants.
    ///
    /// # Errors
    /// If the position is not on this tape. Poison is not reported, and stays.
    pub fn rewind(&self, position: Position) -> Result<()> {
        let dropped = self.with(|recording| recording.rewind(position));
        stack::with(Stack::mark_region);
        dropped.map(drop)
    }

    /// Sets how many adjoints each variable has, so that one sweep serves as many objectives. Clears the adjoints.
    ///
    /// A number outside 1 to 2²⁰ poisons the recording.
    pub fn set_directions(&self, directions: usize) {
        self.with(|recording| recording.set_directions(directions));
    }

    /// How many adjoints each variable has.
    pub fn directions(&self) -> usize {
        self.with(|recording| recording.directions)
    }

    /// Adds `seeds` to the adjoints of `values`. A constant's seed goes nowhere.
    ///
    /// # Errors
    /// If the two differ in their scalars or fields, or a value belongs to another tape. Nothing is seeded then.
    pub fn seed<S, W>(&self, values: &S, seeds: &W) -> Result<()>
    where
        S: Shape<Scalar = Real<V>> + ?Sized,
        W: Shape<Scalar = V> + ?Sized,
    {
        self.seed_direction(0, values, seeds)
    }

    /// As [`seed`](Self::seed), for one direction of a vector sweep.
    pub fn seed_direction<S, W>(&self, direction: usize, values: &S, seeds: &W) -> Result<()>
    where
        S: Shape<Scalar = Real<V>> + ?Sized,
        W: Shape<Scalar = V> + ?Sized,
    {
        let Leaves { scalars, fields } = Leaves::of(seeds);
        let seeds = Leaves { scalars, fields: fields.iter().map(|field| Some(buffer_of(field.words()))).collect() };
        adjoints::seed(self.name, direction, &Leaves::mapped(values, |x| x.id), seeds)
    }

    /// The adjoints of `values`, which may be inputs or intermediate values. Those of constants are zero.
    ///
    /// # Errors
    /// If a field among them was computed. The sweep keeps only an input field's adjoints.
    pub fn adjoint<S: Shape<Scalar = Real<V>> + ?Sized>(&self, values: &S) -> Result<S::With<V>> {
        self.adjoint_direction(0, values)
    }

    /// As [`adjoint`](Self::adjoint), for one direction of a vector sweep.
    pub fn adjoint_direction<S: Shape<Scalar = Real<V>> + ?Sized>(
        &self,
        direction: usize,
        values: &S,
    ) -> Result<S::With<V>> {
        let Leaves { scalars, fields } = Leaves::mapped(values, |x| x.id);
        let scalars = adjoints::read(self.name, direction, &scalars)?;
        Ok(Leaves { scalars, fields: adjoints::read_fields(self.name, direction, &fields)? }.into_shape(values))
    }

    /// A copy of the adjoints of the inputs, and of the enclosing recordings' values, in all directions.
    pub fn input_adjoints(&self) -> Result<Gradient<V>> {
        self.check().map(|()| stack::with_level(self.name, Gradient::snapshot))
    }

    /// Sets all adjoints to zero.
    pub fn clear_adjoints(&self) {
        self.with(Recording::clear_adjoints);
    }

    /// Sets the adjoints of the values that were made from `start` to `end` to zero, so that this range can be swept
    /// again while the others go on adding up.
    pub fn clear_adjoints_between(&self, start: Position, end: Position) -> Result<()> {
        self.with(|recording| recording.clear_adjoints_between(start, end))
    }

    /// Propagates the adjoints from the end of the tape to its start.
    ///
    /// Every adjoint stays afterwards, also those of intermediate values.
    ///
    /// # Errors
    /// If some entries were swept before and not [cleared](Self::clear_adjoints), as their adjoints would count twice.
    pub fn sweep(&self) -> Result<()> {
        self.sweep_between(self.start, self.position())
    }

    /// Propagates the adjoints through the entries that were recorded from `start` to `end`.
    #[inline]
    pub fn sweep_between(&self, start: Position, end: Position) -> Result<()> {
        imports::sweep_between(self.name, start, end)
    }

    /// Reports what has poisoned the recording, if anything has.
    pub fn check(&self) -> Result<()> {
        self.with(|recording| recording.check_poison())
    }

    /// How large the recording is.
    pub fn statistics(&self) -> Statistics {
        self.with(|recording| Statistics::of(recording))
    }

    /// In strict mode it is an error to use a stale value, or to drop a derivative by `ToPrimitive` or `NumCast`.
    ///
    /// Tapes that nest in this one start in its mode.
    pub fn set_strict(&self, strict: bool) {
        self.with(|recording| recording.settings.strict = strict);
    }

    /// With this check on, a sweep fails at the first adjoint that becomes NaN or infinite, and names the
    /// [region](crate::region) and its item. Such sweeps are slow. Items are kept only if the check is on as they are
    /// recorded.
    ///
    /// Tapes that nest in this one start with its setting.
    pub fn set_finite_check(&self, check: bool) {
        self.with(|recording| recording.settings.checks_finite = check);
    }

    /// With this on, [`Statistics::tie_places`] says where each exact tie happens from now on. Each tie then costs a
    /// backtrace.
    ///
    /// Tapes that nest in this one start with its setting.
    pub fn set_locate_ties(&self, locate: bool) {
        self.with(|recording| recording.settings.locates_ties = locate);
    }

    /// Limits [`Statistics::bytes`]. A recording that would pass the limit stops, and is poisoned.
    ///
    /// Tapes that nest in this one start with what is left as their limit.
    pub fn set_memory_limit(&self, bytes: Option<usize>) {
        self.with(|recording| {
            recording.settings.memory_limit = bytes;
            recording.reserve(0, 0);
        });
    }
}

impl<V: Value> Drop for Tape<V> {
    fn drop(&mut self) {
        drop(stack::try_with(|stack| stack.level(self.name).map(|level| stack.close(level))));
    }
}

/// Frees the memory that is kept from this thread's finished recordings, and from parallel maps.
pub fn release_memory() {
    stack::with(Stack::release_memory);
    buffer::release_spares();
    pool::release_memory();
}
