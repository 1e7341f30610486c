//! What stands on recordings and communicators: solvers' adjoints, checkpointing, whole derivatives and their check.

pub mod check;
pub mod checkpoint;
mod consensus;
mod distributed;
mod external;
pub mod fixed_point;
pub mod function;
pub mod linear;

pub use distributed::Distributed;
