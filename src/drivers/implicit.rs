//! The solution u of F(u, p) = 0 as one entry of a recording, at any order.
//!
//! With A = ∂F/∂u, the adjoint ψ solves Aᵀ ψ = ū, and the parameters get −(∂F/∂p)ᵀ ψ. Solvers work on `f64`. A `Dual`
//! u or ψ is found by correction: once its value is known, the tangent of its equation's residual is linear in its own
//! tangent, with the same A. So each tangent costs one more solve, and no iteration is ever differentiated.

use std::any::type_name;
use std::rc::Rc;
use std::sync::Arc;

use ampi_tape::hook::shapes::{self as hook, Adjoints, Held, Leaves};
use ampi_tape::{Real, Scalar, Shape, Value};
use bytemuck::{cast_slice, cast_slice_mut};

use super::external::Computed;
use super::scope::Host;
use super::shapes::{self, Lengths, same};
use super::stale::DriverRecording;
use crate::communicator::Communicator;
use crate::context::Caller;
use crate::error::{At, Result};

/// Equations for a state, written once for every scalar `T`.
#[diagnostic::on_unimplemented(note = "a driver runs them on several scalars, so write `impl<T: Scalar> Equations<T>`")]
pub trait Equations<T> {
    /// This rank's unknowns, in any [`Shape`]. It may hold fields and plain data.
    type State: Shape<Scalar = T> + 'static;

    /// What the equations depend on, and derivatives are wanted by. Plain data can stay in `self`.
    type Parameters: Shape<Scalar = T> + 'static;

    /// A number for each unknown: the next iterate, the residual, or a matrix times `state`. It may communicate.
    fn evaluate(&self, world: &Communicator, state: &Self::State, parameters: &Self::Parameters)
    -> Result<Self::State>;
}

pub(super) type State<E, T> = <E as Equations<T>>::State;
pub(super) type Parameters<E, T> = <E as Equations<T>>::Parameters;

macro_rules! pointer {
    ($pointer:ty) => {
        impl<T, E: Equations<T> + ?Sized> Equations<T> for $pointer {
            type State = E::State;
            type Parameters = E::Parameters;

            fn evaluate(&self, world: &Communicator, state: &E::State, parameters: &E::Parameters) -> Result<E::State> {
                E::evaluate(self, world, state, parameters)
            }
        }
    };
}

pointer!(&E);
pointer!(Box<E>);
pointer!(Rc<E>);
pointer!(Arc<E>);

/// The user's equations at their solution, without derivatives.
pub(super) struct Solved<E: Equations<f64>> {
    pub world: Communicator,
    pub equations: E,
    pub state: E::State,
    pub parameters: E::Parameters,
    pub lengths: Lengths,
}

impl<E: Equations<f64>> Solved<E> {
    pub fn new(world: &Communicator, equations: E, state: E::State, parameters: E::Parameters) -> Self {
        Self { world: world.clone(), equations, lengths: Lengths::of(&Leaves::of(&state)), state, parameters }
    }

    /// The state that holds these `numbers`.
    pub fn shaped<V: Value, S: 'static>(&self, numbers: &[V]) -> S {
        same(self.lengths.leaves(numbers).into_shape(&self.state))
    }

    /// The user's function at the state with these `numbers`. The caller agrees on the outcome.
    pub fn evaluate<V: Value>(&self, numbers: &[V], parameters: &Parameters<E, V>) -> Result<Vec<V>>
    where
        E: Equations<V>,
    {
        self.lengths.vector(&Equations::<V>::evaluate(&self.equations, &self.world, &self.shaped(numbers), parameters)?)
    }

    /// Records the user's function. The state is active if `by_state`, and the parameters if their `active` fields are given.
    pub fn record<V: Value>(
        &self,
        (state, by_state): (&impl Shape<Scalar = V>, bool),
        (parameters, active): (&impl Shape<Scalar = V>, Option<&[bool]>),
    ) -> Result<Recorded<V>>
    where
        E: Equations<Real<V>>,
    {
        let recording = DriverRecording::<V>::new(&self.world)?;
        let u: State<E, Real<V>> =
            if by_state { same(recording.input(state)) } else { shapes::passive::<Real<V>, _>(state) };
        let p: Parameters<E, Real<V>> = match active {
            Some(active) => same(recording.parameter_inputs(parameters, 0, active).into_shape(parameters)),
            None => shapes::passive::<Real<V>, _>(parameters),
        };
        let mut outputs = self.world.private()?.agree_on(|| {
            let outputs = Equations::<Real<V>>::evaluate(&self.equations, &self.world, &u, &p)?;
            self.lengths.check(&Leaves::of(&outputs)).map(|()| shapes::variables(&outputs))
        })?;
        recording.capture(&mut outputs.scalars);
        Ok(Recorded { recording, state: shapes::variables(&u), parameters: shapes::variables(&p), outputs })
    }
}

