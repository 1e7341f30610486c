//! Collectives and their adjoints.
//!
//! Each collective has one file, which says *what* moves where. Packing, recording, and the blocking, nonblocking and
//! persistent forms are written once for all of them.
//!
//! `src/adjoint/README.md` follows a nonblocking all-reduce from the call to its adjoint messages, and
//! `docs/architecture.md` says how to add a collective.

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
