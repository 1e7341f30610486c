//! The user's shapes on their way between plain and recorded calls. Fields are shared, and never copied.

use std::any::{Any, type_name};

use ampi_tape::hook::shapes::{self, Adjoints, AnyField, Leaves, buffer_of};
use ampi_tape::{Scalar, Shape, Value};
use bytemuck::cast_slice;

use crate::error::{Result, ensure};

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

/// How the numbers of a shape lie in one vector, on which an iteration can work: first its scalars, and then each field.
#[derive(Debug, PartialEq)]
pub struct Lengths {
    scalars: usize,
    fields: Vec<usize>,
}

impl Lengths {
    pub fn of<T: Scalar>(leaves: &Leaves<T>) -> Self {
        let length = |field: &AnyField| size_of_val(field.words()) / size_of::<T::Untaped>();
        Self { scalars: leaves.scalars.len(), fields: leaves.fields.iter().map(length).collect() }
    }

    /// Fails unless a function's `result` has these lengths.
    pub fn check<T: Scalar>(&self, result: &Leaves<T>) -> Result<()> {
        let Self { scalars, fields } = Self::of(result);
        ensure!(
            (scalars, &fields) == (self.scalars, &self.fields),
            InvalidArgument,
            "the result has {scalars} scalars and fields of {fields:?} numbers, but the state {} and {:?}",
            self.scalars,
            self.fields
        );
        Ok(())
    }

    /// The numbers of an untaped `shape`, which must have these lengths.
    pub fn vector<V: Value>(&self, shape: &impl Shape<Scalar = V>) -> Result<Vec<V>> {
        let leaves = Leaves::of(shape);
        self.check(&leaves)?;
        let Leaves { scalars: mut vector, fields } = leaves;
        fields.iter().for_each(|field| vector.extend_from_slice(cast_slice(field.words())));
        Ok(vector)
    }

    pub fn vector_of_adjoints<V: Value>(&self, adjoints: Adjoints<V>) -> Vec<V> {
        let Leaves { scalars: mut vector, fields } = adjoints;
        for (field, &length) in fields.iter().zip(&self.fields) {
            match field {
                Some(adjoints) => vector.extend_from_slice(cast_slice(adjoints)),
                None => vector.resize(vector.len() + length, V::zero()),
            }
        }
        vector
    }

    fn split<V: Value, F>(&self, vector: &[V], field: impl Fn(shapes::Buffer) -> F) -> Leaves<V, F> {
        let (scalars, mut rest) = vector.split_at(self.scalars);
        let next = |&length: &usize| field(buffer_of(cast_slice(rest.split_off(..length).expect("it is as long"))));
        Leaves { scalars: scalars.into(), fields: self.fields.iter().map(next).collect() }
    }

    pub fn leaves<V: Value>(&self, vector: &[V]) -> Leaves<V> {
        self.split(vector, AnyField::constant)
    }

    pub fn adjoints<V: Value>(&self, vector: &[V]) -> Adjoints<V> {
        self.split(vector, Some)
    }
}

/// The variables of two shapes as the operands of one entry, and which fields of the `parameters` are active.
pub fn operands<T: Scalar>(first: Leaves<T>, parameters: &impl Shape<Scalar = T>) -> (Leaves<T>, Vec<bool>) {
    let (mut all, Leaves { scalars, fields }) = (first, variables(parameters));
    let are_active = fields.iter().map(AnyField::has_variable).collect();
    all.scalars.extend(scalars);
    all.fields.extend(fields);
    (all, are_active)
}
