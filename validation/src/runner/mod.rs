//! Runs a case through ampi's public API with every scalar, and compares the results.

mod bytes;
mod carriers;
mod collectives;
mod copies;
mod machine;
mod messages;
mod ops;
mod requests;

use std::error::Error;

use ampi::{Communicator, Dual, Position, Real, Recording, Sum, Value};
use bytemuck::Pod;
use machine::{AtBoundary, Machine};

use crate::batch::{Skipped, Verdict};
use crate::case::{Boundary, Case, DIFFERENCE_STEP, compare, scale};
use crate::reference;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Relative to the largest expected number.
const TOLERANCE: f64 = 1e-10;
const DIFFERENCE_TOLERANCE: f64 = 1e-6;
/// The weights of the objective in the directions of the vector sweep.
const MULTIPLES: [f64; 3] = [1.0, 0.0, -2.5];

/// This rank's verdict on the results. A step that fails is an `Err` instead, which must end the job: the other ranks
/// may be waiting for this one.
pub fn check(world: &Communicator, case: &Case) -> Result<Verdict> {
    let mut check = Check { world, case, rank: world.rank(), verdict: Ok(None) };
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

/// A run on `Real`s.
struct Recorded<V: Value> {
    recording: Recording<V>,
    inputs: Vec<Real<V>>,
    outputs: Vec<Real<V>>,
    /// The ends of its ranges: the start, the end of the inputs, each mark, and the end.
    marks: Vec<Position>,
}

impl Check<'_> {
    fn expect(&mut self, what: &str, got: &[f64], expected: &[f64], tolerance: f64) {
        self.verdict =
            self.verdict.clone().and_then(|skipped| compare(what, got, expected, tolerance).and(Ok(skipped)));
    }

    fn skip(&mut self, skipped: Skipped) {
        self.verdict = self.verdict.clone().and(Ok(Some(skipped)));
    }

    fn run_with<T: ampi::Scalar + Pod>(&self, memory: Vec<T>, at_boundary: &mut AtBoundary) -> Result<Vec<T>> {
        let outputs = Machine::new(self.world, memory).run(&self.case.steps[self.rank], at_boundary)?;
        // A wildcard must not match a message of the next run.
        self.world.barrier()?;
        Ok(outputs)
    }

    /// Runs the case with no recording.
    fn run<T: ampi::Scalar + Pod>(&self, memory: Vec<T>) -> Result<Vec<T>> {
        self.run_with(memory, &mut |_| Ok(()))
    }

    fn expect_values<T: ampi::Scalar>(&mut self, scalar: &str, outputs: &[T]) {
        let (what, values) = (format!("{scalar}: values"), &self.case.values);
        self.expect(&what, &ampi::values(outputs), &values[self.rank], TOLERANCE * scale(values));
    }

    fn run_and_compare<T: ampi::Scalar + Pod>(&mut self, scalar: &str, memory: Vec<T>) -> Result<Vec<T>> {
        self.run(memory).inspect(|outputs| self.expect_values(scalar, outputs))
    }

    fn record_and_compare<V: Value>(&mut self, scalar: &str, memory: &[V]) -> Result<Recorded<V>> {
        let recording = self.world.record_with::<V>()?;
        let (start, (shared, own)) = (recording.position(), memory.split_at(self.case.replicated));
        let inputs = [recording.replicated_input(shared), recording.input(own)].concat();
        let mut marks = vec![start, recording.position()];
        let outputs = self.run_with(inputs.clone(), &mut |boundary| match boundary {
            Boundary::Mark => {
                marks.push(recording.position());
                Ok(())
            }
            Boundary::Rewind => recording.rewind(marks[marks.len() - 1]),
        })?;
        marks.push(recording.position());
        self.expect_values(scalar, &outputs);
        Ok(Recorded { recording, inputs, outputs, marks })
    }

    fn objective(&self, outputs: impl Iterator<Item = f64>) -> Result<f64> {
        let share: f64 = outputs.zip(&self.case.seeds[self.rank]).map(|(output, seed)| output * seed).sum();
        Ok(self.world.all_reduce(share, Sum)?)
    }

    /// The memory at the start, with the first directions as tangents.
    fn duals<const N: usize>(&self) -> Vec<Dual<f64, N>> {
        let dual = |(position, &x)| {
            Dual::new(x, std::array::from_fn(|number| self.case.direction(number, self.rank, position)))
        };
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
        // A pause does not stop a `Dual`, so its tangents are not those of the case.
        if self.case.pauses() {
            self.skip(Skipped::Pause);
            return Ok(());
        }
        let slopes = [
            self.objective(one.iter().map(|y| y.tangent()))?,
            self.objective(two.iter().map(|y| y.tangents()[0]))?,
            self.objective(two.iter().map(|y| y.tangents()[1]))?,
        ];
        let expected = [0, 0, 1].map(|number| self.case.slope(number));
        let largest = expected.iter().fold(scale(&self.case.gradient), |largest, slope| slope.abs().max(largest));
        self.expect("Dual: slopes", &slopes, &expected, TOLERANCE * largest);
        Ok(())
    }

    fn expect_gradient(&mut self, what: &str, got: &[f64], multiple: f64) {
        let expected: Vec<f64> = self.case.gradient[self.rank].iter().map(|entry| entry * multiple).collect();
        self.expect(what, got, &expected, TOLERANCE * multiple.abs() * scale(&self.case.gradient));
    }

    /// Clears the adjoints, and seeds each direction with a multiple of the case's seeds.
    fn seed<V: Value>(&self, recording: &Recording<V>, outputs: &[Real<V>], multiples: &[f64]) -> Result<()> {
        recording.set_directions(multiples.len());
        for (direction, multiple) in multiples.iter().enumerate() {
            let seeds: Vec<V> = self.case.seeds[self.rank].iter().map(|seed| V::constant(seed * multiple)).collect();
            recording.seed_direction(direction, outputs, &seeds)?;
        }
        Ok(())
    }

    fn gradient(&mut self) -> Result<()> {
        let Recorded { recording, inputs, outputs, marks } =
            self.record_and_compare("Real", &self.case.memory[self.rank])?;
        for (what, multiples) in
            [("gradient", &[1.0][..]), ("second gradient", &[1.0]), ("vector gradient", &MULTIPLES)]
        {
            self.seed(&recording, &outputs, multiples)?;
            recording.sweep()?;
            for (direction, &multiple) in multiples.iter().enumerate() {
                self.expect_gradient(what, &recording.adjoint_direction(direction, &inputs)?, multiple);
            }
        }
        self.seed(&recording, &outputs, &[1.0])?;
        marks.windows(2).rev().try_for_each(|range| recording.sweep_between(range[0], range[1]))?;
        self.expect_gradient("gradient by ranges", &recording.adjoint(&inputs)?, 1.0);
        Ok(())
    }

    fn hessian_product(&mut self) -> Result<()> {
        let Recorded { recording, inputs, outputs, .. } = self.record_and_compare("Real<Dual>", &self.duals::<1>())?;
        self.seed(&recording, &outputs, &[1.0])?;
        recording.sweep()?;
        let adjoints: Vec<Dual> = recording.adjoint(&inputs)?;
        self.expect_gradient("Real<Dual>: gradient", &ampi::values(&adjoints), 1.0);
        if self.case.pauses() {
            self.skip(Skipped::Pause);
        } else if let Ok(outcome) = reference::interpret(self.case) {
            let product: Vec<f64> = adjoints.iter().map(|adjoint| adjoint.tangent()).collect();
            let tolerance = 100.0 * TOLERANCE * scale(&outcome.curvature);
            self.expect("Hessian-vector product", &product, &outcome.curvature[self.rank], tolerance);
        } else {
            self.skip(Skipped::NoReference);
        }
        Ok(())
    }
}
