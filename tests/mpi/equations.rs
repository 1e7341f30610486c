//! Fixed points and linear solves on shapes with fields, at first and second order.

use std::cell::Cell;

use ampi::ErrorKind::{InvalidArgument, NotConverged};
use ampi::checkpoint::{Checkpointed, Simulation};
use ampi::fixed_point::FixedPoint;
use ampi::linear::System;
use ampi::testing::{Job, on_ranks};
use ampi::{Arithmetic, Communicator, Dual, Equations, Field, Kernel, Result, Scalar, Shape, values};
use approx::assert_relative_eq;

use crate::simulations::{column, squares};
use crate::{refused, ring};

/// A field, and a scalar that couples the ranks.
type Pair<T> = (Field<T, 1>, T);

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Iteration,
    Residual,
    Linear,
}

/// `own` times u, plus `coupled` times a contraction of u.
struct Coupling {
    own: f64,
    coupled: f64,
    is_linear: bool,
}

impl Kernel for Coupling {
    type Input<A: Arithmetic> = ([A; 1], [A; 1], [A; 1]);
    type Output<A: Arithmetic> = [A; 1];

    fn evaluate<A: Arithmetic>(&self, ([u], [p], [mean]): Self::Input<A>) -> [A; 1] {
        let term = if self.is_linear { u * p.sin() } else { (u * p).sin() + p * p };
        [u * self.own + (term * 0.3 + mean * p * 0.1) * self.coupled]
    }
}

impl Kind {
    fn kernel(self) -> Coupling {
        let (own, coupled) = if self == Self::Iteration { (0.0, 1.0) } else { (1.0, -1.0) };
        Coupling { own, coupled, is_linear: self == Self::Linear }
    }
}

impl<T: Scalar> Equations<T> for Kind {
    type State = Pair<T>;
    type Parameters = Pair<T>;

    fn evaluate(&self, world: &Communicator, (u, mean): &Pair<T>, (p, gain): &Pair<T>) -> Result<Pair<T>> {
        let (kernel, mut result, (left, right)) = (self.kernel(), Field::zeros(u.len()), ring(world));
        kernel.for_each((u.read(..), p.read(..), column([*mean]).read(0)), result.write(..))?;
        let mut first = u.to_vec()[0][0];
        world.send_receive_replace(&mut first, right, left)?;
        Ok((result, *mean * kernel.own + first * *gain * *gain * kernel.coupled))
    }
}

fn combined<T: Scalar>(terms: [(f64, &Pair<T>); 3]) -> Pair<T> {
    let fields = terms.map(|(factor, pair)| (factor, pair.0.to_vec()));
    let sum = |row: usize| fields.iter().map(|(factor, rows)| rows[row][0] * *factor).sum();
    (column((0..terms[0].1.0.len()).map(sum)), terms.iter().map(|(factor, pair)| pair.1 * *factor).sum())
}

/// The solution by iterating from `b`, which a tape differentiates step by step. A linear system has `b` on its right.
fn iterated<T: Scalar>(world: &Communicator, kind: Kind, b: &Pair<T>, p: &Pair<T>) -> Result<Pair<T>> {
    (0..50).try_fold(b.clone(), |u, _| match kind {
        Kind::Linear => Ok(combined([(1.0, &u), (1.0, b), (-1.0, &kind.evaluate(world, &u, p)?)])),
        _ => Kind::Iteration.evaluate(world, &u, p),
    })
}

fn transposed(world: &Communicator, b: &Pair<f64>, (p, gain): &Pair<f64>) -> Result<Pair<f64>> {
    let (rows, p, (left, right)) = (b.0.to_vec().concat(), p.to_vec().concat(), ring(world));
    let (mut x, mut mean) = (rows.clone(), b.1);
    for _ in 0..50 {
        let mut back = mean * gain * gain;
        world.send_receive_replace(&mut back, left, right)?;
        mean = b.1 + x.iter().zip(&p).map(|(x, p)| 0.1 * x * p).sum::<f64>();
        x = (0..x.len())
            .map(|row| rows[row] + 0.3 * p[row].sin() * x[row] + if row == 0 { back } else { 0.0 })
            .collect();
    }
    Ok((column(x), mean))
}

