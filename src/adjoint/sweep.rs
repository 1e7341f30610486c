//! The reverse sweep: the tape piece by piece, and between the pieces the journal's events.

use std::cell::Cell;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bumpalo::Bump;
use bumpalo::boxed::Box as BumpBox;
use rustc_hash::FxHashMap;

use super::agreement::{Objectives, Proposal, agree, check_range};
use super::any_tape::AnyTape;
use super::channel::Address;
use super::comm_state::{Notice, SweepId};
use super::event::{Action, Event};
use super::link::{Link, Post};
use super::{CollectiveAdjoint, CollectiveEnd, Edge, Position, Record, Recorder, schedule};
use crate::error::{Error, Result, ensure, error};
use crate::support::backoff::WaitTimer;
use crate::support::pool::{Bytes, Pooled};
use crate::support::settings::{Settings, duration};
use crate::support::spans::{self, Activity};
use crate::transport::Membership;
use crate::wire::{Run, add_to_slots, has_active, mix, read_slots};

/// The keys of the sweep's own schedules.
const OPENING: u64 = u64::MAX;
const CLOSING: u64 = u64::MAX - 1;
/// After this long, a rank that waits for the sweep to open asks where the others are.
const ASK_AFTER: Duration = Duration::from_secs(1);

/// Sweeps from `end` back to `start`, together with the recording's other ranks. All get the same result.
///
/// `fault` is what went wrong here while seeding.
pub(crate) fn sweep(
    recorder: &Recorder,
    record: &Record,
    [start, end]: [Position; 2],
    objectives: Objectives<'_>,
    fault: Option<Error>,
) -> Result<()> {
    ensure!(record.journal.try_borrow_mut().is_ok(), InvalidState, "the recording is being swept already");
    let (journal, groups, channel) = (record.journal.borrow(), record.groups.borrow(), &recorder.channel);
    let id = SweepId { recording: record.id, number: record.sweeps_begun.replace(record.sweeps_begun.get() + 1) };
    let fault = fault.or_else(|| check_range(record, start, end).err());
    let events: Vec<&Event<'_>> =
        if fault.is_none() { journal.between(start.mark, end.mark).collect() } else { Vec::new() };

    let (inbox, awaited) = (channel.inbox(id), Cell::new(0));
    let post = Post { channel, sweep: id, inbox: &inbox, awaited: &awaited };
    let (mut arena, width) = (Pooled::<Bump>::default(), record.tape.width());
    arena.reset();
    let (arena, schedules) = (&*arena, FxHashMap::default());
    let mut sweep = Sweep { record, post, width, arena, begin: schedule::run, schedules, is_open: false };
    let opening =
        agree(sweep.link(OPENING, &record.membership), Proposal { record, events: &events, objectives, fault });
    let verdict = sweep.finish(opening, "to open the sweep");
    channel.with_state(record.id.scope, |scope| match verdict {
        Ok(_) => (scope.sweeps_opened, scope.failed) = (scope.sweeps_opened + 1, Vec::new()),
        Err(_) => scope.failed.push(id),
    });
    let result = match verdict {
        Ok(Err(agreed)) => Err(agreed),
        Ok(Ok(counted_here)) => {
            let seeded = counted_here.into_iter().try_for_each(objectives.seed);
            seeded.and_then(|()| sweep.run(&events, &groups, start, end)).map_err(|error| {
                record.tape.clear_adjoints();
                sweep.abort(error)
            })
        }
        Err(error) => Err(sweep.abort(error)),
    };
    channel.end_sweep(id)?;
    result.map_err(|error| error.shared_by(&record.membership.local))
}

/// A flow's schedule that has not finished.
struct Running<'a, F> {
    future: Pin<BumpBox<'a, F>>,
    event: &'a Event<'a>,
    awaited: u32,
}

struct Sweep<'a, F> {
    record: &'a Record,
    post: Post<'a>,
    width: usize,
    arena: &'a Bump,
    /// [`schedule::run`], whose future has no name, and so could not otherwise be kept in the arena.
    begin: fn(Link<'a>, &'a CollectiveAdjoint<'a>, Option<&'a CollectiveEnd<'a>>, &'a dyn AnyTape) -> F,
    schedules: FxHashMap<u64, Running<'a, F>>,
    is_open: bool,
}

