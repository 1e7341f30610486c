//! What a collective does with its arguments, whatever the scalar and the timing.

use std::ops::Range;

use ampi_tape::Element;

use super::{Blocks, Root};
use crate::adjoint::Schedule;
use crate::context::{Context, Neighbour};
use crate::error::{Result, ensure};
use crate::ffi::{RawOp, RawRoot, Routine};
use crate::op::{Op, Reduction};

/// A collective, and its arguments apart from the buffers.
#[derive(Clone, Copy)]
pub(crate) struct Spec {
    pub(super) kind: &'static str,
    pub(super) plan: fn(&Arguments<'_>, &mut Plan) -> Result<()>,
    pub(super) root: Option<Root>,
    pub(super) reduction: Option<Reduction>,
    /// Whether the send and the receive buffer may have [`Blocks`].
    pub(super) takes_blocks: [bool; 2],
}

impl Spec {
    pub(super) fn new(kind: &'static str, plan: fn(&Arguments<'_>, &mut Plan) -> Result<()>) -> Self {
        Self { kind, plan, root: None, reduction: None, takes_blocks: [false; 2] }
    }

    pub fn root(self, root: impl Into<Root>) -> Self {
        Self { root: Some(root.into()), ..self }
    }

    pub fn op<E: Element>(self, op: impl Op<E>) -> Self {
        Self { reduction: Some(Reduction::of(op)), ..self }
    }

    pub fn sending_blocks(self) -> Self {
        Self { takes_blocks: [true, self.takes_blocks[1]], ..self }
    }

    pub fn receiving_blocks(self) -> Self {
        Self { takes_blocks: [self.takes_blocks[0], true], ..self }
    }
}

pub(super) struct Arguments<'a> {
    pub context: &'a Context,
    pub spec: &'a Spec,
    /// In place, this is the receive buffer too.
    pub send: Side<'a>,
    pub receive: Side<'a>,
    pub is_in_place: bool,
}

/// The shape of one buffer.
#[derive(Clone, Copy)]
pub(super) struct Side<'a> {
    pub name: &'static str,
    pub count: usize,
    pub blocks: Option<&'a Blocks>,
}

/// Elements of a buffer that travel together.
#[derive(Clone)]
pub(super) struct Block {
    pub items: Range<usize>,
    pub partner: Partner,
}

/// Whether the blocks fill the front of their buffer, in order and without gaps.
pub(super) fn lie_side_by_side(blocks: &[Block]) -> bool {
    blocks.iter().try_fold(0, |end, block| (block.items.start == end).then_some(block.items.end)).is_some()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Partner {
    /// Two blocks between the same ranks have different lanes.
    Rank { rank: usize, lane: u32 },
    /// The block is an operand or a result of the whole group's.
    Group,
    /// The block stays as it is.
    Nobody,
}

impl From<usize> for Partner {
    fn from(rank: usize) -> Self {
        Self::Rank { rank, lane: 0 }
    }
}

impl From<&Neighbour> for Partner {
    fn from(neighbour: &Neighbour) -> Self {
        neighbour.rank.map_or(Self::Nobody, |rank| Self::Rank { rank, lane: neighbour.lane })
    }
}

/// Which buffers MPI is given.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Placement {
    /// One to send from, and one to receive into.
    #[default]
    Apart,
    /// The receive buffer, which holds the sent blocks too.
    InPlace,
    /// The receive buffer as the one to send from. What it receives, it holds already.
    SendOnly,
}

/// How the adjoints of the received blocks reach the sent ones.
#[derive(Clone, Copy, Default)]
pub(super) enum Transpose {
    /// Each goes back to its partner.
    #[default]
    Edges,
    /// By this schedule or, on an intercommunicator, summed over one group and spread over the other.
    Schedule(Schedule<'static>),
    /// Summed over the ranks, each of which gets that of the block it supplied.
    ReduceScatter,
    /// Each rank's is one block of what all get.
    AllGather,
}

#[derive(Default)]
pub(super) struct Plan {
    pub routine: Routine,
    pub placement: Placement,
    pub transpose: Transpose,
    pub sent: Vec<Block>,
    pub received: Vec<Block>,
    /// Whether MPI may spoil the receive buffer, which must therefore be a copy.
    pub spoils_receive_buffer: bool,
}

impl Plan {
    pub fn reset(&mut self, is_in_place: bool) {
        self.placement = if is_in_place { Placement::InPlace } else { Placement::Apart };
        (self.transpose, self.spoils_receive_buffer) = (Transpose::Edges, false);
        self.sent.clear();
        self.received.clear();
    }

