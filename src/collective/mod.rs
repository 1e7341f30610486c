//! Collectives.
//!
//! Each has a file with its public calls and its [`plan`]: which blocks go where, which routine of MPI's moves them,
//! and what the transpose is. The [`engine`] runs any plan on any scalar, and `timings!` offers it at each timing.

mod all_gather;
mod all_reduce;
mod all_to_all;
mod barrier;
mod blocks;
mod broadcast;
mod buffer;
mod call;
mod check;
mod engine;
mod gather;
mod neighbor;
mod plan;
mod reduce;
mod reduce_scatter;
mod root;
mod scan;
mod scatter;
mod timing;
mod transpose;

pub use blocks::{Blocked, Blocks};
pub(crate) use buffer::Buffers;
pub use buffer::{InPlace, ReceiveBuffer, SendBuffer};
pub(crate) use gather::spec as gather_spec;
pub use root::Root;
pub(crate) use scatter::spec as scatter_spec;
pub(crate) use timing::Collective;
pub(crate) use transpose::recording_for;
