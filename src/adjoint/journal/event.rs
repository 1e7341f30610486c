//! What the journal holds of each send, receive and collective.
//!
//! A *slot* is the index of a variable's adjoint on the tape. Slot 0 stands for a constant.

use std::fmt;

use ampi_tape::hook::Signature;

use super::arena::Arena;
use crate::adjoint::rule::Rule;
use crate::error::Site;
use crate::wire::{Run, mix, scalar_name};

/// A message, or a block that a collective moves from one rank to one other, as one of its two ends sees it.
#[derive(Clone, Copy)]
pub(crate) struct Edge<'a> {
    /// The other end's world rank.
    pub peer: u32,
    /// Tells apart the blocks that one collective moves between the same two ranks. It is 0 for a message.
    pub lane: u32,
    /// The sender's number for the message, or the collective's key. Both ends have the same.
    pub key: u64,
    /// The slots of the values at this end.
    pub slots: &'a [Run],
}

/// The size of each rank's block, in `Real`s.
#[derive(Clone, Copy)]
pub(crate) enum Sizes<'a> {
    Equal(usize),
    /// Where each block starts, and where the last one ends.
    Offsets(&'a [usize]),
}

/// The collective that the sweep runs on the adjoints. It is the transpose of the one that the program called.
#[derive(Clone, Copy)]
pub(crate) enum Schedule<'a> {
    /// A sum at this root: the transpose of a broadcast.
    Reduce(usize),
    /// From this root: the transpose of a reduce.
    Broadcast(usize),
    /// A sum for all, which is its own transpose.
    AllReduce,
    /// The transpose of an all-gather.
    ReduceScatter(Sizes<'a>),
    /// The transpose of a reduce-scatter.
    AllGather(Sizes<'a>),
    /// The transpose of a scan: a sum over this rank, unless `exclusive`, and all higher ones.
    ReverseScan { exclusive: bool },
    /// On an intercommunicator: the sum over this group, or this rank's adjoint `alone`, goes to the world rank `to`.
    InterReduce { to: u32, alone: bool },
    /// The other end of an `InterReduce`. The sum is broadcast in this group, unless it is for this rank `alone`.
    InterBroadcast { from: u32, alone: bool },
}

/// This rank's part in the adjoint of a collective that combines or copies values, such as a reduction or a broadcast.
#[derive(Clone, Copy)]
pub(crate) struct CollectiveAdjoint<'a> {
    /// Names the schedule's messages. All ranks have the same.
    pub key: u64,
    pub schedule: Schedule<'a>,
    pub rule: Rule,
    /// The packed values of this rank's operand, if the rule needs them.
    pub operand: &'a [u8],
    /// The slots of this rank's operand. If they are all constants there are none, and the rank waits for no adjoint.
    pub operand_slots: &'a [Run],
    /// For how many `Real`s this rank gives adjoints to the schedule. It gives zeros if it got no result.
    pub result_reals: usize,
}

/// A collective's arguments, for error messages.
#[derive(Clone, Copy)]
pub(crate) struct Description {
    pub item: &'static Signature,
    pub count: usize,
    pub op: Option<&'static str>,
    pub root: Option<usize>,
}

impl fmt::Display for Description {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} elements of {}", self.count, scalar_name(self.item))?;
        self.op.map_or(Ok(()), |op| write!(formatter, ", op {op}"))?;
        self.root.map_or(Ok(()), |root| write!(formatter, ", root {root}"))
    }
}

/// The start of a collective, where it reads its operands. The sweep adds to their adjoints here.
#[derive(Clone, Copy)]
pub(crate) struct CollectiveStart<'a> {
    /// A hash of the communicator's id and the collective's number on it, and so the same on all ranks.
    pub key: u64,
    /// The sum of this over the ranks is zero if their calls match.
    pub checksum: u64,
    pub description: Description,
    /// The blocks that go to one rank each, as in a gather or an all-to-all.
    pub sent: &'a [Edge<'a>],
    /// The blocks that are to arrive, without slots. Their senders get zeros if the request is dropped.
    pub expected: &'a [Edge<'a>],
    /// None if the collective only moves blocks, and else one; on an intercommunicator, one for each direction.
    pub adjoints: &'a [CollectiveAdjoint<'a>],
}

/// The completion of a collective, where its results become variables. The sweep reads their adjoints here.
#[derive(Clone, Copy)]
pub(crate) struct CollectiveEnd<'a> {
    pub key: u64,
    pub received: &'a [Edge<'a>],
    /// The key of the [`CollectiveAdjoint`] that takes the adjoints of this rank's result, and that result's slots.
    pub result: Option<(u64, &'a [Run])>,
    /// See [`Rule::FirstWinner`].
    pub winners: &'a [u8],
}

