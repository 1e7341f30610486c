//! A time loop as one entry of a recording.

use std::any::{Any, type_name};
use std::fmt;

use ampi_tape::hook::shapes::Leaves;
use ampi_tape::{Real, Scalar, Structure, Value, hook, values};

use super::archive::Identity;
use super::reversal::{End, Options, REPLAY_TOLERANCE, Reversal, is_finished};
use super::simulation::{Parameters, Progress, Simulation, State};
use super::snapshots::{Codec, Storage};
use super::store::Store;
use crate::communicator::Communicator;
use crate::context::Caller;
use crate::drivers::external::Computed;
use crate::drivers::scope::{Host, InScope};
use crate::drivers::shapes::{self, same, untaped};
use crate::error::{At, Result};
use crate::request::Private;

/// A [`Simulation`], with how many of its states are kept and where. All ranks give the same options.
///
/// On [`Real`]s, the run is one entry of the recording. Each sweep reverses it step by step. On other scalars it is the
/// plain loop, and keeps nothing. `V` is the scalar without its tape, and is inferred.
#[must_use]
pub struct Checkpointed<'a, L: Simulation<V>, V = f64> {
    simulation: L,
    options: Options<'a>,
    store: Option<StoreFor<'a, L, V>>,
}

/// A store, and how the simulation's types become blocks.
struct StoreFor<'a, L: Simulation<V>, V> {
    store: Box<dyn Store + 'a>,
    state: Codec<State<L, V>>,
    parameters: Codec<Parameters<L, V>>,
}

