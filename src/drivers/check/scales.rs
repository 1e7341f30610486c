//! How far to move each input, and how to weight each output, when they have very different units.
//!
//! An input moves in proportion to its value. A zero has no size, so the function's response must show how far to go.

use ampi_tape::Real;

use super::differences::Line;
use crate::communicator::Communicator;
use crate::drivers::Distributed;
use crate::drivers::function::Function;
use crate::drivers::vectors::{finite_or_zero, range, spread};
use crate::error::Result;
use crate::op::LogicalAnd;

/// The step at which the function's response is tried.
const TRIAL_STEP: f64 = 1e-4;
/// The factor between two trial lengths of a direction. The differences' steps span more, so no scale is missed.
const STRIDE: f64 = 1e5;
/// So many strides cross the range of `f64`.
const MOST_STRIDES: usize = 60;
/// Terms that differ by more than this factor can hide each other's errors.
const WIDE_SPREAD: f64 = 1e3;

/// Whether the changes over a step and over a tenth of it are as a straight line's.
fn is_linear(long: f64, short: f64) -> bool {
    (long / short - 10.0).abs() < 0.1
}

impl<F: Function<f64> + Function<Real>> Line<'_, F> {
    /// The larger change of the weighted `outputs` on the two sides. It is NaN if either is.
    fn response(&self, outputs: &Distributed<f64>, step: f64) -> Result<f64> {
        let change = |step| self.weighted_sum(&self.changes(outputs, step)?).map(f64::abs);
        Ok(std::cmp::max_by(change(step)?, change(-step)?, f64::total_cmp))
    }

    /// Whether the first term of the Taylor series describes the response, and a higher one only if it is small.
    fn is_in_taylor_range(&self, outputs: &Distributed<f64>, long: f64, size: f64) -> Result<bool> {
        let (short, shorter) =
            (self.response(outputs, TRIAL_STEP / 10.0)?, self.response(outputs, TRIAL_STEP / 100.0)?);
        let is_a_power = long > 9.0 * short && ((long / short) / (short / shorter) - 1.0).abs() < 0.01;
        Ok(is_a_power && (is_linear(long, short) || long <= 1e-3 * size))
    }

    /// The direction, shortened until differences along it make sense. If they never do, it is left as it is.
    pub fn shortened(&self, outputs: &Distributed<f64>) -> Result<Distributed<f64>> {
        let size = self.weighted_sum(&outputs.map(|y| y.abs()))?;
        let mut direction = self.direction.clone();
        for _ in 0..MOST_STRIDES {
            let line = Line { direction: &direction, ..*self };
            let response = line.response(outputs, TRIAL_STEP)?;
            if size == 0.0 && response < 1e-290 {
                break;
            }
            if response.is_finite() && (response <= 1e-13 * size || line.is_in_taylor_range(outputs, response, size)?) {
                return Ok(direction);
            }
            direction = direction.map(|entry| entry / STRIDE);
        }
        Ok(self.direction.clone())
    }

    /// The direction, lengthened until the response is well above rounding, and then [shortened](Self::shortened).
    pub fn fitted(&self, outputs: &Distributed<f64>) -> Result<Distributed<f64>> {
        let size = self.weighted_sum(&outputs.map(|y| y.abs()))?;
        let mut direction = self.direction.clone();
        for _ in 0..MOST_STRIDES {
            let line = Line { direction: &direction, ..*self };
            let response = line.response(outputs, TRIAL_STEP)?;
            if response > 1e-9 * size || response.is_nan() {
                return line.shortened(outputs);
            }
            if range(self.world, &direction.owned(self.world))?[1] > 1e290 {
                break;
            }
            direction = direction.map(|entry| entry * STRIDE);
        }
        self.shortened(outputs)
    }

    /// The weights, with zero for each output that does not follow its Taylor series along the direction.
    ///
    /// A step that suits the weighted sum may be far too long for a small output. That output's change then hides in the
    /// rounding of the sum, but its derivative does not.
    pub fn smooth_weights(&self, outputs: &Distributed<f64>) -> Result<Distributed<f64>> {
        let changes = |step| self.changes(outputs, step).map(|changes| changes.map(|change| change.abs()));
        let (long, short, shorter) = (changes(TRIAL_STEP)?, changes(TRIAL_STEP / 10.0)?, changes(TRIAL_STEP / 100.0)?);
        let ratios = [long.zip(&short, |a, b| a / b), short.zip(&shorter, |a, b| a / b)];
        let is_a_power = ratios[0].zip(&ratios[1], |&first, second| first > 5.0 && (first / second - 1.0).abs() < 0.1);
        let is_smooth = long.zip(outputs, |&change, y| change <= 1e-12 * y.abs()).zip(&is_a_power, |a, b| a | b);
        Ok(self.weights.zip(&is_smooth, |&weight, &is_smooth| if is_smooth { weight } else { 0.0 }))
    }

    /// The direction, shortened until it suits every single output, if it can be.
    pub fn shortened_for_all(&self, outputs: &Distributed<f64>) -> Result<Distributed<f64>> {
        let mut direction = self.direction.clone();
        while range(self.world, &direction.owned(self.world))?[1] > 1e-290 {
            let weights = Line { direction: &direction, ..*self }.smooth_weights(outputs)?;
            if self.world.all_reduce(weights == *self.weights, LogicalAnd)? {
                return Ok(direction);
            }
            direction = direction.map(|entry| entry / STRIDE);
        }
        Ok(self.direction.clone())
    }

    /// The weights over each output's size, if the sizes differ widely. An output that is only noise gets zero.
    pub fn balanced_weights(&self, outputs: &Distributed<f64>) -> Result<Option<Distributed<f64>>> {
        let (long, short) = (self.changes(outputs, TRIAL_STEP)?, self.changes(outputs, TRIAL_STEP / 10.0)?);
        let sizes =
            long.zip(&short, |&long, &short| (long, short)).zip(outputs, |&(long, short), y| match long.abs() {
                change if change <= 0.01 * y.abs() => y.abs(),
                change if is_linear(long, short) => change / TRIAL_STEP,
                _ => 0.0,
            });
        let is_wide = spread(self.world, &sizes.owned(self.world))? > WIDE_SPREAD;
        Ok(is_wide.then(|| self.weights.zip(&sizes, |weight, size| finite_or_zero(weight / size))))
    }
}

