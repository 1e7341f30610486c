//! Time loops of any state, as one entry of a recording.

use std::cell::{Cell, RefCell};
use std::io;

use ampi::ErrorKind::{InvalidState, Mismatch, Storage};
use ampi::checkpoint::{Checkpointed, Folder, Memory, Progress, Simulation, Store};
use ampi::testing::{Job, on_ranks};
use ampi::{Arithmetic, Communicator, Dual, Field, Kernel, Real, Result, Scalar, Shape, Structure, Sum, constants};
use approx::assert_relative_eq;

use crate::{refused, ring};

/// An oscillator at each point: it adds to `before`, which so becomes the next value in place.
struct Swing;

impl Kernel for Swing {
    type Input<A: Arithmetic> = ([A; 1], [A; 1], [A; 1]);
    type Output<A: Arithmetic> = [A; 1];

    fn evaluate<A: Arithmetic>(&self, ([now], [speed], [push]): Self::Input<A>) -> [A; 1] {
        [(now * speed).sin() * 0.3 + push]
    }
}

struct Squares;

impl Kernel for Squares {
    type Input<A: Arithmetic> = [A; 1];
    type Output<A: Arithmetic> = [A; 1];

    fn evaluate<A: Arithmetic>(&self, [x]: [A; 1]) -> [A; 1] {
        [x * x]
    }
}

pub fn squares<T: Scalar>(field: &Field<T, 1>) -> Result<T> {
    let mut total = Field::zeros(1);
    Squares.for_each(field.read(..), total.increment(0))?;
    Ok(total.to_vec()[0][0])
}

pub fn column<T: Scalar>(values: impl IntoIterator<Item = T>) -> Field<T, 1> {
    Field::new(&values.into_iter().map(|value| [value]).collect::<Vec<_>>())
}

#[derive(Structure)]
struct State<T: Scalar> {
    before: Field<T, 1>,
    now: Field<T, 1>,
    /// Every third step adds one, with its step as plain data.
    probes: Vec<(u64, T)>,
    misfit: T,
}

#[derive(Default)]
struct Waves {
    calls: Cell<usize>,
    /// What each call adds to the one point that is otherwise tiny, relatively.
    drift: f64,
}

impl<T: Scalar> Simulation<T> for Waves {
    type State = State<T>;
    type Parameters = (Field<T, 1>, T);

    fn step(
        &self,
        world: &Communicator,
        index: usize,
        state: State<T>,
        (speed, gain): &(Field<T, 1>, T),
    ) -> Result<State<T>> {
        let calls = self.calls.replace(self.calls.get() + 1);
        let (State { before: mut next, now, mut probes, misfit }, (left, right)) = (state, ring(world));
        let mut push = misfit * *gain * 1e-3;
        world.send_receive_replace(&mut push, right, left)?;
        let (points, push) = (|| 1..now.len(), column([push]));
        Swing.for_each((now.read(points()), speed.read(points()), push.read(0)), next.increment(points()))?;
        Squares.for_each(Field::constant(&[[1e-8 * (1.0 + self.drift * calls as f64)]]).read(..), next.write(0..1))?;
        let mean = squares(&next)? / next.len() as f64;
        if index.is_multiple_of(3) {
            probes.push((index as u64, mean));
        }
        let echo: T = probes.iter().map(|&(step, probe)| probe / (step + 1) as f64).sum();
        Ok(State { before: now, now: next, probes, misfit: misfit + mean + echo * 0.1 })
    }
}

/// The initial wave, the speeds and the gain.
type Inputs<T> = (Field<T, 1>, Field<T, 1>, T);

fn inputs(world: &Communicator, points: usize) -> Inputs<f64> {
    let wave = column((0..points + world.rank()).map(|point| (point as f64 + 1.0).cos()));
    let speed = column((0..points + world.rank()).map(|point| 1.0 + 0.1 * (point % 5) as f64));
    (wave, speed, 0.7)
}

type Run<'a, T> = &'a mut dyn FnMut(State<T>, &(Field<T, 1>, T)) -> Result<State<T>>;

