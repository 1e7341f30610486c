//! The plan of a collective: which blocks this rank sends and receives, whatever the scalar and the timing.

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
    /// A name that no other collective has. It goes into the checksum.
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

/// What a collective's `plan` function is given.
pub(super) struct Arguments<'a> {
    pub context: &'a Context,
    pub spec: &'a Spec,
    /// In place, this is the receive buffer too.
    pub send: BufferShape<'a>,
    pub receive: BufferShape<'a>,
    pub is_in_place: bool,
}

/// The shape of one buffer.
#[derive(Clone, Copy)]
pub(super) struct BufferShape<'a> {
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
    /// The block goes to or comes from one rank. Several blocks between the same two ranks are told apart by their
    /// `lane`, which both ends number alike.
    Rank { rank: usize, lane: u32 },
    /// The block is combined with those of all ranks, or goes to all, or is the result of that.
    Group,
    /// The block is neither sent nor changed, as that of a missing neighbour.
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
    Separate,
    /// Only the receive buffer, with `MPI_IN_PLACE`. It holds the sent blocks too.
    InPlace,
    /// The user's receive buffer, as MPI's send buffer. This rank receives nothing that it does not hold already.
    SendOnly,
}

/// How the adjoints of the received blocks reach the sent ones.
#[derive(Clone, Copy, Default)]
pub(super) enum Transpose {
    /// Each block's adjoint goes back to its partner, as one message.
    #[default]
    Edges,
    /// By this schedule. On an intercommunicator it is ignored: the adjoints are summed over the group that received,
    /// and broadcast in the group that sent.
    Schedule(Schedule<'static>),
    /// The adjoints are summed over the ranks, and each rank gets the sum for the block that it sent.
    ReduceScatter,
    /// Each rank has the adjoint of one block, and all ranks get all of them.
    AllGather,
}

/// This rank's part in one call.
#[derive(Default)]
pub(super) struct Plan {
    /// Every plan sets it.
    pub routine: Routine,
    /// Whether MPI is called in its `v` form, as it must be unless each buffer's blocks are equal and side by side.
    pub is_varying: bool,
    pub placement: Placement,
    pub transpose: Transpose,
    pub sent: Vec<Block>,
    pub received: Vec<Block>,
    /// Whether MPI may leave rubbish in the receive buffer. It is then given a copy.
    pub clobbers_receive_buffer: bool,
}

impl Plan {
    pub fn reset(&mut self, is_in_place: bool, has_blocks: bool) {
        (self.routine, self.is_varying) = (Routine::default(), has_blocks);
        self.placement = if is_in_place { Placement::InPlace } else { Placement::Separate };
        (self.transpose, self.clobbers_receive_buffer) = (Transpose::Edges, false);
        self.sent.clear();
        self.received.clear();
    }

    /// The elements that MPI needs in the buffer that it sends from, and in the one that it receives into.
    pub fn extents(&self) -> [usize; 2] {
        let [sent, received] =
            [&self.sent, &self.received].map(|blocks| blocks.iter().map(|block| block.items.end).max().unwrap_or(0));
        if self.placement == Placement::Separate { [sent, received] } else { [0, sent.max(received)] }
    }

    /// Turns "in place" into an ordinary send or receive on a rank that does only one of them. In a rooted collective,
    /// MPI allows `MPI_IN_PLACE` at the root only (MPI 3.1, sections 5.5, 5.6 and 5.9.1).
    pub fn place_one_way(&mut self) {
        if self.placement == Placement::InPlace && (self.sent.is_empty() || self.received.is_empty()) {
            self.placement = if self.sent.is_empty() { Placement::Separate } else { Placement::SendOnly };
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

    pub fn refuse_in_place_on_intercommunicator(&self) -> Result<()> {
        let is_refused = self.is_in_place && self.context.is_intercommunicator();
        ensure!(!is_refused, InvalidArgument, "on an intercommunicator this call cannot be in place");
        Ok(())
    }

    /// Where this rank's own block lies in `single`, the buffer that holds only that block.
    ///
    /// `blocks` are those of the call's other buffer, which has one for each rank. If this rank's is among them, the
    /// lengths must agree, and in place it is that very block.
    pub fn own_block(&self, single: BufferShape<'_>, blocks: &[Block]) -> Result<Range<usize>> {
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

impl BufferShape<'_> {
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

    /// Splits the buffer into a block for each partner: the user's [`Blocks`], or else equal ones.
    pub fn split(self, partners: impl ExactSizeIterator<Item: Into<Partner>>, list: &mut Vec<Block>) -> Result<()> {
        let (Self { name, count, blocks }, wanted) = (self, partners.len());
        let Some(ranges) = blocks.map(Blocks::ranges) else {
            let size = count.checked_div(wanted).unwrap_or(0);
            ensure!(
                wanted == 0 || size * wanted == count,
                InvalidArgument,
                "the {name} buffer's {count} elements are not {wanted} equal blocks"
            );
            list.extend(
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
            list.push(Block { items, partner: partner.into() });
        }
        Ok(())
    }

    /// As [`split`](Self::split), for blocks that are written and so must not overlap.
    pub fn split_disjoint(
        self,
        partners: impl ExactSizeIterator<Item: Into<Partner>>,
        list: &mut Vec<Block>,
    ) -> Result<()> {
        self.split(partners, list)?;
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
