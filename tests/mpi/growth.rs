//! Memory and time in long runs.
