//! Multiples of whole fields.

use std::marker::PhantomData;

use super::body::LoopBody;
use super::field::Field;
use super::forward::{Apart, run};
use crate::engine::Result;
use crate::scalar::{Arithmetic, Scalar};

struct Product;

impl LoopBody for Product {
    type Input<A: Arithmetic> = ([A; 1], [A; 1]);
    type Output<A: Arithmetic> = [A; 1];

    #[inline(always)]
    fn compute<A: Arithmetic>(&self, ([factor], [x]): Self::Input<A>) -> [A; 1] {
        [factor * x]
    }
}

/// Each of these is a loop. The tape keeps the field that is multiplied only if the factor has derivatives.
impl<T: Scalar, const W: usize> Field<T, W> {
    /// Adds `factor` times `other`, as BLAS's `axpy` does.
    ///
    /// # Errors
    /// If the fields differ in length.
    pub fn add_scaled(&mut self, factor: T, other: &Self) -> Result<()> {
        self.check_alike("add_scaled", other)?;
        let mut own = std::mem::replace(self, Self::zeros(0)).reshaped::<1>();
        let done = run(
            &Product,
            (Field::new(&[[factor]]).read(0), other.clone().reshaped().read(..)),
            own.increment(..),
            Apart,
        );
        *self = own.reshaped();
        done
    }

    /// A new field: `factor` times this one.
    ///
    /// # Errors
    /// If the system has no memory for the tape.
    pub fn scaled(&self, factor: T) -> Result<Self> {
        let mut product = Field::<T, 1>::zeros(self.len() * W);
        run(&Product, (Field::new(&[[factor]]).read(0), self.clone().reshaped().read(..)), product.write(..), Apart)?;
        Ok(product.reshaped())
    }

    /// The same numbers in rows of another width, which must divide their count.
    fn reshaped<const V: usize>(self) -> Field<T, V> {
        Field { values: self.values, variable: self.variable, scalar: PhantomData }
    }
}
