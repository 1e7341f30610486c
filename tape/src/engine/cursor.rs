//! The few words that an operator needs of the innermost recording.
//!
//! They sit in a thread-local without a destructor, which costs no more to reach than a global. Whoever touches the
//! recording itself first [`flush`](Cursor::flush)es the cursor and then [`load`](Cursor::load)s it again.

#![allow(unsafe_code)]

use std::any::TypeId;
use std::cell::Cell;
use std::ptr::null_mut;

use super::capture_table::CaptureTable;
use super::entry::{HEADER_UNITS, Header, NEAR_BITS, Unit};
use super::import_log::{Forecast, ImportLog};
use super::recording::Recording;
use super::statement_batch::{self, StatementCursor, TRAILING_UNITS};
use super::statement_kinds::KindId;
use super::{CONSTANT, Id, Slot};

/// The identifiers that a recording's current run has issued. They turn into slots by a subtraction.
#[derive(Clone, Copy)]
pub struct CurrentRun {
    pub start: Id,
    pub count: u64,
    pub first_slot: Slot,
}

impl CurrentRun {
    #[inline(always)]
    pub fn slot(self, id: Id) -> Option<Slot> {
        let offset = id.wrapping_sub(self.start);
        (offset < self.count).then(|| self.first_slot + offset as Slot)
    }
}

/// In place of a slot: only the thread's stack can tell.
pub const UNKNOWN: Slot = Slot::MAX;

/// The floor while nothing is being recorded. No identifier is above it.
const NO_RUN: Id = Id::MAX;

const RECENT: usize = 64;

/// An identifier's slot, valid while the current run has this start. No other run ever has the same.
#[derive(Clone, Copy)]
struct Recent {
    id: Id,
    run_start: Id,
    slot: Slot,
}

/// What operators touch shares a cache line.
#[repr(C, align(64))]
pub struct Cursor {
    /// Where the next entry goes.
    pub(super) free: Cell<*mut Unit>,
    /// The current run has the identifiers between `floor` and `next`.
    pub(super) next: Cell<Id>,
    pub(super) floor: Cell<Id>,
    /// A negative offset above this one is near, and lies in the current run. It lags while the run is short.
    pub(super) near_floor: Cell<i64>,
    /// How far entries may be written without asking the recording.
    end: Cell<*mut Unit>,
    /// `end` if the recording is of `f64`, and else null. So the usual type needs no test of its own.
    end_for_f64: Cell<*mut Unit>,
    value_type: Cell<TypeId>,
    first_slot: Cell<Slot>,
    extra_outputs: Cell<u32>,
    is_paused: Cell<bool>,
    /// The start and the length of some identifiers that are known to be stale.
    stale: Cell<(Id, u64)>,
    stale_uses: Cell<usize>,
    /// Null unless the recording is a preaccumulation.
    captures: Cell<*mut CaptureTable>,
    imports: Cell<*mut ImportLog>,
    forecast: Cell<Forecast>,
    /// The statement cursor that writes in this one's place, if any.
    lent_to: Cell<*mut StatementCursor>,
    /// Operands from outside the current run that were looked up lately.
    recent: [Cell<Recent>; RECENT],
}

thread_local! {
    static CURSOR: Cursor = const {
        Cursor {
            free: Cell::new(null_mut()),
            next: Cell::new(NO_RUN.wrapping_add(1)),
            floor: Cell::new(NO_RUN),
            near_floor: Cell::new(-1),
            end: Cell::new(null_mut()),
            end_for_f64: Cell::new(null_mut()),
            value_type: Cell::new(TypeId::of::<f64>()),
            first_slot: Cell::new(0),
            extra_outputs: Cell::new(0),
            is_paused: Cell::new(false),
            stale: Cell::new((0, 0)),
            stale_uses: Cell::new(0),
            captures: Cell::new(null_mut()),
            imports: Cell::new(null_mut()),
            forecast: Cell::new(Forecast::NONE),
            lent_to: Cell::new(null_mut()),
            recent: [const { Cell::new(Recent { id: CONSTANT, run_start: CONSTANT, slot: 0 }) }; RECENT],
        }
    };
}

