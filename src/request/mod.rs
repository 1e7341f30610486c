//! The timing of an operation: blocking, nonblocking or persistent.

mod abandoned;
pub(crate) mod background;
mod many;
mod operation;
mod single;

pub(crate) use abandoned::{abandon, finish_abandoned, release_abandoned};
pub use many::{Pending, start_all, test_all, test_any, test_some, wait_all, wait_any, wait_some};
pub(crate) use many::{Private, Progress, each, take_finished};
pub(crate) use operation::{Operation, Role, Task, Timing, immediate, persistent, run_blocking, run_lending};
pub use single::Request;
