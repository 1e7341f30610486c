//! The gradient of a time loop that does not fit on one tape.

use std::ffi::{c_char, c_int};
use std::panic::resume_unwind;

use ampi::checkpoint::{Checkpointed, Checkpoints, Folder, Progress, Simulation, TimeLoop};
use ampi::{Communicator, Distributed, Real};

use super::callback::{Arguments, Callback, Mode, Parts, Span, constants, map_parts, values};
use super::frame::{Ranks, deliver, lend};
use crate::arguments::{required, text};
use crate::error::Result;

/// C's `ampi_detail_checkpoints`. A NaN or a null stands for the default.
#[derive(Clone, Copy)]
#[repr(C)]
struct Options {
    steps: usize,
    snapshots: usize,
    replay_tolerance: f64,
    folder: *const c_char,
}

impl Options {
    /// # Safety
    /// The path is a text or null.
    unsafe fn folder(self) -> Result<Option<Folder>> {
        // SAFETY: passed on to the caller.
        unsafe { self.folder.as_ref().map(|path| text(path, "folder").map(Folder::new)).transpose() }
    }
}

/// C's `ampi_detail_outcome`.
#[repr(C)]
struct Outcome {
    by_state: *mut f64,
    by_local: *mut f64,
    by_replicated: *mut f64,
    objective: f64,
    step_calls: usize,
}

struct Program {
    step: Callback,
    objective_share: Callback,
}

fn only(results: Vec<Real>) -> Result<Real> {
    required(results.first().copied(), "the objective")
}

impl TimeLoop<Real> for Program {
    fn step(&self, _: &Communicator, index: usize, state: &[Real], p: &Distributed<Real>) -> Result<Vec<Real>> {
        Ok(self.step.call(Mode::Recorded, Arguments::new(index, state, p))?.local)
    }

    fn objective_share(&self, _: &Communicator, state: &[Real], p: &Distributed<Real>) -> Result<Real> {
        only(self.objective_share.call(Mode::Recorded, Arguments::new(0, state, p))?.local)
    }
}

fn unrecorded(callback: &Callback, index: usize, state: &[f64], p: &Distributed<f64>) -> Result<Vec<Real>> {
    Ok(callback.call(Mode::Unrecorded, Arguments::new(index, &constants(state), &map_parts(p, constants)))?.local)
}

impl TimeLoop<f64> for Program {
    fn step(&self, _: &Communicator, index: usize, state: &[f64], p: &Distributed<f64>) -> Result<Vec<f64>> {
        Ok(values(&unrecorded(&self.step, index, state, p)?))
    }

    fn objective_share(&self, _: &Communicator, state: &[f64], p: &Distributed<f64>) -> Result<f64> {
        Ok(only(unrecorded(&self.objective_share, 0, state, p)?)?.value())
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ampi_detail_reverse_time_loop(
    ranks: Ranks,
    options: Options,
    initial: Span,
    parameters: Parts,
    step: Callback,
    objective_share: Callback,
    target: Option<&mut Outcome>,
) -> c_int {
    let program = Program { step, objective_share };
    // SAFETY: as the header says.
    unsafe {
        ranks.run_nested("Checkpoints::gradient_of_sum", |world| {
            let (initial, parameters) = (values(&initial.to_vec()?), map_parts(&parameters.to_distributed()?, values));
            let mut folder = options.folder()?;
            let mut driver = Checkpoints::binomial(options.snapshots);
            if let Some(folder) = &mut folder {
                driver = driver.store(folder);
            }
            if !options.replay_tolerance.is_nan() {
                driver = driver.replay_tolerance(options.replay_tolerance);
            }
            let outcome = driver.gradient_of_sum(world, &program, options.steps, &initial, &parameters)?;

            let target = required(target, "outcome")?;
            (target.objective, target.step_calls) = (outcome.objective, outcome.step_calls);
            deliver(&outcome.by_state, target.by_state)?;
            deliver(&outcome.by_parameters.local, target.by_local)?;
            deliver(&outcome.by_parameters.replicated, target.by_replicated)
        })
    }
}

/// The program's step, as a part of a larger recording.
struct Step(Callback);

impl Simulation<Real> for Step {
    type State = Vec<Real>;
    type Parameters = Vec<Real>;

    fn step(&self, _: &Communicator, step: usize, state: Vec<Real>, local: &Vec<Real>) -> Result<Vec<Real>> {
        Ok(self.0.call(Mode::Recorded, Arguments { step, state: &state, local, replicated: &[] })?.local)
    }
}

impl Simulation<f64> for Step {
    type State = Vec<f64>;
    type Parameters = Vec<f64>;

    fn step(&self, _: &Communicator, index: usize, state: Vec<f64>, parameters: &Vec<f64>) -> Result<Vec<f64>> {
        Ok(values(&unrecorded(&self.0, index, &state, &Distributed::local(&**parameters))?))
    }
}

fn show(watcher: &Callback, Progress { step, is_reversing, calls, calls_left, .. }: Progress) {
    let numbers = [step as f64, is_reversing.into(), calls as f64, calls_left.map_or(-1.0, |left| left as f64)];
    if let Err(error) = watcher.map(Mode::Unrecorded, &numbers) {
        // A watcher has no result. The driver tells the other ranks of this, and it ends as the C function's error.
        resume_unwind(Box::new(error.reason().to_owned()));
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ampi_detail_run_checkpointed(
    ranks: Ranks,
    options: Options,
    in_memory: usize,
    initial: Span,
    parameters: Span,
    step: Callback,
    is_last: Callback,
    watcher: Callback,
    target: Option<&mut Span>,
) -> c_int {
    let mut driver = Checkpointed::new(Step(step), options.snapshots).in_memory(in_memory);
    if !options.replay_tolerance.is_nan() {
        driver = driver.replay_tolerance(options.replay_tolerance);
    }
    if watcher.is_given() {
        driver = driver.watch(move |progress| show(&watcher, progress));
    }
    let holds =
        |steps, state: &Vec<f64>| Ok(only(unrecorded(&is_last, steps, state, &Distributed::default())?)? != 0.0);
    // SAFETY: as the header says.
    unsafe {
        ranks.run_nested(if is_last.is_given() { "Checkpointed::run_until" } else { "Checkpointed::run" }, |world| {
            let (initial, parameters) = (initial.to_vec()?, parameters.to_vec()?);
            if let Some(folder) = options.folder()? {
                driver = driver.store(folder);
            }
            let last = match is_last.is_given() {
                true => driver.run_until::<Real>(world, holds, initial, &parameters)?,
                false => driver.run::<Real>(world, options.steps, initial, &parameters)?,
            };
            lend(last, target)
        })
    }
}
