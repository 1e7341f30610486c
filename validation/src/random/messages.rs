//! Invents messages.

use super::timeline::MatchOrder;
use super::{Comm, Generator, Part};
use crate::case::{Buffers, Call, Carrier, Control, Local, Mode, Peer, Step, Transfer};

/// Only member m sends with this tag plus m, so a receive from any source still has one possible match.
const SENDER_TAGS: usize = 100;
const RELAY_TAG: usize = 4;
/// No message has this tag.
const UNUSED_TAG: usize = 32_767;

impl Comm {
    fn send(&self, buffer: Vec<usize>, to: Option<usize>, tag: usize) -> Transfer {
        let (call, comm, send) = (Call::Send, self.name.clone(), Buffers::One(buffer));
        Transfer { call, comm, send, to: Some(self.peer(to)), tag: Peer::Number(tag), ..Transfer::default() }
    }

    fn receive(&self, buffer: Vec<usize>, from: Peer, tag: Peer) -> Transfer {
        let (call, comm, receive) = (Call::Receive, self.name.clone(), Buffers::One(buffer));
        Transfer { call, comm, receive, from: Some(from), tag, ..Transfer::default() }
    }

    fn peer(&self, member: Option<usize>) -> Peer {
        member.map_or(Peer::None, |member| Peer::Number(self.group.rank(member)))
    }
}

impl Generator {
    /// A sender and a receiver, as members.
    fn pair(&mut self, comm: &Comm) -> (usize, usize) {
        let from = self.random.usize(..comm.group.size());
        (from, self.random.usize(comm.group.peers(from)))
    }

    /// Buffers for a message between two world ranks. The receiver's may be longer.
    fn message_buffers(&mut self, sender: usize, receiver: usize) -> Option<(Vec<usize>, Vec<usize>)> {
        let (count, spare) = (self.count(), self.pick(&[0, 0, 0, 1, 2]));
        let send = self.room(sender).readable(count, true)?;
        let mut room = self.room(receiver);
        if sender == receiver {
            room.take(&send, false);
        }
        Some((send, room.writable(count + spare, true)?))
    }

    pub(super) fn message(&mut self, comm: &Comm) -> Option<()> {
        let (from, to) = self.pair(comm);
        let (sender, receiver) = (comm.group.world_ranks[from], comm.group.world_ranks[to]);
        let (sent, room) = self.message_buffers(sender, receiver)?;
        let any_source = self.one_in(4);
        let tag = if any_source { SENDER_TAGS + from } else { self.pick(&[0, 0, 1, 2]) };
        let wanted = if !any_source && self.one_in(4) { Peer::Any } else { Peer::Number(tag) };
        let source = if any_source { Peer::Any } else { comm.peer(Some(from)) };
        let mode = self.pick(&[Mode::Standard, Mode::Standard, Mode::Synchronous, Mode::Buffered, Mode::Ready]);

        // A rank cannot block on both sides of a message to itself, nor in the receive of a ready send.
        let may_block = from != to && mode != Mode::Ready;
        let receive_timing = self.pick(&[0, 0, 1, 1, 2][if may_block { 0.. } else { 2.. }]);
        let send_timing = self.pick(&[0, 0, 1, 1, 2]);
        let probe = may_block && receive_timing < 2 && self.one_in(4);
        let carrier = if probe { Carrier::Flat } else { self.carrier(sent.len() == room.len()) };
        let bytes = self.one_in(3);
        let mut send = Transfer { mode, carrier, bytes, ..comm.send(sent, Some(to), tag) };
        let receive =
            self.timed(Transfer { probe, carrier, bytes, ..comm.receive(room, source, wanted) }, receive_timing);
        if mode == Mode::Ready {
            return self.ready_message(comm, (from, to, wanted), send, receive);
        }
        if self.one_in(20) {
            // Both get the null process as their peer instead.
            send.to = Some(Peer::None);
            let receive = Transfer { probe, ..comm.receive(receive.writes(), Peer::None, wanted) };
            let parts = [(sender, send, send_timing), (receiver, receive, receive_timing)];
            let parts = parts.map(|(rank, transfer, timing)| Part::new(rank, self.timed(transfer, timing)));
            self.plan(&comm.name, MatchOrder::Unordered, parts.into());
            return Some(());
        }
        let parts = vec![Part::new(receiver, receive), Part::new(sender, self.timed(send, send_timing))];
        self.plan(&comm.name, MatchOrder::Message(from, to, wanted), parts);
        Some(())
    }

