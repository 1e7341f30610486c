//! Gathering and scattering structures. MPI's collective moves the headers, and each body is a message.

use std::borrow::Borrow;
use std::marker::PhantomData;

use ampi_tape::Structure;

use super::packed::{FAILED, Header, HeaderWords, PackedStructure, has_reals};
use super::requests;
use crate::collective::{Buffers, Collective, Root, gather_spec, scatter_spec};
use crate::communicator::Communicator;
use crate::context::Caller;
use crate::error::{Error, Result, ensure, error};
use crate::ffi::{Call, Outcome};
use crate::request::{self, Operation, Role, Timing};
use crate::support::status::Status;

impl Communicator {
    /// Each rank's structure, in rank order, on the root. Other ranks get none.
    ///
    /// ```
    /// # ampi::testing::on_ranks(3, |world| {
    /// let names = world.gather_structures(&"x".repeat(world.rank()), 0)?;
    /// assert!(world.rank() > 0 || names == ["", "x", "xx"]);
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn gather_structures<S: Structure>(&self, structure: &S, root: impl Into<Root>) -> Result<Vec<S>> {
        let mut buffers = (structure, Vec::new());
        request::run_lending(&self.caller("gather_structures"), Rooted::<S, Gather>::new(root.into()), &mut buffers)?;
        Ok(buffers.1)
    }

    /// This rank's structure. The root passes one for each rank; other ranks' `parts` are ignored.
    ///
    /// It is `None` only in the root's group of an intercommunicator.
    #[track_caller]
    pub fn scatter_structures<S: Structure>(&self, parts: &[S], root: impl Into<Root>) -> Result<Option<S>> {
        let mut buffers = (parts, None);
        request::run_lending(&self.caller("scatter_structures"), Rooted::<S, Scatter>::new(root.into()), &mut buffers)?;
        Ok(buffers.1)
    }

    requests!(
        gather_structures, immediate_gather_structures, persistent_gather_structures,
        "The request holds this rank's structure, and those that arrived.",
        <S: Structure>(structure: S, root: impl Into<Root>) -> (S, Vec<S>)
            = Rooted::<S, Gather>::new(root.into()), (structure, Vec::new())
    );

    requests!(
        scatter_structures, immediate_scatter_structures, persistent_scatter_structures,
        "The request holds the parts, and the one that arrived.",
        <S: Structure>(parts: Vec<S>, root: impl Into<Root>) -> (Vec<S>, Option<S>)
            = Rooted::<S, Scatter>::new(root.into()), (parts, None)
    );

    requests!(
        broadcast_structure, immediate_broadcast_structure, persistent_broadcast_structure,
        "The request holds the structure. The root sends it to each rank in turn.",
        <S: Structure>(structure: Option<S>, root: impl Into<Root>) -> Option<S>
            = Rooted::<S, Broadcast>::new(root.into()), structure
    );
}

/// What tells a gather, a scatter and a broadcast apart: where in the buffers `B` their structures `S` lie.
pub(super) trait Pattern<S, B> {
    const GATHERS: bool = false;
    /// Whether the root sends to itself too.
    const INCLUDES_ROOT: bool = true;

    /// What goes to `rank`, which is one of `ranks`.
    fn outgoing(buffers: &B, rank: usize, ranks: usize) -> Result<&S>;

    fn deliver(buffers: &mut B, arrived: Vec<S>);
}

struct Gather;

impl<S, P: Borrow<S>> Pattern<S, (P, Vec<S>)> for Gather {
    const GATHERS: bool = true;

    fn outgoing(buffers: &(P, Vec<S>), _: usize, _: usize) -> Result<&S> {
        Ok(buffers.0.borrow())
    }

    fn deliver(buffers: &mut (P, Vec<S>), arrived: Vec<S>) {
        buffers.1 = arrived;
    }
}

struct Scatter;

impl<S, P: Borrow<[S]>> Pattern<S, (P, Option<S>)> for Scatter {
    fn outgoing(buffers: &(P, Option<S>), rank: usize, ranks: usize) -> Result<&S> {
        let parts = buffers.0.borrow();
        ensure!(parts.len() == ranks, InvalidArgument, "the root has {} parts for {ranks} ranks", parts.len());
        Ok(&parts[rank])
    }

