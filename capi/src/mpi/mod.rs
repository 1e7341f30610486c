//! The `MPI_` functions that ampi replaces.
//!
//! A `Real` keeps its derivative wherever its bytes go, so most of MPI needs no help. What is left is MPI's own
//! arithmetic, in reductions and accumulates, and the bookkeeping around it. `docs/cxx-mpi.md` has the table.
//!
//! The arguments of each function must be valid as the MPI standard says. That is the safety condition of every
//! `unsafe fn` here that names no other.

// The layers, from the bottom up. None uses a group that comes after its own.

// Standing between the program and MPI.
mod constants;
mod intercept;
mod peers;
mod refusal;

// What a buffer holds.
mod datatypes;
mod decode;
mod element;
mod layout;

// What calls share.
mod ops;
mod requests;
mod search;

// The calls.
mod counts;
mod errors;
mod fit;
mod lifetime;
mod reductions;
mod sends;
mod windows;

pub use lifetime::follow_hints;
pub use requests::check_no_open_reduction;
