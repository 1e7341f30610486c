//! A Jacobian or a Hessian as what it does to vectors.

use ampi_tape::{Dual, Real};

use crate::communicator::Communicator;
use crate::drivers::Distributed;
use crate::drivers::function::{self, Function};
use crate::drivers::stale::DriverRecording;
use crate::error::Result;

/// The directions of one run of the function.
pub const LANES: usize = 8;

/// A vector for each direction.
pub type Vectors = Distributed<[f64; LANES]>;

/// The scalar that carries the directions.
pub type Tangents = Dual<f64, LANES>;

/// A matrix that is the derivative of a vector. Both calls are collective, and fail on all ranks or on none.
pub trait Products {
    /// The vector, and the matrix times the `seeds`.
    fn times(&self, at: &Distributed<f64>, seeds: &Vectors) -> Result<(Distributed<f64>, Vectors)>;

    /// The transposed matrix times the `weights`.
    fn transposed_times(&self, at: &Distributed<f64>, weights: &Vectors) -> Result<Vectors>;
}

fn seeded(at: &Distributed<f64>, seeds: &Vectors) -> Distributed<Tangents> {
    at.zip(seeds, |&value, &tangents| Dual::new(value, tangents))
}

fn apart(results: &Distributed<Tangents>) -> (Distributed<f64>, Vectors) {
    (results.map(|result| result.primal()), results.map(|result| result.tangents()))
}

pub struct Jacobian<'a, F>(pub &'a Communicator, pub &'a F);

impl<F: Function<Tangents> + Function<Real>> Products for Jacobian<'_, F> {
    fn times(&self, at: &Distributed<f64>, seeds: &Vectors) -> Result<(Distributed<f64>, Vectors)> {
        let Self(world, function) = *self;
        Ok(apart(&world.private()?.agree_on(|| function.evaluate(world, &seeded(at, seeds)))?))
    }

    fn transposed_times(&self, at: &Distributed<f64>, weights: &Vectors) -> Result<Vectors> {
        let (Self(world, function), recording) = (self, DriverRecording::new(self.0)?);
        let inputs = recording.distributed_input(at);
        let outputs = recording.evaluate(|| function.evaluate(world, &inputs))?;
        recording.sweep_weighted(&outputs, &Vec::from_iter((0..LANES).map(|lane| weights.map(|lanes| lanes[lane]))))?;
        recording.refuse_stale("the function")?;
        let mut products = at.map(|_| [0.0; LANES]);
        for lane in 0..LANES {
            let adjoints = recording.adjoint_direction(lane, &inputs)?;
            let all = products.local.iter_mut().chain(&mut products.replicated);
            all.zip(adjoints.iter()).for_each(|(lanes, &adjoint)| lanes[lane] = adjoint);
        }
        Ok(products)
    }
}

pub struct Hessian<'a, F>(pub &'a Communicator, pub &'a F);

impl<F: Function<Real<Tangents>>> Products for Hessian<'_, F> {
    fn times(&self, at: &Distributed<f64>, seeds: &Vectors) -> Result<(Distributed<f64>, Vectors)> {
        Ok(apart(&function::gradient(self.0, self.1, &seeded(at, seeds))?.1))
    }

    fn transposed_times(&self, at: &Distributed<f64>, weights: &Vectors) -> Result<Vectors> {
        Ok(self.times(at, weights)?.1)
    }
}