#[derive(Clone, Copy)]
pub(crate) enum Action<'a> {
    Sent {
        edge: Edge<'a>,
        tag: i32,
    },
    Received(Edge<'a>),
    /// `group` is for [`Journal::group`](super::Journal::group).
    CollectiveStart {
        start: &'a CollectiveStart<'a>,
        group: usize,
    },
    CollectiveEnd(&'a CollectiveEnd<'a>),
    /// The end of an external function that communicates, whose outputs start at this slot.
    ExternalEnd(u32),
}

impl Action<'_> {
    /// A key that names the message or collective on all ranks, and this rank's term of its checksum.
    ///
    /// The terms of one key sum to zero if every rank that takes part has its event.
    pub fn checksum(&self, own_rank: u32) -> Option<(u64, u64)> {
        let message = |sender: u32, number| mix([sender.into(), number]);
        match self {
            Self::Sent { edge, .. } => Some((message(own_rank, edge.key), mix([message(own_rank, edge.key)]))),
            Self::Received(edge) => {
                Some((message(edge.peer, edge.key), mix([message(edge.peer, edge.key)]).wrapping_neg()))
            }
            Self::CollectiveStart { start, .. } => Some((start.key, start.checksum)),
            Self::CollectiveEnd(_) | Self::ExternalEnd(_) => None,
        }
    }

    /// The first of the variables that the call made, if it made any.
    ///
    /// The sweep deals with their adjoints at the event, and so before it comes to their entry. Whoever imported them
    /// must have been heard by then.
    pub fn first_output(&self) -> Option<u32> {
        let first = |slots: &[Run]| slots.iter().filter_map(|run| run.first_variable()).min();
        match self {
            Self::Received(edge) => first(edge.slots),
            Self::CollectiveEnd(end) => end
                .received
                .iter()
                .map(|edge| edge.slots)
                .chain(end.result.map(|(_, slots)| slots))
                .filter_map(first)
                .min(),
            Self::ExternalEnd(slot) => Some(*slot),
            Self::Sent { .. } | Self::CollectiveStart { .. } => None,
        }
    }
}

/// An action, and where on the tape and in the program it was taken.
#[derive(Clone, Copy)]
pub(crate) struct Event<'a> {
    pub position: ampi_tape::Position,
    pub site: Site,
    /// The hint `ampi_sweep_time_limit`, if the operation has its own.
    pub time_limit: Option<f32>,
    /// An index into the recording's regions.
    pub region: u32,
    pub action: Action<'a>,
}

impl Event<'_> {
    /// A copy with all its lists. It is of no use if `arena` has refused any memory.
    pub(super) fn copied_to<'b>(&self, arena: &'b Arena) -> Option<&'b Event<'b>> {
        let edge = |edge: &Edge<'_>| Edge { slots: arena.copy(edge.slots), ..*edge };
        let edges = |edges: &[Edge<'_>]| arena.list(edges.len(), edges.iter().map(edge));
        let action = match self.action {
            Action::Sent { edge: sent, tag } => Action::Sent { edge: edge(&sent), tag },
            Action::Received(received) => Action::Received(edge(&received)),
            Action::ExternalEnd(slot) => Action::ExternalEnd(slot),
            Action::CollectiveStart { start, group } => {
                let adjoints = arena.list(start.adjoints.len(), start.adjoints.iter().map(|it| it.copied_to(arena)));
                let copy =
                    CollectiveStart { sent: edges(start.sent), expected: edges(start.expected), adjoints, ..*start };
                Action::CollectiveStart { start: arena.one(copy)?, group }
            }
            Action::CollectiveEnd(end) => Action::CollectiveEnd(arena.one(CollectiveEnd {
                key: end.key,
                received: edges(end.received),
                result: end.result.map(|(key, slots)| (key, arena.copy(slots))),
                winners: arena.copy(end.winners),
            })?),
        };
        arena.one(Event { action, ..*self })
    }
}

impl CollectiveAdjoint<'_> {
    fn copied_to<'b>(&self, arena: &'b Arena) -> CollectiveAdjoint<'b> {
        let copied = |sizes| match sizes {
            Sizes::Equal(size) => Sizes::Equal(size),
            Sizes::Offsets(offsets) => Sizes::Offsets(arena.copy(offsets)),
        };
        let schedule = match self.schedule {
            Schedule::Reduce(root) => Schedule::Reduce(root),
            Schedule::Broadcast(root) => Schedule::Broadcast(root),
            Schedule::AllReduce => Schedule::AllReduce,
            Schedule::ReduceScatter(sizes) => Schedule::ReduceScatter(copied(sizes)),
            Schedule::AllGather(sizes) => Schedule::AllGather(copied(sizes)),
            Schedule::ReverseScan { exclusive } => Schedule::ReverseScan { exclusive },
            Schedule::InterReduce { to, alone } => Schedule::InterReduce { to, alone },
            Schedule::InterBroadcast { from, alone } => Schedule::InterBroadcast { from, alone },
        };
        let (operand, operand_slots) = (arena.copy(self.operand), arena.copy(self.operand_slots));
        CollectiveAdjoint { schedule, operand, operand_slots, ..*self }
    }
}
