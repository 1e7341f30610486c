//! Vectors of `f64` that are spread over the ranks.

use crate::communicator::Communicator;
use crate::error::Result;
use crate::op::Sum;

#[inline]
pub fn add_scaled(sum: &mut [f64], factor: f64, x: &[f64]) {
    sum.iter_mut().zip(x).for_each(|(sum, x)| *sum += factor * x);
}

/// This rank's share of a dot product. Several partial sums let the additions overlap.
#[inline]
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let sums = a.iter().zip(b).fold([0.0; 8], |sums, (a, b)| std::array::from_fn(|k| sums[k] + a[k] * b[k]));
    sums.iter().sum::<f64>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f64>()
}

pub fn norm(world: &Communicator, x: &[f64]) -> Result<f64> {
    Ok(world.all_reduce(dot(x, x), Sum)?.sqrt())
}
