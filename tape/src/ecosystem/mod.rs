//! The scalars in other crates' containers, and those containers as shapes and as data.

#[cfg(feature = "ndarray")]
mod arrays;
#[cfg(feature = "nalgebra")]
mod field;
#[cfg(feature = "nalgebra")]
mod matrices;
#[cfg(feature = "mpi")]
pub mod rsmpi;
#[cfg(feature = "serde")]
pub mod with_derivatives;
