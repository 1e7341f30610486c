//! The state of one recording.

use std::any::{TypeId, type_name};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::adjoints::Adjoints;
use super::entry::Entry;
use super::ids::{Ids, Run};
use super::memory::Meter;
use super::opaque::{Handle, Stored};
use super::partial::{Partial, words};
use super::regions::{Extent, Label, Marks};
use super::stream::{Boundary, Stream};
use super::sweep::{SweepFn, sweep};
use super::swept::Swept;
use super::ties::Ties;
use super::{Error, ErrorKind, Id, Position, Result, SLOT_LIMIT, Slot};

const WORD: usize = size_of::<u64>();
/// Keeps the size of the adjoints far from overflowing.
const MAX_DIRECTIONS: usize = 1 << 20;

/// Names a recording. No two in a process have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TapeId(Id);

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

/// The small state of a recording, which starts afresh when its memory is reused.
#[derive(Default)]
pub struct Status {
    pub pauses: usize,
    pub is_full: bool,
    /// Whether an opaque entry is being reversed, and has the adjoints.
    pub adjoints_are_borrowed: bool,
    pub poison: Option<Error>,
    pub stale_uses: usize,
    pub ties: Ties,
    /// Variables minus entries.
    pub extra_outputs: u32,
    /// Bytes held outside the stream and the adjoints.
    pub charged: usize,
    /// Bytes that sweeps hold for a while: the adjoints of fields.
    pub passing: Option<Arc<Meter>>,
    /// For a chunk of a parallel map: the caller's variables. They enclose it in place of this thread's recordings.
    pub caller: Option<Arc<[Run]>>,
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
    /// The variables of enclosing recordings that this one has used, by ascending slot.
    pub captures: Vec<(Id, Slot)>,
    pub captured: FxHashMap<Id, Slot>,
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
            captures: Vec::new(),
            captured: FxHashMap::default(),
        }
    }

    pub fn open(&mut self, value_type: &'static ValueType, settings: Settings) {
        self.ids.start_run(Boundary::START.slot);
        self.name = TapeId(self.ids.current.start);
        (self.value_type, self.settings, self.status, self.directions) = (value_type, settings, Status::default(), 1);
    }

    /// Empties the recording. The caller drops the opaque entries, which may run users' code.
    pub fn close(&mut self) -> Vec<Stored> {
        self.ids.close();
        // Clearing takes time in proportion to the capacity, which an earlier recording may have left huge.
        if self.captured.capacity() <= 32 * self.captures.len() {
            self.captured.clear();
            self.captures.clear();
        }
        self.truncate(Boundary::START)
    }

    pub fn rewind(&mut self, position: Position) -> Result<Vec<Stored>> {
        self.check_idle()?;
        self.check_position(position)?;
        if position.mark != self.ids.mark() {
            self.ids.rewind(position.mark);
        }
        self.status.extra_outputs = position.extra_outputs;
        Ok(self.truncate(position.place))
    }

    fn truncate(&mut self, place: Boundary) -> Vec<Stored> {
        self.stream.truncate(place);
        self.adjoints.truncate(place.slot as usize * self.stride());
        self.swept.remove(place.slot..Slot::MAX);
        self.marks.truncate(place.slot as usize - 1);
        while self.inputs.pop_if(|run| run.first_slot >= place.slot).is_some() {}
        while let Some((id, _)) = self.captures.pop_if(|(_, slot)| *slot >= place.slot) {
            self.captured.remove(&id);
        }
        let dropped = self.opaques.split_off(self.opaques.partition_point(|entry| entry.first_slot < place.slot));
        self.status.charged = self.status.charged.saturating_sub(dropped.iter().map(|entry| entry.bytes).sum());
        dropped
    }

    #[inline]
    pub fn position(&self) -> Position {
        Position {
            mark: self.ids.mark(),
            place: self.stream.end(self.ids.next_slot()),
            extra_outputs: self.status.extra_outputs,
        }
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
        if self.settings.strict && uses > 0 {
            let message =
                "strict mode: a value from a finished recording, or from behind a rewind, was used as a constant";
            return Err(Error::new(ErrorKind::StaleValue, message));
        }
        Ok(())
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
        let (variables, held) = (self.variables(), self.stream.words() * WORD + self.status.charged);
        Extent { variables, entries: variables - self.status.extra_outputs as usize, held }
    }

    /// Notes the region of the entries to come. Items are many, and only the watch needs them.
    pub fn mark(&mut self, label: Label) {
        let item = label.item.filter(|_| self.settings.checks_finite);
        self.marks.change(Label { item, ..label }, self.extent());
    }

    /// The bytes that a sweep of the recording needs.
    #[inline]
    pub fn bytes(&self) -> usize {
        (self.stream.words() + self.variables() * self.stride()) * WORD + self.outside_bytes()
    }

    /// The bytes outside the stream and the adjoints.
    #[inline]
    pub fn outside_bytes(&self) -> usize {
        self.status.charged + self.marks.bytes() + self.status.passing.as_ref().map_or(0, |meter| meter.peak())
    }

    /// The settings of a recording nested in this one, which may use the memory that is left.
    pub fn nested_settings(&self) -> Settings {
        Settings { memory_limit: self.bytes_left(), ..self.settings }
    }

    #[inline]
    fn bytes_left(&self) -> Option<usize> {
        self.settings.memory_limit.map(|limit| limit.saturating_sub(self.bytes()))
    }

    /// How many words can be written without a look at the limits, given that no entry has more variables than words.
    #[inline]
    pub fn unchecked_words(&self) -> usize {
        let slots = (SLOT_LIMIT - u64::from(self.ids.next_slot())) as usize;
        self.bytes_left().map_or(slots, |bytes| slots.min(bytes / (WORD * (1 + self.stride()))))
    }

    /// Makes room for an entry, or else stops and poisons the recording.
    #[inline]
    pub fn reserve(&mut self, words: usize, variables: usize) -> bool {
        if !self.status.is_full
            && let Err(error) = self.check_limits(words, variables).and_then(|()| self.stream.reserve(words))
        {
            self.status.is_full = true;
            self.poison(error);
        }
        !self.status.is_full
    }

    #[inline]
    fn check_limits(&self, words: usize, variables: usize) -> Result<()> {
        let full = |cause| Err(Error::new(ErrorKind::Full, format!("the tape is full: {cause}")));
        if variables as u64 > SLOT_LIMIT - u64::from(self.ids.next_slot()) || words as u64 > SLOT_LIMIT {
            return full(format!("a recording holds at most {} variables", SLOT_LIMIT - 1));
        }
        match self.settings.memory_limit {
            Some(limit) if self.bytes() + (words + variables * self.stride()) * WORD > limit => {
                full(format!("it would pass its memory limit of {limit} bytes"))
            }
            _ => Ok(()),
        }
    }

    /// Counts memory that is held elsewhere, or, if negative, no longer held.
    pub fn charge(&mut self, bytes: isize) {
        self.status.charged = self.status.charged.saturating_add_signed(bytes);
        self.reserve(0, 0);
    }

    /// Appends reserved `words`, an entry that makes `count` variables.
    #[inline]
    fn append(&mut self, words: &[u64], count: usize) -> Run {
        words.iter().for_each(|&word| self.stream.push(word));
        let (start, first_slot) = (self.ids.current.end, self.ids.next_slot());
        self.ids.current.end += count as Id;
        self.status.extra_outputs += count.saturating_sub(1) as u32;
        Run { start, end: self.ids.current.end, first_slot }
    }

    /// Makes `count` variables that depend on nothing.
    #[inline]
    pub fn fresh(&mut self, count: usize) -> Option<Run> {
        if count == 0 {
            return Some(self.append(&[], 0));
        }
        self.reserve(1, count).then(|| self.append(&[Entry::Fresh { outputs: count as u32 }.encode().to_word()], count))
    }

    /// Makes `count` variables whose adjoints a gradient keeps.
    pub fn input(&mut self, count: usize) -> Option<Run> {
        let run = self.fresh(count)?;
        if count > 0 {
            self.inputs.push(run);
        }
        Some(run)
    }

    /// Gives a variable of an enclosing recording a slot in this one.
    #[inline]
    pub fn capture(&mut self, id: Id) -> Slot {
        let Some(run) = self.fresh(1) else { return 0 };
        self.captures.push((id, run.first_slot));
        self.captured.insert(id, run.first_slot);
        run.first_slot
    }

    /// Appends an opaque entry that holds `bytes`. It gets a slot even without outputs, as every entry has one.
    pub fn opaque(&mut self, handle: &Handle, outputs: usize, bytes: usize) -> Option<Run> {
        self.status.charged += bytes;
        let outputs = outputs.max(1);
        if !self.reserve(2, outputs) {
            return None;
        }
        let header = Entry::Opaque { outputs: outputs as u32 }.encode().to_word();
        let run = self.append(&[self.opaques.len() as u64, header], outputs);
        self.opaques.push(Stored { handle: handle.clone(), first_slot: run.first_slot, bytes });
        Some(run)
    }

    pub fn clear_adjoints(&mut self) {
        match self.check_idle() {
            Ok(()) => {
                self.adjoints.truncate(0);
                self.swept.clear();
            }
            Err(error) => self.poison(error),
        }
    }

    pub fn clear_adjoints_between(&mut self, start: Position, end: Position) -> Result<()> {
        self.check_idle()?;
        self.check_range(start, end)?;
        let [first, last] =
            [start, end].map(|at| (at.place.slot as usize * self.stride()).min(self.adjoints.used().len()));
        self.adjoints.used_mut()[first..last].fill(0.0);
        self.swept.remove(start.place.slot..end.place.slot);
        Ok(())
    }

    pub fn set_directions(&mut self, directions: usize) {
        self.clear_adjoints();
        if !(1..=MAX_DIRECTIONS).contains(&directions) {
            let message = format!("a sweep has 1 to {MAX_DIRECTIONS} directions, not {directions}");
            self.poison(Error::new(ErrorKind::InvalidArgument, message));
        } else if !self.status.adjoints_are_borrowed {
            self.directions = directions;
            self.reserve(0, 0);
        }
    }

    /// The adjoints of all slots.
    #[inline]
    pub fn all_adjoints(&mut self) -> Result<&mut [f64]> {
        self.adjoints.first(self.ids.next_slot() as usize * self.stride())
    }
}
