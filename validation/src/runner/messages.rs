//! Sends and receives.

use ampi::{Laid, Scalar, SendMode, Source, Status, To};

use super::Result;
use super::machine::{Machine, copy_back, laid};
use super::requests::{Binding, Issued};
use crate::case::{Call, Mode, Peer, Transfer};

pub(super) fn destination(step: &Transfer) -> Result<To> {
    let mode = match step.mode {
        Mode::Standard => SendMode::Standard,
        Mode::Synchronous => SendMode::Synchronous,
        Mode::Buffered => SendMode::Buffered,
        Mode::Ready => SendMode::Ready,
    };
    match (step.to, step.tag) {
        (Some(Peer::Number(rank)), Peer::Number(tag)) => Ok(To::rank(rank).tag(tag.try_into()?).mode(mode)),
        (Some(Peer::None), _) => Ok(To::NOBODY.mode(mode)),
        _ => Err("a send needs a destination and a tag".into()),
    }
}

pub(super) fn source(step: &Transfer) -> Result<Source> {
    let source = match step.from {
        Some(Peer::Number(rank)) => Source::rank(rank),
        Some(Peer::Any) => Source::ANY,
        Some(Peer::None) => Source::NOBODY,
        _ => return Err("a receive needs a source".into()),
    };
    Ok(if let Peer::Number(tag) = step.wanted_tag() { source.tag(tag.try_into()?) } else { source.any_tag() })
}

impl<T: Scalar> Machine<T> {
    pub fn message(&mut self, step: &Transfer) -> Result<()> {
        let (comm, room) = (self.comm(&step.comm)?, step.receive.positions());
        let (sent, mut buffer) = (laid(&self.memory, &step.send.positions())?, laid(&self.memory, &room)?);
        let is_blocking = step.request.is_none();
        let issued = match step.call {
            Call::Send if is_blocking => {
                comm.send(&sent, destination(step)?).map(|()| Issued::Done(sent, Status::default()))
            }
            Call::Send if step.persistent => comm.persistent_send(sent, destination(step)?).map(Issued::Request),
            Call::Send => comm.immediate_send(sent, destination(step)?).map(Issued::Request),
            Call::Receive if step.probe => {
                let message = comm.matched_probe::<T>(source(step)?)?;
                let front = room.get(..message.status().count()).ok_or("the probe finds a message that is too long")?;
                let mut buffer = laid(&self.memory, front)?;
                match is_blocking {
                    true => message.receive_into(&mut buffer).map(|status| Issued::Done(buffer, status)),
                    false => message.immediate_receive(buffer).map(Issued::Request),
                }
            }
            Call::Receive if step.persistent => comm.persistent_receive(buffer, source(step)?).map(Issued::Request),
            Call::Receive if !is_blocking => comm.immediate_receive(buffer, source(step)?).map(Issued::Request),
            call => match call {
                Call::Receive => comm.receive_into(&mut buffer, source(step)?),
                _ if step.in_place => comm.send_receive_replace(&mut buffer, destination(step)?, source(step)?),
                _ => comm.send_receive_into(&sent, destination(step)?, &mut buffer, source(step)?),
            }
            .map(|status| Issued::Done(buffer, status)),
        };
        let binding = Binding::<T, Laid<Vec<T>>> {
            fill: Box::new(|buffer, memory| buffer.buffer_mut().copy_from_slice(memory)),
            write_back: Box::new(move |buffer, status, memory| {
                copy_back(memory, buffer.buffer(), &room[..status.count()])
            }),
        };
        self.keep(step, issued?, binding);
        Ok(())
    }
}
