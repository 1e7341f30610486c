//! What one rank keeps of one recording: its tape, its journal and its replicated inputs.

mod open_requests;
mod replicated;

use std::cell::{Cell, RefCell};
use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use ampi_tape::hook::{self, Lists, Signature};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

pub(crate) use self::open_requests::OpenRequestGuard;
use self::open_requests::OpenRequests;
pub(crate) use self::replicated::Replicated;
use super::any_tape::AnyTape;
use super::journal::{
    Action, Arena, CollectiveAdjoint, CollectiveEnd, CollectiveStart, Description, Event, Journal, Mark, OutOfMemory,
    Schedule,
};
use super::rule::Rule;
use crate::error::{Result, Site, ensure, error};
use crate::ffi;
use crate::support::settings::Settings;
use crate::transport::Membership;
use crate::wire::{RecordingId, Run, mix};

/// A place in a [`Recording`](crate::Recording), to sweep from, sweep to or rewind to.
///
/// In one recording, later positions compare greater.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    pub(crate) tape: ampi_tape::Position,
    pub(super) mark: Mark,
    /// One of the requests that were open there.
    pub(super) open_request: Option<Site>,
}

impl PartialEq for Position {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Position {}

impl PartialOrd for Position {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Position {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.tape, self.mark).cmp(&(other.tape, other.mark))
    }
}

/// The state behind a [`Recording`](crate::Recording), whatever its value type.
pub(crate) struct Record {
    pub id: RecordingId,
    pub tape: Rc<dyn AnyTape>,
    pub start: Position,
    pub membership: Rc<Membership>,
    /// The recording's own settings, and those that it inherits from its communicator.
    settings: Cell<[Settings; 2]>,
    /// The inputs that are shared, by the id of the communicator that shares them.
    pub replicated: RefCell<BTreeMap<u64, Replicated>>,
    pub(super) spans_the_world: bool,
    pub(super) journal: RefCell<Journal>,

    /// The lists of imports from the last sweep that had any.
    pub(super) import_lists: Cell<Option<Lists>>,
    pub(super) sweeps_begun: Cell<u32>,
    /// The regions that have events, each with the seconds that sweeps have waited there.
    pub(super) regions: RefCell<IndexMap<Option<Arc<str>>, f64, FxBuildHasher>>,
    requests: OpenRequests,
}

impl Record {
    pub(super) fn new(
        id: RecordingId,
        tape: Rc<dyn AnyTape>,
        membership: Rc<Membership>,
        spans_the_world: bool,
    ) -> Self {
        Self {
            id,
            start: Position { tape: tape.position(), mark: Mark::default(), open_request: None },
            tape,
            membership,
            settings: Cell::default(),
            replicated: RefCell::default(),
            spans_the_world,
            journal: RefCell::default(),

            import_lists: Cell::new(None),
            sweeps_begun: Cell::new(0),
            regions: RefCell::default(),
            requests: OpenRequests::default(),
        }
    }

    /// The settings in use.
    pub fn settings(&self) -> Settings {
        let [own, inherited] = self.settings.get();
        own.or(inherited)
    }

    /// `change` gets the recording's own settings, and its communicator's.
    pub fn change_settings(&self, change: impl FnOnce(&mut Settings, &mut Settings)) {
        let [mut own, mut inherited] = self.settings.get();
        change(&mut own, &mut inherited);
        self.settings.set([own, inherited]);
        self.tape.apply_settings(self.settings());
    }

    /// Whether this thread's operations go to this recording, and not to a tape nested in it.
    pub fn is_innermost(&self) -> bool {
        hook::innermost() == Some(self.tape.id())
    }

    /// Whether this rank takes part in the recording.
    pub fn includes(&self, world_rank: u32) -> bool {
        self.spans_the_world || self.membership.contains(world_rank)
    }

    pub fn includes_all(&self, group: &Rc<Membership>) -> bool {
        self.spans_the_world || Rc::ptr_eq(group, &self.membership) || group.everyone().all(|rank| self.includes(rank))
    }

    pub fn position(&self) -> Position {
        let open_request = self.requests.first();
        Position { tape: self.tape.position(), mark: self.journal.borrow().end(), open_request }
    }

    pub fn rewind(&self, position: Position) -> Result<()> {
        if let Some(site) = position.open_request.or(self.position().open_request) {
            return Err(error!(InvalidState, "the request started by {site} is open across one end of the rewind"));
        }
        ensure!(self.is_innermost(), InvalidState, "a nested recording is open");
        let mut journal = self.journal_to_write()?;
        ensure!(journal.has(position.mark), InvalidArgument, "the position lies behind an earlier rewind");
        self.tape.rewind(position.tape)?;
        ffi::begin_period();
        hook::charge(-(journal.rewind(position.mark) as isize));
        self.replicated.borrow_mut().retain(|_, inputs| {
            inputs.rewind(position.tape);
            !inputs.is_empty()
        });
        Ok(())
    }

    /// Turns the replicated inputs' summed adjoints back into shares, so that more can be added to them.
    pub fn replicated_sums_to_shares(&self) {
        self.replicated.borrow_mut().values_mut().for_each(|inputs| inputs.sums_to_shares(&*self.tape));
    }

