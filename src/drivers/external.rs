//! External functions that communicate.

use std::any::type_name;

use ampi_tape::external::{External, Failure, GenericExternal};
use ampi_tape::hook::shapes::{self, Leaves};
use ampi_tape::{Real, Scalar, Value, hook};

use super::scope::{Host, Pullback};
use crate::collective::recording_for;
use crate::communicator::Communicator;
use crate::context::Caller;
use crate::error::{At, Error, ErrorKind, Result};

impl Communicator {
    /// Calls an [`External`] whose value, tangent or adjoint communicates among these ranks, through ampi or raw MPI.
    ///
    /// It is collective, and must be legal with a barrier in its place. Each function is called on all ranks, also on
    /// those that are paused or have no active input, and an error on one is an error on all.
    ///
    /// ```
    /// use ampi::external::{External, Failure};
    /// use ampi::{Communicator, Sum};
    ///
    /// /// The sum over the ranks, which is its own transpose.
    /// struct Total(Communicator);
    ///
    /// impl External for Total {
    ///     fn value(&mut self, x: &[f64]) -> Result<Vec<f64>, Failure> {
    ///         Ok(self.0.all_reduce(x.to_vec(), Sum)?)
    ///     }
    ///
    ///     fn adjoint(&mut self, of_outputs: &[f64], of_inputs: &mut [f64]) -> Result<(), Failure> {
    ///         Ok(self.0.all_reduce_into(of_outputs, of_inputs, Sum)?)
    ///     }
    /// }
    ///
    /// # ampi::testing::on_ranks(3, |world| {
    /// let recording = world.record()?;
    /// let x = recording.input(&2.0);
    /// let total = world.call_external(Total(world.clone()), &[x])?[0];
    /// assert_eq!(recording.gradient(total * total)?.of(&x)?, 12.0);
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn call_external<F: External, T: Scalar>(&self, function: F, inputs: &[T]) -> Result<Vec<T>> {
        self.external(&self.caller("call_external"), type_name::<F>(), function, inputs)
    }

    /// As [`call_external`](Self::call_external), at any order.
    #[track_caller]
    pub fn call_generic_external<F: GenericExternal, T: Scalar>(&self, function: F, inputs: &[T]) -> Result<Vec<T>> {
        self.record_external(&self.caller("call_generic_external"), function, |function| {
            hook::call_generic_external(function, type_name::<F>(), inputs, true)
        })
    }

    pub(super) fn external<T: Scalar>(
        &self,
        caller: &Caller,
        name: &'static str,
        function: impl External,
        inputs: &[T],
    ) -> Result<Vec<T>> {
        self.record_external(caller, function, |function| hook::call_external(function, name, inputs, true))
    }

    fn record_external<F, T: Scalar>(
        &self,
        caller: &Caller,
        function: F,
        call: impl FnOnce(Agreed<F>) -> ampi_tape::Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        self.behind_barrier::<T, _>(caller, |private| Ok(call(Agreed { function, private })?))
    }

    /// Lets `call` put an entry on the tape. In the sweep a barrier precedes its adjoint, which may block.
    ///
    /// `call` gets the private communicator, and must run a collective there.
    fn behind_barrier<T: Scalar, R>(&self, caller: &Caller, call: impl FnOnce(Self) -> Result<R>) -> Result<R> {
        let attempt = || {
            let private = self.private()?;
            let is_recorded = hook::is_taped::<T>() && hook::innermost().is_some();
            let record = if is_recorded { recording_for(caller, true)? } else { None };
            let key = private.context.upcoming_collective();
            let outputs = call(private)?;
            record.map_or(Ok(()), |record| record.push_barrier(caller.site, &self.context.membership, key))?;
            Ok::<_, Error>(outputs)
        };
        attempt().at(caller.site)
    }
}

/// What a driver has computed, and what it leaves on the tape.
pub(super) struct Computed<'a, V> {
    pub results: Leaves<V>,
    /// The memory that `pullback` holds.
    pub bytes: usize,
    pub pullback: Pullback<'a, V>,
}

impl<'a> Host<'_, 'a> {
    /// Records what `compute` does as one entry, whose operands and results may be fields. It is collective.
    pub(super) fn record_entry<V: Value>(
        self,
        caller: &Caller,
        name: &'static str,
        operands: &Leaves<Real<V>>,
        compute: impl FnOnce() -> Result<Computed<'a, V>>,
    ) -> Result<Leaves<Real<V>>> {
        self.world.behind_barrier::<Real<V>, _>(caller, |private| {
            let Computed { results, bytes, pullback } = compute()?;
            let (mut pullback, site) = (self.lend(pullback), caller.site);
            let agreed = move |seeds| Ok(private.agree_on(|| pullback(seeds)).at(site)?);
            Ok(shapes::attach(name, operands, results, bytes, Box::new(agreed)))
        })
    }
}

/// A function whose every call ends with the ranks agreeing on whether it failed.
struct Agreed<F> {
    function: F,
    private: Communicator,
}

impl<F> Agreed<F> {
    fn call<T>(&mut self, method: impl FnOnce(&mut F) -> Result<T, Failure>) -> Result<T, Failure> {
        let result = self.private.sharing_panic(|| method(&mut self.function));
        let agreed = self.private.agree(result.as_ref().map(drop).map_err(Error::of_failure));
        let relayed = |error: Error| if error.kind() == ErrorKind::Tape { error.reason().into() } else { error.into() };
        result.and_then(|result| agreed.map(|()| result).map_err(relayed))
    }
}

impl<F: External> External for Agreed<F> {
    fn value(&mut self, inputs: &[f64]) -> Result<Vec<f64>, Failure> {
        self.call(|function| function.value(inputs))
    }

    fn adjoint(&mut self, output_adjoints: &[f64], input_adjoints: &mut [f64]) -> Result<(), Failure> {
        self.call(|function| function.adjoint(output_adjoints, input_adjoints))
    }

    fn tangent(&mut self, input_tangents: &[f64], output_tangents: &mut [f64]) -> Result<(), Failure> {
        self.call(|function| function.tangent(input_tangents, output_tangents))
    }

    fn bytes(&self) -> usize {
        self.function.bytes()
    }
}

impl<F: GenericExternal> GenericExternal for Agreed<F> {
    fn value<V: Value>(&mut self, inputs: &[V]) -> Result<Vec<V>, Failure> {
        self.call(|function| function.value(inputs))
    }

    fn adjoint<V: Value>(&mut self, x: &[V], y: &[V], y_adjoints: &[V], x_adjoints: &mut [V]) -> Result<(), Failure> {
        self.call(|function| function.adjoint(x, y, y_adjoints, x_adjoints))
    }
}
