//! Offers a collective as a blocking, a nonblocking and a persistent call.

use std::borrow::BorrowMut;
use std::marker::PhantomData;

use ampi_tape::{Data, DataMut, Element};

use super::buffer::Parts;
use super::engine::{Buffers, Engine};
use super::plan::Spec;
use super::{ReceiveBuffer, SendBuffer};
use crate::communicator::Communicator;
use crate::context::Caller;
use crate::error::Result;
use crate::ffi::{Call, Outcome};
use crate::request::{self, Operation, Role, Timing};
use crate::support::status::Status;
use crate::wire::{Items, direct_bytes, direct_bytes_mut};

type Sides<'a, S, R> = (Option<Parts<'a, &'a S>>, Parts<'a, &'a mut R>);

/// How the send and the receive buffer are found in a request's buffer `B`.
pub(crate) trait Access<B> {
    type Item: Element;
    type Send: Data<Item = Self::Item> + ?Sized;
    type Receive: DataMut<Item = Self::Item> + ?Sized;

    fn sides<'a>(buffers: &'a mut B) -> Sides<'a, Self::Send, Self::Receive>
    where
        Self: 'a;
}

/// A pair of a send buffer and a receive buffer `R`, owned or borrowed.
pub(crate) struct Pair<E, R: ?Sized>(PhantomData<E>, PhantomData<R>);

impl<E: Element, S: SendBuffer<E>, R: ReceiveBuffer<E> + ?Sized, P: BorrowMut<R>> Access<(S, P)> for Pair<E, R> {
    type Item = E;
    type Send = S::Data;
    type Receive = R::Data;

    fn sides<'a>((send, receive): &'a mut (S, P)) -> Sides<'a, Self::Send, Self::Receive>
    where
        Self: 'a,
    {
        (S::parts(send), R::parts(receive.borrow_mut()))
    }
}

/// One buffer, in place.
pub(super) struct Single;

impl<D: DataMut> Access<D> for Single {
    type Item = D::Item;
    type Send = D;
    type Receive = D;

    fn sides<'a>(data: &'a mut D) -> Sides<'a, D, D>
    where
        Self: 'a,
    {
        (None, (data, None))
    }
}

/// No buffer.
pub(super) struct Nothing;

impl Access<()> for Nothing {
    type Item = u8;
    type Send = [u8];
    type Receive = [u8];

    fn sides<'a>((): &'a mut ()) -> Sides<'a, [u8], [u8]>
    where
        Self: 'a,
    {
        (None, (&mut [], None))
    }
}

pub(crate) struct Collective<A> {
    engine: Engine,
    access: PhantomData<A>,
}

impl<A> Collective<A> {
    pub fn new<B>(spec: Spec) -> Self
    where
        A: Access<B>,
    {
        Self { engine: Engine::new(spec, const { &A::Item::SIGNATURE }), access: PhantomData }
    }
}

fn erased<S: Data + ?Sized, R: DataMut + ?Sized, T>(
    (send, (receive, blocks)): &Sides<'_, S, R>,
    action: impl FnOnce(&Buffers<'_>) -> T,
) -> T {
    let is_direct = [send.is_some_and(|(data, _)| direct_bytes(data).is_some()), direct_bytes(receive).is_some()];
    let send = send.as_ref().map(|(data, blocks)| (data as &dyn Items, *blocks));
    action(&Buffers { send, receive: (receive, *blocks), is_direct })
}

impl<A: Access<B>, B> Operation<B> for Collective<A> {
    const ROLE: Role = Role::Collective;

    #[inline]
    fn is_recorded() -> bool {
        A::Item::SIGNATURE.reals > 0
    }

    fn check(&mut self, caller: &Caller, buffers: &mut B) -> Result<()> {
        erased(&A::sides(buffers), |buffers| self.engine.plan(caller, buffers))
    }

    fn begin<'a>(&'a mut self, caller: &'a Caller, buffers: &'a mut B, timing: Timing) -> Result<Call<'a>> {
        let sides = A::sides(buffers);
        erased(&sides, |buffers| self.engine.begin(caller, buffers, timing))?;
        let (send, (receive, _)) = sides;
        Ok(self.engine.call(caller, send.and_then(|(data, _)| direct_bytes(data)), direct_bytes_mut(receive)))
    }

    fn end(&mut self, caller: &Caller, buffers: &mut B, outcome: Outcome) -> Result<Status> {
        outcome.check()?;
        let (_, (mut receive, _)) = A::sides(buffers);
        self.engine.end(caller, &mut receive).map(|()| Status::default())
    }
}

impl Communicator {
    /// Runs a collective to its end, for the user's call of this name.
    #[track_caller]
    pub(super) fn collect<E: Element, S: SendBuffer<E>, R: ReceiveBuffer<E> + ?Sized>(
        &self,
        call: &'static str,
        spec: Spec,
        send: S,
        receive: &mut R,
    ) -> Result<()> {
        let operation = Collective::<Pair<E, R>>::new::<(S, &mut R)>(spec);
        request::run_blocking(&self.caller(call), operation, (send, receive)).map(drop)
    }
}

/// Writes the three calls of a collective with two buffers, whose elements are `E`.
macro_rules! timings {
    (
        $(#[$doc:meta])*
        $blocking:ident $blocking_names:tt, $immediate:ident $immediate_names:tt, $persistent:ident $persistent_names:tt
        ($($argument:ident: $type:ty),*) => $spec:expr
    ) => {
        impl $crate::Communicator {
            $(#[$doc])*
            #[doc(alias $blocking_names)]
            #[track_caller]
            pub fn $blocking<E: $crate::Element>(
                &self,
                send: impl $crate::SendBuffer<E>,
                receive: &mut (impl $crate::ReceiveBuffer<E> + ?Sized),
                $($argument: $type),*
            ) -> $crate::Result<()> {
                self.collect(stringify!($blocking), $spec, send, receive)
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
        pub fn $name<E, S, R>(&self, send: S, receive: R, $($argument: $type),*) -> $crate::Result<$crate::Request<(S, R)>>
        where
            E: $crate::Element,
            S: $crate::SendBuffer<E> + Send + 'static,
            R: $crate::ReceiveBuffer<E> + Send + 'static,
        {
            let operation = super::timing::Collective::<super::timing::Pair<E, R>>::new::<(S, R)>($spec);
            $crate::request::$timing(self.caller(stringify!($name)), operation, (send, receive))
        }
    };
}

pub(super) use timings;
