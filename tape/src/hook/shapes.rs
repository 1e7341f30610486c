//! What lets a driver work on the scalars and the whole fields of a shape.

pub use crate::engine::any_field::{AnyField, buffer_of};
pub use crate::engine::buffer::Buffer;
use crate::engine::{CONSTANT, Result};
pub use crate::external::on_shapes::{Held, Pullback, attach};
use crate::loops::Field;
pub use crate::scalar::shape::Leaves;
use crate::scalar::{Private, Real, Scalar, Shape, Value, words};
pub use crate::tape::adjoints::Adjoints;
use crate::tape::{Tape, adjoints};

/// An input of `tape` that shares the numbers of `field`.
pub fn input_field<V: Value>(tape: &Tape<V>, field: AnyField) -> AnyField {
    tape.with(|recording| recording.input_field(field))
}

/// Adds `seeds` to the adjoints of `values`. A field that has none yet takes its buffer over.
pub fn seed<V: Value>(tape: &Tape<V>, direction: usize, values: &Leaves<Real<V>>, seeds: Adjoints<V>) -> Result<()> {
    let ids = Leaves { scalars: values.scalars.iter().map(|x| x.id).collect(), fields: values.fields.clone() };
    adjoints::seed(tape.name, direction, &ids, seeds)
}

/// Takes the adjoints of input fields away, direction by direction in one buffer each. `None` stands for zeros.
pub fn take_field_adjoints<V: Value>(tape: &Tape<V>, fields: &[AnyField]) -> Result<Vec<Option<Buffer>>> {
    adjoints::take_fields(tape.name, fields)
}

/// Each number of a field of `T`s, with its derivative.
pub fn scalars_of<T: Scalar>(field: AnyField) -> Vec<T> {
    let count = field.words().len() / words::<T::Untaped>();
    Field::<T, 1>::of_erased(field, count).to_vec().into_flattened()
}

/// `value` as a `T` that no tape knows.
pub fn passive<T: Scalar>(value: T::Untaped) -> T {
    T::join(value, CONSTANT, Private)
}

/// `x` without its identifier.
pub fn untaped<T: Scalar>(x: T) -> T::Untaped {
    x.split(Private).0
}

/// The highest order of the derivatives of `T`.
pub fn order<T: Scalar>() -> usize {
    T::mode(Private).order
}

/// A shape, or a `Result` that may hold one.
#[diagnostic::on_unimplemented(message = "`{Self}` is neither a `Shape` nor a `Result` of one")]
pub trait ShapeOrResult {
    /// The type of the shape.
    type Shape: Shape;

    /// The shape, unless there is an error.
    fn shape(this: &Self) -> Option<&Self::Shape>;
}

impl<S: Shape> ShapeOrResult for S {
    type Shape = S;

    fn shape(this: &S) -> Option<&S> {
        Some(this)
    }
}

impl<S: Shape, E> ShapeOrResult for Result<S, E> {
    type Shape = S;

    fn shape(this: &Self) -> Option<&S> {
        this.as_ref().ok()
    }
}
