//! Drivers, which call the user's functions and run the sweeps: solvers' adjoints, checkpointing, whole derivatives and their check.

pub mod check;
pub mod checkpoint;

mod consensus;
mod distributed;
mod external;
pub mod fixed_point;
pub mod function;
mod implicit;
pub mod linear;
mod scope;
mod shapes;
pub mod sparse;
mod stale;
mod vectors;

pub use distributed::Distributed;
pub use implicit::Equations;
pub use scope::{InScope, Scope};
