//! The arrays that loops work on.

use std::array::from_fn;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};

use super::access::{Argument, FieldAccess, Read, Update};
use super::place::Place;
use super::transfer;
use super::variable::{AdjointCell, FieldValues, FieldVariable};
use crate::engine::buffer::Buffer;
use crate::engine::{CONSTANT, Error, ErrorKind, Result};
use crate::scalar::{Private, Real, Scalar, Value, words};
use crate::tape::{Tape, check_direction};

/// Rows of `W` scalars that [loops](super) read and change, such as the state at each point of a mesh.
///
/// A clone shares the memory until one of the two changes, and so does the tape. A field of [`Real`]s is a single
/// variable there, and its adjoints exist only while the sweep needs them. So keep data in fields from loop to loop,
/// and use [`to_vec`](Self::to_vec) and [`new`](Self::new) where other code takes over.
///
/// A field with derivatives stays in its recording: using it in a nested one poisons that. What is made, changed or
/// taken apart during a pause is constant.
#[derive(Clone)]
pub struct Field<T: Scalar, const W: usize> {
    values: Arc<FieldValues>,
    variable: Option<FieldVariable>,
    scalar: PhantomData<T>,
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
            field.variable = transfer::pack::<T::Untaped>(rows.as_flattened().iter().map(|x| x.split(Private).1));
        }
        field
    }

    /// A copy of `rows`, which have no derivatives.
    pub fn constant(rows: &[[f64; W]]) -> Self {
        Self::mapped(rows, T::Untaped::constant)
    }

    /// `len` rows of zeros.
    pub fn zeros(len: usize) -> Self {
        Self::passive(allocated(Buffer::zeroed(len.saturating_mul(Self::ROW))))
    }

    fn mapped<S: Copy>(rows: &[[S; W]], primal: impl Fn(S) -> T::Untaped) -> Self {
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
        let run = self.variable.as_ref().and_then(transfer::unpack::<T::Untaped>);
        let id = |number: usize| run.map_or(CONSTANT, |run| run.start + number as u64);
        let rows = self.rows().iter().enumerate();
        rows.map(|(i, row)| from_fn(|k| T::join(row[k], id(i * W + k), Private))).collect()
    }

    fn rows(&self) -> &[[T::Untaped; W]] {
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
        Update { rows: cast_slice_mut(unshared(&mut self.values)), index, access, variable: &mut self.variable }
    }

    fn resolve<P: Place>(&self, place: P) -> (P::Index, FieldAccess) {
        let (index, rows) = place.resolve(self.len(), Private);
        (index, FieldAccess { rows, len: self.len(), width: W })
    }
}

impl<V: Value> Tape<V> {
    /// A field to differentiate by. It needs less memory than one made of [`input`](Self::input)s.
    ///
    /// Its derivatives are no part of a [`Gradient`](crate::Gradient): keep a clone, and ask for its
    /// [`field_adjoint`](Self::field_adjoint) after the sweep.
    pub fn field_input<const W: usize>(&self, rows: &[[V; W]]) -> Field<Real<V>, W> {
        let mut field = Field::<Real<V>, W>::mapped(rows, |value| value);
        field.variable = self.with(|recording| {
            let cell = AdjointCell::on(recording, field.values.buffer.len());
            Some(FieldVariable { id: recording.fresh(1)?.start, tape: recording.name, cell, is_input: true })
        });
        field
    }

    /// The adjoints of a field from [`field_input`](Self::field_input).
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
            check_direction(direction, recording.directions)?;
            let input = field.variable.as_ref().filter(|variable| variable.is_input);
            let (input, slot) =
                input.and_then(|input| Some((input, recording.ids.slot(input.id)?))).ok_or_else(|| {
                    let message = "the field is no input of this recording; \
                               if it was changed, keep a clone of what `field_input` returned";
                    Error::new(ErrorKind::NotAnInput, message)
                })?;
            let flag = recording.adjoints.used().get(slot as usize * recording.stride());
            Ok(match input.cell.lock().as_ref().filter(|_| flag.is_some_and(|&flag| flag != 0.0)) {
                Some(adjoints) => cast_slice(&adjoints.buffer)[direction * field.len()..][..field.len()].to_vec(),
                None => vec![[V::zero(); W]; field.len()],
            })
        })
    }
}

impl<T: Scalar, const W: usize> fmt::Debug for Field<T, W> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.rows()).finish()
    }
}

/// Like a `Vec`, a field does not survive a lack of memory.
fn allocated(buffer: Result<Buffer>) -> Buffer {
    buffer.unwrap_or_else(|error| panic!("a field could not be made: {error}"))
}

/// The numbers, copied first if a clone or the tape has them too.
fn unshared(values: &mut Arc<FieldValues>) -> &mut [f64] {
    if Arc::get_mut(values).is_none() {
        let mut copy = allocated(Buffer::dirty(values.buffer.len()));
        copy.copy_from_slice(&values.buffer);
        *values = FieldValues::new(copy);
    }
    &mut Arc::get_mut(values).expect("the copy has no other owner").buffer
}
