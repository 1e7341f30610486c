//! Whether the state that the user calls converged solves its equations.
//!
//! Each equation has its own unit, so its residual is compared with the size of its own terms: how much it changes when
//! the state does, relatively. But an entry whose true value is zero holds only rounding noise, and always looks
//! unconverged. So such an entry counts only if the derivatives depend on it, or if the residual's norm is large too.

use std::sync::Once;

use crate::communicator::Communicator;
use crate::drivers::Distributed;
use crate::drivers::vectors::{finite_or_zero, norm, perturbed};
use crate::error::Result;
use crate::op::{LogicalOr, Min};

/// The relative step that measures the terms' sizes.
const SHORT_STEP: f64 = 1e-6;
/// The relative step that measures curvature.
const LONG_STEP: f64 = 1e-3;
/// The terms' changes may cancel along one random direction, but hardly along so many.
const DIRECTIONS: u64 = 3;

/// Gives this rank's part of the next iterate or of the residual.
pub(super) type Evaluate<'a> = dyn FnMut(&[f64], &Distributed<f64>) -> Result<Vec<f64>> + 'a;

pub(super) struct Equations<'a> {
    pub private: &'a Communicator,
    pub is_residual: bool,
    pub state: &'a [f64],
    pub parameters: &'a Distributed<f64>,
    pub evaluate: &'a mut Evaluate<'a>,
}

/// What the residual says of a state. All but `sizes` is the same on all ranks.
#[derive(Default)]
pub(super) struct Finding {
    /// The norm of the residual over that of its terms, if it was measured.
    pub residual: Option<f64>,
    /// The size of each equation's terms.
    pub sizes: Vec<f64>,
    /// Whether the residual's norm is above the tolerance.
    pub is_far_off: bool,
    /// Whether the Jacobian depends on entries that are not converged.
    pub is_nonlinear: bool,
    /// Describes an equation whose residual is above the tolerance, if there is one.
    unsolved: Option<String>,
}

impl Finding {
    /// The error's text if `is_refused`. Otherwise an unsolved equation gets a warning, once in a process.
    pub fn refusal(&self, world: &Communicator, is_refused: bool) -> Option<String> {
        static WARNING: Once = Once::new();
        let text = format!(
            "the state is not converged: {}. Iterate further, or raise `state_tolerance`",
            self.unsolved.as_ref()?
        );
        if !is_refused && world.rank() == 0 {
            WARNING.call_once(|| eprintln!("ampi: at a fixed point, {text}"));
        }
        is_refused.then_some(text)
    }
}

