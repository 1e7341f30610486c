//! The design run: the least drag at fixed lift and thickness.
//!
//! The shape parameters keep the thickness by themselves. argmin's L-BFGS minimizes the drag plus a penalty on the
//! change in lift, and a last step or two restore the lift. Every rank runs the optimizer, on the same numbers.

mod progress;
pub mod shape;

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use ampi::{Real, Scalar};
use anyhow::{Result, ensure};
use argmin::core::{CostFunction, Executor, Gradient};
use argmin::solver::linesearch::BacktrackingLineSearch;
use argmin::solver::linesearch::condition::ArmijoCondition;
use argmin::solver::quasinewton::LBFGS;

use crate::euler::{Case, Forces};
use crate::flow::{self, Flow, Unconverged};
use crate::mesh::signed_area;
use crate::{adjoint, say};
pub use progress::Progress;
use shape::{Deformation, PARAMETERS, Profile};

/// The weight of the squared relative error in lift, against the share of drag that is left.
const PENALTY: f64 = 10.0;
/// The relative error in lift that counts as none.
const LIFT_TOLERANCE: f64 = 0.001;
/// L-BFGS stops when a design saves less than this share of the initial drag.
const STALLED: f64 = 2e-4;
/// A line search that needs more flow solves than this has failed.
const MAX_TRIALS: usize = 8;
/// A trial shape's flow solve starts from the last design's flow. If it needs more steps, the shape is rejected.
const MAX_FLOW_STEPS: usize = 60;

pub struct Optimum<'a> {
    pub case: Case<'a>,
    pub state: Flow,
    /// The forces on each design, from the initial one on.
    pub history: Vec<Forces<f64>>,
}

/// Makes at most `designs` designs before it restores the lift.
///
/// With a `folder`, it saves each there, and goes on from the one that it finds.
pub fn optimize<'a>(
    case: &Case<'a>,
    state: &Flow,
    profile: &Profile,
    designs: usize,
    folder: Option<&Path>,
) -> Result<Optimum<'a>> {
    let domain = case.domain;
    let forces = case.equations()?.forces(state)?;
    ensure!(forces.cd > 0.0, "there is no drag to remove: CD is {:.1e}", forces.cd);
    let file = folder.map(|folder| folder.join("design.json"));
    let progress = domain.share(|| Progress::load(file.as_deref(), forces))?;
    let deformation = Deformation::new(profile, domain.points());
    let mut last = Design { parameters: vec![0.0; PARAMETERS], case: case.clone(), state: state.clone(), forces };
    if progress.designs() > 0 {
        say!(domain, "Resuming from design {}.", progress.designs());
        last.parameters.clone_from(&progress.parameters);
        last.case.points = deformation.points(&last.parameters);
        last.state = flow::solve(&last.case, Some(state), 10 * MAX_FLOW_STEPS, drop)?;
        last.forces = last.case.equations()?.forces(&last.state)?;
    }

    say!(domain, "{:>8}{:>12}{:>12}{:>12}{:>14}", "design", "CL", "CD", "drag left", "flow solves");
    let search = RefCell::new(Search { deformation, file, progress, last, trial: None, trials: 0 });
    search.borrow().show();
    // A line search that fails ends L-BFGS. It is started again as long as its last run made more than one design.
    let mut left = designs.saturating_sub(search.borrow().progress.designs());
    while left > 0 {
        let line_search = BacktrackingLineSearch::new(ArmijoCondition::new(1e-4)?).rho(0.3)?;
        let solver = LBFGS::new(line_search, 2 * PARAMETERS).with_tolerance_cost(STALLED)?;
        let start = search.borrow().last.parameters.clone();
        Executor::new(Problem(&search), solver).configure(|state| state.param(start).max_iters(left as u64)).run()?;
        let now = designs.saturating_sub(search.borrow().progress.designs());
        left = if left - now > 1 { now } else { 0 };
    }
    let mut search = search.into_inner();
    search.restore_lift()?;
    Ok(Optimum { case: search.last.case, state: search.last.state, history: search.progress.history })
}

/// A shape and its flow.
struct Design<'a> {
    parameters: Vec<f64>,
    case: Case<'a>,
    state: Flow,
    forces: Forces<f64>,
}

struct Search<'a, 'p> {
    deformation: Deformation<'p>,
    file: Option<PathBuf>,
    progress: Progress,
    /// The last design that a line search accepted.
    last: Design<'a>,
    trial: Option<Design<'a>>,
    /// How many shapes were tried since the last design.
    trials: usize,
}

impl Search<'_, '_> {
    /// The change in lift, relative to the initial lift, or to 0.1 if the lift is smaller.
    fn lift_error<T: Scalar>(&self, forces: Forces<T>) -> T {
        let target = self.progress.history[0].cl;
        (forces.cl - target) / target.abs().max(0.1)
    }

