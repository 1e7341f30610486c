//! ampi gives an MPI program its gradient.
//!
//! Write the program once, generic over [`Scalar`]. On `f64` it runs at plain speed, on [`Dual`] it carries tangents,
//! and on [`Real`] its arithmetic and its messages are recorded, for one reverse sweep to give the whole gradient.
//!
//! ```
//! use ampi::{Scalar, Sum};
//!
//! # ampi::testing::on_ranks(3, |world| {
//! let recording = world.record()?;
//! let x = recording.input(&(world.rank() as f64 + 1.0));
//! let norm = world.all_reduce(x * x, Sum)?;
//! let gradient = recording.gradient(norm)?;
//! assert_eq!(gradient.of(&x)?, 2.0 * x.value());
//! # Ok(()) });
//! ```
//!
//! A program starts in [`run`], communicates through a [`Communicator`], and is differentiated by a [`Recording`].

// The layers, from the bottom up. None uses a group that comes after its own: see docs/architecture.md.

// Errors, options and memory.
mod error;
mod support;

// MPI, and what travels through it.
mod ffi;
mod transport;
mod wire;

// The journal of communication, and the reverse sweep.
mod adjoint;

// What all calls are made of.
mod context;
mod op;
mod request;

// The public calls.
mod collective;
mod communicator;
mod composite;
mod halo;
mod one_sided;
mod point_to_point;
mod recording;
mod structure;

// What is built on the public calls.
mod drivers;
#[doc(hidden)]
pub mod hook;
mod reports;
pub mod testing;

pub use adjoint::Position;
#[doc(hidden)]
pub use ampi_tape::__derive;
#[cfg(feature = "nalgebra")]
pub use ampi_tape::linalg;
#[cfg(feature = "serde")]
pub use ampi_tape::with_derivatives;
pub use ampi_tape::{
    Arithmetic, Data, DataMut, Dual, Element, Elementary, Field, Float, FloatConst, Gradient, Grid, Kernel, Map,
    Number, Numbers, Paused, Real, Region, RegionStatistics, Scalar, Shape, Statistics, Stencil, Structure, Tape,
    TiePlace, Value, complex, constants, external, import, is_paused, loops, parallel, pause, preaccumulate, region,
    special, values,
};
pub use ampi_tape::{Error as TapeError, ErrorKind as TapeErrorKind, Position as TapePosition};
pub use collective::{Blocked, Blocks, InPlace, ReceiveBuffer, Root, SendBuffer};
pub use communicator::{Cartesian, Communicator, Dimension, Group, attach, run};
pub use composite::Composite;
pub use drivers::{Distributed, Equations, InScope, Scope, check, checkpoint, fixed_point, function, linear, sparse};
pub use error::{Error, ErrorKind, Result};
pub use halo::{Halo, HaloData, HaloExchange};
/// The `mpi` crate (rsmpi), in the version that [`attach`] and [`Communicator::import_rsmpi`] take.
pub use mpi;
pub use one_sided::{Epoch, Lock, LockTargets, Locked, Window};
pub use op::{
    BitAnd, BitOr, BitXor, Located, LogicalAnd, LogicalOr, LogicalXor, Max, MaxLoc, Min, MinLoc, Op, Product, Replace,
    Sum,
};
pub use point_to_point::{Message, PartitionedReceive, PartitionedSend, SendMode, Source, To};
pub use recording::Recording;
pub use reports::{Profile, RegionProfile, Spread, Trace};
pub use request::{Pending, Request, start_all, test_all, test_any, test_some, wait_all, wait_any, wait_some};
pub use support::hints::Hints;
pub use support::pool::release_memory;
pub use support::status::Status;
pub use wire::{Laid, Layout};
