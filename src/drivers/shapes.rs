//! The user's shapes on their way between plain and recorded calls. Fields are shared, and never copied.

use std::any::{Any, type_name};

use ampi_tape::hook::shapes::{self, AnyField, Leaves};
use ampi_tape::{Scalar, Shape};

/// `value` as a `B`, which is its own type. The compiler cannot see that while the scalar is generic.
pub fn same<A: 'static, B: 'static>(value: A) -> B {
    let value: &mut dyn Any = &mut Some(value);
    value.downcast_mut().and_then(Option::take).unwrap_or_else(|| {
        let (given, wanted) = (type_name::<A>(), type_name::<B>());
        panic!("a driver needs the same shape for each scalar, but has `{given}` where `{wanted}` is declared")
    })
}

/// `shape` with `f` of each scalar and `of_field` of each field.
pub fn mapped<S: Shape, T: Scalar, B: 'static>(
    shape: &S,
    mut f: impl FnMut(S::Scalar) -> T,
    mut of_field: impl FnMut(AnyField) -> AnyField,
) -> B {
    same(S::map_leaves(shape, &mut f, &mut Some(&mut of_field)))
}

/// A clone.
pub fn copied<S: Shape + 'static>(shape: &S) -> S {
    mapped(shape, |x| x, |field| field)
}

/// `shape` without its identifiers.
pub fn untaped<S: Shape, B: 'static>(shape: &S) -> B {
    mapped(shape, shapes::untaped, AnyField::passive)
}

/// An untaped `shape` as constants of `T`.
pub fn passive<T: Scalar, B: 'static>(shape: &impl Shape<Scalar = T::Untaped>) -> B {
    mapped(shape, shapes::passive::<T>, AnyField::passive)
}

/// The variables of `shape`, to read their adjoints later. They do not keep a field from changing in place.
pub fn variables<S: Shape>(shape: &S) -> Leaves<S::Scalar> {
    let Leaves { scalars, fields } = Leaves::of(shape);
    Leaves { scalars, fields: fields.into_iter().map(AnyField::without_values).collect() }
}

/// The memory of the numbers in `shape`.
pub fn bytes<S: Shape>(shape: &S) -> usize {
    let (mut of_scalars, mut of_fields) = (0, 0);
    let mut of_field = |field: AnyField| of_fields += size_of_val(field.words());
    S::for_each_leaf(shape, &mut |x| of_scalars += size_of_val(&x), &mut Some(&mut of_field));
    of_scalars + of_fields
}
