//! The timing of an operation: blocking, nonblocking or persistent.

mod abandoned;
pub(crate) mod background;
mod many;
mod operation;
mod pending;
mod run;
mod single;

pub(crate) use abandoned::{abandon, finish_abandoned, release_abandoned};
pub(crate) use many::take_finished;
pub use many::{start_all, test_all, test_any, test_some, wait_all, wait_any, wait_some};
pub(crate) use operation::{Operation, Role, Task, Timing};
pub use pending::Pending;
pub(crate) use pending::{Private, Progress, each};
pub(crate) use run::{immediate, persistent, run_blocking, run_lending};
pub use single::Request;