impl<'a, L: Simulation<V> + 'a, V: Value> Checkpointed<'a, L, V> {
    /// Keeps at most so many `snapshots`, the initial state among them, and runs the fewest steps that this allows.
    pub fn new(simulation: L, snapshots: usize) -> Self {
        let options = Options { snapshots, replay_tolerance: REPLAY_TOLERANCE, in_memory: 0, watcher: None };
        Self { simulation, options, store: None }
    }

    /// Keeps the snapshots in `store`, and with them the last state and how far the sweep has come.
    ///
    /// A run that finds its own blocks there goes on from them. They are removed when a sweep has passed the loop.
    pub fn store(self, store: impl Store + 'a) -> Self
    where
        L::State: Structure,
        L::Parameters: Structure,
    {
        let store = StoreFor { store: Box::new(store), state: Codec::structure(), parameters: Codec::structure() };
        Self { store: Some(store), ..self }
    }

    /// With a [`store`](Self::store), keeps so many of the snapshots in memory: the latest, which are used most.
    pub fn in_memory(mut self, snapshots: usize) -> Self {
        self.options.in_memory = snapshots;
        self
    }

    /// By how much each entry of a state that is computed again may differ from the first, relatively. The default is 10⁻⁹.
    ///
    /// Infinity turns the check off, and saves its pass over each new state.
    pub fn replay_tolerance(mut self, tolerance: f64) -> Self {
        self.options.replay_tolerance = tolerance;
        self
    }

    /// Calls `watcher` after each call of the step, also in the sweep.
    pub fn watch(mut self, watcher: impl FnMut(Progress) + 'a) -> Self {
        self.options.watcher = Some(Box::new(watcher));
        self
    }

    /// The state after so many `steps`. It is collective, as [`Communicator::call_external`] is.
    ///
    /// # Errors
    /// On all ranks, if a step fails or leaves something in flight, or if the store fails or holds a block that is damaged
    /// or of another run. The sweep fails for the same reasons, and if a step replays differently or depends on a stale value.
    #[track_caller]
    pub fn run<T: Scalar<Untaped = V>>(
        self,
        world: &impl InScope<'a>,
        steps: usize,
        initial: State<L, T>,
        parameters: &Parameters<L, T>,
    ) -> Result<State<L, T>>
    where
        L: Simulation<T> + Simulation<Real<V>>,
    {
        let host = world.host(Private);
        self.run_to::<T>(host, &host.world.caller("Checkpointed::run"), End::After(steps), initial, parameters)
    }

    /// As [`run`](Self::run), up to the first state for which `is_last` holds. That gets the number of steps so far, and
    /// the state on `f64`.
    ///
    /// The condition may communicate, and must be the same on all ranks. The number of steps has no derivative.
    #[track_caller]
    pub fn run_until<T: Scalar<Untaped = V>>(
        self,
        world: &impl InScope<'a>,
        mut is_last: impl FnMut(usize, &State<L, f64>) -> Result<bool>,
        initial: State<L, T>,
        parameters: &Parameters<L, T>,
    ) -> Result<State<L, T>>
    where
        L: Simulation<T> + Simulation<Real<V>> + Simulation<f64>,
    {
        let mut is_last = |steps, state: &State<L, V>| match (state as &dyn Any).downcast_ref() {
            Some(plain) => is_last(steps, plain),
            None => is_last(steps, &same(values(state))),
        };
        let (host, end) = (world.host(Private), End::When(&mut is_last));
        self.run_to::<T>(host, &host.world.caller("Checkpointed::run_until"), end, initial, parameters)
    }

    fn run_to<T: Scalar<Untaped = V>>(
        self,
        host: Host<'_, 'a>,
        caller: &Caller,
        end: End<'_, State<L, V>>,
        initial: State<L, T>,
        parameters: &Parameters<L, T>,
    ) -> Result<State<L, T>>
    where
        L: Simulation<T> + Simulation<Real<V>>,
    {
        // As a constant, this saves compiling the sweep for a scalar that has no tape.
        if const { size_of::<T>() > size_of::<V>() } && hook::innermost().is_some() {
            let (operands, are_active) = shapes::operands(shapes::variables(&initial), parameters);
            let mut last = None;
            let compute = || {
                let mut reversal =
                    self.into_reversal(host.world, end.steps(), untaped(&initial), untaped(parameters))?;
                reversal.active_fields = are_active;
                let results = Leaves::of(last.insert(reversal.run_forward(end)?));
                Ok(Computed {
                    results,
                    bytes: reversal.bytes(),
                    pullback: Box::new(move |seeds| reversal.pull_back(seeds)),
                })
            };
            let results = host.record_entry::<V>(caller, type_name::<L>(), &same(operands), compute)?;
            return Ok(same(results.into_shape(&last.expect("it has been computed"))));
        }
        let last = self.run_plainly(host.world, end, untaped(&{ initial }), &untaped(parameters)).at(caller.site)?;
        Ok(shapes::passive::<T, _>(&last))
    }

    fn run_plainly(
        mut self,
        world: &Communicator,
        mut end: End<'_, L::State>,
        mut state: L::State,
        parameters: &L::Parameters,
    ) -> Result<L::State> {
        let (private, steps, mut step) = (world.private()?, end.steps(), 0);
        self.options.compare(&private, steps, self.store.is_some())?;
        while !is_finished(&private, &mut end, step, &state)? {
            let calls = step + 1;
            let progress = Progress { step, is_reversing: false, calls, calls_left: steps.map(|steps| steps - calls) };
            state = private.agree_on(|| {
                self.simulation.step(world, step, state, parameters).inspect(|_| self.options.show(progress))
            })?;
            step += 1;
        }
        Ok(state)
    }

    fn into_reversal(
        self,
        world: &Communicator,
        steps: Option<usize>,
        initial: State<L, V>,
        parameters: Parameters<L, V>,
    ) -> Result<Reversal<'a, L, V>>
    where
        L: Simulation<Real<V>>,
    {
        let private = world.private()?;
        self.options.compare(&private, steps, self.store.is_some())?;
        let storage = self.store.map(|StoreFor { store, state: codec, parameters: of_parameters }| {
            let parts = private.agree_on(|| Ok([(codec.encode)(&initial)?, (of_parameters.encode)(&parameters)?]))?;
            let sizes = [world.rank(), world.size(), steps.unwrap_or(usize::MAX), size_of::<V>()];
            let identity = Identity::new(&private, sizes.map(|size| size as u64).into_iter().chain(parts.concat()))?;
            Storage::open(&private, store, identity, codec)
        });
        Reversal::new(world, self.simulation, initial, parameters, self.options, storage.transpose()?)
    }
}

impl<L: Simulation<V>, V> fmt::Debug for Checkpointed<'_, L, V> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Checkpointed").field("snapshots", &self.options.snapshots).finish_non_exhaustive()
    }
}
