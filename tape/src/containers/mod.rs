//! The standard library's containers, and complex numbers, as shapes and structures.

mod complex;
mod keyed;
mod sequences;
mod shapes;
#[cfg(feature = "serde")]
mod through_serde;
mod wrappers;

pub use shapes::Container;
#[cfg(feature = "serde")]
pub use through_serde::{SerdeField, ThroughSerde};
