//! The gradient of a time loop that does not fit on one tape.

use std::ffi::{c_char, c_int};

use ampi::checkpoint::{Checkpoints, Folder, TimeLoop};
use ampi::{Communicator, Distributed, Real};

use super::callback::{Arguments, Callback, Mode, Parts, Span, constants, map_parts, values};
use super::frame::{Ranks, deliver};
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
            let mut folder = options.folder.as_ref().map(|path| text(path, "folder").map(Folder::new)).transpose()?;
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
