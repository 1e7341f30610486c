//! The variables that no operation makes: inputs, captures, imports, and the outputs of preaccumulations and opaque entries.

use super::entry::{HEADER_UNITS, Header, MAX_BLOCK_OUTPUTS, Unit, block_units};
use super::input_pages::PAGE;
use super::memory::prefetch_ahead;
use super::opaque::{Handle, Stored};
use super::recording::Recording;
use super::run::Run;
use super::{Error, ErrorKind, Id, Slot};

impl Recording {
    /// Appends reserved `data` and a `header`, an entry that makes `count` variables.
    #[inline(always)]
    fn append(&mut self, data: &[Unit], header: Header, count: usize) -> Run {
        self.stream.push_all([data, header.units()]);
        self.issue(count)
    }

    #[inline]
    fn issue(&mut self, count: usize) -> Run {
        let (start, first_slot) = (self.ids.current.end, self.ids.next_slot());
        self.ids.current.end += count as Id;
        self.status.extra_outputs += count.saturating_sub(1) as u32;
        Run { start, end: self.ids.current.end, first_slot }
    }

    /// Makes `count` variables that depend on nothing.
    #[inline]
    pub fn fresh(&mut self, count: usize) -> Option<Run> {
        if count == 0 {
            return Some(self.issue(0));
        }
        self.reserve(HEADER_UNITS, count).then(|| self.append(&[], Header::fresh(count), count))
    }

    /// Makes `count` variables whose adjoints a gradient keeps.
    pub fn input(&mut self, count: usize) -> Option<Run> {
        let run = self.fresh(count)?;
        self.ids.leading_inputs.note(run.start, count);
        match self.inputs.last_mut() {
            Some(last) if last.end == run.start => last.end = run.end,
            _ if count > 0 => self.inputs.push(run),
            _ => {}
        }
        Some(run)
    }

    /// Gives a variable of an enclosing recording a slot in this one.
    #[inline]
    pub fn capture(&mut self, id: Id) -> Slot {
        if let Some(table) = self.own_capture_table()
            && let Some(own_id) = table.capture(id)
        {
            return table.slot_of(own_id);
        }
        let Some(run) = self.fresh(1) else { return 0 };
        self.captures.push((id, run.first_slot));
        self.captured.insert(id, run.first_slot);
        run.first_slot
    }

    /// Gives a variable of another rank or thread a slot in this tape. The arguments are those of its origin.
    pub fn import(&mut self, id: Id, block: Id, rank: Option<u32>, lowest: Id) -> Slot {
        if let Some((page, index)) = self.imports.pages.place(id) {
            let first_slot =
                self.imports.pages.first_slot(page).or_else(|| self.import_page(page, id - Id::from(index)));
            return first_slot.map_or(0, |slot| slot + index);
        }
        let admitted = self.imports.admit(block, rank, lowest);
        self.absorb(0, admitted);
        self.import_admitted(id).expect("it has been admitted")
    }

    /// As [`import`](Self::import). None if the log would have to admit `id` first.
    pub fn import_admitted(&mut self, id: Id) -> Option<Slot> {
        if !self.reserve(HEADER_UNITS, 1) {
            return Some(0);
        }
        let next = self.ids.next_slot();
        let slot = self.imports.slot(id, next)?;
        if slot == next {
            self.fresh(1);
        }
        Some(slot)
    }

    /// Gives the first slot of the page that begins with the identifier `first`.
    fn import_page(&mut self, page: usize, first: Id) -> Option<Slot> {
        let slot = self.fresh(PAGE)?.first_slot;
        self.imports.pages.add(page, first, slot);
        Some(slot)
    }

    /// Appends a block with the inputs `slots`, and gives the first of its `outputs`.
    #[inline(always)]
    pub fn block(&mut self, slots: &[Slot], outputs: usize, jacobian: &[f64]) -> Option<Id> {
        assert!(jacobian.len() == slots.len() * outputs && (1..=MAX_BLOCK_OUTPUTS).contains(&outputs));
        let units = block_units::<f64>(slots.len(), outputs) + HEADER_UNITS;
        self.make_room_for::<f64>(units, outputs).then_some(())?;
        prefetch_ahead(self.stream.spare().as_ptr(), units);
        self.stream.push_all([bytemuck::cast_slice(jacobian), slots, Header::block(slots.len(), outputs).units()]);
        Some(self.issue(outputs).start)
    }

    /// Appends an opaque entry that holds `bytes`. It gets a slot even without outputs, as every entry has one.
    pub fn opaque(&mut self, handle: &Handle, outputs: usize, bytes: usize) -> Option<Run> {
        if matches!(handle, Handle::Local(_)) && self.is_worker() {
            let message = "an external function can be called only on the thread that opened the recording";
            self.poison(Error::new(ErrorKind::Unsupported, message));
            return None;
        }
        self.status.charged += bytes;
        let outputs = outputs.max(1);
        if !self.reserve(1 + HEADER_UNITS, outputs) {
            return None;
        }
        let run = self.append(&[self.opaques.len() as Unit], Header::opaque(outputs), outputs);
        self.opaques.push(Stored { handle: handle.clone(), first_slot: run.first_slot, bytes });
        Some(run)
    }
}
