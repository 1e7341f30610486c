//! Reduction ops.

mod builtin;
mod located;
mod reduction;

use ampi_tape::Element;

pub use builtin::{BitAnd, BitOr, BitXor, LogicalAnd, LogicalOr, LogicalXor, Max, Min, Product, Sum};
pub use located::{Located, MaxLoc, MinLoc};
use reduction::Builtin;
pub(crate) use reduction::Reduction;

/// How a reduction combines two elements. It must be associative.
///
/// An op of one's own is written once, generic over the scalar, and ampi finds its adjoint. It has no `self`, so it
/// cannot hide an active value; a parameter travels as a field of the element.
///
/// ```
/// use ampi::{Op, Scalar};
///
/// /// Composes the maps x -> ax + b.
/// struct Compose;
///
/// impl<T: Scalar> Op<[T; 2]> for Compose {
///     const COMMUTATIVE: bool = false;
///
///     fn combine([a, b]: [T; 2], [c, d]: [T; 2]) -> [T; 2] {
///         [a * c, a * d + b]
///     }
/// }
///
/// # ampi::testing::on_ranks(3, |world| {
/// let recording = world.record()?;
/// let own = recording.input(&[2.0, 1.0]);
/// let [[_, offset]] = world.all_reduce([own], Compose)?;
/// assert_eq!(offset.value(), 7.0);
/// assert_eq!(recording.gradient(offset)?.of(&own[1])?, [1.0, 2.0, 4.0][world.rank()]);
/// # Ok(()) });
/// ```
#[doc(alias = "MPI_Op", alias = "MPI_Op_create")]
pub trait Op<E: Element>: 'static {
    /// Whether MPI may swap the operands.
    const COMMUTATIVE: bool;

    #[doc(hidden)]
    const BUILTIN: Option<Builtin<E>> = None;

    /// Combines what the lower ranks give, `left`, with what the higher ones give.
    ///
    /// MPI calls it, so a panic in it ends the process.
    fn combine(left: E, right: E) -> E;
}