/// Why the sweep waits.
#[derive(Clone, Copy)]
enum Purpose<'a> {
    /// For an adjoint that is owed to this event; if a flow brings it, that flow's key.
    Adjoint(&'a Event<'a>, Option<u64>),
    Relaying,
    Other(&'static str),
}

fn poll<T>(future: Pin<&mut (impl Future<Output = T> + ?Sized)>) -> Option<T> {
    match future.poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => Some(result),
        Poll::Pending => None,
    }
}

impl<'a, F: Future<Output = Result<()>>> Sweep<'a, F> {
    fn link(&self, key: u64, group: &'a Membership) -> Link<'a> {
        Link::new(self.post, key, &group.local, group.rank)
    }

    fn run(
        &mut self,
        events: &[&'a Event<'a>],
        groups: &'a [std::rc::Rc<Membership>],
        start: Position,
        end: Position,
    ) -> Result<()> {
        let (record, tape) = (self.record, &*self.record.tape);
        self.is_open = true;
        record.replicated_sums_to_shares();
        self.open_schedules(events, groups)?;
        let mut position = end.tape;
        for &event in events.iter().rev() {
            self.sweep_tape(event.position, position)?;
            position = event.position;
            let region = || record.regions.borrow().get_index(event.region as usize)?.0.clone();
            spans::during_in(Activity::Adjoint, event.site, region, || self.reverse(event))?;
        }
        self.sweep_tape(start.tape, position)?;
        self.wait(Purpose::Relaying, |sweep| Ok(sweep.schedules.is_empty().then_some(())))?;

        // No rank returns a gradient before all are through, so that a failure on one is a failure on all.
        let mut link = self.link(CLOSING, &record.membership);
        if !record.replicated.borrow().is_empty() {
            let shares = record.replicated.borrow().shares(tape);
            let sums = self.finish(link.sum_for_all(shares), "to sum the replicated inputs' adjoints")?;
            record.replicated.borrow_mut().set_sums(tape, &sums);
        }
        self.finish(link.sum_for_all(Bytes::new(0)), "to finish the sweep").map(drop)
    }

    fn sweep_tape(&self, start: ampi_tape::Position, end: ampi_tape::Position) -> Result<()> {
        if start == end {
            return Ok(());
        }
        self.record
            .tape
            .sweep_between(start, end)
            .map_err(|cause| Error::from(cause).prefixed(format_args!("rank {}: ", self.post.channel.rank)))
    }

    /// Starts all schedules, and sends the zeros that dropped collectives owe: no later step proves that they are due.
    fn open_schedules(&mut self, events: &[&'a Event<'a>], groups: &'a [std::rc::Rc<Membership>]) -> Result<()> {
        let mut completions = FxHashMap::default();
        self.schedules
            .reserve(events.iter().filter(|event| matches!(event.action, Action::CollectiveStart { .. })).count());
        for &event in events.iter().rev() {
            match event.action {
                Action::CollectiveEnd(completed) => drop(completions.insert(completed.key, completed)),
                Action::CollectiveStart { joined, group } => {
                    let completed = completions.remove(&joined.key);
                    if completed.is_none() {
                        joined.expected.iter().try_for_each(|edge| self.reply(edge))?;
                    }
                    for flow in joined.flows {
                        let future =
                            (self.begin)(self.link(flow.key, &groups[group]), flow, completed, &*self.record.tape);
                        let future = BumpBox::pin_in(future, self.arena);
                        self.schedules.insert(flow.key, Running { future, event, awaited: 0 });
                        self.advance(flow.key)?;
                    }
                }
                Action::Sent { .. } | Action::Received(_) => {}
            }
        }
        Ok(())
    }

    fn reverse(&mut self, event: &'a Event<'a>) -> Result<()> {
        let own = |key, round| Address { key, round, peer: self.post.channel.rank };
        match event.action {
            Action::Received(edge) => self.reply(&edge),
            Action::Sent { edge, .. } => self.collect_along(&edge, event),
            Action::CollectiveEnd(completed) => {
                completed.received.iter().try_for_each(|edge| self.reply(edge))?;
                let Some((key, slots)) = completed.result else { return Ok(()) };
                self.post.send(own(key, Link::SEED), self.adjoints_of(slots))?;
                self.advance_woken()
            }
            Action::CollectiveStart { joined, .. } => {
                if let Some(flow) = joined.flows.iter().find(|flow| !flow.operand_slots.is_empty()) {
                    self.collect(
                        own(flow.key, Link::OWED),
                        flow.operand_slots,
                        Purpose::Adjoint(event, Some(flow.key)),
                    )?;
                }
                joined.sent.iter().try_for_each(|edge| self.collect_along(edge, event))
            }
        }
    }

    fn adjoints_of(&self, slots: &[Run]) -> Bytes {
        let mut bytes = Bytes::new(8 * self.width * slots.iter().map(|run| run.len()).sum::<usize>());
        self.record.tape.with_adjoints(&mut |adjoints| read_slots(adjoints, slots, self.width, bytes.words_mut()));
        bytes
    }

    /// Sends back the adjoints of what arrived along `edge`. An empty message stands for zeros.
    fn reply(&self, edge: &Edge<'_>) -> Result<()> {
        let adjoints = if has_active(edge.slots) { self.adjoints_of(edge.slots) } else { Bytes::new(0) };
        spans::arrow(|| self.arrow(edge, [self.post.channel.rank, edge.peer]), true);
        self.post.send(Address { key: edge.key, round: edge.lane, peer: edge.peer }, adjoints)
    }

    /// Names the adjoints that go along `edge` from one world rank to another, for a trace.
    fn arrow(&self, edge: &Edge<'_>, [from, to]: [u32; 2]) -> u64 {
        mix([edge.key, edge.lane.into(), from.into(), to.into(), self.post.sweep.number.into()])
    }

    /// Waits for the adjoints of what left along `edge`.
    fn collect_along(&mut self, edge: &Edge<'_>, event: &'a Event<'a>) -> Result<()> {
        self.collect(
            Address { key: edge.key, round: edge.lane, peer: edge.peer },
            edge.slots,
            Purpose::Adjoint(event, None),
        )?;
        spans::arrow(|| self.arrow(edge, [edge.peer, self.post.channel.rank]), false);
        Ok(())
    }

    /// Waits for adjoints, and adds them to those of `slots`.
    fn collect(&mut self, from: Address, slots: &[Run], purpose: Purpose<'a>) -> Result<()> {
        let arrived = self.wait(purpose, |sweep| Ok(sweep.post.take(from)))?;
        if !arrived.is_empty() {
            self.record.tape.with_adjoints(&mut |adjoints| add_to_slots(adjoints, slots, self.width, arrived.words()));
        }
        Ok(())
    }

    fn advance(&mut self, key: u64) -> Result<()> {
        let Some(running) = self.schedules.get_mut(&key) else { return Ok(()) };
        let result = poll(running.future.as_mut());
        running.awaited = self.post.awaited.get();
        result.map_or(Ok(()), |result| {
            self.schedules.remove(&key);
            result
        })
    }

    fn advance_woken(&mut self) -> Result<()> {
        let next = |post: Post<'_>| post.inbox.borrow_mut().woken.pop();
        while let Some(key) = next(self.post) {
            self.advance(key)?;
        }
        Ok(())
    }

    /// Runs one of the sweep's own schedules to its end.
    fn finish<T>(&mut self, future: impl Future<Output = Result<T>>, purpose: &'static str) -> Result<T> {
        let mut future = pin!(future);
        self.wait(Purpose::Other(purpose), |_| poll(future.as_mut()).transpose())
    }

    /// Relays until `attempt` succeeds, the sweep is aborted or the time is up.
    fn wait<T>(&mut self, purpose: Purpose<'a>, mut attempt: impl FnMut(&Self) -> Result<Option<T>>) -> Result<T> {
        let settings = self.record.settings();
        let mut timer = WaitTimer::new(settings.sweep_warning.unwrap_or(Settings::DEFAULT_SWEEP_WARNING));
        let mut next_question = ASK_AFTER;
        loop {
            self.advance_woken()?;
            if let Some(result) = attempt(self)? {
                if let (Purpose::Adjoint(event, _), Some(waited)) = (purpose, timer.waited()) {
                    self.record.regions.borrow_mut()[event.region as usize] += waited.as_secs_f64();
                }
                return Ok(result);
            }
            while !self.post.channel.poll()? {
                if let Some(error) = self.post.inbox.borrow_mut().abort.take() {
                    return Err(error);
                }
                let waited = timer.pause();
                if !self.is_open {
                    self.check_peers(waited.unwrap_or_default(), &mut next_question)?;
                }
                if let Some(waited) = waited {
                    self.check_time(purpose, waited, &mut timer)?;
                }
            }
        }
    }

    /// Fails if another rank is known not to come to this sweep.
    fn check_peers(&self, waited: Duration, next_question: &mut Duration) -> Result<()> {
        let Post { channel, sweep, .. } = self.post;
        let (closed_rank, conflicting_sweep, opened) = channel.with_state(sweep.recording.scope, |scope| {
            let conflicting_sweep =
                if waited > ASK_AFTER { scope.conflicting_sweep(sweep, channel.rank) } else { None };
            (scope.closed_rank(sweep), conflicting_sweep, scope.sweeps_opened)
        });
        if let Some(rank) = closed_rank {
            // It may be about to wait for us in another recording.
            channel.notify(sweep, rank, &Notice::Waiting { opened })?;
            let number = sweep.recording.number;
            return Err(error!(
                SweepSkipped,
                "rank {rank} closed its recording {number} without this sweep, which the others make in recording {number}"
            ));
        }
        if let Some((error, their_sweep, rank)) = conflicting_sweep {
            channel.notify(their_sweep, rank, &Notice::Abort { kind: error.kind(), reason: error.reason().into() })?;
            return Err(error);
        }
        if waited > *next_question {
            *next_question = waited + ASK_AFTER.max(waited / 4);
            channel.notify(sweep, self.post.awaited.get(), &Notice::Waiting { opened })?;
        }
        Ok(())
    }

    fn check_time(&self, purpose: Purpose<'a>, waited: Duration, timer: &mut WaitTimer) -> Result<()> {
        let own_limit = if let Purpose::Adjoint(event, _) = purpose { event.time_limit } else { None };
        if let Some(limit) =
            own_limit.or(self.record.settings().sweep_time_limit).filter(|&limit| waited > duration(limit))
        {
            return Err(error!(TimedOut, "the sweep's time limit of {limit} s is up: {}", self.describe(purpose)));
        }
        if timer.should_warn(waited) {
            eprintln!("ampi: for {:.1} s now, {}", waited.as_secs_f32(), self.describe(purpose));
        }
        Ok(())
    }

    fn describe(&self, purpose: Purpose<'a>) -> String {
        let adjoint = |awaited, event: &Event<'_>| (awaited, format!("for the adjoint of {}", event.site));
        let running = match purpose {
            Purpose::Adjoint(_, flow) => flow.and_then(|key| self.schedules.get(&key)),
            Purpose::Relaying => self.schedules.values().next(),
            Purpose::Other(_) => None,
        };
        let (awaited, what) = match (running, purpose) {
            (Some(running), _) => adjoint(running.awaited, running.event),
            (None, Purpose::Adjoint(event, _)) => adjoint(self.post.awaited.get(), event),
            (None, Purpose::Other(what)) => (self.post.awaited.get(), what.into()),
            (None, Purpose::Relaying) => unreachable!("it lasts only while a schedule runs"),
        };
        format!("rank {} waits on rank {awaited} {what}", self.post.channel.rank)
    }

    /// Passes an error on to the neighbours in the tree, which do the same.
    fn abort(&self, error: Error) -> Error {
        let notice = Notice::Abort { kind: error.kind(), reason: error.reason().into() };
        for neighbour in self.record.membership.tree_neighbours() {
            // If the channel itself has failed, the first error is still the one to report.
            let _ = self.post.channel.notify(self.post.sweep, neighbour, &notice);
        }
        error
    }
}
