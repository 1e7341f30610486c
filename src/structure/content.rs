//! Sending only the elements of a structure whose skeleton both sides have.

use std::borrow::{Borrow, BorrowMut};
use std::hash::BuildHasher;
use std::marker::PhantomData;

use ampi_tape::Structure;
use ampi_tape::hook::Description;
use rustc_hash::FxBuildHasher;

use super::packed::has_reals;
use super::requests;
use crate::communicator::Communicator;
use crate::context::Caller;
use crate::error::{Result, error};
use crate::ffi::{Call, Outcome, Unit};
use crate::point_to_point::{Send, SendMode, Source, To, count_arrival, discard};
use crate::request::{self, Operation, Role, Timing};
use crate::support::pool::Bytes;
use crate::support::status::Status;
use crate::wire::{
    ContentSize, Form, Measured, Origin, Stamp, Unpacker, mix, overwrite_content, pieces_of, pieces_of_mut,
};

impl Communicator {
    /// Sends the numbers of a structure whose *skeleton* the receiver has already: its lengths, variants, keys and
    /// texts.
    ///
    /// It is one message. Long rows of plain data go to MPI uncopied, so a receive that fails may have changed them.
    ///
    /// ```
    /// # ampi::testing::on_ranks(2, |world| {
    /// if world.rank() == 0 {
    ///     world.send_structure(&vec![vec![0.0; 2], vec![0.0]], 1)?;
    ///     world.send_content(&vec![vec![1.0, 2.0], vec![3.0]], 1)?;
    /// } else {
    ///     let (mut rows, _) = world.receive_structure::<Vec<Vec<f64>>>(0)?;
    ///     world.receive_content(&mut rows, 0)?;
    ///     assert_eq!(rows.concat(), [1.0, 2.0, 3.0]);
    /// }
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn send_content<S: Structure + ?Sized>(&self, structure: &S, to: impl Into<To>) -> Result<()> {
        request::run_blocking(&self.caller("send_content"), Sending::<S>::new(to.into()), structure).map(drop)
    }

    /// Overwrites the numbers of `structure` with those of [`send_content`](Self::send_content).
    ///
    /// # Errors
    /// If the sender's skeleton is another. The structure then stays as it is, except for long rows of plain data.
    #[track_caller]
    pub fn receive_content<S: Structure + ?Sized>(&self, structure: &mut S, from: impl Into<Source>) -> Result<Status> {
        request::run_blocking(&self.caller("receive_content"), Receiving::<S>::new(from.into()), structure)
    }

    requests!(
        send_content, immediate_send_content, persistent_send_content, "The request holds the structure.",
        <S: Structure>(structure: S, to: impl Into<To>) -> S = Sending::<S>::new(to.into()), structure
    );

    requests!(
        receive_content, immediate_receive_content, persistent_receive_content, "The request holds the structure.",
        <S: Structure>(structure: S, from: impl Into<Source>) -> S = Receiving::<S>::new(from.into()), structure
    );
}

/// A buffer for the stamp and, unless MPI uses the structure's own memory, for the content.
fn stage(content_size: ContentSize, is_zero_copy: bool) -> Bytes {
    Bytes::new(if is_zero_copy { Stamp::BYTES } else { message_bytes(content_size) })
}

fn message_bytes(content_size: ContentSize) -> usize {
    Stamp::BYTES + content_size.bytes.next_multiple_of(8)
}

fn stamp<S: Structure + ?Sized>(measured: &Measured, origin: Option<Origin>) -> Stamp {
    let scalars = Description::of::<S>();
    let skeleton = mix([scalars.sequence.hash, FxBuildHasher.hash_one(&**measured.skeleton)]);
    Stamp::of_form(Form::Content, &scalars, skeleton, origin)
}

struct Sending<S: ?Sized> {
    message: Send,
    structure: PhantomData<S>,
}

impl<S: ?Sized> Sending<S> {
    fn new(to: To) -> Self {
        Self { message: Send::new(to), structure: PhantomData }
    }
}

impl<S: Structure + ?Sized, B: Borrow<S>> Operation<B> for Sending<S> {
    const ROLE: Role = Role::Send;

    fn is_recorded() -> bool {
        has_reals::<S>()
    }

