//! External functions.

use std::ffi::c_int;

use ampi::Tape;
use ampi::external::{External, Failure};
use ampi_tape::hook;

use super::callback::{Callback, Mode, Span, constants, values};
use super::frame::{Ranks, any_records, lend};
use crate::arguments::check_version;
use crate::error::{Result, guard};
use crate::threads;

/// A function and its adjoint.
struct Function {
    /// It is released after its one call.
    forward: Option<(Callback, Mode)>,
    reverse: Callback,
    bytes: usize,
}

// SAFETY: `external.hpp` says that the adjoint of a function that another thread has called may run on any.
unsafe impl Send for Function {}

/// The cause alone, since the driver's own error names the rank.
fn failure(error: ampi::Error) -> Failure {
    error.reason().into()
}

impl External for Function {
    fn value(&mut self, inputs: &[f64]) -> Result<Vec<f64>, Failure> {
        let (forward, mode) = self.forward.take().ok_or("it has been called already")?;
        forward.map(mode, inputs).map_err(failure)
    }

    fn adjoint(&mut self, of_outputs: &[f64], of_inputs: &mut [f64]) -> Result<(), Failure> {
        // A paused tape keeps a thread of the sweep from joining a recording that another entry's adjoint has opened.
        let _idle = hook::innermost().is_none().then(Tape::<f64>::new).map(|tape| (ampi::pause(), tape));
        let adjoints = self.reverse.map(Mode::Direct, of_outputs).map_err(failure)?;
        if adjoints.len() != of_inputs.len() {
            return Err(format!("its adjoint gave {} values for {} inputs", adjoints.len(), of_inputs.len()).into());
        }
        of_inputs.copy_from_slice(&adjoints);
        Ok(())
    }

    fn bytes(&self) -> usize {
        size_of::<Self>().saturating_add(self.bytes)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ampi_detail_external(
    version: c_int,
    inputs: Span,
    value: Callback,
    adjoint: Callback,
    bytes: usize,
    outputs: Option<&mut Span>,
) -> c_int {
    guard("external", || {
        check_version(version)?;

        threads::own_tape();
        let function = Function { forward: Some((value, Mode::Direct)), reverse: adjoint, bytes };
        // SAFETY: as the header says.
        lend(hook::statements::call_external(function, &unsafe { inputs.to_vec() }?)?, outputs)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ampi_detail_collective_external(
    ranks: Ranks,
    inputs: Span,
    value: Callback,
    adjoint: Callback,
    bytes: usize,
    outputs: Option<&mut Span>,
) -> c_int {
    let function = Function { forward: Some((value, Mode::Unrecorded)), reverse: adjoint, bytes };
    // SAFETY: as the header says.
    unsafe {
        ranks.run("external", |world| {
            let inputs = inputs.to_vec()?;
            match any_records(world)? {
                true => lend(world.call_external(function, &inputs)?, outputs),
                false => lend(constants(&world.call_external(function, &values(&inputs))?), outputs),
            }
        })
    }
}
