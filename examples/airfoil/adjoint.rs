//! The adjoint solve. The residual is recorded once, and each reverse sweep over that recording multiplies a vector by
//! the transposed Jacobian.

use ampi::fixed_point::FixedPoint;
use ampi::{Distributed, Real, Result, Sum};

use crate::euler::{Case, Euler, Forces, Stream};
use crate::flow::Flow;
use crate::preconditioner::Preconditioner;

/// Relative tolerances: for derivatives with nine digits, and for an optimizer.
pub const EXACT: f64 = 1e-10;
pub const ROUGH: f64 = 1e-4;

/// The total derivatives of an objective.
pub struct Derivatives {
    pub stream: Stream<f64>,
    /// The derivatives by the coordinates of this rank's points.
    pub points: Vec<[f64; 2]>,
    pub adjoint: Flow,
    pub sweeps: usize,
    pub tape_bytes: usize,
}

pub fn solve(
    case: &Case,
    state: &Flow,
    objective: impl Fn(Forces<Real>) -> Real,
    tolerance: f64,
) -> Result<Derivatives> {
    let world = case.domain.world;
    let cycle = Preconditioner::of_adjoint(&case.equations()?, state)?;

    let parameters = Distributed { local: case.points.concat(), replicated: vec![case.stream.mach, case.stream.aoa] };
    let solver = FixedPoint::of_residual().gmres(60).tolerance(tolerance).max_iterations(5000);
    let solver = solver.preconditioner(|vector| cycle.solve(vector));
    let adjoint = solver.solve(world, state.as_flattened(), &parameters, |state, parameters| {
        let stream = Stream { mach: parameters.replicated[0], aoa: parameters.replicated[1] };
        let euler = Euler::new(case.domain, case.scheme, stream, parameters.local.as_chunks().0)?;
        let (state, _) = state.as_chunks();
        Ok((euler.residual(state)?.into_flattened(), objective(euler.forces(state)?)))
    })?;
    let gradient = adjoint.gradient()?;
    Ok(Derivatives {
        stream: Stream { mach: gradient.replicated[0], aoa: gradient.replicated[1] },
        points: gradient.local.as_chunks().0.into(),
        adjoint: adjoint.iterate().as_chunks().0.into(),
        sweeps: adjoint.convergence().iterations,
        tape_bytes: world.all_reduce(adjoint.tape_bytes(), Sum)?,
    })
}
