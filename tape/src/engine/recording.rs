//! The state of one recording. `limits`, `variables` and `seeding` have more of its methods.

use std::any::{TypeId, type_name};
use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut, Range};
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::adjoints::Adjoints;
use super::any_field::FieldSlot;
use super::capture_table::CaptureTable;
use super::ids::Ids;
use super::import_log::ImportLog;
use super::memory::{Allowance, Meter};
use super::opaque::Stored;
use super::partial::{Partial, words};
use super::regions::{Extent, Label, Marks};
use super::run::Run;
use super::stream::{Boundary, Stream};
use super::sweep::{SweepFn, sweep};
use super::swept::Swept;
use super::ties::Ties;
use super::{Error, ErrorKind, Id, Position, Result, Slot, TapeId};

/// What a recording has to know of its value type.
pub struct ValueType {
    pub id: TypeId,
    pub name: fn() -> &'static str,
    pub words: usize,
    pub sweep: SweepFn,
}

impl ValueType {
    #[inline(always)]
    pub fn of<V: Partial>() -> &'static Self {
        const { &Self { id: TypeId::of::<V>(), name: type_name::<V>, words: words::<V>(), sweep: sweep::<V> } }
    }
}

/// What a nested recording takes over from the one around it.
#[derive(Clone, Copy, Default)]
pub struct Settings {
    pub strict: bool,
    /// Whether [expired](super::expired) values get a slot.
    pub captures_expired: bool,
    /// Whether sweeps stop at an adjoint that is not finite.
    pub checks_finite: bool,
    pub locates_ties: bool,
    pub memory_limit: Option<usize>,
}

/// The ranks that a recording spans.
pub trait Ranks {
    /// Whether this world rank is one of them.
    fn includes(&self, world_rank: u32) -> bool;
}

/// What other ranks are told when the next sweep opens. It is no entry, which a range could leave out.
#[derive(Default)]
pub struct ForOwners {
    /// By rank, for each seed: the identifier, the direction, and the words of the value.
    pub seeds: BTreeMap<u32, Vec<u64>>,
    /// Identifiers that a reduction op combined here before the recording was open, with their owners.
    pub combined_early: Vec<(u32, Id)>,
}

impl ForOwners {
    #[inline]
    pub fn has_any(&self) -> bool {
        !self.seeds.is_empty() || !self.combined_early.is_empty()
    }
}

/// The small state of a recording, which starts afresh when its memory is reused.
#[derive(Default)]
pub struct Status {
    pub pauses: usize,
    pub is_full: bool,
    /// Whether an opaque entry is being reversed, and has the adjoints.
    pub adjoints_are_borrowed: bool,
    /// Whether it is being swept together with other ranks, so that MPI may run a reduction op in the middle.
    pub is_swept_with_ranks: bool,
    /// Whether it is a preaccumulation or a chunk, whose results the recording around it takes over.
    pub is_local: bool,
    /// If it is a preaccumulation: in which loan of the stack it began.
    pub preaccumulating_since: Option<u64>,
    /// Whether it is a closed preaccumulation that has kept its first entry and this status for the next.
    pub is_parked: bool,
    pub poison: Option<Error>,
    pub stale_uses: usize,
    /// The ranges whose stale imports are in `stale_uses`, with their counts.
    stale_imports: Vec<(Range<Slot>, usize)>,
    pub ties: Ties,
    pub rewinds: usize,
    /// Variables minus entries.
    pub extra_outputs: u32,
    /// Bytes held outside the stream and the adjoints.
    pub charged: usize,
    /// Bytes that sweeps hold for a while: the adjoints of fields.
    pub passing: Option<Arc<Meter>>,
    /// This tape's part of the memory limit, while several threads record.
    pub allowance: Option<Allowance>,
    /// For a chunk of a parallel map: the caller's variables. They enclose it in place of this thread's recordings.
    pub caller: Option<Arc<[Run]>>,
    /// For a chunk or a worker: the recordings of another thread whose variables it may use.
    pub reach: Option<Arc<[TapeId]>>,
    pub ranks: Option<Rc<dyn Ranks>>,
    pub for_owners: ForOwners,
}

/// The tape that another thread writes for a recording.
pub struct WorkerTape(Recording);