    fn deliver(buffers: &mut (P, Option<S>), mut arrived: Vec<S>) {
        buffers.1 = arrived.pop();
    }
}

/// A broadcast, done as a scatter that gives every rank the same structure.
pub(super) struct Broadcast;

impl<S> Pattern<S, Option<S>> for Broadcast {
    const INCLUDES_ROOT: bool = false;

    fn outgoing(structure: &Option<S>, _: usize, _: usize) -> Result<&S> {
        structure.as_ref().ok_or_else(|| error!(InvalidArgument, "the root has no structure to broadcast"))
    }

    fn deliver(structure: &mut Option<S>, mut arrived: Vec<S>) {
        *structure = arrived.pop().or(structure.take());
    }
}

type Headers = (Vec<HeaderWords>, Vec<HeaderWords>);

pub(super) struct Rooted<S, P> {
    root: Root,
    collective: Option<Collective<Headers, Vec<HeaderWords>, Vec<HeaderWords>>>,
    headers: Headers,
    /// Why this rank could not send. It still takes part, so that the others hear of it.
    failure: Option<Error>,
    pattern: PhantomData<(S, P)>,
}

impl<S, P> Rooted<S, P> {
    pub fn new(root: Root) -> Self {
        Self { root, collective: None, headers: Headers::default(), failure: None, pattern: PhantomData }
    }

    /// The ranks that this one sends to, and those that it receives from.
    fn partners(&self, caller: &Caller, gathers: bool) -> [std::ops::Range<usize>; 2] {
        let context = &caller.context;
        let all = 0..if self.root.is_here(context) { context.membership.peers().len() } else { 0 };
        let root = self.root.partner().map_or(0..0, |root| root..root + 1);
        if gathers { [root, all] } else { [all, root] }
    }
}

impl<S: Structure, B, P: Pattern<S, B>> Operation<B> for Rooted<S, P> {
    const ROLE: Role = Role::Collective;

    fn is_recorded() -> bool {
        has_reals::<S>()
    }

    fn check(&mut self, caller: &Caller, _: &mut B) -> Result<()> {
        self.root.raw(&caller.context).map(drop)
    }

    fn begin<'a>(&'a mut self, caller: &'a Caller, buffers: &'a mut B, timing: Timing) -> Result<Call<'a>> {
        self.check(caller, buffers)?;
        let [destinations, sources] = self.partners(caller, P::GATHERS);
        self.headers = (vec![FAILED; destinations.len()], vec![FAILED; sources.len()]);
        for (header, rank) in self.headers.0.iter_mut().zip(destinations.clone()) {
            let structure = P::outgoing(buffers, rank, destinations.len());
            let sent = structure.and_then(|structure| match P::INCLUDES_ROOT || !is_own(caller, rank) {
                true => PackedStructure::pack(caller, structure)?.send_body(caller, rank, 0),
                false => Ok(FAILED),
            });
            sent.map_or_else(|error| self.failure = Some(error), |words| *header = words);
        }
        let spec = if P::GATHERS { gather_spec(self.root) } else { scatter_spec(self.root) };
        let collective = Collective::new(spec, |(sent, received): &mut Headers| Buffers::of(sent, received));
        self.collective.insert(collective).begin(caller, &mut self.headers, timing)
    }

    fn end(&mut self, caller: &Caller, buffers: &mut B, outcome: Outcome) -> Result<Status> {
        self.collective.take().expect("it has begun").end(caller, &mut self.headers, outcome)?;
        let [_, sources] = self.partners(caller, P::GATHERS);
        let headers = self.headers.1.iter().zip(sources).filter(|&(_, rank)| P::INCLUDES_ROOT || !is_own(caller, rank));
        // Every body is received even after an error, or it would stay on the private communicator for ever.
        let arrived: Vec<Result<S>> =
            headers.map(|(words, rank)| Header::read_unless_failed::<S>(words, rank)?.receive(caller, rank)).collect();
        self.failure.take().map_or(Ok(()), Err)?;
        P::deliver(buffers, arrived.into_iter().collect::<Result<_>>()?);
        Ok(Status::default())
    }
}

fn is_own(caller: &Caller, rank: usize) -> bool {
    caller.context.membership.peers()[rank] == caller.context.membership.own()
}
