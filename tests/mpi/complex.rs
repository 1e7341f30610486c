//! Complex numbers in messages and reductions.
