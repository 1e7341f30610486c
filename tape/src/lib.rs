//! The scalars and the tape of ampi: automatic differentiation without MPI.
//!
//! Write a function once, generic over [`Scalar`]. On `f64` it runs at plain speed, on [`Dual`] it carries tangents,
//! and on [`Real`] it is recorded on a [`Tape`], whose reverse sweep gives the whole gradient.
//!
//! ```
//! use ampi_tape::{Scalar, Tape};
//!
//! fn rosenbrock<T: Scalar>([x, y]: [T; 2]) -> T {
//!     (x - 1.0).powi(2) + (y - x * x).powi(2) * 100.0
//! }
//!
//! let tape = Tape::new();
//! let point = tape.input(&[2.0, 3.0]);
//! let gradient = tape.gradient(rosenbrock(point))?;
//! assert_eq!(gradient.of(&point)?, [802.0, -200.0]);
//! # Ok::<(), ampi_tape::Error>(())
//! ```

#[doc(hidden)]
#[path = "derive_support.rs"]
pub mod __derive;
mod data;
mod ecosystem;
mod engine;
mod error;
pub mod external;
mod gradient;
#[doc(hidden)]
pub mod hook;
mod kernel;
pub mod loops;
pub mod parallel;
mod pause;
mod position;
mod preaccumulate;
mod region;
mod scalar;
mod shape;
mod statistics;
mod structure;
mod tape;
mod variables;

pub use ampi_derive::{Element, Shape, Structure};
pub use data::{Data, DataMut, Element, Number};
pub use error::{Error, ErrorKind, Result};
pub use gradient::Gradient;
pub use kernel::{Kernel, Numbers};
pub use loops::{Field, Map};
pub use num_traits::{Float, FloatConst};
pub use pause::{Paused, is_paused, pause};
pub use position::Position;
pub use preaccumulate::preaccumulate;
pub use region::{Region, region};
pub use scalar::{Arithmetic, Dual, Elementary, Real, Scalar, Value};
pub use shape::{Shape, constants, values};
pub use statistics::{RegionStatistics, Statistics};
pub use structure::Structure;
pub use tape::{Tape, release_memory};
