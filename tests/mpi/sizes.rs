//! Collectives on both sides of the sizes at which MPI changes its algorithm.
