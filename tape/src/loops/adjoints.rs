//! A field as an input, a seed or a derivative, and as a part of a larger shape or structure.

use std::array::from_fn;
use std::marker::PhantomData;
use std::sync::Once;

use bytemuck::cast_slice;

use super::field::Field;
use crate::engine::any_field::{AnyField, no_input};
use crate::engine::{Error, ErrorKind, Result, stack};
use crate::scalar::shape::{FieldMap, FieldVisit};
use crate::scalar::structure::{Description, Source, Visitor, VisitorMut, Walked};
use crate::scalar::{Private, Real, Scalar, Shape, Structure, Value, words};
use crate::tape::Tape;

impl<T: Scalar, const W: usize> Field<T, W> {
    pub(crate) fn erased(&self) -> AnyField {
        AnyField { values: self.values.clone(), variable: self.variable.clone() }
    }

    /// The field of `len` rows that shares `field`. If the numbers there are of another size, it copies their values.
    pub(crate) fn of_erased(field: AnyField, len: usize) -> Self {
        if field.words().len() == len * W * words::<T::Untaped>() {
            return Self { values: field.values, variable: field.variable, scalar: PhantomData };
        }
        let values: Vec<f64> = field.words().iter().copied().step_by(field.words().len() / (len * W)).collect();
        Self::constant(values.as_chunks().0)
    }

    /// The rows, for code that takes scalars one by one. None of those has a variable, so a live field is refused.
    ///
    /// They get the field's own identifier, which no gradient takes for a scalar input.
    fn rows_as_scalars(&self) -> impl Iterator<Item = [T; W]> {
        let id = self.erased().id();
        if stack::is_live(id) {
            let message = "a field of `Real`s was taken scalar by scalar, as the result of a preaccumulation or a parallel \
                           map, or by a `Shape` that is not derived; call `to_vec` first";
            stack::with(|stack| {
                stack.operand(id);
                for level in 0..stack.open_recordings().len() {
                    stack.at(level).poison(Error::new(ErrorKind::Unsupported, message));
                }
            });
        }
        self.rows().iter().map(move |row| row.map(|x| T::join(x, id, Private)))
    }
}

/// A field stays whole: as an input it is one variable that shares its numbers, and its derivatives are a field too.
///
/// `map_scalars` and `for_each_scalar` poison the recording if the field is one of its variables.
impl<S: Scalar, const W: usize> Shape for Field<S, W> {
    type Scalar = S;
    type With<T: Scalar> = Field<T, W>;

    fn map_scalars<T: Scalar>(this: &Self, f: &mut impl FnMut(S) -> T) -> Field<T, W> {
        Field::new(&this.rows_as_scalars().map(|row| from_fn(|k| f(row[k]))).collect::<Vec<_>>())
    }

    fn for_each_scalar(this: &Self, f: &mut impl FnMut(S)) {
        this.rows_as_scalars().flatten().for_each(f);
    }

    fn map_leaves<T: Scalar>(this: &Self, f: &mut impl FnMut(S) -> T, fields: &mut FieldMap<'_>) -> Field<T, W> {
        match fields {
            Some(map) => Field::of_erased(map(this.erased()), this.len()),
            None => Self::map_scalars(this, f),
        }
    }

    fn for_each_leaf(this: &Self, f: &mut impl FnMut(S), fields: &mut FieldVisit<'_>) {
        match fields {
            Some(visit) => visit(this.erased()),
            None => Self::for_each_scalar(this, f),
        }
    }
}

impl<T: Scalar, const W: usize> Field<T, W> {
    const IS_PLAIN_IN_STRUCTURES: () = assert!(
        size_of::<T>() == size_of::<T::Untaped>(),
        "a field of `Real`s cannot travel inside a structure: send it by itself"
    );
}

/// So a state with fields can be kept in a store of checkpoints. Sending a structure with a field of `Real`s does not
/// compile.
impl<T: Scalar, const W: usize> Structure for Field<T, W> {
    fn describe_type(description: &mut Description) {
        <[[T; W]]>::describe_type(description);
    }

    fn visit_parts<'a>(this: &'a Self, visitor: &mut impl Visitor<'a>) -> Walked {
        let () = Self::IS_PLAIN_IN_STRUCTURES;
        <[[T::Untaped; W]]>::visit_parts(this.rows(), visitor)
    }

    fn visit_parts_mut<'a>(this: &'a mut Self, visitor: &mut impl VisitorMut<'a>) {
        let () = Self::IS_PLAIN_IN_STRUCTURES;
        visitor.elements::<T::Untaped>(bytemuck::cast_slice_mut(super::storage::unshared(&mut this.values)));
    }

    fn read_parts<'a>(source: &mut impl Source<'a>) -> Walked<Self> {
        let () = Self::IS_PLAIN_IN_STRUCTURES;
        let len = source.skeleton().length::<[T::Untaped; W]>()?;
        Ok(Self::mapped(T::Untaped::read_vec(len * W, source)?.as_chunks().0, |x| x))
    }
}

impl<V: Value> Tape<V> {
    /// A field to differentiate by, with a copy of `rows`. [`input`](Self::input) makes one from a field, with no copy.
    pub fn field_input<const W: usize>(&self, rows: &[[V; W]]) -> Field<Real<V>, W> {
        self.input(&Field::<V, W>::new(rows))
    }

    /// The present adjoints of an input field, which are zeros until a sweep has reached it. Before any sweep it warns.
    ///
    /// [`Gradient::of`](crate::Gradient::of) gives them as a field, and cannot be called too early.
    ///
    /// # Errors
    /// If the field is no input of this tape, or has been changed since.
    pub fn field_adjoint<const W: usize>(&self, field: &Field<Real<V>, W>) -> Result<Vec<[V; W]>> {
        self.field_adjoint_direction(0, field)
    }

    /// As [`field_adjoint`](Self::field_adjoint), for one direction of a vector sweep.
    pub fn field_adjoint_direction<const W: usize>(
        &self,
        direction: usize,
        field: &Field<Real<V>, W>,
    ) -> Result<Vec<[V; W]>> {
        self.with(|recording| {
            recording.check()?;
            if recording.swept.is_empty() && recording.adjoints.used().is_empty() {
                static WARNING: Once = Once::new();
                WARNING.call_once(|| eprintln!("ampi: `field_adjoint` gives zeros, since nothing has been swept yet"));
            }
            recording.ids.slot(field.erased().id()).ok_or_else(no_input)
        })?;
        Ok(cast_slice(self.adjoint_direction(direction, field)?.erased().words()).to_vec())
    }
}
