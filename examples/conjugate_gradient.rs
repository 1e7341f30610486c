//! A conjugate-gradient solver that knows only `num_traits::Float`, differentiated through all its iterations.

use ampi::{Communicator, Result, Scalar, Sum};
use approx::assert_relative_eq;
use num_traits::Float;

const ROWS_PER_RANK: usize = 4;

/// Any library could have this: it gets its matrix and its dot product as closures.
fn conjugate_gradient<T: Float, E>(
    multiply: impl Fn(&[T]) -> Result<Vec<T>, E>,
    dot: impl Fn(&[T], &[T]) -> Result<T, E>,
    b: &[T],
    iterations: usize,
) -> Result<Vec<T>, E> {
    let plus = |a: &[T], factor: T, b: &[T]| a.iter().zip(b).map(|(&a, &b)| a + factor * b).collect::<Vec<_>>();
    let (mut x, mut residual, mut direction) = (vec![T::zero(); b.len()], b.to_vec(), b.to_vec());
    let mut squared = dot(b, b)?;
    for _ in 0..iterations {
        let product = multiply(&direction)?;
        let step = squared / dot(&direction, &product)?;
        (x, residual) = (plus(&x, step, &direction), plus(&residual, -step, &product));
        let before = std::mem::replace(&mut squared, dot(&residual, &residual)?);
        direction = plus(&residual, squared / before, &direction);
    }
    Ok(x)
}

/// Solves a tridiagonal system with `diagonal` and −1 beside it.
fn solve<T: Scalar>(world: &Communicator, diagonal: T, b: &[T]) -> Result<Vec<T>> {
    let (left, right) = (world.rank().checked_sub(1), Some(world.rank() + 1).filter(|&rank| rank < world.size()));
    let multiply = |x: &[T]| {
        let mut padded = [&[T::zero()], x, &[T::zero()]].concat();
        world.send_receive_into(&x[x.len() - 1], right, &mut padded[0], left)?;
        world.send_receive_into(&x[0], left, &mut padded[x.len() + 1], right)?;
        Ok(padded.windows(3).map(|x| diagonal * x[1] - x[0] - x[2]).collect())
    };
    let dot = |a: &[T], b: &[T]| world.all_reduce(a.iter().zip(b).map(|(&a, &b)| a * b).sum::<T>(), Sum);
    conjugate_gradient(multiply, dot, b, (ROWS_PER_RANK * world.size()).min(30))
}

fn main() {
    ampi::run(|world| {
        let load: Vec<f64> =
            (0..ROWS_PER_RANK).map(|row| 1.0 + ((world.rank() * ROWS_PER_RANK + row) as f64).sqrt()).collect();
        let recording = world.record()?;
        let (b, diagonal) = (recording.input(&load), recording.replicated_input(&3.0));
        let x = solve(world, diagonal, &b)?;
        let gradient = recording.gradient_of_sum(x.iter().zip(&b).map(|(&x, &b)| x * b).sum())?;
        println!("rank {}: dJ/db = {:.6?}", world.rank(), gradient.of(&b)?);

        // J = bᵀ A⁻¹ b has the derivatives 2 x by b, and −xᵀ x by the diagonal.
        let x = ampi::values(&x);
        assert_relative_eq!(gradient.of(&b[0])?, 2.0 * x[0], max_relative = 1e-9);
        let squares = world.all_reduce(x.iter().map(|x| x * x).sum::<f64>(), Sum)?;
        assert_relative_eq!(gradient.of(&diagonal)?, -squares, max_relative = 1e-9);
        Ok(())
    })
}

#[test]
fn runs() {
    ampi::testing::Job::new([1, 2, 3]).run_main(main);
}
