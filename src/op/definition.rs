//! What an op is.

use ampi_tape::Element;
use ampi_tape::hook::Signature;

use crate::ffi::Native;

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

/// What ampi knows of its own ops. Users cannot name it, so that they cannot claim it for theirs.
pub struct Builtin<E> {
    pub(super) op: Native,
    /// Whether MPI's op gives the right result on the packed words.
    pub(super) is_native: bool,
    /// For an op that compares: whether an operand cannot be compared.
    pub(super) is_nan: Option<fn(&E) -> bool>,
}

/// Whether no number in an element has tangents, which MPI's own ops would treat as values.
pub(super) const fn has_bare_words(item: &Signature) -> bool {
    item.real_words <= 1 && item.dual_words == 0
}
