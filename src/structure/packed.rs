//! A structure as a header and a body: packing and sending them, and receiving and unpacking them.

use std::any::type_name;

use ampi_tape::Structure;
use ampi_tape::hook::Description;

use crate::context::Caller;
use crate::error::{Result, ensure, error};
use crate::support::pool::{Bytes, Pooled};
use crate::transport::BodyId;
use crate::wire::{Form, Measured, Origin, Run, Stamp, Unpacker, build_structure};

/// A [`Header`] as it travels.
pub(super) type HeaderWords = [u64; Stamp::BYTES / 8 + 5];

/// The header of a structure that its sender could not pack.
pub(super) const FAILED: HeaderWords = [0; _];

/// Whether a request of an `S` may move `Real`s.
pub(super) fn has_reals<S: Structure + ?Sized>() -> bool {
    Description::of::<S>().real_words > 0
}

/// What a receiver must know before the body comes. The body is the content, and then the skeleton.
#[derive(Clone, Copy)]
pub(super) struct Header {
    stamp: Stamp,
    body: BodyId,
    content_bytes: usize,
    skeleton_bytes: usize,
    pub reals: usize,
}

fn stamp<S: Structure + ?Sized>(origin: Option<Origin>) -> Stamp {
    let scalars = Description::of::<S>();
    Stamp::of_form(Form::Structure, &scalars, scalars.sequence.hash, origin)
}

impl Header {
    pub fn words(&self) -> HeaderWords {
        let mut words = FAILED;
        self.stamp.write(bytemuck::bytes_of_mut(&mut words));
        let sizes =
            [self.body.sender as usize, self.body.number as usize, self.content_bytes, self.skeleton_bytes, self.reals];
        words[Stamp::BYTES / 8..].copy_from_slice(&sizes.map(|size| size as u64));
        words
    }

    /// `source` is the sender's rank, for errors.
    pub fn read<S: Structure>(words: &HeaderWords, source: usize) -> Result<Self> {
        let stamp = stamp::<S>(None).read_like(bytemuck::bytes_of(words), source)?;
        let [.., sender, number, content_bytes, skeleton_bytes, reals] = words.map(|word| word as usize);
        Ok(Self {
            stamp,
            body: BodyId { sender: sender as u32, number: number as u64 },
            content_bytes,
            skeleton_bytes,
            reals,
        })
    }

    /// As [`read`](Self::read), in a collective, where the sender may have failed.
    pub fn read_unless_failed<S: Structure>(words: &HeaderWords, source: usize) -> Result<Self> {
        ensure!(*words != FAILED, Mismatch, "rank {source} could not send its structure");
        Self::read::<S>(words, source)
    }

    fn size(&self) -> usize {
        self.content_bytes.saturating_add(self.skeleton_bytes)
    }

    fn is_within(&self, limit: usize) -> bool {
        self.size() <= limit.saturating_mul(2) && self.reals <= self.content_bytes / 8
    }

    /// The bytes of the body. It is an error if the structure is of another type, or past the limit.
    pub fn checked_size<S: Structure>(&self, caller: &Caller, source: usize) -> Result<usize> {
        let (size, limit) = (self.size(), limit(caller));
        ensure!(
            self.stamp.has_types_of(&stamp::<S>(None)),
            TypeMismatch,
            "the two sides used different types: what rank {source} sent is no `{}`",
            type_name::<S>()
        );
        ensure!(
            self.is_within(limit),
            TooLarge,
            "rank {source} sent a structure of {size} bytes, and `ampi_structure_limit` is {limit}"
        );
        Ok(size.next_multiple_of(8))
    }

    /// The structure, with new variables if `is_active`, and their slots.
    pub fn unpack<S: Structure>(&self, caller: &Caller, body: &[u8], is_active: bool) -> (Result<S>, Run) {
        let (content, skeleton) = body.split_at(self.content_bytes);
        let (content, slots) = Unpacker::numbering(content, self.reals, is_active);
        (build_structure(&skeleton[..self.skeleton_bytes], content, self.reals, limit(caller)), slots)
    }

    pub fn receive<S: Structure>(&self, caller: &Caller, source: usize) -> Result<S> {
        let size = self.checked_size::<S>(caller, source).inspect_err(|_| self.discard(caller))?;
        // This wait ends: the sender started to send the body before the header.
        let body = caller.context.job.side_channel.take_body(self.body)?;
        ensure!(
            body.len() == size,
            TypeMismatch,
            "the structure of rank {source} does not have the size that it states"
        );
        let mut structure = None;
        caller.record_receive(self.stamp.origin, self.reals, |is_active| {
            let (built, slots) = self.unpack(caller, &body, is_active);
            structure = Some(built);
            slots
        })?;
        structure.unwrap_or_else(|| Err(error!(InvalidState, "the structure was not unpacked")))
    }

    /// Throws the structure away, and records that, so that its sender gets adjoints of zero.
    pub fn discard(&self, caller: &Caller) {
        let side_channel = &caller.context.job.side_channel;
        // A failure here is ignored: either the caller is reporting an error already, or the request was dropped.
        let _ = if self.is_within(limit(caller)) {
            side_channel.take_body(self.body).map(drop)
        } else {
            side_channel.refuse_body(self.body)
        };
        caller.recorder().record_discarded(caller.site, self.stamp.origin);
    }
}

fn limit(caller: &Caller) -> usize {
    caller.context.settings.get().structure_limit()
}

/// A packed structure.
pub(super) struct PackedStructure {
    pub header: Header,
    pub body: Bytes,
    pub slots: Pooled<Vec<Run>>,
}

impl PackedStructure {
    pub fn pack<S: Structure + ?Sized>(caller: &Caller, structure: &S) -> Result<Self> {
        let mut measured = Measured::of(structure, limit(caller))?;
        let (content_bytes, skeleton_bytes) = (measured.content_size.bytes, measured.skeleton.len());
        let size = (content_bytes + skeleton_bytes).next_multiple_of(8);
        let mut body = Bytes::new(size);
        let slots = measured.pack(structure, &mut body)?;
        body[content_bytes..][..skeleton_bytes].copy_from_slice(&measured.skeleton);
        let (stamp, id) = (stamp::<S>(None), BodyId { sender: caller.context.membership.own(), number: 0 });
        let header = Header { stamp, body: id, content_bytes, skeleton_bytes, reals: measured.content_size.reals };
        Ok(Self { header, body, slots })
    }

    /// Records the message and sends the body to `rank`. The caller sends the header that this returns.
    pub fn send_body(mut self, caller: &Caller, rank: usize, tag: i32) -> Result<HeaderWords> {
        let context = &caller.context;
        self.header.stamp.origin = caller.record_send(rank, tag, &self.slots)?;
        self.header.body.number = context.job.side_channel.post_body(self.body, context.membership.peers()[rank])?;
        Ok(self.header.words())
    }
}
