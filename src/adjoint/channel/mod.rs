//! The channel: the private communicator that carries all adjoint messages of a process.
//!
//! MPI delivers fastest into a receive that is posted already, so a receive of [`LONGEST_SHORT`] bytes from any rank
//! always is. A longer message goes under a tag of its own, and an empty short one announces it. Messages of one tag
//! from one rank do not overtake each other (MPI 3.1, section 3.5), so each announcement gets the right long message.

mod closings;
mod comm_state;
mod inbox;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use self::closings::Closings;
pub(super) use self::comm_state::Notice;
use self::comm_state::{CommSweepState, WaitingRank};
pub(super) use self::inbox::{Address, Inbox, SweepId};
use crate::error::{Error, Result, error};
use crate::ffi::{Call, Comm, Peer, PendingCall, Unit};
use crate::support::pool::Bytes;
use crate::transport::{Membership, PrivateComm};
use crate::wire::RecordingId;

const LONGEST_SHORT: usize = 2048;
const SHORT_TAG: i32 = 0;
const LONG_TAG: i32 = 1;

/// A message's [`SweepId`] and [`Address`]. They follow the adjoints, which can thus be used where they arrive.
type Trailer = [u64; 4];

type ShortReceive = PendingCall<(Rc<Comm>, [u8; LONGEST_SHORT])>;

pub(crate) struct Channel {
    private: PrivateComm,
    short_receive: RefCell<ShortReceive>,
    /// This process's world rank.
    pub rank: u32,
    inboxes: RefCell<FxHashMap<SweepId, Rc<Inbox>>>,
    /// By the id of each communicator that this process has, and has not freed.
    states: RefCell<FxHashMap<u64, CommSweepState>>,
    closings: RefCell<Closings>,
    is_ending: Cell<bool>,
}

fn post(receive: &mut ShortReceive) -> Result<()> {
    let from = Peer::new(None, Some(SHORT_TAG));
    receive.start(|(comm, bytes)| Ok(Call::Receive { comm, bytes, unit: Unit::words(), from }))
}

impl Channel {
    /// `comm` is a duplicate of the world.
    pub fn new(comm: Comm) -> Result<Self> {
        let (rank, private) = (comm.rank()? as u32, PrivateComm::new(comm));
        let mut receive = PendingCall::new(Box::new((private.comm.clone(), [0; _])));
        post(&mut receive)?;
        let (inboxes, states, closings, is_ending) = Default::default();
        Ok(Self { private, short_receive: receive.into(), rank, inboxes, states, closings, is_ending })
    }

    pub fn add_communicator(&self, comm_id: u64) {
        self.states.borrow_mut().insert(comm_id, CommSweepState::default());
    }

    pub fn remove_communicator(&self, comm_id: u64) {
        self.states.borrow_mut().remove(&comm_id);
        self.inboxes.borrow_mut().retain(|sweep, _| sweep.recording.comm_id != comm_id);
    }

    /// For the communicator of an open recording.
    pub fn with_state<T>(&self, comm_id: u64, action: impl FnOnce(&mut CommSweepState) -> T) -> T {
        self.try_with_state(comm_id, action).expect("a recording keeps its communicator")
    }

    /// For the communicator that a message names. If that is unknown it has been freed, and the message is of no use.
    ///
    /// It cannot be one that is yet to be made: making it is collective, and the channel is not polled meanwhile.
    fn try_with_state<T>(&self, comm_id: u64, action: impl FnOnce(&mut CommSweepState) -> T) -> Option<T> {
        self.states.borrow_mut().get_mut(&comm_id).map(action)
    }

    pub fn open_recording(&self, comm_id: u64) -> RecordingId {
        RecordingId { comm_id, number: self.with_state(comm_id, CommSweepState::open_recording) }
    }

    /// Closes a recording after so many `sweeps`.
    ///
    /// The neighbours in the tree are told at once, without being asked: this rank may next block inside MPI, where it
    /// could not answer one that waits for it in a further sweep.
    pub fn close_recording(&self, recording: RecordingId, sweeps: u32, membership: &Membership) -> Result<()> {
        self.with_state(recording.comm_id, |state| state.close_recording(recording.number));
        self.inboxes.borrow_mut().retain(|sweep, _| sweep.recording != recording);
        for neighbour in membership.tree_neighbours() {
            self.closings.borrow_mut().push(neighbour, SweepId { recording, number: sweeps });
        }
        self.send_closings_if_due()?;
        while self.poll()? {}
        Ok(())
    }

    /// Whether notices of closed recordings are being held back.
    #[inline]
    pub fn holds_closings(&self) -> bool {
        !self.closings.borrow().is_empty()
    }

    pub fn send_closings_if_due(&self) -> Result<()> {
        self.private.release_sends()?;
        let are_due = self.closings.borrow_mut().are_due(self.private.unfinished_sends());
        if are_due { self.send_closings() } else { Ok(()) }
    }

    pub fn send_closings(&self) -> Result<()> {
        let closings = self.closings.borrow_mut().take();
        closings.into_iter().try_for_each(|(neighbour, mut others)| {
            others.pop().map_or(Ok(()), |last| self.notify(last, neighbour, &Notice::Closed { others }))
        })
    }

    /// The sweep's inbox. It is made on first use, since a message may arrive before this rank begins the sweep.
    pub fn inbox(&self, sweep: SweepId) -> Rc<Inbox> {
        self.inboxes.borrow_mut().entry(sweep).or_insert_with(|| Inbox::new(sweep).into()).clone()
    }

