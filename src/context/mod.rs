//! What a communicator's handles and requests share.

mod pause;

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use self::pause::PauseState;
use crate::adjoint::Recorder;
use crate::error::{Result, Site, ensure};
use crate::ffi::{Comm, OwnedSend, Unawaited};
use crate::support::settings::Settings;
use crate::transport::{Membership, SideChannel};
use crate::wire::{Origin, Run};

/// What all communicators of one [`run`](crate::run) share.
pub(crate) struct JobState {
    pub recorder: Recorder,
    pub side_channel: SideChannel,
    /// `MPI_TAG_UB`.
    pub tag_bound: i32,
    pub buffered_sends: RefCell<Unawaited<OwnedSend>>,
    communicators_made: Cell<u64>,
}

impl JobState {
    /// It is collective over `world`.
    pub fn new(world: &Comm, tag_bound: i32) -> Result<Self> {
        let (recorder, side_channel) = (Recorder::new(world)?, SideChannel::new(world.duplicate()?));
        Ok(Self {
            recorder,
            side_channel,
            tag_bound,
            buffered_sends: RefCell::default(),
            communicators_made: Cell::new(0),
        })
    }
}

/// A block's partner in a neighbour collective. If two ranks are neighbours more than once, `lane` says which block
/// of one belongs to which of the other.
#[derive(Clone, Copy)]
pub(crate) struct Neighbour {
    pub rank: Option<usize>,
    pub lane: u32,
}

pub(crate) struct Topology {
    pub sources: Vec<Neighbour>,
    pub destinations: Vec<Neighbour>,
    /// If MPI's neighbour collectives cannot be trusted with this topology, the blocks travel as messages on this
    /// duplicate, apart from the user's.
    pub private: Option<Comm>,
}

/// One communicator: MPI's handle, and what ampi knows about it.
pub(crate) struct Context {
    pub raw: Comm,
    /// A sum of the members' hashes, and so the same on all of them. No later communicator has it.
    pub id: u64,
    pub membership: Rc<Membership>,
    pub topology: Option<Topology>,
    pub settings: Cell<Settings>,
    pub job: Rc<JobState>,
    /// How many partitioned requests have been set up, by whether they send, their partner and their tag.
    pub partitioned_made: RefCell<FxHashMap<(bool, usize, i32), u64>>,
    collectives_begun: Cell<u64>,
    private: OnceCell<Rc<Context>>,
}

impl Context {
    /// It is collective over `raw`. A caller that knows the `membership` saves asking MPI for it.
    pub fn new(job: Rc<JobState>, raw: Comm, membership: Option<Rc<Membership>>, settings: Settings) -> Result<Self> {
        let membership = match membership {
            Some(known) => known,
            None => {
                let remote = raw.remote_size()?.map(|_| raw.ranks_in(job.side_channel.comm(), true)).transpose()?;
                Rc::new(Membership::new(raw.ranks_in(job.side_channel.comm(), false)?, remote, raw.rank()?))
            }
        };
        job.communicators_made.set(job.communicators_made.get() + 1);
        let id = raw.all_reduce_sum(crate::wire::mix([membership.own().into(), job.communicators_made.get()]))?;
        job.recorder.add_communicator(id);
        Ok(Self {
            raw,
            id,
            membership,
            topology: None,
            settings: Cell::new(settings),
            job,
            partitioned_made: RefCell::default(),
            collectives_begun: Cell::new(0),
            private: OnceCell::new(),
        })
    }

    /// It is collective.
    pub fn with_topology(mut self, sources: Vec<Neighbour>, destinations: Vec<Neighbour>) -> Result<Self> {
        // The libraries mix up the blocks of a neighbour that is listed twice, and MPICH those that a rank sends itself.
        let has_repeats = |neighbours: &[Neighbour]| {
            let mut seen = FxHashSet::from_iter([self.membership.rank]);
            !neighbours.iter().filter_map(|neighbour| neighbour.rank).all(|rank| seen.insert(rank))
        };
        let needs_messages = self.raw.all_reduce_sum((has_repeats(&sources) || has_repeats(&destinations)).into())? > 0;
        let private = needs_messages.then(|| self.raw.duplicate()).transpose()?;
        self.topology = Some(Topology { sources, destinations, private });
        Ok(self)
    }

    /// A context of the same ranks, topology and hints of ampi's. It is collective.
    pub fn duplicate(&self) -> Result<Self> {
        self.job.recorder.send_notices()?;
        let (raw, settings) = (self.raw.duplicate()?, self.settings.get());
        let duplicate = Self::new(self.job.clone(), raw, Some(self.membership.clone()), settings.inherited())?;
        match &self.topology {
            Some(topology) => duplicate.with_topology(topology.sources.clone(), topology.destinations.clone()),
            None => Ok(duplicate),
        }
    }

    /// A duplicate for the drivers' own messages. The first call is collective.
    pub fn private(&self) -> Result<Rc<Self>> {
        if let Some(private) = self.private.get() {
            return Ok(private.clone());
        }
        let private = self.duplicate()?;
        private.settings.set(Settings { checks: None, ..private.settings.get() });
        Ok(self.private.get_or_init(|| private.into()).clone())
    }

    pub fn is_intercommunicator(&self) -> bool {
        self.membership.remote.is_some()
    }

    pub fn refuse_intercommunicator(&self) -> Result<()> {
        ensure!(
            !self.is_intercommunicator(),
            InvalidArgument,
            "this call is not for an intercommunicator: merge it first"
        );
        Ok(())
    }

    /// The key of the next collective, which is the same on all ranks.
    pub fn upcoming_collective(&self) -> u64 {
        crate::wire::mix([self.id, self.collectives_begun.get()])
    }

    /// Notes that a collective has begun, whatever its scalar.
    #[inline]
    pub fn count_collective(&self) {
        self.collectives_begun.set(self.collectives_begun.get() + 1);
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        self.job.recorder.remove_communicator(self.id);
    }
}

/// One call of the user's: its communicator, its place in the program, and the hints that were set on its request.
#[derive(Clone)]
pub(crate) struct Caller {
    pub context: Rc<Context>,
    pub site: Site,
    pub hints: Settings,
}

impl Caller {
    pub fn recorder(&self) -> &Recorder {
        &self.context.job.recorder
    }

    /// As [`Recorder::record_send`], to a rank of the communicator.
    pub fn record_send(&self, rank: usize, tag: i32, slots: &[Run]) -> Result<Option<Origin>> {
        let peer = self.context.membership.peers()[rank];
        self.recorder().record_send(self.site, self.hints.sweep_time_limit, peer, tag, slots)
    }

    /// Unpacks a message, and records it if it is active. `unpack` is told whether to make variables.
    pub fn record_receive(&self, origin: Option<Origin>, reals: usize, unpack: impl FnOnce(bool) -> Run) -> Result<()> {
        match origin {
            Some(origin) => self.recorder().record_receive(self.site, origin, reals, unpack),
            None => {
                unpack(false);
                Ok(())
            }
        }
    }
}
