//! Linear solves.

use std::ffi::c_int;

use ampi::linear::System;
use ampi::{Dual, Real};

use super::callback::{Callback, Mode, Span, constants, values};
use super::equations::{Program, from_duals, to_duals};
use super::frame::{Ranks, any_records, lend};
use crate::error::{Result, ensure};

fn solver(solve: Callback) -> impl Fn(&Vec<f64>) -> Result<Vec<f64>> {
    move |b| {
        let x = solve.map(Mode::Unrecorded, b)?;
        ensure!(x.len() == b.len(), InvalidArgument, "the solver gives {} entries for {} rows", x.len(), b.len());
        Ok(x)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ampi_detail_linear_solution(
    ranks: Ranks,
    is_on_duals: bool,
    b: Span,
    parameters: Span,
    product: Callback,
    solve: Callback,
    solve_transposed: Callback,
    x: Option<&mut Span>,
) -> c_int {
    let product = Program::new(product, is_on_duals);
    let system = match solve_transposed.is_given() {
        true => System::new(product, solver(solve), solver(solve_transposed)),
        false => System::symmetric(product, solver(solve)),
    };
    // SAFETY: as the header says.
    unsafe {
        ranks.run_nested("System::solution", |world| {
            let (b, parameters) = (b.to_vec()?, parameters.to_vec()?);
            let solution = match is_on_duals {
                true => from_duals(&system.solution::<Dual>(world, &to_duals(&b), &to_duals(&parameters))?),
                false if any_records(world)? => system.solution::<Real>(world, &b, &parameters)?,
                false => constants(&system.solution::<f64>(world, &values(&b), &values(&parameters))?),
            };
            lend(solution, x)
        })
    }
}
