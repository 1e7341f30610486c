//! A time loop on slices that brings its own objective.

use std::fmt;

use ampi_tape::hook::shapes::Leaves;
use ampi_tape::{Real, Scalar, Shape, Value};
use bytemuck::cast_slice;

use super::archive::Identity;

use super::reversal::{Cursor, Options, REPLAY_TOLERANCE, Reversal};
use super::simulation::Simulation;
use super::snapshots::{Codec, Storage};
use super::store::Store;
use crate::communicator::Communicator;
use crate::drivers::Distributed;
use crate::drivers::vectors::finite_or_zero;
use crate::error::{At, Result, Site, ensure};
use crate::op::Max;

/// A time loop, written once for every scalar `T`. Both functions may communicate, and run on all ranks in step.
pub trait TimeLoop<T> {
    /// This rank's state after the step `index`, from the one before it.
    ///
    /// All that changes from step to step must be in the state, and so must an objective that sums over time. The
    /// step must receive every message that it sends, and complete every request that it starts.
    fn step(&self, world: &Communicator, index: usize, state: &[T], parameters: &Distributed<T>) -> Result<Vec<T>>;

    /// This rank's share of the objective, from the last state.
    fn objective_share(&self, world: &Communicator, state: &[T], parameters: &Distributed<T>) -> Result<T>;
}

/// The result of [`Checkpoints::gradient_of_sum`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[must_use]
pub struct Outcome<V> {
    /// The sum of the ranks' shares.
    pub objective: V,
    /// The derivatives by this rank's initial state.
    pub by_state: Vec<V>,
    /// The derivatives by the parameters.
    pub by_parameters: Distributed<V>,
    /// How often this call ran the step, taped or not.
    pub step_calls: usize,
}

/// The gradient of a whole [`TimeLoop`] in one call. All ranks give the same options.
///
/// [`Checkpointed`](super::Checkpointed) takes any state, and makes the loop a part of a recording.
#[must_use]
pub struct Checkpoints<'a> {
    snapshots: usize,
    store: Option<&'a mut dyn Store>,
    replay_tolerance: f64,
}

impl<'a> Checkpoints<'a> {
    /// Keeps at most so many states, the initial one among them, and runs the fewest steps that this allows.
    pub fn binomial(snapshots: usize) -> Self {
        Self { snapshots, store: None, replay_tolerance: REPLAY_TOLERANCE }
    }

    /// Keeps the state before every step, so that each runs once untaped and once taped.
    pub fn every_step() -> Self {
        Self::binomial(usize::MAX)
    }

    /// Keeps the snapshots in `store` and not in memory, and with them the adjoint after each reversed step.
    ///
    /// A run that finds its own blocks there goes on from them. It removes them when it has finished.
    pub fn store(self, store: &'a mut dyn Store) -> Self {
        Self { store: Some(store), ..self }
    }

    /// By how much each entry of a state that is computed again may differ from the first, relatively. The default is 10⁻⁹.
    pub fn replay_tolerance(self, tolerance: f64) -> Self {
        Self { replay_tolerance: tolerance, ..self }
    }

    /// The objective after so many `steps`, and its derivatives. It is collective.
    ///
    /// With [`Dual`](crate::Dual)s for `V`, the derivatives' tangents are a Hessian-vector product.
    ///
    /// # Errors
    /// On all ranks, if a step fails, replays differently, depends on a stale value or leaves something in flight, or
    /// if the store fails or holds a block that is damaged or of another run.
    #[track_caller]
    pub fn gradient_of_sum<V: Value, L: TimeLoop<V> + TimeLoop<Real<V>>>(
        self,
        world: &Communicator,
        time_loop: &L,
        steps: usize,
        initial: &[V],
        parameters: &Distributed<V>,
    ) -> Result<Outcome<V>> {
        self.reverse(world, time_loop, steps, initial, parameters).at(Site::here("Checkpoints::gradient_of_sum"))
    }

    fn reverse<V: Value, L: TimeLoop<V> + TimeLoop<Real<V>>>(
        self,
        world: &Communicator,
        time_loop: &L,
        steps: usize,
        initial: &[V],
        parameters: &Distributed<V>,
    ) -> Result<Outcome<V>> {
        let Self { snapshots, replay_tolerance, store } = self;
        let (private, parts) = (world.private()?, [initial, &parameters.local, &parameters.replicated]);
        let options = Options { snapshots, replay_tolerance, in_memory: 0, watcher: None };
        options.compare(&private, Some(steps), store.is_some())?;
        let storage = store.map(|store| {
            let [state, local, replicated] = parts.map(<[V]>::len);
            let sizes = [world.rank(), world.size(), steps, size_of::<V>(), state, local, replicated];
            let numbers = parts.into_iter().flat_map(cast_slice::<V, u64>).copied();
            let identity = Identity::new(&private, sizes.map(|size| size as u64).into_iter().chain(numbers))?;
            Storage::open(&private, Box::new(store), identity, Codec::flat())
        });
        let (simulation, all) = (OnSlices(time_loop), Parameters(parameters.clone()));
        let mut reversal = Reversal::new(world, simulation, initial.to_vec(), all, options, storage.transpose()?)?;
        (reversal.steps, reversal.replicated) = (steps, parameters.replicated.len());

        let label_words = size_of::<V>() / size_of::<u64>();
        let objective_of =
            |cursor: &Cursor<V>| cast_slice::<u64, V>(&cursor.label).first().copied().unwrap_or_default();
        let cursor = reversal.saved_cursor(label_words)?.unwrap_or_else(|| reversal.cursor_at_end(Leaves::default()));
        // A block of format 1 does not name the other ranks' inputs, but its objective depends on them.
        let objective = finite_or_zero(objective_of(&cursor).value());
        let [high, low] = private.all_reduce([objective, -objective], Max)?;
        ensure!(
            high + low <= 1e-12 * high.abs(),
            Storage,
            "a block `adjoint-{}` is foreign: the ranks' blocks hold different objectives",
            cursor.end
        );
        let share = |state: &Vec<Real<V>>, p: &Parameters<Real<V>>| time_loop.objective_share(world, state, &p.0);
        let cursor = reversal.sweep(cursor, Some(&share))?;
        let (local, replicated) = cursor.of_parameters.scalars.split_at(parameters.local.len());
        Ok(Outcome {
            objective: objective_of(&cursor),
            by_parameters: Distributed { local: local.into(), replicated: replicated.into() },
            by_state: cursor.of_state.scalars,
            step_calls: reversal.calls,
        })
    }
}

impl fmt::Debug for Checkpoints<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Checkpoints").field("snapshots", &self.snapshots).finish_non_exhaustive()
    }
}

struct OnSlices<'a, L>(&'a L);

impl<T: Scalar, L: TimeLoop<T>> Simulation<T> for OnSlices<'_, L> {
    type State = Vec<T>;
    type Parameters = Parameters<T>;

    fn step(&self, world: &Communicator, index: usize, state: Vec<T>, parameters: &Parameters<T>) -> Result<Vec<T>> {
        self.0.step(world, index, &state, &parameters.0)
    }
}

/// The local entries, and then the replicated ones.
struct Parameters<T>(Distributed<T>);

impl<S: Scalar> Shape for Parameters<S> {
    type Scalar = S;
    type With<T: Scalar> = Parameters<T>;

    fn map_scalars<T: Scalar>(this: &Self, f: &mut impl FnMut(S) -> T) -> Parameters<T> {
        Parameters(this.0.map(|&x| f(x)))
    }

    fn for_each_scalar(this: &Self, f: &mut impl FnMut(S)) {
        this.0.iter().copied().for_each(f);
    }
}
