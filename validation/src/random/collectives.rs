//! Invents collectives and window epochs.

use super::buffers::FreePositions;
use super::timeline::MatchOrder;
use super::{Comm, Generator, Part};
use crate::case::{Access, AccessKind, Buffers, Call, Epoch, Form, Op, Peer, Step, Transfer};
use crate::group::Shape;

impl Generator {
    pub(super) fn collective(&mut self, comm: &Comm) -> Option<()> {
        let group = &comm.group;
        let shared = self.collective_kind(comm);
        let (call, root, timing) = (shared.call, self.random.usize(..group.size()), self.pick(&[0, 0, 1, 1, 2]));
        let counts = self.counts_sent(comm, &shared, root);
        let mut parts = Vec::new();
        for (member, &rank) in group.world_ranks.iter().enumerate() {
            // A block for a missing neighbour, at the edge of a grid, still needs a length.
            let usual = counts.iter().flatten().next().copied().unwrap_or(1);
            let origins = group.origins(call, root, member).into_iter();
            let mut received: Vec<_> = origins.map(|from| from.map_or(usual, |(m, block)| counts[m][block])).collect();
            match call {
                Call::ExclusiveScan => received = vec![usual],
                _ if call.is_reduction() => received.truncate(1),
                _ => {}
            }
            let root_name = match root {
                _ if group.peers(member).contains(&root) => Peer::Number(group.rank(root)),
                _ if member == root => Peer::This,
                _ => Peer::None,
            };
            let in_place = shared.in_place && (member == root || !call.is_rooted());
            let mut transfer = Transfer { root: call.is_rooted().then_some(root_name), in_place, ..shared.clone() };
            place(&mut transfer, &mut self.room(rank), member, &counts[member], &received)?;
            parts.push(Part::new(rank, self.timed(transfer, timing)));
        }
        self.plan(&comm.name, MatchOrder::Collective, parts);
        Some(())
    }

    /// What all members agree on: the call, its op and its form, and whether it is in place.
    fn collective_kind(&mut self, comm: &Comm) -> Transfer {
        use Call::*;
        let everywhere = [Barrier, Broadcast, Gather, Scatter, AllGather, AllToAll, Reduce, AllReduce];
        let call = match comm.group.shape {
            Shape::Topology(_) if !self.one_in(3) => self.pick(&[NeighborAllGather, NeighborAllToAll]),
            Shape::Flat | Shape::Topology(_) if self.one_in(3) => self.pick(&[Scan, ExclusiveScan, ReduceScatter]),
            _ => self.pick(&everywhere),
        };
        let form = match call {
            AllToAll | NeighborAllToAll => self.pick(&[Form::Plain, Form::V, Form::W]),
            Gather | Scatter | AllGather | NeighborAllGather | ReduceScatter => self.pick(&[Form::Plain, Form::V]),
            _ => Form::Plain,
        };
        let ops = [Op::Sum, Op::Product, Op::Min, Op::Max, Op::Minloc, Op::Maxloc, Op::Hypot, Op::Affine];
        let op = call.is_reduction().then(|| self.pick(&ops));
        let has_in_place = !matches!(call, Barrier | Broadcast | NeighborAllGather | NeighborAllToAll);
        let in_place = has_in_place && !comm.group.is_inter() && self.one_in(3);
        Transfer { call, comm: comm.name.clone(), op, form, in_place, ..Transfer::default() }
    }

    /// The length of each block of each member.
    fn counts_sent(&mut self, comm: &Comm, kind: &Transfer, root: usize) -> Vec<Vec<usize>> {
        let size = comm.group.size();
        let width = if kind.op == Some(Op::Affine) { 2 } else { 1 };
        let table: Vec<Vec<_>> = (0..size).map(|_| (0..16).map(|_| self.count() * width).collect()).collect();
        let count = |member: usize, block: usize| match (kind.form, kind.call) {
            // The two groups of an intercommunicator may send different amounts.
            (Form::Plain, Call::AllGather | Call::AllToAll) => table[comm.group.peers(member).start][0],
            (Form::Plain, _) => table[0][0],
            (_, Call::ReduceScatter) => table[0][block],
            (_, Call::AllToAll) if kind.in_place => table[member.min(block)][member.max(block)],
            _ => table[member][block],
        };
        let blocks = |member| (0..comm.group.blocks_sent(kind.call, root, member)).map(|b| count(member, b)).collect();
        (0..size).map(blocks).collect()
    }

