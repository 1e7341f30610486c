//! This thread's open recordings.

use std::cell::{Cell, RefCell};
use std::mem::{ManuallyDrop, replace, take};
use std::panic::Location;

use super::blocks::{self, Owner};
use super::call_site::CallSite;
use super::cursor::{self, Cursor};
use super::jacobian::Workspace;
use super::opaque::Stored;
use super::origin::{self, ANOTHER_THREAD, Origin};
use super::recording::{Recording, Settings, ValueType};
use super::regions::{Label, OpenRegions};
use super::{CONSTANT, Error, ErrorKind, Id, Slot, TapeId, thread_end};

struct ThreadStack {
    stack: ManuallyDrop<RefCell<Stack>>,
    before_end: Cell<Option<fn()>>,
}

thread_local! {
    /// It has no destructor: [`thread_end`] decides when it ends.
    static STACK: ThreadStack = const {
        ThreadStack { stack: ManuallyDrop::new(RefCell::new(Stack::EMPTY)), before_end: Cell::new(None) }
    };
}

fn end() {
    STACK.with(|own| {
        own.before_end.take().inspect(|leave| leave());
        drop(cursor::with(|cursor| lend(&own.stack, cursor, |stack| replace(stack, Stack::EMPTY))));
    });
}

/// Keeps this thread's stack until the destructors of all its thread-locals have run.
pub fn outlast_thread_locals() {
    thread_end::last(end);
}

pub struct Stack {
    /// The open recordings from the outermost on, and after them closed ones, whose memory is reused.
    recordings: Vec<Recording>,
    depth: usize,
    regions: OpenRegions,
    /// How often it has been lent.
    pub loans: u64,
    pub workspace: Option<Box<Workspace>>,
}

#[inline]
#[allow(unsafe_code)]
fn lend<R>(stack: &RefCell<Stack>, cursor: &Cursor, action: impl FnOnce(&mut Stack) -> R) -> R {
    let stack = &mut *stack.borrow_mut();
    stack.loans += 1;
    cursor.flush(stack.innermost());
    let result = action(stack);
    // SAFETY: the recordings are changed only here, after a flush.
    unsafe { cursor.load(stack.innermost()) };
    result
}

/// Lends the stack, unless the thread is ending and has dropped it. `action` must not run users' code.
#[inline]
pub fn try_with<R>(action: impl FnOnce(&mut Stack) -> R) -> Option<R> {
    thread_end::is_usable(end).then(|| with_own(|stack| cursor::with(|cursor| lend(stack, cursor, action))))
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
    with_own(|stack| stack.borrow().open_recordings().last().map(look))
}

#[inline(always)]
#[allow(unsafe_code)]
fn with_own<R>(action: impl FnOnce(&RefCell<Stack>) -> R) -> R {
    // Only the address passes through `LocalKey`, whose methods would not be inlined with a large closure in them.
    let stack = STACK.with(|own| std::ptr::from_ref(&*own.stack));
    // SAFETY: a thread-local without a destructor lives as long as its thread, and the reference cannot leave it.
    action(unsafe { &*stack })
}

/// The name of the innermost region that has one.
#[inline]
pub fn current_region() -> Option<std::sync::Arc<str>> {
    STACK.with(|own| own.stack.borrow().current_region().region)
}

/// A thread's stack and cursor, for another thread to reach while that one is idle.
pub struct ThreadState(*const RefCell<Stack>, *const Cursor);

// SAFETY: the pointers are followed only by `with`, whose caller answers for the other thread.
#[allow(unsafe_code)]
unsafe impl Send for ThreadState {}

impl ThreadState {
    /// This thread's. It calls `before_end` as it ends.
    pub fn current(before_end: fn()) -> Self {
        STACK.with(|own| {
            own.before_end.set(Some(before_end));
            Self(&*own.stack, cursor::with(std::ptr::from_ref))
        })
    }

    /// It differs from that of every other running thread.
    pub fn key(&self) -> usize {
        self.1.addr()
    }

    pub fn current_key() -> usize {
        cursor::with(|cursor| std::ptr::from_ref(cursor).addr())
    }

    /// # Safety
    /// The thread must not have returned from `before_end`, and must not use its stack or cursor meanwhile.
    #[allow(unsafe_code)]
    pub unsafe fn with<R>(&self, action: impl FnOnce(&mut Stack) -> R) -> R {
        // SAFETY: passed on to the caller.
        unsafe { lend(&*self.0, &*self.1, action) }
    }
}

/// Whether `id` is a variable of an open recording of any thread. Another rank's counts as one while a tape is open.
pub fn is_live(id: Id) -> bool {
    id != CONSTANT
        && (cursor::with(|cursor| cursor.current_run().slot(id).is_some())
            || try_with(|stack| stack.is_live(id)).unwrap_or(false))
}

/// In strict mode, reports that a cast drops the derivative of the variable `id`.
pub fn note_conversion(id: Id, value: f64) {
    if peek(|recording| recording.settings.strict && recording.is_recording()) == Some(true) && is_live(id) {
        let message =
            format!("strict mode: a cast dropped the derivative of {value}; where that is meant, call `value()`");
        with_innermost(|recording| recording.poison(Error::new(ErrorKind::DroppedDerivative, message)));
    }
}

