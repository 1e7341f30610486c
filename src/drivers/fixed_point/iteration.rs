//! Solving the adjoint or the tangent equation, also when its entries have very different units.
//!
//! The plain norm of a residual sees only the entries with the largest numbers. So a solution is checked in a second
//! norm, whose weights give all entries one unit, and is improved there if need be.

use std::sync::Once;

use super::options::FixedPoint;
use crate::communicator::Communicator;
use crate::drivers::linear::{Callbacks, Convergence, Gmres};
use crate::drivers::vectors::{add_scaled, norm, random, range};
use crate::error::{Result, ensure};

/// The residual in the second norm may be so many times the tolerance. Weights that differ less need no check.
const SLACK: f64 = 100.0;

/// The equation A x = b.
pub(super) struct System<'a> {
    pub world: &'a Communicator,
    /// Multiplies by the step's Jacobian, or by its transpose.
    pub by_step: &'a mut dyn FnMut(&[f64]) -> Result<Vec<f64>>,
    pub b: &'a [f64],
    /// The weights of the second norm. Zeros, infinities and NaNs stand for unknown ones.
    pub weights: &'a [f64],
}

fn times(x: &[f64], weights: &[f64]) -> Vec<f64> {
    x.iter().zip(weights).map(|(x, weight)| x * weight).collect()
}

fn over(x: &[f64], weights: &[f64]) -> Vec<f64> {
    x.iter().zip(weights).map(|(x, weight)| x / weight).collect()
}

impl FixedPoint<'_> {
    /// Solves `system`, starting from `guess`.
    pub(super) fn iterate(&mut self, mut system: System<'_>, guess: Vec<f64>) -> Result<(Vec<f64>, Convergence)> {
        let (world, limits, mut x) = (system.world, self.limits, guess.clone());
        let first = self.improve(&mut system, limits, None, 0, &mut x)?;
        let [smallest, largest] = range(world, system.weights)?;
        if largest <= SLACK * smallest || !(first.is_converged || first.iterations < limits.max_iterations) {
            return Ok((x, first));
        }
        let known = |row| system.weights.get(row).map(|weight: &f64| weight.abs()).filter(|it| it.is_finite());
        let weights: Vec<f64> = (0..x.len()).map(|row| known(row).unwrap_or(0.0).max(smallest)).collect();
        if first.is_converged && self.is_solved(&mut system, &weights, &x)? {
            return Ok((x, first));
        }

        let mut better = if first.is_converged { x.clone() } else { guess };
        let mut last = self.improve(&mut system, limits, Some(&weights), first.iterations, &mut better)?;
        if last.residual.is_finite() && self.is_solved(&mut system, &weights, &better)? {
            last = self.improve(&mut system, limits, None, last.iterations, &mut better)?;
            if last.is_converged {
                return Ok((better, last));
            }
        }
        if first.is_converged && world.rank() == 0 {
            static WARNING: Once = Once::new();
            WARNING.call_once(|| {
                eprintln!(
                    "ampi: the derivatives of a fixed point have converged in the norm, but not in each entry's own unit. \
                     Raise `max_iterations`, or scale the state so that its entries are of like size"
                );
            });
        }
        Ok((x, Convergence { iterations: last.iterations, ..first }))
    }

    /// Whether the weighted residual is small beside the right-hand side, or else beside the terms of A x.
    fn is_solved(&self, system: &mut System<'_>, weights: &[f64], x: &[f64]) -> Result<bool> {
        let (world, mut residual) = (system.world, system.b.to_vec());
        let weighted_norm = |vector: &[f64]| norm(world, &times(vector, weights));
        let mut product = |x: &[f64]| world.private()?.agree_on(|| multiply(system.by_step, self.is_residual, x));
        add_scaled(&mut residual, -1.0, &product(x)?);
        let least_size = weighted_norm(&residual)? / (SLACK * self.limits.tolerance);
        // With random signs, the terms do not cancel.
        let shuffled: Vec<f64> = x.iter().zip(0..).map(|(x, row)| x * random([world.rank() as u64, row])).collect();
        Ok(least_size <= weighted_norm(system.b)? || least_size <= weighted_norm(&product(&shuffled)?)?)
    }

    /// Iterates on `x`, in the norm with these `weights`. So many iterations are `done` already.
    fn improve(
        &mut self,
        system: &mut System<'_>,
        limits: Gmres,
        weights: Option<&[f64]>,
        done: usize,
        x: &mut Vec<f64>,
    ) -> Result<Convergence> {
        let Self { is_residual, uses_gmres, precondition, watcher, .. } = self;
        let (private, limits) = (system.world.private()?, limits.max_iterations(limits.max_iterations - done));
        // With the weights W, the system is (W A W⁻¹) (W x) = W b.
        let scale = |x: Vec<f64>| weights.map(|weights| times(&x, weights)).unwrap_or(x);
        let unscale = |x: &[f64]| weights.map_or_else(|| x.to_vec(), |weights| over(x, weights));
        let in_all =
            |convergence: Convergence| Convergence { iterations: done + convergence.iterations, ..convergence };
        let mut multiply = |x: &[f64]| multiply(system.by_step, *is_residual, &unscale(x)).map(scale);
        let mut precondition = |vector: &mut [f64]| {
            let Some(precondition) = precondition else { return Ok(()) };
            private.agree_on(|| {
                let mut unscaled = unscale(vector);
                precondition(&mut unscaled);
                vector.copy_from_slice(&scale(unscaled));
                Ok(())
            })
        };
        let mut watcher =
            watcher.as_mut().map(|watcher| |x: &[f64], convergence| watcher(&unscale(x), in_all(convergence)));
        let watcher = watcher.as_mut().map(|watcher| watcher as _);
        let callbacks = Callbacks { multiply: &mut multiply, precondition: &mut precondition, watcher };
        let (b, mut scaled) = (scale(system.b.to_vec()), scale(std::mem::take(x)));
        let method = if *uses_gmres { Gmres::iterate } else { Gmres::iterate_plainly };
        let convergence = method(&limits, system.world, callbacks, &b, &mut scaled)?;
        *x = unscale(&scaled);
        Ok(in_all(convergence))
    }
}

/// A x, where A is the step's Jacobian for a residual, and the identity minus that for an iteration.
fn multiply(by_step: &mut dyn FnMut(&[f64]) -> Result<Vec<f64>>, is_residual: bool, x: &[f64]) -> Result<Vec<f64>> {
    let product = by_step(x)?;
    Ok(if is_residual { product } else { x.iter().zip(product).map(|(x, product)| x - product).collect() })
}

pub(super) fn check_convergence(convergence: Convergence) -> Result<()> {
    let Convergence { iterations, residual, is_converged } = convergence;
    ensure!(
        is_converged,
        NotConverged,
        "the adjoint did not converge: its residual is {residual:.1e} after {iterations} iterations"
    );
    Ok(())
}
