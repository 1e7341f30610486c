//! The standard library's containers as shapes and structures.

mod keyed;
mod sequences;
mod shapes;
#[cfg(feature = "serde")]
mod through_serde;
mod wrappers;

pub use shapes::Container;
#[cfg(feature = "serde")]
pub use through_serde::{SerdeField, ThroughSerde};
