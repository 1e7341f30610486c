//! Sending and receiving whole structures.

use std::borrow::Borrow;
use std::marker::PhantomData;

use ampi_tape::Structure;

use super::packed::{FAILED, Header, HeaderWords, PackedStructure, has_reals};
use super::requests;
use crate::communicator::Communicator;
use crate::context::Caller;
use crate::error::{At, Result, error};
use crate::ffi::{Call, Outcome, Unit};
use crate::point_to_point::{Send, Source, To, count_arrival};
use crate::request::{self, Operation, Role, Timing};
use crate::support::pool::Bytes;
use crate::support::status::Status;

impl Communicator {
    /// Sends data of any size and shape, which [`receive_structure`](Self::receive_structure) takes.
    ///
    /// ```
    /// # ampi::testing::on_ranks(2, |world| {
    /// let faces = (String::from("inlet"), vec![vec![1.0, 2.0], vec![3.0]]);
    /// match world.rank() {
    ///     0 => world.send_structure(&faces, 1)?,
    ///     _ => assert_eq!(faces, world.receive_structure(0)?.0),
    /// }
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn send_structure<S: Structure + ?Sized>(&self, structure: &S, to: impl Into<To>) -> Result<()> {
        request::run_blocking(&self.caller("send_structure"), Sending::<S>::new(to.into()), structure).map(drop)
    }

    /// Receives a structure, whatever its size.
    #[track_caller]
    pub fn receive_structure<S: Structure>(&self, from: impl Into<Source>) -> Result<(S, Status)> {
        let (caller, mut structure) = (self.caller("receive_structure"), None);
        let status = request::run_lending(&caller, Receiving::new(from.into()), &mut structure)?;
        let structure = structure.ok_or_else(|| error!(InvalidArgument, "no structure can come from nobody"));
        Ok((structure.at(caller.site)?, status))
    }

    requests!(
        send_structure, immediate_send_structure, persistent_send_structure, "The request holds the structure.",
        <S: Structure>(structure: S, to: impl Into<To>) -> S = Sending::<S>::new(to.into()), structure
    );

    requests!(
        receive_structure, immediate_receive_structure, persistent_receive_structure,
        "The request holds what arrived, which is nothing if it was cancelled.",
        <S: Structure>(from: impl Into<Source>) -> Option<S> = Receiving::new(from.into()), None
    );
}

struct Sending<S: ?Sized> {
    header: Send,
    structure: PhantomData<S>,
}

impl<S: ?Sized> Sending<S> {
    fn new(to: To) -> Self {
        Self { header: Send::new(to), structure: PhantomData }
    }
}

impl<S: Structure + ?Sized, B: Borrow<S>> Operation<B> for Sending<S> {
    const ROLE: Role = Role::Send;

    fn is_recorded() -> bool {
        has_reals::<S>()
    }

    fn check(&mut self, caller: &Caller, _: &mut B) -> Result<()> {
        self.header.to.peer(&caller.context).map(drop)
    }

    fn begin<'a>(&'a mut self, caller: &'a Caller, structure: &'a mut B, _: Timing) -> Result<Call<'a>> {
        self.check(caller, structure)?;
        let To { rank: Some(rank), tag, .. } = self.header.to else { return Ok(Call::Nothing) };
        let header = PackedStructure::pack::<S>(caller, (*structure).borrow())?.send_body(caller, rank, tag)?;
        self.header.begin_packed(caller, Bytes::copy_of(bytemuck::bytes_of(&header)))
    }

    fn end(&mut self, _: &Caller, _: &mut B, outcome: Outcome) -> Result<Status> {
        self.header.finish(outcome)
    }
}

struct Receiving {
    from: Source,
    header: HeaderWords,
}

impl Receiving {
    fn new(from: Source) -> Self {
        Self { from, header: FAILED }
    }
}

impl<S: Structure> Operation<Option<S>> for Receiving {
    const ROLE: Role = Role::Receive;

    fn is_recorded() -> bool {
        has_reals::<S>()
    }

    fn check(&mut self, caller: &Caller, _: &mut Option<S>) -> Result<()> {
        self.from.peer(&caller.context).map(drop)
    }

    fn begin<'a>(&'a mut self, caller: &'a Caller, structure: &'a mut Option<S>, _: Timing) -> Result<Call<'a>> {
        let (comm, from) = (&caller.context.raw, self.from.peer(&caller.context)?);
        (*structure, self.header) = (None, FAILED);
        Ok(Call::Receive { comm, bytes: bytemuck::bytes_of_mut(&mut self.header), unit: Unit::words(), from })
    }

    fn end(&mut self, caller: &Caller, structure: &mut Option<S>, outcome: Outcome) -> Result<Status> {
        count_arrival(outcome);
        let Some((source, tag)) = outcome.envelope else {
            return outcome.check().map(|()| if outcome.is_cancelled { Status::CANCELLED } else { Status::default() });
        };
        let header = Header::read::<S>(&self.header, source)?;
        outcome.check()?;
        *structure = Some(header.receive(caller, source)?);
        Ok(Status::new(source, tag, 1))
    }

    fn discard(&mut self, caller: &Caller, outcome: Outcome) {
        count_arrival(outcome);
        if let Some(header) = outcome.envelope.and_then(|(source, _)| Header::read::<S>(&self.header, source).ok()) {
            header.discard(caller);
        }
    }
}
