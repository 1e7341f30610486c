//! What every layer needs and that calls no MPI: options, reused memory, polling and counters.

pub(crate) mod backoff;
pub(crate) mod hints;
pub(crate) mod pool;
pub(crate) mod settings;
pub(crate) mod spans;
pub(crate) mod status;
pub(crate) mod traffic;
