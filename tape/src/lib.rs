//! The scalars and the tape of ampi.