    /// The elements that MPI needs in the buffer that it sends from, and in the one that it receives into.
    pub fn extents(&self) -> [usize; 2] {
        let [sent, received] =
            [&self.sent, &self.received].map(|blocks| blocks.iter().map(|block| block.items.end).max().unwrap_or(0));
        if self.placement == Placement::Apart { [sent, received] } else { [0, sent.max(received)] }
    }

    /// For a rank that only sends or only receives: MPI does not let it say "in place".
    pub fn place_one_way(&mut self) {
        if self.placement == Placement::InPlace && (self.sent.is_empty() || self.received.is_empty()) {
            self.placement = if self.sent.is_empty() { Placement::Apart } else { Placement::SendOnly };
        }
    }
}

impl Arguments<'_> {
    pub fn root(&self) -> Result<(Root, RawRoot)> {
        let root = self.spec.root.expect("this collective has a root");
        Ok((root, root.raw(self.context)?))
    }

    pub fn op(&self) -> Result<RawOp> {
        self.spec.reduction.expect("this collective has an op").raw()
    }

    /// The ranks that blocks go to and come from.
    pub fn peers(&self) -> Range<usize> {
        0..self.context.membership.peers().len()
    }

    pub fn refuse_in_place_across(&self) -> Result<()> {
        let is_refused = self.is_in_place && self.context.is_intercommunicator();
        ensure!(!is_refused, InvalidArgument, "on an intercommunicator this call cannot be in place");
        Ok(())
    }

    /// The elements of `single` that match this rank's own block among `blocks`. Across a bridge it has none.
    pub fn own_block(&self, single: Side<'_>, blocks: &[Block]) -> Result<Range<usize>> {
        let is_own = !self.context.is_intercommunicator();
        match blocks.get(self.context.membership.rank).filter(|_| is_own) {
            Some(own) if self.is_in_place => Ok(own.items.clone()),
            Some(own) => single.exactly(own.items.len(), blocks.len()),
            None => Ok(0..single.count),
        }
    }

    /// Plans that the whole send buffer is an operand, and the whole receive buffer a result.
    pub fn element_by_element(&self, plan: &mut Plan) -> Result<()> {
        let (sent, room) = (self.send.count, self.receive.count);
        ensure!(sent == room, InvalidArgument, "the send buffer has {sent} elements, but the receive buffer {room}");
        plan.sent.push(self.send.whole());
        plan.received.push(self.receive.whole());
        Ok(())
    }
}

impl Side<'_> {
    pub fn whole(self) -> Block {
        Block { items: 0..self.count, partner: Partner::Group }
    }

    /// All its elements, which must be as many as this rank's block among `blocks` has.
    pub fn exactly(self, own_block: usize, blocks: usize) -> Result<Range<usize>> {
        let Self { name, count, .. } = self;
        let other = if name == "send" { "receive" } else { "send" };
        ensure!(
            count == own_block,
            InvalidArgument,
            "the {name} buffer has {count} elements, but this rank's block has {own_block}, of the {other} buffer's {blocks} blocks"
        );
        Ok(0..count)
    }

    /// Cuts it into a block for each partner: its own blocks, or else equal ones.
    pub fn cut(self, partners: impl ExactSizeIterator<Item: Into<Partner>>, cut: &mut Vec<Block>) -> Result<()> {
        let (Self { name, count, blocks }, wanted) = (self, partners.len());
        let Some(ranges) = blocks.map(Blocks::ranges) else {
            let size = count.checked_div(wanted).unwrap_or(0);
            ensure!(
                wanted == 0 || size * wanted == count,
                InvalidArgument,
                "the {name} buffer's {count} elements are not {wanted} equal blocks"
            );
            cut.extend(
                partners
                    .enumerate()
                    .map(|(index, to)| Block { items: index * size..(index + 1) * size, partner: to.into() }),
            );
            return Ok(());
        };
        ensure!(
            ranges.len() == wanted,
            InvalidArgument,
            "the {name} buffer has {} blocks, but needs {wanted}",
            ranges.len()
        );
        for (index, (items, partner)) in ranges.iter().cloned().zip(partners).enumerate() {
            let fits = items.start <= items.end && items.end <= count;
            ensure!(
                fits,
                InvalidArgument,
                "block {index} is {items:?}, which does not lie in the {name} buffer's {count} elements"
            );
            cut.push(Block { items, partner: partner.into() });
        }
        Ok(())
    }

    /// As [`cut`](Self::cut), for blocks that are written.
    pub fn cut_apart(self, partners: impl ExactSizeIterator<Item: Into<Partner>>, cut: &mut Vec<Block>) -> Result<()> {
        self.cut(partners, cut)?;
        match self.blocks.and_then(Blocks::overlap) {
            Some([first, second]) => Err(crate::error::error!(
                InvalidArgument,
                "the {} buffer's blocks {first} and {second} overlap",
                self.name
            )),
            None => Ok(()),
        }
    }
}
