//! The one loop in which a sweep waits. It receives messages, advances schedules, and notices a wait that is in vain.

use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use ampi_tape::hook::{Exchange, Step};
use bumpalo::Bump;
use bumpalo::boxed::Box as BumpBox;
use rustc_hash::FxHashMap;

use super::imports::{Announcement, ImportExchange};
use crate::adjoint::channel::{Address, Channel, Inbox, Notice, SweepId};
use crate::adjoint::journal::Event;
use crate::adjoint::record::Record;
use crate::error::{Error, Result, Site, ensure, error};
use crate::support::backoff::WaitTimer;
use crate::support::pool::{Bytes, has_room};
use crate::support::settings::{Settings, duration};
use crate::support::spans::{self, Activity};

/// After this long, a rank that waits for the sweep to open tells the rank that it waits for.
const NOTIFY_AFTER: Duration = Duration::from_secs(1);

/// What the sweep waits for.
#[derive(Clone, Copy)]
enum Purpose<'a> {
    /// For all ranks to come to the agreement.
    Opening,
    /// For the adjoints of what this event sent; if a schedule brings them, that schedule's key.
    Adjoint(&'a Event<'a>, Option<u64>),
    /// For the schedules in which this rank still has messages to forward.
    Forwarding,
    /// For the adjoints of variables that other ranks or threads have imported.
    Importer,
    /// For a step that all ranks take together, in words that follow "waits on rank 2".
    Step(&'static str),
}

/// A schedule that has not finished.
struct OpenSchedule<'a, F> {
    future: Pin<BumpBox<'a, F>>,
    /// The start of its collective.
    event: &'a Event<'a>,
    /// The world rank whose message it needs next.
    awaited: u32,
}

/// A sweep's open schedules, and the waits that advance them.
pub(super) struct ProgressEngine<'a, F> {
    record: &'a Record,
    channel: &'a Channel,
    inbox: &'a Inbox,
    /// Holds the schedules' futures, all of the type `F`, so that starting one allocates nothing.
    arena: &'a Bump,
    /// By their keys.
    schedules: FxHashMap<u64, OpenSchedule<'a, F>>,
    /// It is there once the sweep has opened, if any rank has imports.
    pub imports: Option<ImportExchange<'a>>,
    /// The rank that the last wait about imports was for, or none for this rank's own threads.
    awaited_for_imports: Option<u32>,
}

fn poll<T>(future: Pin<&mut impl Future<Output = T>>) -> Option<T> {
    match future.poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => Some(result),
        Poll::Pending => None,
    }
}

impl<'a, F: Future<Output = Result<()>>> ProgressEngine<'a, F> {
    pub fn new(record: &'a Record, channel: &'a Channel, inbox: &'a Inbox, arena: &'a Bump) -> Self {
        Self {
            record,
            channel,
            inbox,
            arena,
            schedules: FxHashMap::default(),
            imports: None,
            awaited_for_imports: None,
        }
    }

    /// Makes room for so many schedules.
    pub fn reserve(&mut self, schedules: usize) -> Result<()> {
        let bytes = schedules * size_of::<F>();
        ensure!(
            self.schedules.try_reserve(schedules).is_ok() && (bytes <= self.arena.chunk_capacity() || has_room(bytes)),
            Tape,
            "rank {}: the system refused the memory to sweep {schedules} collectives",
            self.channel.rank
        );
        Ok(())
    }

    /// Starts the schedule of the collective that `event` began. From now on every wait advances it.
    pub fn start(&mut self, key: u64, event: &'a Event<'a>, future: F) -> Result<()> {
        self.schedules.insert(key, OpenSchedule { future: BumpBox::pin_in(future, self.arena), event, awaited: 0 });
        self.advance(key)
    }

    /// Runs a schedule until it needs a message that has not arrived.
    fn advance(&mut self, key: u64) -> Result<()> {
        let Some(schedule) = self.schedules.get_mut(&key) else { return Ok(()) };
        let result = poll(schedule.future.as_mut());
        schedule.awaited = self.inbox.awaited();
        result.map_or(Ok(()), |result| {
            self.schedules.remove(&key);
            result
        })
    }

