//! The flow solve: Newton's method, eased in by implicit steps in pseudo-time.

use std::array::from_fn;

use ampi::Max;
use ampi::linear::Gmres;
use anyhow::Result;

use crate::euler::gas::{Gas, State, dot, polar};
use crate::euler::{Case, Euler};
use crate::preconditioner::Preconditioner;

const FIRST_CFL: f64 = 10.0;
/// Below this, the solve gives up.
const LEAST_CFL: f64 = 1e-3;
/// The most by which one step changes a point's density or energy, as a share of it.
const LARGEST_CHANGE: f64 = 0.2;
/// The largest change of the state in the finite difference that stands for a product with the Jacobian.
const DIFFERENCE_STEP: f64 = 1e-7;
const LINEAR: Gmres = Gmres::new(1e-2).restart(80).max_iterations(80);

/// The state at each own point.
pub type Flow = Vec<State<f64>>;

#[derive(Debug, thiserror::Error)]
#[error(
    "the flow did not converge: the residual is {residual:.1e} after {steps} steps, and must reach {tolerance:.1e}. \
     Allow more with --max-steps; at this Mach number and angle there may also be no steady flow"
)]
pub struct Unconverged {
    steps: usize,
    residual: f64,
    tolerance: f64,
}

/// One step of the solve, the same on every rank.
pub struct Step {
    pub number: usize,
    pub cfl: f64,
    pub linear_iterations: usize,
    pub residual: f64,
}

/// Drives the residual down to rounding error, from `guess` or else from the free stream.
pub fn solve(case: &Case, guess: Option<&Flow>, max_steps: usize, mut show: impl FnMut(Step)) -> Result<Flow> {
    let (domain, euler) = (case.domain, case.equations::<f64>()?);
    let evaluate = |state: Flow| {
        let residual = euler.residual(&state)?;
        anyhow::Ok((domain.norm(residual.as_flattened())?, residual, state))
    };
    let (mut norm, mut residual, mut state) = evaluate(free_stream(&euler))?;
    // The energy fluxes are the largest terms of the residual, so they set its rounding error.
    let enthalpy = Gas::new(1.0, euler.stream.velocity(), 1.0).enthalpy;
    let tolerance = 8.0 * f64::EPSILON * enthalpy * domain.norm(&wave_speeds(&euler, &state)?)?;
    let mut cfl = FIRST_CFL;
    if let Some(guess) = guess {
        let cold = norm;
        (norm, residual, state) = evaluate(guess.clone())?;
        cfl *= (cold / norm).max(1.0);
    }

    let mut preconditioner = Preconditioner::new(&euler);
    let mut steps = 0;
    while norm > tolerance && steps < max_steps && cfl > LEAST_CFL {
        steps += 1;
        let time_term: Vec<_> = wave_speeds(&euler, &state)?.iter().map(|speed| speed / cfl).collect();
        let cycle = preconditioner.of_step(&euler, &state, &time_term)?;
        let mut decrement = vec![[0.0; 4]; state.len()];
        let linear = LINEAR.solve(
            domain.world,
            |direction| implicit_product(&euler, &state, &residual, &time_term, direction.as_chunks().0),
            |vector| cycle.solve(vector),
            residual.as_flattened(),
            decrement.as_flattened_mut(),
        )?;

        let (trial, shares): (Flow, Vec<f64>) =
            state.iter().zip(decrement).map(|(&old, decrement)| damp(old, decrement)).unzip();
        let least_share = domain.least(shares.into_iter().fold(1.0, f64::min))?;
        let trial = evaluate(trial)?;
        let next_cfl = adapt(cfl, trial.0 / norm, linear.residual, least_share);
        if next_cfl.is_ok() {
            (norm, residual, state) = trial;
        }
        show(Step { number: steps, cfl, linear_iterations: linear.iterations, residual: norm });
        cfl = next_cfl.unwrap_or_else(|retry| retry);
    }
    if norm <= tolerance { Ok(state) } else { Err(Unconverged { steps, residual: norm, tolerance }.into()) }
}