// SAFETY: only two things tie a recording to its thread. A worker has no `ranks`, and `opaque` gives it no local entry.
#[allow(unsafe_code)]
unsafe impl Send for WorkerTape {}

impl WorkerTape {
    pub(super) fn new(tape: Recording) -> Self {
        assert!(tape.status.ranks.is_none() && (tape.is_worker() || tape.opaques.is_empty()));
        Self(tape)
    }

    pub(super) fn into_inner(self) -> Recording {
        self.0
    }
}

impl Deref for WorkerTape {
    type Target = Recording;

    fn deref(&self) -> &Recording {
        &self.0
    }
}

impl DerefMut for WorkerTape {
    fn deref_mut(&mut self) -> &mut Recording {
        &mut self.0
    }
}

/// The tapes of a recording's other threads. They are here except while those threads record, or a sweep runs.
#[derive(Default)]
pub struct Workers {
    pub open: Vec<WorkerTape>,
    /// Memory from earlier recordings.
    pub spare: Vec<WorkerTape>,
    /// Each time that threads have recorded, the recording makes a variable. This has its slot, and the workers' ends.
    pub ends: Vec<(Slot, Vec<Position>)>,
    /// What a sweep of their tapes needs.
    pub bytes: usize,
}

impl Workers {
    /// Where the worker with this `index` was when the recording was at `position`.
    fn position(&self, index: usize, position: Position) -> Position {
        let earlier = &self.ends[..self.ends.partition_point(|&(slot, _)| slot < position.place.slot)];
        earlier.last().and_then(|(_, ends)| ends.get(index).copied()).unwrap_or_else(|| self.open[index].start())
    }

    /// Each worker's part of the recording's range from `start` to `end`.
    pub fn ranges(&self, start: Position, end: Position) -> Vec<[Position; 2]> {
        (0..self.open.len()).map(|index| [start, end].map(|position| self.position(index, position))).collect()
    }

    pub fn count_bytes(&mut self) {
        self.bytes = self.open.iter().map(|tape| tape.bytes()).sum();
    }
}

pub struct Recording {
    pub name: TapeId,
    pub value_type: &'static ValueType,
    pub settings: Settings,
    pub status: Status,
    pub directions: usize,
    pub ids: Ids,
    pub stream: Stream,
    pub opaques: Vec<Stored>,
    pub marks: Marks,
    pub adjoints: Adjoints,
    pub swept: Swept,
    pub inputs: Vec<Run>,
    pub field_inputs: Vec<FieldSlot>,
    /// The variables of enclosing recordings that this one has used, by ascending slot.
    pub captures: Vec<(Id, Slot)>,
    pub captured: FxHashMap<Id, Slot>,
    /// A preaccumulation has its first captures here instead. The cursor keeps a pointer to it.
    pub capture_table: Option<Box<CaptureTable>>,
    /// The cursor keeps a pointer to it, which a new borrow of the recording must not invalidate.
    pub imports: Box<ImportLog>,
    pub workers: Workers,
    /// For a worker's tape: which thread wrote it last.
    pub last_thread: usize,
}

impl Recording {
    /// Memory for recordings, to be [`open`](Self::open)ed.
    pub fn new() -> Self {
        Self {
            name: TapeId(0),
            value_type: ValueType::of::<f64>(),
            settings: Settings::default(),
            status: Status::default(),
            directions: 1,
            ids: Ids::new(),
            stream: Stream::new(),
            opaques: Vec::new(),
            marks: Marks::default(),
            adjoints: Adjoints::default(),
            swept: Swept::default(),
            inputs: Vec::new(),
            field_inputs: Vec::new(),
            captures: Vec::new(),
            captured: FxHashMap::default(),
            capture_table: None,
            imports: Box::default(),
            workers: Workers::default(),
            last_thread: 0,
        }
    }

    pub fn open(&mut self, value_type: &'static ValueType, settings: Settings) {
        self.take_new_name();
        self.stream.truncate(Boundary::START);
        (self.value_type, self.settings, self.status, self.directions) = (value_type, settings, Status::default(), 1);
    }

    /// Starts the first run, whose start is the name.
    #[inline]
    pub fn take_new_name(&mut self) {
        self.ids.start_run(Boundary::START.slot);
        self.name = TapeId(self.ids.current.start);
        self.ids.publish(self.name);
    }