impl Equations<'_> {
    fn residual(&self, state: &[f64], outputs: &[f64]) -> Vec<f64> {
        outputs.iter().zip(state).map(|(y, u)| if self.is_residual { *y } else { y - u }).collect()
    }

    /// How the `residual` changes on the way to another point. It is NaN if the step refuses that point.
    fn change(&mut self, residual: &[f64], state: &[f64], parameters: &Distributed<f64>) -> Result<Vec<f64>> {
        let outputs = self.private.try_on_all(|| (self.evaluate)(state, parameters))?.unwrap_or_default();
        let moved = self.residual(state, &outputs);
        Ok(residual.iter().enumerate().map(|(row, r)| moved.get(row).map_or(f64::NAN, |moved| moved - r)).collect())
    }

    fn any(&self, is_true: bool) -> Result<bool> {
        self.private.all_reduce(is_true, LogicalOr)
    }

    /// Judges the state, at which the step gives `outputs`. A converged one costs one more evaluation.
    pub fn examine(mut self, outputs: &[f64], tolerance: f64) -> Result<Finding> {
        let Self { private, state, parameters, .. } = self;
        let residual: Vec<f64> = self.residual(state, outputs).into_iter().map(finite_or_zero).collect();
        let rows = 0..residual.len();
        let mut sizes: Vec<f64> =
            rows.clone().map(|row| if self.is_residual { 0.0 } else { state[row].abs() }).collect();
        let mut is_unsolved = Vec::new();
        for seed in 0..DIRECTIONS {
            let change = self.change(&residual, &perturbed(state, SHORT_STEP, seed), parameters)?;
            for (size, change) in sizes.iter_mut().zip(change) {
                *size = if change.is_nan() { f64::INFINITY } else { size.max(change.abs() / SHORT_STEP) };
            }
            is_unsolved = rows.clone().map(|row| residual[row].abs() > tolerance * sizes[row]).collect();
            if !self.any(is_unsolved.contains(&true))? {
                break;
            }
        }
        let measured =
            |x: &[f64]| rows.clone().map(|row| if sizes[row].is_finite() { x[row] } else { 0.0 }).collect::<Vec<_>>();
        let (left, whole) = (norm(private, &measured(&residual))?, norm(private, &measured(&sizes))?);
        let mut finding =
            Finding { residual: Some(if left == 0.0 { 0.0 } else { left / whole }), ..Finding::default() };
        if self.any(is_unsolved.contains(&true))? {
            self.examine_unsolved(&mut finding, &residual, &sizes, is_unsolved, tolerance * whole)?;
        }
        Ok(Finding { sizes, ..finding })
    }

    fn examine_unsolved(
        &mut self,
        finding: &mut Finding,
        residual: &[f64],
        sizes: &[f64],
        mut is_unsolved: Vec<bool>,
        largest_norm: f64,
    ) -> Result<()> {
        let Self { private, state, parameters, .. } = *self;
        let moved = Distributed {
            local: perturbed(&parameters.local, SHORT_STEP, 0),
            replicated: perturbed(&parameters.replicated, SHORT_STEP, 1),
        };
        let by_parameters = self.change(residual, state, &moved)?;
        let rounding = |row: usize| {
            1e-14 * (finite_or_zero(by_parameters[row]).abs() / SHORT_STEP + sizes[row] + residual[row].abs())
        };
        (0..residual.len()).for_each(|row| is_unsolved[row] &= residual[row].abs() > 1e3 * rounding(row));

        let scaled = |step: f64, is_moved: &dyn Fn(usize) -> bool| {
            (0..state.len()).map(|row| state[row] * if is_moved(row) { 1.0 + step } else { 1.0 }).collect::<Vec<_>>()
        };
        let is_unsolved = |row: usize| is_unsolved.get(row) == Some(&true);
        let above = self.change(residual, &scaled(LONG_STEP, &is_unsolved), parameters)?;
        let below = self.change(residual, &scaled(-LONG_STEP, &is_unsolved), parameters)?;
        let is_curved = |row: usize| {
            (above[row] + below[row]).abs() > 0.01 * LONG_STEP * (above[row] - below[row]).abs() + rounding(row)
        };
        // A residual in proportion to the whole state is what remains of an iteration towards zero.
        let of_all = self.change(residual, &scaled(LONG_STEP, &|_| true), parameters)?;
        let has_source = |row: usize| (of_all[row] / LONG_STEP - residual[row]).abs() > 0.01 * residual[row].abs();

        let unsolved = || (0..residual.len()).filter(|&row| is_unsolved(row));
        let driven: Vec<f64> = unsolved().filter(|&row| has_source(row)).map(|row| residual[row]).collect();
        finding.is_far_off = norm(private, &driven)? > largest_norm;
        finding.is_nonlinear = self.any(unsolved().any(is_curved))?;
        let row = unsolved().find(|&row| if finding.is_nonlinear { is_curved(row) } else { has_source(row) });
        let mut text = Some(row.map(|row| {
            let (rank, left, size) = (private.rank(), residual[row], sizes[row]);
            format!("entry {row} on rank {rank} has the residual {left:.1e}, and terms of about {size:.1e}")
        }));
        let first = private.all_reduce(if row.is_some() { private.rank() } else { private.size() - 1 }, Min)?;
        private.broadcast_structure(&mut text, first)?;
        finding.unsolved = text.flatten();
        Ok(())
    }
}
