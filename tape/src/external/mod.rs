//! Black boxes whose derivatives the user supplies, so that what happens inside stays off the tape.
//!
//! ```
//! use ampi_tape::external::{External, Failure};
//! use ampi_tape::{Scalar, Tape};
//!
//! /// Solves y³ + y = x by Newton's method.
//! #[derive(Default)]
//! struct Root {
//!     y: f64,
//! }
//!
//! impl External for Root {
//!     fn value(&mut self, x: &[f64]) -> Result<Vec<f64>, Failure> {
//!         self.y = (0..50).fold(0.0, |y, _| y - (y * y * y + y - x[0]) / (3.0 * y * y + 1.0));
//!         Ok(vec![self.y])
//!     }
//!
//!     fn adjoint(&mut self, y_adjoint: &[f64], x_adjoint: &mut [f64]) -> Result<(), Failure> {
//!         x_adjoint[0] = y_adjoint[0] / (3.0 * self.y * self.y + 1.0);
//!         Ok(())
//!     }
//! }
//!
//! fn root<T: Scalar>(x: T) -> ampi_tape::Result<T> {
//!     Ok(Root::default().call(&[x])?[0])
//! }
//!
//! let tape = Tape::new();
//! let x = tape.input(&2.0);
//! assert_eq!(tape.gradient(root(x)?)?.of(&x)?, 0.25);
//! # Ok::<(), ampi_tape::Error>(())
//! ```

mod entry;
pub(crate) mod function;
pub(crate) mod on_shapes;

pub use function::{External, GenericExternal};

pub use crate::engine::Failure;
