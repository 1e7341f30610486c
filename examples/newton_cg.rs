//! An inverse problem by Newton-CG, with Hessian-vector products through a distributed linear solve.
//!
//! The state solves −u″ + eᵐ u = 1 on a ring of points. From u, the program recovers m.

use ampi::linear::System;
use ampi::{Communicator, Dual, Equations, Result, Scalar, Sum, Value, constants, values};
use approx::assert_relative_eq;

const POINTS_PER_RANK: usize = 4;

struct Absorption;

impl<T: Scalar> Equations<T> for Absorption {
    type State = Vec<T>;
    type Parameters = Vec<T>;

    fn evaluate(&self, world: &Communicator, u: &Vec<T>, m: &Vec<T>) -> Result<Vec<T>> {
        let (left, right) = ((world.rank() + world.size() - 1) % world.size(), (world.rank() + 1) % world.size());
        let (mut before, mut after) = (u[u.len() - 1], u[0]);
        world.send_receive_replace(&mut before, right, left)?;
        world.send_receive_replace(&mut after, left, right)?;
        let padded = [&[before], &u[..], &[after]].concat();
        Ok(padded.windows(3).zip(m).map(|(u, m)| u[1] * (m.exp() + 2.0) - u[0] - u[2]).collect())
    }
}

fn dot(world: &Communicator, a: &[f64], b: &[f64]) -> Result<f64> {
    world.all_reduce(a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>(), Sum)
}

fn plus(a: &[f64], factor: f64, b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a + factor * b).collect()
}

/// Conjugate gradients, for the state and for Newton's steps alike.
fn solve(
    world: &Communicator,
    multiply: impl Fn(&Vec<f64>) -> Result<Vec<f64>>,
    b: &[f64],
    tolerance: f64,
) -> Result<Vec<f64>> {
    let (mut x, mut residual, mut direction) = (vec![0.0; b.len()], b.to_vec(), b.to_vec());
    let mut square = dot(world, b, b)?;
    let enough = tolerance * tolerance * square;
    while square > enough {
        let product = multiply(&direction)?;
        let length = square / dot(world, &direction, &product)?;
        (x, residual) = (plus(&x, length, &direction), plus(&residual, -length, &product));
        let earlier = std::mem::replace(&mut square, dot(world, &residual, &residual)?);
        direction = plus(&residual, square / earlier, &direction);
    }
    Ok(x)
}

/// The solver sees only `f64`, whatever `T` is.
fn state<T: Scalar>(world: &Communicator, m: &Vec<T>) -> Result<Vec<T>> {
    let (ranks, plain) = (world.clone(), values(m));
    let system =
        System::symmetric(Absorption, move |b| solve(&ranks, |u| Absorption.evaluate(&ranks, u, &plain), b, 1e-14));
    system.solution(world, &constants::<T, _>(&vec![1.0; m.len()]), m)
}

/// The gradient of the misfit. With `Dual`s, its tangents are the Hessian times theirs.
fn gradient<V: Value>(world: &Communicator, m: &Vec<V>, observed: &[f64]) -> Result<Vec<V>> {
    let recording = world.record_with::<V>()?;
    let m = recording.input(m);
    let share = state(world, &m)?.iter().zip(observed).map(|(&u, &observed)| (u - observed) * (u - observed)).sum();
    Ok(recording.gradient_of_sum(share)?.of(&m)?)
}

fn hessian_times(world: &Communicator, m: &[f64], direction: &[f64], observed: &[f64]) -> Result<Vec<f64>> {
    let m = m.iter().zip(direction).map(|(&m, &direction)| Dual::new(m, [direction])).collect();
    Ok(gradient(world, &m, observed)?.into_iter().map(Dual::tangent).collect())
}

fn main() {
    ampi::run(|world| {
        let points = (0..POINTS_PER_RANK).map(|point| (world.rank() * POINTS_PER_RANK + point) as f64);
        let truth: Vec<f64> = points.map(|point| 2.0 + 0.15 * point.sin()).collect();
        let (observed, mut m) = (state(world, &truth)?, vec![2.0; POINTS_PER_RANK]);

        let slope = |step: f64| gradient(world, &plus(&m, step, &truth), &observed);
        let difference: Vec<f64> =
            plus(&slope(1e-5)?, -1.0, &slope(-1e-5)?).iter().map(|change| change / 2e-5).collect();
        assert_relative_eq!(hessian_times(world, &m, &truth, &observed)?[..], difference, max_relative = 1e-7);

        let error_of = |m: &[f64]| {
            world.all_reduce(plus(m, -1.0, &truth).iter().fold(0.0, |most, x| x.abs().max(most)), ampi::Max)
        };
        let mut error = error_of(&m)?;
        while error > 1e-7 {
            // Solving the more exactly the smaller the gradient is keeps the convergence quadratic.
            let slope = gradient(world, &m, &observed)?;
            let tolerance = dot(world, &slope, &slope)?.sqrt().min(0.1);
            m = plus(
                &m,
                -1.0,
                &solve(world, |direction| hessian_times(world, &m, direction, &observed), &slope, tolerance)?,
            );
            let earlier = std::mem::replace(&mut error, error_of(&m)?);
            if world.rank() == 0 {
                println!("the model is off by {error:.1e}");
            }
            assert!(error < 3.0 * earlier * earlier + 1e-13, "the error is not squared");
        }
        Ok(())
    })
}

#[test]
fn converges_quadratically() {
    ampi::testing::Job::new([3]).run_main(main);
}