/// One recording of the user's function.
pub(super) struct Recorded<V: Value> {
    recording: DriverRecording<V>,
    state: Leaves<Real<V>>,
    parameters: Leaves<Real<V>>,
    outputs: Leaves<Real<V>>,
}

impl<V: Value> Recorded<V> {
    fn sweep(&self, lengths: &Lengths, weights: &[V]) -> Result<()> {
        let recording = &self.recording;
        recording.clear_adjoints();
        let seeded = hook::seed(&recording.tape, 0, &self.outputs, lengths.adjoints(weights));
        recording.sweep_seeded(seeded.err().map(Into::into))?;
        recording.refuse_stale("the function of the equations")
    }

    /// The transposed Jacobian by the state, times `weights`.
    pub fn by_state(&self, lengths: &Lengths, weights: &[V]) -> Result<Vec<V>> {
        self.sweep(lengths, weights)?;
        Ok(lengths.vector_of_adjoints(self.recording.take_adjoints(&self.state)?))
    }
}

/// What F is, in terms of the user's function f.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    /// u − f(u, p)
    Iteration,
    /// f(u, p) − b, with a right-hand side b or none.
    Residual,
}

impl Form {
    /// F without its b, or a product with A or Aᵀ, from the same with f.
    fn of<V: Value>(self, x: &[V], mut of_function: Vec<V>) -> Vec<V> {
        if self == Self::Iteration {
            of_function.iter_mut().zip(x).for_each(|(y, &x)| *y = x - *y);
        }
        of_function
    }
}

/// Solves with A and with its transpose, on `f64`. Both are collective.
pub(super) trait Method<E: Equations<f64>> {
    fn form(&self) -> Form;

    fn solve(&mut self, solved: &Solved<E>, b: &[f64]) -> Result<Vec<f64>>;

    /// `is_value` tells the solve for ψ's value from those for its tangents.
    fn solve_transposed(&mut self, solved: &Solved<E>, b: &[f64], is_value: bool) -> Result<Vec<f64>>;
}

/// Gives `x` the tangents that make those of its `residual` zero. `solve` inverts the residual's Jacobian.
fn correct_tangents<V: Value>(
    x: &mut [V],
    mut residual: impl FnMut(&[V]) -> Result<Vec<V>>,
    mut solve: impl FnMut(&[f64]) -> Result<Vec<f64>>,
) -> Result<()> {
    let words = size_of::<V>() / size_of::<f64>();
    // Each pass makes the derivatives of one more order right.
    for _ in 0..hook::order::<V>() {
        let residual = residual(x)?;
        for word in 1..words {
            let correction =
                solve(&cast_slice::<V, f64>(&residual).chunks(words).map(|it| it[word]).collect::<Vec<_>>())?;
            cast_slice_mut::<V, f64>(x).chunks_mut(words).zip(correction).for_each(|(x, by)| x[word] -= by);
        }
    }
    Ok(())
}

fn minus<V: Value>(mut x: Vec<V>, y: &[V]) -> Vec<V> {
    x.iter_mut().zip(y).for_each(|(x, &y)| *x -= y);
    x
}

/// The solution, with the tangents that `V` has.
struct Entry<E: Equations<f64> + Equations<V>, V, M> {
    solved: Solved<E>,
    method: M,
    state: State<E, V>,
    parameters: Parameters<E, V>,
    active_fields: Vec<bool>,
    has_right_side: bool,
}

