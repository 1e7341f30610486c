//! The weighted outputs along one direction: their derivative, their differences and their Taylor remainders.

use ampi_tape::Real;

use crate::communicator::Communicator;
use crate::drivers::Distributed;
use crate::drivers::function::Function;
use crate::drivers::stale::DriverRecording;
use crate::drivers::vectors::norm;
use crate::error::Result;

/// The steps are the powers of ten from 10⁻² to 10⁻⁹.
const EXPONENTS: std::ops::RangeInclusive<i32> = 2..=9;

/// The weighted sum of the outputs, as a function of the step from `at` along `direction`.
pub(super) struct Line<'a, F> {
    pub world: &'a Communicator,
    pub function: &'a F,
    pub at: &'a Distributed<f64>,
    pub direction: &'a Distributed<f64>,
    pub weights: &'a Distributed<f64>,
}

impl<F> Clone for Line<'_, F> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<F> Copy for Line<'_, F> {}

/// What the differences say of a derivative.
pub(super) struct Table {
    /// The most trustworthy central difference, its step, and its relative distance from the derivative.
    pub central: f64,
    pub step: f64,
    pub error: f64,
    /// How much the differences themselves are in doubt, relatively: by rounding, and from one step to the next.
    pub uncertainty: f64,
    /// The order of the Taylor remainder, unless that is lost in rounding.
    pub order: Option<f64>,
    /// Whether the slopes on the two sides stay apart as the step shrinks.
    pub has_corner: bool,
}

/// The sweep's derivative along a line, beside the differences.
pub(super) struct Comparison {
    pub gradient: Distributed<f64>,
    pub derivative: f64,
    /// The norm of the terms of `derivative`, which is the size that it has unless they cancel.
    pub scale: f64,
    pub table: Table,
}

impl Table {
    pub fn agrees(&self, tolerance: f64) -> bool {
        self.error <= tolerance && self.order.is_none_or(|order| order > 1.5)
    }

    /// Whether the differences are smooth and steady, and yet far from the derivative.
    pub fn clearly_disagrees(&self, tolerance: f64) -> bool {
        !self.has_corner && self.error > 100.0 * tolerance.max(self.uncertainty)
    }
}

/// The distance of `a` and `b`, relative to the larger. If both are near zero by chance, `scale` takes its place.
fn error(a: f64, b: f64, scale: f64) -> f64 {
    let error = if a == b { 0.0 } else { (a - b).abs() / a.abs().max(b.abs()).max(scale) };
    if error.is_nan() { f64::INFINITY } else { error }
}

pub(super) fn agree(a: f64, b: f64, scale: f64, tolerance: f64) -> bool {
    error(a, b, scale) <= tolerance
}

impl<F: Function<f64> + Function<Real>> Line<'_, F> {
    /// The outputs at `step`, with no agreement between the ranks.
    fn evaluate(&self, step: f64) -> Result<Distributed<f64>> {
        let moved = |&x: &f64, direction: &f64| if step * direction == 0.0 { x } else { x + step * direction };
        self.function.evaluate(self.world, &self.at.zip(self.direction, moved))
    }

    pub fn outputs(&self, step: f64) -> Result<Distributed<f64>> {
        self.world.private()?.agree_on(|| self.evaluate(step))
    }

    /// How each output changes from `middle` to `step`. All are NaN if the function refuses so long a step.
    pub fn changes(&self, middle: &Distributed<f64>, step: f64) -> Result<Distributed<f64>> {
        Ok(match self.world.private()?.try_on_all(|| self.evaluate(step))? {
            Some(outputs) => outputs.zip(middle, |moved, middle| moved - middle),
            None => middle.map(|_| f64::NAN),
        })
    }

    pub fn weighted_sum(&self, outputs: &Distributed<f64>) -> Result<f64> {
        outputs.weighted_sum(&self.world.private()?, self.weights)
    }

    pub fn compare(&self) -> Result<Comparison> {
        let (world, recording) = (self.world, DriverRecording::new(self.world)?);
        let inputs = recording.distributed_input(self.at);
        let outputs = recording.evaluate(|| self.function.evaluate(world, &inputs))?;
        recording.sweep_weighted(&outputs, std::slice::from_ref(self.weights))?;
        recording.refuse_stale("the function")?;
        let gradient = recording.adjoint(&inputs)?;
        drop(recording);
        let derivative = gradient.weighted_sum(world, self.direction)?;
        let scale = norm(world, &gradient.weighted(self.direction).owned(world))?;
        Ok(Comparison { table: self.differences(derivative, scale)?, gradient, derivative, scale })
    }

    fn differences(&self, derivative: f64, scale: f64) -> Result<Table> {
        let middle = self.outputs(0.0)?;
        let rounding = 100.0 * f64::EPSILON * self.weighted_sum(&middle.map(|y| y.abs()))?;
        let change = |step: f64| self.weighted_sum(&self.changes(&middle, step)?);
        let mut rows = Vec::new();
        for step in EXPONENTS.map(|exponent| 10_f64.powi(-exponent)) {
            let (below, above) = (change(-step)?, change(step)?);
            let remainder = (above - step * derivative).abs().max((below + step * derivative).abs());
            rows.push(Row {
                step,
                central: (above - below) / (2.0 * step),
                second_difference: (above + below).abs(),
                remainder,
            });
        }

        // At a stationary point there is no slope to compare with, so the slope a short step away stands in.
        let scale = if scale > 0.0 { scale } else { rows[1].second_difference / rows[1].step };
        let error_of = |row: &Row| error(row.central, derivative, scale);
        let closest = rows.iter().min_by(|a, b| error_of(a).total_cmp(&error_of(b))).expect("there are steps");
        let drift = |pair: &&[Row; 2]| {
            error(pair[0].central, pair[1].central, 0.0) + rounding / pair[1].step / pair[1].central.abs().max(scale)
        };
        let pair @ [_, steadiest] =
            rows.array_windows().min_by(|a, b| drift(a).abs().total_cmp(&drift(b).abs())).expect("there are steps");
        let best = if error_of(closest) < 0.1 * error_of(steadiest) { closest } else { steadiest };
        // A quantity's order is read from the two shortest steps at which it is still well above rounding.
        let order = |of: fn(&Row) -> f64, floor: &dyn Fn(&Row) -> f64| {
            let clear = rows.array_windows().rfind(|[_, next]| of(next) > floor(next));
            clear.map(|[row, next]| (of(row) / of(next)).log10())
        };
        let noise =
            rounding.max(10.0 * rows.last().map_or(0.0, |row| row.second_difference.min(1e-9 * best.central.abs())));
        Ok(Table {
            central: best.central,
            step: best.step,
            error: error_of(best),
            uncertainty: if drift(&pair).is_nan() { f64::INFINITY } else { drift(&pair) },
            order: order(|row| row.remainder, &|row| 10.0 * noise + row.step * 1e-5 * derivative.abs().max(scale)),
            has_corner: order(|row| row.second_difference, &|_| 10.0 * rounding).is_some_and(|order| order < 1.5),
        })
    }
}

struct Row {
    step: f64,
    central: f64,
    /// The second difference. It falls as the step at a kink, and as its square elsewhere.
    second_difference: f64,
    remainder: f64,
}
