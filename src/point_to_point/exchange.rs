//! Sending and receiving at once.

use ampi_tape::{Data, DataMut};

use super::receive::Receive;
use super::send::Send;
use super::{Source, To};
use crate::communicator::Communicator;
use crate::error::{At, Result};
use crate::ffi::{Call, Mode, Outcome};
use crate::request::{Operation, Timing, background};
use crate::support::spans::{self, Activity};
use crate::support::status::Status;

impl Communicator {
    /// Sends `send` and receives into `receive`, with no risk that the two wait for each other.
    #[doc(alias = "MPI_Sendrecv")]
    #[track_caller]
    pub fn send_receive_into<S: Data + ?Sized, R: DataMut + ?Sized>(
        &self,
        mut send: &S,
        to: impl Into<To>,
        mut receive: &mut R,
        from: impl Into<Source>,
    ) -> Result<Status> {
        let (caller, mut sending, mut receiving) =
            (self.caller("send_receive_into"), Send::new(to.into()), Receive::new(from.into()));
        let run = || {
            let inward = receiving.begin(&caller, &mut receive, Timing::Blocking)?;
            let outcome = exchange(inward, sending.begin(&caller, &mut send, Timing::Blocking)?)?;
            receiving.end(&caller, &mut receive, outcome)
        };
        spans::during(Activity::Call, caller.site, run).at(caller.site)
    }

    /// Sends `data` and replaces it by what is received.
    #[doc(alias = "MPI_Sendrecv_replace")]
    #[track_caller]
    pub fn send_receive_replace<D: DataMut + ?Sized>(
        &self,
        mut data: &mut D,
        to: impl Into<To>,
        from: impl Into<Source>,
    ) -> Result<Status> {
        let (caller, mut sending, mut receiving) =
            (self.caller("send_receive_replace"), Send::new(to.into()), Receive::new(from.into()));
        let run = || {
            receiving.check(&caller, &mut data)?;
            let outward = sending.begin_staged(&caller, &data)?;
            let outcome = exchange(receiving.begin(&caller, &mut data, Timing::Blocking)?, outward)?;
            receiving.end(&caller, &mut data, outcome)
        };
        spans::during(Activity::Call, caller.site, run).at(caller.site)
    }
}

/// Uses `MPI_Sendrecv` if that will do: it has only the standard mode (MPI 3.1, section 3.10), and it blocks.
fn exchange(inward: Call<'_>, outward: Call<'_>) -> Result<Outcome> {
    match (inward, outward) {
        (
            Call::Receive { comm, bytes: room, unit: incoming, from },
            Call::Send { bytes, unit, to, mode: Mode::Standard, .. },
        ) if background::is_idle() => comm.exchange((bytes, unit, to), (room, incoming, from)),
        calls => background::run_beside(calls.into()).and_then(|[received, sent]| sent.check().map(|()| received)),
    }
}