/// Lends this thread's cursor.
#[inline(always)]
pub fn with<R>(action: impl FnOnce(&Cursor) -> R) -> R {
    // Only the address passes through `LocalKey`, whose methods would not be inlined with a large closure in them.
    let cursor = CURSOR.with(std::ptr::from_ref);
    // SAFETY: a thread-local without a destructor lives as long as its thread, and the reference cannot leave it.
    action(unsafe { &*cursor })
}

impl Cursor {
    #[inline(always)]
    pub fn current_run(&self) -> CurrentRun {
        let start = self.floor.get().wrapping_add(1);
        CurrentRun { start, count: self.next.get() - start, first_slot: self.first_slot.get() }
    }

    #[inline(always)]
    fn recent(&self, id: Id) -> &Cell<Recent> {
        &self.recent[(id.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (Id::BITS - RECENT.ilog2())) as usize]
    }

    /// Speeds up the next use of `id`, which has `slot` in the recording that the current run is of.
    #[inline]
    pub fn remember(&self, id: Id, slot: Slot) {
        self.recent(id).set(Recent { id, run_start: self.current_run().start, slot });
    }

    /// The slot of an operand, or [`UNKNOWN`]. For a new import it calls `append`, which must make the next variable of
    /// `run`.
    #[inline(always)]
    pub fn find_in(&self, run: CurrentRun, id: Id, append: impl FnOnce()) -> Slot {
        if let Some(slot) = run.slot(id) {
            return slot;
        }
        if id == CONSTANT {
            return 0;
        }
        if let Some(slot) = self.captured(id).and_then(|own_id| run.slot(own_id)) {
            return slot;
        }
        if let Some(slot) = self.import_in(run, id, append) {
            return slot;
        }
        let (recent, (stale_start, stale_length)) = (self.recent(id).get(), self.stale.get());
        if recent.id == id && recent.run_start == run.start {
            recent.slot
        } else if id.wrapping_sub(stale_start) < stale_length {
            self.stale_uses.set(self.stale_uses.get() + 1);
            0
        } else {
            UNKNOWN
        }
    }

    /// In a preaccumulation, its own identifier for a variable that the recording around it is known to accept.
    #[inline(always)]
    fn captured(&self, id: Id) -> Option<Id> {
        // SAFETY: as in `import_in`.
        unsafe { self.captures.get().as_mut() }?.capture_accepted(id)
    }

    #[inline(always)]
    fn import_in(&self, run: CurrentRun, id: Id, append: impl FnOnce()) -> Option<Slot> {
        let (next, forecast) = (run.first_slot + run.count as Slot, self.forecast.get());
        if id == forecast.id {
            return Some(forecast.slot);
        }
        if self.follows_forecast(id, next) {
            append();
            return Some(next);
        }
        self.end_forecast();
        // SAFETY: the log is the loaded recording's, which nobody else touches before the next flush.
        let log = unsafe { self.imports.get().as_mut() }?;
        let slot = log.slot(id, next)?;
        if slot == next {
            log.forecast().inspect(|&forecast| self.forecast.set(forecast));
            append();
        }
        Some(slot)
    }

    /// Counts `id` as imported into the slot `next`, if the forecast says so.
    #[inline(always)]
    fn follows_forecast(&self, id: Id, next: Slot) -> bool {
        let forecast @ Forecast { id_step, slot_step, left, .. } = self.forecast.get();
        let follows = id == forecast.id + Id::from(id_step) && next - forecast.slot == slot_step && left > 0;
        if follows {
            self.forecast.set(Forecast { id, slot: next, left: left - 1, ..forecast });
        }
        follows
    }

    #[inline(always)]
    fn end_forecast(&self) {
        if self.forecast.get().id != CONSTANT {
            // SAFETY: as in `import_in`. A forecast ends before its recording is flushed.
            unsafe { &mut *self.imports.get() }.catch_up(self.forecast.replace(Forecast::NONE));
        }
    }

