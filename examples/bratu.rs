//! Newton's method for Bratu's problem, −Δu = λ eᵘ on the unit square, with a sparse Jacobian whose pattern ampi finds.

use ampi::function::Function;
use ampi::linear::Gmres;
use ampi::sparse::{Matrix, Pattern};
use ampi::{Communicator, Distributed, Max, Result, Scalar};

const SIDE: usize = 23;
const LAMBDA: f64 = 5.0;
const SPACING: f64 = 1.0 / (SIDE + 1) as f64;

/// The discrete equations. Each rank has some lines of the grid, and u is zero on the boundary.
struct Bratu;

impl<T: Scalar> Function<T> for Bratu {
    fn evaluate(&self, world: &Communicator, u: &Distributed<T>) -> Result<Distributed<T>> {
        let (below, above) = (world.rank().checked_sub(1), Some(world.rank() + 1).filter(|&rank| rank < world.size()));
        let (own, mut first, mut last) = (u.local.as_chunks::<SIDE>().0, [T::zero(); SIDE], [T::zero(); SIDE]);
        world.send_receive_into(&own[own.len() - 1], above, &mut first, below)?;
        world.send_receive_into(&own[0], below, &mut last, above)?;
        let residual = |lines: &[[T; SIDE]]| -> [T; SIDE] {
            let at = |i: usize| lines[1].get(i).copied().unwrap_or_default();
            let around = |i: usize| lines[0][i] + lines[2][i] + at(i.wrapping_sub(1)) + at(i + 1);
            std::array::from_fn(|i| at(i) * 4.0 - around(i) - at(i).exp() * (LAMBDA * SPACING * SPACING))
        };
        Ok(Distributed::local([&[first], own, &[last]].concat().windows(3).flat_map(residual).collect::<Vec<_>>()))
    }
}

/// A solver library would take the matrix's three arrays. This one gathers the whole vector for each product.
fn solve(world: &Communicator, matrix: &Matrix, b: &[f64]) -> Result<Vec<f64>> {
    let product = |x: &[f64]| {
        let (whole, mut y) = (world.all_gather_varcount(x)?.concat(), vec![0.0; x.len()]);
        matrix.entries().for_each(|(row, column, value)| y[row - matrix.rows().start] += value * whole[column]);
        Ok(y)
    };
    let mut x = vec![0.0; b.len()];
    assert!(Gmres::new(1e-9).solve(world, product, |_| (), b, &mut x)?.is_converged);
    Ok(x)
}

/// The largest value of the solution, by Picard's and Gauss and Seidel's iterations on one rank.
fn peak_by_relaxation() -> f64 {
    let mut u = [[0.0_f64; SIDE + 2]; SIDE + 2];
    for (j, i) in (0..400).flat_map(|_| (1..=SIDE).flat_map(|j| (1..=SIDE).map(move |i| (j, i)))) {
        let around = u[j - 1][i] + u[j + 1][i] + u[j][i - 1] + u[j][i + 1];
        u[j][i] += 1.82 * ((around + LAMBDA * SPACING * SPACING * u[j][i].exp()) / 4.0 - u[j][i]);
    }
    u[SIDE / 2 + 1][SIDE / 2 + 1]
}

fn run(world: &Communicator) -> Result<(), Box<dyn std::error::Error>> {
    if world.size() > SIDE {
        return Err(format!("the grid has lines for only {SIDE} ranks").into());
    }
    let lines = SIDE * (world.rank() + 1) / world.size() - SIDE * world.rank() / world.size();
    let (mut u, mut pattern, mut norms) =
        (Distributed::local(vec![0.0; lines * SIDE]), Pattern::new(world), Vec::new());
    for _ in 0..5 {
        let (residual, jacobian) = pattern.jacobian(&Bratu, &u)?;
        norms.push(residual.dot(world, &residual)?.sqrt());
        u.local.iter_mut().zip(solve(world, &jacobian, &residual.local)?).for_each(|(u, step)| *u -= step);
    }
    let peak = world.all_reduce(u.local.iter().copied().fold(0.0, f64::max), Max)?;
    if world.rank() == 0 {
        norms.iter().enumerate().for_each(|(step, norm)| println!("step {step}: residual {norm:.2e}"));
        println!("The peak is {peak:.10}. Each Jacobian took {} directions.", pattern.directions());
    }
    assert!(norms[3] < 10.0 * norms[2].powi(2) && norms[4] < 1e-12, "Newton's method converges quadratically");
    assert!(pattern.directions() <= 8 && pattern.searches() == 1);
    approx::assert_relative_eq!(peak, peak_by_relaxation(), max_relative = 1e-10);
    Ok(())
}

fn main() {
    ampi::run(run);
}

#[test]
fn newtons_method_finds_the_solution() {
    ampi::testing::on_ranks(3, run);
}
