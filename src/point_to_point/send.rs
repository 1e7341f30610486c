//! Sending.

use ampi_tape::{Data, Element};

use super::{SendMode, To};
use crate::context::Caller;
use crate::error::Result;
use crate::ffi::{Call, Mode, Outcome, Unit};
use crate::pool::{Bytes, Pooled};
use crate::request::{self, Operation, Role, Timing};
use crate::wire::{Items, Run, Stamp, direct_bytes};
use crate::{Communicator, Request, Status};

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

pub(super) struct Send {
    to: To,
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
        Ok(Call::Send { comm: &caller.context.raw, bytes, unit, to: to.peer(&caller.context)?, mode })
    }

    /// Packs and records the data, which is then free again.
    pub fn begin_staged<'a>(&'a mut self, caller: &'a Caller, data: &dyn Items) -> Result<Call<'a>> {
        let (context, item, count) = (&caller.context, data.signature(), data.count());
        let (peer, unit) = (self.to.peer(context)?, Unit::of(item.basic));
        let Some(rank) = self.to.rank else { return Self::call(self.to, caller, &[], unit) };
        let header = if item.has_derivatives() { Stamp::BYTES } else { 0 };
        let size = count.saturating_mul(item.bytes).saturating_add(header);
        unit.count(size)?;

        self.staged = Bytes::new(size);
        let mut slots = Pooled::<Vec<Run>>::default();
        slots.clear();
        data.pack(0..count, &mut self.staged[header..], &mut slots);
        if item.has_derivatives() {
            let (limit, world_rank) = (caller.hints.sweep_time_limit, context.membership.peers()[rank]);
            let origin = caller.recorder().record_send(caller.site, limit, world_rank, self.to.tag, &slots)?;
            Stamp::new(item, count, origin).write(&mut self.staged);
        }
        if self.to.mode == SendMode::Buffered {
            context.job.buffered_sends.borrow_mut().send(&context.raw, std::mem::take(&mut self.staged), unit, peer)?;
            return Ok(Call::Nothing);
        }
        Self::call(self.to, caller, &self.staged, unit)
    }
}

impl<D: Data> Operation<D> for Send {
    const ROLE: Role = Role::Send;
    const IS_RECORDED: bool = D::Item::SIGNATURE.reals > 0;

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
        self.staged = Bytes::default();
        outcome.check().map(|()| Status::default())
    }
}
