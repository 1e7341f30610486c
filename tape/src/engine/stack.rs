//! This thread's open recordings, and to which of them an identifier belongs.

use std::any::TypeId;
use std::cell::RefCell;
use std::mem::{replace, take};
use std::panic::Location;

use super::call_site::CallSite;
use super::ids::{self, Run};
use super::opaque::Stored;
use super::partial::Partial;
use super::recording::{Recording, Settings, TapeId, ValueType};
use super::regions::{Label, OpenRegions};
use super::{CONSTANT, Error, ErrorKind, Id, Result, Slot, cursor, expired};

thread_local! {
    static STACK: RefCell<Stack> = const { RefCell::new(Stack { recordings: Vec::new(), depth: 0, regions: OpenRegions::NONE }) };
}

pub struct Stack {
    /// The open recordings from the outermost on, and after them closed ones, whose memory is reused.
    recordings: Vec<Recording>,
    depth: usize,
    regions: OpenRegions,
}

/// Lends the stack, unless the thread is ending and has dropped it. `action` must not run users' code.
#[inline]
pub fn try_with<R>(action: impl FnOnce(&mut Stack) -> R) -> Option<R> {
    let lend = |stack: &RefCell<Stack>| {
        let stack = &mut *stack.borrow_mut();
        stack.flush_cursor();
        let result = action(stack);
        stack.load_cursor();
        result
    };
    STACK.try_with(lend).ok()
}

/// Lends the stack. `action` must not run users' code.
#[inline]
pub fn with<R>(action: impl FnOnce(&mut Stack) -> R) -> R {
    try_with(action).expect("a tape cannot be used after its thread has dropped its thread-locals")
}

/// Lends the innermost recording, if there is one. `action` must not run users' code.
#[inline]
pub fn with_innermost<R>(action: impl FnOnce(&mut Recording) -> R) -> Option<R> {
    try_with(|stack| stack.innermost().map(action)).flatten()
}

/// Lends the stack, and the level of the recording `name`, which must be open.
#[inline]
pub fn with_level<R>(name: TapeId, action: impl FnOnce(&mut Stack, usize) -> R) -> R {
    with(|stack| {
        let level = stack.level(name).expect("a recording is open as long as its tape lives");
        action(stack, level)
    })
}

/// Lends the recording `name`, which must be open.
#[inline]
pub fn with_open<R>(name: TapeId, action: impl FnOnce(&mut Recording) -> R) -> R {
    with_level(name, |stack, level| action(stack.at(level)))
}

/// A cheap look at the innermost recording, whose size may lag behind the cursor.
#[inline]
pub fn peek<R>(look: impl FnOnce(&Recording) -> R) -> Option<R> {
    STACK.try_with(|stack| stack.borrow_mut().innermost().map(|recording| look(recording))).ok().flatten()
}

/// The name of the innermost region that has one.
#[inline]
pub fn current_region() -> Option<std::sync::Arc<str>> {
    STACK.try_with(|stack| stack.borrow().current_region().region).ok().flatten()
}

/// Whether `id` is a variable of an open recording of any thread.
pub fn is_live(id: Id) -> bool {
    id != CONSTANT && (cursor::with(|cursor| cursor.current_run().slot(id).is_some()) || ids::is_live_anywhere(id))
}

/// In strict mode, reports that a cast drops the derivative of the variable `id`.
pub fn note_conversion(id: Id, value: f64) {
    with_innermost(|recording| {
        if recording.settings.strict && recording.is_recording() && ids::is_live_anywhere(id) {
            let message =
                format!("strict mode: a cast dropped the derivative of {value}; where that is meant, call `value()`");
            recording.poison(Error::new(ErrorKind::DroppedDerivative, message));
        }
    });
}

/// Counts a comparison at `location` that found the values of `ids` equal, if one is a variable and is being recorded.
pub fn note_tie(ids: [Id; 2], location: &'static Location<'static>) {
    if !ids.into_iter().any(is_live) {
        return;
    }
    try_with(|stack| {
        let level = stack.depth.checked_sub(1)?;
        let recording = Some(&mut stack.recordings[level]).filter(|recording| recording.is_recording())?;
        recording.status.ties.count += 1;
        if recording.settings.locates_ties {
            let place = (CallSite::capture(location), stack.regions.current().region);
            *recording.status.ties.places.entry(place).or_default() += 1;
        }
        Some(())
    });
}

