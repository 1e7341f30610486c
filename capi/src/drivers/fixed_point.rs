//! The adjoint of a converged iteration or residual.

use std::cell::RefCell;
use std::ffi::{c_char, c_int};
use std::rc::Rc;

use ampi::fixed_point::{FixedPoint, Step};
use ampi::{Communicator, Distributed, Dual, Real};

use super::callback::{Arguments, Callback, Mode, Parts, Span, map_parts, values};
use super::frame::{Ranks, deliver};
use crate::arguments::{Loan, required};
use crate::error::{Error, Result, ensure, error};

/// C's `ampi_detail_fixed_point`. A zero or a NaN stands for the default.
#[derive(Clone, Copy)]
#[repr(C)]
struct Options {
    is_residual: bool,
    iterates_plainly: bool,
    restart: usize,
    max_iterations: usize,
    tolerance: f64,
    state_tolerance: f64,
    first_guess: Span,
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
    refusal: *const c_char,
}

/// The program's step.
struct Program {
    step: Callback,
    /// The driver's preconditioner cannot fail. So an error is kept here, and the step's next call gives it.
    failure: Rc<RefCell<Option<Error>>>,
}

impl Program {
    fn call(&self, arguments: Arguments<'_>) -> Result<Distributed<Real>> {
        let results = self.step.call(Mode::Recorded, arguments);
        self.failure.take().map_or(results, Err)
    }

    /// # Safety
    /// The first guess is valid.
    unsafe fn configure(&self, options: Options, preconditioner: Callback) -> Result<FixedPoint<'static>> {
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
        if preconditioner.is_given() {
            let failure = self.failure.clone();
            driver = driver.preconditioner(move |vector| {
                if let Err(error) = precondition(&preconditioner, vector) {
                    failure.borrow_mut().get_or_insert(error);
                    // That ends the iteration on all ranks.
                    vector.fill(f64::NAN);
                }
            });
        }
        Ok(driver)
    }
}

fn precondition(preconditioner: &Callback, vector: &mut [f64]) -> Result<()> {
    let result = preconditioner.map(Mode::Unrecorded, vector)?;
    let (given, wanted) = (result.len(), vector.len());
    ensure!(given == wanted, InvalidArgument, "the preconditioner gives {given} entries for a state of {wanted}");
    vector.copy_from_slice(&result);
    Ok(())
}

impl Step<Real> for Program {
    fn evaluate(&self, _: &Communicator, state: &[Real], local: &[Real]) -> Result<Vec<Real>> {
        Ok(self.call(Arguments { state, local, ..Arguments::default() })?.local)
    }
}

impl Step<Dual> for Program {
    fn evaluate(&self, _: &Communicator, _: &[Dual], _: &[Dual]) -> Result<Vec<Dual>> {
        Err(error!(InvalidArgument, "a step on `Real` has no tangents"))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ampi_detail_solve_fixed_point(
    ranks: Ranks,
    options: Options,
    state: Span,
    parameters: Parts,
    step: Callback,
    preconditioner: Callback,
    target: Option<&mut Adjoint>,
) -> c_int {
    let program = Program { step, failure: Rc::default() };
    let step = |state: &[Real], parameters: &Distributed<Real>| {
        let Distributed { local, replicated } = program.call(Arguments::new(0, state, parameters))?;
        Ok((local, *required(replicated.first(), "the objective")?))
    };
    // SAFETY: as the header says.
    unsafe {
        ranks.run_nested("FixedPoint::solve", |world| {
            let (state, parameters) = (values(&state.to_vec()?), map_parts(&parameters.to_distributed()?, values));
            let adjoint = program.configure(options, preconditioner)?.solve(world, &state, &parameters, step)?;
            ampi::hook::agree(world, program.failure.take().map_or(Ok(()), Err))?;

            let (target, convergence) = (required(target, "adjoint")?, adjoint.convergence());
            (target.iterations, target.residual) = (convergence.iterations, convergence.residual);
            target.tape_bytes = adjoint.tape_bytes();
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
unsafe extern "C" fn ampi_detail_attach_fixed_point(
    ranks: Ranks,
    options: Options,
    state: Span,
    parameters: Span,
    step: Callback,
    preconditioner: Callback,
    attached: *mut Real,
) -> c_int {
    let program = Program { step, failure: Rc::default() };
    // SAFETY: as the header says.
    unsafe {
        ranks.run_nested("FixedPoint::attach", |world| {
            let driver = program.configure(options, preconditioner)?;
            deliver(&driver.attach(world, program, &values(&state.to_vec()?), &parameters.to_vec()?)?, attached)
        })
    }
}