    fn carrier(&mut self, fills_its_room: bool) -> Carrier {
        let carriers = [Carrier::Elements, Carrier::Structure, Carrier::Composite, Carrier::Content];
        if self.one_in(2) { Carrier::Flat } else { self.pick(&carriers[..3 + usize::from(fills_its_room)]) }
    }

    /// A send in ready mode. A barrier tells the sender that the receive has started. A restart would have no such
    /// barrier, so the requests are not restarted.
    fn ready_message(&mut self, comm: &Comm, ends: (usize, usize, Peer), send: Transfer, receive: Step) -> Option<()> {
        let (from, to, wanted) = ends;
        let timing = self.random.usize(..3);
        let ranks = &comm.group.world_ranks;
        let parts = vec![Part::new(ranks[to], receive), Part::new(ranks[from], self.timed(send, timing))];
        self.plan(&comm.name, MatchOrder::Message(from, to, wanted), parts);
        self.exchanges.last_mut()?.can_restart = false;
        self.start_newest();
        self.barrier(comm);
        Some(())
    }

    pub(super) fn barrier(&mut self, comm: &Comm) {
        let step = Step::Transfer(Transfer { call: Call::Barrier, comm: comm.name.clone(), ..Transfer::default() });
        self.run_blocking(
            &comm.name,
            comm.group.world_ranks.iter().map(|&rank| Part::new(rank, step.clone())).collect(),
        );
    }

    /// Several messages that belong together. They are written at once, after all that is planned has started.
    pub(super) fn message_pattern(&mut self, comm: &Comm) -> Option<()> {
        self.start_all_on(&comm.name);
        match self.random.usize(..9) {
            0 => self.race(comm),
            1 => self.fully_wild_receive(comm),
            2 => self.cancelled_receive(comm),
            3 => self.partitioned_message(comm),
            4 | 5 => self.relay(comm),
            _ => self.shift(comm),
        }
    }

    fn push(&mut self, comm: &Comm, member: usize, transfer: Transfer) {
        self.steps[comm.group.world_ranks[member]].push(Step::Transfer(transfer));
    }

    /// Writes transfers that match each other, each for its member. They may be made large, or sent as bytes.
    fn push_matching(&mut self, comm: &Comm, mut transfers: Vec<(usize, Transfer)>) {
        let bytes = self.one_in(3);
        transfers.iter_mut().for_each(|(_, transfer)| transfer.bytes = bytes);
        let (members, mut steps): (Vec<_>, Vec<_>) =
            transfers.into_iter().map(|(member, transfer)| (member, Step::Transfer(transfer))).unzip();
        self.enlarge(&mut steps);
        members.into_iter().zip(steps).for_each(|(member, step)| self.steps[comm.group.world_ranks[member]].push(step));
    }

    /// Each member sends to one and receives from one, in a random pattern with gaps.
    fn shift(&mut self, comm: &Comm) -> Option<()> {
        let size = comm.group.size();
        let mut targets = Vec::from_iter(0..size);
        self.random.shuffle(&mut targets);
        let keep = |(from, to): (usize, usize)| (comm.group.peers(from).contains(&to) && !self.one_in(6)).then_some(to);
        let targets: Vec<_> = targets.into_iter().enumerate().map(keep).collect();
        let count = self.count();
        let mut transfers = Vec::new();
        for (member, &rank) in comm.group.world_ranks.iter().enumerate() {
            let (mut room, in_place) = (self.room(rank), self.one_in(3));
            let receive = room.writable(count + usize::from(!in_place && self.one_in(4)), true)?;
            let send = if in_place { receive.clone() } else { room.readable(count, true)? };
            let source = targets.iter().position(|&to| to == Some(member));
            let tag = Peer::Number(SENDER_TAGS + source.unwrap_or(0));
            let (from, receive_tag) = match source {
                Some(_) => self.pick(&[(comm.peer(source), tag), (Peer::Any, tag), (comm.peer(source), Peer::Any)]),
                None => (Peer::None, tag),
            };
            let (call, receive, from) = (Call::SendReceive, Buffers::One(receive), Some(from));
            let send = comm.send(send, targets[member], SENDER_TAGS + member);
            transfers.push((member, Transfer { call, receive, from, receive_tag, in_place, ..send }));
        }
        self.push_matching(comm, transfers);
        Some(())
    }