/// Runs `wait`, a call into rayon, with this thread's recordings and regions out of sight.
///
/// A worker that waits for others runs any job of its pool meanwhile. A tape of such a stolen job must not nest in
/// the tapes of the job that waits, and its operations must not be recorded there.
pub fn hidden_from_stolen_jobs<R>(wait: impl FnOnce() -> R) -> R {
    struct Hidden(Vec<Recording>, OpenRegions);

    impl Drop for Hidden {
        fn drop(&mut self) {
            with(|stack| {
                let (depth, count) = (stack.depth, self.0.len());
                stack.recordings.splice(depth..depth, take(&mut self.0));
                stack.depth += count;
                stack.regions = replace(&mut self.1, OpenRegions::NONE);
            });
        }
    }

    let hide = |stack: &mut Stack| {
        let open = stack.recordings.drain(..take(&mut stack.depth)).collect();
        Hidden(open, replace(&mut stack.regions, OpenRegions::NONE))
    };
    let _hidden = rayon::current_thread_index().map(|_| with(hide));
    wait()
}

/// Where a variable comes from, as one recording sees it.
enum Origin {
    /// It has this slot, or is a constant.
    Known(Slot),
    /// It is of an enclosing recording, and has no slot here yet.
    Enclosing,
    Stale,
    Foreign(Error),
}

impl Stack {
    #[inline]
    fn flush_cursor(&mut self) {
        cursor::with(|cursor| cursor.flush(self.innermost()));
    }

    #[inline]
    #[allow(unsafe_code)]
    fn load_cursor(&mut self) {
        // SAFETY: the streams are reached only through `try_with` and `drop`, which both flush the cursor first.
        cursor::with(|cursor| unsafe { cursor.load(self.innermost()) });
    }

    #[inline]
    pub fn innermost(&mut self) -> Option<&mut Recording> {
        self.recordings.get_mut(self.depth.wrapping_sub(1))
    }

    /// How deep the recording `name` is nested, if it is open.
    #[inline]
    pub fn level(&self, name: TapeId) -> Option<usize> {
        self.recordings[..self.depth].iter().rposition(|recording| recording.name == name)
    }

    #[inline]
    pub fn at(&mut self, level: usize) -> &mut Recording {
        &mut self.recordings[level]
    }

    pub fn open(&mut self, value_type: &'static ValueType) -> &mut Recording {
        let settings = self.innermost().map_or(Settings::default(), |outer| outer.nested_settings());
        if self.depth == self.recordings.len() {
            self.recordings.push(Recording::new());
        }
        self.depth += 1;
        let recording = &mut self.recordings[self.depth - 1];
        recording.open(value_type, settings);
        recording.mark(self.regions.current());
        recording
    }

    /// Ends a recording, whose ties then count for the one around it. The caller drops its opaque entries.
    pub fn close(&mut self, level: usize) -> Vec<Stored> {
        if level > 0 && self.recordings[level].status.ties.count > 0 {
            let ties = take(&mut self.recordings[level].status.ties);
            self.recordings[level - 1].status.ties.merge(ties);
        }
        let opaques = self.recordings[level].close();
        self.recordings[level..self.depth].rotate_left(1);
        self.depth -= 1;
        self.mark_region();
        opaques
    }

    pub fn current_region(&self) -> Label {
        self.regions.current()
    }

    pub fn change_regions<R>(&mut self, change: impl FnOnce(&mut OpenRegions) -> R) -> R {
        let result = change(&mut self.regions);
        self.mark_region();
        result
    }

    /// Tells the innermost recording which region the thread is in.
    pub fn mark_region(&mut self) {
        if let Some(recording) = self.recordings[..self.depth].last_mut() {
            recording.mark(self.regions.current());
        }
    }

    /// Frees the memory of the closed recordings.
    pub fn release_memory(&mut self) {
        self.recordings.truncate(self.depth);
    }

    /// The outermost of the recordings that the one at `level` is nested in, or itself. A chunk hides all around it.
    fn floor(&self, level: usize) -> usize {
        self.recordings[..=level].iter().rposition(|recording| recording.status.caller.is_some()).unwrap_or(0)
    }

