//! Who sends which adjoints to whom in the sweep of one range.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Peer;
use super::inbound::Inbound;
use super::outbound::Outbound;
use super::request::{List, ListKey, Request};
use super::tape_sweep::TapeLists;
use super::workers::Routes;
use crate::engine::origin::Origin;
use crate::engine::recording::Recording;
use crate::engine::stack::{self, Stack};
use crate::engine::{Error, ErrorKind, Id, Position, Result, Slot, TapeId};

/// One process's share of the lists. They serve every sweep of the same range, until a rewind.
pub struct Lists {
    pub(super) name: TapeId,
    pub(super) range: [Position; 2],
    rewinds: usize,
    /// The recording's own tape first, and then its workers'.
    pub(super) tapes: Vec<TapeLists>,
    pub(super) routes: Arc<Routes>,
    /// What importers have announced, with its tape. The map puts it in an order that timing cannot change.
    announced: BTreeMap<(Peer, ListKey), (usize, Inbound)>,
    seeds: BTreeMap<Peer, Vec<Seed>>,
    /// How many of this process's imports and seeds their owners found stale.
    stale: usize,
    is_handed_over: bool,
}

struct Seed {
    tape: usize,
    slot: Slot,
    direction: usize,
    words: Vec<u64>,
}

/// The slots that each tape has in the range.
fn slot_ranges(recording: &Recording, [start, end]: [Position; 2]) -> Vec<std::ops::Range<Slot>> {
    let ranges = [[start, end]].into_iter().chain(recording.workers.ranges(start, end));
    ranges.map(|[start, end]| start.place.slot..end.place.slot).collect()
}

fn describe(peer: Peer) -> String {
    peer.map_or("a thread".into(), |rank| format!("rank {rank}"))
}

impl Lists {
    /// Whether this process has anything for the lists of a sweep from `end` back to `start`.
    #[inline]
    pub fn are_needed(name: TapeId, start: Position, end: Position) -> bool {
        stack::with_open(name, |recording| {
            recording.imports.lists().any(|list| list.within(start.place.slot..end.place.slot).next().is_some())
                || !recording.workers.open.is_empty()
                || recording.status.for_owners.has_any()
        })
    }

    /// Begins the lists, and gives the request for each rank that owns some of the imports.
    pub fn new(name: TapeId, start: Position, end: Position) -> Result<(Self, Vec<(u32, Request)>)> {
        let (mut lists, mut requests) = stack::with_open(name, |recording| {
            recording.check()?;
            recording.check_range(start, end)?;
            Ok(Self::of_importer(recording, [start, end]))
        })?;
        if let Some(own) = requests.remove(&None) {
            let stale = lists.accept_from(None, own)?;
            lists.note_stale(stale);
        }
        Ok((lists, requests.into_iter().filter_map(|(peer, request)| Some((peer?, request))).collect()))
    }

    fn of_importer(recording: &Recording, range: [Position; 2]) -> (Self, BTreeMap<Peer, Request>) {
        let (mut requests, mut tapes, mut key) = (BTreeMap::<Peer, Request>::new(), Vec::new(), 0);
        for (tape, slots) in recording.tapes().zip(slot_ranges(recording, range)) {
            let mut outbound = Vec::new();
            for source in tape.imports.lists() {
                let runs: Vec<_> = source.within(slots.clone()).collect();
                if !runs.is_empty() {
                    // What a worker took from a rank outside this recording is an enclosing recording's business.
                    let peer = source.rank.filter(|&rank| recording.spans(rank));
                    let offsets = runs.iter().map(|run| [run.offset, run.offset_step, run.count, 0]);
                    key += 1;
                    requests.entry(peer).or_default().lists.push(List {
                        key,
                        block: source.block,
                        runs: offsets.collect(),
                    });
                    outbound.push(Outbound { peer, key, runs });
                }
            }
            tapes.push(TapeLists { inbound: Vec::new(), outbound });
        }
        for (&rank, seeds) in &recording.status.for_owners.seeds {
            requests.entry(Some(rank)).or_default().seeds.clone_from(seeds);
        }
        for &(rank, id) in &recording.status.for_owners.combined_early {
            requests.entry(Some(rank)).or_default().combined_early.push(id);
        }
        let lists = Self {
            name: recording.name,
            range,
            rewinds: recording.status.rewinds,
            tapes,
            routes: Arc::default(),
            announced: BTreeMap::new(),
            seeds: BTreeMap::new(),
            stale: 0,
            is_handed_over: false,
        };
        (lists, requests)
    }

    /// Takes the request of the importer `rank`, and says how many of its identifiers are stale.
    pub fn accept(&mut self, rank: u32, request: Request) -> Result<usize> {
        self.accept_from(Some(rank), request)
    }

    fn accept_from(&mut self, peer: Peer, request: Request) -> Result<usize> {
        stack::with_level(self.name, |stack, level| {
            let mut owner = Owner { stack, level, peer, stale: 0 };
            if request.combined_early.iter().any(|&id| owner.recording().find(id).is_some()) {
                let message = format!(
                    "a reduction op on {} combined values of this recording before that rank had opened it; \
                     open the recording on all ranks before any starts the reduction",
                    describe(peer)
                );
                return Err(Error::new(ErrorKind::ForeignValue, message));
            }
            let ends = slot_ranges(owner.recording(), self.range);
            for list in &request.lists {
                let (tape, inbound) = owner.expect(list)?;
                let recording = owner.recording().tapes().nth(tape).expect("it was found there");
                check_fit(recording, &inbound, ends[tape].end)?;
                self.announced.insert((peer, list.key), (tape, inbound));
            }
            for seed in request.seeds.chunks(2 + owner.recording().value_type.words) {
                let found = owner.recording().find(seed[0]);
                let (tape, slot) = found.map_or_else(|| owner.other_slot(seed[0]).map(|slot| (0, slot)), Ok)?;
                self.seeds.entry(peer).or_default().push(Seed {
                    tape,
                    slot,
                    direction: seed[1] as usize,
                    words: seed[2..].to_vec(),
                });
            }
            Ok(owner.stale)
        })
    }