    /// Advances the schedules that have new messages.
    pub fn advance_woken(&mut self) -> Result<()> {
        while let Some(key) = self.inbox.next_woken() {
            self.advance(key)?;
        }
        Ok(())
    }

    /// Runs the agreement. Only this wait can be for a rank that never comes to the sweep.
    pub fn wait_to_open<T>(&mut self, agreement: impl Future<Output = Result<T>>) -> Result<T> {
        self.channel.send_closings()?;
        self.block_on(agreement, Purpose::Opening)
    }

    /// Runs a later step that all ranks take together. `purpose` is for a warning, as in "to finish the sweep".
    pub fn wait_for_step<T>(&mut self, step: impl Future<Output = Result<T>>, purpose: &'static str) -> Result<T> {
        self.block_on(step, Purpose::Step(purpose))
    }

    /// Answers other ranks' requests until this rank's are answered, and then until the `agreement` on that has ended.
    pub fn wait_for_announcements<T, A: Future<Output = Result<T>>>(
        &mut self,
        announcement: &mut Announcement<'_>,
        agreement: impl FnOnce(Option<Error>) -> A,
    ) -> Result<T> {
        self.wait(Purpose::Step("to agree on the imports"), |engine| {
            announcement.serve()?;
            Ok(announcement.awaited().inspect(|&owner| engine.inbox.set_awaited(owner)).is_none().then_some(()))
        })?;
        let mut agreement = pin!(agreement(announcement.take_fault()));
        self.wait(Purpose::Step("to agree on the imports"), |_| {
            announcement.serve()?;
            poll(agreement.as_mut()).transpose()
        })
    }

    /// Repeats `action` on the exchange of imports, if there is one, until it is done.
    pub fn complete(&mut self, action: impl Fn(&mut Exchange) -> ampi_tape::Result<Step>) -> Result<()> {
        let attempt = |engine: &mut Self| {
            let step = engine.imports.as_mut().map_or(Ok(Step::Done), |imports| imports.step(&action))?;
            if let Step::Waiting(importer) = step {
                engine.awaited_for_imports = importer;
                return Ok(None);
            }
            Ok(Some(step))
        };
        loop {
            let step = match attempt(self)? {
                Some(step) => step,
                None => {
                    spans::during(Activity::Adjoint, Site::here("import"), || self.wait(Purpose::Importer, attempt))?
                }
            };
            if step == Step::Done {
                return Ok(());
            }
            // MPI moves a long message only while both ends call it.
            while self.channel.poll()? {}
            self.advance_woken()?;
        }
    }

    /// Waits for the adjoints of what `event` sent. `schedule` is the key of the one that brings them, if one does.
    pub fn wait_for_adjoints(&mut self, from: Address, event: &'a Event<'a>, schedule: Option<u64>) -> Result<Bytes> {
        self.wait(Purpose::Adjoint(event, schedule), |engine| Ok(engine.inbox.take(from)))
    }

    /// Waits until all schedules have finished. Other ranks may need them although this one has all its adjoints.
    pub fn wait_for_schedules(&mut self) -> Result<()> {
        self.wait(Purpose::Forwarding, |engine| Ok(engine.schedules.is_empty().then_some(())))
    }

    fn block_on<T>(&mut self, future: impl Future<Output = Result<T>>, purpose: Purpose<'a>) -> Result<T> {
        let mut future = pin!(future);
        self.wait(purpose, |_| poll(future.as_mut()).transpose())
    }

