//! Messages between two ranks.

mod address;
mod exchange;
mod partitioned;
mod probe;
mod receive;
mod send;

pub use address::{SendMode, Source, To};
pub use partitioned::{PartitionedReceive, PartitionedSend};
pub use probe::Message;
pub(crate) use receive::{Receive, count_arrival, discard};
pub(crate) use send::Send;
