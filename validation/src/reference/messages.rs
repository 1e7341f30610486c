//! MPI's matching of sends and receives.

use super::machine::Machine;
use crate::case::{Mode, Peer};

impl Machine<'_> {
    pub fn post_send(&mut self, send: usize) -> Result<(), String> {
        let transfer = self.operations[send].transfer();
        if transfer.to == Some(Peer::None) || transfer.mode == Mode::Buffered {
            self.operations[send].result = Some(Vec::new());
        }
        match self.unmatched_receives.iter().position(|&receive| self.matches(send, receive)) {
            Some(index) => {
                let receive = self.unmatched_receives.remove(index);
                return self.deliver(send, receive);
            }
            None if transfer.to == Some(Peer::None) => {}
            None if transfer.mode == Mode::Ready => return Err("its receive has not started".into()),
            None => self.unmatched_sends.push(send),
        }
        Ok(())
    }

    pub fn post_receive(&mut self, receive: usize) -> Result<(), String> {
        if self.operations[receive].transfer().from == Some(Peer::None) {
            self.operations[receive].result = Some(Vec::new());
        } else if let Some(index) = self.unmatched_sends.iter().position(|&send| self.matches(send, receive)) {
            let send = self.unmatched_sends.remove(index);
            self.deliver(send, receive)?;
        } else {
            self.unmatched_receives.push(receive);
        }
        Ok(())
    }

    pub fn cancel(&mut self, receive: usize) -> Result<(), String> {
        let index = self.unmatched_receives.iter().position(|&open| open == receive);
        self.unmatched_receives.remove(index.ok_or("only a receive that nothing matches is cancelled")?);
        self.operations[receive].result = Some(Vec::new());
        Ok(())
    }

    fn matches(&self, send: usize, receive: usize) -> bool {
        let (send, receive) = (&self.operations[send], &self.operations[receive]);
        if send.group != receive.group {
            return false;
        }
        let group = &self.groups[send.group];
        let (sender, receiver) = (group.member(send.id.0), group.member(receive.id.0));
        let (sent, wanted) = (send.transfer(), receive.transfer());
        group.peers(sender).contains(&receiver)
            && sent.to == Some(Peer::Number(group.rank(receiver)))
            && [Some(Peer::Any), Some(Peer::Number(group.rank(sender)))].contains(&wanted.from)
            && [Peer::Any, sent.tag].contains(&wanted.wanted_tag())
    }

    fn deliver(&mut self, send: usize, receive: usize) -> Result<(), String> {
        self.operations[receive].expect_fit(&self.operations[send])?;
        let message = self.operations[send].read(&self.operations[send].transfer().send.positions());
        let room = self.operations[receive].transfer().receive.positions();
        if message.len() > room.len() {
            return Err(format!("a message of {} meets room for {}", message.len(), room.len()));
        }
        self.operations[receive].result = Some(room.into_iter().zip(message).collect());
        self.operations[send].result = Some(Vec::new());
        self.partners.push((self.operations[send].id, self.operations[receive].id));
        Ok(())
    }
}
