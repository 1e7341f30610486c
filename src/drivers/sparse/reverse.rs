//! A Jacobian from sweeps alone, for a function that has no tangents.
//!
//! A sweep multiplies with the transposed Jacobian. So that is the matrix which is searched and coloured, and its entries
//! are then sent to the owners of their columns.

use std::cell::{Ref, RefCell};

use super::numbering::Numbering;
use super::products::{OnReals, Products, Recorded, Tangents, Vectors};
use super::rows::Rows;
use crate::communicator::Communicator;
use crate::drivers::Distributed;
use crate::error::Result;
use crate::op::LogicalAnd;

/// A Jacobian whose function is recorded once for each point.
pub struct Sweeps<'a> {
    world: &'a Communicator,
    function: &'a OnReals<'a>,
    last: RefCell<Option<(Distributed<u64>, Recorded)>>,
}

impl<'a> Sweeps<'a> {
    pub fn new(world: &'a Communicator, function: &'a OnReals<'a>) -> Self {
        Self { world, function, last: RefCell::new(None) }
    }

    fn recorded(&self, at: &Distributed<f64>) -> Result<Ref<'_, Recorded>> {
        let bits = at.map(|x| x.to_bits());
        let is_known = self.last.borrow().as_ref().is_some_and(|(last, _)| *last == bits);
        if !self.world.private()?.all_reduce(is_known, LogicalAnd)? {
            // The old recording ends first, or the new one would nest in it.
            self.last.take();
            self.last.replace(Some((bits, Recorded::new(self.world, at, self.function)?)));
        }
        Ok(Ref::map(self.last.borrow(), |last| &last.as_ref().expect("it has been recorded").1))
    }
}

impl Products for Sweeps<'_> {
    fn has_tangents(&self) -> bool {
        false
    }

    fn vector(&self, at: &Distributed<f64>) -> Result<Distributed<f64>> {
        Ok(self.recorded(at)?.outputs.map(|output| output.value()))
    }

    fn times(&self, _: &Distributed<Tangents>) -> Result<Distributed<Tangents>> {
        unreachable!("it has no tangents")
    }

    fn transposed_times(&self, at: &Distributed<f64>, weights: &Vectors) -> Result<Vectors> {
        self.recorded(at)?.transposed_times(weights)
    }
}

/// This rank's rows of the transposed matrix, sorted, and their values. It is collective.
pub fn transposed(
    private: &Communicator,
    [rows, columns]: [&Numbering; 2],
    own: &Rows,
    values: impl IntoIterator<Item = f64>,
) -> Result<(Rows, Vec<f64>)> {
    let mut sent = vec![Vec::new(); private.size()];
    for ((row, column), value) in own.entries().zip(values) {
        sent[columns.owner(column)].push([column as u64, (rows.owned().start + row) as u64, value.to_bits()]);
    }
    let (received, owned) = (private.all_to_all_varcount(&{ sent })?.concat(), columns.owned());
    let places = received.iter().enumerate().map(|(place, entry)| (entry[0] as usize - owned.start, place));
    let mut rows = Rows::of_entries(owned.len(), places);
    let values = rows.columns.iter().map(|&place| f64::from_bits(received[place][2])).collect();
    rows.columns.iter_mut().for_each(|place| *place = received[*place][1] as usize);
    Ok((rows, values))
}
