//! The weighted outputs along one direction: their derivative, their differences and their Taylor remainders.

use ampi_tape::Real;

use crate::communicator::Communicator;
use crate::drivers::Distributed;
use crate::drivers::function::Function;
use crate::error::Result;

/// The steps are the powers of ten from 10⁻² to 10⁻⁹.
const EXPONENTS: std::ops::RangeInclusive<i32> = 2..=9;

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
    /// The central difference that is to be believed, its step, and its relative distance from the derivative.
    pub central: f64,
    pub step: f64,
    pub error: f64,
    /// Of the Taylor remainder, unless that is lost in rounding.
    pub order: Option<f64>,
    /// Whether the slopes on the two sides stay apart as the step shrinks.
    pub has_corner: bool,
}

/// `scale` keeps a derivative that happens to be near zero from demanding more than rounding allows.
fn error(a: f64, b: f64, scale: f64) -> f64 {
    let error = if a == b { 0.0 } else { (a - b).abs() / a.abs().max(b.abs()).max(scale) };
    if error.is_nan() { f64::INFINITY } else { error }
}

pub(super) fn agree(a: f64, b: f64, scale: f64, tolerance: f64) -> bool {
    error(a, b, scale) <= tolerance
}

impl<F: Function<f64> + Function<Real>> Line<'_, F> {
    pub fn outputs(&self, step: f64) -> Result<Distributed<f64>> {
        self.function.evaluate(self.world, &self.at.zip(self.direction, |x, direction| x + step * direction))
    }

    /// The gradient, and the size that its product with a random direction usually has.
    pub fn gradient(&self) -> Result<(Distributed<f64>, f64)> {
        let recording = self.world.record()?;
        let inputs = recording.distributed_input(self.at);
        recording.sweep_weighted(&self.function.evaluate(self.world, &inputs)?, std::slice::from_ref(self.weights))?;
        let gradient = recording.distributed_adjoint(0, &inputs)?;
        let terms = gradient.zip(self.direction, |derivative, direction| derivative * direction);
        Ok((gradient, terms.dot(self.world, &terms)?.sqrt()))
    }

    pub fn differences(&self, derivative: f64, scale: f64) -> Result<Table> {
        let (middle, private) = (self.outputs(0.0)?, self.world.private()?);
        let rounding = 100.0 * f64::EPSILON * middle.map(|y| y.abs()).dot(&private, self.weights)?;
        // A function may refuse a long step.
        let change = |step: f64| match private.agree_to_go_on(self.outputs(step))? {
            Some(outputs) => outputs.zip(&middle, |moved, middle| moved - middle).dot(&private, self.weights),
            None => Ok(f64::NAN),
        };
        let mut rows = Vec::new();
        for step in EXPONENTS.map(|exponent| 10_f64.powi(-exponent)) {
            let (below, above) = (change(-step)?, change(step)?);
            let remainder = (above - step * derivative).abs().max((below + step * derivative).abs());
            rows.push(Row { step, central: (above - below) / (2.0 * step), bend: (above + below).abs(), remainder });
        }

        // At a stationary point there is no slope to compare with, so the slope a short step away stands in.
        let scale = if scale > 0.0 { scale } else { rows[1].bend / rows[1].step };
        let error_of = |row: &Row| error(row.central, derivative, scale);
        let closest = rows.iter().min_by(|a, b| error_of(a).total_cmp(&error_of(b))).expect("there are steps");
        let drift = |pair: &&[Row; 2]| {
            error(pair[0].central, pair[1].central, 0.0) + rounding / pair[1].step / pair[1].central.abs().max(scale)
        };
        let steadiest =
            &rows.array_windows().min_by(|a, b| drift(a).abs().total_cmp(&drift(b).abs())).expect("there are steps")[1];
        let best = if error_of(closest) < 0.1 * error_of(steadiest) { closest } else { steadiest };
        // The shortest steps at which a quantity still stands clear of rounding.
        let order = |of: fn(&Row) -> f64, floor: &dyn Fn(&Row) -> f64| {
            let clear = rows.array_windows().rfind(|[_, next]| of(next) > floor(next));
            clear.map(|[row, next]| (of(row) / of(next)).log10())
        };
        let noise = rounding.max(10.0 * rows.last().map_or(0.0, |row| row.bend.min(1e-9 * best.central.abs())));
        Ok(Table {
            central: best.central,
            step: best.step,
            error: error_of(best),
            order: order(|row| row.remainder, &|row| 10.0 * noise + row.step * 1e-5 * derivative.abs().max(scale)),
            has_corner: order(|row| row.bend, &|_| 10.0 * rounding).is_some_and(|order| order < 1.5),
        })
    }
}

struct Row {
    step: f64,
    central: f64,
    /// The step times the difference of the two one-sided slopes.
    bend: f64,
    remainder: f64,
}