    fn check(&mut self, caller: &Caller, _: &mut B) -> Result<()> {
        self.message.to.peer(&caller.context).map(drop)
    }

    fn begin<'a>(&'a mut self, caller: &'a Caller, structure: &'a mut B, _: Timing) -> Result<Call<'a>> {
        self.check(caller, structure)?;
        let To { rank: Some(rank), tag, mode } = self.message.to else { return Ok(Call::Nothing) };
        let structure: &S = (*structure).borrow();
        let mut measured = Measured::of(structure, usize::MAX)?;
        let is_zero_copy = measured.content_size.is_zero_copy() && mode != SendMode::Buffered;
        let mut message = stage(measured.content_size, is_zero_copy);
        if is_zero_copy {
            let pieces = pieces_of(structure)?;
            stamp::<S>(&measured, None).write(&mut message);
            return pieces.append_to(self.message.begin_packed(caller, message)?);
        }
        let slots = measured.pack(structure, &mut message[Stamp::BYTES..])?;
        stamp::<S>(&measured, caller.record_send(rank, tag, &slots)?).write(&mut message);
        self.message.begin_packed(caller, message)
    }

    fn end(&mut self, _: &Caller, _: &mut B, outcome: Outcome) -> Result<Status> {
        self.message.finish(outcome)
    }
}

struct Receiving<S: ?Sized> {
    from: Source,
    /// The size and the stamp that the message must have, and the buffer for it.
    staged: Option<(ContentSize, Stamp, Bytes)>,
    structure: PhantomData<S>,
}

impl<S: ?Sized> Receiving<S> {
    fn new(from: Source) -> Self {
        Self { from, staged: None, structure: PhantomData }
    }
}

impl<S: Structure + ?Sized, B: BorrowMut<S>> Operation<B> for Receiving<S> {
    const ROLE: Role = Role::Receive;

    fn is_recorded() -> bool {
        has_reals::<S>()
    }

    fn check(&mut self, caller: &Caller, _: &mut B) -> Result<()> {
        self.from.peer(&caller.context).map(drop)
    }

    fn begin<'a>(&'a mut self, caller: &'a Caller, structure: &'a mut B, _: Timing) -> Result<Call<'a>> {
        let (comm, from) = (&caller.context.raw, self.from.peer(&caller.context)?);
        let structure: &mut S = (*structure).borrow_mut();
        let measured = Measured::of(structure, usize::MAX)?;
        let (content_size, is_zero_copy) = (measured.content_size, measured.content_size.is_zero_copy());
        let (.., bytes) =
            self.staged.insert((content_size, stamp::<S>(&measured, None), stage(content_size, is_zero_copy)));
        // An earlier message's stamp must not be taken for this one's.
        bytes[..8].fill(0);
        let call = Call::Receive { comm, bytes, unit: Unit::words(), from };
        if is_zero_copy { pieces_of_mut(structure).append_to(call) } else { Ok(call) }
    }

    fn end(&mut self, caller: &Caller, structure: &mut B, outcome: Outcome) -> Result<Status> {
        count_arrival(outcome);
        let (content_size, wanted, message) = self.staged.take().expect("it has begun");
        let Some((source, tag)) = outcome.envelope else {
            return outcome.check().map(|()| if outcome.is_cancelled { Status::CANCELLED } else { Status::default() });
        };
        let changed =
            || error!(TypeMismatch, "the structure of rank {source} has another skeleton or type than this one");
        if outcome.is_truncated() {
            return Err(changed());
        }
        outcome.check()?;
        let stamp = wanted.read_like(&message, source)?;
        if !stamp.has_types_of(&wanted) || outcome.bytes != message_bytes(content_size) {
            return Err(changed());
        }
        caller.record_receive(stamp.origin, content_size.reals, |is_active| {
            let (content, slots) = Unpacker::numbering(&message[Stamp::BYTES..], content_size.reals, is_active);
            if !content_size.is_zero_copy() {
                overwrite_content::<S>((*structure).borrow_mut(), content);
            }
            slots
        })?;
        Ok(Status::new(source, tag, 1))
    }

    fn discard(&mut self, caller: &Caller, outcome: Outcome) {
        discard(caller, &self.staged.take().expect("it has begun").2, outcome);
    }
}