    pub fn end_sweep(&self, sweep: SweepId) -> Result<()> {
        self.inboxes.borrow_mut().remove(&sweep);
        self.with_state(sweep.recording.comm_id, |state| state.end_sweep(sweep));
        // The last messages should leave before the program computes again. But those of a failed sweep may never be
        // received, so this only tries for a moment.
        for _ in 0..100 {
            if self.private.release_sends()? {
                break;
            }
        }
        Ok(())
    }

    /// Sends whole words, and never blocks.
    pub fn send(&self, sweep: SweepId, to: Address, mut bytes: Bytes) -> Result<()> {
        if to.peer == self.rank {
            self.inbox(sweep).insert(to, bytes);
            return Ok(());
        }
        let numbers = u64::from(sweep.recording.number) << 32 | u64::from(sweep.number);
        let trailer: Trailer = [sweep.recording.comm_id, numbers, to.key, to.round.into()];
        bytes.append(bytemuck::bytes_of(&trailer));
        if bytes.len() > LONGEST_SHORT {
            self.private.send(std::mem::take(&mut bytes), to.peer, LONG_TAG)?;
        }
        self.private.send(bytes, to.peer, SHORT_TAG)
    }

    pub fn notify(&self, sweep: SweepId, peer: u32, notice: &Notice) -> Result<()> {
        self.send(sweep, Address { key: 0, round: Address::NOTICE, peer }, encode(notice))
    }

    /// The next message with its sender, if one has arrived.
    fn receive(&self) -> Result<Option<(u32, Bytes)>> {
        let receive = &mut *self.short_receive.borrow_mut();
        let (has_arrived, outcome) = (receive.handle().test_checked()?, receive.handle().outcome());
        let Some((sender, _)) = outcome.envelope.filter(|_| has_arrived) else { return Ok(None) };
        let short = Bytes::copy_of(&receive.state().expect("it has completed").1[..outcome.bytes]);
        post(receive)?;
        self.private.count_received();
        let bytes = if short.is_empty() { self.private.receive(sender as u32, LONG_TAG)? } else { short };
        Ok(Some((sender as u32, bytes)))
    }

    /// Sorts the next message into its sweep's inbox, and says whether there was one.
    pub fn poll(&self) -> Result<bool> {
        let Some((peer, mut bytes)) = self.receive()? else { return Ok(false) };
        let payload = bytes.len() - size_of::<Trailer>();
        let [comm_id, numbers, key, round]: Trailer = bytemuck::pod_read_unaligned(&bytes[payload..]);
        bytes.truncate(payload);
        let recording = RecordingId { comm_id, number: (numbers >> 32) as u32 };
        let (sweep, from) = (SweepId { recording, number: numbers as u32 }, Address { key, round: round as u32, peer });
        if from.round == Address::NOTICE {
            self.handle_notice(sweep, peer, decode(&bytes))?;
        } else if let Some(inbox) = self.inbox_unless_past(sweep) {
            inbox.insert(from, bytes);
        }
        Ok(true)
    }

    fn inbox_unless_past(&self, sweep: SweepId) -> Option<Rc<Inbox>> {
        let known = self.inboxes.borrow().get(&sweep).cloned();
        let is_past = || self.try_with_state(sweep.recording.comm_id, |state| state.is_past(sweep)).unwrap_or(true);
        known.or_else(|| (!is_past()).then(|| self.inbox(sweep)))
    }

    fn handle_notice(&self, sweep: SweepId, rank: u32, notice: Notice) -> Result<()> {
        let RecordingId { comm_id, number } = sweep.recording;
        match notice {
            Notice::Closed { others } => {
                for sweep in others.into_iter().chain([sweep]) {
                    self.try_with_state(sweep.recording.comm_id, |state| state.note_closed(sweep, rank));
                }
            }
            Notice::Waiting { .. } if self.is_ending.get() => {
                let error = error!(SweepSkipped, "rank {} ended without this sweep of recording {number}", self.rank);
                self.notify(sweep, rank, &Notice::abort(&error))?;
            }
            Notice::Waiting { opened } => {
                self.try_with_state(comm_id, |state| state.waiting = Some(WaitingRank { rank, sweep, opened }));
            }
            Notice::Abort { kind, reason } => {
                if let Some(inbox) = self.inbox_unless_past(sweep) {
                    inbox.abort(Error::new(kind, reason));
                }
            }
        }
        Ok(())
    }

    /// Waits for all ranks, takes the messages that are still under way, and stops receiving. It is collective.
    pub fn shut_down(&self) -> Result<()> {
        self.send_closings()?;
        self.is_ending.set(true);
        self.private.barrier(|| self.poll())?;
        // No rank waits in a sweep any more, so notices need no answer.
        self.is_ending.set(false);
        self.private.drain(|| self.poll())?;
        let receive = &mut *self.short_receive.borrow_mut();
        receive.handle().cancel().and_then(|()| receive.handle().wait())
    }
}

/// JSON, padded to whole words.
pub(super) fn encode(value: &impl serde::Serialize) -> Bytes {
    let mut text = serde_json::to_vec(value).expect("these types have no map with other keys than strings");
    text.resize(text.len().next_multiple_of(8), b' ');
    Bytes::copy_of(&text)
}

pub(super) fn decode<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> T {
    serde_json::from_slice(bytes).expect("all ranks run the same version of ampi")
}
