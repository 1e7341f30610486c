//! The function that a loop applies.

use crate::scalar::{Arithmetic, Numbers};

/// What a loop runs for each item. Every [`Kernel`](crate::Kernel) is one. `Kernel` has the methods that start a loop, so
/// this layer cannot use that trait without a cycle.
pub trait LoopBody {
    type Input<A: Arithmetic>: Numbers<A>;
    type Output<A: Arithmetic>: Numbers<A>;

    fn compute<A: Arithmetic>(&self, input: Self::Input<A>) -> Self::Output<A>;
}
