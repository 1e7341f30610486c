//! Gradients of MPI programs.
