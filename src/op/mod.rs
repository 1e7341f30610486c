//! Reduction ops.

mod builtin;
mod definition;
mod located;
mod reduction;

pub use builtin::{BitAnd, BitOr, BitXor, LogicalAnd, LogicalOr, LogicalXor, Max, Min, Product, Replace, Sum};
pub use definition::Op;
pub use located::{Located, MaxLoc, MinLoc};
pub(crate) use reduction::Reduction;
