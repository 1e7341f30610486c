//! Looking at a message before receiving it.

use std::fmt;
use std::marker::PhantomData;

use ampi_tape::{DataMut, Element};

use super::Source;
use super::receive::{MatchedMessage, Receive, status_of};
use crate::communicator::Communicator;
use crate::context::Caller;
use crate::error::{At, Result, Site};
use crate::ffi::{Matched, Outcome, Unit};
use crate::request::{self, Request, background};

use crate::support::status::Status;
use crate::wire::blank;

impl Communicator {
    /// Waits for a message and describes it, with its count in elements of `E`. It is still there to be received.
    #[doc(alias = "MPI_Probe")]
    #[track_caller]
    pub fn probe<E: Element>(&self, from: impl Into<Source>) -> Result<Status> {
        let (from, context) = (from.into(), &self.context);
        let found = from.peer(context).and_then(|peer| await_message(|blocks| context.raw.probe(peer, blocks)));
        Ok(status_of(&E::SIGNATURE, found.at(Site::here("probe"))?))
    }

    /// As [`probe`](Self::probe), without waiting.
    #[doc(alias = "MPI_Iprobe")]
    #[track_caller]
    pub fn immediate_probe<E: Element>(&self, from: impl Into<Source>) -> Result<Option<Status>> {
        background::advance();
        let found = from.into().peer(&self.context).and_then(|peer| self.context.raw.probe(peer, false));
        Ok(found.at(Site::here("immediate_probe"))?.map(|found| status_of(&E::SIGNATURE, found)))
    }

    /// Waits for a message and takes it, so that no other receive can.
    #[doc(alias = "MPI_Mprobe")]
    #[track_caller]
    pub fn matched_probe<E: Element>(&self, from: impl Into<Source>) -> Result<Message<E>> {
        Message::awaited(self.caller("matched_probe"), from.into())
    }

    /// As [`matched_probe`](Self::matched_probe), without waiting.
    #[doc(alias = "MPI_Improbe")]
    #[track_caller]
    pub fn immediate_matched_probe<E: Element>(&self, from: impl Into<Source>) -> Result<Option<Message<E>>> {
        background::advance();
        let caller = self.caller("immediate_matched_probe");
        let found = from.into().peer(&self.context).and_then(|peer| self.context.raw.matched_probe(peer, false));
        Ok(found.at(caller.site)?.map(|found| Message::new(caller, found)))
    }

    /// Receives a message of any length.
    #[track_caller]
    pub fn receive_vec<E: Element>(&self, from: impl Into<Source>) -> Result<(Vec<E>, Status)> {
        Message::awaited(self.caller("receive_vec"), from.into())?.receive_vec()
    }
}

/// Probes until a message is found. `probe` is told whether it may block, which it may not while other work needs polling.
fn await_message<T>(probe: impl Fn(bool) -> Result<Option<T>>) -> Result<T> {
    background::poll_until(|| probe(background::is_idle()))
}

/// A message of `E`s that a matched probe has taken. Dropping it throws it away, and its sender's derivative is zero.
#[doc(alias = "MPI_Message")]
#[must_use = "the message is thrown away unless it is received"]
pub struct Message<E> {
    matched: MatchedMessage,
    element: PhantomData<E>,
}

impl<E: Element> Message<E> {
    fn new(caller: Caller, found: (Matched, Outcome)) -> Self {
        Self { matched: MatchedMessage::new(caller, found, Unit::of(E::SIGNATURE.basic)), element: PhantomData }
    }

    fn awaited(caller: Caller, from: Source) -> Result<Self> {
        let context = &caller.context;
        let found = from.peer(context).and_then(|peer| await_message(|blocks| context.raw.matched_probe(peer, blocks)));
        found.at(caller.site).map(|found| Self::new(caller, found))
    }

    /// Its source, tag and number of elements.
    pub fn status(&self) -> Status {
        status_of(&E::SIGNATURE, self.matched.outcome)
    }

    #[track_caller]
    fn caller(&self, call: &'static str) -> Caller {
        Caller { site: Site::here(call), ..self.matched.caller.clone() }
    }

    /// Receives it into `data`.
    #[doc(alias = "MPI_Mrecv")]
    #[track_caller]
    pub fn receive_into<D: DataMut<Item = E> + ?Sized>(self, data: &mut D) -> Result<Status> {
        request::run_blocking(&self.caller("receive_into"), Receive::matched(self.matched), data)
    }

    /// Receives it into a `Vec` of its length.
    #[track_caller]
    pub fn receive_vec(self) -> Result<(Vec<E>, Status)> {
        let mut items = vec![blank::<E>(); self.status().count()];
        let status = request::run_blocking(&self.caller("receive_vec"), Receive::matched(self.matched), &mut items)?;
        Ok((items, status))
    }

    /// Starts to receive it into `data`.
    #[doc(alias = "MPI_Imrecv")]
    #[track_caller]
    pub fn immediate_receive<B: DataMut<Item = E> + Send + 'static>(self, data: B) -> Result<Request<B>> {
        request::immediate(self.caller("immediate_receive"), Receive::matched(self.matched), data)
    }
}

impl<E: Element> fmt::Debug for Message<E> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Message").field(&self.status()).finish()
    }
}
