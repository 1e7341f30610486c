//! The few words that an operator needs of the innermost recording.
//!
//! They sit in a thread-local without a destructor, which costs no more to reach than a global. Whoever touches the
//! recording itself first [`flush`](Cursor::flush)s the cursor and then [`load`](Cursor::load)s it again.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ptr::null_mut;

use super::entry::{Entry, Header};
use super::recording::Recording;
use super::{Id, SLOT_LIMIT, Slot};

/// The identifiers of a recording's current run, which turn into slots by a subtraction.
#[derive(Clone, Copy)]
pub struct CurrentRun {
    start: Id,
    first_slot: Slot,
}

impl CurrentRun {
    /// No identifier lies this high.
    const EMPTY: Self = Self { start: Id::MAX - SLOT_LIMIT, first_slot: 0 };

    #[inline(always)]
    pub fn slot(self, id: Id) -> Option<Slot> {
        let offset = id.wrapping_sub(self.start);
        (offset < SLOT_LIMIT).then(|| self.first_slot + offset as Slot)
    }

    /// Two slots for one comparison.
    #[inline(always)]
    pub fn slots(self, a: Id, b: Id) -> Option<(Slot, Slot)> {
        let (a, b) = (a.wrapping_sub(self.start), b.wrapping_sub(self.start));
        (a | b < SLOT_LIMIT).then(|| (self.first_slot + a as Slot, self.first_slot + b as Slot))
    }
}

const RECENT: usize = 64;

/// An identifier's slot, valid while the current run has this start. No other run ever has the same.
#[derive(Clone, Copy)]
struct Recent {
    id: Id,
    run_start: Id,
    slot: Slot,
}

pub struct Cursor {
    /// The next entry goes `next` words after this, so an entry without data moves only `next`.
    origin: Cell<*mut u64>,
    /// How far entries may be written without asking the recording.
    end: Cell<*mut u64>,
    next: Cell<Id>,
    extra_outputs: Cell<u32>,
    current_run: Cell<CurrentRun>,
    is_paused: Cell<bool>,
    /// Operands from outside the current run that were looked up lately.
    recent: [Cell<Recent>; RECENT],
}

thread_local! {
    static CURSOR: Cursor = const {
        Cursor {
            origin: Cell::new(null_mut()),
            end: Cell::new(null_mut()),
            next: Cell::new(0),
            extra_outputs: Cell::new(0),
            current_run: Cell::new(CurrentRun::EMPTY),
            is_paused: Cell::new(false),
            recent: [const { Cell::new(Recent { id: 0, run_start: 0, slot: 0 }) }; RECENT],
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
        self.current_run.get()
    }

    #[inline(always)]
    fn recent(&self, id: Id) -> &Cell<Recent> {
        &self.recent[(id.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (Id::BITS - RECENT.ilog2())) as usize]
    }

    /// The slot of `id`, if it is in the current run or was [remembered](Self::remember).
    #[inline(always)]
    pub fn known_slot(&self, id: Id) -> Option<Slot> {
        let current_run = self.current_run();
        current_run.slot(id).or_else(|| {
            let recent = self.recent(id).get();
            (recent.id == id && recent.run_start == current_run.start).then_some(recent.slot)
        })
    }

    /// Speeds up the next use of `id`, which has `slot` in the recording that the current run is of.
    #[inline]
    pub fn remember(&self, id: Id, slot: Slot) {
        self.recent(id).set(Recent { id, run_start: self.current_run().start, slot });
    }

    /// Whether there is a recording, but it takes no entries.
    #[inline(always)]
    pub fn is_paused(&self) -> bool {
        self.is_paused.get()
    }

    /// Whether an entry with `data` words before its header can be written.
    #[inline(always)]
    pub fn has_room(&self, data: usize) -> bool {
        self.free().wrapping_add(data) < self.end.get()
    }

    /// Appends an entry with `outputs` variables and `data` words that `fill` writes. Gives the first identifier.
    ///
    /// # Safety
    /// There must be room, by [`has_room`](Self::has_room) or by the recording's `reserve`. The entry must be whole,
    /// for the recording's value type, and name only slots that it has. `fill` must not touch the cursor.
    #[inline(always)]
    pub unsafe fn append(&self, entry: Entry, outputs: usize, data: usize, fill: impl FnOnce(*mut u64)) -> Id {
        let (free, id) = (self.free(), self.next.get());
        fill(free);
        // SAFETY: the caller has checked the room.
        unsafe { free.add(data).cast::<Header>().write(entry.encode()) };
        self.move_to(free.wrapping_add(data + 1), id + outputs as Id);
        if outputs > 1 {
            self.extra_outputs.set(self.extra_outputs.get() + outputs as u32 - 1);
        }
        id
    }

    /// Appends an entry of one output if there is room and the current run holds `a` and `b`, and else calls `otherwise`.
    ///
    /// # Safety
    /// `entry` and `partials` must make a whole entry for a recording in which `a` has a slot.
    #[inline(always)]
    pub unsafe fn append_or_else<P>(
        &self,
        a: Id,
        b: Id,
        entry: impl FnOnce(Slot, Slot) -> Entry,
        partials: P,
        otherwise: impl FnOnce() -> Id,
    ) -> Id {
        let (origin, next) = (self.origin.get().wrapping_byte_add(size_of::<P>()), self.next.get());
        let header = origin.wrapping_add(next as usize);
        if header < self.end.get()
            && let Some((a, b)) = self.current_run().slots(a, b)
        {
            // SAFETY: the header's word, and so those before it, lie inside the room.
            unsafe {
                header.byte_sub(size_of::<P>()).cast::<P>().write(partials);
                header.cast::<Header>().write(entry(a, b).encode());
            }
            if size_of::<P>() > 0 {
                self.origin.set(origin);
            }
            self.next.set(next + 1);
            return next;
        }
        std::hint::cold_path();
        otherwise()
    }

    /// Where the next entry goes. Null while nothing is being recorded.
    #[inline(always)]
    pub fn free(&self) -> *mut u64 {
        self.origin.get().wrapping_add(self.next.get() as usize)
    }

    #[inline(always)]
    fn move_to(&self, free: *mut u64, next: Id) {
        self.origin.set(free.wrapping_sub(next as usize));
        self.next.set(next);
    }

    /// Tells the recording that the cursor was loaded from what has been written since, and lets go of it.
    #[inline]
    pub fn flush(&self, recording: Option<&mut Recording>) {
        let (free, next) = (self.free(), self.next.get());
        self.move_to(null_mut(), 0);
        self.end.set(null_mut());
        if let Some(recording) = recording
            && !free.is_null()
        {
            recording.stream.use_up_to(free);
            recording.ids.current.end = next;
            recording.status.extra_outputs = self.extra_outputs.get();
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
            return self.current_run.set(CurrentRun::EMPTY);
        };
        let run = recording.ids.current;
        self.current_run.set(CurrentRun { start: run.start, first_slot: run.first_slot });
        self.extra_outputs.set(recording.status.extra_outputs);
        let unchecked = recording.unchecked_words();
        let spare = recording.stream.spare();
        let (room, free) = (spare.len().min(unchecked), spare.as_mut_ptr());
        self.move_to(free, run.end);
        self.end.set(free.wrapping_add(room));
    }
}
