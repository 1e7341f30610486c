//! A black box on `f64` that communicates, with an adjoint that reaches the solver's live state.

use std::cell::Cell;
use std::rc::Rc;

use ampi::external::{External, Failure};
use ampi::{Communicator, Sum};
use approx::assert_relative_eq;

/// Divides a distributed vector by its length.
struct Normalize {
    world: Communicator,
    unit: Vec<f64>,
    length: f64,
    /// It is shared with the rest of the program.
    products: Rc<Cell<usize>>,
}

impl Normalize {
    fn dot(&self, a: &[f64], b: &[f64]) -> ampi::Result<f64> {
        self.world.all_reduce(a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>(), Sum)
    }
}

impl External for Normalize {
    fn value(&mut self, x: &[f64]) -> Result<Vec<f64>, Failure> {
        self.length = Some(self.dot(x, x)?.sqrt()).filter(|&length| length > 0.0).ok_or("the vector is zero")?;
        self.unit = x.iter().map(|x| x / self.length).collect();
        Ok(self.unit.clone())
    }

    fn adjoint(&mut self, of_unit: &[f64], of_x: &mut [f64]) -> Result<(), Failure> {
        let along = self.dot(of_unit, &self.unit)?;
        (0..of_x.len()).for_each(|k| of_x[k] = (of_unit[k] - along * self.unit[k]) / self.length);
        self.products.set(self.products.get() + 1);
        Ok(())
    }

    /// The Jacobian is symmetric.
    fn tangent(&mut self, of_x: &[f64], of_unit: &mut [f64]) -> Result<(), Failure> {
        self.adjoint(of_x, of_unit)
    }
}

fn main() {
    ampi::run(|world| {
        let (recording, products) = (world.record()?, Rc::new(Cell::new(0)));
        let x = recording.input(&[1.0, world.rank() as f64]);
        let normalize = Normalize { world: world.clone(), unit: Vec::new(), length: 0.0, products: products.clone() };
        let unit = world.call_external(normalize, &x)?;
        let taped = x[0] / world.all_reduce(x[0] * x[0] + x[1] * x[1], Sum)?.sqrt();

        let gradient = recording.gradients_of_sums(&[unit[0], taped])?;
        println!("rank {}: dJ/dx = {:?}", world.rank(), gradient.of(&x)?);
        assert_relative_eq!(gradient.of_direction(0, &x)?[..], gradient.of_direction(1, &x)?[..], epsilon = 1e-14);
        assert_eq!(products.get(), 2, "once for each direction");
        Ok(())
    })
}

#[test]
fn runs() {
    ampi::testing::Job::new([1, 2, 3]).run_main(main);
}