    fn merit<T: Scalar>(&self, forces: Forces<T>) -> T {
        let error = self.lift_error(forces);
        forces.cd / self.progress.history[0].cd + error * error * PENALTY
    }

    /// The forces on a shape, unless its mesh folds or its flow does not converge.
    fn attempt(&mut self, parameters: &[f64]) -> Result<Option<Forces<f64>>> {
        if parameters == self.last.parameters {
            return Ok(Some(self.last.forces));
        }
        self.trials += 1;
        let case = Case { points: self.deformation.points(parameters), ..self.last.case.clone() };
        let (domain, points) = (case.domain, case.domain.with_ghosts(&case.points)?);
        let smallest = domain.mesh.cells.iter().map(|cell| signed_area(cell, &points)).fold(f64::INFINITY, f64::min);
        if domain.least(smallest)? <= 0.0 {
            return Ok(None);
        }
        let state = match flow::solve(&case, Some(&self.last.state), MAX_FLOW_STEPS, drop) {
            Err(error) if error.is::<Unconverged>() => return Ok(None),
            solved => solved?,
        };
        let forces = case.equations()?.forces(&state)?;
        self.trial = Some(Design { parameters: parameters.to_vec(), case, state, forces });
        Ok(Some(forces))
    }

    /// Makes the last trial a design, if it had these parameters.
    fn accept(&mut self, parameters: &[f64]) -> Result<()> {
        if let Some(trial) = self.trial.take().filter(|trial| trial.parameters == parameters) {
            self.last = trial;
            self.progress.parameters.clone_from(&self.last.parameters);
            self.progress.history.push(self.last.forces);
            if let Some(file) = self.file.as_ref().filter(|_| self.last.case.domain.is_root()) {
                self.progress.save(file)?;
            }
            self.show();
        }
        self.trials = 0;
        Ok(())
    }

    /// The gradient of `objective` by the shape parameters, at the last design.
    fn gradient(&self, objective: impl Fn(Forces<Real>) -> Real) -> Result<Vec<f64>> {
        let Design { parameters, case, state, .. } = &self.last;
        let derivatives = adjoint::solve(case, state, objective, adjoint::ROUGH)?;
        self.deformation.pull_back(case.domain.world, parameters, &derivatives.points)
    }

    /// Removes the error in lift that the penalty leaves, by Newton steps along the lift's gradient.
    fn restore_lift(&mut self) -> Result<()> {
        let mut share = 1.0;
        for _ in 0..MAX_TRIALS {
            let error = self.lift_error(self.last.forces);
            if error.abs() <= LIFT_TOLERANCE {
                return Ok(());
            }
            let gradient = self.gradient(|forces| self.lift_error(forces))?;
            let step = share * error / gradient.iter().map(|slope| slope * slope).sum::<f64>();
            let parameters: Vec<_> =
                self.last.parameters.iter().zip(gradient).map(|(at, slope)| at - step * slope).collect();
            match self.attempt(&parameters)? {
                Some(forces) if self.lift_error(forces).abs() < error.abs() => self.accept(&parameters)?,
                _ => share /= 2.0,
            }
        }
        let (lift, target) = (self.last.forces.cl, self.progress.history[0].cl);
        ensure!(
            self.lift_error(self.last.forces).abs() <= LIFT_TOLERANCE,
            "the lift is {lift:.5}, and no step brings it back to {target:.5}"
        );
        Ok(())
    }

    fn show(&self) {
        let (Forces { cl, cd }, number) = (self.last.forces, self.progress.designs());
        let left = 100.0 * cd / self.progress.history[0].cd;
        say!(self.last.case.domain, "{number:8}{cl:12.6}{cd:12.6}{left:11.1}%{:14}", self.trials);
    }
}

/// The search as argmin sees it. Its traits take `&self`, hence the `RefCell`.
struct Problem<'s, 'a, 'p>(&'s RefCell<Search<'a, 'p>>);

impl CostFunction for Problem<'_, '_, '_> {
    type Param = Vec<f64>;
    type Output = f64;

    fn cost(&self, parameters: &Vec<f64>) -> Result<f64> {
        let mut search = self.0.borrow_mut();
        ensure!(search.trials < MAX_TRIALS, "no step lowers the drag");
        Ok(search.attempt(parameters)?.map_or(f64::INFINITY, |forces| search.merit(forces)))
    }
}

impl Gradient for Problem<'_, '_, '_> {
    type Param = Vec<f64>;
    type Gradient = Vec<f64>;

    /// With Armijo's condition, the optimizer asks for a gradient only where a line search has settled.
    fn gradient(&self, parameters: &Vec<f64>) -> Result<Vec<f64>> {
        let mut search = self.0.borrow_mut();
        search.accept(parameters)?;
        search.gradient(|forces| search.merit(forces))
    }
}
