//! A pattern with its colouring, and the values of a matrix that has it.

use std::sync::Arc;

use super::colouring::Colouring;
use super::probe::{Probe, Shape, only, weight};
use super::products::LANES;
use super::rows::Rows;
use crate::drivers::Distributed;
use crate::error::Result;
use crate::op::LogicalAnd;

/// An entry outside the pattern is noticed if it is larger than about this share of its row.
const TOLERANCE: f64 = 1e-11;
/// The direction of an entry that no colour gives.
const WHOLE: u32 = u32::MAX;

#[derive(Debug)]
pub struct Plan {
    /// The owned rows, sorted.
    pub rows: Arc<Rows>,
    is_long: Vec<bool>,
    pub colours: usize,
    /// Those of this rank's local columns.
    own_colours: Vec<u32>,
    /// The direction that gives each entry.
    directions: Vec<u32>,
}

pub struct Evaluation {
    /// The vector whose derivative the matrix is.
    pub vector: Distributed<f64>,
    pub values: Vec<f64>,
    /// Whether the matrix seems to have no other entries, on any rank.
    pub is_complete: bool,
}

impl Plan {
    /// It is collective.
    pub fn new(shape: &Shape, rows: Rows) -> Result<Self> {
        let (mut is_long, columns) = (vec![false; rows.len()], &shape.columns);
        shape.mark_long_rows(&rows, &mut is_long)?;
        let coloured = rows.iter().zip(&is_long).map(|(row, &is_long)| {
            &row[..row.partition_point(|&column| !is_long && column < columns.replicated().start)]
        });
        let colouring = Colouring::new(&shape.private, &columns.of_blocks(1), coloured.clone(), None, true)?;
        let mut directions = Vec::with_capacity(rows.columns.len());
        for (part, &end) in coloured.zip(&rows.starts[1..]) {
            directions.extend(part.iter().map(|&column| colouring.of(column) as u32));
            directions.resize(end, WHOLE);
        }
        let own_colours = columns.local().map(|column| colouring.of(column) as u32).collect();
        Ok(Self { rows: Arc::new(rows), is_long, colours: colouring.count, own_colours, directions })
    }

    /// After the colours comes a direction with random weights on all columns. The entries must explain its product.
    pub fn evaluate(&self, probe: &Probe<'_>) -> Result<Evaluation> {
        let (Shape { private, rows, columns, .. }, mut values) = (probe.shape, vec![0.0; self.directions.len()]);
        let (mut vector, mut is_complete) = (Distributed::default(), true);
        for first in (0..=self.colours).step_by(LANES) {
            let check = Some(self.colours - first).filter(|&lane| lane < LANES);
            let seeds = |column: usize| {
                let Some(&colour) =
                    self.own_colours.get(column - columns.local().start).filter(|_| columns.local().contains(&column))
                else {
                    return [0.0; LANES];
                };
                let mut lanes = only(colour as usize, first, 1.0);
                check.into_iter().for_each(|lane| lanes[lane] = weight(column));
                lanes
            };
            let products = probe.times(seeds)?;
            if check.is_some() {
                vector = products.map(|entry| entry.primal());
            }
            for (row, lanes) in rows.owned_entries(&products).enumerate().filter(|&(row, _)| !self.is_long[row]) {
                let (span, lanes, mut sum, mut size) = (self.rows.span(row), lanes.tangents(), 0.0, 0.0);
                for entry in span.filter(|&entry| self.directions[entry] != WHOLE) {
                    let lane = (self.directions[entry] as usize).wrapping_sub(first);
                    values[entry] = lanes.get(lane).copied().unwrap_or(values[entry]);
                    sum += values[entry] * weight(self.rows.columns[entry]);
                    size += values[entry].abs();
                }
                // A row that is not finite says nothing.
                is_complete &=
                    check.is_none_or(|lane| !size.is_finite() || (lanes[lane] - sum).abs() <= TOLERANCE * size);
            }
        }
        for (row, column, value) in probe.whole_rows_and_columns(&self.is_long)? {
            match self.rows.find(row, column) {
                Some(entry) => values[entry] = value,
                None => is_complete = false,
            }
        }
        Ok(Evaluation { vector, values, is_complete: private.all_reduce(is_complete, LogicalAnd)? })
    }
}
