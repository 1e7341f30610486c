//! The gradient check.

use std::ffi::{c_char, c_int};

use ampi::check::{self, Check, Verdict};
use ampi::function::Function;
use ampi::{Communicator, Distributed, Dual, Real};

use super::callback::{Arguments, Callback, Mode, Parts, Span, constants, map_parts, values};
use super::frame::Ranks;
use crate::arguments::{Loan, required, text};
use crate::error::{Result, error, guard};

/// C's `ampi_detail_check`. A NaN stands for the default.
#[derive(Clone, Copy)]
#[repr(C)]
struct Options {
    tolerance: f64,
    seed: u64,
    allows_equal_local_inputs: bool,
}

/// C's `ampi_detail_report`.
#[repr(C)]
struct Report {
    verdict: c_int,
    adjoint: f64,
    difference: f64,
    error: f64,
    region: *const c_char,
    text: *const c_char,
}

struct Program(Callback);

impl Function<Real> for Program {
    fn evaluate(&self, _: &Communicator, inputs: &Distributed<Real>) -> Result<Distributed<Real>> {
        self.0.call(Mode::Recorded, Arguments::new(0, &[], inputs))
    }
}

impl Function<f64> for Program {
    fn evaluate(&self, _: &Communicator, inputs: &Distributed<f64>) -> Result<Distributed<f64>> {
        let outputs = self.0.call(Mode::Unrecorded, Arguments::new(0, &[], &map_parts(inputs, constants)))?;
        Ok(map_parts(&outputs, values))
    }
}

/// The check then goes on without the dot-product test.
impl Function<Dual> for Program {
    fn evaluate(&self, _: &Communicator, _: &Distributed<Dual>) -> Result<Distributed<Dual>> {
        Err(error!(InvalidArgument, "a function on `Real` has no tangents"))
    }
}

/// As in `ampi/check.hpp`. Without tangents, a wrong adjoint shows as a wrong derivative.
fn number_of(verdict: Verdict) -> c_int {
    match verdict {
        Verdict::Passed => 0,
        Verdict::Kink => 1,
        Verdict::OutputIsReplicated => 3,
        Verdict::OutputNotReplicated => 4,
        Verdict::InputIsReplicated => 5,
        _ => 2,
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ampi_detail_check_gradient(
    ranks: Ranks,
    options: Options,
    at: Parts,
    function: Callback,
    target: Option<&mut Report>,
) -> c_int {
    let mut driver = Check::new().seed(options.seed);
    if !options.tolerance.is_nan() {
        driver = driver.tolerance(options.tolerance);
    }
    if options.allows_equal_local_inputs {
        driver = driver.allow_equal_local_inputs();
    }
    let run = |world: &Communicator, at: Distributed<Real>| {
        let (report, mut loan) = (driver.run(world, &Program(function), &map_parts(&at, values))?, Loan::default());
        let check::Report { adjoint, difference, error, .. } = report;
        let (region, text) = (report.place.as_ref().map_or("", |place| &place.region), report.to_string());
        let (verdict, region, text) = (number_of(report.verdict), loan.text(region), loan.text(&text));
        *required(target, "report")? = Report { verdict, adjoint, difference, error, region, text };
        loan.keep();
        Ok(())
    };
    // SAFETY: as the header says.
    unsafe { ranks.run_nested("Check::run", |world| run(world, at.to_distributed()?)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ampi_detail_probe(name: *const c_char, results: Span) -> c_int {
    guard("probe", || {
        // SAFETY: as the header says.
        let (name, results) = unsafe { (text(name, "name")?, results.to_vec()?) };
        // A running check keeps the form that has the scalar of its present pass.
        check::region(name, || values(&results));
        check::region(name, || results);
        Ok(())
    })
}
