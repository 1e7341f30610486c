//! Collectives and their adjoints.
//!
//! Each collective has one file, which says *what* moves where. Packing, recording, and the blocking, nonblocking and
//! persistent forms are written once for all of them.
//!
//! # From a call to its adjoint
//!
//! Take `immediate_all_reduce(x, y, Sum)` on `Real`s.
//!
//! 1. The public call, which `timings!` in [`timing`] writes, hands its buffers and a [`Spec`](plan::Spec) to the
//!    [`engine`]. The spec holds the op and the root, if there are any, and the collective's `plan` function.
//! 2. That function fills in a [`Plan`](plan::Plan) for this rank: all of `x` is sent, all of `y` is received, the
//!    routine is `MPI_Allreduce`, and the transpose is an all-reduce again.
//! 3. The engine packs the values of `x`. [`transpose`] records the call's *start*, with the tape slots of `x` and a
//!    *key*: a hash of the communicator's id and of how many collectives it has seen. All ranks get the same key,
//!    because MPI makes them start their collectives in the same order (MPI 3.1, section 5.12). Then MPI's call starts,
//!    on plain doubles.
//! 4. When a wait completes the request, the engine unpacks `y` as new variables, and records the call's *end* with
//!    their slots.
//! 5. The reverse sweep meets the end first, and gives the adjoints of `y` to the schedule with that key. The schedule
//!    sums them over the ranks, by private messages that carry the key. At the start, the sweep waits for the sum and
//!    adds it to the adjoints of `x`. That part is in [`crate::adjoint`].
//!
//! A blocking call does steps 3 and 4 at once, and a persistent one does steps 2 to 4 at each start.
//!
//! # Adding a collective
//!
//! 1. Copy the nearest file, and list it below. `all_reduce.rs` is the simplest reduction, and `gather.rs` shows a root
//!    and a `v` form.
//! 2. In `timings!`, name the three calls, each with its MPI names, and list the arguments that follow the two buffers.
//!    After `=>` comes the spec, such as `Spec::new("reduce", plan).op(op).root(root)`. Add `.sending_blocks()` or
//!    `.receiving_blocks()` if that buffer may have [`Blocks`].
//! 3. Write `plan`. It checks the [`Arguments`](plan::Arguments), never communicates, and sets these:
//!
//!    | Field | What it says |
//!    |---|---|
//!    | `sent`, `received` | The blocks of the two buffers, in the order of MPI's counts, each with its partner. |
//!    | `routine` | Which call of MPI's moves them. |
//!    | `transpose` | How the adjoints go back. If each block goes to one rank, keep the default, which sends each adjoint back to that rank. If blocks are combined or go to the whole group, name a schedule. |
//!    | `placement` | It starts as the user asked. Change it where MPI does not allow `MPI_IN_PLACE`. |
//!
//!    Handle an intercommunicator, or refuse it as `scan.rs` does.
//! 4. If no collective uses the routine yet, add it to `Routine` and to `issue_routine` in `ffi/collective.rs`, and to
//!    `Routine::op` if it reduces. If no transpose fits, add a [`Schedule`](crate::adjoint::Schedule).
//! 5. Add a `Kind` to `tests/mpi/sizes.rs`, with its calls and its moves. That tests its values and its gradient in
//!    every form. Then add its row to `docs/mpi.md`.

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