/// Counts a comparison at `location` that found the values of `ids` equal, if one is a variable and is being recorded.
pub fn note_tie(ids: [Id; 2], location: &'static Location<'static>) {
    if peek(Recording::is_recording) != Some(true) || !ids.into_iter().any(is_live) {
        return;
    }
    with(|stack| {
        let recording = &mut stack.recordings[stack.depth - 1];
        recording.status.ties.count += 1;
        if recording.settings.locates_ties {
            let place = (CallSite::capture(location), stack.regions.current().region);
            *recording.status.ties.places.entry(place).or_default() += 1;
        }
    });
}

/// Runs `wait`, a call into rayon, with this thread's recordings and regions out of sight.
///
/// A thread of a pool that waits for others runs any job of that pool meanwhile. A tape of such a stolen job must not
/// nest in the tapes of the job that waits, and its operations must not be recorded there. A worker's tape stays, since
/// all jobs of its pool belong to its recording.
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
        let kept = usize::from(stack.open_recordings().first().is_some_and(Recording::is_worker));
        let open = stack.recordings.drain(kept..replace(&mut stack.depth, kept)).collect();
        Hidden(open, replace(&mut stack.regions, OpenRegions::NONE))
    };
    let _hidden = rayon::current_thread_index().map(|_| with(hide));
    wait()
}

impl Stack {
    const EMPTY: Self =
        Self { recordings: Vec::new(), depth: 0, regions: OpenRegions::NONE, loans: 0, workspace: None };

    #[inline]
    pub fn innermost(&mut self) -> Option<&mut Recording> {
        self.recordings.get_mut(self.depth.wrapping_sub(1))
    }

    /// From the outermost on.
    #[inline]
    pub fn open_recordings(&self) -> &[Recording] {
        &self.recordings[..self.depth]
    }

    /// How deep the recording `name` is nested, if it is open.
    #[inline]
    pub fn level(&self, name: TapeId) -> Option<usize> {
        self.open_recordings().iter().rposition(|recording| recording.name == name)
    }

    #[inline]
    pub fn at(&mut self, level: usize) -> &mut Recording {
        &mut self.recordings[level]
    }

    pub fn open(&mut self, value_type: &'static ValueType) -> &mut Recording {
        let settings = self.innermost().map_or(Settings::default(), |outer| outer.nested_settings());
        self.push();
        let recording = &mut self.recordings[self.depth - 1];
        recording.open(value_type, settings);
        recording.mark(self.regions.current());
        recording
    }

    /// Makes a closed recording the innermost. The caller opens it.
    #[inline]
    pub fn push(&mut self) {
        if self.depth == self.recordings.len() {
            self.grow();
        }
        self.depth += 1;
    }

    /// The innermost recording, after the one around it.
    #[inline(always)]
    pub fn innermost_two(&mut self) -> Option<&mut [Recording; 2]> {
        self.recordings[..self.depth].last_chunk_mut()
    }

    #[cold]
    fn grow(&mut self) {
        self.recordings.push(Recording::new());
    }

    /// Undoes [`push`](Self::push). The caller has closed the recording.
    #[inline]
    pub fn pop(&mut self) {
        self.depth -= 1;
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

    /// Makes a worker's `tape` the outermost recording, inside the region `label`. Gives that region's key.
    pub fn adopt(&mut self, tape: Recording, label: Label) -> u64 {
        self.recordings.insert(0, tape);
        self.depth += 1;
        self.change_regions(|regions| regions.open_outermost(label))
    }

    /// Undoes [`adopt`](Self::adopt).
    pub fn disown(&mut self, tape: TapeId, region: u64) -> Option<Recording> {
        self.regions.close(region);
        let level = self.level(tape)?;
        self.depth -= 1;
        Some(self.recordings.remove(level))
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
        self.workspace = None;
        self.recordings.iter_mut().for_each(|recording| recording.workers.spare.clear());
    }

    /// Where `id` comes from, as the recording at `level` sees it.
    #[inline]
    pub fn origin(&self, level: usize, id: Id) -> Origin {
        origin::origin(self.open_recordings(), level, id)
    }

    fn is_live(&self, id: Id) -> bool {
        match self.recordings.iter().find(|recording| recording.ids.is_from_own_block(id)) {
            Some(own) => own.ids.slot(id).is_some(),
            None => match blocks::owner(id) {
                Owner::Recording { .. } => true,
                Owner::Rank { .. } | Owner::Unknown => self.depth > 0,
                Owner::Finished { .. } | Owner::Nobody => false,
            },
        }
    }

    /// The slot of an operand in the innermost recording, or 0 if it counts as a constant. Errors poison.
    ///
    /// # Panics
    /// If there is no recording to poison, and the operand is another thread's variable.
    #[inline]
    pub fn operand(&mut self, id: Id) -> Slot {
        let Some(level) = self.depth.checked_sub(1) else {
            assert!(id == CONSTANT || !self.is_live(id), "{ANOTHER_THREAD}");
            return 0;
        };
        if !self.at(level).is_recording() {
            return 0;
        }
        let (origin, recording) = (self.origin(level, id), &mut self.recordings[level]);
        let slot = match origin {
            Origin::Known(slot) => slot,
            Origin::Enclosing => recording.capture(id),
            Origin::Import { block, rank, lowest } => return recording.import(id, block, rank, lowest),
            Origin::Stale => {
                let outcome = recording.note_stale(1);
                recording.absorb(0, outcome);
                return 0;
            }
            Origin::Refused(error) => {
                recording.poison(error);
                return 0;
            }
        };
        cursor::with(|cursor| cursor.remember(id, slot));
        slot
    }
}
