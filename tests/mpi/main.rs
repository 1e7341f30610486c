//! Tests of the public API on real MPI ranks. They are one program, since each program costs a link step.
