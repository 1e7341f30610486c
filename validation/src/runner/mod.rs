//! Runs a case through ampi's public API with every scalar, and compares the results.

mod carriers;
mod collectives;
mod machine;
mod messages;
mod ops;
mod requests;

use std::error::Error;

use ampi::{Communicator, Dual, Real, Recording, Sum, Value};
use machine::Machine;

use crate::batch::Verdict;
use crate::case::{Case, DIFFERENCE_STEP, compare, direction, scale};
use crate::reference;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Relative to the largest expected number.
const TOLERANCE: f64 = 1e-10;
const DIFFERENCE_TOLERANCE: f64 = 1e-6;
/// The weights of the objective in the directions of the vector sweep.
const MULTIPLES: [f64; 3] = [1.0, 0.0, -2.5];

/// This rank's verdict. A step that fails is the outer error, since the other ranks may then wait for ever.
pub fn check(world: &Communicator, case: &Case) -> Result<Verdict> {
    let mut check = Check { world, case, rank: world.rank(), verdict: Ok(()) };
    check.plain()?;
    check.tangents()?;
    check.gradient()?;
    check.hessian_product()?;
    Ok(check.verdict)
}

struct Check<'a> {
    world: &'a Communicator,
    case: &'a Case,
    rank: usize,
    verdict: Verdict,
}

impl Check<'_> {
    fn expect(&mut self, what: &str, got: &[f64], expected: &[f64], tolerance: f64) {
        self.verdict = self.verdict.clone().and_then(|()| compare(what, got, expected, tolerance));
    }

    fn run<T: ampi::Scalar>(&self, memory: Vec<T>) -> Result<Vec<T>> {
        let outputs = Machine::new(self.world, memory).run(&self.case.steps[self.rank])?;
        // A wildcard must not match a message of the next run.
        self.world.barrier()?;
        Ok(outputs)
    }

    fn run_and_compare<T: ampi::Scalar>(&mut self, scalar: &str, memory: Vec<T>) -> Result<Vec<T>> {
        let (outputs, values) = (self.run(memory)?, &self.case.values);
        self.expect(
            &format!("{scalar}: values"),
            &ampi::values(&outputs),
            &values[self.rank],
            TOLERANCE * scale(values),
        );
        Ok(outputs)
    }

    fn objective(&self, outputs: impl Iterator<Item = f64>) -> Result<f64> {
        let share: f64 = outputs.zip(&self.case.seeds[self.rank]).map(|(output, seed)| output * seed).sum();
        Ok(self.world.all_reduce(share, Sum)?)
    }

    /// The memory at the start, with the first directions as tangents.
    fn duals<const N: usize>(&self) -> Vec<Dual<f64, N>> {
        let dual = |(position, &x)| Dual::new(x, std::array::from_fn(|number| direction(number, self.rank, position)));
        self.case.memory[self.rank].iter().enumerate().map(dual).collect()
    }

    fn plain(&mut self) -> Result<()> {
        let case = self.case;
        self.run_and_compare("f64", case.memory[self.rank].clone())?;
        if case.smooth {
            let at = |distance| self.objective(self.run(case.moved(distance).swap_remove(self.rank))?.into_iter());
            let difference = (at(DIFFERENCE_STEP)? - at(-DIFFERENCE_STEP)?) / (2.0 * DIFFERENCE_STEP);
            self.expect(
                "the difference",
                &[difference],
                &[case.slope(0)],
                DIFFERENCE_TOLERANCE * scale(&case.gradient),
            );
        }
        Ok(())
    }

    fn tangents(&mut self) -> Result<()> {
        let (one, two) =
            (self.run_and_compare("Dual", self.duals::<1>())?, self.run_and_compare("Dual", self.duals::<2>())?);
        // A `Dual` knows of no pause.
        if !self.case.pauses() {
            let slopes = [
                self.objective(one.iter().map(|y| y.tangent()))?,
                self.objective(two.iter().map(|y| y.tangents()[0]))?,
                self.objective(two.iter().map(|y| y.tangents()[1]))?,
            ];
            let expected = [0, 0, 1].map(|number| self.case.slope(number));
            let largest = expected.iter().fold(scale(&self.case.gradient), |largest, slope| slope.abs().max(largest));
            self.expect("Dual: slopes", &slopes, &expected, TOLERANCE * largest);
        }
        Ok(())
    }

    fn expect_gradient(&mut self, what: &str, got: &[f64], multiple: f64) {
        let expected: Vec<f64> = self.case.gradient[self.rank].iter().map(|entry| entry * multiple).collect();
        self.expect(what, got, &expected, TOLERANCE * multiple.abs() * scale(&self.case.gradient));
    }

    /// Sweeps from no adjoints, with a multiple of the seeds in each direction.
    fn sweep<V: Value>(&self, recording: &Recording<V>, outputs: &[Real<V>], multiples: &[f64]) -> Result<()> {
        recording.set_directions(multiples.len());
        for (direction, multiple) in multiples.iter().enumerate() {
            let seeds: Vec<V> = self.case.seeds[self.rank].iter().map(|seed| V::constant(seed * multiple)).collect();
            recording.seed_direction(direction, outputs, &seeds)?;
        }
        Ok(recording.sweep()?)
    }

    fn gradient(&mut self) -> Result<()> {
        let recording = self.world.record()?;
        let inputs = recording.input(&self.case.memory[self.rank]);
        let outputs = self.run_and_compare("Real", inputs.clone())?;
        for (what, multiples) in
            [("gradient", &[1.0][..]), ("second gradient", &[1.0]), ("vector gradient", &MULTIPLES)]
        {
            self.sweep(&recording, &outputs, multiples)?;
            for (direction, &multiple) in multiples.iter().enumerate() {
                self.expect_gradient(what, &recording.adjoint_direction(direction, &inputs)?, multiple);
            }
        }
        Ok(())
    }

    fn hessian_product(&mut self) -> Result<()> {
        let recording = self.world.record_with::<Dual>()?;
        let inputs = recording.input(&self.duals::<1>());
        let outputs = self.run_and_compare("Real<Dual>", inputs.clone())?;
        self.sweep(&recording, &outputs, &[1.0])?;
        let adjoints: Vec<Dual> = recording.adjoint(&inputs)?;
        self.expect_gradient("Real<Dual>: gradient", &ampi::values(&adjoints), 1.0);
        // The interpreter refuses a program that is legal only by the order that a library happens to keep.
        if let Some(outcome) = reference::interpret(self.case).ok().filter(|_| !self.case.pauses()) {
            let product: Vec<f64> = adjoints.iter().map(|adjoint| adjoint.tangent()).collect();
            let tolerance = 100.0 * TOLERANCE * scale(&outcome.curvature);
            self.expect("Hessian-vector product", &product, &outcome.curvature[self.rank], tolerance);
        }
        Ok(())
    }
}
