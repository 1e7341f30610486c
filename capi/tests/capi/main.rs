//! Compiles C and C++ programs against the library, and runs them on real ranks.

mod harness;

mod c;
mod examples;
mod manual;
mod mpi_calls;
mod recordings;
mod scalar;
mod threads;
