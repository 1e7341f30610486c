//! Checking a gradient across ranks, and finding where it goes wrong.
//!
//! ```
//! use ampi::check::{self, Check, Verdict};
//! use ampi::function::Function;
//! use ampi::{Communicator, Distributed, Result, Scalar};
//!
//! struct Careless;
//!
//! impl<T: Scalar> Function<T> for Careless {
//!     fn evaluate(&self, _: &Communicator, x: &Distributed<T>) -> Result<Distributed<T>> {
//!         let square = check::region("square", || x.local[0] * x.local[0]);
//!         Ok(Distributed::local([check::region("cube", || square * x.local[0].value())]))
//!     }
//! }
//!
//! # ampi::testing::on_ranks(2, |world| {
//! let report = Check::new().run(world, &Careless, &Distributed::local([1.0 + world.rank() as f64]))?;
//! assert_eq!(report.verdict, Verdict::WrongDerivative);
//! assert_eq!(report.place.unwrap().region, "cube");
//! # Ok(()) });
//! ```

mod declarations;
mod differences;
mod probes;
mod report;

use ampi_tape::{Dual, Real};

pub use probes::region;
pub use report::{Place, Report, Verdict};

use self::differences::Line;
use super::Distributed;
use super::function::{Function, tangents};
use crate::communicator::Communicator;
use crate::error::{At, Result, Site};
use crate::op::Max;
use crate::wire::mix;

/// The adjoint and the tangent may differ by this much, relatively. An iterative solver takes most of it.
const DOT_TOLERANCE: f64 = 1e-8;
/// How far from a suspected kink the check is repeated, relative to the inputs.
const STEP_ASIDE: f64 = 1e-2;

/// A check of a [`Function`]'s derivatives, with its options. All ranks give the same.
///
/// Along one random direction, and with random weights for the outputs, it compares the adjoint with the tangent (the
/// dot-product test) and with central differences over a range of steps, and finds the order of the Taylor remainder.
#[derive(Clone, Debug)]
#[must_use]
pub struct Check {
    tolerance: f64,
    seed: u64,
    allows_equal_ranks: bool,
}

impl Default for Check {
    fn default() -> Self {
        Self::new()
    }
}

impl Check {
    /// The check with its defaults.
    pub fn new() -> Self {
        Self { tolerance: 1e-6, seed: 0, allows_equal_ranks: false }
    }

    /// How close the best difference must come, relatively. The default is 10⁻⁶.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// Picks another direction and other weights.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Takes local inputs that are the same on all ranks as meant, and not as replicated ones in the wrong place.
    pub fn allow_equal_local_inputs(self) -> Self {
        Self { allows_equal_ranks: true, ..self }
    }

    /// Checks the derivatives at `at`. It is collective, and all ranks get the same report.
    ///
    /// # Errors
    /// If the function or its sweep fails at `at` or close to it. In a test, go on with [`Report::assert_passed`].
    #[track_caller]
    pub fn run<F>(&self, world: &Communicator, function: &F, at: &Distributed<f64>) -> Result<Report>
    where
        F: Function<f64> + Function<Dual> + Function<Real>,
    {
        self.examine(world, function, at).at(Site::here("Check::run"))
    }

    /// Numbers between 0.5 and 1.5 in size, of which the replicated ones are alike on all ranks.
    fn random<T>(&self, world: &Communicator, purpose: u64, like: &Distributed<T>) -> Distributed<f64> {
        let part = |owner, count| (0..count as u64).map(|index| random([self.seed, purpose, owner, index])).collect();
        Distributed {
            local: part(world.rank() as u64 + 1, like.local.len()),
            replicated: part(0, like.replicated.len()),
        }
    }

    /// A random direction in which each input moves in proportion to its size, or a small one to the largest's.
    fn direction(&self, world: &Communicator, purpose: u64, at: &Distributed<f64>) -> Result<Distributed<f64>> {
        let largest = world.all_reduce(at.iter().fold(0.0, |largest, x| x.abs().max(largest)), Max)?;
        let floor = if largest > 0.0 { 1e-3 * largest } else { 1.0 };
        Ok(self
            .random(world, purpose, at)
            .zip(at, |random, &x| random * if x == 0.0 { floor } else { x.abs().max(1e-3 * floor) }))
    }

    fn examine<F>(&self, world: &Communicator, function: &F, at: &Distributed<f64>) -> Result<Report>
    where
        F: Function<f64> + Function<Dual> + Function<Real>,
    {
        let direction = self.direction(world, 0, at)?;
        let outputs = Function::<f64>::evaluate(function, world, at)?;
        let weights = self.random(world, 1, &outputs).map(|weight| weight.abs());
        let line = Line { world, function, at, direction: &direction, weights: &weights };
        let mut report = Report::blank();
        if let Some((verdict, cause)) = declarations::differing(&line, &outputs)? {
            return Ok(Report { verdict, cause, ..report });
        }

        let (gradient, scale) = line.gradient()?;
        report.adjoint = gradient.dot(world, &direction)?;
        // An external function need not have a tangent.
        let tangent = world.private()?.agree_to_go_on(tangents(world, function, at, [&direction]))?;
        report.tangent = tangent.map(|(_, [tangent])| tangent.dot(world, &weights)).transpose()?;
        let table = line.differences(report.adjoint, scale)?;
        (report.difference, report.step, report.error, report.order) =
            (table.central, table.step, table.error, table.order);

        let is_dot_wrong = report.tangent.is_some_and(|tangent| {
            !differences::agree(tangent, report.adjoint, scale, DOT_TOLERANCE.max(self.tolerance / 100.0))
        });
        let is_difference_right = table.error <= self.tolerance && table.order.is_none_or(|order| order > 1.5);
        let suspicion = declarations::suspicious(&line, &outputs, &gradient, self.allows_equal_ranks)?;
        (report.verdict, report.cause) = match suspicion {
            _ if is_dot_wrong => (Verdict::WrongAdjoint, report::WRONG_ADJOINT.into()),
            Some(suspicion) if is_difference_right => suspicion,
            None if is_difference_right => return Ok(report),
            _ if table.has_corner && self.passes_nearby(&line)? => (Verdict::Kink, report::KINK.into()),
            _ => (Verdict::WrongDerivative, report::WRONG_DERIVATIVE.into()),
        };
        if is_dot_wrong || !is_difference_right {
            report.place = probes::first_parting(&line, table.step, self.tolerance)?;
        }
        Ok(report)
    }

    /// A kink is a thin set, while a wrong derivative is wrong all around.
    fn passes_nearby<F: Function<f64> + Function<Real>>(&self, line: &Line<'_, F>) -> Result<bool> {
        let at = &line.at.zip(&self.direction(line.world, 2, line.at)?, |x, aside| x + STEP_ASIDE * aside);
        let line = Line { at, ..*line };
        let (gradient, scale) = line.gradient()?;
        Ok(line.differences(gradient.dot(line.world, line.direction)?, scale)?.error <= self.tolerance)
    }
}

/// A number between 0.5 and 1.5 in size, of either sign.
fn random<const N: usize>(key: [u64; N]) -> f64 {
    let bits = mix([mix(key)]);
    (0.5 + (bits >> 12) as f64 / (1_u64 << 52) as f64) * if bits & 1 << 11 == 0 { 1.0 } else { -1.0 }
}
