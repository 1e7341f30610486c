//! Offers a collective as a blocking, a nonblocking and a persistent call.

use ampi_tape::{Data, DataMut, Element};

use super::buffer::Buffers;
use super::engine::Engine;
use super::plan::Spec;
use super::{ReceiveBuffer, SendBuffer};
use crate::communicator::Communicator;
use crate::context::Caller;
use crate::error::Result;
use crate::ffi::{Call, Outcome};
use crate::request::{self, Operation, Role, Timing};
use crate::support::status::Status;
use crate::wire::{direct_bytes, direct_bytes_mut};

/// A collective as an [`Operation`]. A request holds a `B`, in which lie the sent data `S` and the received data `R`.
pub(crate) struct Collective<B, S: ?Sized, R: ?Sized> {
    engine: Engine,
    buffers_in: fn(&mut B) -> Buffers<'_, S, R>,
}

impl<B, S: ?Sized, R: DataMut + ?Sized> Collective<B, S, R> {
    pub fn new(spec: Spec, buffers_in: fn(&mut B) -> Buffers<'_, S, R>) -> Self {
        Self { engine: Engine::new(spec, const { &R::Item::SIGNATURE }), buffers_in }
    }
}

impl<B, S: Data + ?Sized, R: DataMut<Item = S::Item> + ?Sized> Operation<B> for Collective<B, S, R> {
    const ROLE: Role = Role::Collective;

    #[inline]
    fn is_recorded() -> bool {
        R::Item::SIGNATURE.reals > 0
    }

    fn check(&mut self, caller: &Caller, held: &mut B) -> Result<()> {
        (self.buffers_in)(held).erased(|buffers| self.engine.check(caller, &buffers))
    }

    fn begin<'a>(&'a mut self, caller: &'a Caller, held: &'a mut B, timing: Timing) -> Result<Call<'a>> {
        let mut buffers = (self.buffers_in)(held);
        let send = buffers.send.as_ref().and_then(|send| direct_bytes(send.data));
        // This borrow must end, since the engine may pack from the buffer. `Engine::call` checks the second answer.
        let direct_lengths = [send.map(<[u8]>::len), direct_bytes_mut(buffers.receive.data).map(|bytes| bytes.len())];
        buffers.erased(|buffers| self.engine.begin(caller, &buffers, direct_lengths, timing))?;
        self.engine.call(caller, send, direct_bytes_mut(buffers.receive.data))
    }

    fn end(&mut self, caller: &Caller, held: &mut B, outcome: Outcome) -> Result<Status> {
        outcome.check()?;
        self.engine.end(caller, &mut (self.buffers_in)(held).receive.data).map(|()| Status::default())
    }
}

impl Communicator {
    /// Runs a collective to its end, for the user's call of this name.
    #[track_caller]
    pub(super) fn run_collective<E: Element, S: SendBuffer<E>, R: ReceiveBuffer<E> + ?Sized>(
        &self,
        call: &'static str,
        spec: Spec,
        send: S,
        receive: &mut R,
    ) -> Result<()> {
        let operation = Collective::new(spec, |(send, receive): &mut (S, &mut R)| Buffers::of(send, *receive));
        request::run_blocking(&self.caller(call), operation, (send, receive)).map(drop)
    }
}

/// Writes the blocking, the nonblocking and the persistent call of a collective with a send and a receive buffer.
///
/// Each name is followed by its MPI names, for the documentation's search. The further arguments may use the element
/// type `E`. After `=>` comes the expression for the [`Spec`].
macro_rules! timings {
    (
        $(#[$doc:meta])*
        $blocking:ident $blocking_names:tt, $immediate:ident $immediate_names:tt, $persistent:ident $persistent_names:tt
        ($($argument:ident: $type:ty),*) => $spec:expr
    ) => {
        impl $crate::communicator::Communicator {
            $(#[$doc])*
            #[doc(alias $blocking_names)]
            #[track_caller]
            pub fn $blocking<E: ampi_tape::Element>(
                &self,
                send: impl $crate::collective::SendBuffer<E>,
                receive: &mut (impl $crate::collective::ReceiveBuffer<E> + ?Sized),
                $($argument: $type),*
            ) -> $crate::error::Result<()> {
                self.run_collective(stringify!($blocking), $spec, send, receive)
            }

            timings!(@request immediate "Starts [`", $blocking, $immediate $immediate_names ($($argument: $type),*) => $spec);
            timings!(
                @request persistent "Sets up, collectively, for many starts: [`", $blocking,
                $persistent $persistent_names ($($argument: $type),*) => $spec
            );
        }
    };
    (@request $timing:ident $lead:literal, $blocking:ident, $name:ident $names:tt ($($argument:ident: $type:ty),*) => $spec:expr) => {
        #[doc = concat!($lead, stringify!($blocking), "`](Self::", stringify!($blocking), "). The request holds both buffers.")]
        #[doc(alias $names)]
        #[track_caller]
        pub fn $name<E, S, R>(&self, send: S, receive: R, $($argument: $type),*) -> $crate::error::Result<$crate::request::Request<(S, R)>>
        where
            E: ampi_tape::Element,
            S: $crate::collective::SendBuffer<E> + Send + 'static,
            R: $crate::collective::ReceiveBuffer<E> + Send + 'static,
        {
            let operation =
                super::Collective::new($spec, |(send, receive): &mut (S, R)| super::Buffers::of(send, receive));
            $crate::request::$timing(self.caller(stringify!($name)), operation, (send, receive))
        }
    };
}

pub(super) use timings;
