//! Asks for products with a matrix at one point, and finds entries from them.
//!
//! # The search
//!
//! A row has an entry in a set of columns if its product with random weights on that set is not zero. The search starts with
//! one block of all columns, and cuts each block into eight until they are single columns. At each level it knows the blocks
//! of each row, and colours them. So one run of the function tests the eight parts of all blocks of one colour.
//!
//! A few long rows, such as those of sums over the mesh, would need a colour for each column. They are left out, and come
//! whole from the transposed matrix. A replicated input, which all rows may have, gets a direction to itself.

use std::array::from_fn;
use std::cell::RefCell;
use std::iter::successors;

use super::colouring::Colouring;
use super::numbering::Numbering;
use super::products::{LANES, Products, Tangents};
use super::rows::Rows;
use crate::communicator::Communicator;
use crate::drivers::Distributed;
use crate::drivers::vectors::random;
use crate::error::{Result, error};
use crate::op::{Max, Sum};

/// No row up to this length counts as long.
const SHORT: usize = 16;

/// An owned row, a global column, and the value there.
pub type Entry = (usize, usize, f64);

/// The rows and the columns of a matrix.
#[derive(Debug)]
pub struct Shape {
    pub private: Communicator,
    pub rows: Numbering,
    pub columns: Numbering,
    /// Whether the rows are the function's inputs, and the columns its outputs.
    pub is_reversed: bool,
    /// The memory for the function's inputs, since fresh pages would cost as much as a run.
    pub inputs: RefCell<Distributed<Tangents>>,
}

pub struct Probe<'a> {
    pub shape: &'a Shape,
    pub products: &'a dyn Products,
    pub at: &'a Distributed<f64>,
}

/// The weight of a column in a direction that has many. It is the same on all ranks.
pub fn weight(column: usize) -> f64 {
    random([column as u64])
}

/// The lanes of a seed that is `value` in one `direction`, for the run that starts with the direction `first`.
pub fn only(direction: usize, first: usize, value: f64) -> [f64; LANES] {
    from_fn(|lane| if first + lane == direction { value } else { 0.0 })
}

impl Shape {
    /// Those of the function's outputs and of its inputs.
    pub fn outputs_and_inputs(&self) -> [&Numbering; 2] {
        self.unreversed([&self.rows, &self.columns])
    }

    /// From something of a row and of a column, that of the output and of the input.
    pub fn unreversed<T>(&self, [row, column]: [T; 2]) -> [T; 2] {
        if self.is_reversed { [column, row] } else { [row, column] }
    }

    fn check_outputs<T>(&self, outputs: &Distributed<T>) -> Result<()> {
        let changed =
            || error!(InvalidArgument, "the function's number of outputs has changed; it needs a new `Pattern`");
        self.private.agree(self.outputs_and_inputs()[0].fits(outputs).then_some(()).ok_or_else(changed))
    }
    /// Marks the rows that a sweep each gives sooner than their colours would. It is collective.
    pub fn mark_long_rows(&self, rows: &Rows, is_long: &mut [bool]) -> Result<()> {
        loop {
            let lengths = || rows.iter().zip(&*is_long).filter(|(_, is_long)| !**is_long).map(|(row, _)| row.len());
            let longest = self.private.all_reduce(lengths().max().unwrap_or(0), Max)?;
            // Those of a reversed matrix would need tangents.
            if self.is_reversed
                || longest <= SHORT
                || 2 * self.private.all_reduce(lengths().filter(|length| 2 * length > longest).count(), Sum)? >= longest
            {
                return Ok(());
            }
            rows.iter().zip(&mut *is_long).for_each(|(row, is_long)| *is_long |= 2 * row.len() > longest);
        }
    }
}

