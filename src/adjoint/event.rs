//! The records that communication leaves beside the tape.

use std::fmt;

use ampi_tape::hook::Signature;
use bumpalo::Bump;

use super::Rule;
use crate::error::Site;
use crate::wire::{Run, mix, scalar_name};

/// One message or one block of a collective, as one of its two ends sees it.
#[derive(Clone, Copy)]
pub(crate) struct Edge<'a> {
    /// The other end's world rank.
    pub peer: u32,
    /// It tells apart the blocks that one collective moves between the same two ranks.
    pub lane: u32,
    /// The sender's message number, or the collective's key.
    pub key: u64,
    pub slots: &'a [Run],
}

/// The sizes of one block for each rank, in `Real`s.
#[derive(Clone, Copy)]
pub(crate) enum Sizes<'a> {
    Equal(usize),
    /// Where each block starts, and where the last one ends.
    Offsets(&'a [usize]),
}

/// How the adjoints of a collective's results reach the ranks that supplied its operands.
#[derive(Clone, Copy)]
pub(crate) enum Schedule<'a> {
    /// They are summed for this rank.
    SumTo(usize),
    /// This rank's goes to all.
    SpreadFrom(usize),
    /// They are summed for all.
    SumForAll,
    /// They are summed, and each rank gets its block.
    SumAndScatter(Sizes<'a>),
    /// Each rank has a block, and all get the whole.
    GatherForAll(Sizes<'a>),
    /// Each rank gets those of the ranks from itself on or, if `exclusive`, after itself.
    Suffix { exclusive: bool },
    /// They are summed for a world rank across an intercommunicator, over the group or over this rank `alone`.
    SumAcross { to: u32, alone: bool },
    /// The other end of `SumAcross`, which passes the sum on to its group unless it is `alone`.
    SpreadAcross { from: u32, alone: bool },
}

/// This rank's part in the adjoint of a broadcast, an all-gather or a reduction.
#[derive(Clone, Copy)]
pub(crate) struct CollectiveAdjoint<'a> {
    pub key: u64,
    pub schedule: Schedule<'a>,
    pub rule: Rule,
    /// The packed values of this rank's operand, if the rule needs them.
    pub operand: &'a [u8],
    /// The slots of this rank's operand, if it waits for their adjoints.
    pub operand_slots: &'a [Run],
    /// How many `Real`s this rank's seed has. It is zeros if the rank has no result.
    pub result_reals: usize,
}

/// What a collective call was, as the user would say it.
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

/// The start of a collective.
#[derive(Clone, Copy)]
pub(crate) struct CollectiveStart<'a> {
    pub key: u64,
    /// The sum of this over the ranks is zero if their calls match.
    pub checksum: u64,
    pub description: Description,
    pub sent: &'a [Edge<'a>],
    /// The blocks that are to arrive, without slots. Their senders get zeros if the request is dropped.
    pub expected: &'a [Edge<'a>],
    pub flows: &'a [CollectiveAdjoint<'a>],
}

/// The completion of a collective.
#[derive(Clone, Copy)]
pub(crate) struct CollectiveEnd<'a> {
    pub key: u64,
    pub received: &'a [Edge<'a>],
    /// The key of the flow that has a result here, and that result's slots.
    pub result: Option<(u64, &'a [Run])>,
    /// See [`Rule::FirstWinner`].
    pub winners: &'a [u8],
}

#[derive(Clone, Copy)]
pub(super) enum Action<'a> {
    Sent {
        edge: Edge<'a>,
        tag: i32,
    },
    Received(Edge<'a>),
    /// `group` is an index into the recording's memberships.
    CollectiveStart {
        joined: &'a CollectiveStart<'a>,
        group: usize,
    },
    CollectiveEnd(&'a CollectiveEnd<'a>),
}

