//! Vectors of `f64` that are spread over the ranks.

use std::ops::Mul;

use ampi_tape::Dual;

use crate::communicator::Communicator;
use crate::error::Result;
use crate::op::{Max, Sum};
use crate::wire::mix;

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

/// 2⁶⁰⁰. Scaled by it or by its inverse, which is exact, the smallest and the largest numbers can be squared.
const RESCALE: f64 = f64::from_bits((1023 + 600) << 52);

/// The sum of the squares, in one of three places: scaled up, as it is, or scaled down (after Blue, 1978).
fn squares(x: &[f64]) -> [f64; 3] {
    let scaled = |factor: f64| x.iter().map(|x| (x * factor).powi(2)).sum();
    match dot(x, x) {
        sum if sum < 1e-280 => [scaled(RESCALE), 0.0, 0.0],
        sum if sum > 1e280 => [0.0, 0.0, scaled(RESCALE.recip())],
        sum => [0.0, sum, 0.0],
    }
}

fn root([small, middle, large]: [f64; 3]) -> f64 {
    middle.sqrt().hypot(small.sqrt() / RESCALE).hypot(large.sqrt() * RESCALE)
}

/// The Euclidean norm of this rank's part. No square underflows or overflows.
pub fn local_norm(x: &[f64]) -> f64 {
    root(squares(x))
}

/// As [`local_norm`], of the whole vector.
pub fn norm(world: &Communicator, x: &[f64]) -> Result<f64> {
    Ok(root(world.all_reduce(squares(x), Sum)?))
}

/// Zero in place of an infinity or a NaN.
pub fn finite_or_zero(x: f64) -> f64 {
    if x.is_finite() { x } else { 0.0 }
}

/// The largest of all ranks' `sizes` over the smallest. Those that are zero or not finite do not count.
pub fn spread(world: &Communicator, sizes: &[f64]) -> Result<f64> {
    let [smallest, largest] = range(world, sizes)?;
    Ok(largest / smallest)
}

/// The smallest and the largest magnitude of the entries that are finite and not zero, or infinity and zero.
pub fn range(world: &Communicator, x: &[f64]) -> Result<[f64; 2]> {
    let sizes = x.iter().map(|&x| finite_or_zero(x).abs()).filter(|&size| size > 0.0);
    let own = sizes.fold([f64::NEG_INFINITY, 0.0], |[low, high], size| [low.max(-size), size.max(high)]);
    let [low, high] = world.all_reduce(own, Max)?;
    Ok([-low, high])
}

/// A number between 0.5 and 1.5 in size, of either sign. One `key` gives one number on all ranks.
pub fn random<const N: usize>(key: [u64; N]) -> f64 {
    let bits = mix([mix(key)]);
    (0.5 + (bits >> 12) as f64 / (1_u64 << 52) as f64) * if bits & 1 << 11 == 0 { 1.0 } else { -1.0 }
}

/// `x`, with each entry larger by about `step` times itself. None shrinks, so one that encodes an index still does.
pub fn perturbed<T: Copy + Mul<f64, Output = T>>(x: &[T], step: f64, seed: u64) -> Vec<T> {
    x.iter().zip(0..).map(|(&x, index)| x * (1.0 + step * random([seed, index]).abs())).collect()
}

pub fn duals(values: &[f64], tangents: &[f64]) -> Vec<Dual> {
    values.iter().zip(tangents).map(|(&value, &tangent)| Dual::new(value, [tangent])).collect()
}
