//! Checks ampi's gradients on MPI programs that are given as data. `docs/validation.md` gives the overview.
//!
//! `case` is the format. [`reference`](mod@reference) interprets a case serially, without ampi, and so gives the
//! programs of [`random`] their expected results. `runner` runs a case through ampi's public API, [`batch`] launches
//! the runner, and [`shrink`](mod@shrink) makes a failing case small.

pub mod batch;
mod case;
mod group;
pub mod random;
pub mod reference;
mod runner;
pub mod shrink;

pub use case::Case;
