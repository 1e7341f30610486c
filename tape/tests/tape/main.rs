//! The tape, through its public API.

mod accuracy;
mod bytes;
mod complex;
mod derived;
mod ecosystem;
mod elementary;
mod external;
mod levels;
mod lifetimes;
mod limits;
#[cfg(feature = "nalgebra")]
mod linalg;
mod modes;
mod parallel;
mod preaccumulation;
mod random;
mod regions;
mod scalars;
mod scopes;
mod statements;
mod sweeps;
mod table;
mod ties;
