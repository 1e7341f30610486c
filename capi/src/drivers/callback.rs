//! The program's functions that the drivers call. They see only `Real`s: where a driver has `f64`s, constants.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null;

use ampi::{Distributed, Real};
use ampi_tape::hook;

use crate::arguments::array;
use crate::error::{Result, ensure, kind_of};
use crate::mpi::check_no_open_reduction;
use crate::{preaccumulation, stopping, threads};

/// C's `ampi_detail_span`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Span {
    pub start: *const Real,
    pub count: usize,
}

impl Span {
    pub fn of(values: &[Real]) -> Self {
        Self { start: values.as_ptr(), count: values.len() }
    }

    /// A copy, since a callback may change or free the original.
    ///
    /// # Safety
    /// It points to so many values.
    pub unsafe fn to_vec(self) -> Result<Vec<Real>> {
        // SAFETY: passed on to the caller.
        unsafe { array(self.start, self.count, "values") }.map(<[_]>::to_vec)
    }
}

/// C's `ampi_detail_parts`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Parts {
    local: Span,
    replicated: Span,
}

impl Parts {
    /// # Safety
    /// As [`Span::to_vec`].
    pub unsafe fn to_distributed(self) -> Result<Distributed<Real>> {
        // SAFETY: passed on to the caller.
        unsafe { Ok(Distributed { local: self.local.to_vec()?, replicated: self.replicated.to_vec()? }) }
    }
}

pub fn constants(values: &[f64]) -> Vec<Real> {
    values.iter().map(|&value| Real::passive(value)).collect()
}

pub fn values(reals: &[Real]) -> Vec<f64> {
    reals.iter().map(|x| x.value()).collect()
}

/// Converts both parts.
pub fn map_parts<T, U>(parts: &Distributed<T>, convert: fn(&[T]) -> Vec<U>) -> Distributed<U> {
    Distributed { local: convert(&parts.local), replicated: convert(&parts.replicated) }
}

/// C's `ampi_detail_exchange`.
#[repr(C)]
struct Exchange {
    step: usize,
    state: Span,
    parameters: Parts,
    results: Parts,
    failure: *const c_char,
}

/// What a callback is given. Each kind uses some of it.
#[derive(Clone, Copy, Default)]
pub struct Arguments<'a> {
    pub step: usize,
    pub state: &'a [Real],
    pub local: &'a [Real],
    pub replicated: &'a [Real],
}

impl<'a> Arguments<'a> {
    pub fn new(step: usize, state: &'a [Real], parameters: &'a Distributed<Real>) -> Self {
        Self { step, state, local: &parameters.local, replicated: &parameters.replicated }
    }
}

/// How a callback runs.
#[derive(Clone, Copy)]
pub enum Mode {
    /// On the innermost recording, which all threads may join.
    Recorded,
    /// As that, but stopped.
    Unrecorded,
    /// With the recording and the threads as they are: in a sweep, or in a call that is one thread's own.
    Direct,
}

/// C's `ampi_detail_callback`. The library owns its context.
#[repr(C)]
pub struct Callback {
    context: *mut c_void,
    call: Option<unsafe extern "C" fn(*mut c_void, *mut Exchange) -> c_int>,
    release: Option<unsafe extern "C" fn(*mut c_void)>,
}

impl Callback {
    pub fn is_given(&self) -> bool {
        self.call.is_some()
    }

    pub fn call(&self, mode: Mode, arguments: Arguments<'_>) -> Result<Distributed<Real>> {
        match mode {
            Mode::Recorded => {
                let _counted = threads::Counted::new();
                let results = threads::together(|| self.call_directly(arguments))?;
                check_no_open_reduction().map(|()| results)
            }
            Mode::Unrecorded => {
                let _paused = ampi::pause();
                threads::together(|| self.call_directly(arguments))
            }
            Mode::Direct => self.call_directly(arguments),
        }
    }

    /// Calls a function from one vector of plain numbers to another.
    pub fn map(&self, mode: Mode, vector: &[f64]) -> Result<Vec<f64>> {
        let state = &constants(vector);
        Ok(values(&self.call(mode, Arguments { state, ..Arguments::default() })?.local))
    }

    fn call_directly(&self, Arguments { step, state, local, replicated }: Arguments<'_>) -> Result<Distributed<Real>> {
        let call = crate::arguments::required(self.call, "the function")?;
        let parameters = Parts { local: Span::of(local), replicated: Span::of(replicated) };
        let results = Parts { local: Span::of(&[]), replicated: Span::of(&[]) };
        let mut exchange = Exchange { step, state: Span::of(state), parameters, results, failure: null() };

        let (tape, preaccumulations) = (hook::innermost(), preaccumulation::depth());
        let stops = stopping::replace(Vec::new());
        // SAFETY: the header made the function for this context, and it lets no exception out.
        let code = unsafe { call(self.context, &mut exchange) };
        let is_balanced = hook::innermost() == tape;
        preaccumulation::abandon_after(preaccumulations);
        stopping::replace(stops);

        // SAFETY: the context keeps the failure and the results until its next call.
        unsafe {
            if code != 0 {
                let cause = exchange.failure.as_ref().map(|text| CStr::from_ptr(text).to_string_lossy().into_owned());
                return Err(ampi::hook::error(kind_of(code), cause.unwrap_or_else(|| "the function failed".into())));
            }
            ensure!(is_balanced, InvalidState, "the function left a recording or a preaccumulation open");
            exchange.results.to_distributed()
        }
    }
}

impl Drop for Callback {
    fn drop(&mut self) {
        // SAFETY: the header made the function for this context, which is not used again.
        self.release.inspect(|release| unsafe { release(self.context) });
    }
}
