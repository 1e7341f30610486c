//! What the benchmark needs of a workload, and its gradient at each level.

use ampi::{Arithmetic, Communicator, Field, Kernel, Real, Result, Scalar, Tape, TapeError};
use clap::ValueEnum;
use multiversion::multiversion;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Level {
    Operators,
    Preaccumulated,
    Kernel,
    Loop,
    Checkpointed,
}

pub type Objective<L, const FIELDS: usize, const W: usize> = fn(&L, [Vec<[Real; W]>; FIELDS]) -> Real;

/// An objective of `FIELDS` arrays with rows of `W` numbers, all of which are inputs.
pub trait Workload<const FIELDS: usize, const W: usize> {
    const LEVELS: &[Level] = &[Level::Operators, Level::Kernel, Level::Loop];

    fn start(&self) -> [Vec<[f64; W]>; FIELDS];

    /// Ordinary loops, which record each operation, or else each call of a kernel. On `f64` this is the baseline.
    ///
    /// It must be `#[inline(always)]`, or [`plain_with_simd`] would call code for the default instruction set.
    fn objective<T: Scalar, const KERNELS: bool>(&self, state: [Vec<[T; W]>; FIELDS]) -> T;

    /// The same loops with a part of them preaccumulated, if the workload has one that is worth it.
    const PREACCUMULATED: Option<Objective<Self, FIELDS, W>> = None;

    /// The same arithmetic at the loop level.
    fn objective_by_loops<T: Scalar>(&self, state: [Field<T, W>; FIELDS]) -> Result<T>;

    /// The loops as a checkpointed time loop. It must be there if [`LEVELS`](Self::LEVELS) has that.
    fn checkpointed(&self, _: &Communicator, _: &[Vec<[f64; W]>; FIELDS]) -> Result<Outcome<W>> {
        unreachable!("the workload does not have this level")
    }

    /// Records, sweeps and reads the gradient.
    fn differentiate(&self, world: &Communicator, level: Level, start: &[Vec<[f64; W]>; FIELDS]) -> Result<Outcome<W>> {
        if level == Level::Checkpointed {
            return self.checkpointed(world, start);
        }
        let tape = Tape::new();
        let (objective, gradient): (Real, Result<_, TapeError>) = if level == Level::Loop {
            let inputs = start.each_ref().map(|rows| tape.field_input(rows));
            let objective = self.objective_by_loops(inputs.clone())?;
            tape.gradient(objective)?;
            (objective, inputs.iter().map(|input| tape.field_adjoint(input)).collect())
        } else {
            let inputs = tape.input(start);
            let objective = match level {
                Level::Kernel => self.objective::<_, true>(inputs.clone()),
                Level::Preaccumulated => Self::PREACCUMULATED.expect("it has this level")(self, inputs.clone()),
                _ => self.objective::<_, false>(inputs.clone()),
            };
            (objective, tape.gradient(objective)?.of(inputs.as_slice()))
        };
        Ok(Outcome { objective: objective.value(), gradient: gradient?, tape_bytes: tape.statistics().bytes })
    }
}

/// The program on `f64`, compiled for the instruction sets that ampi's kernels and loops choose from.
#[multiversion(targets("x86_64+avx512f+avx512dq+avx512vl", "x86_64+avx2"))]
pub fn plain_with_simd<L: Workload<FIELDS, W>, const FIELDS: usize, const W: usize>(
    workload: &L,
    state: [Vec<[f64; W]>; FIELDS],
) -> f64 {
    workload.objective::<f64, false>(state)
}

pub struct Outcome<const W: usize> {
    pub objective: f64,
    pub gradient: Vec<Vec<[f64; W]>>,
    pub tape_bytes: usize,
}

/// Calls `kernel` as one entry, or operation by operation.
#[inline(always)]
pub fn call<K: Kernel, T: Scalar, const KERNELS: bool>(kernel: &K, input: K::Input<T>) -> K::Output<T> {
    if KERNELS { kernel.at(input) } else { kernel.evaluate(input) }
}

/// The sum of a row's squares.
struct Squares<const W: usize>;

impl<const W: usize> Kernel for Squares<W> {
    type Input<A: Arithmetic> = [A; W];
    type Output<A: Arithmetic> = [A; 1];

    #[inline(always)]
    fn evaluate<A: Arithmetic>(&self, row: [A; W]) -> [A; 1] {
        [row[1..].iter().fold(row[0] * row[0], |sum, &x| sum + x * x)]
    }
}

#[inline(always)]
pub fn sum_of_squares<T: Scalar, const W: usize, const KERNELS: bool>(state: &[Vec<[T; W]>]) -> T {
    state.iter().flatten().fold(T::zero(), |sum, &row| sum + call::<_, T, KERNELS>(&Squares, row)[0])
}

pub fn sum_of_squares_by_loops<T: Scalar, const W: usize>(state: &[Field<T, W>]) -> Result<T> {
    let mut sum = Field::zeros(1);
    state.iter().try_for_each(|field| Squares.for_each(field.read(..), sum.increment(0)))?;
    Ok(sum.to_vec()[0][0])
}
