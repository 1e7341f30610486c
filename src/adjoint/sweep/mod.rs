//! The reverse sweep: the journal's events from last to first, and between each two the piece of tape that they enclose.

mod agreement;
mod diagnosis;
mod imports;
mod progress;
mod proposal;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use ampi_tape::hook::{self, Exchange, Lists};
use bumpalo::Bump;
use rustc_hash::FxHashMap;

use self::agreement::{Agreed, agree};
use self::imports::{Announcement, Ends, ImportExchange};
use self::progress::ProgressEngine;
pub(crate) use self::proposal::Objectives;
use self::proposal::{Proposal, check_range};
use super::any_tape::AnyTape;
use super::channel::{Address, Channel, Inbox, Notice, SweepId};
use super::journal::{Action, CollectiveAdjoint, CollectiveEnd, Edge, Event, Journal};
use super::record::{Position, Record};
use super::recorder::Recorder;
use super::schedule::{self, ScheduleComm};
use crate::error::{Error, Result, Verdict, ensure};
use crate::ffi;
use crate::support::pool::{Bytes, Pooled};
use crate::support::spans::{self, Activity};
use crate::transport::Membership;
use crate::wire::{Run, add_to_slots, has_active, mix, read_slots};

/// The keys of the messages that open a sweep, confirm its lists of imports, and close it.
const OPENING: u64 = u64::MAX;
const CONFIRMING: u64 = u64::MAX - 1;
const CLOSING: u64 = u64::MAX - 2;

/// Sweeps from `end` back to `start`, together with the recording's other ranks. All succeed, or all get an error.
///
/// `fault` is what went wrong on this rank while seeding. It still takes part, to tell the others.
pub(crate) fn sweep(
    recorder: &Recorder,
    record: &Record,
    [start, end]: [Position; 2],
    objectives: Objectives<'_>,
    fault: Option<Error>,
) -> Result<()> {
    open_and_sweep(recorder, record, [start, end], Some(objectives), fault)
}

/// Tells the owners what has been imported, as a sweep does at its start, and sweeps nothing.
///
/// Only then does a nested recording know all its inputs: another rank may have used a variable of an enclosing recording.
pub(crate) fn settle_imports(recorder: &Recorder, record: &Record) -> Result<()> {
    open_and_sweep(recorder, record, [record.start, record.position()], None, None)
}

