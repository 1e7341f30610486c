//! A send, a receive or a collective as a value, which can be run to its end or only started. Also the probes.

use std::ffi::c_int;

use mpi::ffi;

use super::arguments::{address, either};
use super::datatype::Datatype;
use super::errors::{checked, output};
use super::outcome::{Kind, blank_status};
use super::{CollectiveCall, Comm, Handle, Mode, Outcome, Peer, Unit, ampi_byte, code_of};
use crate::error::Result;

/// A message that a matching probe has taken, so that no other receive can get it (MPI 3.1, section 3.8.2).
pub(crate) struct Matched(ffi::MPI_Message);

/// A call with the memory that it uses.
pub(crate) enum Call<'a> {
    Nothing,
    Send { comm: &'a Comm, bytes: &'a [u8], unit: Unit, to: Peer, mode: Mode },
    Receive { comm: &'a Comm, bytes: &'a mut [u8], unit: Unit, from: Peer },
    ReceiveMatched { message: Matched, bytes: &'a mut [u8], unit: Unit },
    Collective(CollectiveCall<'a>),
}

impl Call<'_> {
    #[inline]
    fn kind(&self) -> Kind {
        match self {
            Self::Receive { from, .. } if from.rank != Peer::nobody().rank => Kind::Receive,
            // SAFETY: this is a constant of the library.
            Self::ReceiveMatched { message, .. } if message.0 != unsafe { ffi::RSMPI_MESSAGE_NO_PROC } => {
                Kind::MatchedReceive
            }
            Self::Collective(_) => Kind::Collective,
            _ => Kind::Other,
        }
    }

    /// Makes the call and returns MPI's error code.
    ///
    /// # Safety
    /// Given a handle, the call's borrows must be honoured until the handle is complete.
    #[inline]
    unsafe fn issue(self, handle: Option<&mut Handle>, status: *mut ffi::MPI_Status) -> Result<c_int> {
        // SAFETY: each count is worked out from its buffer, the communicator is live, and the caller keeps the memory.
        unsafe {
            match self {
                Self::Nothing => Ok(0),
                Self::Send { comm, bytes, unit, to, mode } => {
                    let (comm, data, (count, datatype)) =
                        (comm.raw()?, address(bytes, false), unit.message(bytes.len())?);
                    let (request, unit) = (handle.map(Handle::next_request), datatype.raw);
                    code_of(|| match mode {
                        Mode::Standard => {
                            either!(request, MPI_Send / MPI_Isend(data, count, unit, to.rank, to.tag, comm))
                        }
                        Mode::Synchronous => {
                            either!(request, MPI_Ssend / MPI_Issend(data, count, unit, to.rank, to.tag, comm))
                        }
                        Mode::Ready => {
                            either!(request, MPI_Rsend / MPI_Irsend(data, count, unit, to.rank, to.tag, comm))
                        }
                    })
                }
                Self::Receive { comm, bytes, unit, from } => {
                    let (comm, (count, datatype)) = (comm.raw()?, unit.message(bytes.len())?);
                    let (data, unit) = (address(&raw mut *bytes, true), datatype.raw);
                    let request = handle.map(Handle::next_request);
                    code_of(|| {
                        either!(request, MPI_Recv / MPI_Irecv(data, count, unit, from.rank, from.tag, comm) + status)
                    })
                }
                Self::ReceiveMatched { mut message, bytes, unit } => {
                    let (count, datatype) = unit.message(bytes.len())?;
                    let (data, unit) = (address(&raw mut *bytes, true), datatype.raw);
                    let request = handle.map(Handle::next_request);
                    code_of(|| either!(request, MPI_Mrecv / MPI_Imrecv(data, count, unit, &mut message.0) + status))
                }
                Self::Collective(collective) => collective.issue(handle),
            }
        }
    }

    /// Starts the call.
    ///
    /// # Safety
    /// The call's borrows must be honoured until the handle is complete, also if this fails.
    #[inline]
    pub(super) unsafe fn start(self, handle: &mut Handle) -> Result<()> {
        let kind = self.kind();
        handle.reset(kind);
        // SAFETY: passed on to the caller.
        Outcome::of_code(kind, unsafe { self.issue(Some(handle), std::ptr::null_mut()) }?).check()
    }

    /// Runs the call to its end.
    #[inline]
    pub fn run(self) -> Result<Outcome> {
        let kind = self.kind();
        let mut status = blank_status();
        // SAFETY: a blocking call is done with its memory when it returns.
        let code = unsafe { self.issue(None, &mut status) }?;
        Ok(match kind {
            Kind::Receive | Kind::MatchedReceive => Outcome::of_receive(&status, code, false),
            _ => Outcome::of_code(kind, code),
        })
    }

    /// Runs the calls to their ends by polling, with `meanwhile` in between.
    pub fn run_together<const N: usize>(calls: [Call<'_>; N], mut meanwhile: impl FnMut()) -> Result<[Outcome; N]> {
        let mut guards = [(); N].map(|()| WaitOnDrop(Handle::default()));
        for (call, guard) in calls.into_iter().zip(&mut guards) {
            // SAFETY: `WaitOnDrop` waits before this function returns or unwinds.
            unsafe { call.start(&mut guard.0) }?;
        }
        for guard in &mut guards {
            while !guard.0.test()? {
                meanwhile();
            }
        }
        Ok(guards.each_ref().map(|guard| guard.0.outcome()))
    }

    /// Starts the calls, runs `action`, and then waits for them.
    pub fn run_around<T>(calls: impl Iterator<Item = Result<Self>>, action: impl FnOnce() -> T) -> Result<T> {
        let mut guards = Vec::new();
        for call in calls {
            // SAFETY: `WaitOnDrop` waits before this function returns or unwinds.
            unsafe { call?.start(&mut guards.push_mut(WaitOnDrop(Handle::default())).0) }?;
        }
        let result = action();
        guards.iter_mut().try_for_each(|guard| guard.0.wait().and_then(|()| guard.0.outcome().check()))?;
        Ok(result)
    }
}

/// A started call on borrowed memory. Dropping it waits for the call, so the borrow cannot end while MPI uses it.
struct WaitOnDrop(Handle);

impl Drop for WaitOnDrop {
    fn drop(&mut self) {
        if std::thread::panicking() && !self.0.is_complete() {
            // Waiting could hang, since the partner may never make its call. The panic has been printed already.
            super::abort();
        }
        let _ = self.0.cancel().and_then(|()| self.0.wait());
    }
}

impl Comm {
    /// Sends and receives at once, and returns how the receive ended.
    pub fn exchange(
        &self,
        (bytes, unit, to): (&[u8], Unit, Peer),
        (room, incoming, from): (&mut [u8], Unit, Peer),
    ) -> Result<Outcome> {
        let (comm, (count, unit), (room_count, incoming)) =
            (self.raw()?, unit.message(bytes.len())?, incoming.message(room.len())?);
        let (data, room, mut status) = (address(bytes, false), address(&raw mut *room, true), blank_status());
        // SAFETY: each count is worked out from its buffer, and the call blocks.
        let code = code_of(|| unsafe {
            let (unit, incoming) = (unit.raw, incoming.raw);
            ffi::MPI_Sendrecv(
                data,
                count,
                unit,
                to.rank,
                to.tag,
                room,
                room_count,
                incoming,
                from.rank,
                from.tag,
                comm,
                &mut status,
            )
        })?;
        Ok(Outcome::of_receive(&status, code, false))
    }

    /// Looks for a message without receiving it. If it `blocks`, the result is never `None`.
    pub fn probe(&self, from: Peer, blocks: bool) -> Result<Option<Outcome>> {
        let (comm, mut found, mut status) = (self.raw()?, 1, blank_status());
        // SAFETY: the handle is live.
        checked(|| unsafe {
            match blocks {
                true => ffi::MPI_Probe(from.rank, from.tag, comm, &mut status),
                false => ffi::MPI_Iprobe(from.rank, from.tag, comm, &mut found, &mut status),
            }
        })?;
        Ok((found != 0).then(|| Outcome::of_receive(&status, 0, false)))
    }

    /// As [`probe`](Self::probe), and reserves the message for [`Call::ReceiveMatched`].
    #[inline]
    pub fn matched_probe(&self, from: Peer, blocks: bool) -> Result<Option<(Matched, Outcome)>> {
        let (comm, mut found, mut status) = (self.raw()?, 1, blank_status());
        // SAFETY: the handle is live.
        let message = output(|message| unsafe {
            match blocks {
                true => ffi::MPI_Mprobe(from.rank, from.tag, comm, message, &mut status),
                false => ffi::MPI_Improbe(from.rank, from.tag, comm, &mut found, message, &mut status),
            }
        })?;
        Ok((found != 0).then(|| (Matched(message), Outcome::of_receive(&status, 0, false))))
    }
}

impl Comm {
    /// Throws away a message that is too long to make room for. MPI counts that as a truncation, so it is a last
    /// resort.
    pub(crate) fn drop_message(&self, from: Peer) -> Result<()> {
        let (comm, mut room) = (self.raw()?, [0_u8; 3]);
        // Open MPI overruns only a contiguous buffer, so this one has a gap.
        // SAFETY: there is room for the result.
        let gapped = Datatype::derive(|new| unsafe { ffi::MPI_Type_vector(2, 1, 2, ampi_byte(), new) })?;
        let room = room.as_mut_ptr().cast();
        // SAFETY: the type spans the three bytes. MPI reports that the message does not fit, and is done with it.
        code_of(|| unsafe { ffi::MPI_Recv(room, 1, gapped.raw, from.rank, from.tag, comm, &mut blank_status()) })
            .map(drop)
    }
}
