//! The open recordings of this process, and which of them a message belongs to.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use ampi_tape::hook::{self, Ranks};

use super::any_tape::AnyTape;
use super::channel::Channel;
use super::journal::{Action, Edge};
use super::record::Record;
use crate::error::{Result, Site, ensure, error};
use crate::ffi::{self, Comm};
use crate::support::settings::Settings;
use crate::support::spans::{self, Activity};
use crate::transport::Membership;
use crate::wire::{Origin, RecordingId, Run, has_active, mix};

pub(crate) struct Recorder {
    pub(super) channel: Channel,
    /// The innermost is last.
    open: RefCell<Vec<Rc<Record>>>,
    messages_sent: Cell<u64>,
    world_size: usize,
}

/// All ranks, without a search among them.
struct World;

impl Ranks for World {
    fn includes(&self, _: u32) -> bool {
        true
    }
}

impl Ranks for Membership {
    fn includes(&self, world_rank: u32) -> bool {
        self.contains(world_rank)
    }
}

impl Recorder {
    /// It is collective over `world`.
    pub fn new(world: &Comm) -> Result<Self> {
        let channel = Channel::new(world.duplicate()?)?;
        Ok(Self { channel, open: RefCell::default(), messages_sent: Cell::new(0), world_size: world.size()? })
    }

    /// Notes that a communicator has been made. This must come before the channel is next polled.
    pub fn add_communicator(&self, comm_id: u64) {
        self.channel.add_communicator(comm_id);
    }

    /// Forgets a communicator that has been freed, and so has no open recording.
    pub fn remove_communicator(&self, comm_id: u64) {
        self.channel.remove_communicator(comm_id);
    }

    /// Makes `tape` the next recording of the communicator whose id is `comm_id`.
    pub fn open(&self, comm_id: u64, membership: Rc<Membership>, tape: Rc<dyn AnyTape>) -> Rc<Record> {
        let spans_the_world = membership.local.len() == self.world_size;
        ffi::begin_period();
        hook::span_ranks(tape.id(), if spans_the_world { Rc::new(World) } else { membership.clone() });
        let record = Rc::new(Record::new(self.channel.open_recording(comm_id), tape, membership, spans_the_world));
        self.open.borrow_mut().push(record.clone());
        record
    }

    pub fn close(&self, record: &Record) -> Result<()> {
        ffi::begin_period();
        self.open.borrow_mut().retain(|open| open.id != record.id);
        self.channel.close_recording(record.id, record.sweeps_begun.get(), &record.membership)
    }

    /// Whether this rank has yet to tell a neighbour that it has closed a recording.
    #[inline]
    pub fn holds_notices(&self) -> bool {
        self.channel.holds_closings()
    }

    /// Sends those notices if the channel has room for them, or they have waited long.
    pub fn send_notices_if_due(&self) -> Result<()> {
        self.channel.send_closings_if_due()
    }

    /// Sends them in any case, for a rank that is about to block in a collective of MPI's.
    #[inline]
    pub fn send_notices(&self) -> Result<()> {
        if self.holds_notices() { self.channel.send_closings() } else { Ok(()) }
    }

    /// Hands a communicator's settings down to its open recordings.
    pub fn inherit(&self, comm_id: u64, settings: Settings) {
        for record in self.open.borrow().iter().filter(|record| record.id.comm_id == comm_id) {
            record.change_settings(|_, inherited| *inherited = settings);
        }
    }

    pub fn find(&self, id: RecordingId) -> Option<Rc<Record>> {
        self.open.borrow().iter().rev().find(|record| record.id == id).cloned()
    }

    /// Waits for all ranks. Meanwhile a rank that waits for this one in a sweep is told that it will not come.
    pub fn shut_down(&self) -> Result<()> {
        self.channel.shut_down()
    }

    /// The recording that this thread's operations go to.
    #[inline]
    pub fn current(&self) -> Option<Rc<Record>> {
        self.open.borrow().last().filter(|record| record.is_innermost()).cloned()
    }

    /// As [`current`](Self::current), for a call on `Real`s. `is_active` is whether it sends variables.
    ///
    /// It is an error if the call would go unrecorded although it sends variables, or although a recording is open
    /// and the other ranks may record their part.
    pub fn required(&self, is_active: bool) -> Result<Option<Rc<Record>>> {
        let current = self.current();
        ensure!(
            current.is_some() || (!is_active && self.open.borrow().is_empty()),
            InvalidState,
            "`Real` is communicated on a tape that spans no ranks (a bare `Tape`, a preaccumulation or a parallel map): \
             communicate directly in a recording from `Communicator::record`"
        );
        Ok(current)
    }

    /// Records a message to a world rank unless it has only constants, and returns the origin to put in its stamp.
    pub fn record_send(
        &self,
        site: Site,
        time_limit: Option<f32>,
        peer: u32,
        tag: i32,
        slots: &[Run],
    ) -> Result<Option<Origin>> {
        let Some(record) = (if has_active(slots) { self.required(true)? } else { None }) else { return Ok(None) };
        ensure!(
            record.includes(peer),
            InvalidArgument,
            "active values are sent to world rank {peer}, which is outside the recording"
        );
        let message = self.messages_sent.get() + 1;
        spans::enclose(Activity::Call, site, || {
            spans::arrow(|| mix([record.membership.own().into(), message]), true);
            record.push(site, time_limit, |arena| {
                Some(Action::Sent { edge: Edge { peer, lane: 0, key: message, slots: arena.copy(slots) }, tag })
            })
        })?;
        self.messages_sent.set(message);
        Ok(Some(Origin { recording: record.id, sender: record.membership.own(), message }))
    }

    /// Records that a message was thrown away, so that its sender gets zero.
    pub fn record_discarded(&self, site: Site, origin: Option<Origin>) {
        if let Some(origin) = origin {
            // If it cannot be recorded, the sweep reports the message as never received.
            let _ = self.record_receive(site, origin, 0, |_| Run::default());
        }
    }

    /// Records an active message that has arrived. `unpack` is told whether to make variables, and gives their slots.
    pub fn record_receive(
        &self,
        site: Site,
        origin: Origin,
        reals: usize,
        unpack: impl FnOnce(bool) -> Run,
    ) -> Result<()> {
        if let Some(record) = self.current().filter(|record| record.id == origin.recording) {
            return spans::enclose(Activity::Completion, site, || {
                let (peer, key, slots) = (origin.sender, origin.message, [unpack(true)]);
                spans::arrow(|| mix([peer.into(), key]), false);
                record.push(site, None, |arena| {
                    Some(Action::Received(Edge { peer, lane: 0, key, slots: arena.copy(&slots) }))
                })
            });
        }
        unpack(false);
        let (sender, number) = (origin.sender, origin.recording.number);
        ensure!(
            self.find(origin.recording).is_none(),
            InvalidState,
            "world rank {sender} sent this message in recording {number}, but it arrives on a tape nested in that"
        );
        match hook::note_stale(reals).is_err() && self.current().is_some() {
            true => Err(error!(
                Tape,
                "strict mode: the message is stale, as world rank {sender} sent it in another recording ({number})"
            )),
            false => Ok(()),
        }
    }
}
