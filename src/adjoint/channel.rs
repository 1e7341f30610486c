//! The private communicator that carries adjoints, and the tables that they are sorted into.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::comm_state::{CommSweepState, Notice, SweepId};
use super::line::Line;
use crate::error::{Error, ErrorKind, Result, error};
use crate::ffi::Comm;
use crate::support::pool::Bytes;
use crate::transport::Membership;
use crate::wire::RecordingId;

/// What an adjoint message answers, within its sweep.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Address {
    pub key: u64,
    pub round: u32,
    /// The world rank at the other end.
    pub peer: u32,
}

impl Address {
    /// The rounds from here on belong to schedules.
    pub const SCHEDULED: u32 = 1 << 31;
    const NOTICE: u32 = u32::MAX;
}

/// The header of a channel message. It comes last, so that the adjoints can be used where they arrive.
type Trailer = [u64; 4];

/// What has arrived for one sweep.
#[derive(Default)]
pub(super) struct Inbox {
    pub messages: FxHashMap<Address, Bytes>,
    /// The keys of schedules that have new messages.
    pub woken: Vec<u64>,
    pub abort: Option<Error>,
}

impl Inbox {
    fn post(&mut self, address: Address, bytes: Bytes) {
        if address.round >= Address::SCHEDULED {
            self.woken.push(address.key);
        }
        self.messages.insert(address, bytes);
    }
}

pub(super) struct Channel {
    line: Line,
    pub rank: u32,
    inboxes: RefCell<FxHashMap<SweepId, Rc<RefCell<Inbox>>>>,
    scopes: RefCell<FxHashMap<u64, CommSweepState>>,
    is_ending: Cell<bool>,
}

impl Channel {
    pub fn new(comm: Comm) -> Result<Self> {
        let (rank, is_ending) = (comm.rank()? as u32, Cell::new(false));
        Ok(Self { line: Line::new(comm)?, rank, inboxes: RefCell::default(), scopes: RefCell::default(), is_ending })
    }

    pub fn with_state<T>(&self, scope: u64, action: impl FnOnce(&mut CommSweepState) -> T) -> T {
        action(self.scopes.borrow_mut().entry(scope).or_default())
    }

    pub fn open_recording(&self, scope: u64) -> RecordingId {
        self.with_state(scope, |known| {
            known.recordings_made += 1;
            known.open.push((known.recordings_made, 0));
            RecordingId { scope, number: known.recordings_made }
        })
    }

    /// Tells the neighbours at once, so that they find out even if this rank then blocks in a call of MPI's own.
    pub fn close_recording(&self, recording: RecordingId, sweeps: u32, membership: &Membership) -> Result<()> {
        self.with_state(recording.scope, |known| {
            known.open.retain(|&(number, _)| number != recording.number);
            known.closed.retain(|(sweep, _)| sweep.recording != recording);
        });
        self.inboxes.borrow_mut().retain(|sweep, _| sweep.recording != recording);
        for neighbour in membership.tree_neighbours() {
            self.notify(SweepId { recording, number: sweeps }, neighbour, &Notice::Closed)?;
        }
        while self.poll()? {}
        Ok(())
    }

    pub fn inbox(&self, sweep: SweepId) -> Rc<RefCell<Inbox>> {
        self.inboxes.borrow_mut().entry(sweep).or_default().clone()
    }

    pub fn end_sweep(&self, sweep: SweepId) -> Result<()> {
        self.inboxes.borrow_mut().remove(&sweep);
        self.with_state(sweep.recording.scope, |known| {
            known
                .open
                .iter_mut()
                .filter(|(number, _)| *number == sweep.recording.number)
                .for_each(|(_, ended)| *ended += 1);
        });
        // The last messages should leave before the program computes again.
        self.line.flush()
    }

    /// It never blocks.
    pub fn send(&self, sweep: SweepId, to: Address, mut bytes: Bytes) -> Result<()> {
        if to.peer == self.rank {
            self.inbox(sweep).borrow_mut().post(to, bytes);
            return Ok(());
        }
        let numbers = u64::from(sweep.recording.number) << 32 | u64::from(sweep.number);
        let trailer: Trailer = [sweep.recording.scope, numbers, to.key, to.round.into()];
        bytes.append(bytemuck::bytes_of(&trailer));
        self.line.send(bytes, to.peer)
    }

    pub fn notify(&self, sweep: SweepId, peer: u32, notice: &Notice) -> Result<()> {
        self.send(sweep, Address { key: 0, round: Address::NOTICE, peer }, encode(notice))
    }

    /// Sorts one message into its table, and says whether there was one.
    pub fn poll(&self) -> Result<bool> {
        let Some((peer, mut bytes)) = self.line.receive()? else {
            return Ok(false);
        };
        let payload = bytes.len() - size_of::<Trailer>();
        let [scope, numbers, key, round]: Trailer = bytemuck::pod_read_unaligned(&bytes[payload..]);
        bytes.truncate(payload);
        let sweep =
            SweepId { recording: RecordingId { scope, number: (numbers >> 32) as u32 }, number: numbers as u32 };
        let from = Address { key, round: round as u32, peer };
        if from.round == Address::NOTICE {
            self.take_notice(sweep, from.peer, decode(&bytes))?;
        } else {
            self.with_live_inbox(sweep, |inbox| inbox.post(from, bytes));
        }
        Ok(true)
    }

    fn with_live_inbox(&self, sweep: SweepId, action: impl FnOnce(&mut Inbox)) {
        if let Some(inbox) = self.inboxes.borrow().get(&sweep) {
            return action(&mut inbox.borrow_mut());
        }
        if !self.with_state(sweep.recording.scope, |known| known.is_past(sweep)) {
            action(&mut self.inbox(sweep).borrow_mut());
        }
    }

    fn take_notice(&self, sweep: SweepId, peer: u32, notice: Notice) -> Result<()> {
        match notice {
            Notice::Closed => self.with_state(sweep.recording.scope, |known| {
                if !known.is_closed(sweep.recording.number) {
                    known.closed.push((sweep, peer));
                }
            }),
            Notice::Waiting { .. } if self.is_ending.get() => {
                let reason = error!(
                    SweepSkipped,
                    "rank {} ended without this sweep of recording {}", self.rank, sweep.recording.number
                );
                self.notify(
                    sweep,
                    peer,
                    &Notice::Abort { kind: ErrorKind::SweepSkipped, reason: reason.reason().into() },
                )?;
            }
            Notice::Waiting { opened } => {
                self.with_state(sweep.recording.scope, |known| known.waiting = Some((sweep, opened, peer)))
            }
            Notice::Abort { kind, reason } => self.with_live_inbox(sweep, |inbox| {
                inbox.abort.get_or_insert_with(|| Error::new(kind, reason));
            }),
        }
        Ok(())
    }

    pub fn shut_down(&self) -> Result<()> {
        self.is_ending.set(true);
        self.line.meet(|| self.poll())?;
        self.is_ending.set(false);
        self.line.close(|| self.poll())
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
