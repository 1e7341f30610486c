//! Restarted GMRES.

use crate::communicator::Communicator;
use crate::drivers::vectors::{add_scaled, dot, norm};
use crate::error::{At, Result, Site, ensure};
use crate::op::Sum;

/// The recurrence only estimates the residual. Below this, rounding may spoil the estimate, so the true one is computed.
const TRUSTED_RESIDUAL: f64 = 1e-6;

/// Where an iteration stands. It is the same on all ranks.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
#[must_use = "the iteration may not have converged"]
pub struct Convergence {
    /// How many it has made.
    pub iterations: usize,
    /// The norm of the residual over that of the right-hand side.
    pub residual: f64,
    /// Whether that is within the tolerance.
    pub is_converged: bool,
}

/// Restarted GMRES, preconditioned from the right, on vectors of `f64` that are spread over the ranks.
///
/// ```
/// use ampi::linear::Gmres;
/// # ampi::testing::on_ranks(2, |world| {
/// let mut x = [0.0; 2];
/// let multiply = |x: &[f64]| Ok(vec![2.0 * x[0] + x[1], 4.0 * x[1]]);
/// let outcome = Gmres::new(1e-12).solve(world, multiply, |_| (), &[4.0, 8.0], &mut x)?;
/// assert!(outcome.is_converged && (x[0] - 1.0).abs() < 1e-11);
/// # Ok(()) });
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Gmres {
    pub(crate) tolerance: f64,
    pub(crate) restart: usize,
    pub(crate) max_iterations: usize,
}

type Watcher<'a> = dyn FnMut(&[f64], Convergence) + 'a;

/// The user's side of a linear solve.
pub(crate) struct Callbacks<'a> {
    pub multiply: &'a mut dyn FnMut(&[f64]) -> Result<Vec<f64>>,
    pub precondition: &'a mut dyn FnMut(&mut [f64]) -> Result<()>,
    /// It is shown each iterate.
    pub watcher: Option<&'a mut Watcher<'a>>,
}

impl Gmres {
    /// It stops at this residual, relative to the right-hand side. It restarts after 30 iterations, and makes 1,000.
    pub const fn new(tolerance: f64) -> Self {
        Self { tolerance, restart: 30, max_iterations: 1000 }
    }

    /// Restarts after so many iterations, each of which keeps one vector.
    pub const fn restart(self, iterations: usize) -> Self {
        Self { restart: iterations, ..self }
    }

    /// Gives up after so many iterations.
    pub const fn max_iterations(self, iterations: usize) -> Self {
        Self { max_iterations: iterations, ..self }
    }

    /// Improves `x` in A x = b, and leaves the last iterate there even if it misses the tolerance. It is collective.
    ///
    /// `precondition` overwrites a vector with an approximation of A⁻¹ times it, and must be linear.
    #[track_caller]
    pub fn solve(
        &self,
        world: &Communicator,
        mut multiply: impl FnMut(&[f64]) -> Result<Vec<f64>>,
        mut precondition: impl FnMut(&mut [f64]),
        b: &[f64],
        x: &mut [f64],
    ) -> Result<Convergence> {
        let mut precondition = |vector: &mut [f64]| {
            precondition(vector);
            Ok(())
        };
        let callbacks = Callbacks { multiply: &mut multiply, precondition: &mut precondition, watcher: None };
        self.iterate(world, callbacks, b, x).at(Site::here("Gmres::solve"))
    }

    pub(crate) fn convergence(&self, iterations: usize, residual: f64) -> Convergence {
        Convergence { iterations, residual, is_converged: residual <= self.tolerance }
    }

    /// Whether to make another iteration. A residual that is not finite cannot improve.
    pub(crate) fn goes_on(&self, convergence: Convergence) -> bool {
        convergence.residual > self.tolerance
            && convergence.residual.is_finite()
            && convergence.iterations < self.max_iterations
    }

    /// Richardson's iteration within the same limits: each step adds the preconditioned residual to `x`.
    pub(crate) fn iterate_plainly(
        &self,
        world: &Communicator,
        Callbacks { multiply, precondition, mut watcher }: Callbacks<'_>,
        b: &[f64],
        x: &mut [f64],
    ) -> Result<Convergence> {
        let (private, scale) = (world.private()?, norm(world, b)?);
        if scale == 0.0 {
            x.fill(0.0);
            return Ok(self.convergence(0, 0.0));
        }
        for iterations in 0.. {
            let mut residual = b.to_vec();
            add_scaled(&mut residual, -1.0, &private.agree_on(|| multiply(x))?);
            let convergence = self.convergence(iterations, norm(world, &residual)? / scale);
            if let Some(watcher) = watcher.as_mut().filter(|_| iterations > 0) {
                private.agree_on(|| {
                    watcher(x, convergence);
                    Ok(())
                })?;
            }
            if !self.goes_on(convergence) {
                return Ok(convergence);
            }
            precondition(&mut residual)?;
            add_scaled(x, 1.0, &residual);
        }
        unreachable!("the iterations are limited")
    }