    /// Takes an owner's answer to this process's request.
    pub fn note_stale(&mut self, count: usize) {
        self.stale += count;
    }

    /// In strict mode, fails if an owner found something stale. Call it once all have answered.
    pub fn check_stale(&self) -> Result<()> {
        stack::with_open(self.name, |recording| recording.check_stale(self.stale))
    }

    /// Ends the lists, once every request has been accepted.
    pub fn complete(&mut self) -> Result<()> {
        let mut routes = Routes::default();
        for (key, (tape, inbound)) in std::mem::take(&mut self.announced) {
            routes.insert(key, (tape, self.tapes[tape].inbound.len()));
            self.tapes[tape].inbound.push(inbound);
        }
        self.routes = Arc::new(routes);
        self.check_stale()
    }

    /// Whether they serve another sweep from `end` back to `start`, as far as this process can tell.
    pub fn serve(&self, start: Position, end: Position) -> bool {
        stack::with_open(self.name, |recording| {
            let fits = |(tape, lists): (&Recording, &TapeLists)| {
                lists.inbound.iter().all(|inbound| check_fit(tape, inbound, Slot::MAX).is_ok())
            };
            (self.range, self.rewinds, self.tapes.len())
                == ([start, end], recording.status.rewinds, recording.tapes().count())
                && !recording.status.for_owners.has_any()
                && recording.check_stale(self.stale).is_ok()
                && recording.tapes().zip(&self.tapes).all(fits)
        })
    }

    /// Whether any list is with another rank.
    pub(super) fn has_ranks(&self) -> bool {
        self.routes.keys().any(|(peer, _)| peer.is_some())
            || self.tapes.iter().flat_map(|tape| &tape.outbound).any(|list| list.peer.is_some())
    }

    /// Now that the sweep is sure to begin, makes the changes to the recording that the requests stand for.
    pub(super) fn hand_over(&mut self, recording: &mut Recording) -> Result<()> {
        if std::mem::replace(&mut self.is_handed_over, true) {
            return Ok(());
        }
        recording.status.for_owners = Default::default();
        recording.count_stale_imports(self.range[0].place.slot..self.range[1].place.slot, self.stale);
        for Seed { tape, slot, direction, words } in std::mem::take(&mut self.seeds).into_values().flatten() {
            recording.tape_mut(tape).add_seed(slot, direction, bytemuck::cast_slice(&words))?;
        }
        Ok(())
    }
}

/// Fails if an adjoint would come for a variable whose entry the sweep up to `end` cannot pass it through.
fn check_fit(tape: &Recording, inbound: &Inbound, end: Slot) -> Result<()> {
    let place = if inbound.highest_slot() >= end {
        "after the end of its own range"
    } else if !tape.swept.is_empty() && inbound.has_own_slot(|slots| tape.swept.overlaps(slots)) {
        "in a part that it has swept and not cleared"
    } else {
        return Ok(());
    };
    let message = format!("the ranges do not fit: {} uses a value that its owner made {place}", describe(inbound.peer));
    Err(Error::new(ErrorKind::InvalidPosition, message))
}

/// Turns one importer's identifiers into slots.
struct Owner<'a> {
    stack: &'a mut Stack,
    level: usize,
    peer: Peer,
    stale: usize,
}

impl Owner<'_> {
    fn recording(&self) -> &Recording {
        &self.stack.open_recordings()[self.level]
    }

    /// The tape that the list is for, and what that is to expect.
    fn expect(&mut self, list: &List) -> Result<(usize, Inbound)> {
        let tape = self.recording().tapes().position(|tape| tape.ids.has_run_in(list.block)).unwrap_or(0);
        let mut inbound = Inbound::new(self.peer);
        for &[first, step, count, _] in &list.runs {
            let id = |index: u32| list.block + Id::from(first.wrapping_add(step.wrapping_mul(index)));
            let unwrapped_last = id(0).wrapping_add_signed(i64::from(step as i32) * i64::from(count - 1));
            let ids = &self.stack.at(self.level).tape_mut(tape).ids;
            if let Some(slot) = ids.run_of(id(0)).and_then(|run| run.slot(unwrapped_last).and(run.slot(id(0)))) {
                inbound.expect_own(slot, step, count);
                continue;
            }
            for id in (0..count).map(id) {
                match self.stack.at(self.level).tape_mut(tape).ids.slot(id) {
                    Some(slot) => inbound.expect_own(slot, 0, 1),
                    None if tape == 0 => inbound.expect_other(self.other_slot(id)?),
                    None => {
                        self.stale += 1;
                        inbound.expect_other(0);
                    }
                }
            }
        }
        Ok((tape, inbound))
    }

    /// The slot for an identifier that none of the recording's tapes has made: 0 if it is stale.
    fn other_slot(&mut self, id: Id) -> Result<Slot> {
        match self.stack.origin(self.level, id) {
            Origin::Known(slot) => Ok(slot),
            Origin::Enclosing => {
                let recording = self.stack.at(self.level);
                let slot = recording.capture(id);
                recording.check_poison().map(|()| slot)
            }
            Origin::Stale | Origin::Import { .. } => {
                self.stale += 1;
                Ok(0)
            }
            Origin::Refused(error) => Err(Error::new(
                error.kind(),
                format!("{} uses a value that its owner cannot take: {error}", describe(self.peer)),
            )),
        }
    }
}
