//! Whole derivatives of a function that is written once, generic over its scalar. All calls are collective.
//!
//! ```
//! use ampi::function::{self, Function};
//! use ampi::{Communicator, Distributed, Result, Scalar};
//!
//! /// The sum over the ranks of a x³.
//! struct Cubes;
//!
//! impl<T: Scalar> Function<T> for Cubes {
//!     fn evaluate(&self, _: &Communicator, x: &Distributed<T>) -> Result<Distributed<T>> {
//!         Ok(Distributed::local([x.replicated[0] * x.local[0].powi(3)]))
//!     }
//! }
//!
//! # ampi::testing::on_ranks(2, |world| {
//! let x = Distributed { local: vec![2.0], replicated: vec![5.0] };
//! let (value, gradient) = function::gradient(world, &Cubes, &x)?;
//! assert_eq!((value, gradient), (80.0, Distributed { local: vec![60.0], replicated: vec![16.0] }));
//!
//! let along_a = Distributed { local: vec![0.0], replicated: vec![1.0] };
//! assert_eq!(function::hessian_product(world, &Cubes, &x, &along_a)?.local, [12.0]);
//! # Ok(()) });
//! ```

use ampi_tape::{Dual, Real, Value};

use super::Distributed;
use super::stale::DriverRecording;
use crate::communicator::Communicator;
use crate::error::{At, Result, Site};
use crate::op::Sum;

/// How many rows of a Jacobian one sweep computes.
const ROWS_AT_ONCE: usize = 16;

/// A function of all ranks' inputs. Implement it for every `T` with the bounds that it needs.
pub trait Function<T> {
    /// The outputs. Where a driver needs one objective, that is the sum of them all.
    fn evaluate(&self, world: &Communicator, inputs: &Distributed<T>) -> Result<Distributed<T>>;
}

/// The objective and its gradient, by one sweep.
#[track_caller]
pub fn gradient<V: Value>(
    world: &Communicator,
    function: &impl Function<Real<V>>,
    at: &Distributed<V>,
) -> Result<(V, Distributed<V>)> {
    let recording = DriverRecording::<V>::new(world)?;
    let inputs = recording.distributed_input(at);
    let site = Site::here("function::gradient");
    let outputs = recording.evaluate(|| function.evaluate(world, &inputs)).at(site)?;
    recording.sweep_weighted(&outputs, &[outputs.map(|_| V::one())]).at(site)?;
    recording.refuse_stale("the function").at(site)?;
    let derivatives = recording.adjoint(&inputs)?;
    Ok((outputs.map(|output| output.primal()).sum(world)?, derivatives))
}

/// The objective's Hessian times `direction`, by one sweep of `Real<Dual>`.
#[track_caller]
pub fn hessian_product(
    world: &Communicator,
    function: &impl Function<Real<Dual>>,
    at: &Distributed<f64>,
    direction: &Distributed<f64>,
) -> Result<Distributed<f64>> {
    let at = seeded(world, at, [direction]).at(Site::here("function::hessian_product"))?;
    Ok(gradient(world, function, &at)?.1.map(|entry| entry.tangent()))
}

/// The outputs, and their derivatives in each of the `directions`, by one run of `Dual`.
#[track_caller]
pub fn tangents<const N: usize>(
    world: &Communicator,
    function: &impl Function<Dual<f64, N>>,
    at: &Distributed<f64>,
    directions: [&Distributed<f64>; N],
) -> Result<(Distributed<f64>, [Distributed<f64>; N])> {
    let site = Site::here("function::tangents");
    let inputs = seeded(world, at, directions).at(site)?;
    let outputs = world.private()?.agree_on(|| function.evaluate(world, &inputs)).at(site)?;
    Ok((
        outputs.map(|output| output.value()),
        std::array::from_fn(|direction| outputs.map(|output| output.tangents()[direction])),
    ))
}

/// The gradient of every output: first of the replicated ones, and then of each rank's own, in rank order.
///
/// One recording is swept for 16 outputs at a time. Each rank gets the columns of its inputs.
#[track_caller]
pub fn jacobian(
    world: &Communicator,
    function: &impl Function<Real>,
    at: &Distributed<f64>,
) -> Result<Vec<Distributed<f64>>> {
    let recording = DriverRecording::new(world)?;
    let inputs = recording.distributed_input(at);
    let site = Site::here("function::jacobian");
    let outputs = recording.evaluate(|| function.evaluate(world, &inputs)).at(site)?;
    let (shared, own) = (world.all_reduce(outputs.replicated.len(), crate::op::Max)?, outputs.local.len());
    let (first, all) = (shared + world.exclusive_scan(own, Sum)?.unwrap_or(0), shared + world.all_reduce(own, Sum)?);
    let unit = |row: usize| Distributed {
        local: (first..first + own).map(|index| f64::from(index == row)).collect(),
        replicated: (0..shared).map(|index| f64::from(index == row)).collect(),
    };
    let mut rows = Vec::with_capacity(all);
    while rows.len() < all {
        let weights: Vec<_> = (rows.len()..all).take(ROWS_AT_ONCE).map(unit).collect();
        recording.sweep_weighted(&outputs, &weights).at(site)?;
        recording.refuse_stale("the function").at(site)?;
        for direction in 0..weights.len() {
            rows.push(recording.adjoint_direction(direction, &inputs)?);
        }
    }
    Ok(rows)
}

fn seeded<const N: usize>(
    world: &Communicator,
    at: &Distributed<f64>,
    directions: [&Distributed<f64>; N],
) -> Result<Distributed<Dual<f64, N>>> {
    world.private()?.agree(directions.iter().try_for_each(|direction| at.check_lengths(direction)))?;
    let mut tangents = directions.map(|direction| direction.iter());
    Ok(at.map(|&value| Dual::new(value, tangents.each_mut().map(|entries| *entries.next().expect("it is as long")))))
}