    /// The current run's identifier for an input of a preaccumulation, or for an import that was forecast. Else `id`.
    #[inline(always)]
    pub fn own_id<V: 'static>(&self, id: Id) -> Id {
        let (run, forecast) = (self.current_run(), self.forecast.get());
        if forecast.id == CONSTANT {
            self.captured(id).unwrap_or(id)
        } else if id == forecast.id {
            run.start + Id::from(forecast.slot - run.first_slot)
        } else if self.has_room::<V>(0) && self.follows_forecast(id, run.first_slot + run.count as Slot) {
            // SAFETY: there is room for the header.
            unsafe { self.append(Header::fresh(1), 1, 0) }
        } else {
            id
        }
    }

    /// What makes the variable of a new import, if there is room for its entry.
    #[inline(always)]
    fn import_entry(&self) -> Option<impl FnOnce()> {
        // SAFETY: there is room for the header, and this entry suits any value type.
        let append = || _ = unsafe { self.append(Header::fresh(1), 1, 0) };
        (self.free().wrapping_add(HEADER_UNITS) <= self.end.get()).then_some(append)
    }

    /// As [`find_in`](Self::find_in) the current run.
    #[inline(always)]
    pub fn find(&self, id: Id) -> Slot {
        match self.import_entry() {
            Some(append) => self.find_in(self.current_run(), id, append),
            None if id == CONSTANT => 0,
            None => UNKNOWN,
        }
    }

    /// The slot of `id`, if it is an import from a tape that others have come from.
    #[inline]
    pub fn import(&self, id: Id) -> Option<Slot> {
        self.import_in(self.current_run(), id, self.import_entry()?)
    }

    /// Whether there is a recording, but it takes no entries.
    #[inline(always)]
    pub fn is_paused(&self) -> bool {
        self.is_paused.get()
    }

    /// Any bytes make a `Real<V>`, so its identifier does not prove that the recording is of `V`. This does.
    #[inline(always)]
    fn end_for<V: 'static>(&self) -> *mut Unit {
        match TypeId::of::<V>() {
            plain if plain == TypeId::of::<f64>() => self.end_for_f64.get(),
            other if other == self.value_type.get() => self.end.get(),
            _ => null_mut(),
        }
    }

    /// Whether the recording is of `V`, and an entry with `data` units before its header can be written.
    #[inline(always)]
    pub fn has_room<V: 'static>(&self, data: usize) -> bool {
        // This is where a short header ends, which an operator has to compute anyway.
        self.free().wrapping_add(data + HEADER_UNITS - 1) < self.end_for::<V>()
    }

    /// Ends an entry with `outputs` variables, whose `data` units are at [`free`](Self::free). Gives the first identifier.
    ///
    /// # Safety
    /// There must be room, by [`has_room`](Self::has_room) or by the recording's `reserve`. The entry must be whole,
    /// for the recording's value type, and name only slots that it has.
    #[inline(always)]
    pub unsafe fn append(&self, header: Header, outputs: usize, data: usize) -> Id {
        let first = self.next.get();
        // SAFETY: passed on to the caller.
        self.free.set(unsafe { header.write(self.free().add(data)) });
        self.next.set(first + outputs as u64);
        if outputs > 1 {
            self.extra_outputs.set(self.extra_outputs.get() + outputs as u32 - 1);
        }
        first
    }

    /// Where the next entry goes. Null while nothing is being recorded.
    #[inline(always)]
    pub fn free(&self) -> *mut Unit {
        self.free.get()
    }

    #[inline(always)]
    fn leave_no_room(&self) {
        self.end.set(null_mut());
        self.end_for_f64.set(null_mut());
    }

    #[inline(always)]
    pub fn is_lent_to(&self, statements: *mut StatementCursor) -> bool {
        self.lent_to.get() == statements
    }

    /// Lets `statements` write in this cursor's place until the next flush, for at least `bytes`.
    ///
    /// # Safety
    /// The cursor must be loaded, and not lent. Unless paused, the recording must be of `f64`, and have reserved a batch
    /// of `bytes`. `statements` must stay valid until the flush, and write whole statements only.
    pub unsafe fn lend(&self, statements: *mut StatementCursor, bytes: usize) {
        let (free, run) = (self.free().cast::<u8>(), self.current_run());
        let lent = if self.is_paused() {
            StatementCursor { is_paused: true, ..StatementCursor::CLOSED }
        } else {
            // The room allows one variable for each unit, and the shortest statement is its kind alone.
            let room = (self.end.get().addr() - free.addr()) / size_of::<Unit>();
            let end = free.wrapping_add(bytes.max(room.saturating_sub(TRAILING_UNITS) * size_of::<KindId>()));
            let constant_offset = (run.first_slot as i32).wrapping_neg();
            // SAFETY: as in `import_in`. A cursor that is not paused has a recording.
            let (log, table) = unsafe { (&mut *self.imports.get(), self.captures.get().as_mut()) };
            let (aliases, first_slot) = table.map_or_else(|| log.aliases(), |table| (table.aliases(), 0));
            let (pages, captures) = (log.pages.table(), self.captures.get().cast());
            let (first_id, count, aliases_from) =
                (run.start, run.count, first_slot.saturating_sub(run.first_slot).into());
            StatementCursor {
                free,
                end,
                first_id,
                count,
                constant_offset,
                aliases,
                aliases_from,
                pages,
                captures,
                ..StatementCursor::CLOSED
            }
        };
        // SAFETY: passed on to the caller.
        unsafe { statements.write(lent) };
        self.lent_to.set(statements);
        self.leave_no_room();
    }

    #[inline(never)]
    fn take_back(&self) {
        // SAFETY: by the contract of `lend`, the statement cursor is valid, and has left room for the batch's end.
        unsafe {
            let StatementCursor { free, count, .. } = self.lent_to.replace(null_mut()).replace(StatementCursor::CLOSED);
            let bytes = free.addr().saturating_sub(self.free().addr());
            if bytes > 0 {
                self.free.set(statement_batch::seal(self.free(), bytes, self.first_slot.get()));
                self.next.set(self.current_run().start + count);
            }
        }
    }

    /// Tells the recording that the cursor was loaded from what has been written since, and lets go of it.
    #[inline]
    pub fn flush(&self, recording: Option<&mut Recording>) {
        if !self.lent_to.get().is_null() {
            self.take_back();
        }
        self.end_forecast();
        let free = self.free.replace(null_mut());
        self.leave_no_room();
        self.imports.set(null_mut());
        self.captures.set(null_mut());
        if let Some(recording) = recording
            && !free.is_null()
        {
            recording.stream.use_up_to(free);
            recording.ids.current.end = self.next.get();
            recording.status.extra_outputs = self.extra_outputs.get();
            recording.status.stale_uses += self.stale_uses.take();
        }
    }

    /// Points the flushed cursor at the end of `recording`.
    ///
    /// # Safety
    /// The cursor must be flushed again before the recording is touched or dropped.
    #[inline]
    pub unsafe fn load(&self, recording: Option<&mut Recording>) {
        self.is_paused.set(recording.as_ref().is_some_and(|recording| !recording.is_recording()));
        let Some(recording) = recording.filter(|recording| recording.is_recording()) else {
            self.floor.set(NO_RUN);
            return self.next.set(NO_RUN.wrapping_add(1));
        };
        let (run, stale) = (recording.ids.current, recording.ids.finished());
        self.floor.set(run.start - 1);
        self.next.set(run.end);
        self.near_floor.set(-1 - ((run.end - run.start).min(1 << NEAR_BITS) as i64));
        self.first_slot.set(run.first_slot);
        self.extra_outputs.set(recording.status.extra_outputs);
        self.stale.set((
            stale.start,
            if recording.settings.strict || recording.settings.captures_expired { 0 } else { stale.end - stale.start },
        ));
        self.value_type.set(recording.value_type.id);
        self.imports.set(&raw mut *recording.imports);
        self.captures.set(recording.own_capture_table().map_or(null_mut(), std::ptr::from_mut));
        let unchecked = recording.unchecked_units();
        let spare = recording.stream.spare();
        let (room, free) = (spare.len().min(unchecked), spare.as_mut_ptr());
        self.free.set(free);
        self.end.set(free.wrapping_add(room));
        if recording.value_type.id == TypeId::of::<f64>() {
            self.end_for_f64.set(self.end.get());
        }
    }
}