    /// The variables that the recording at `level` can capture, if its value type is `value_type`. They ascend.
    fn capturable(&self, level: usize, value_type: TypeId, with_own: bool) -> Vec<Run> {
        let mut runs = Vec::new();
        for (at, recording) in self.recordings.iter().enumerate().take(level + 1).skip(self.floor(level)) {
            if recording.value_type.id == value_type {
                runs.extend(recording.status.caller.iter().flat_map(|caller| caller.iter()));
                runs.extend(recording.ids.runs().filter(|_| with_own || at < level));
            }
        }
        runs.sort_unstable_by_key(|run: &Run| run.start);
        runs
    }

    /// The variables of the recordings around the one at `level`.
    pub fn enclosing(&self, level: usize) -> Vec<Run> {
        self.capturable(level, self.recordings[level].value_type.id, false)
    }

    /// The variables that a recording of `Real<V>` could use if it were started here.
    pub fn visible<V: Partial>(&self) -> Vec<Run> {
        self.depth.checked_sub(1).map_or(Vec::new(), |level| self.capturable(level, TypeId::of::<V>(), true))
    }

    #[inline]
    fn origin(&self, level: usize, id: Id) -> Origin {
        let recording = &self.recordings[level];
        if id == CONSTANT {
            return Origin::Known(0);
        }
        match recording.ids.slot(id).or_else(|| recording.captured.get(&id).copied()) {
            Some(slot) => Origin::Known(slot),
            None => self.outside_origin(level, id),
        }
    }

    fn outside_origin(&self, level: usize, id: Id) -> Origin {
        let foreign = |message: String| Origin::Foreign(Error::new(ErrorKind::ForeignValue, message));
        let Recording { value_type: own, settings, .. } = self.recordings[level];
        let floor = self.floor(level);
        let has = |at: &usize| {
            let recording = &self.recordings[*at];
            let from_caller = recording.status.caller.as_ref().filter(|_| *at == floor);
            recording.ids.slot(id).or_else(|| ids::find(from_caller?, id)).is_some()
        };
        match (floor..self.depth).find(has) {
            Some(owner) if owner > level => {
                foreign("the value belongs to a recording that is nested in this one".into())
            }
            Some(owner) if self.recordings[owner].value_type.id == own.id => Origin::Enclosing,
            Some(owner) => foreign(format!(
                "a `Real<{}>` of an enclosing recording was used in a recording of `Real<{}>`",
                (self.recordings[owner].value_type.name)(),
                (own.name)()
            )),
            None if self.is_live_elsewhere(id) => foreign(ANOTHER_THREAD.into()),
            None if settings.captures_expired && !settings.strict && expired::contains(id, own.id) => Origin::Enclosing,
            None => Origin::Stale,
        }
    }

    /// Whether `id`, which is out of sight, is alive all the same. For most stale values this takes no lock.
    fn is_live_elsewhere(&self, id: Id) -> bool {
        match self.recordings.iter().find(|recording| recording.ids.is_from_own_block(id)) {
            Some(owner) => owner.ids.slot(id).is_some(),
            None => ids::is_live_anywhere(id),
        }
    }

    /// The slot of `id` in the recording at `level`, or 0 if it has none. Enclosing variables get one if `capture`.
    #[inline]
    pub fn slot(&mut self, level: usize, id: Id, capture: bool) -> Result<Slot> {
        match self.origin(level, id) {
            Origin::Known(slot) => Ok(slot),
            Origin::Enclosing => Ok(if capture { self.at(level).capture(id) } else { 0 }),
            Origin::Stale => self.at(level).note_stale(1).map(|()| 0),
            Origin::Foreign(error) => Err(error),
        }
    }

    /// The slot of an operand in the innermost recording, or 0 if it counts as a constant. Errors poison.
    ///
    /// # Panics
    /// If there is no recording to poison, and the operand is another thread's variable.
    #[inline]
    pub fn operand(&mut self, id: Id) -> Slot {
        let Some(level) = self.depth.checked_sub(1) else {
            assert!(id == CONSTANT || !self.is_live_elsewhere(id), "{ANOTHER_THREAD}");
            return 0;
        };
        if !self.at(level).is_recording() {
            return 0;
        }
        self.slot(level, id, true).unwrap_or_else(|error| {
            self.at(level).poison(error);
            0
        })
    }
}

const ANOTHER_THREAD: &str =
    "the value belongs to another thread's tape; to compute on several threads, use `parallel::map`";

impl Drop for Stack {
    fn drop(&mut self) {
        self.flush_cursor();
        self.depth = 0;
        self.load_cursor();
    }
}
