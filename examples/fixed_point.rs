//! The adjoint of a converged iteration, from one recorded step.

use ampi::fixed_point::FixedPoint;
use ampi::{Communicator, Distributed, Dual, Result, Scalar, Sum};
use approx::assert_relative_eq;

/// Each rank's value is drawn towards its source and the mean of all.
fn step<T: Scalar>(world: &Communicator, u: T, source: T, coupling: T) -> Result<T> {
    Ok(source + coupling * (world.all_reduce(u, Sum)? / world.size() as f64).sin())
}

fn converge<T: Scalar>(world: &Communicator, source: T, coupling: T) -> Result<T> {
    (0..100).try_fold(source, |u, _| step(world, u, source, coupling))
}

fn main() {
    ampi::run(|world| {
        let source = 0.1 * (world.rank() + 1) as f64;
        let state = converge(world, source, 0.6)?;

        let parameters = Distributed { local: vec![source], replicated: vec![0.6] };
        let solver = FixedPoint::of_iteration().gmres(10).tolerance(1e-12).watch(|_, standing| {
            println!("rank {}: sweep {}, residual {:.1e}", world.rank(), standing.iterations, standing.residual);
        });
        let adjoint = solver.solve(world, &[state], &parameters, |u, p| {
            Ok((vec![step(world, u[0], p.local[0], p.replicated[0])?], world.all_reduce(u[0] * u[0], Sum)?))
        })?;

        // Forward mode through all iterations gives the same.
        let tangent = converge(world, Dual::passive(source), Dual::variable(0.6))?;
        let expected = world.all_reduce(tangent * tangent, Sum)?.tangent();
        assert_relative_eq!(adjoint.gradient()?.replicated[0], expected, max_relative = 1e-10);
        Ok(())
    })
}

#[test]
fn runs() {
    ampi::testing::Job::new([1, 2, 3]).run_main(main);
}
