//! Functions beyond those of `f64`, with derivatives that are right everywhere.
//!
//! They are free functions, since a new method could clash with one of a user's own traits.

pub mod complex;
#[cfg(feature = "nalgebra")]
pub mod linalg;
pub mod special;
