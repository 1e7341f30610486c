//! One-sided access between fences.
//!
//! The calls of an epoch are queued, and exchanged as messages at its closing fence. That gives them their adjoints,
//! and plain data still goes uncopied. MPI allows it: an access need not happen before the fence that closes its epoch
//! (MPI 3.1, section 11.5.1).

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;

use ampi_tape::hook::Fold;
use ampi_tape::{Data, DataMut, Element, Number};

use super::window::Window;
use crate::context::{Caller, PauseState};
use crate::error::{At, Result, Site, ensure};
use crate::ffi::Call;
use crate::point_to_point::{Receive, Send, Source, To};
use crate::request::{self, Operation, Timing};
use crate::support::spans::{self, Activity};
use crate::wire::{blank, check_writable};

impl<E: Number> Window<E> {
    /// Runs `calls` between two fences. It is collective, and all that any rank asked for is done when it returns.
    ///
    /// Gets see the window as it was before. Puts and sums then follow in the order of the ranks and of their calls.
    /// If `calls` fails, what it had asked for is still done, so that no rank is left waiting.
    ///
    /// A put, get or accumulate is [paused](crate::pause) if its call was. A rank's own window is read and written as
    /// that rank is at the closing fence.
    #[doc(alias = "MPI_Win_fence")]
    #[track_caller]
    pub fn epoch<'a, T>(&mut self, calls: impl FnOnce(&mut Epoch<'a, E>) -> Result<T>) -> Result<T> {
        let caller = self.communicator.caller("epoch");
        let mut epoch = Epoch {
            caller: caller.clone(),
            sizes: self.sizes.clone(),
            accesses: vec![Vec::new(); self.sizes.len()],
            writes: Vec::new(),
            reads: Vec::new(),
            element: PhantomData,
        };
        let result = calls(&mut epoch);
        let fence = || {
            let accesses = self.communicator.all_to_all_varcount(&epoch.accesses)?;
            let accesses: Vec<Access> = (accesses.iter().enumerate())
                .flat_map(|(origin, all)| {
                    all.iter().map(move |&(kind, start, end)| Access { origin, kind, items: start..end })
                })
                .collect();
            let served = self.serve_gets(&caller, &accesses, epoch.reads);
            served.and(self.take_writes(&caller, &accesses, epoch.writes))
        };
        let fenced = spans::during(Activity::Call, caller.site, fence).at(caller.site);
        result.and_then(|result| fenced.map(|()| result))
    }

    /// Sends what the other ranks get from this window, while this rank's own gets are received.
    fn serve_gets(&self, caller: &Caller, accesses: &[Access], reads: Vec<Read<'_>>) -> Result<()> {
        let gets = accesses.iter().filter(|access| access.kind == GET);
        let mut replies: Vec<_> = gets
            .map(|Access { origin, items, .. }| outgoing(caller.clone(), &self.data[items.clone()], *origin, GET))
            .collect();
        Call::run_around(replies.iter_mut().map(|reply| reply.begin()), || {
            reads.into_iter().map(|read| read()).fold(Ok(()), Result::and)
        })?
    }

    /// Applies the other ranks' puts and accumulates to this window, while this rank's own are sent.
    fn take_writes(
        &mut self,
        caller: &Caller,
        accesses: &[Access],
        mut writes: Vec<Box<dyn Outgoing + '_>>,
    ) -> Result<()> {
        let mut take = |&Access { origin, kind, ref items }: &Access| {
            let (target, receive) = (&mut self.data[items.clone()], Receive::new(Source::rank(origin).tag(PUT.into())));
            if kind == PUT {
                return request::run_blocking(caller, receive, target).map(drop);
            }
            let mut terms = vec![blank::<E>(); items.len()];
            request::run_lending(caller, receive, &mut terms)?;
            target.iter_mut().zip(terms).for_each(|(sum, term)| *sum = E::fold_pair(Fold::Sum, *sum, term));
            Ok(())
        };
        Call::run_around(writes.iter_mut().map(|write| write.begin()), || {
            accesses.iter().filter(|access| access.kind != GET).map(&mut take).fold(Ok(()), Result::and)
        })?
    }
}

/// A call as its target sees it.
struct Access {
    origin: usize,
    kind: Kind,
    items: Range<usize>,
}