    pub(crate) fn iterate(
        &self,
        world: &Communicator,
        Callbacks { multiply, precondition, mut watcher }: Callbacks<'_>,
        b: &[f64],
        x: &mut [f64],
    ) -> Result<Convergence> {
        let private = world.private()?;
        let mut multiply = |x: &[f64]| {
            let product = multiply(x)?;
            let lengths = [product.len(), x.len(), b.len()];
            ensure!(lengths == [b.len(); 3], InvalidArgument, "A x, x and b have the lengths {lengths:?}");
            Ok(product)
        };
        let scale = norm(world, b)?;
        if scale == 0.0 {
            x.fill(0.0);
            return Ok(self.convergence(0, 0.0));
        }
        let (mut iterations, mut at_last_restart) = (0, f64::INFINITY);
        loop {
            let mut residual = b.to_vec();
            if norm(world, x)? != 0.0 {
                add_scaled(&mut residual, -1.0, &private.agree_on(|| multiply(x))?);
            }
            let length = norm(world, &residual)?;
            let mut convergence = self.convergence(iterations, length / scale);
            if !self.goes_on(convergence) || length >= std::mem::replace(&mut at_last_restart, length) {
                return Ok(convergence);
            }
            let mut space = KrylovSpace::new(residual, length);
            while self.goes_on(convergence) && space.triangle.len() < self.restart.max(1) {
                let mut direction = space.basis.last().expect("it is never empty").clone();
                let product = private.agree_on(|| precondition(&mut direction).and_then(|()| multiply(&direction)))?;
                iterations += 1;
                convergence = self.convergence(iterations, space.extend(world, product)? / scale);
                if let Some(watcher) = &mut watcher {
                    let mut iterate = x.to_vec();
                    private.agree_on(|| {
                        space.improve(&mut iterate, precondition).map(|()| watcher(&iterate, convergence))
                    })?;
                }
            }
            private.agree_on(|| space.improve(x, precondition))?;
            if !self.goes_on(convergence) && convergence.residual.max(self.tolerance) >= TRUSTED_RESIDUAL {
                return Ok(convergence);
            }
        }
    }
}

/// A Krylov space, with its least-squares problem in triangular form.
struct KrylovSpace {
    basis: Vec<Vec<f64>>,
    /// The Hessenberg matrix after the rotations, by columns.
    triangle: Vec<Vec<f64>>,
    /// The cosine and sine of each Givens rotation.
    rotations: Vec<(f64, f64)>,
    /// The right-hand side of the least-squares problem. The size of its last entry is the residual's norm.
    target: Vec<f64>,
}

/// So many entries of a vector stay in the cache while the whole basis passes by.
const STRIP: usize = 1024;

fn normalized(mut vector: Vec<f64>, length: f64) -> Vec<f64> {
    // Multiplying is faster, but a subnormal length has no finite inverse.
    match length.recip() {
        factor if factor.is_finite() => vector.iter_mut().for_each(|entry| *entry *= factor),
        _ => vector.iter_mut().for_each(|entry| *entry /= length),
    }
    vector
}

impl KrylovSpace {
    fn new(residual: Vec<f64>, length: f64) -> Self {
        let basis = vec![normalized(residual, length)];
        Self { basis, triangle: Vec::new(), rotations: Vec::new(), target: vec![length] }
    }

    /// Adds the basis vectors with these weights to `sum`.
    fn combine(&self, sum: &mut [f64], weights: impl Iterator<Item = f64> + Clone) {
        for (strip, start) in sum.chunks_mut(STRIP).zip((0..).step_by(STRIP)) {
            self.basis
                .iter()
                .zip(weights.clone())
                .for_each(|(vector, weight)| add_scaled(strip, weight, &vector[start..]));
        }
    }

    /// Takes in the next product, by classical Gram-Schmidt, which needs two reductions. Gives the residual's norm.
    fn extend(&mut self, world: &Communicator, mut next: Vec<f64>) -> Result<f64> {
        let mut column = vec![0.0; self.basis.len()];
        for (strip, start) in next.chunks(STRIP).zip((0..).step_by(STRIP)) {
            let part = |vector: &Vec<f64>| dot(&vector[start..start + strip.len()], strip);
            column.iter_mut().zip(&self.basis).for_each(|(sum, vector)| *sum += part(vector));
        }
        let mut column = world.all_reduce(column, Sum)?;
        self.combine(&mut next, column.iter().map(|part| -part));
        let length = norm(world, &next)?;
        self.basis.push(normalized(next, length));

        for (k, &(cos, sin)) in self.rotations.iter().enumerate() {
            (column[k], column[k + 1]) = (cos * column[k] + sin * column[k + 1], cos * column[k + 1] - sin * column[k]);
        }
        let last = self.rotations.len();
        let diagonal = column[last].hypot(length);
        let (cos, sin) = (column[last] / diagonal, length / diagonal);
        column[last] = diagonal;
        self.target.push(-sin * self.target[last]);
        self.target[last] *= cos;
        self.rotations.push((cos, sin));
        self.triangle.push(column);
        Ok(self.target[last + 1].abs())
    }

    /// Adds the best correction in the space to `x`.
    fn improve(&self, x: &mut [f64], precondition: &mut dyn FnMut(&mut [f64]) -> Result<()>) -> Result<()> {
        let mut weights = self.target[..self.triangle.len()].to_vec();
        for (k, column) in self.triangle.iter().enumerate().rev() {
            weights[k] /= column[k];
            let weight = weights[k];
            add_scaled(&mut weights[..k], -weight, column);
        }
        let mut correction = vec![0.0; x.len()];
        self.combine(&mut correction, weights.iter().copied());
        precondition(&mut correction)?;
        add_scaled(x, 1.0, &correction);
        Ok(())
    }
}
