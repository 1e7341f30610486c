//! The misfit of a model, its gradient, and the search for its minimum. Every rank runs the optimizer, on the same numbers.

use std::cell::Cell;
use std::rc::Rc;

use ampi::checkpoint::Checkpointed;
use ampi::{Communicator, Field, Grid, Real, Result, Scalar, Sum};
use argmin::core::{CostFunction, Executor, Gradient};
use argmin::solver::linesearch::BacktrackingLineSearch;
use argmin::solver::linesearch::condition::ArmijoCondition;
use argmin::solver::quasinewton::LBFGS;

use crate::solver::{Block, Shot};
use crate::survey::{BACKGROUND, Survey};

/// A model's number for a point gives its speed. Whatever the optimizer tries, that stays where the steps are stable.
pub fn speed<T: Scalar>(model: T) -> T {
    (model.tanh() * 0.2 + 1.0) * BACKGROUND
}

pub struct Inversion<'a> {
    world: &'a Communicator,
    steps: usize,
    snapshots: usize,
    shots: Vec<Rc<Shot>>,
    damping: Field<f64, 1>,
}

impl<'a> Inversion<'a> {
    pub fn new(world: &'a Communicator, survey: &Survey, snapshots: usize) -> Result<Self> {
        let block = Rc::new(Block::new(world, survey.side)?);
        let shots = survey.sources().map(|source| Rc::new(Shot::new(&block, survey, source))).collect();
        let damping: Vec<_> = Grid::new([survey.side; 2]).points().map(|point| [survey.damping(point)]).collect();
        Ok(Self { world, steps: survey.steps(), snapshots, shots, damping: Field::constant(&damping) })
    }

    /// This rank's share of the misfit. On `Real`, each shot is one entry of the tape.
    fn share<T: Scalar>(&self, model: &[T]) -> Result<T> {
        let speeds: Vec<_> = model.iter().map(|&model| [speed(model)]).collect();
        let medium = [Field::new(&speeds), ampi::constants(&self.damping)];
        let run = |shot: &Rc<Shot>| {
            Checkpointed::new(shot.clone(), self.snapshots).run(self.world, self.steps, shot.at_rest(), &medium)
        };
        self.shots.iter().map(|shot| Ok(run(shot)?.2)).sum()
    }

    /// The sum of the squared differences from the recordings.
    pub fn misfit(&self, model: &[f64]) -> Result<f64> {
        self.world.all_reduce(self.share(model)?, Sum)
    }

    /// The misfit, and its gradient.
    pub fn gradient(&self, model: &[f64]) -> Result<(f64, Vec<f64>)> {
        let recording = self.world.record()?;
        let model: Vec<Real> = recording.replicated_input(model);
        let share = self.share(&model)?;
        let gradient = recording.gradient_of_sum(share)?.of(&model)?;
        Ok((self.world.all_reduce(share.value(), Sum)?, gradient))
    }

    /// Improves the uniform model by L-BFGS. `show` gets each iteration, its model, and the share of the misfit that is left.
    pub fn solve(&self, iterations: u64, show: impl Fn(u64, &[f64], f64)) -> anyhow::Result<Vec<f64>> {
        let start = vec![0.0; self.damping.len()];
        let problem = Problem { inversion: self, initial: self.misfit(&start)?, iteration: Cell::new(0), show };
        let solver = LBFGS::new(BacktrackingLineSearch::new(ArmijoCondition::new(1e-4)?).rho(0.3)?, 10);
        let result =
            Executor::new(problem, solver).configure(|state| state.param(start).max_iters(iterations)).run()?;
        Ok(result.state.best_param.expect("it started from one"))
    }
}

/// The misfit over that of the uniform model, as argmin takes it.
struct Problem<'a, Show> {
    inversion: &'a Inversion<'a>,
    initial: f64,
    iteration: Cell<u64>,
    show: Show,
}

impl<Show> CostFunction for Problem<'_, Show> {
    type Param = Vec<f64>;
    type Output = f64;

    fn cost(&self, model: &Vec<f64>) -> anyhow::Result<f64> {
        Ok(self.inversion.misfit(model)? / self.initial)
    }
}

impl<Show: Fn(u64, &[f64], f64)> Gradient for Problem<'_, Show> {
    type Param = Vec<f64>;
    type Gradient = Vec<f64>;

    /// L-BFGS asks for one at each model that it has accepted.
    fn gradient(&self, model: &Vec<f64>) -> anyhow::Result<Vec<f64>> {
        let (misfit, gradient) = self.inversion.gradient(model)?;
        (self.show)(self.iteration.replace(self.iteration.get() + 1), model, misfit / self.initial);
        Ok(gradient.iter().map(|entry| entry / self.initial).collect())
    }
}
