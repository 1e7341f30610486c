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

/// A function that can only be recorded.
pub type OnReals<'a> = dyn Fn(&Distributed<Real>) -> Result<Distributed<Real>> + 'a;

/// A matrix that is the derivative of a vector. The calls are collective, and fail on all ranks or on none.
pub trait Products {
    /// Whether it has [`times`](Self::times). If not, its transpose is searched and coloured.
    fn has_tangents(&self) -> bool {
        true
    }

    /// The vector alone.
    fn vector(&self, at: &Distributed<f64>) -> Result<Distributed<f64>> {
        Ok(self.times(&at.map(|&value| Dual::new(value, [0.0; LANES])))?.map(|entry| entry.primal()))
    }
    /// The vector at the `inputs`, whose tangents are the matrix times theirs.
    fn times(&self, inputs: &Distributed<Tangents>) -> Result<Distributed<Tangents>>;

    /// The transposed matrix times the `weights`.
    fn transposed_times(&self, at: &Distributed<f64>, weights: &Vectors) -> Result<Vectors>;
}

pub struct Jacobian<'a, F>(pub &'a Communicator, pub &'a F);

impl<F: Function<Tangents> + Function<Real>> Products for Jacobian<'_, F> {
    fn times(&self, inputs: &Distributed<Tangents>) -> Result<Distributed<Tangents>> {
        self.0.private()?.agree_on(|| self.1.evaluate(self.0, inputs))
    }

    fn transposed_times(&self, at: &Distributed<f64>, weights: &Vectors) -> Result<Vectors> {
        let Self(world, function) = *self;
        Recorded::new(world, at, &|inputs| function.evaluate(world, inputs))?.transposed_times(weights)
    }
}

/// One recording of a function.
pub struct Recorded {
    recording: DriverRecording,
    inputs: Distributed<Real>,
    pub outputs: Distributed<Real>,
}

impl Recorded {
    pub fn new(world: &Communicator, at: &Distributed<f64>, function: &OnReals<'_>) -> Result<Self> {
        let recording = DriverRecording::new(world)?;
        let inputs = recording.distributed_input(at);
        let outputs = recording.evaluate(|| function(&inputs))?;
        Ok(Self { recording, inputs, outputs })
    }

    /// The transposed Jacobian times the `weights`.
    pub fn transposed_times(&self, weights: &Vectors) -> Result<Vectors> {
        let Self { recording, inputs, outputs } = self;
        recording.clear_adjoints();
        recording.sweep_weighted(outputs, &Vec::from_iter((0..LANES).map(|lane| weights.map(|lanes| lanes[lane]))))?;
        recording.refuse_stale("the function")?;
        let mut products = inputs.map(|_| [0.0; LANES]);
        for lane in 0..LANES {
            let adjoints = recording.adjoint_direction(lane, inputs)?;
            let all = products.local.iter_mut().chain(&mut products.replicated);
            all.zip(adjoints.iter()).for_each(|(lanes, &adjoint)| lanes[lane] = adjoint);
        }
        Ok(products)
    }
}

pub struct Hessian<'a, F>(pub &'a Communicator, pub &'a F);

impl<F: Function<Real<Tangents>>> Products for Hessian<'_, F> {
    fn times(&self, inputs: &Distributed<Tangents>) -> Result<Distributed<Tangents>> {
        Ok(function::gradient(self.0, self.1, inputs)?.1)
    }

    fn transposed_times(&self, at: &Distributed<f64>, weights: &Vectors) -> Result<Vectors> {
        Ok(self.times(&at.zip(weights, |&value, &lanes| Dual::new(value, lanes)))?.map(|entry| entry.tangents()))
    }
}