fn solved<T: Scalar>(world: &Communicator, kind: Kind, p: &Pair<T>) -> Result<Pair<T>> {
    let plain = values(p);
    let options = match kind {
        Kind::Iteration => FixedPoint::of_iteration(),
        Kind::Residual => FixedPoint::of_residual(),
        Kind::Linear => {
            let ([one, other], copy) = ([world.clone(), world.clone()], plain.clone());
            let system =
                System::new(kind, move |b| iterated(&one, kind, b, &plain), move |b| transposed(&other, b, &copy));
            return system.solution(world, p, p);
        }
    };
    options.tolerance(1e-13).solution(world, kind, &iterated(world, kind, &plain, &plain)?, p)
}

fn parameters(world: &Communicator) -> Pair<f64> {
    (column((0..3 + world.rank()).map(|row| 0.9 + 0.1 * ((row + world.rank()) as f64).cos())), 0.5)
}

fn objective<T: Scalar>((u, mean): Pair<T>) -> Result<T> {
    Ok(squares(&u)? * mean.exp())
}

/// Every word of the gradient: by the driver, and then through the iterations.
fn gradients<V: ampi::Value>(world: &Communicator, kind: Kind, at: &Pair<V>) -> Result<[Vec<f64>; 2]> {
    let recording = world.record_with::<V>()?;
    let p: Pair<ampi::Real<V>> = (recording.input(&at.0), recording.input(&[at.1])[0]);
    let before = recording.statistics();
    let solution = solved(world, kind, &p)?;
    assert_eq!(
        [recording.statistics().entries - before.entries, recording.statistics().variables - before.variables],
        [1, 2]
    );
    let of = |solution| {
        let (field, gain) = recording.gradient_of_sum(objective(solution)?)?.of(&p)?;
        Ok::<_, ampi::Error>([bytemuck::cast_slice(&field.to_vec()), bytemuck::cast_slice(&[gain])].concat())
    };
    Ok([of(solution)?, of(iterated(world, kind, &p, &p)?)?])
}

#[test]
fn solutions_have_the_derivatives_of_their_iterations_at_any_order() {
    Job::new([1, 3]).run(|world| {
        let plain = parameters(world);
        let duals = Shape::map_scalars(&plain, &mut |x: f64| Dual::new(x, [x.cos(), x * x]));
        let nested =
            Shape::map_scalars(&plain, &mut |x: f64| Dual::new(Dual::new(x, [1.0]), [Dual::new(x.cos(), [0.0])]));
        for kind in [Kind::Iteration, Kind::Residual, Kind::Linear] {
            for [found, expected] in [gradients(world, kind, &plain)?, gradients(world, kind, &duals)?] {
                assert_relative_eq!(found[..], expected, max_relative = 1e-9);
            }
            let [found, expected] =
                [solved(world, kind, &nested)?, iterated(world, kind, &nested, &nested)?].map(objective);
            assert_relative_eq!(
                bytemuck::cast::<_, [f64; 4]>(found?)[..],
                bytemuck::cast::<_, [f64; 4]>(expected?),
                max_relative = 1e-9
            );
        }
        Ok(())
    });
}