/// Two objectives, with a parametrisation before the loop and a misfit after it.
fn objectives<T: Scalar>((wave, speed, gain): &Inputs<T>, run: Run<'_, T>) -> Result<[T; 2]> {
    let mut squared = Field::zeros(speed.len());
    Squares.for_each(speed.read(..), squared.write(..))?;
    let initial = State { before: wave.clone(), now: wave.clone(), probes: Vec::new(), misfit: *gain };
    let last = run(initial, &(squared, gain.exp()))?;
    Ok([last.misfit * *gain + squares(&last.before)?, squares(&last.now)? + squares(speed)?])
}

fn plainly<T: Scalar>(
    world: &Communicator,
    steps: usize,
) -> impl FnMut(State<T>, &(Field<T, 1>, T)) -> Result<State<T>> {
    move |state, p| (0..steps).try_fold(state, |state, index| Waves::default().step(world, index, state, p))
}

fn numbers<T: Scalar>((wave, speed, gain): Inputs<T>) -> Vec<T> {
    [wave.to_vec().concat(), speed.to_vec().concat(), vec![gain]].concat()
}

/// The gradients of the first so many objectives, in a row.
#[track_caller]
fn gradients(world: &Communicator, points: usize, count: usize, run: Run<'_, Real>) -> Result<Vec<f64>> {
    let (recording, (wave, speed, gain)) = (world.record()?, inputs(world, points));
    let inputs = (recording.input(&wave), recording.input(&speed), recording.replicated_input(&gain));
    let gradient = recording.gradients_of_sums(&objectives(&inputs, run)?[..count])?;
    (0..count)
        .try_fold(Vec::new(), |row, direction| Ok([row, numbers(gradient.of_direction(direction, &inputs)?)].concat()))
}

#[track_caller]
fn assert_as_one_tape(world: &Communicator, steps: usize, found: &[f64]) -> Result<()> {
    assert_relative_eq!(*found, gradients(world, 5, 1, &mut plainly(world, steps))?, max_relative = 1e-11);
    Ok(())
}

#[test]
fn a_loop_on_fields_gives_the_gradients_of_one_tape() {
    Job::new([1, 3]).run(|world| {
        for (steps, snapshots, count) in [(0, 1, 1), (1, 1, 2), (11, 1, 1), (11, 3, 1), (11, 3, 2), (11, usize::MAX, 1)]
        {
            let run = &mut |state, p: &_| Checkpointed::new(Waves::default(), snapshots).run(world, steps, state, p);
            let expected = gradients(world, 5, count, &mut plainly(world, steps))?;
            assert_relative_eq!(gradients(world, 5, count, run)?[..], expected, max_relative = 1e-11);
        }
        Ok(())
    });
}

#[test]
fn a_loop_is_one_entry_and_can_be_swept_again() {
    on_ranks(3, |world| {
        let recording = world.record()?;
        let inputs = recording.input(&inputs(world, 600));
        let mut growth = [0; 2];
        let [first, second] = objectives(&inputs, &mut |state, p| {
            let before = recording.statistics();
            let last = Checkpointed::new(Waves::default(), 3).run(world, 7, state, p);
            growth =
                [recording.statistics().entries - before.entries, recording.statistics().variables - before.variables];
            last
        })?;
        // Two fields, three probes and the misfit.
        assert_eq!(growth, [1, 6]);
        let on_one_tape = objectives(&inputs, &mut plainly(world, 7))?;
        for (found, expected) in [first, second].into_iter().zip(on_one_tape) {
            let of = |objective| Ok::<_, ampi::Error>(numbers(recording.gradient_of_sum(objective)?.of(&inputs)?));
            assert_eq!(found.value(), expected.value());
            assert_relative_eq!(of(found)?[..], of(expected)?, max_relative = 1e-10);
        }
        Ok(())
    });
}