    /// Opens it as part of another thread's `recording`, which is the last in `reach`.
    pub fn open_as_worker(&mut self, recording: TapeId, value_type: &'static ValueType, reach: Arc<[TapeId]>) {
        self.open(value_type, Settings::default());
        self.ids.publish(recording);
        self.status.reach = Some(reach);
    }

    /// Empties the recording. The caller drops the opaque entries, which may run users' code.
    pub fn close(&mut self) -> Vec<Stored> {
        self.ids.close();
        self.status.ranks = None;
        // Clearing takes time in proportion to the capacity, which an earlier recording may have left huge.
        if self.captured.capacity() <= 32 * self.captures.len() {
            self.captured.clear();
            self.captures.clear();
        }
        let mut dropped = self.truncate(Boundary::START);
        while let Some(mut tape) = self.workers.open.pop() {
            dropped.append(&mut tape.close());
            self.workers.spare.push(tape);
        }
        self.workers.bytes = 0;
        dropped
    }

    pub fn rewind(&mut self, position: Position) -> Result<Vec<Stored>> {
        self.check_idle()?;
        self.check_position(position)?;
        if position.mark != self.ids.mark() {
            self.ids.rewind(position.mark);
            self.status.rewinds += 1;
        }
        self.status.extra_outputs = position.extra_outputs;
        let mut dropped = self.truncate(position.place);
        for index in 0..self.workers.open.len() {
            let theirs = self.workers.position(index, position);
            dropped.append(&mut self.workers.open[index].rewind(theirs)?);
        }
        self.workers.count_bytes();
        Ok(dropped)
    }

    fn truncate(&mut self, place: Boundary) -> Vec<Stored> {
        self.stream.truncate(place);
        self.adjoints.truncate(place.slot as usize * self.stride());
        self.swept.remove(place.slot..Slot::MAX);
        self.marks.truncate(place.slot as usize - 1);
        self.imports.truncate(place.slot);
        while self.status.stale_imports.pop_if(|(slots, _)| slots.start >= place.slot).is_some() {}
        while self.workers.ends.pop_if(|(slot, _)| *slot >= place.slot).is_some() {}
        while self.inputs.pop_if(|run| run.first_slot >= place.slot).is_some() {}
        while self.field_inputs.pop_if(|field| field.slot >= place.slot).is_some() {}
        if let Some(last) = self.inputs.last_mut() {
            last.end = last.end.min(last.start + Id::from(place.slot - last.first_slot));
        }
        while let Some((id, _)) = self.captures.pop_if(|(_, slot)| *slot >= place.slot) {
            self.captured.remove(&id);
        }
        let dropped = self.opaques.split_off(self.opaques.partition_point(|entry| entry.first_slot < place.slot));
        self.status.charged = self.status.charged.saturating_sub(dropped.iter().map(|entry| entry.bytes).sum());
        dropped
    }

    /// This thread's tape, and then the workers'.
    pub fn tapes(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(self.workers.open.iter().map(Deref::deref))
    }

    /// The tape with this index among the [`tapes`](Self::tapes).
    pub fn tape_mut(&mut self, index: usize) -> &mut Self {
        if index == 0 { self } else { &mut self.workers.open[index - 1] }
    }

    /// The index of the tape that made `id`, and its slot there.
    pub fn find(&self, id: Id) -> Option<(usize, Slot)> {
        self.tapes().enumerate().find_map(|(index, tape)| Some((index, tape.ids.slot(id)?)))
    }

    /// The table of a preaccumulation's inputs.
    #[inline]
    pub fn own_capture_table(&mut self) -> Option<&mut CaptureTable> {
        self.capture_table.as_deref_mut().filter(|_| self.status.preaccumulating_since.is_some())
    }

    pub fn spans(&self, world_rank: u32) -> bool {
        self.status.ranks.as_ref().is_some_and(|ranks| ranks.includes(world_rank))
    }

    pub fn reach(&self) -> &[TapeId] {
        self.status.reach.as_deref().unwrap_or_default()
    }

    #[inline]
    pub fn is_worker(&self) -> bool {
        self.status.reach.is_some() && self.status.caller.is_none()
    }

    pub fn start(&self) -> Position {
        Position::start_of(self.name)
    }

