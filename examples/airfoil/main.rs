//! Lift and drag of an airfoil in inviscid flow, their exact gradients, and a shape of less drag, on MPI ranks.
//!
//! `euler` holds the equations, written once for every scalar. `flow` solves them on `f64`, `adjoint` sweeps one
//! recording of them backwards, and `design` hands the gradient to an optimizer. See docs/airfoil.md.

mod adjoint;
mod design;
mod domain;
mod euler;
mod flow;
mod job;
mod mesh;
mod options;
mod output;
mod preconditioner;
#[cfg(test)]
mod tests;

use clap::Parser;

fn main() {
    ampi::run(|world| {
        // One rank answers --help, or a bad option, for all.
        let options = match options::Options::try_parse() {
            Ok(options) => options,
            Err(_) if world.rank() != domain::ROOT => return Ok(()),
            Err(mistake) if mistake.use_stderr() => {
                return Err(mistake.to_string().trim_start_matches("error: ").into());
            }
            Err(help) => return Ok(help.print()?),
        };
        job::run(world, &options).map(drop).map_err(|error| format!("{error:#}").into())
    })
}
