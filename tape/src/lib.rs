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
#[path = "hook/derive.rs"]
pub mod __derive;
mod containers;
mod ecosystem;
mod engine;
pub mod external;
mod functions;
#[doc(hidden)]
pub mod hook;
mod imports;
mod kernel;
pub mod loops;
pub mod parallel;
mod scalar;
mod tape;

pub use ampi_derive::{Element, Shape, Structure};
#[cfg(feature = "serde")]
pub use ecosystem::with_derivatives;
pub use engine::{Error, ErrorKind, Position, Result};
#[cfg(feature = "nalgebra")]
pub use functions::linalg;
pub use functions::{complex, special};
pub use kernel::Kernel;
pub use loops::{Field, Grid, Map, Stencil};
pub use num_traits::{Float, FloatConst};
pub use scalar::shape::{constants, values};
pub use scalar::{
    Arithmetic, Data, DataMut, Dual, Element, Elementary, Number, Numbers, Real, Scalar, Shape, Structure, Value,
};
pub use tape::{
    Gradient, Paused, Region, RegionStatistics, Statistics, Tape, TiePlace, import, is_paused, pause, preaccumulate,
    region, release_memory,
};