/// The directions of a check. Each is a random vector times a scale for each input.
pub(super) struct Directions<'a> {
    pub at: &'a Distributed<f64>,
    pub random: Distributed<f64>,
    /// The first guess at the scale of an input that is zero.
    pub zero_scale: f64,
}

impl Directions<'_> {
    fn scaled(&self, scale: impl Fn(f64) -> f64) -> Distributed<f64> {
        self.random.zip(self.at, |random, &x| if x.is_finite() { finite_or_zero(random * scale(x.abs())) } else { 0.0 })
    }

    pub fn proportional(&self) -> Distributed<f64> {
        self.scaled(|size| size)
    }

    pub fn zeros(&self) -> Distributed<f64> {
        self.scaled(|size| if size == 0.0 { self.zero_scale } else { 0.0 })
    }

    /// Moves the inputs that are tiny beside the largest as if they were zeros with some rounding.
    pub fn tiny(&self) -> Distributed<f64> {
        let least = 1e-3 * self.zero_scale;
        self.scaled(|size| if 0.0 < size && size < least { least } else { 0.0 })
    }

    /// Moves the zeros so that all add alike to the derivative, as far as the `gradient` knows. None moves further than
    /// in [`zeros`](Self::zeros).
    pub fn equalized_zeros(&self, world: &Communicator, gradient: &Distributed<f64>) -> Result<Distributed<f64>> {
        let slopes = gradient.zip(self.at, |slope, &x| if x == 0.0 { slope.abs() } else { 0.0 });
        let [least, most] = range(world, &slopes.owned(world))?;
        let is_wide = most > WIDE_SPREAD * least;
        Ok(self
            .zeros()
            .zip(&slopes, |entry, slope| if is_wide { finite_or_zero(entry * (least / slope)) } else { 0.0 }))
    }
}