/// Agrees with the other ranks, calls [`Sweep::run`] for the walk itself, and shares any failure.
///
/// Without `objectives`, it ends once the imports are announced.
fn open_and_sweep(
    recorder: &Recorder,
    record: &Record,
    [start, end]: [Position; 2],
    objectives: Option<Objectives<'_>>,
    fault: Option<Error>,
) -> Result<()> {
    let (only_opens, objectives) = (objectives.is_none(), objectives.unwrap_or(Objectives::NONE));
    ensure!(record.journal.try_borrow_mut().is_ok(), InvalidState, "the recording is being swept already");
    let (journal, channel) = (&*record.journal.borrow(), &recorder.channel);
    let id = SweepId { recording: record.id, number: record.sweeps_begun.replace(record.sweeps_begun.get() + 1) };
    let fault = fault.or_else(|| check_range(record, start, end).err());
    let events: Vec<&Event<'_>> =
        if fault.is_none() && !only_opens { journal.between(start.mark, end.mark).collect() } else { Vec::new() };

    let (inbox, mut arena) = (&*channel.inbox(id), Pooled::<Bump>::default());
    arena.reset();
    let (progress, width) = (ProgressEngine::new(record, channel, inbox, &arena), record.tape.width());
    let mut sweep = Sweep { record, journal, channel, inbox, width, progress, run_schedule: schedule::run };
    let has_imports = fault.is_none() && Lists::are_needed(record.tape.id(), start.tape, end.tape);
    let lists = record.import_lists.take().filter(|lists| fault.is_none() && lists.serve(start.tape, end.tape));
    let proposal =
        Proposal { record, journal, events: &events, objectives, has_imports, has_lists: lists.is_some(), fault };
    hook::set_swept_with_ranks(record.tape.id(), true);
    ffi::begin_period();
    let verdict = sweep.progress.wait_to_open(agree(sweep.comm(OPENING, &record.membership), proposal));
    channel.with_state(record.id.comm_id, |state| state.note_opening(id, verdict.is_ok()));
    let mut panic = None;
    let result = match verdict {
        Ok(Verdict::Accepted(agreed)) if only_opens => match agreed.has_imports {
            true => sweep.announce_imports(start, end).map(|verdict| verdict.map(drop)),
            false => Ok(Verdict::Accepted(())),
        },
        Ok(Verdict::Accepted(agreed)) => {
            let seeded = agreed.seeded_here.iter().copied().try_for_each(objectives.seed);
            // The sweep runs the user's adjoints, kernels and ops. The user may catch a panic of theirs and go on, so the
            // other ranks must hear of it first.
            let run = || seeded.and_then(|()| sweep.run(&events, [start, end], &agreed, lists));
            let swept = catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|payload| {
                Err(Error::of_panic(&**panic.insert(payload)).prefixed(format_args!("rank {} ", channel.rank)))
            });
            // This brings the other threads' tapes back.
            sweep.progress.imports = None;
            swept.inspect_err(|_| record.tape.clear_adjoints())
        }
        Ok(Verdict::Refused(error)) => Ok(Verdict::Refused(error)),
        Err(error) => Err(error),
    };
    let result = match result {
        Ok(Verdict::Accepted(())) => Ok(()),
        Ok(Verdict::Refused(error)) => Err(error),
        Err(error) => Err(sweep.abort(error)),
    };
    hook::set_swept_with_ranks(record.tape.id(), false);
    let ended = channel.end_sweep(id);
    if let Some(payload) = panic {
        resume_unwind(payload);
    }
    ended.and(result.map_err(|error| error.shared_by(&record.membership.local)))
}

/// This rank's part in one sweep.
struct Sweep<'a, F> {
    record: &'a Record,
    journal: &'a Journal,
    channel: &'a Channel,
    inbox: &'a Inbox,
    /// The words of one variable's adjoint.
    width: usize,
    progress: ProgressEngine<'a, F>,
    /// Always [`schedule::run`]. The type of its future cannot be written down, so this field names it `F`.
    run_schedule: fn(ScheduleComm<'a>, &'a CollectiveAdjoint<'a>, Option<&'a CollectiveEnd<'a>>, &'a dyn AnyTape) -> F,
}

impl<'a, F: Future<Output = Result<()>>> Sweep<'a, F> {
    fn comm(&self, key: u64, group: &'a Membership) -> ScheduleComm<'a> {
        ScheduleComm::new(self.channel, self.inbox, key, group)
    }

    /// All that follows the agreement. `lists` are those of imports that an earlier sweep has left.
    fn run(
        &mut self,
        events: &[&'a Event<'a>],
        [start, end]: [Position; 2],
        agreed: &Agreed,
        lists: Option<Lists>,
    ) -> Result<Verdict<()>> {
        let record = self.record;
        let lists = match lists.filter(|_| agreed.has_lists) {
            _ if !agreed.has_imports => None,
            Some(lists) => Some(lists),
            None => match self.announce_imports(start, end)? {
                Verdict::Accepted(lists) => Some(lists),
                Verdict::Refused(error) => return Ok(Verdict::Refused(error)),
            },
        };
        record.replicated_sums_to_shares();
        if let Some(mut lists) = lists {
            self.progress.imports = Some(ImportExchange::new(self.ends(), &mut lists)?);
            record.import_lists.set(Some(lists));
        }
        self.start_schedules(events)?;
        let mut position = end.tape;
        for &event in events.iter().rev() {
            self.sweep_tape(event.position, position)?;
            position = event.position;
            if agreed.has_imports
                && let Some(slot) = event.action.first_output()
            {
                self.progress.complete(|exchange| exchange.settle(slot))?;
            }
            let region = || record.regions.borrow().get_index(event.region as usize)?.0.clone();
            spans::during_in(Activity::Adjoint, event.site, region, || self.reverse(event))?;
        }
        self.sweep_tape(start.tape, position)?;
        self.progress.complete(Exchange::finish)?;
        self.progress.wait_for_schedules()?;
        self.close().map(Verdict::Accepted)
    }

    fn ends(&self) -> Ends<'a> {
        Ends { channel: self.channel, inbox: self.inbox }
    }