impl Action<'_> {
    /// What the action is filed under, and its share of the checksum that cancels across ranks.
    pub fn checksum(&self, own_rank: u32) -> Option<(u64, u64)> {
        let message = |sender: u32, number| mix([sender.into(), number]);
        match self {
            Self::Sent { edge, .. } => Some((message(own_rank, edge.key), mix([message(own_rank, edge.key)]))),
            Self::Received(edge) => {
                Some((message(edge.peer, edge.key), mix([message(edge.peer, edge.key)]).wrapping_neg()))
            }
            Self::CollectiveStart { joined, .. } => Some((joined.key, joined.checksum)),
            Self::CollectiveEnd(_) => None,
        }
    }

    pub fn copied_to<'b>(&self, arena: &'b Bump) -> Action<'b> {
        let edge = |edge: &Edge<'_>| Edge { slots: arena.alloc_slice_copy(edge.slots), ..*edge };
        let edges = |edges: &[Edge<'_>]| &*arena.alloc_slice_fill_iter(edges.iter().map(edge));
        match self {
            Self::Sent { edge: sent, tag } => Action::Sent { edge: edge(sent), tag: *tag },
            Self::Received(received) => Action::Received(edge(received)),
            Self::CollectiveStart { joined, group } => {
                let flows = arena.alloc_slice_fill_iter(joined.flows.iter().map(|flow| flow.copied_to(arena)));
                let joined =
                    CollectiveStart { sent: edges(joined.sent), expected: edges(joined.expected), flows, ..**joined };
                Action::CollectiveStart { joined: arena.alloc(joined), group: *group }
            }
            Self::CollectiveEnd(completed) => Action::CollectiveEnd(arena.alloc(CollectiveEnd {
                key: completed.key,
                received: edges(completed.received),
                result: completed.result.map(|(key, slots)| (key, &*arena.alloc_slice_copy(slots))),
                winners: arena.alloc_slice_copy(completed.winners),
            })),
        }
    }
}

impl CollectiveAdjoint<'_> {
    fn copied_to<'b>(&self, arena: &'b Bump) -> CollectiveAdjoint<'b> {
        let copied = |sizes| match sizes {
            Sizes::Equal(size) => Sizes::Equal(size),
            Sizes::Offsets(offsets) => Sizes::Offsets(arena.alloc_slice_copy(offsets)),
        };
        let schedule = match self.schedule {
            Schedule::SumTo(root) => Schedule::SumTo(root),
            Schedule::SpreadFrom(root) => Schedule::SpreadFrom(root),
            Schedule::SumForAll => Schedule::SumForAll,
            Schedule::SumAndScatter(sizes) => Schedule::SumAndScatter(copied(sizes)),
            Schedule::GatherForAll(sizes) => Schedule::GatherForAll(copied(sizes)),
            Schedule::Suffix { exclusive } => Schedule::Suffix { exclusive },
            Schedule::SumAcross { to, alone } => Schedule::SumAcross { to, alone },
            Schedule::SpreadAcross { from, alone } => Schedule::SpreadAcross { from, alone },
        };
        let (operand, operand_slots) =
            (arena.alloc_slice_copy(self.operand), arena.alloc_slice_copy(self.operand_slots));
        CollectiveAdjoint {
            key: self.key,
            schedule,
            rule: self.rule,
            operand,
            operand_slots,
            result_reals: self.result_reals,
        }
    }
}

/// A action, and where on the tape and in the program it was taken.
pub(super) struct Event<'a> {
    pub position: ampi_tape::Position,
    pub site: Site,
    /// The time limit of the operation's own hint.
    pub time_limit: Option<f32>,
    /// An index into the recording's regions.
    pub region: u32,
    pub action: Action<'a>,
}

impl Action<'_> {
    /// What the action's lists take in the arena.
    pub fn extra_bytes(&self) -> usize {
        let edges =
            |edges: &[Edge<'_>]| size_of_val(edges) + edges.iter().map(|edge| size_of_val(edge.slots)).sum::<usize>();
        let flow = |flow: &CollectiveAdjoint<'_>| {
            let offsets = match flow.schedule {
                Schedule::SumAndScatter(Sizes::Offsets(offsets)) | Schedule::GatherForAll(Sizes::Offsets(offsets)) => {
                    offsets
                }
                _ => &[],
            };
            size_of::<CollectiveAdjoint>() + flow.operand.len() + size_of_val(flow.operand_slots) + size_of_val(offsets)
        };
        match self {
            Self::Sent { edge, .. } | Self::Received(edge) => size_of_val(edge.slots),
            Self::CollectiveStart { joined, .. } => {
                size_of::<CollectiveStart>()
                    + edges(joined.sent)
                    + edges(joined.expected)
                    + joined.flows.iter().map(flow).sum::<usize>()
            }
            Self::CollectiveEnd(completed) => {
                let result = completed.result.map_or(0, |(_, slots)| size_of_val(slots));
                size_of::<CollectiveEnd>() + edges(completed.received) + result + completed.winners.len()
            }
        }
    }
}
