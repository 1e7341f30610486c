//! A worker imports the inputs that its recording begins with a page at a time.
//!
//! One thread declares the inputs, and then all compute with them, so the first loop would import every operand. Other
//! variables cannot be imported ahead of their use: they may not exist yet, and their entries would wait for the
//! wrong thing. An input's entry needs no adjoint. Whether an identifier is such an input does not depend on when a
//! worker asks, so neither does its tape.

use std::ptr::null;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::import_list::{ImportList, ImportRun};
use super::{CONSTANT, Id, Slot};

/// The inputs in a page. C's `AMPI_DETAIL_PAGE` is the same.
pub const PAGE: usize = 256;

/// So many inputs at the start are imported one by one. A few parameters are not worth a page.
const UNPAGED: Id = 16 * PAGE as Id;

/// The inputs that a tape begins with, before any other variable or position.
#[derive(Clone, Default)]
pub struct LeadingInputs {
    block: Id,
    first: Id,
    /// A worker got its input by synchronising with the tape's thread, so no ordering is needed.
    end: Arc<AtomicU64>,
    is_open: bool,
}

impl LeadingInputs {
    /// For an empty tape, whose next identifier is `first`.
    #[inline]
    pub fn begin(&mut self, block: Id, first: Id) {
        (self.block, self.first, self.is_open) = (block, first, true);
        self.end.store(first, Relaxed);
    }

    /// Notes that the tape has made `count` inputs from `first` on.
    #[inline]
    pub fn note(&self, first: Id, count: usize) {
        if self.is_open && self.end.load(Relaxed) == first {
            self.end.store(first + count as Id, Relaxed);
        }
    }

    /// Takes no more, so that a range holds either all of them or none.
    #[inline]
    pub fn close(&mut self) {
        self.is_open = false;
    }

    fn paged(&self) -> std::ops::Range<Id> {
        self.first + UNPAGED..self.end.load(Relaxed)
    }
}

/// What statements need to find a paged input by themselves.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct PageTable {
    /// It covers `count` identifiers from this one on, as far as they lie before the inputs' end. A copy of that end
    /// would depend on timing.
    first_id: Id,
    count: u64,
    end_id: *const AtomicU64,
    slots: *const Slot,
}

impl PageTable {
    /// It covers nothing.
    pub const EMPTY: Self = Self { first_id: CONSTANT, count: 0, end_id: null(), slots: null() };
}

#[derive(Default)]
pub struct InputPages {
    /// None unless the tape is a worker's.
    inputs: Option<LeadingInputs>,
    /// The first slot of each page, or 0 if it has not been imported.
    slots: Vec<Slot>,
    /// A run for each page.
    pub list: ImportList,
}

impl InputPages {
    /// Makes it serve the `inputs` of the recording that the tape works for.
    pub fn follow(&mut self, inputs: &LeadingInputs) {
        (self.inputs, self.list.block) = (Some(inputs.clone()), inputs.block);
    }

    /// The page of `id` and its place there, if it is a paged input.
    #[inline(always)]
    pub fn place(&self, id: Id) -> Option<(usize, Slot)> {
        let paged = self.inputs.as_ref()?.paged();
        let index = paged.contains(&id).then(|| (id - paged.start) as usize)?;
        Some((index / PAGE, (index % PAGE) as Slot))
    }

    /// The first slot of a page that has been imported.
    #[inline(always)]
    pub fn first_slot(&self, page: usize) -> Option<Slot> {
        self.slots.get(page).copied().filter(|&slot| slot != 0)
    }

    /// Logs the page that begins with the identifier `first`, and has its variables from `slot` on.
    pub fn add(&mut self, page: usize, first: Id, slot: Slot) {
        self.slots.resize(self.slots.len().max(page + 1), 0);
        self.slots[page] = slot;
        let offset = (first - self.list.block) as u32;
        self.list.runs.push(ImportRun { offset, offset_step: 1, slot, slot_step: 1, count: PAGE as u32 });
    }

    /// It is valid until the next change.
    pub fn table(&self) -> PageTable {
        self.inputs.as_ref().map_or(PageTable::EMPTY, |inputs| PageTable {
            first_id: inputs.first + UNPAGED,
            count: (self.slots.len() * PAGE) as u64,
            end_id: Arc::as_ptr(&inputs.end),
            slots: self.slots.as_ptr(),
        })
    }

    /// Makes every later use import again. Only now is it known where the inputs end, and so the last page.
    #[inline]
    pub fn forget(&mut self) {
        if let (Some(&slot), Some(inputs)) = (self.slots.last(), &self.inputs) {
            let ImportList { block, runs, .. } = &mut self.list;
            let last = runs.iter_mut().rfind(|run| run.slot == slot).expect("each page has a run");
            last.count = last.count.min((inputs.paged().end - *block) as u32 - last.offset);
            self.slots.clear();
        }
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        size_of_val(&*self.slots) + size_of_val(&*self.list.runs)
    }
}