    /// Each region's name, its sends and collectives, and the seconds that sweeps have waited there.
    pub fn traffic_by_region(&self) -> Vec<(Option<String>, usize, f64)> {
        let (regions, journal) = (self.regions.borrow(), self.journal.borrow());
        let mut rows: Vec<_> =
            regions.iter().map(|(name, &waited)| (name.as_deref().map(String::from), 0, waited)).collect();
        for event in journal.between(Mark::default(), journal.end()) {
            rows[event.region as usize].1 +=
                usize::from(matches!(event.action, Action::Sent { .. } | Action::CollectiveStart { .. }));
        }
        rows
    }

    pub fn open_request(&self, site: Site) -> OpenRequestGuard {
        self.requests.open(site)
    }

    /// A sweep has the journal borrowed, so this refuses what an external adjoint would add to it.
    fn journal_to_write(&self) -> Result<std::cell::RefMut<'_, Journal>> {
        let refusal = |_| error!(InvalidState, "the recording is being swept: communicate `f64`, or nest a recording");
        self.journal.try_borrow_mut().map_err(refusal)
    }

    /// Appends the action that `build` makes in the journal's arena, at the present end of the tape.
    ///
    /// The journal counts towards the tape's memory. Once the tape is full or poisoned no sweep can succeed, so the
    /// journal stops growing. The call itself goes on, and the next sweep reports the cause on all ranks.
    pub(super) fn push(
        &self,
        site: Site,
        time_limit: Option<f32>,
        build: impl for<'a> FnOnce(&'a Arena) -> Option<Action<'a>>,
    ) -> Result<()> {
        let mut journal = self.journal_to_write()?;
        if self.tape.check().is_err() {
            return Ok(());
        }
        let (name, mut regions) = (hook::current_region(), self.regions.borrow_mut());
        let region = regions.get_index_of(&name).unwrap_or_else(|| regions.insert_full(name, 0.0).0) as u32;
        let position = self.tape.position();
        match journal.push(|arena| Some(Event { position, site, time_limit, region, action: build(arena)? })) {
            Ok(bytes) => hook::charge(bytes as isize),
            Err(OutOfMemory(bytes)) => hook::note_refused(bytes),
        }
        Ok(())
    }

    pub fn push_collective_start(
        &self,
        site: Site,
        time_limit: Option<f32>,
        group: &Rc<Membership>,
        build: impl for<'a> FnOnce(&'a Arena) -> CollectiveStart<'a>,
    ) -> Result<()> {
        let mut journal = self.journal_to_write()?;
        if self.tape.check().is_err() {
            return Ok(());
        }
        let group = journal.group_index(group);
        drop(journal);
        self.push(site, time_limit, |arena| Some(Action::CollectiveStart { start: arena.one(build(arena))?, group }))
    }

    pub fn push_collective_end(
        &self,
        site: Site,
        build: impl for<'a> FnOnce(&'a Arena) -> CollectiveEnd<'a>,
    ) -> Result<()> {
        self.push(site, None, |arena| arena.one(build(arena)).map(Action::CollectiveEnd))
    }

    /// Records the start and the end of a blocking collective that sums or copies `result_reals` values.
    ///
    /// `result` has the slots of what it gave this rank. For the other arguments, see [`CollectiveAdjoint`].
    pub fn push_whole_collective(
        &self,
        site: Site,
        group: &Rc<Membership>,
        (key, schedule, result_reals): (u64, Schedule<'static>, usize),
        operand_slots: &[Run],
        result: Option<Run>,
    ) -> Result<()> {
        self.push_collective_start(site, None, group, |arena| {
            let operand_slots = arena.copy(operand_slots);
            let adjoint =
                CollectiveAdjoint { key, schedule, rule: Rule::Sum, operand: &[], operand_slots, result_reals };
            CollectiveStart {
                key,
                checksum: group.ring_share(mix([key, result_reals as u64])),
                description: Description { item: &Signature::EMPTY, count: 0, op: None, root: None },
                sent: &[],
                expected: &[],
                adjoints: arena.copy(&[adjoint]),
            }
        })?;
        self.push_collective_end(site, |arena| {
            let result = result.map(|slots| (key, arena.copy(&[slots])));
            CollectiveEnd { key, received: &[], result, winners: &[] }
        })
    }

    /// Makes the sweep wait here until all of `group` have come.
    ///
    /// The tape's entry before it may then block in MPI, where it would not forward other ranks' adjoint messages.
    pub fn push_barrier(&self, site: Site, group: &Rc<Membership>, key: u64) -> Result<()> {
        // An all-reduce of one constant needs every rank, and changes no adjoint.
        let constant = Run::consecutive(0, 1);
        self.push_whole_collective(site, group, (key, Schedule::AllReduce, 1), &[constant], Some(constant))?;
        let Some(slot) = hook::last_opaque_slot(self.tape.id()) else { return Ok(()) };
        self.push(site, None, |_| Some(Action::ExternalEnd(slot)))
    }
}