/// The next CFL number, as an error if the step must be taken again. A NaN counts as the worst.
fn adapt(cfl: f64, residual_growth: f64, linear_residual: f64, least_share: f64) -> Result<f64, f64> {
    let acceptable = residual_growth < 5.0 && linear_residual < 0.9 && least_share > 0.02;
    if !acceptable {
        Err(cfl.min(1e4) / 4.0)
    } else if linear_residual > 0.5 || least_share < 0.1 {
        Ok(cfl / 2.0)
    } else if least_share < 0.3 || residual_growth > 2.0 {
        Ok(cfl)
    } else if least_share < 1.0 || residual_growth > 0.5 {
        Ok(cfl * 2.0)
    } else {
        Ok(cfl * 4.0)
    }
}

/// The first guess: the free stream, with no momentum through the wall.
fn free_stream(euler: &Euler<f64>) -> Flow {
    let mut state = vec![Gas::new(1.0, euler.stream.velocity(), 1.0).state(); euler.domain.owned()];
    for (&point, &normal) in euler.domain.wall.iter().zip(&euler.normals.wall) {
        let ([density, x, y, energy], (_, n)) = (state[point], polar(normal));
        let across = dot([x, y], n);
        state[point] = [density, x - across * n[0], y - across * n[1], energy];
    }
    state
}

/// For each own point, its volume over its time step at a CFL number of 1.
fn wave_speeds(euler: &Euler<f64>, state: &[State<f64>]) -> Result<Vec<f64>> {
    let all = euler.domain.with_ghosts(state)?;
    let mut speeds = vec![0.0; all.len()];
    for ([a, b], normal) in euler.normals.with_edges(euler.domain) {
        let speed = Gas::of(from_fn(|k| (all[a][k] + all[b][k]) / 2.0)).spectral_radius(normal);
        speeds[a] += speed;
        speeds[b] += speed;
    }
    speeds.truncate(state.len());
    Ok(speeds)
}

/// The implicit step's matrix times `direction`. The step is solved to two digits only, so a finite difference of the
/// residual is accurate enough for the Jacobian.
fn implicit_product(
    euler: &Euler<f64>,
    state: &Flow,
    residual: &Flow,
    time_term: &[f64],
    direction: &[State<f64>],
) -> ampi::Result<Vec<f64>> {
    let largest = direction.iter().fold([0.0; 4], |largest, du| from_fn(|k| du[k].abs().max(largest[k])));
    let length = euler.domain.world.all_reduce(largest.into_iter().fold(0.0, f64::max), Max)? / DIFFERENCE_STEP;
    let step = length.recip();
    let moved: Flow = state.iter().zip(direction).map(|(u, du)| from_fn(|k| u[k] + step * du[k])).collect();
    let mut product = euler.residual(&moved)?;
    for (((row, before), du), time_term) in product.iter_mut().zip(residual).zip(direction).zip(time_term) {
        *row = from_fn(|k| (row[k] - before[k]) * length + time_term * du[k]);
    }
    Ok(product.into_flattened())
}

/// Subtracts as much of `decrement` as keeps density, energy and pressure well above zero. Returns the new state, and
/// the share that was subtracted.
fn damp(state: State<f64>, decrement: State<f64>) -> (State<f64>, f64) {
    let less = |share: f64| from_fn(|k| state[k] - share * decrement[k]);
    let most =
        LARGEST_CHANGE / LARGEST_CHANGE.max((decrement[0] / state[0]).abs()).max((decrement[3] / state[3]).abs());
    let mut shares = (0..8).map(|halvings| most * 0.5_f64.powi(halvings));
    let share = shares.find(|&share| Gas::of(less(share)).pressure > Gas::of(state).pressure / 2.0);
    share.map_or((state, 0.0), |share| (less(share), share))
}
