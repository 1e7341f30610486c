//! Returns the adjoints of imports to their owners, between the tapes of a recording's threads and ranks.
//!
//! Before a sweep, the tapes agree on [`Lists`]: who will send which adjoints to whom. An [`Exchange`] then sweeps them
//! side by side. Nothing here knows MPI: whatever is for another rank is handed out as words. `README.md` has the rules.

mod exchange;
mod inbound;
mod lists;
mod outbound;
mod request;
mod tape_sweep;
mod workers;

pub use exchange::{Exchange, sweep_between};
pub use lists::Lists;
pub use request::Request;

/// The other end of a list: a world rank, or none for a tape of this process.
pub type Peer = Option<u32>;

/// What became of an attempt to go on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    /// The goal has been reached.
    Done,
    /// There may be batches to send. After that, try again.
    Paused,
    /// Adjoints from this importer are due, and have not come.
    Waiting(Peer),
}