    /// The present end, from which a range may start.
    #[inline]
    pub fn position(&mut self) -> Position {
        let slot = self.ids.next_slot();
        self.imports.forget_cached(slot);
        if slot > Boundary::START.slot {
            self.ids.leading_inputs.close();
        }
        Position { mark: self.ids.mark(), place: self.stream.end(slot), extra_outputs: self.status.extra_outputs }
    }

    #[inline]
    pub fn check_position(&self, position: Position) -> Result<()> {
        if self.ids.has_mark(position.mark) {
            return Ok(());
        }
        Err(Error::new(ErrorKind::InvalidPosition, "the position is of another recording, or lies behind a rewind"))
    }

    #[inline]
    pub fn check_range(&self, start: Position, end: Position) -> Result<()> {
        self.check_position(start)?;
        self.check_position(end)?;
        if start <= end {
            Ok(())
        } else {
            Err(Error::new(ErrorKind::InvalidPosition, "the range starts after its end"))
        }
    }

    /// Fails if the recording is poisoned, or in the middle of a sweep.
    #[inline]
    pub fn check(&self) -> Result<()> {
        self.check_poison()?;
        self.check_idle()
    }

    #[inline]
    pub fn check_poison(&self) -> Result<()> {
        self.status.poison.as_ref().map_or(Ok(()), |poison| Err(poison.clone()))
    }

    #[inline]
    pub fn check_idle(&self) -> Result<()> {
        if self.status.adjoints_are_borrowed {
            return Err(Error::new(ErrorKind::Unsupported, "a tape cannot be used from inside its own sweep"));
        }
        Ok(())
    }

    /// Makes every later fallible call fail. The first cause is kept.
    pub fn poison(&mut self, cause: Error) {
        self.status.poison.get_or_insert(cause);
    }

    /// Takes over what happened in a nested recording that was part of this one.
    pub fn absorb(&mut self, stale_uses: usize, outcome: Result<()>) {
        self.status.stale_uses += stale_uses;
        if let Err(cause) = outcome {
            self.status.is_full |= cause.kind() == ErrorKind::Full;
            self.poison(cause);
        }
    }

    pub fn note_stale(&mut self, uses: usize) -> Result<()> {
        self.status.stale_uses += uses;
        self.check_stale(uses)
    }

    pub fn check_stale(&self, uses: usize) -> Result<()> {
        if self.settings.strict && uses > 0 {
            let message =
                "strict mode: a value from a finished recording, or from behind a rewind, was used as a constant";
            return Err(Error::new(ErrorKind::StaleValue, message));
        }
        Ok(())
    }

    /// Notes that owners found `count` of the imports with these `slots` stale. Another sweep does not count them again.
    pub fn count_stale_imports(&mut self, slots: Range<Slot>, count: usize) {
        if count > 0 {
            let known = &mut self.status.stale_imports;
            let overlaps = |(other, _): &mut (Range<Slot>, usize)| {
                *other == slots || (other.start < slots.end && slots.start < other.end)
            };
            let counted: usize = known.extract_if(.., overlaps).map(|(_, count)| count).sum();
            known.insert(known.partition_point(|(other, _)| other.start < slots.start), (slots, count.max(counted)));
            self.status.stale_uses += count.saturating_sub(counted);
        }
    }

    #[inline]
    pub fn is_recording(&self) -> bool {
        self.status.pauses == 0 && !self.status.is_full
    }

    /// Whether it is taking entries for `Real<V>`.
    #[inline]
    pub fn is_recording_of<V: Partial>(&self) -> bool {
        self.is_recording() && self.value_type.id == TypeId::of::<V>()
    }

    /// The `f64` words of one slot's adjoints.
    #[inline]
    pub fn stride(&self) -> usize {
        self.directions * self.value_type.words
    }

    #[inline]
    pub fn variables(&self) -> usize {
        self.ids.next_slot() as usize - 1
    }

    pub fn extent(&self) -> Extent {
        let (variables, held) = (self.variables(), self.stream.bytes() + self.status.charged);
        Extent { variables, entries: variables - self.status.extra_outputs as usize, held }
    }

    /// Notes the region of the entries to come. Items are many, and only the finite check needs them.
    pub fn mark(&mut self, label: Label) {
        let item = label.item.filter(|_| self.settings.checks_finite);
        self.marks.change(Label { item, ..label }, self.extent());
    }
}
