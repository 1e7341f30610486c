//! Accumulates on active data. MPI takes no user op for them, so we do their work with its other calls.
//!
//! Under a lock, the origin gets the target's elements, combines them and puts them back, while it holds a hidden lock.
//! Between fences, or start and complete, it cannot wait for a get. So it queues the update, and the target applies it
//! in the call that closes the epoch.

mod accumulate;
mod epochs;
mod locked;
mod queued;
mod update;
mod window;
