//! The gradient of a time loop that does not fit on one tape.

use std::ffi::{c_char, c_int};
use std::panic::resume_unwind;

use ampi::checkpoint::{Checkpointed, Folder, Progress, Simulation};
use ampi::{Communicator, Real};

use super::callback::{Arguments, Callback, Mode, Span, constants, values};
use super::frame::{Ranks, any_records, lend};
use crate::arguments::text;
use crate::error::Result;

/// C's `ampi_detail_checkpoints`. A NaN or a null stands for the default.
#[derive(Clone, Copy)]
#[repr(C)]
struct Options {
    steps: usize,
    snapshots: usize,
    in_memory: usize,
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

fn unrecorded(callback: &Callback, step: usize, state: &[f64], parameters: &[f64]) -> Result<Vec<f64>> {
    let (state, local) = (&constants(state), &constants(parameters));
    Ok(values(&callback.call(Mode::Unrecorded, Arguments { step, state, local, replicated: &[] })?.local))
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
        unrecorded(&self.0, index, &state, parameters)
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
    is_on_duals: bool,
    initial: Span,
    parameters: Span,
    step: Callback,
    is_last: Callback,
    watcher: Callback,
    target: Option<&mut Span>,
) -> c_int {
    let mut driver = Checkpointed::new(Step(step), options.snapshots).in_memory(options.in_memory);
    if !options.replay_tolerance.is_nan() {
        driver = driver.replay_tolerance(options.replay_tolerance);
    }
    if watcher.is_given() {
        driver = driver.watch(move |progress| show(&watcher, progress));
    }
    let holds = |steps, state: &Vec<f64>| Ok(unrecorded(&is_last, steps, state, &[])? != [0.0]);
    // SAFETY: as the header says.
    unsafe {
        ranks.run_nested(if is_last.is_given() { "Checkpointed::run_until" } else { "Checkpointed::run" }, |world| {
            let (initial, parameters) = (initial.to_vec()?, parameters.to_vec()?);
            if let Some(folder) = options.folder()? {
                driver = driver.store(folder);
            }
            let (is_taped, steps) = (!is_on_duals && any_records(world)?, options.steps);
            let last = match (is_taped, is_last.is_given()) {
                (true, true) => driver.run_until::<Real>(world, holds, initial, &parameters)?,
                (true, false) => driver.run::<Real>(world, steps, initial, &parameters)?,
                (false, true) => {
                    constants(&driver.run_until::<f64>(world, holds, values(&initial), &values(&parameters))?)
                }
                (false, false) => {
                    constants(&driver.run::<f64>(world, steps, values(&initial), &values(&parameters))?)
                }
            };
            lend(last, target)
        })
    }
}