impl<E: Equations<f64> + Equations<V>, V: Value, M: Method<E>> Entry<E, V, M> {
    fn new(solved: Solved<E>, mut method: M, b: Option<State<E, V>>, parameters: Parameters<E, V>) -> Result<Self> {
        let (mut state, form) = (shapes::mapped(&solved.state, V::constant, hook::AnyField::passive), method.form());
        if hook::order::<V>() > 0 {
            let private = solved.world.private()?;
            let b = private.agree_on(|| b.as_ref().map_or(Ok(Vec::new()), |b| solved.lengths.vector(b)))?;
            let residual = |u: &[V]| Ok(minus(form.of(u, private.agree_on(|| solved.evaluate(u, &parameters))?), &b));
            let mut numbers = solved.lengths.vector::<V>(&state)?;
            correct_tangents(&mut numbers, residual, |b| method.solve(&solved, b))?;
            state = solved.shaped(&numbers);
        }
        Ok(Self { solved, method, state, parameters, active_fields: Vec::new(), has_right_side: b.is_some() })
    }

    /// The adjoints of the right-hand side, if there is one, and then of the parameters.
    fn pull_back(&mut self, seeds: Adjoints<V>) -> Result<(Adjoints<V>, Held<V>)>
    where
        E: Equations<Real<V>>,
    {
        let Self { solved, method, state, parameters, active_fields, .. } = self;
        let (lengths, form) = (&solved.lengths, method.form());
        let seeds = lengths.vector_of_adjoints(seeds);
        let values: Vec<f64> = seeds.iter().map(|seed| seed.value()).collect();
        let mut adjoint: Vec<V> =
            method.solve_transposed(solved, &values, true)?.into_iter().map(V::constant).collect();
        let residual = |x: &[V]| {
            let product = solved.record::<V>((state, true), (parameters, None))?.by_state(lengths, x)?;
            Ok(minus(form.of(x, product), &seeds))
        };
        correct_tangents(&mut adjoint, residual, |b| method.solve_transposed(solved, b, false))?;

        let mut all = if self.has_right_side { lengths.adjoints(&adjoint) } else { Adjoints::default() };
        if form == Form::Residual {
            adjoint.iter_mut().for_each(|entry| *entry = -*entry);
        }
        let recorded = solved.record::<V>((state, false), (parameters, Some(active_fields)))?;
        recorded.sweep(lengths, &adjoint)?;
        let (of_parameters, mut held) = (recorded.recording.take_adjoints(&recorded.parameters)?, Held::default());
        held.add_captures(&recorded.recording.tape)?;
        all.scalars.extend(of_parameters.scalars);
        all.fields.extend(of_parameters.fields);
        Ok((all, held))
    }
}

/// The state that `solve` finds, with its derivatives by the right-hand side `b` and the `parameters`.
pub(super) fn solution<'a, E, T, M>(
    host: Host<'_, 'a>,
    caller: &Caller,
    b: Option<&State<E, T>>,
    parameters: &Parameters<E, T>,
    solve: impl FnOnce(Parameters<E, f64>) -> Result<(Solved<E>, M)>,
) -> Result<State<E, T>>
where
    E: Equations<T> + Equations<f64> + Equations<T::Untaped> + Equations<Real<T::Untaped>> + 'a,
    T: Scalar,
    M: Method<E> + 'a,
{
    let new_entry = || {
        let (solved, method) = solve(same(ampi_tape::values(parameters)))?;
        Entry::<E, T::Untaped, M>::new(solved, method, b.map(shapes::untaped), shapes::untaped(parameters))
    };
    // As a constant, this saves compiling the sweep for a scalar that has no tape.
    if const { size_of::<T>() > size_of::<T::Untaped>() } {
        let (operands, active_fields) = shapes::operands(b.map(shapes::variables).unwrap_or_default(), parameters);
        let mut like = None;
        let compute = || {
            let mut entry = Entry { active_fields, ..new_entry()? };
            let results = Leaves::of(like.insert(shapes::copied(&entry.state)));
            let bytes = shapes::bytes(&entry.state) + shapes::bytes(&entry.parameters);
            Ok(Computed { results, bytes, pullback: Box::new(move |seeds| entry.pull_back(seeds)) })
        };
        let results = host.record_entry::<T::Untaped>(caller, type_name::<E>(), &same(operands), compute)?;
        return Ok(same(results.into_shape(&like.expect("it has been computed"))));
    }
    Ok(same(new_entry().at(caller.site)?.state))
}