#[test]
fn a_solver_and_a_preconditioner_may_borrow_in_a_scope() {
    on_ranks(3, |world| {
        let (plain, calls) = (parameters(world), [const { Cell::new(0) }; 4]);
        let count = |index: usize| calls[index].set(calls[index].get() + 1);
        let state = iterated(world, Kind::Residual, &plain, &plain)?;
        let recording = world.record_with::<Dual>()?;
        let p = recording.input(&Shape::map_scalars(&plain, &mut Dual::variable));
        world.scope(|scope| {
            let solve = |b: &_| iterated(world, Kind::Linear, b, &plain).inspect(|_| count(0));
            let solve_transposed = |b: &_| transposed(world, b, &plain).inspect(|_| count(1));
            let x = System::new(Kind::Linear, solve, solve_transposed).solution(scope, &p, &p)?;
            let options = FixedPoint::of_residual().preconditioner(|_| count(2)).tangent_preconditioner(|_| count(3));
            recording.gradient_of_sum(objective(x)? + objective(options.solution(scope, Kind::Residual, &state, &p)?)?)
        })?;
        // A Hessian-vector product takes two solves of each kind.
        let calls = calls.map(Cell::into_inner);
        assert!(calls[..2] == [2, 2] && calls[2] > 0 && calls[3] > 0, "{calls:?}");
        Ok(())
    });
}

#[test]
fn what_does_not_solve_the_equations_is_refused() {
    on_ranks(3, |world| {
        let (recording, plain) = (world.record()?, parameters(world));
        let p = recording.input(&plain);
        let far_off = FixedPoint::of_iteration().solution(world, Kind::Iteration, &plain, &p);
        refused(far_off, NotConverged, &["the state is not converged"]);
        refused(
            System::symmetric(Kind::Linear, |b| Ok(b.clone())).solution(world, &p, &p),
            NotConverged,
            &["|b - A x|"],
        );
        let rank = world.rank();
        let short = System::symmetric(Kind::Linear, move |b| Ok(if rank == 1 { (column([]), 0.0) } else { b.clone() }));
        refused(short.solution(world, &p, &p), InvalidArgument, &["fields of [4] numbers"]);

        let solve = |b: &_| iterated(world, Kind::Linear, b, &plain);
        let not_symmetric = world.scope(|world| {
            recording.gradient_of_sum(System::symmetric(Kind::Linear, solve).solution(world, &p, &p)?.1)
        });
        refused(not_symmetric, NotConverged, &["the transposed solver"]);
        Ok(())
    });
}

#[test]
fn a_solver_is_never_given_only_zeros() {
    on_ranks(3, |world| {
        let (recording, plain) = (world.record()?, parameters(world));
        let p = recording.input(&plain);
        let solve = |b: &_| iterated(world, Kind::Linear, b, &plain);
        let system = System::new(Kind::Linear, solve, |_| Err(ampi::Error::other("it divides by zero")));
        let gradient = world.scope(|world| recording.gradient_of_sum(system.solution(world, &p, &p)?.1 * 0.0 + p.1))?;
        assert_eq!(gradient.of(&p.1)?, 1.0);
        Ok(())
    });
}

/// Each step solves for the next state, with the last one as the parameters.
struct Implicit;

impl<T: Scalar> Simulation<T> for Implicit {
    type State = Pair<T>;
    type Parameters = [T; 0];

    fn step(&self, world: &Communicator, index: usize, state: Pair<T>, _: &[T; 0]) -> Result<Pair<T>> {
        solved(world, [Kind::Residual, Kind::Linear][index % 2], &state)
    }
}

#[test]
fn a_checkpointed_step_may_solve_on_fields() {
    on_ranks(3, |world| {
        let recording = world.record()?;
        let first = recording.input(&parameters(world));
        let last = Checkpointed::new(Implicit, 2).run(world, 2, first.clone(), &[])?;
        let taped = [Kind::Residual, Kind::Linear]
            .into_iter()
            .try_fold(first.clone(), |u, kind| iterated(world, kind, &u, &u))?;
        let gradient = recording.gradients_of_sums(&[objective(last)?, objective(taped)?])?;
        let [found, expected] = [0, 1].map(|direction| {
            let (field, gain) = gradient.of_direction(direction, &first).unwrap();
            [field.to_vec().concat(), vec![gain]].concat()
        });
        assert_relative_eq!(found[..], expected, max_relative = 1e-9);
        Ok(())
    });
}