    /// Numbers go from member to member as bytes, untouched on the way. They may come home.
    fn relay(&mut self, comm: &Comm) -> Option<()> {
        let (mut from, count) = (self.random.usize(..comm.group.size()), self.random.usize(1..4));
        let mut buffer = self.room(comm.group.world_ranks[from]).readable(count, true)?;
        for _ in 0..self.random.usize(2..6) {
            let to = self.random.choice(comm.group.peers(from).filter(|&to| to != from).collect::<Vec<_>>())?;
            let room = self.room(comm.group.world_ranks[to]).writable(count, true)?;
            let receive = comm.receive(room.clone(), comm.peer(Some(from)), Peer::Number(RELAY_TAG));
            self.push(comm, from, Transfer { bytes: true, ..comm.send(buffer, Some(to), RELAY_TAG) });
            self.push(comm, to, Transfer { bytes: true, ..receive });
            (from, buffer) = (to, room);
        }
        Some(())
    }

    /// All others race to one member, which sums the sines of what arrives, so the order does not matter.
    fn race(&mut self, comm: &Comm) -> Option<()> {
        let (_, to) = self.pair(comm);
        self.names_given += 1;
        let (receiver, tag) = (comm.group.world_ranks[to], UNUSED_TAG - self.names_given);
        let &[inbox, total] = &self.room(receiver).writable(2, true)?[..] else { return None };
        for from in comm.group.peers(to).filter(|&from| from != to) {
            let Some(buffer) = self.room(comm.group.world_ranks[from]).readable(1, false) else { continue };
            self.delay(comm.group.world_ranks[from]);
            self.push(comm, from, comm.send(buffer, Some(to), tag));
            let probe = self.one_in(3);
            self.push(comm, to, Transfer { probe, ..comm.receive(vec![inbox], Peer::Any, Peer::Number(tag)) });
            let sum = [Local::Sin { to: inbox, from: [inbox] }, Local::Add { to: total, from: [total, inbox] }];
            self.steps[receiver].extend(sum.map(Step::Local));
        }
        self.steps[receiver].push(Step::Local(Local::Const { to: inbox, value: 0.5 }));
        Some(())
    }

    /// A receive from any source with any tag. A barrier follows, so that it cannot match a later message.
    fn fully_wild_receive(&mut self, comm: &Comm) -> Option<()> {
        let (from, to) = Some(self.pair(comm)).filter(|(from, to)| from != to)?;
        let (sent, room) = self.message_buffers(comm.group.world_ranks[from], comm.group.world_ranks[to])?;
        self.push_matching(
            comm,
            vec![(from, comm.send(sent, Some(to), 3)), (to, comm.receive(room, Peer::Any, Peer::Any))],
        );
        self.barrier(comm);
        Some(())
    }

    fn partitioned_message(&mut self, comm: &Comm) -> Option<()> {
        let (from, to) = Some(self.pair(comm)).filter(|(from, to)| from != to)?;
        let (sent, mut room) = self.message_buffers(comm.group.world_ranks[from], comm.group.world_ranks[to])?;
        room.truncate(Some(sent.len()).filter(|&count| count > 0)?);
        let carrier = Carrier::Partitions;
        let send = Transfer { carrier, ..comm.send(sent, Some(to), 0) };
        let receive = Transfer { carrier, ..comm.receive(room, comm.peer(Some(from)), Peer::Number(0)) };
        self.push_matching(comm, vec![(from, send), (to, receive)]);
        Some(())
    }

    fn cancelled_receive(&mut self, comm: &Comm) -> Option<()> {
        let (from, to) = self.pair(comm);
        let (rank, request) = (comm.group.world_ranks[to], self.new_name('r'));
        let source = self.pick(&[Peer::Any, comm.peer(Some(from))]);
        let receive = comm.receive(self.room(rank).writable(2, true)?, source, Peer::Number(UNUSED_TAG));
        let persistent = self.one_in(3);
        self.push(comm, to, Transfer { request: Some(request.clone()), persistent, ..receive });
        self.steps[rank].extend(persistent.then(|| Step::Control(Control::Start { requests: vec![request.clone()] })));
        self.steps[rank].push(Step::Control(Control::Cancel { request: request.clone() }));
        self.wait(rank, vec![request]);
        Some(())
    }
}