#[test]
fn the_same_call_gives_values_tangents_and_second_derivatives() {
    fn checkpointed<T: Scalar>(world: &Communicator, inputs: &Inputs<T>) -> Result<T> {
        Ok(objectives(inputs, &mut |state, p| Checkpointed::new(Waves::default(), 2).run(world, 6, state, p))?[0])
    }

    on_ranks(3, |world| {
        let plain = inputs(world, 5);
        assert_eq!(checkpointed(world, &plain)?, objectives(&plain, &mut plainly(world, 6))?[0]);
        let duals = Shape::map_scalars(&plain, &mut |x: f64| Dual::new(x, [x.sin()]));
        assert_eq!(checkpointed(world, &duals)?.tangent(), objectives(&duals, &mut plainly(world, 6))?[0].tangent());

        let recording = world.record_with::<Dual>()?;
        let inputs = recording.input(&duals);
        let [found, expected] =
            [checkpointed(world, &inputs)?, objectives(&inputs, &mut plainly(world, 6))?[0]].map(|it| {
                let gradient = numbers(recording.gradient_of_sum(it).unwrap().of(&inputs).unwrap());
                gradient.into_iter().map(Dual::tangent).collect::<Vec<_>>()
            });
        assert_relative_eq!(found[..], expected, max_relative = 1e-10);
        Ok(())
    });
}

#[test]
fn a_tiny_entry_of_a_field_that_replays_differently_is_found() {
    on_ranks(3, |world| {
        for points in [5, 1100] {
            let drift = if world.rank() == 1 { 1e-7 } else { 0.0 };
            let run =
                &mut |state, p: &_| Checkpointed::new(Waves { drift, ..Waves::default() }, 2).run(world, 5, state, p);
            refused(gradients(world, points, 1, run), Mismatch, &["replays differently"]);
        }
        Ok(())
    });
}

#[test]
fn progress_counts_down_the_calls_of_the_binomial_schedule() {
    on_ranks(3, |world| {
        let (waves, seen) = (Waves::default(), RefCell::new(Vec::<Progress>::new()));
        world.scope(|world| {
            let driver = || Checkpointed::new(&waves, 3).watch(|progress| seen.borrow_mut().push(progress));
            gradients(world, 5, 1, &mut |state, p| driver().run(world, 11, state, p))
        })?;
        // 12 steps with 3 snapshots take 21 untaped calls, and what follows the loop counts as the last of them.
        assert_eq!(waves.calls.get(), 21 + 11);
        let seen = seen.into_inner();
        assert!(seen.iter().map(|it| (it.calls, it.calls_left)).eq((1..=32).map(|calls| (calls, Some(32 - calls)))));
        assert!(seen.iter().filter(|it| it.is_reversing).map(|it| it.step).eq((0..11).rev()));
        Ok(())
    });
}

#[test]
fn a_sweep_after_the_scope_is_refused() {
    on_ranks(3, |world| {
        let recording = world.record()?;
        let [objective, _] = {
            let (inputs, waves) = (recording.input(&inputs(world, 5)), Waves::default());
            world.scope(|world| {
                objectives(&inputs, &mut |state, p| Checkpointed::new(&waves, 2).run(world, 3, state, p))
            })?
        };
        refused(recording.gradient_of_sum(objective), InvalidState, &["its scope has ended"]);
        Ok(())
    });
}

/// Its plain data can be no `Structure`, and its time step depends on the state.
#[derive(Shape)]
struct Decay<T> {
    law: fn(f64) -> f64,
    time: f64,
    amount: T,
}

#[derive(Default)]
struct Decaying(Cell<usize>);

impl<T: Scalar> Simulation<T> for Decaying {
    type State = Decay<T>;
    type Parameters = T;

    fn step(&self, _: &Communicator, _: usize, Decay { law, time, amount }: Decay<T>, rate: &T) -> Result<Decay<T>> {
        self.0.set(self.0.get() + 1);
        Ok(Decay { law, time: law(time), amount: amount * *rate })
    }
}

