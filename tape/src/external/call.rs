//! Applying an external function to any scalar.

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};

use super::entry::{Registration, attach, untaped};
use super::{External, Failure, GenericExternal};
use crate::engine::{Error, ErrorKind, Result};
use crate::scalar::{Private, Scalar, Value, words};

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
