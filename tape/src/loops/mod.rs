//! Loops over a mesh, each recorded as one entry.
//!
//! A loop applies a [`Kernel`](crate::Kernel) to many items. Each item [reads](Field::read) rows of some [`Field`]s,
//! and [increments](Field::increment) or [writes](Field::write) rows of others. A [`Place`] says which rows.
//!
//! ```
//! use ampi_tape::{Arithmetic, Field, Kernel, Map, Scalar, Tape};
//!
//! struct Conduction;
//!
//! impl Kernel for Conduction {
//!     type Input<A: Arithmetic> = ([[A; 1]; 2], [A; 1]);
//!     type Output<A: Arithmetic> = [[A; 1]; 2];
//!
//!     #[inline(always)]
//!     fn evaluate<A: Arithmetic>(&self, ([[left], [right]], [length]): Self::Input<A>) -> Self::Output<A> {
//!         let flux = (right * right - left * left) / length;
//!         [[flux], [-flux]]
//!     }
//! }
//!
//! fn heating<T: Scalar>(temperatures: &[[T; 1]]) -> ampi_tape::Result<Vec<[T; 1]>> {
//!     let (edges, lengths) = (Map::new([[0, 1], [1, 2]]), Field::constant(&[[1.0], [2.0]]));
//!     let mut heating = Field::zeros(3);
//!     Conduction.for_each((Field::new(temperatures).read(&edges), lengths.read(..)), heating.increment(&edges))?;
//!     Ok(heating.to_vec())
//! }
//!
//! let tape = Tape::new();
//! let temperatures = tape.input(&[[1.0], [2.0], [4.0]]);
//! let [middle] = heating(&temperatures)?[1];
//! assert_eq!(tape.gradient(middle)?.of(&temperatures)?, [[2.0], [-6.0], [4.0]]);
//! # Ok::<(), ampi_tape::Error>(())
//! ```

// README.md, beside this file, explains how a loop is recorded and swept.

mod access;
mod adjoints;
mod blocks;
mod body;
mod change;
mod check;
mod coverage;
mod entry;
mod field;
mod forward;
mod grid;
mod indexing;
mod log;
mod map;
mod native;
mod pass;
pub(crate) mod place;
mod primal;
mod program;
mod reductions;
mod rows;
mod scaling;
mod shape;
mod storage;
mod sweep;
mod tile;
mod transfer;
mod variable;

pub use access::{Arguments, Read, Targets, Update};
pub(crate) use body::LoopBody;
pub(crate) use check::{FitsInput, FitsOutput, Pair};
pub use field::Field;
pub(crate) use forward::{Apart, InPlace, run, run_in_parallel};
pub use grid::{Grid, Stencil};
pub use map::Map;
pub use place::Place;
