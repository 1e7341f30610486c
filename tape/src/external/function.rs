//! The two kinds of external function, and how each is applied to any scalar.

use std::any::type_name;

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};

use super::entry::{Registration, attach, attach_shared, untaped};
use crate::engine::{Error, ErrorKind, Failure, Result};
use crate::scalar::{Private, Real, Scalar, Value, words};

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

/// [`External::call`]. If `always`, the adjoint is called even where no input is active, or the tape is paused.
pub fn call<F: External, T: Scalar>(mut function: F, name: &'static str, inputs: &[T], always: bool) -> Result<Vec<T>> {
    if T::mode(Private).order > 1 {
        let message =
            format!("the external function `{name}` has no second derivatives; those need a `GenericExternal`");
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    let outputs = with_tangents(&mut function, &untaped(inputs)).map_err(|failure| Error::external(name, failure))?;
    let registration = Registration { name, bytes: function.bytes(), always };
    // At first order, the values of a tape are `f64`s.
    Ok(attach(inputs, &outputs, registration, move |seeds, adjoints| {
        function.adjoint(cast_slice(seeds), cast_slice_mut(adjoints))
    }))
}

/// [`External::call`] on any thread of a recording. The adjoint runs on the thread that sweeps that thread's tape.
pub fn call_shared<F: External + Send>(mut function: F, inputs: &[Real]) -> Result<Vec<Real>> {
    let name = type_name::<F>();
    let outputs = function.value(&untaped(inputs)).map_err(|failure| Error::external(name, failure))?;
    let registration = Registration { name, bytes: function.bytes(), always: false };
    Ok(attach_shared(inputs, &outputs, registration, move |seeds, adjoints| function.adjoint(seeds, adjoints)))
}

/// [`GenericExternal::call`], with `always` as in [`call`].
pub fn call_generic<F: GenericExternal, T: Scalar>(
    mut function: F,
    name: &'static str,
    inputs: &[T],
    always: bool,
) -> Result<Vec<T>> {
    let x = untaped(inputs);
    let y = function.value(&x).map_err(|failure| Error::external(name, failure))?;
    let registration = Registration { name, bytes: size_of::<F>() + size_of_val(&*x) + size_of_val(&*y), always };
    Ok(attach(inputs, &y.clone(), registration, move |seeds, adjoints| function.adjoint(&x, &y, seeds, adjoints)))
}

/// The outputs for `inputs` that are `f64`s, or `Dual`s of them.
fn with_tangents<V: Value>(function: &mut impl External, inputs: &[V]) -> Result<Vec<V>, Failure> {
    let column = |word| cast_slice::<V, f64>(inputs).chunks(words::<V>()).map(|input| input[word]).collect::<Vec<_>>();
    let mut results = function.value(&column(0))?;
    let mut outputs = vec![<V as Zeroable>::zeroed(); results.len()];
    for word in 0..words::<V>() {
        if word > 0 {
            results.fill(0.0);
            function.tangent(&column(word), &mut results)?;
        }
        for (output, &result) in cast_slice_mut::<V, f64>(&mut outputs).chunks_mut(words::<V>()).zip(&results) {
            output[word] = result;
        }
    }
    Ok(outputs)
}
