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

pub(crate) mod call;
mod entry;

use std::any::type_name;

use self::call::{call, call_generic};
pub use crate::engine::Failure;
use crate::engine::Result;
use crate::scalar::{Scalar, Value};

/// A function on `f64` that brings its own first derivatives.
///
/// A [`call`](Self::call) moves the object onto the tape, which stores neither inputs nor outputs: keep in it what
/// the derivatives need, or a handle to the live solver. They may open tapes of their own.
pub trait External: Sized + 'static {
    /// The outputs. It is called once, and first.
    fn value(&mut self, inputs: &[f64]) -> Result<Vec<f64>, Failure>;

    /// The transposed Jacobian times `output_adjoints`, into `input_adjoints`, which come as zeros.
    ///
    /// Each sweep calls it once for each direction. An error ends the sweep.
    fn adjoint(&mut self, output_adjoints: &[f64], input_adjoints: &mut [f64]) -> Result<(), Failure>;

    /// The Jacobian times `input_tangents`, into `output_tangents`, which come as zeros.
    ///
    /// It is called once for each direction of a `Dual`. Without it, a call with `Dual`s fails.
    #[allow(unused_variables)]
    fn tangent(&mut self, input_tangents: &[f64], output_tangents: &mut [f64]) -> Result<(), Failure> {
        Err("it has no `tangent`, which `Dual` needs".into())
    }

    /// The memory that the object holds after [`value`](Self::value), for the statistics and the memory limit.
    fn bytes(&self) -> usize {
        size_of::<Self>()
    }

    /// Applies the function to any scalar of up to first order.
    ///
    /// # Errors
    /// If the function fails, or `T` has second derivatives, which need a [`GenericExternal`].
    fn call<T: Scalar>(self, inputs: &[T]) -> Result<Vec<T>> {
        call(self, type_name::<Self>(), inputs, false)
    }
}

/// A function whose value and adjoint are generic over the value type, so that it works at any order.
///
/// With `Dual` it runs [`value`](Self::value) on them. With `Real` the tape keeps its inputs and outputs.
pub trait GenericExternal: Sized + 'static {
    /// The outputs.
    fn value<V: Value>(&mut self, inputs: &[V]) -> Result<Vec<V>, Failure>;

    /// As [`External::adjoint`].
    fn adjoint<V: Value>(
        &mut self,
        inputs: &[V],
        outputs: &[V],
        output_adjoints: &[V],
        input_adjoints: &mut [V],
    ) -> Result<(), Failure>;

    /// Applies the function to any scalar.
    ///
    /// # Errors
    /// If the function fails.
    fn call<T: Scalar>(self, inputs: &[T]) -> Result<Vec<T>> {
        call_generic(self, type_name::<Self>(), inputs, false)
    }
}
