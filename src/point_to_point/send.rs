//! Sending.

use ampi_tape::{Data, Element};

use super::{SendMode, To};
use crate::communicator::Communicator;
use crate::context::Caller;
use crate::error::Result;
use crate::ffi::{Call, Mode, Outcome, Unit};
use crate::request::{self, Operation, Request, Role, Timing};
use crate::support::pool::{Bytes, Pooled};
use crate::support::status::Status;
use crate::support::traffic;
use crate::wire::{Items, Run, Stamp, direct_bytes, message_bytes};

impl Communicator {
    /// Sends `data`, and returns once it may be changed.
    ///
    /// ```
    /// use ampi::{SendMode, Source, To};
    /// # ampi::testing::on_ranks(2, |world| {
    /// if world.rank() == 0 {
    ///     world.send(&[1.0, 2.0], 1)?;
    ///     world.send(&7_u32, To::rank(1).tag(5).mode(SendMode::Synchronous))?;
    /// } else {
    ///     assert_eq!(world.receive_vec::<f64>(0)?.0, [1.0, 2.0]);
    ///     assert_eq!(world.receive::<u32>(Source::ANY.any_tag())?.1.tag(), Some(5));
    /// }
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MPI_Send")]
    #[track_caller]
    pub fn send<D: Data + ?Sized>(&self, data: &D, to: impl Into<To>) -> Result<()> {
        request::run_blocking(&self.caller("send"), Send::new(to.into()), data).map(drop)
    }

    /// Starts to send `data`.
    #[doc(alias = "MPI_Isend")]
    #[track_caller]
    pub fn immediate_send<B: Data + std::marker::Send + 'static>(
        &self,
        data: B,
        to: impl Into<To>,
    ) -> Result<Request<B>> {
        request::immediate(self.caller("immediate_send"), Send::new(to.into()), data)
    }

    /// Sets up a send that can be [started](Request::start) many times.
    #[doc(alias = "MPI_Send_init")]
    #[track_caller]
    pub fn persistent_send<B: Data + std::marker::Send + 'static>(
        &self,
        data: B,
        to: impl Into<To>,
    ) -> Result<Request<B>> {
        request::persistent(self.caller("persistent_send"), Send::new(to.into()), data)
    }
}

pub(crate) struct Send {
    pub to: To,
    /// The packed message, unless MPI reads the user's buffer.
    staged: Bytes,
}

impl Send {
    #[inline]
    pub fn new(to: To) -> Self {
        Self { to, staged: Bytes::default() }
    }

    #[inline]
    fn call<'a>(to: To, caller: &'a Caller, bytes: &'a [u8], unit: Unit) -> Result<Call<'a>> {
        let mode = match to.mode {
            SendMode::Standard | SendMode::Buffered => Mode::Standard,
            SendMode::Synchronous => Mode::Synchronous,
            SendMode::Ready => Mode::Ready,
        };
        let peer = to.peer(&caller.context)?;
        traffic::count_messages(to.rank.is_some().into());
        Ok(Call::Send { comm: &caller.context.raw, bytes, unit, to: peer, mode })
    }

    /// Packs a copy of the data and records the send. The call does not borrow `data`.
    pub fn begin_staged<'a>(&'a mut self, caller: &'a Caller, data: &dyn Items) -> Result<Call<'a>> {
        let (context, item, count) = (&caller.context, data.signature(), data.count());
        let unit = Unit::of(item.basic);
        self.to.peer(context)?;
        let Some(rank) = self.to.rank else { return Self::call(self.to, caller, &[], unit) };
        let header = if item.has_derivatives() { Stamp::BYTES } else { 0 };
        self.staged = Bytes::new(message_bytes(item, count)?);
        let mut slots = Pooled::<Vec<Run>>::default();
        slots.clear();
        data.pack(0..count, &mut self.staged[header..], &mut slots);
        if item.has_derivatives() {
            Stamp::new(item, count, caller.record_send(rank, self.to.tag, &slots)?).write(&mut self.staged);
        }
        self.send_staged(caller, unit)
    }

    /// Sends a message that has been packed elsewhere.
    pub fn begin_packed<'a>(&'a mut self, caller: &'a Caller, message: Bytes) -> Result<Call<'a>> {
        self.staged = message;
        self.send_staged(caller, Unit::words())
    }

    fn send_staged<'a>(&'a mut self, caller: &'a Caller, unit: Unit) -> Result<Call<'a>> {
        if self.to.mode != SendMode::Buffered || self.to.rank.is_none() {
            return Self::call(self.to, caller, &self.staged, unit);
        }
        let (context, message) = (&caller.context, std::mem::take(&mut self.staged));
        context.job.buffered_sends.borrow_mut().send(&context.raw, message, unit, self.to.peer(context)?)?;
        traffic::count_messages(1);
        Ok(Call::Nothing)
    }

    #[inline]
    pub fn finish(&mut self, outcome: Outcome) -> Result<Status> {
        self.staged = Bytes::default();
        outcome.check().map(|()| Status::default())
    }
}

impl<D: Data> Operation<D> for Send {
    const ROLE: Role = Role::Send;

    #[inline]
    fn is_recorded() -> bool {
        D::Item::SIGNATURE.reals > 0
    }

    fn check(&mut self, caller: &Caller, _: &mut D) -> Result<()> {
        self.to.peer(&caller.context).map(drop)
    }

    #[inline]
    fn begin<'a>(&'a mut self, caller: &'a Caller, data: &'a mut D, _: Timing) -> Result<Call<'a>> {
        let item = D::Item::SIGNATURE;
        match direct_bytes(data).filter(|_| !item.has_derivatives() && self.to.mode != SendMode::Buffered) {
            Some(bytes) => Self::call(self.to, caller, bytes, Unit::of(item.basic)),
            None => self.begin_staged(caller, data),
        }
    }

    #[inline]
    fn end(&mut self, _: &Caller, _: &mut D, outcome: Outcome) -> Result<Status> {
        self.finish(outcome)
    }
}
