//! Carries the tape's messages about imports between ranks. `tape/src/imports/README.md` has the protocol.

use std::collections::BTreeSet;

use ampi_tape::hook::{Exchange, Lists, Request};
use serde::{Deserialize, Serialize};

use crate::adjoint::channel::{Address, Channel, Inbox, decode, encode};
use crate::adjoint::record::{Position, Record};
use crate::error::{Error, ErrorKind, Result};
use crate::support::pool::Bytes;
use crate::support::spans;
use crate::wire::mix;

/// The keys of the three kinds of message.
const REQUEST: u64 = 0;
const ANSWER: u64 = 1;
const BATCH: u64 = 2;

/// What an owner says to a request.
#[derive(Serialize, Deserialize)]
enum Answer {
    Accepted { stale: usize },
    Refused { kind: ErrorKind, reason: String },
}

/// Where one sweep's messages leave this rank, and where they arrive.
#[derive(Clone, Copy)]
pub(super) struct Ends<'a> {
    pub channel: &'a Channel,
    pub inbox: &'a Inbox,
}

impl Ends<'_> {
    fn send(self, key: u64, peer: u32, bytes: Bytes) -> Result<()> {
        self.channel.send(self.inbox.sweep, Address { key, round: Address::IMPORTS, peer }, bytes)
    }

    /// An error of this rank's tape, as all ranks will report it.
    pub fn own_error(self, cause: ampi_tape::Error) -> Error {
        Error::from(cause).prefixed(format_args!("rank {}: ", self.channel.rank))
    }
}

/// Tells owners what this rank has imported, and learns from importers what they have.
///
/// No rank knows who will write to it. So each answers requests until all ranks have had their own answered, which the
/// second agreement shows. A refusal goes back to the importer, since the owner may have joined that agreement already.
pub(super) struct Announcement<'a> {
    ends: Ends<'a>,
    /// None if this rank could not even begin them.
    lists: Option<Lists>,
    /// Why this rank cannot sweep.
    fault: Option<Error>,
    unanswered: BTreeSet<u32>,
}

impl<'a> Announcement<'a> {
    pub fn send(ends: Ends<'a>, record: &Record, start: Position, end: Position) -> Result<Self> {
        let (lists, requests, fault) = match Lists::new(record.tape.id(), start.tape, end.tape) {
            Ok((lists, requests)) => (Some(lists), requests, None),
            Err(cause) => (None, Vec::new(), Some(cause.into())),
        };
        for (owner, request) in &requests {
            ends.send(REQUEST, *owner, Bytes::copy_of(bytemuck::cast_slice(&request.to_words())))?;
        }
        Ok(Self { ends, lists, fault, unanswered: requests.into_iter().map(|(owner, _)| owner).collect() })
    }

    /// Handles the requests and the answers that have come.
    pub fn serve(&mut self) -> Result<()> {
        while let Some((from, bytes)) = self.ends.inbox.next_about_imports(|key| key != BATCH) {
            match from.key {
                REQUEST => self.answer(from.peer, Request::from_words(bytemuck::cast_slice(bytes.words())))?,
                _ => self.take_answer(from.peer, decode(&bytes)),
            }
        }
        Ok(())
    }

    fn answer(&mut self, importer: u32, request: Request) -> Result<()> {
        // Without lists this rank has a fault of its own, which ends the sweep anyway.
        let answer = match self.lists.as_mut().map_or(Ok(0), |lists| lists.accept(importer, request)) {
            Ok(stale) => Answer::Accepted { stale },
            Err(cause) => {
                let error = Error::from(cause);
                Answer::Refused { kind: error.kind(), reason: error.reason().into() }
            }
        };
        self.ends.send(ANSWER, importer, encode(&answer))
    }

    fn take_answer(&mut self, owner: u32, answer: Answer) {
        self.unanswered.remove(&owner);
        match answer {
            Answer::Accepted { stale } => self.lists.iter_mut().for_each(|lists| lists.note_stale(stale)),
            Answer::Refused { kind, reason } => {
                self.fault.get_or_insert_with(|| Error::new(kind, format!("{reason} (the owner is rank {owner})")));
            }
        }
    }

    /// An owner whose answer has not come.
    pub fn awaited(&self) -> Option<u32> {
        self.unanswered.first().copied()
    }

    /// Why this rank cannot sweep, once all its owners have answered.
    pub fn take_fault(&mut self) -> Option<Error> {
        self.fault.take().or_else(|| self.lists.as_ref()?.check_stale().err().map(Error::from))
    }

    /// The lists, once all ranks have agreed that none has a fault.
    pub fn into_lists(self) -> Result<Lists> {
        let mut lists = self.lists.expect("a rank without lists has a fault");
        lists.complete()?;
        Ok(lists)
    }
}

/// The tape's exchange of adjoints, joined to the channel.
pub(super) struct ImportExchange<'a> {
    ends: Ends<'a>,
    exchange: Exchange,
}

impl<'a> ImportExchange<'a> {
    pub fn new(ends: Ends<'a>, lists: &mut Lists) -> Result<Self> {
        Ok(Self { ends, exchange: Exchange::new(lists).map_err(|cause| ends.own_error(cause))? })
    }

    /// Gives the exchange what has come, calls `action` on it, and sends what it has made.
    pub fn step<T>(&mut self, action: impl FnOnce(&mut Exchange) -> ampi_tape::Result<T>) -> Result<T> {
        let Ends { channel, inbox } = self.ends;
        while let Some((from, bytes)) = inbox.next_about_imports(|key| key == BATCH) {
            spans::arrow(|| self.arrow(&bytes, [from.peer, channel.rank]), false);
            self.exchange.deliver(from.peer, bytes.words().to_vec());
        }
        let step = action(&mut self.exchange).map_err(|cause| self.ends.own_error(cause))?;
        for (owner, words) in self.exchange.outgoing() {
            let bytes = Bytes::copy_of(bytemuck::cast_slice(&words));
            spans::arrow(|| self.arrow(&bytes, [channel.rank, owner]), true);
            self.ends.send(BATCH, owner, bytes)?;
        }
        Ok(step)
    }

    /// The id of a trace's arrow for a batch between two world ranks. Its last word names it among theirs.
    fn arrow(&self, batch: &Bytes, [from, to]: [u32; 2]) -> u64 {
        let (sweep, name) = (self.ends.inbox.sweep, batch.words().last().map_or(0, |word| word.to_bits()));
        mix([name, from.into(), to.into(), sweep.recording.comm_id, sweep.recording.number.into(), sweep.number.into()])
    }
}