impl Probe<'_> {
    /// The vector whose derivative the matrix is, or zeros if that is reversed. Its tangents are the products with the `seeds` of each column.
    pub fn times(&self, mut seeds: impl FnMut(usize) -> [f64; LANES]) -> Result<Distributed<Tangents>> {
        if self.shape.is_reversed {
            self.shape.check_outputs(&self.products.vector(self.at)?)?;
            let products = self.products.transposed_times(self.at, &self.shape.columns.vector(seeds))?;
            return Ok(products.map(|&lanes| Tangents::new(0.0, lanes)));
        }
        let (columns, inputs) = (&self.shape.columns, &mut *self.shape.inputs.borrow_mut());
        let mut seeded = |(&value, column): (&f64, usize)| Tangents::new(value, seeds(column));
        inputs.local.clear();
        inputs.local.extend(self.at.local.iter().zip(columns.local()).map(&mut seeded));
        inputs.replicated = self.at.replicated.iter().zip(columns.replicated()).map(seeded).collect();
        let products = self.products.times(inputs)?;
        self.shape.check_outputs(&products).map(|()| products)
    }

    /// Where the owned rows are not zero.
    pub fn search(&self) -> Result<Rows> {
        let (count, local_columns) = (self.shape.rows.owned().len(), self.shape.columns.replicated().start);
        let mut blocks = Rows::of_entries(count, (0..count).map(|row| (row, 0)).filter(|_| local_columns > 0));
        let (mut is_long, mut size) = (vec![false; count], LANES);
        while size < local_columns {
            size *= LANES;
        }
        while size > 1 {
            self.shape.mark_long_rows(&blocks, &mut is_long)?;
            blocks = self.refined(&blocks, &is_long, size)?;
            size /= LANES;
        }
        let whole = self.whole_rows_and_columns(&is_long)?;
        Ok(if whole.is_empty() {
            blocks
        } else {
            blocks.union(&Rows::of_entries(count, whole.iter().map(|&(row, column, _)| (row, column))))
        })
    }

    /// From each row's blocks of `size` columns, the parts of those. A long row gets none.
    fn refined(&self, blocks: &Rows, is_long: &[bool], size: usize) -> Result<Rows> {
        let Shape { private, rows, columns, .. } = self.shape;
        let short = blocks.iter().zip(is_long).map(|(row, &is_long)| if is_long { &[] } else { row });
        // This rank's first columns may lie in another's block.
        let first = columns.local().next().map(|column| column / size);
        let colouring = Colouring::new(private, &columns.of_blocks(size), short.clone(), first, false)?;
        let mut colours = Vec::with_capacity(blocks.columns.len());
        short.clone().flatten().for_each(|&block| colours.push(colouring.of(block) as u32));
        let (mut parts, level) = (vec![0_u8; colours.len()], size.ilog2());
        for colour in 0..colouring.count {
            let products = self.times(|column| {
                let is_seeded = columns.local().contains(&column) && colouring.of(column >> level) == colour;
                if is_seeded {
                    only((column >> (level - LANES.ilog2())) % LANES, 0, weight(column))
                } else {
                    [0.0; LANES]
                }
            })?;
            let mut entries = colours.iter().zip(&mut parts);
            for (row, lanes) in short.clone().zip(rows.owned_entries(&products)) {
                for (_, parts) in entries.by_ref().take(row.len()).filter(|(own, _)| **own as usize == colour) {
                    *parts = (0..LANES).map(|lane| u8::from(lanes.tangents()[lane] != 0.0) << lane).sum();
                }
            }
        }
        let entries = parts.iter().map(|parts| parts.count_ones() as usize).sum();
        let (mut refined, mut parts) = (Rows::with_capacity(blocks.len(), entries), parts.into_iter());
        let found = |(&block, parts): (&usize, u8)| {
            let left = successors(Some(parts), |left| Some(left & left.wrapping_sub(1))).take_while(|&left| left != 0);
            left.map(move |left| block * LANES + left.trailing_zeros() as usize)
        };
        short.for_each(|row| refined.push(row.iter().zip(&mut parts).flat_map(found)));
        Ok(refined)
    }

    /// The entries that are not zero in the long rows, and in the replicated columns.
    pub fn whole_rows_and_columns(&self, is_long: &[bool]) -> Result<Vec<Entry>> {
        let (Shape { private, rows, columns, .. }, mut entries) = (self.shape, Vec::new());
        for first in columns.replicated().step_by(LANES) {
            let products = self.times(|column| only(column, first, 1.0))?;
            for (row, lanes) in rows.owned_entries(&products).enumerate().filter(|&(row, _)| !is_long[row]) {
                entries.extend(nonzeros(&lanes.tangents()).map(|(lane, value)| (row, first + lane, value)));
            }
        }
        let own: Vec<_> = rows.owned().zip(is_long).filter_map(|(row, &is_long)| is_long.then_some(row)).collect();
        for long in private.all_gather_varcount(&own)?.concat().chunks(LANES) {
            let weights = rows.vector(|row| from_fn(|lane| f64::from(long.get(lane) == Some(&row))));
            let (products, mut sent) =
                (self.products.transposed_times(self.at, &weights)?, vec![Vec::new(); private.size()]);
            for (column, lanes) in columns.owned().zip(columns.owned_entries(&products)) {
                for (row, value) in nonzeros(lanes).filter_map(|(lane, value)| Some((*long.get(lane)?, value))) {
                    sent[rows.owner(row)].push([row as u64, column as u64, value.to_bits()]);
                }
            }
            let received = private.all_to_all_varcount(&sent)?.into_iter().flatten();
            entries.extend(
                received.map(|[row, column, bits]| {
                    (row as usize - rows.owned().start, column as usize, f64::from_bits(bits))
                }),
            );
        }
        Ok(entries)
    }
}

fn nonzeros(lanes: &[f64; LANES]) -> impl Iterator<Item = (usize, f64)> {
    lanes.iter().copied().enumerate().filter(|&(_, value)| value != 0.0)
}