    pub(super) fn epoch(&mut self, comm: &Comm) -> Option<()> {
        if comm.group.is_inter() {
            return None;
        }
        let mut rooms: Vec<_> = comm.group.world_ranks.iter().map(|&rank| self.room(rank)).collect();
        let mut epochs = Vec::new();
        for room in &mut rooms {
            let buffer = room.writable(self.random.usize(..6), false)?;
            epochs.push(Epoch { comm: comm.name.clone(), buffer, calls: Vec::new(), copies: None });
        }
        // Gets may share an element, and so may sums, but a put has it alone.
        let mut uses: Vec<_> = epochs.iter().map(|epoch| vec![None; epoch.buffer.len()]).collect();
        for _ in 0..3 * epochs.len() {
            let (origin, rank) = (self.random.usize(..epochs.len()), self.random.usize(..epochs.len()));
            let kind = self.pick(&[AccessKind::Put, AccessKind::Get, AccessKind::Accumulate]);
            let (at, count) = (self.random.usize(..4), self.count());
            let is_allowed = |used: &Option<_>| used.is_none_or(|used| used == kind && kind != AccessKind::Put);
            let Some(run) = uses[rank].get_mut(at..at + count).filter(|run| run.iter().all(is_allowed)) else {
                continue;
            };
            run.fill(Some(kind));
            let buffer = rooms[origin].buffer(count, true, kind == AccessKind::Get)?;
            let (send, receive) = if kind == AccessKind::Get { (Vec::new(), buffer) } else { (buffer, Vec::new()) };
            epochs[origin].calls.push(Access { kind, rank, at, send, receive });
        }
        let parts = comm.group.world_ranks.iter().zip(epochs).map(|(&rank, epoch)| Part::new(rank, Step::Epoch(epoch)));
        self.run_blocking(&comm.name, parts.collect());
        Some(())
    }
}

/// Gives one member's step buffers for blocks of these lengths.
fn place(
    transfer: &mut Transfer,
    room: &mut FreePositions,
    member: usize,
    sent: &[usize],
    received: &[usize],
) -> Option<()> {
    use Call::*;
    let (call, in_place) = (transfer.call, transfer.in_place);
    let form = if call == ReduceScatter { Form::Plain } else { transfer.form };
    let sends_blocks = matches!(call, Scatter | AllToAll | NeighborAllToAll | ReduceScatter);
    let receives_blocks = matches!(call, Gather | AllGather | AllToAll | NeighborAllGather | NeighborAllToAll);
    let mut side = |counts: &[usize], has_blocks: bool, writes: bool| match counts {
        [] => Some(Buffers::Absent),
        _ if has_blocks => room.blocks(counts, form, writes).map(Buffers::Blocks),
        _ => room.buffer(counts[0], !call.is_reduction(), writes).map(Buffers::One),
    };
    if in_place && matches!(call, Scatter | ReduceScatter) {
        transfer.send = side(sent, true, true)?;
        let own = match call {
            Scatter => transfer.send.blocks()[member].clone(),
            _ => transfer.send.positions()[..received[0]].to_vec(),
        };
        transfer.receive = Buffers::One(own);
        return Some(());
    }
    transfer.receive = side(received, receives_blocks, true)?;
    transfer.send = match call {
        Gather | AllGather if in_place => Buffers::One(transfer.receive.blocks()[member].clone()),
        _ if in_place => transfer.receive.clone(),
        _ => side(sent, sends_blocks, false)?,
    };
    Some(())
}