    /// Makes the lists of imports, together with the other ranks.
    fn announce_imports(&mut self, start: Position, end: Position) -> Result<Verdict<Lists>> {
        let (record, journal, comm) = (self.record, self.journal, self.comm(CONFIRMING, &self.record.membership));
        let mut announcement = Announcement::send(self.ends(), record, start, end)?;
        let confirm = |fault| {
            agree(
                comm,
                Proposal {
                    record,
                    journal,
                    events: &[],
                    objectives: Objectives::NONE,
                    has_imports: true,
                    has_lists: true,
                    fault,
                },
            )
        };
        Ok(match self.progress.wait_for_announcements(&mut announcement, confirm)? {
            Verdict::Accepted(_) => Verdict::Accepted(announcement.into_lists()?),
            Verdict::Refused(error) => Verdict::Refused(error),
        })
    }

    /// Sums the adjoints of the replicated inputs, and waits until all ranks are through.
    fn close(&mut self) -> Result<()> {
        let (record, tape) = (self.record, &*self.record.tape);
        // All ranks take their communicators in one order, so no two wait for each other.
        for (&id, inputs) in record.replicated.borrow_mut().iter_mut() {
            let sharers = inputs.sharers.clone();
            let mut comm = ScheduleComm::new(self.channel, self.inbox, mix([CLOSING, id]), &sharers);
            let sum = comm.all_reduce(inputs.shares(tape));
            inputs.set_sums(tape, &self.progress.wait_for_step(sum, "to sum the replicated inputs' adjoints")?);
        }
        let mut comm = self.comm(CLOSING, &record.membership);
        // This barrier keeps a rank from returning a gradient while another can still fail.
        self.progress.wait_for_step(comm.all_reduce(Bytes::new(0)), "to finish the sweep").map(drop)
    }

    fn sweep_tape(&mut self, start: ampi_tape::Position, end: ampi_tape::Position) -> Result<()> {
        if start == end {
            return Ok(());
        }
        let ends = self.ends();
        let Some(imports) = &mut self.progress.imports else {
            return self.record.tape.sweep_between(start, end).map_err(|cause| ends.own_error(cause));
        };
        imports.step(|exchange| exchange.begin_piece(start, end))?;
        self.progress.complete(Exchange::advance)
    }

    /// Starts the schedules of all collectives in the range, so that this rank forwards their messages in any wait.
    fn start_schedules(&mut self, events: &[&'a Event<'a>]) -> Result<()> {
        let mut ends = FxHashMap::default();
        let is_start = |event: &&&Event<'_>| matches!(event.action, Action::CollectiveStart { .. });
        self.progress.reserve(events.iter().filter(is_start).count())?;
        for &event in events.iter().rev() {
            match event.action {
                Action::CollectiveEnd(end) => drop(ends.insert(end.key, end)),
                Action::CollectiveStart { start, group } => {
                    let end = ends.remove(&start.key);
                    if end.is_none() {
                        // A dropped collective has no completion at which to send its zero adjoints, so they go now.
                        start.expected.iter().try_for_each(|edge| self.send_adjoints(edge))?;
                    }
                    for adjoint in start.adjoints {
                        let comm = self.comm(adjoint.key, self.journal.group(group));
                        let future = (self.run_schedule)(comm, adjoint, end, &*self.record.tape);
                        self.progress.start(adjoint.key, event, future)?;
                    }
                }
                Action::Sent { .. } | Action::Received(_) | Action::ExternalEnd(_) => {}
            }
        }
        Ok(())
    }

