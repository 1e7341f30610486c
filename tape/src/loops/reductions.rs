//! Sums, dot products and extrema of a field's rows.

use std::array::from_fn;
use std::marker::PhantomData;
use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};
use num_traits::Zero;

use super::field::Field;
use super::indexing::refusal;
use super::place::Place;
use super::rows::FieldAccess;
use super::transfer::Taken;
use super::variable::{FieldOperand, FieldValues, keeping};
use crate::engine::finite_check::NonFinite;
use crate::engine::opaque::{Handle, Opaque, OpaqueAdjoints};
use crate::engine::{CONSTANT, Result, record};
use crate::scalar::{Private, Scalar, Value, rules, words};

/// Each of these is one small entry. They take the rows at a place, so that a halo can be left out: `..` is all rows.
/// Sums run in the order of the place's items.
impl<T: Scalar, const W: usize> Field<T, W> {
    /// The sum of each column.
    ///
    /// ```
    /// use ampi_tape::Field;
    ///
    /// let field = Field::<f64, 2>::constant(&[[1.0, 5.0], [2.0, -6.0], [3.0, 4.0]]);
    /// assert_eq!(field.sum(..)?, [6.0, 3.0]);
    /// assert_eq!(field.max(1..3)?, [3.0, 4.0]);
    /// assert_eq!(field.dot(0..1, &field)?, 26.0);
    /// # Ok::<(), ampi_tape::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the place does not fit the field.
    pub fn sum(&self, place: impl Place) -> Result<[T; W]> {
        let (access, rows, mut sums) = (self.checked("sum", place)?, self.rows(), [T::Untaped::zero(); W]);
        access
            .rows
            .for_each_in_order(|span| sums = rows[span].iter().fold(sums, |sums, row| from_fn(|k| sums[k] + row[k])));
        let id = self.ids_of(access, Taken::Summed);
        Ok(from_fn(|k| T::join(sums[k], id(k), Private)))
    }

    /// The sum of the products of all numbers at `place` with those of `other`.
    ///
    /// # Errors
    /// If the place does not fit, or the fields differ in length.
    pub fn dot(&self, place: impl Place, other: &Self) -> Result<T> {
        let access = self.checked("dot", place)?;
        self.check_alike("dot", other)?;
        let (own, others, mut sum) = (self.rows(), other.rows(), T::Untaped::zero());
        access.rows.for_each_in_order(|span| {
            let pairs = own[span.clone()].as_flattened().iter().zip(others[span].as_flattened());
            sum = pairs.fold(sum, |sum, (&a, &b)| sum + a * b);
        });
        let side = |(field, other): (&Self, &Self)| Some((field.variable.as_ref()?.operand()?, other.values.clone()));
        let (operands, factors): (Vec<_>, Vec<_>) = [(self, other), (other, self)].into_iter().filter_map(side).unzip();
        let run = (!operands.is_empty() && !self.is_empty()).then(|| {
            let entry = Dot::<T::Untaped> { operands, factors: factors.clone(), access, value: PhantomData };
            let (bytes, entry) = (size_of_val(&entry), Handle::Shared(Arc::new(entry)));
            keeping(&factors, |kept| record::opaque::<T::Untaped>(&entry, 1, bytes + kept))
        });
        Ok(T::join(sum, run.flatten().map_or(CONSTANT, |run| run.start), Private))
    }

    /// The largest number of each column, or minus infinity if there are no rows. A tie goes to the first, and a NaN loses.
    ///
    /// # Errors
    /// If the place does not fit the field.
    pub fn max(&self, place: impl Place) -> Result<[T; W]> {
        self.extremum(self.checked("max", place)?, rules::max_is_second, f64::NEG_INFINITY)
    }

    /// The smallest number of each column, as [`max`](Self::max) finds the largest.
    pub fn min(&self, place: impl Place) -> Result<[T; W]> {
        self.extremum(self.checked("min", place)?, rules::min_is_second, f64::INFINITY)
    }

    fn extremum(&self, access: FieldAccess, is_second: impl Fn(f64, f64) -> bool, of_none: f64) -> Result<[T; W]> {
        if access.rows.count() == 0 {
            return Ok([T::constant(of_none); W]);
        }
        let (rows, first) = (self.rows(), access.rows.first());
        let mut best = rows[first].map(|x| (first, x.value()));
        access.rows.for_each_in_order(|span| {
            for row in span {
                for (best, x) in best.iter_mut().zip(rows[row]).filter(|(best, x)| is_second(best.1, x.value())) {
                    *best = (row, x.value());
                }
            }
        });
        let winners = self.get(&best.map(|(row, _)| row))?;
        Ok(from_fn(|k| winners[k][k]))
    }

    pub(super) fn check_alike(&self, call: &str, other: &Self) -> Result<()> {
        let (own, others) = (self.len(), other.len());
        if own == others { Ok(()) } else { Err(refusal(call, format!("got fields of {own} and of {others} rows"))) }
    }
}

/// The entry of `Field::dot`.
struct Dot<V> {
    operands: Vec<FieldOperand>,
    /// For each operand, the other field's numbers.
    factors: Vec<Arc<FieldValues>>,
    access: FieldAccess,
    value: PhantomData<fn() -> V>,
}

impl<V: Value> Opaque for Dot<V> {
    fn reverse(&self, mut tape_adjoints: OpaqueAdjoints<'_>) -> Result<()> {
        let FieldAccess { rows, len, width } = &self.access;
        for (operand, factors) in self.operands.iter().zip(&self.factors) {
            let mut adjoints = operand.take_or_zeros(&tape_adjoints, words::<V>())?;
            let (fields, factors): (&mut [V], &[V]) =
                (cast_slice_mut(&mut adjoints.buffer), cast_slice(&factors.buffer));
            for (field, &seed) in fields.chunks_exact_mut(len * width).zip(cast_slice::<f64, V>(tape_adjoints.outputs))
            {
                rows.for_each_in_order(|span| {
                    let pairs =
                        field[span.start * width..span.end * width].iter_mut().zip(&factors[span.start * width..]);
                    pairs.for_each(|(to, factor)| *to += factor.chain_product(seed, Private));
                });
            }
            operand.put(adjoints, &mut tape_adjoints, words::<V>());
        }
        Ok(())
    }

    fn reverse_checked(&self, tape_adjoints: OpaqueAdjoints<'_>, _: usize) -> Result<Option<NonFinite>> {
        self.reverse(OpaqueAdjoints { earlier: &mut *tape_adjoints.earlier, ..tape_adjoints })?;
        Ok(self.operands.iter().find_map(|operand| operand.first_non_finite(&tape_adjoints, words::<V>())))
    }
}
