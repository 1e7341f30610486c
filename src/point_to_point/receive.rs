//! Receiving, and giving what arrives its place on the tape.

use ampi_tape::hook::Signature;
use ampi_tape::{DataMut, Element};

use super::Source;

use crate::communicator::Communicator;
use crate::context::Caller;
use crate::error::{At, Error, Result, ensure, error};
use crate::ffi::{Call, Matched, Outcome, Unit};
use crate::request::{self, Operation, Request, Role, Timing};
use crate::support::pool::Bytes;
use crate::support::status::Status;
use crate::support::traffic;
use crate::wire::{ItemsMut, Stamp, blank, check_writable, direct_bytes_mut, message_bytes, scalar_name};

impl Communicator {
    /// Receives into `data`. A shorter message fills its front, and a longer one is an error.
    #[doc(alias = "MPI_Recv")]
    #[track_caller]
    pub fn receive_into<D: DataMut + ?Sized>(&self, data: &mut D, from: impl Into<Source>) -> Result<Status> {
        request::run_blocking(&self.caller("receive_into"), Receive::new(from.into()), data)
    }

    /// Receives exactly one element.
    #[track_caller]
    pub fn receive<E: Element>(&self, from: impl Into<Source>) -> Result<(E, Status)> {
        let (caller, mut one) = (self.caller("receive"), [blank::<E>()]);
        let status = request::run_blocking(&caller, Receive::new(from.into()), &mut one)?;
        let found = (status.count() == 1).then_some((one[0], status));
        found.ok_or_else(|| error!(TypeMismatch, "one element was expected, but none arrived")).at(caller.site)
    }

    /// Starts to receive into `data`.
    #[doc(alias = "MPI_Irecv")]
    #[track_caller]
    pub fn immediate_receive<B: DataMut + Send + 'static>(
        &self,
        data: B,
        from: impl Into<Source>,
    ) -> Result<Request<B>> {
        request::immediate(self.caller("immediate_receive"), Receive::new(from.into()), data)
    }

    /// Sets up a receive that can be [started](Request::start) many times.
    #[doc(alias = "MPI_Recv_init")]
    #[track_caller]
    pub fn persistent_receive<B: DataMut + Send + 'static>(
        &self,
        data: B,
        from: impl Into<Source>,
    ) -> Result<Request<B>> {
        request::persistent(self.caller("persistent_receive"), Receive::new(from.into()), data)
    }
}

pub(crate) struct Receive {
    from: Source,
    /// The message, if a probe has matched it.
    matched: Option<Box<MatchedMessage>>,
    /// Where a message arrives that has to be unpacked. `None` if MPI writes into the user's buffer.
    staged: Option<Bytes>,
}

impl Receive {
    #[inline]
    pub fn new(from: Source) -> Self {
        Self { from, matched: None, staged: None }
    }

    pub(super) fn matched(matched: MatchedMessage) -> Self {
        Self { matched: Some(Box::new(matched)), ..Self::new(Source::NOBODY) }
    }
}

impl<D: DataMut> Operation<D> for Receive {
    const ROLE: Role = Role::Receive;

    #[inline]
    fn is_recorded() -> bool {
        D::Item::SIGNATURE.reals > 0
    }

    #[inline]
    fn check(&mut self, caller: &Caller, data: &mut D) -> Result<()> {
        self.from.peer(&caller.context)?;
        check_writable(D::repeated_position(data))
    }

    #[inline]
    fn begin<'a>(&'a mut self, caller: &'a Caller, data: &'a mut D, _: Timing) -> Result<Call<'a>> {
        self.check(caller, data)?;
        let (item, count) = (&D::Item::SIGNATURE, D::count(data));
        let unit = Unit::of(item.basic);
        let bytes = match direct_bytes_mut(data).filter(|_| !item.has_derivatives()) {
            Some(bytes) => bytes,
            None => &mut **self.staged.insert(stage(item, count)?),
        };
        Ok(match self.matched.take().and_then(|matched| matched.into_matched()) {
            Some(message) => Call::ReceiveMatched { message, bytes, unit },
            None => Call::Receive { comm: &caller.context.raw, bytes, unit, from: self.from.peer(&caller.context)? },
        })
    }

    #[inline]
    fn end(&mut self, caller: &Caller, data: &mut D, outcome: Outcome) -> Result<Status> {
        count_arrival(outcome);
        match self.staged.take() {
            Some(mut staged) => deliver(caller, data, &mut staged, outcome),
            None => {
                let room = D::count(data);
                inspect(&D::Item::SIGNATURE, room, direct_bytes_mut(data).unwrap_or_default(), outcome)
            }
        }
    }

    fn discard(&mut self, caller: &Caller, outcome: Outcome) {
        discard(caller, &self.staged.take().unwrap_or_default(), outcome);
    }
}

fn stage(item: &Signature, count: usize) -> Result<Bytes> {
    let size = message_bytes(item, count)?;
    let mut staged = Bytes::new(size);
    // A pooled buffer may still hold an earlier message's stamp, which must not be taken for this one's.
    staged[..size.min(Stamp::BYTES)].fill(0);
    Ok(staged)
}

/// The status of a message of `item`s, as far as its length tells.
#[inline]
pub(super) fn status_of(item: &Signature, outcome: Outcome) -> Status {
    let header = if item.has_derivatives() { Stamp::BYTES } else { 0 };
    match outcome.envelope {
        Some((source, tag)) => {
            Status::new(source, tag, outcome.bytes.saturating_sub(header).div_ceil(item.bytes.max(1)))
        }
        None if outcome.is_cancelled => Status::CANCELLED,
        None => Status::default(),
    }
}

