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

mod adjoint;
mod collective;
mod communicator;
mod composite;
mod context;
mod drivers;
mod error;
mod ffi;
mod hints;
mod layout;
mod mail;
#[cfg(doctest)]
mod manual;
mod op;
mod point_to_point;
mod pool;
mod profile;
mod recording;
mod request;
mod run;
mod settings;
mod spans;
mod status;
mod structure;
pub mod testing;
mod trace;
mod traffic;
mod voices;
mod window;
mod wire;

pub use adjoint::Position;
#[doc(hidden)]
pub use ampi_tape::__derive;
pub use ampi_tape::{
    Arithmetic, Data, DataMut, Dual, Element, Elementary, Field, Float, FloatConst, Gradient, Kernel, Map, Number,
    Numbers, Paused, Real, Region, RegionStatistics, Scalar, Shape, Statistics, Structure, Tape, Value, constants,
    external, is_paused, loops, parallel, pause, preaccumulate, region, values,
};
pub use ampi_tape::{Error as TapeError, ErrorKind as TapeErrorKind, Position as TapePosition};
pub use collective::{Blocked, Blocks, InPlace, ReceiveBuffer, Root, SendBuffer};
pub use communicator::{Cartesian, Communicator, Dimension, Group};
pub use composite::Composite;
pub use drivers::{Distributed, check, checkpoint, fixed_point, function, linear};
pub use error::{Error, ErrorKind, Result};
pub use hints::Hints;
pub use layout::{Laid, Layout};
/// The `mpi` crate (rsmpi), in the version that [`attach`] and [`Communicator::import_rsmpi`] take.
pub use mpi;
pub use op::{
    BitAnd, BitOr, BitXor, Located, LogicalAnd, LogicalOr, LogicalXor, Max, MaxLoc, Min, MinLoc, Op, Product, Sum,
};
pub use point_to_point::{Message, PartitionedReceive, PartitionedSend, SendMode, Source, To};
pub use pool::release_memory;
pub use profile::{Profile, RegionProfile, Spread};
pub use recording::Recording;
pub use request::{Pending, Request, start_all, test_all, test_any, test_some, wait_all, wait_any, wait_some};
pub use run::{attach, run};
pub use status::Status;
pub use trace::Trace;
pub use window::{Epoch, Window};