#[test]
fn a_loop_runs_until_its_condition_holds_in_nearly_the_fewest_steps() {
    on_ranks(3, |world| {
        // The binomial schedule's calls are from the formula in the manual.
        for (steps, snapshots, binomial) in [(0, 2, 0), (100, 5, 416), (229, 20, 665)] {
            let (recording, decaying) = (world.record()?, Decaying::default());
            let (amount, rate) = recording.input(&(2.0, 0.99));
            let gradient = world.scope(|world| {
                let (initial, end) = (Decay { law: |time| time + 0.5, time: 0.0, amount }, 0.5 * f64::from(steps));
                let last = Checkpointed::new(&decaying, snapshots).run_until(
                    world,
                    |_, it| Ok(it.time >= end),
                    initial,
                    &rate,
                )?;
                recording.gradient_of_sum(last.amount)
            })?;
            let expected = [0.99_f64.powi(steps), 2.0 * f64::from(steps) * 0.99_f64.powi(steps - 1)];
            assert_relative_eq!(gradient.of(&[amount, rate])?[..], expected, max_relative = 1e-12);
            assert!(decaying.0.get() * 4 <= binomial * 5, "{} calls", decaying.0.get());
        }
        let initial = Decay { law: |time| time, time: 0.0, amount: 1.0 };
        let split = Checkpointed::new(Decaying::default(), 2).run_until(
            world,
            |steps, _| Ok(steps > world.rank()),
            initial,
            &1.0,
        );
        refused(split.map(drop), Mismatch, &["after 1 steps the condition holds on 1 of 3 ranks"]);
        Ok(())
    });
}

/// It fails after so many changes, and notes the most snapshots that it has held.
struct Failing {
    blocks: Memory,
    changes_left: usize,
    most_snapshots: usize,
}

impl Failing {
    fn after(changes: usize) -> Self {
        Self { blocks: Memory::default(), changes_left: changes, most_snapshots: 0 }
    }

    fn change(&mut self) -> io::Result<&mut Memory> {
        let snapshots = self.blocks.names()?.iter().filter(|name| name.contains("snapshot")).count();
        self.most_snapshots = self.most_snapshots.max(snapshots);
        self.changes_left = self.changes_left.checked_sub(1).ok_or(io::ErrorKind::StorageFull)?;
        Ok(&mut self.blocks)
    }
}

impl Store for Failing {
    fn put(&mut self, name: &str, bytes: Vec<u8>) -> io::Result<()> {
        self.change()?.put(name, bytes)
    }

    fn get(&mut self, name: &str) -> io::Result<Vec<u8>> {
        self.blocks.get(name)
    }

    fn remove(&mut self, name: &str) -> io::Result<()> {
        self.change()?.remove(name)
    }

    fn names(&mut self) -> io::Result<Vec<String>> {
        self.blocks.names()
    }
}

/// The gradient of 10 steps with 4 snapshots, and the calls that it took.
#[track_caller]
fn stored(
    world: &Communicator,
    store: &mut dyn Store,
    in_memory: usize,
    is_open_ended: bool,
) -> Result<(Vec<f64>, usize)> {
    let (waves, mut store) = (Waves::default(), Some(store));
    let gradient = world.scope(|world| {
        gradients(world, 5, 1, &mut |state, p| {
            let driver = Checkpointed::new(&waves, 4).store(store.take().unwrap()).in_memory(in_memory);
            match is_open_ended {
                true => driver.run_until(world, |steps, _| Ok(steps == 10), state, p),
                false => driver.run(world, 10, state, p),
            }
        })
    });
    gradient.map(|gradient| (gradient, waves.calls.get()))
}

#[test]
fn a_run_resumes_from_wherever_one_rank_stopped() {
    on_ranks(3, |world| {
        for (in_memory, is_open_ended) in [(0, false), (1, false), (1, true)] {
            let mut whole = Failing::after(usize::MAX);
            let (expected, all_calls) = stored(world, &mut whole, in_memory, is_open_ended)?;
            assert_as_one_tape(world, 10, &expected)?;
            assert_eq!(whole.most_snapshots, 3 - in_memory);
            let (all_changes, mut calls) = (usize::MAX - whole.changes_left, Vec::new());
            for changes in (in_memory..all_changes).step_by(2) {
                let mut store = Failing::after(if world.rank() == changes % 3 { changes } else { usize::MAX });
                refused(stored(world, &mut store, in_memory, is_open_ended), Storage, &["cannot be"]);
                store.changes_left = usize::MAX;
                let (found, resumed_calls) = stored(world, &mut store, in_memory, is_open_ended)?;
                assert_eq!(found, expected);
                assert!(store.names()?.is_empty());
                calls.push(resumed_calls);
            }
            assert!(calls[1] < all_calls && calls[calls.len() * 2 / 3] < all_calls / 2, "{calls:?} of {all_calls}");
        }
        Ok(())
    });
}

