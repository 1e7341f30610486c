//! The program's equations, which are written for one scalar, on each scalar that the drivers ask for.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use ampi::hook::{agree, try_on_all};
use ampi::{Communicator, Distributed, Dual, Equations, Max, Real};

use super::callback::{Arguments, Callback, Mode, constants, values};
use crate::error::{Error, Result, ensure, error};

/// A `Dual` crosses to C++ as two constants: its value and its tangent.
pub fn from_duals(duals: &[Dual]) -> Vec<Real> {
    duals.iter().flat_map(|dual| [dual.primal(), dual.tangent()]).map(Real::passive).collect()
}

pub fn to_duals(pairs: &[Real]) -> Vec<Dual> {
    pairs.as_chunks().0.iter().map(|[value, tangent]| Dual::new(value.value(), [tangent.value()])).collect()
}

/// What the function gave at the solution, and how far it may move: as far as for a millionth of the state.
struct Reference {
    outputs: Vec<f64>,
    tolerance: f64,
}

/// The largest difference on any rank.
fn distance(world: &Communicator, x: &[f64], y: &[f64]) -> Result<f64> {
    world.all_reduce(x.iter().zip(y).map(|(x, y)| (x - y).abs()).fold(0.0, f64::max), Max)
}

/// A function of a state and of parameters.
pub struct Program {
    function: Callback,
    is_on_duals: bool,
    /// A lambda that captures by reference sees what the program has changed since. The sweep must notice that.
    reference: OnceCell<Reference>,
    /// A driver's preconditioner or watcher cannot fail. So its error is kept here, and the function's next call gives it.
    pub failure: Rc<RefCell<Option<Error>>>,
}

impl Program {
    pub fn new(function: Callback, is_on_duals: bool) -> Self {
        Self { function, is_on_duals, reference: OnceCell::new(), failure: Rc::default() }
    }

    pub fn call(&self, mode: Mode, arguments: Arguments<'_>) -> Result<Distributed<Real>> {
        let results = self.function.call(mode, arguments);
        self.failure.take().map_or(results, Err)
    }

    fn map(&self, mode: Mode, state: &[Real], local: &[Real]) -> Result<Vec<Real>> {
        Ok(self.call(mode, Arguments { state, local, ..Arguments::default() })?.local)
    }

    /// A driver's first call is at the solution, and so are all that it records.
    fn on_constants(&self, world: &Communicator, state: &[f64], parameters: &[f64]) -> Result<Vec<f64>> {
        let at = |state: &[f64]| Ok(values(&self.map(Mode::Unrecorded, &constants(state), &constants(parameters))?));
        if self.reference.get().is_some() {
            return at(state);
        }
        let outputs = agree(world, at(state))?;
        let moved: Vec<_> =
            state.iter().enumerate().map(|(index, u)| u * (1.0 + 1e-6 * (index as f64).cos())).collect();
        // The function may refuse a point that the user has not chosen.
        let change = try_on_all(world, || at(&moved))?.map_or(Ok(0.0), |moved| distance(world, &moved, &outputs))?;
        // A step of Newton's method hardly depends on the state.
        let rounding = 1e-6 * distance(world, &outputs, &vec![0.0; outputs.len()])?;
        let tolerance = if change > 0.0 { change.max(rounding) } else { f64::INFINITY };
        Ok(self.reference.get_or_init(|| Reference { outputs, tolerance }).outputs.clone())
    }

    fn recorded(&self, world: &Communicator, state: &[Real], parameters: &[Real]) -> Result<Vec<Real>> {
        let outputs = agree(world, self.map(Mode::Recorded, state, parameters))?;
        if let Some(reference) = self.reference.get() {
            let change = distance(world, &values(&outputs), &reference.outputs)?;
            ensure!(
                change <= reference.tolerance,
                Tape,
                "the function's results have changed by {change:.1e} since the solution was found. What it captures by \
                 reference must stay as it is until the sweep: capture a copy, or make that a parameter"
            );
        }
        Ok(outputs)
    }
}

impl Equations<f64> for Program {
    type State = Vec<f64>;
    type Parameters = Vec<f64>;

    fn evaluate(&self, world: &Communicator, state: &Vec<f64>, parameters: &Vec<f64>) -> Result<Vec<f64>> {
        if !self.is_on_duals {
            return self.on_constants(world, state, parameters);
        }
        let [state, parameters] = [state, parameters].map(ampi::constants::<Dual, _>);
        Ok(ampi::values(&Equations::<Dual>::evaluate(self, world, &state, &parameters)?))
    }
}

impl Equations<Real> for Program {
    type State = Vec<Real>;
    type Parameters = Vec<Real>;

    fn evaluate(&self, world: &Communicator, state: &Vec<Real>, parameters: &Vec<Real>) -> Result<Vec<Real>> {
        self.recorded(world, state, parameters)
    }
}

impl Equations<Dual> for Program {
    type State = Vec<Dual>;
    type Parameters = Vec<Dual>;

    fn evaluate(&self, _: &Communicator, state: &Vec<Dual>, parameters: &Vec<Dual>) -> Result<Vec<Dual>> {
        Ok(to_duals(&self.map(Mode::Unrecorded, &from_duals(state), &from_duals(parameters))?))
    }
}

/// The drivers' bounds ask for it, but only a recording on `Dual`s would call it.
impl Equations<Real<Dual>> for Program {
    type State = Vec<Real<Dual>>;
    type Parameters = Vec<Real<Dual>>;

    fn evaluate(&self, _: &Communicator, _: &Self::State, _: &Self::Parameters) -> Result<Self::State> {
        Err(error!(InvalidArgument, "C++ has no scalar for second derivatives"))
    }
}
