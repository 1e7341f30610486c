//! The timing of an operation: blocking, nonblocking or persistent.

pub(crate) mod background;
mod many;
mod operation;
mod orphans;
mod single;

pub use many::{Pending, start_all, test_all, test_any, test_some, wait_all, wait_any, wait_some};
pub(crate) use many::{Private, Progress, each, take_finished};
pub(crate) use operation::{Operation, Role, Task, Timing, immediate, persistent, run_blocking, run_lending};
pub(crate) use orphans::{adopt, finish_orphans, release_orphans};
pub use single::Request;
