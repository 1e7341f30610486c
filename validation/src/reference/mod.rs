//! A serial interpreter of cases, with no MPI and no ampi: the source of expected values for random programs.
//!
//! It is as strict as the standard allows a library to be. A standard send waits for its receive and a collective for
//! all members, so it also finds out whether a program is legal.

mod collectives;
mod graph;
mod machine;
mod messages;

use machine::Machine;
pub(crate) use machine::StepId;

use crate::case::{Case, DIFFERENCE_STEP, Table, compare, scale};

/// What one run of a program gave.
pub(crate) struct Outcome {
    values: Table,
    gradient: Table,
    /// The Hessian times the first of the fixed directions.
    pub curvature: Table,
    /// Pairs of steps of which neither is legal without the other.
    pub partners: Vec<(StepId, StepId)>,
}

impl Outcome {
    fn agrees_with(&self, case: &Case, tolerance: f64) -> Result<(), String> {
        for (what, got, expected) in
            [("values", &self.values, &case.values), ("gradient", &self.gradient, &case.gradient)]
        {
            for (rank, (got, row)) in got.iter().zip(expected).enumerate() {
                compare(&format!("rank {rank}: {what}"), got, row, tolerance * scale(expected))?;
            }
        }
        Ok(())
    }
}

/// Why a program cannot serve as a case.
#[derive(Debug)]
pub(crate) enum Unfit {
    Illegal(String),
    /// Its result depends on timing, or on the rounding in reductions.
    Unstable,
}

/// Runs the program once, with exact reductions.
pub(crate) fn interpret(case: &Case) -> Result<Outcome, String> {
    Machine::new(case, &case.memory, None).run(&Vec::from_iter(0..case.ranks()))
}

/// Checks a case's expected results against the interpreter's.
pub fn confirm(case: &Case) -> Result<(), String> {
    interpret(case)?.agrees_with(case, 1e-10)
}

/// Fills in the expected values and gradient.
pub(crate) fn solve(mut case: Case) -> Result<Case, Unfit> {
    let outcome = interpret(&case).map_err(Unfit::Illegal)?;
    (case.values, case.gradient) = (outcome.values, outcome.gradient);

    // Each rank in turn runs as far ahead of the others as it can, and then as far behind.
    let in_order = Vec::from_iter(0..case.ranks());
    for round in 0..2 * case.ranks() {
        let mut priorities = in_order.clone();
        priorities.rotate_left(round / 2);
        if round % 2 == 1 {
            priorities.reverse();
        }
        let rounding = fastrand::Rng::with_seed(round as u64);
        let outcome = Machine::new(&case, &case.memory, Some(rounding)).run(&priorities).map_err(Unfit::Illegal)?;
        outcome.agrees_with(&case, 1e-12).map_err(|_| Unfit::Unstable)?;
    }

    let objective = |distance| {
        let outcome = Machine::new(&case, &case.moved(distance), None).run(&in_order).map_err(Unfit::Illegal)?;
        Ok(outcome.values.iter().flatten().zip(case.seeds.iter().flatten()).map(|(x, seed)| x * seed).sum::<f64>())
    };
    let difference = (objective(DIFFERENCE_STEP)? - objective(-DIFFERENCE_STEP)?) / (2.0 * DIFFERENCE_STEP);
    case.smooth = !case.pauses() && (difference - case.slope(0)).abs() <= 1e-7 * scale(&case.gradient);
    Ok(case)
}