#[test]
fn a_stored_sweep_goes_on_only_from_the_same_seeds_and_inputs() {
    let own = tempfile::tempdir().unwrap();
    Job::new([3]).env("FOLDER", own.path()).run(|world| {
        let mut store = Failing::after(15);
        refused(stored(world, &mut store, 0, false), Storage, &["cannot be"]);
        let mut folder = Folder::new(std::env::var("FOLDER")?);
        folder.names()?;
        for name in store.names()? {
            folder.put(&name, store.get(&name)?)?;
        }
        assert!(store.names()?.iter().any(|name| name.contains("adjoint")));
        let run = |state, p: &_| Checkpointed::new(Waves::default(), 4).store(folder.clone()).run(world, 10, state, p);
        let with_more_probes = |state| State { probes: vec![(0, Real::ZERO)], ..state };
        refused(gradients(world, 5, 1, &mut |state, p| run(with_more_probes(state), p)), Storage, &["foreign"]);

        let with_other_misfit = |last: State<Real>| State { misfit: last.misfit * 2.0, ..last };
        let found = gradients(world, 5, 1, &mut |state, p| run(state, p).map(with_other_misfit))?;
        let expected = gradients(world, 5, 1, &mut |state, p| plainly(world, 10)(state, p).map(with_other_misfit))?;
        assert_relative_eq!(found[..], expected, max_relative = 1e-11);
        Ok(())
    });
}

/// It holds its rate, as a closure of C++ would.
struct Holding(Real);

impl Simulation<f64> for Holding {
    type State = f64;
    type Parameters = [f64; 0];

    fn step(&self, world: &Communicator, _: usize, u: f64, _: &[f64; 0]) -> Result<f64> {
        world.all_reduce(u * self.0.value(), Sum)
    }
}

impl Simulation<Real> for Holding {
    type State = Real;
    type Parameters = [Real; 0];

    fn step(&self, world: &Communicator, _: usize, u: Real, _: &[Real; 0]) -> Result<Real> {
        world.all_reduce(u * self.0, Sum)
    }
}

#[test]
fn a_held_variable_gets_its_derivative_even_if_one_rank_pauses() {
    on_ranks(3, |world| {
        let recording = world.record()?;
        let rate = recording.replicated_input(&2.0);
        let pause = (world.rank() == 1).then(ampi::pause);
        let last = Checkpointed::new(Holding(rate), 2).run::<Real>(world, 4, constants(&1.0), &[])?;
        drop(pause);
        // Each rank has (3 rate)⁴, and that of the paused one is a constant.
        assert_eq!(recording.gradient_of_sum(last)?.of(&rate)?, 2.0 * 81.0 * 4.0 * 8.0);
        Ok(())
    });
}

#[test]
fn a_replicated_field_gets_its_summed_derivative_once() {
    on_ranks(3, |world| {
        let recording = world.record()?;
        let (scale, field) = recording.replicated_input(&(3.0, column([1.0, 2.0])));
        // Rank 0 does not use it.
        let share = if world.rank() > 0 { squares(&field)? * scale * world.rank() as f64 } else { Real::ZERO };
        let (middle, doubled) = (recording.position(), share * 2.0);
        let gradient = recording.gradients_of_sums(&[share, doubled])?;
        for (direction, factor) in [(0, 1.0), (1, 2.0)] {
            let (by_scale, by_field) = gradient.of_direction(direction, &(scale, &field))?;
            assert_eq!((by_scale, by_field.to_vec()), (15.0 * factor, vec![[18.0 * factor], [36.0 * factor]]));
        }
        recording.clear_adjoints_between(middle, recording.position())?;
        recording.sweep_between(middle, recording.position())?;
        assert_eq!(recording.adjoint(&field)?.to_vec(), [[18.0], [36.0]]);

        recording.replicated_input(&column([1.0, world.rank() as f64]));
        refused(recording.gradient_of_sum(share), Mismatch, &["replicated inputs differ"]);
        Ok(())
    });
}