    /// Where values arrived, their adjoints leave. Where values left, the sweep waits for their adjoints.
    fn reverse(&mut self, event: &'a Event<'a>) -> Result<()> {
        let own = |key, round| Address { key, round, peer: self.channel.rank };
        match event.action {
            Action::ExternalEnd(_) => Ok(()),
            Action::Received(edge) => self.send_adjoints(&edge),
            Action::Sent { edge, .. } => self.receive_adjoints(&edge, event),
            Action::CollectiveEnd(end) => {
                end.received.iter().try_for_each(|edge| self.send_adjoints(edge))?;
                let Some((key, slots)) = end.result else { return Ok(()) };
                self.inbox.insert(own(key, Address::RESULT), self.read_adjoints(slots));
                self.progress.advance_woken()
            }
            Action::CollectiveStart { start, .. } => {
                if let Some(adjoint) = start.adjoints.iter().find(|adjoint| !adjoint.operand_slots.is_empty()) {
                    let from = own(adjoint.key, Address::OPERAND);
                    let arrived = self.progress.wait_for_adjoints(from, event, Some(adjoint.key))?;
                    self.add_adjoints(adjoint.operand_slots, &arrived);
                }
                start.sent.iter().try_for_each(|edge| self.receive_adjoints(edge, event))
            }
        }
    }

    /// Sends back the adjoints of what arrived along `edge`. An empty message stands for zeros.
    fn send_adjoints(&self, edge: &Edge<'_>) -> Result<()> {
        let adjoints = if has_active(edge.slots) { self.read_adjoints(edge.slots) } else { Bytes::new(0) };
        spans::arrow(|| self.arrow(edge, [self.channel.rank, edge.peer]), true);
        self.channel.send(self.inbox.sweep, address_of(edge), adjoints)
    }

    /// Waits for the adjoints of what left along `edge`, and adds them on the tape.
    fn receive_adjoints(&mut self, edge: &Edge<'_>, event: &'a Event<'a>) -> Result<()> {
        let arrived = self.progress.wait_for_adjoints(address_of(edge), event, None)?;
        self.add_adjoints(edge.slots, &arrived);
        spans::arrow(|| self.arrow(edge, [edge.peer, self.channel.rank]), false);
        Ok(())
    }

    fn read_adjoints(&self, slots: &[Run]) -> Bytes {
        let mut bytes = Bytes::new(8 * self.width * slots.iter().map(|run| run.len()).sum::<usize>());
        self.record.tape.with_adjoints(&mut |adjoints| read_slots(adjoints, slots, self.width, bytes.words_mut()));
        bytes
    }

    fn add_adjoints(&self, slots: &[Run], arrived: &Bytes) {
        if !arrived.is_empty() {
            self.record.tape.with_adjoints(&mut |adjoints| add_to_slots(adjoints, slots, self.width, arrived.words()));
        }
    }

    /// The id of a trace's arrow for the adjoints that go along `edge` from one world rank to another.
    fn arrow(&self, edge: &Edge<'_>, [from, to]: [u32; 2]) -> u64 {
        mix([edge.key, edge.lane.into(), from.into(), to.into(), self.inbox.sweep.number.into()])
    }

    /// Tells the neighbours in the tree that the sweep has failed. Their waits then fail, and they tell theirs.
    fn abort(&self, error: Error) -> Error {
        for neighbour in self.record.membership.tree_neighbours() {
            // If the channel itself has failed, the first error is still the one to report.
            let _ = self.channel.notify(self.inbox.sweep, neighbour, &Notice::abort(&error));
        }
        error
    }
}

fn address_of(edge: &Edge<'_>) -> Address {
    Address { key: edge.key, round: edge.lane, peer: edge.peer }
}
