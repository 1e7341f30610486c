//! Reading and changing some rows of a field, without a kernel.

use bytemuck::cast_slice_mut;

use super::field::Field;
use super::place::Place;
use super::rows::FieldAccess;
use super::storage;
use super::transfer;
use crate::engine::{Error, ErrorKind, Result};
use crate::scalar::{Private, Scalar};

pub fn refusal(call: &str, cause: String) -> Error {
    Error::new(ErrorKind::InvalidArgument, format!("`Field::{call}` {cause}"))
}

/// Each of these is one entry, whose size does not depend on the field's. The rows come in the order of the place's
/// items, and each item's in the order of its columns.
impl<T: Scalar, const W: usize> Field<T, W> {
    /// The rows at `place`, such as those of a few receivers, with their derivatives.
    ///
    /// ```
    /// use ampi_tape::Field;
    ///
    /// let mut field = Field::<f64, 1>::constant(&[[1.0], [2.0], [3.0]]);
    /// field.add(1, &[[10.0]])?;
    /// field.set(&[2, 0], &[[-3.0], [-1.0]])?;
    /// assert_eq!(field.get(&[1, 2])?, [[12.0], [-3.0]]);
    /// # Ok::<(), ampi_tape::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the place does not fit the field.
    pub fn get(&self, place: impl Place) -> Result<Vec<[T; W]>> {
        Ok(self.taken_out(self.checked("get", place)?))
    }

    /// Adds each of `rows` to its row at `place`, such as that of a source.
    ///
    /// # Errors
    /// If the place does not fit the field, or has another number of rows. The field stays as it is then.
    pub fn add(&mut self, place: impl Place, rows: &[[T; W]]) -> Result<()> {
        self.put("add", self.checked("add", place)?, rows, false)
    }

    /// Replaces the rows at `place`.
    ///
    /// # Errors
    /// As [`add`](Self::add), and if the place names a row twice.
    pub fn set(&mut self, place: impl Place, rows: &[[T; W]]) -> Result<()> {
        let access = self.checked("set", place)?;
        match access.rows.repeated(1) {
            Some(row) => Err(refusal("set", format!("would write row {row} twice"))),
            None => self.put("set", access, rows, true),
        }
    }

    pub(super) fn checked(&self, call: &str, place: impl Place) -> Result<FieldAccess> {
        let (_, access) = self.resolve(place);
        access.rows.fault(access.len).map_or(Ok(access), |fault| Err(refusal(call, fault)))
    }

    fn put(&mut self, call: &str, access: FieldAccess, rows: &[[T; W]], overwrites: bool) -> Result<()> {
        let count = access.rows.count();
        if count != rows.len() {
            return Err(refusal(call, format!("got {} rows for a place of {count}", rows.len())));
        }
        if count == 0 {
            return Ok(());
        }
        let start = storage::likely_start(&self.values, &access);
        let (words, shared) = storage::detached(&mut self.values, start);
        shared.into_iter().for_each(|shared| storage::copy(words, &shared, overwrites.then_some(&access)));
        let own: &mut [[T::Untaped; W]] = cast_slice_mut(words);
        let mut numbers = rows.as_flattened().iter().map(|x| x.split(Private).0);
        access.rows.for_each_in_order(|span| {
            let pairs = own[span].as_flattened_mut().iter_mut().zip(&mut numbers);
            pairs.for_each(|(to, from)| *to = if overwrites { from } else { *to + from });
        });
        if T::mode(Private).is_taped {
            self.variable = transfer::place::<T::Untaped>(
                Self::variables(rows),
                self.variable.as_ref(),
                &access,
                overwrites,
                start,
            );
        }
        Ok(())
    }
}
