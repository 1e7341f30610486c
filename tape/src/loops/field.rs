//! The arrays that loops work on.

use std::array::from_fn;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};

use super::access::{Argument, Read, Update};
use super::place::Place;
use super::rows::FieldAccess;
use super::storage;
use super::transfer::{self, Taken, Variables};
use super::variable::{FieldValues, FieldVariable};
use crate::engine::any_field::allocated;
use crate::engine::buffer::Buffer;
use crate::engine::{CONSTANT, Id};
use crate::scalar::{Private, Scalar, Value, words};

/// Rows of `W` scalars that [loops](super) read and change, such as the state at each point of a mesh.
///
/// A clone shares the memory until one of the two changes, and so does the tape. A field of [`Real`](crate::Real)s is a single
/// variable there, and its adjoints exist only while the sweep needs them. So keep data in fields from loop to loop,
/// take out single rows with [`get`](Self::get), and use [`to_vec`](Self::to_vec) and [`new`](Self::new) only where other
/// code takes over.
///
/// A field with derivatives stays in its recording: using it in a nested one poisons that. What is made, changed or
/// taken apart during a pause is constant.
#[derive(Clone)]
pub struct Field<T: Scalar, const W: usize> {
    pub(super) values: Arc<FieldValues>,
    pub(super) variable: Option<FieldVariable>,
    pub(super) scalar: PhantomData<T>,
}

impl<T: Scalar, const W: usize> Field<T, W> {
    /// The `f64` words of a row.
    const ROW: usize = {
        assert!(W > 0, "a field's rows hold at least one number");
        W * words::<T::Untaped>()
    };

    /// A copy of `rows`, with their derivatives.
    pub fn new(rows: &[[T; W]]) -> Self {
        let mut field = Self::mapped(rows, |x| x.split(Private).0);
        if T::mode(Private).is_taped {
            field.variable = transfer::pack::<T::Untaped>(Self::variables(rows));
        }
        field
    }

    pub(super) fn variables(rows: &[[T; W]]) -> Variables {
        Variables::among(rows.as_flattened().iter().map(|x| x.split(Private).1))
    }

    /// A copy of `rows`, which have no derivatives.
    pub fn constant(rows: &[[f64; W]]) -> Self {
        Self::mapped(rows, T::Untaped::constant)
    }

    /// `len` rows of zeros.
    pub fn zeros(len: usize) -> Self {
        Self { values: storage::zeros(len.saturating_mul(Self::ROW)), variable: None, scalar: PhantomData }
    }

    pub(super) fn mapped<S: Copy>(rows: &[[S; W]], primal: impl Fn(S) -> T::Untaped) -> Self {
        let mut buffer = allocated(Buffer::dirty(rows.len() * Self::ROW));
        cast_slice_mut(&mut buffer).iter_mut().zip(rows.as_flattened()).for_each(|(to, &from)| *to = primal(from));
        Self::passive(buffer)
    }

    fn passive(buffer: Buffer) -> Self {
        Self { values: FieldValues::new(buffer), variable: None, scalar: PhantomData }
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.values.buffer.len() / Self::ROW
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.values.buffer.is_empty()
    }

    /// A copy of the rows, with their derivatives.
    pub fn to_vec(&self) -> Vec<[T; W]> {
        self.taken_out(self.resolve(..).1)
    }

    pub(super) fn taken_out(&self, access: FieldAccess) -> Vec<[T; W]> {
        let (rows, mut taken) = (self.rows(), Vec::with_capacity(access.rows.count()));
        let id = self.ids_of(access.clone(), Taken::Each);
        access.rows.for_each_in_order(|span| {
            let numbered = rows[span].iter().zip(taken.len()..);
            taken.extend(numbered.map(|(row, i)| from_fn(|k| T::join(row[k], id(i * W + k), Private))));
        });
        taken
    }

    /// Records that rows are taken out, and gives the identifier of each result.
    pub(super) fn ids_of(&self, access: FieldAccess, taken: Taken) -> impl Fn(usize) -> Id {
        let run = self.variable.as_ref().and_then(|variable| transfer::unpack::<T::Untaped>(variable, access, taken));
        move |number| run.map_or(CONSTANT, |run| run.start + number as Id)
    }

    pub(super) fn rows(&self) -> &[[T::Untaped; W]] {
        cast_slice(&self.values.buffer)
    }

    /// An argument of a loop: each item reads its rows at `place`.
    pub fn read<P: Place>(&self, place: P) -> Read<'_, T, W, P> {
        let (index, access) = self.resolve(place);
        let argument = Argument { access, values: &self.values, variable: self.variable.as_ref() };
        Read { rows: self.rows(), index, argument }
    }

    /// A target of a loop: each item adds to its rows at `place`.
    pub fn increment<P: Place>(&mut self, place: P) -> Update<'_, T, W, P, false> {
        self.update(place)
    }

    /// A target of a loop: each item replaces its rows at `place`, which no other item may have. Other rows stay.
    pub fn write<P: Place>(&mut self, place: P) -> Update<'_, T, W, P, true> {
        self.update(place)
    }

    fn update<P: Place, const OVERWRITES: bool>(&mut self, place: P) -> Update<'_, T, W, P, OVERWRITES> {
        let (index, access) = self.resolve(place);
        Update {
            values: Some(&mut self.values),
            rows: &mut [],
            shared: None,
            index,
            access,
            variable: &mut self.variable,
        }
    }

    pub(super) fn resolve<P: Place>(&self, place: P) -> (P::Index, FieldAccess) {
        let (index, rows) = place.resolve(self.len(), Private);
        (index, FieldAccess { rows, len: self.len(), width: W })
    }
}

impl<V: Value, const W: usize> Field<V, W> {
    /// The rows of a field that has no tape, with no copy.
    pub fn as_slice(&self) -> &[[V; W]] {
        cast_slice(&self.values.buffer)
    }
}

impl<T: Scalar, const W: usize> fmt::Debug for Field<T, W> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.rows()).finish()
    }
}
