//! `libampi`: ampi for C and C++.
//!
//! `include/ampi.h` documents every function. Each pointer must be null or valid as that header says, which is the
//! safety condition of all `unsafe extern "C"` functions here.

// The layers, from the bottom up. None uses a group that comes after its own.

// Errors and arguments.
mod arguments;
mod error;

// The state of the process and of its threads.
mod job;
mod statements;
mod threads;

// The functions of MPI.
mod mpi;

// Recordings.
mod adjoints;
mod recording;
mod statistics;
