//! What the user gives to a checkpointed run, and sees of it.

use std::rc::Rc;
use std::sync::Arc;

use ampi_tape::Shape;

use crate::communicator::Communicator;
use crate::error::Result;

/// The step of a time loop, written once for every scalar `T`.
#[diagnostic::on_unimplemented(note = "a driver runs it on several scalars, so write `impl<T: Scalar> Simulation<T>`")]
pub trait Simulation<T> {
    /// This rank's part of all that changes from step to step, an objective that sums over time included.
    ///
    /// It is any [`Shape`]. It may hold fields and plain data, and its size may change.
    type State: Shape<Scalar = T> + 'static;

    /// What all steps depend on, and derivatives are wanted by. Plain data can stay in `self`.
    type Parameters: Shape<Scalar = T> + 'static;

    /// The state after the step `index`, from the one before it.
    ///
    /// It runs on all ranks in step, and may communicate. It must receive every message that it sends, and complete
    /// every request that it starts.
    fn step(
        &self,
        world: &Communicator,
        index: usize,
        state: Self::State,
        parameters: &Self::Parameters,
    ) -> Result<Self::State>;
}

pub(super) type State<L, T> = <L as Simulation<T>>::State;
pub(super) type Parameters<L, T> = <L as Simulation<T>>::Parameters;

macro_rules! pointer {
    ($pointer:ty) => {
        impl<T, L: Simulation<T> + ?Sized> Simulation<T> for $pointer {
            type State = L::State;
            type Parameters = L::Parameters;

            fn step(&self, world: &Communicator, index: usize, state: L::State, p: &L::Parameters) -> Result<L::State> {
                L::step(self, world, index, state, p)
            }
        }
    };
}

pointer!(&L);
pointer!(Box<L>);
pointer!(Rc<L>);
pointer!(Arc<L>);

/// How far a run has come, after a call of its step. It is the same on all ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The step that has just run.
    pub step: usize,
    /// Whether that call was recorded, to be swept. The steps are reversed from the last to the first.
    pub is_reversing: bool,
    /// The calls so far.
    pub calls: usize,
    /// The calls that are still to come, those of one sweep included. It is unknown until the number of steps is.
    pub calls_left: Option<usize>,
}
