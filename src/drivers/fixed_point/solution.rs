//! A converged state of any shape, with its derivatives of any order.

use ampi_tape::hook::shapes::Leaves;
use ampi_tape::{Dual, Real, Scalar, constants};

use super::iteration::{System, check_convergence};
use super::options::FixedPoint;
use crate::drivers::Distributed;
use crate::drivers::implicit::{self, Equations, Form, Method, Parameters, Solved, State};
use crate::drivers::scope::InScope;
use crate::drivers::shapes::{Lengths, copied, same};
use crate::drivers::vectors::duals;
use crate::error::{Result, error};
use crate::request::Private;

impl<'a> FixedPoint<'a> {
    /// The converged `state`, with its derivatives by the `parameters`. It is collective, as
    /// [`Communicator::call_external`](crate::Communicator::call_external) is.
    ///
    /// With `Real`s the tape gets one entry, and each sweep solves the adjoint equation there. With `Dual`s it solves for
    /// each tangent. `Real<Dual>` does both, and so gives Hessian-vector products.
    ///
    /// The vectors that the options see hold the state's scalars, and then each of its fields.
    ///
    /// # Errors
    /// On all ranks, if the equations fail, if the state leaves a residual above the
    /// [`state_tolerance`](Self::state_tolerance), or if a solve does not converge. An adjoint's is an error of its sweep.
    #[track_caller]
    pub fn solution<E, T: Scalar>(
        self,
        world: &impl InScope<'a>,
        equations: E,
        state: &State<E, f64>,
        parameters: &Parameters<E, T>,
    ) -> Result<State<E, T>>
    where
        E: Equations<T> + Equations<T::Untaped> + Equations<Real<T::Untaped>> + 'a,
        E: Equations<f64> + Equations<Dual> + Equations<Real>,
    {
        let host = world.host(Private);
        implicit::solution::<E, T, _>(
            host,
            &host.world.caller("FixedPoint::solution"),
            None,
            parameters,
            |parameters| {
                let solved = Solved::new(host.world, equations, copied(state), parameters);
                let sizes = self.examine_solved(&solved)?;
                Ok((solved, Iterations { options: self, sizes, is_recorded: false }))
            },
        )
    }

    /// Checks that the state is converged, and gives the size of each equation's terms.
    fn examine_solved<E: Equations<f64>>(&self, solved: &Solved<E>) -> Result<Vec<f64>> {
        if self.state_tolerance == f64::INFINITY {
            return Ok(Vec::new());
        }
        let Solved { world, parameters, .. } = solved;
        let (state, lengths) = (solved.lengths.vector(&solved.state)?, Lengths::of(&Leaves::of(parameters)));
        let outputs = world.private()?.agree_on(|| solved.evaluate(&state, parameters))?;
        let finding =
            self.examine(world, &state, &Distributed::local(lengths.vector(parameters)?), &outputs, &mut |u, p| {
                solved.evaluate(u, &same(lengths.leaves(&p.local).into_shape(parameters)))
            })?;
        let refusal = finding.refusal(world, finding.is_far_off || finding.is_nonlinear);
        refusal.map_or(Ok(finding.sizes), |refusal| Err(error!(NotConverged, "{refusal}")))
    }
}

struct Iterations<'a> {
    options: FixedPoint<'a>,
    sizes: Vec<f64>,
    /// Whether the equations have been recorded before.
    is_recorded: bool,
}

impl<E: Equations<f64> + Equations<Dual> + Equations<Real>> Method<E> for Iterations<'_> {
    fn form(&self) -> Form {
        if self.options.is_residual { Form::Residual } else { Form::Iteration }
    }

    fn solve(&mut self, solved: &Solved<E>, b: &[f64]) -> Result<Vec<f64>> {
        let (state, parameters) =
            (solved.lengths.vector(&solved.state)?, same(constants::<Dual, _>(&solved.parameters)));
        let tangents = |direction: &[f64]| {
            Ok(solved
                .evaluate::<Dual>(&duals(&state, direction), &parameters)?
                .into_iter()
                .map(Dual::tangent)
                .collect())
        };
        self.options.solve_for_tangent(&solved.world.private()?, tangents, b, &self.sizes)
    }

    fn solve_transposed(&mut self, solved: &Solved<E>, b: &[f64], is_value: bool) -> Result<Vec<f64>> {
        let Solved { world, state, parameters, lengths, .. } = solved;
        if !std::mem::replace(&mut self.is_recorded, true) {
            // All is active in the first recording, for the reason given in `examine_closure`.
            let all = vec![true; Leaves::of(parameters).fields.len()];
            solved.record::<f64>((state, true), (parameters, Some(&all)))?;
        }
        let guess = if is_value { self.options.guess(world, b.len(), b.len())? } else { vec![0.0; b.len()] };
        let recorded = solved.record::<f64>((state, true), (parameters, None))?;
        let by_step = &mut |seeds: &[f64]| recorded.by_state(lengths, seeds);
        let system = System { world: &world.private()?, by_step, b, weights: &lengths.vector(state)? };
        let (adjoint, convergence) = self.options.iterate(system, guess)?;
        check_convergence(convergence).map(|()| adjoint)
    }
}