    /// Receives and advances until `attempt` succeeds, the sweep is aborted or the time is up.
    fn wait<T>(&mut self, purpose: Purpose<'a>, mut attempt: impl FnMut(&mut Self) -> Result<Option<T>>) -> Result<T> {
        let settings = self.record.settings();
        let mut timer = WaitTimer::new(settings.sweep_warning.unwrap_or(Settings::DEFAULT_SWEEP_WARNING));
        let mut next_notice = NOTIFY_AFTER;
        loop {
            // Whoever this rank waits for may in turn need the adjoints of this rank's imports.
            if let Some(imports) = self.imports.as_mut().filter(|_| !matches!(purpose, Purpose::Importer)) {
                imports.step(Exchange::flush)?;
            }
            self.advance_woken()?;
            if let Some(result) = attempt(self)? {
                if let Some(waited) = timer.waited() {
                    self.note_wait(purpose, waited);
                }
                return Ok(result);
            }
            while !self.channel.poll()? {
                if let Some(error) = self.inbox.take_abort() {
                    return Err(error);
                }
                let waited = timer.pause();
                if let Purpose::Opening = purpose {
                    self.check_peers(waited.unwrap_or_default(), &mut next_notice)?;
                }
                if let Some(waited) = waited {
                    self.check_time(purpose, waited, &mut timer)?;
                }
                // This rank's other threads bring news without a message.
                if self.imports.is_some() {
                    break;
                }
            }
        }
    }

    /// Counts a wait for adjoints in the profile. No region is known of one for an importer.
    fn note_wait(&self, purpose: Purpose<'a>, waited: Duration) {
        let regions = &mut *self.record.regions.borrow_mut();
        match purpose {
            Purpose::Adjoint(event, _) => regions[event.region as usize] += waited.as_secs_f64(),
            Purpose::Importer => *regions.entry(None).or_default() += waited.as_secs_f64(),
            Purpose::Opening | Purpose::Forwarding | Purpose::Step(_) => {}
        }
    }

    /// Fails if another rank is known not to come to this sweep, and from time to time says that this one waits.
    fn check_peers(&self, waited: Duration, next_notice: &mut Duration) -> Result<()> {
        let (channel, sweep) = (self.channel, self.inbox.sweep);
        let (closed_rank, conflicting, opened) = channel.with_state(sweep.recording.comm_id, |state| {
            (state.closed_rank(sweep), state.conflicting_sweep(sweep), state.sweeps_opened)
        });
        if let Some(rank) = closed_rank {
            // That rank may go on to sweep its next recording. The notice keeps it from waiting there for this one.
            channel.notify(sweep, rank, &Notice::Waiting { opened })?;
            let number = sweep.recording.number;
            return Err(error!(
                SweepSkipped,
                "rank {rank} closed its recording {number} without this sweep, which the others make in recording {number}"
            ));
        }
        if let Some(other) = conflicting.filter(|_| waited > NOTIFY_AFTER) {
            let place = |id: SweepId| format!("recording {} (its sweep {})", id.recording.number, id.number + 1);
            let (own_rank, ours, rank, theirs) = (channel.rank, place(sweep), other.rank, place(other.sweep));
            let error = error!(
                Mismatch,
                "the ranks sweep different recordings: rank {own_rank} is in {ours}, rank {rank} in {theirs}"
            );
            channel.notify(other.sweep, rank, &Notice::abort(&error))?;
            return Err(error);
        }
        if waited > *next_notice {
            *next_notice = waited + NOTIFY_AFTER.max(waited / 4);
            channel.notify(sweep, self.inbox.awaited(), &Notice::Waiting { opened })?;
        }
        Ok(())
    }

    /// Warns of a long wait, and ends it at the time limit.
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
        let schedule = match purpose {
            Purpose::Adjoint(_, key) => key.and_then(|key| self.schedules.get(&key)),
            Purpose::Forwarding => self.schedules.values().next(),
            Purpose::Opening | Purpose::Importer | Purpose::Step(_) => None,
        };
        let (awaited, what) = match (schedule, purpose) {
            (Some(schedule), _) => adjoint(schedule.awaited, schedule.event),
            (None, Purpose::Adjoint(event, _)) => adjoint(self.inbox.awaited(), event),
            (None, Purpose::Opening) => (self.inbox.awaited(), "to open the sweep".into()),
            (None, Purpose::Importer) => match self.awaited_for_imports {
                Some(importer) => (importer, "for the adjoint of a value that it imported from here".into()),
                None => return format!("rank {} waits for the sweep of its other threads' tapes", self.channel.rank),
            },
            (None, Purpose::Step(what)) => (self.inbox.awaited(), what.into()),
            (None, Purpose::Forwarding) => unreachable!("it lasts only while a schedule is open"),
        };
        format!("rank {} waits on rank {awaited} {what}", self.channel.rank)
    }
}
