//! Messages between two ranks.

mod address;
mod exchange;
mod probe;
mod receive;
mod send;

pub use address::{SendMode, Source, To};
pub use probe::Message;