/// Checks that what arrived in `bytes`, which have room for `room` items, is a message of such items.
#[inline]
fn inspect(item: &Signature, room: usize, bytes: &mut [u8], outcome: Outcome) -> Result<Status> {
    let status = status_of(item, outcome);
    let is_plain = !item.has_derivatives() && outcome.bytes == status.count() * item.bytes;
    if is_plain && !outcome.has_failed() && (outcome.bytes < Stamp::BYTES || !Stamp::begins(bytes)) {
        return Ok(status);
    }
    inspect_closely(item, room, bytes, outcome).map(|()| status)
}

/// The slow path of [`inspect`], for a stamped message or a faulty one.
fn inspect_closely(item: &Signature, room: usize, bytes: &mut [u8], outcome: Outcome) -> Result<()> {
    let is_truncated = outcome.is_truncated();
    if !is_truncated {
        outcome.check()?;
    }
    let Some((source, _)) = outcome.envelope else { return outcome.check() };
    let arrived = if is_truncated { bytes.len() } else { outcome.bytes.min(bytes.len()) };
    let different_scalars = |sent| {
        let receives = scalar_name(item);
        error!(
            TypeMismatch,
            "the two sides used different scalars: rank {source} sent {sent}, and this side receives {receives}"
        )
    };
    let stamp = Stamp::read(&bytes[..arrived]);
    let is_cut_stamp = is_truncated && arrived < Stamp::BYTES && Stamp::begins(&bytes[..arrived]);
    if !item.has_derivatives() && (stamp.is_some() || is_cut_stamp) {
        // The user's buffer must not keep the mark, which would spoil the next message sent from it.
        bytes[..8].copy_from_slice(&f64::NAN.to_ne_bytes());
        return Err(different_scalars(stamp.map_or("Real or Dual".into(), |stamp| stamp.scalar_name())));
    }
    match &stamp {
        Some(stamp) if !stamp.has_scalar(item) => return Err(different_scalars(stamp.scalar_name())),
        _ if is_truncated => return Err(too_long(source, room, stamp.is_some())),
        None if item.has_derivatives() => return Err(different_scalars("plain data".into())),
        _ => {}
    }
    let count = status_of(item, outcome).count();
    let header = if stamp.is_some() { Stamp::BYTES } else { 0 };
    ensure!(
        arrived == header + count * item.bytes && stamp.is_none_or(|stamp| stamp.has_types(item, count)),
        TypeMismatch,
        "the two sides used different types: what rank {source} sent is no whole number of this side's elements, field by field"
    );
    Ok(())
}

fn too_long(source: usize, room: usize, is_same_scalar: bool) -> Error {
    let doubt = if is_same_scalar { "" } else { " (or the two sides used different scalars)" };
    error!(Truncated, "the message from rank {source} is too long: there is room for {room} elements{doubt}")
}

/// Checks a staged message, unpacks it into `data` and records it.
fn deliver(caller: &Caller, data: &mut dyn ItemsMut, staged: &mut [u8], outcome: Outcome) -> Result<Status> {
    let item = data.signature();
    let status = inspect(item, data.count(), staged, outcome)?;
    let (items, values) = (0..status.count(), &staged[if item.has_derivatives() { Stamp::BYTES } else { 0 }..]);
    let stamp = Stamp::read(staged).filter(|_| item.has_derivatives() && status.source().is_some());
    let (reals, unpack) = (items.len() * item.reals, |is_active| data.unpack(items, values, is_active));
    caller.record_receive(stamp.and_then(|stamp| stamp.origin), reals, unpack)?;
    Ok(status)
}

/// Records that a message was thrown away, so that its sender gets zero.
pub(crate) fn discard(caller: &Caller, bytes: &[u8], outcome: Outcome) {
    count_arrival(outcome);
    let stamp = Stamp::read(bytes).filter(|_| outcome.envelope.is_some());
    caller.recorder().record_discarded(caller.site, stamp.and_then(|stamp| stamp.origin));
}

#[inline]
pub(crate) fn count_arrival(outcome: Outcome) {
    traffic::count_messages(-i64::from(outcome.envelope.is_some()));
}

/// A message that a matched probe has taken out of MPI's matching (MPI 3.1, section 3.8.2).
///
/// No other receive can get it, and its sender may be waiting. So it is received even if it is dropped.
pub(super) struct MatchedMessage {
    pub caller: Caller,
    message: Option<Matched>,
    pub outcome: Outcome,
    unit: Unit,
}

impl MatchedMessage {
    pub fn new(caller: Caller, (message, outcome): (Matched, Outcome), unit: Unit) -> Self {
        Self { caller, message: Some(message), outcome, unit }
    }

    fn into_matched(mut self) -> Option<Matched> {
        self.message.take()
    }
}

impl Drop for MatchedMessage {
    fn drop(&mut self) {
        let Some(message) = self.message.take() else { return };
        let mut bytes = Bytes::new(self.outcome.bytes.next_multiple_of(8));
        if let Ok(outcome) = (Call::ReceiveMatched { message, bytes: &mut bytes, unit: self.unit }).run() {
            discard(&self.caller, &bytes[..self.outcome.bytes], outcome);
        }
    }
}
