//! The adjoint of a converged iteration or residual.

use std::ffi::{c_char, c_int};

use ampi::fixed_point::FixedPoint;
use ampi::linear::Convergence;
use ampi::{Distributed, Dual, Real};

use super::callback::{Arguments, Callback, Mode, Parts, Span, constants, map_parts, values};
use super::equations::{Program, from_duals, to_duals};
use super::frame::{Ranks, any_records, deliver, lend};
use crate::arguments::{Loan, required};
use crate::error::{Result, ensure};

/// C's `ampi_detail_fixed_point`. A zero or a NaN stands for the default.
#[repr(C)]
struct Options {
    is_residual: bool,
    iterates_plainly: bool,
    restart: usize,
    max_iterations: usize,
    tolerance: f64,
    state_tolerance: f64,
    first_guess: Span,
    preconditioner: Callback,
    tangent_preconditioner: Callback,
    watcher: Callback,
}

/// C's `ampi_detail_adjoint`.
#[repr(C)]
struct Adjoint {
    by_local: *mut f64,
    by_replicated: *mut f64,
    iterate: *mut f64,
    iterations: usize,
    tape_bytes: usize,
    residual: f64,
    is_converged: bool,
    state_residual: f64,
    refusal: *const c_char,
}

/// # Safety
/// The first guess is valid.
unsafe fn configure(options: Options, program: &Program) -> Result<FixedPoint<'static>> {
    let mut driver = if options.is_residual { FixedPoint::of_residual() } else { FixedPoint::of_iteration() };
    if options.restart > 0 {
        driver = driver.gmres(options.restart);
    }
    if options.iterates_plainly {
        driver = driver.plain_iteration();
    }
    if options.max_iterations > 0 {
        driver = driver.max_iterations(options.max_iterations);
    }
    if !options.tolerance.is_nan() {
        driver = driver.tolerance(options.tolerance);
    }
    if !options.state_tolerance.is_nan() {
        driver = driver.state_tolerance(options.state_tolerance);
    }
    if options.first_guess.count > 0 {
        // SAFETY: passed on to the caller.
        driver = driver.first_guess(values(&unsafe { options.first_guess.to_vec() }?));
    }

    let keep_failure = || {
        let failure = program.failure.clone();
        move |error| _ = failure.borrow_mut().get_or_insert(error)
    };
    let in_place = |preconditioner: Callback| {
        let keep_failure = keep_failure();
        move |vector: &mut [f64]| {
            if let Err(error) = precondition(&preconditioner, vector) {
                keep_failure(error);
                // That ends the iteration on all ranks.
                vector.fill(f64::NAN);
            }
        }
    };
    if options.preconditioner.is_given() {
        driver = driver.preconditioner(in_place(options.preconditioner));
    }
    if options.tangent_preconditioner.is_given() {
        driver = driver.tangent_preconditioner(in_place(options.tangent_preconditioner));
    }
    if options.watcher.is_given() {
        let (watcher, keep_failure) = (options.watcher, keep_failure());
        driver = driver.watch(move |iterate, Convergence { iterations, residual, is_converged, .. }| {
            let (state, local) = (&constants(iterate), &constants(&[residual, is_converged.into()]));
            let arguments = Arguments { step: iterations, state, local, replicated: &[] };
            watcher.call(Mode::Unrecorded, arguments).map_or_else(&keep_failure, drop);
        });
    }
    Ok(driver)
}

fn precondition(preconditioner: &Callback, vector: &mut [f64]) -> Result<()> {
    let result = preconditioner.map(Mode::Unrecorded, vector)?;
    let (given, wanted) = (result.len(), vector.len());
    ensure!(given == wanted, InvalidArgument, "the preconditioner gives {given} entries for a state of {wanted}");
    vector.copy_from_slice(&result);
    Ok(())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ampi_detail_solve_fixed_point(
    ranks: Ranks,
    options: Options,
    state: Span,
    parameters: Parts,
    step: Callback,
    target: Option<&mut Adjoint>,
) -> c_int {
    let program = Program::new(step, false);
    let step = |state: &[Real], parameters: &Distributed<Real>| {
        let Distributed { local, replicated } = program.call(Mode::Recorded, Arguments::new(0, state, parameters))?;
        Ok((local, *required(replicated.first(), "the objective")?))
    };
    // SAFETY: as the header says.
    unsafe {
        ranks.run_nested("FixedPoint::solve", |world| {
            let (state, parameters) = (values(&state.to_vec()?), map_parts(&parameters.to_distributed()?, values));
            let adjoint = configure(options, &program)?.solve(world, &state, &parameters, step)?;
            ampi::hook::agree(world, program.failure.take().map_or(Ok(()), Err))?;

            let (target, convergence) = (required(target, "adjoint")?, adjoint.convergence());
            (target.iterations, target.residual) = (convergence.iterations, convergence.residual);
            (target.is_converged, target.tape_bytes) = (convergence.is_converged, adjoint.tape_bytes());
            target.state_residual = adjoint.state_residual().unwrap_or(-1.0);
            match adjoint.gradient() {
                Ok(gradient) => {
                    deliver(&gradient.local, target.by_local)?;
                    deliver(&gradient.replicated, target.by_replicated)?;
                }
                Err(refusal) => {
                    let mut loan = Loan::default();
                    target.refusal = loan.text(&ampi::hook::describe(&refusal, "FixedPoint::solve"));
                    loan.keep();
                }
            }
            deliver(adjoint.iterate(), target.iterate)
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ampi_detail_fixed_point_solution(
    ranks: Ranks,
    options: Options,
    is_on_duals: bool,
    state: Span,
    parameters: Span,
    step: Callback,
    target: Option<&mut Span>,
) -> c_int {
    let program = Program::new(step, is_on_duals);
    // SAFETY: as the header says.
    unsafe {
        ranks.run_nested("FixedPoint::solution", |world| {
            let (driver, failure) = (configure(options, &program)?, program.failure.clone());
            let (state, parameters) = (values(&state.to_vec()?), parameters.to_vec()?);
            let solution = match is_on_duals {
                true => {
                    driver.solution::<_, Dual>(world, program, &state, &to_duals(&parameters)).map(|u| from_duals(&u))
                }
                false if any_records(world)? => driver.solution::<_, Real>(world, program, &state, &parameters),
                false => driver.solution::<_, f64>(world, program, &state, &values(&parameters)).map(|u| constants(&u)),
            };
            ampi::hook::agree(world, failure.take().map_or(Ok(()), Err))?;
            lend(solution?, target)
        })
    }
}
