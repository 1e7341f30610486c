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
mod scales;
mod ties;

use ampi_tape::{Dual, Real};

pub use probes::region;
pub use report::{Place, Report, Verdict};

use self::differences::{Comparison, Line, Table, agree};
use self::scales::Directions;
use super::Distributed;
use super::function::Function;
use super::vectors::{random, range};
use crate::communicator::Communicator;
use crate::error::{At, Result, Site};
use crate::op::LogicalOr;

/// The adjoint and the tangent may differ by this much, relatively. It leaves room for iterative solvers.
const DOT_TOLERANCE: f64 = 1e-8;
/// How far from a suspected kink the check is repeated, relative to the inputs.
const STEP_ASIDE: f64 = 1e-2;

/// A check of a [`Function`]'s derivatives, with its options. All ranks give the same.
///
/// Along one random direction, and with random weights for the outputs, it compares the adjoint with the tangent (the
/// dot-product test) and with central differences over a range of steps, and finds the order of the Taylor remainder.
/// Each input moves in proportion to its size. Inputs and outputs whose terms are small are then tried on their own.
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

    /// Random weights for the `outputs`.
    fn weights(
        &self,
        world: &Communicator,
        at: &Distributed<f64>,
        outputs: &Distributed<f64>,
    ) -> Result<Distributed<f64>> {
        let own = [at.iter().any(|x| !x.is_finite()), outputs.iter().any(|y| y.is_finite())];
        // An infinity or a NaN among the inputs may pass to some outputs. The others can still be checked.
        let skips = world.all_reduce(own, LogicalOr)? == [true; 2];
        let random = self.random(world, 1, outputs);
        Ok(random.zip(outputs, |weight, y| if skips && !y.is_finite() { 0.0 } else { weight.abs() }))
    }

    fn examine<F>(&self, world: &Communicator, function: &F, at: &Distributed<f64>) -> Result<Report>
    where
        F: Function<f64> + Function<Dual> + Function<Real>,
    {
        let outputs = world.private()?.agree_on(|| Function::<f64>::evaluate(function, world, at))?;
        let weights = self.weights(world, at, &outputs)?;
        let [_, largest] = range(world, &at.owned(world))?;
        let zero_scale = if largest > 0.0 { 1e-3 * largest } else { 1.0 };
        let directions = Directions { at, random: self.random(world, 0, at), zero_scale };
        let (proportional, zeros) = (directions.proportional(), directions.zeros());
        let of_zeros = Line { world, function, at, direction: &zeros, weights: &weights };
        let has_zeros = moves(world, &zeros)?;
        let zeros = if has_zeros { of_zeros.shortened(&outputs)? } else { zeros.clone() };
        let (of_zeros, direction) = (Line { direction: &zeros, ..of_zeros }, plus(&proportional, &zeros));
        let line = Line { direction: &direction, ..of_zeros };
        if let Some((verdict, cause)) = declarations::differing(&line, &outputs)? {
            return Ok(Report { verdict, cause, ..Report::blank() });
        }

        let comparison = line.compare()?;
        let mut report = self.judge(&line, &comparison)?;
        let mut other_directions = Vec::new();
        if report.verdict == Verdict::WrongDerivative && has_zeros {
            // The zeros may have moved too far for some output.
            other_directions.push(plus(&proportional, &of_zeros.shortened_for_all(&outputs)?));
        }
        if report.verdict == Verdict::WrongDerivative && !comparison.table.clearly_disagrees(0.0) {
            // Inputs that are zero or tiny may have moved too little to show above rounding.
            let zeros = if has_zeros { of_zeros.fitted(&outputs)? } else { zeros.clone() };
            other_directions.push(plus(&plus(&proportional, &zeros), &directions.tiny()));
        }
        for direction in &other_directions {
            let line = Line { direction, ..line };
            let comparison = line.compare()?;
            if comparison.table.agrees(self.tolerance) {
                report = self.judge(&line, &comparison)?;
                break;
            }
        }
        if report.verdict != Verdict::Passed {
            return Ok(report);
        }
        let mut hidden = self.search_groups(&line, &outputs, &directions, &comparison.gradient, Some(&direction))?;
        if let (None, Some(weights)) = (&hidden, &Line { direction: &proportional, ..line }.balanced_weights(&outputs)?)
        {
            hidden =
                self.search_groups(&Line { weights, ..line }, &outputs, &directions, &comparison.gradient, None)?;
        }
        if let Some(hidden) = hidden {
            return Ok(hidden);
        }
        let suspicion = declarations::suspicious(&line, &outputs, &comparison.gradient, self.allows_equal_ranks)?;
        Ok(match suspicion {
            Some((verdict, cause)) => Report { verdict, cause, ..report },
            None => report,
        })
    }

    /// Moves groups of inputs alone, since an error in a small term hides behind the large ones.
    ///
    /// Differences of small terms are easily spoilt by rounding, so only a clear disagreement counts. The direction
    /// that is `done` is not tried again.
    fn search_groups<F>(
        &self,
        line: &Line<'_, F>,
        outputs: &Distributed<f64>,
        directions: &Directions<'_>,
        gradient: &Distributed<f64>,
        done: Option<&Distributed<f64>>,
    ) -> Result<Option<Report>>
    where
        F: Function<f64> + Function<Dual> + Function<Real>,
    {
        let without_slope = |direction: &Distributed<f64>| {
            direction.zip(gradient, |&entry, &slope| if slope == 0.0 { entry } else { 0.0 })
        };
        let (proportional, zeros) = (directions.proportional(), directions.zeros());
        let groups = [
            (without_slope(&proportional), Length::AsGiven),
            (proportional, Length::AsGiven),
            (directions.tiny(), Length::Shortened),
            (without_slope(&zeros), Length::Fitted),
            (directions.equalized_zeros(line.world, gradient)?, Length::Fitted),
            (zeros, Length::Fitted),
        ];
        for (direction, length) in groups {
            if !moves(line.world, &direction)? || !line.world.all_reduce(Some(&direction) != done, LogicalOr)? {
                continue;
            }
            let group = Line { direction: &direction, ..*line };
            let direction = match length {
                Length::AsGiven => direction.clone(),
                Length::Shortened => group.shortened(outputs)?,
                Length::Fitted => group.fitted(outputs)?,
            };
            let weights = Line { direction: &direction, ..*line }.smooth_weights(outputs)?;
            let group = Line { direction: &direction, weights: &weights, ..*line };
            let comparison = group.compare()?;
            if comparison.table.clearly_disagrees(self.tolerance) {
                return self.judge(&group, &comparison).map(Some);
            }
        }
        Ok(None)
    }

    /// The report for one line. It adds the dot-product test, and looks for the place of a fault.
    fn judge<F>(&self, line: &Line<'_, F>, comparison: &Comparison) -> Result<Report>
    where
        F: Function<f64> + Function<Dual> + Function<Real>,
    {
        let (world, &Comparison { derivative: adjoint, scale, ref table, .. }) = (line.world, comparison);
        let inputs = line.at.zip(line.direction, |&x, &direction| Dual::new(x, [direction]));
        // An external function need not have a tangent.
        let outputs = world.private()?.try_on_all(|| line.function.evaluate(world, &inputs))?;
        let tangent = outputs.map(|outputs| line.weighted_sum(&outputs.map(|y| y.tangent()))).transpose()?;
        let Table { central: difference, step, error, order, .. } = *table;
        let report = Report { adjoint, tangent, difference, step, error, order, ..Report::blank() };

        let dot_tolerance = DOT_TOLERANCE.max(self.tolerance / 100.0);
        let (verdict, cause) = if tangent.is_some_and(|tangent| !agree(tangent, adjoint, scale, dot_tolerance)) {
            (Verdict::WrongAdjoint, report::WRONG_ADJOINT)
        } else if table.agrees(self.tolerance) {
            return Ok(report);
        } else if table.has_corner && self.passes_nearby(line)? {
            (Verdict::Kink, report::KINK)
        } else {
            (Verdict::WrongDerivative, report::WRONG_DERIVATIVE)
        };
        let place = probes::first_wrong_region(line, step, self.tolerance)?;
        let (ties, tie_places) = ties::find(line)?;
        Ok(Report { verdict, cause: cause.into(), place, ties, tie_places, ..report })
    }

    /// Whether the check passes a short way off. At a kink it does, while a wrong derivative is wrong there too.
    fn passes_nearby<F: Function<f64> + Function<Real>>(&self, line: &Line<'_, F>) -> Result<bool> {
        let aside =
            self.random(line.world, 2, line.at).zip(line.direction, |random, entry| STEP_ASIDE * random * entry.abs());
        Ok(Line { at: &plus(line.at, &aside), ..*line }.compare()?.table.error <= self.tolerance)
    }
}

/// How the length of a group's direction is found.
enum Length {
    AsGiven,
    Shortened,
    Fitted,
}

fn plus(a: &Distributed<f64>, b: &Distributed<f64>) -> Distributed<f64> {
    a.zip(b, |a, b| a + b)
}

/// Whether any input moves along `direction`, on any rank.
fn moves(world: &Communicator, direction: &Distributed<f64>) -> Result<bool> {
    world.all_reduce(direction.iter().any(|&entry| entry != 0.0), LogicalOr)
}
