//! `libampi`: ampi for C and C++.
//!
//! The headers in `include` document every function. Each pointer must be null or valid as they say, which is the
//! safety condition of all `unsafe extern "C"` functions here.

// The layers, from the bottom up. None uses a group that comes after its own: see docs/architecture.md.

// Errors and arguments.
mod arguments;
mod error;

// What any thread does on the innermost recording.
mod elementary;
mod preaccumulation;
mod regions;
mod statements;
mod stopping;
mod threads;

// ampi's life in the process.
mod job;

// The functions of MPI.
mod mpi;

// Recordings, and what is built on them.
mod adjoints;
mod drivers;
mod positions;
mod recording;
mod statistics;