/// What a call asks of its target. It is also the tag of its data, but an accumulate has the tag of a put, so that
/// the two stay in order.
type Kind = u8;
const PUT: Kind = 0;
const GET: Kind = 1;
const ACCUMULATE: Kind = 2;

type Read<'a> = Box<dyn FnOnce() -> Result<()> + 'a>;

/// A send whose data is borrowed.
trait Outgoing {
    fn begin(&mut self) -> Result<Call<'_>>;
}

impl<D: Data> Outgoing for (Caller, PauseState, Send, D) {
    fn begin(&mut self) -> Result<Call<'_>> {
        let (caller, at_call, send, data) = self;
        let site = caller.site;
        at_call.restore_for(move || Operation::begin(send, caller, data, Timing::Nonblocking)).at(site)
    }
}

fn outgoing<'a>(caller: Caller, data: impl Data + 'a, rank: usize, tag: Kind) -> Box<dyn Outgoing + 'a> {
    Box::new((caller, PauseState::now(), Send::new(To::rank(rank).tag(tag.into())), data))
}

/// The calls on a [`Window`] between two fences. Their buffers are borrowed until the second.
///
/// Each call names a rank, and the element `at` which its run starts in that rank's window. Its data may be grouped
/// in any way that gives whole elements of the window.
pub struct Epoch<'a, E> {
    caller: Caller,
    sizes: Vec<usize>,
    /// For each target, the kind, start and end of each call.
    accesses: Vec<Vec<(Kind, usize, usize)>>,
    writes: Vec<Box<dyn Outgoing + 'a>>,
    reads: Vec<Read<'a>>,
    element: PhantomData<E>,
}

impl<'a, E: Number> Epoch<'a, E> {
    /// Writes `data` into a window.
    #[doc(alias = "MPI_Put")]
    #[track_caller]
    pub fn put(&mut self, data: impl Data + 'a, rank: usize, at: usize) -> Result<()> {
        self.write(Site::here("put"), PUT, data, rank, at)
    }

    /// Adds `data` to a window's elements.
    #[doc(alias = "MPI_Accumulate")]
    #[track_caller]
    pub fn accumulate(&mut self, data: impl Data + 'a, rank: usize, at: usize) -> Result<()> {
        self.write(Site::here("accumulate"), ACCUMULATE, data, rank, at)
    }

    /// Fills `data` from a window.
    #[doc(alias = "MPI_Get")]
    #[track_caller]
    pub fn get<D: DataMut + ?Sized>(&mut self, data: &'a mut D, rank: usize, at: usize) -> Result<()> {
        let caller = Caller { site: Site::here("get"), ..self.caller.clone() };
        check_writable(D::repeated_position(data)).and_then(|()| self.queue(GET, &*data, rank, at)).at(caller.site)?;
        let receive = Receive::new(Source::rank(rank).tag(GET.into()));
        let at_call = PauseState::now();
        self.reads
            .push(Box::new(move || at_call.restore_for(|| request::run_blocking(&caller, receive, data)).map(drop)));
        Ok(())
    }

    fn write(&mut self, site: Site, kind: Kind, data: impl Data + 'a, rank: usize, at: usize) -> Result<()> {
        self.queue(kind, &data, rank, at).at(site)?;
        self.writes.push(outgoing(Caller { site, ..self.caller.clone() }, data, rank, PUT));
        Ok(())
    }

    fn queue<D: Data + ?Sized>(&mut self, kind: Kind, data: &D, rank: usize, at: usize) -> Result<()> {
        let (own, theirs, ranks) = (D::Item::SIGNATURE, E::SIGNATURE, self.sizes.len());
        let count = D::count(data).saturating_mul(own.bytes) / theirs.bytes.max(1);
        ensure!(
            own.sequence.repeated(D::count(data)) == theirs.sequence.repeated(count),
            TypeMismatch,
            "the data is no whole number of the window's elements, field by field"
        );
        ensure!(rank < ranks, InvalidArgument, "the target is rank {rank}, but the ranks are 0 to {}", ranks - 1);
        let (end, size) = (at.saturating_add(count), self.sizes[rank]);
        ensure!(end <= size, InvalidArgument, "elements {at}..{end} do not lie in rank {rank}'s window of {size}");
        self.accesses[rank].push((kind, at, end));
        Ok(())
    }
}

impl<E> fmt::Debug for Epoch<'_, E> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Epoch({} calls)", self.writes.len() + self.reads.len())
    }
}
