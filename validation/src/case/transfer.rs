//! The steps that move data: messages and collectives.

use std::num::NonZeroUsize;
use std::slice;

use serde::{Deserialize, Serialize};

use super::{CommName, is_default};

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Transfer {
    #[serde(rename = "do")]
    pub call: Call,
    #[serde(skip_serializing_if = "is_default")]
    pub comm: CommName,
    #[serde(skip_serializing_if = "is_default")]
    pub send: Buffers,
    #[serde(skip_serializing_if = "is_default")]
    pub receive: Buffers,
    #[serde(skip_serializing_if = "is_default")]
    pub to: Option<Peer>,
    #[serde(skip_serializing_if = "is_default")]
    pub from: Option<Peer>,
    #[serde(skip_serializing_if = "is_default")]
    pub root: Option<Peer>,
    #[serde(skip_serializing_if = "is_default")]
    pub tag: Peer,
    #[serde(skip_serializing_if = "is_default")]
    pub receive_tag: Peer,
    #[serde(skip_serializing_if = "is_default")]
    pub mode: Mode,
    #[serde(skip_serializing_if = "is_default")]
    pub probe: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub carrier: Carrier,
    #[serde(skip_serializing_if = "is_default")]
    pub op: Option<Op>,
    #[serde(skip_serializing_if = "is_default")]
    pub form: Form,
    #[serde(skip_serializing_if = "is_default")]
    pub in_place: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub request: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub persistent: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub copies: Option<NonZeroUsize>,
    /// Whether the scalars travel as the plain words that they are in memory.
    #[serde(skip_serializing_if = "is_default")]
    pub bytes: bool,
}

impl Transfer {
    /// The tag that the receiving half of a message step asks for.
    pub fn wanted_tag(&self) -> Peer {
        if self.call == Call::SendReceive { self.receive_tag } else { self.tag }
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Call {
    Send,
    Receive,
    SendReceive,
    #[default]
    Barrier,
    Broadcast,
    Gather,
    Scatter,
    AllGather,
    AllToAll,
    NeighborAllGather,
    NeighborAllToAll,
    Reduce,
    AllReduce,
    Scan,
    ExclusiveScan,
    ReduceScatter,
}

impl Call {
    pub fn is_message(self) -> bool {
        matches!(self, Self::Send | Self::Receive | Self::SendReceive)
    }

    pub fn is_rooted(self) -> bool {
        matches!(self, Self::Broadcast | Self::Gather | Self::Scatter | Self::Reduce)
    }

    pub fn is_reduction(self) -> bool {
        matches!(self, Self::Reduce | Self::AllReduce | Self::Scan | Self::ExclusiveScan | Self::ReduceScatter)
    }
}

/// Positions in a rank's memory: one buffer, or one for each peer.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(untagged, expecting = "a buffer is a list of positions, and blocks are a list of buffers")]
pub(crate) enum Buffers {
    #[default]
    Absent,
    One(Vec<usize>),
    Blocks(Vec<Vec<usize>>),
}

impl Buffers {
    /// The blocks, of which a single buffer is the only one.
    pub fn blocks(&self) -> &[Vec<usize>] {
        match self {
            Self::Absent => &[],
            Self::One(positions) => slice::from_ref(positions),
            Self::Blocks(blocks) => blocks,
        }
    }

    pub fn blocks_mut(&mut self) -> &mut [Vec<usize>] {
        match self {
            Self::Absent => &mut [],
            Self::One(positions) => slice::from_mut(positions),
            Self::Blocks(blocks) => blocks,
        }
    }

    pub fn positions(&self) -> Vec<usize> {
        self.blocks().concat()
    }
}

/// A rank or a tag, or a word in its place.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case", expecting = "a rank or tag is a whole number, \"any\", \"none\" or \"self\"")]
pub(crate) enum Peer {
    Any,
    None,
    #[serde(rename = "self")]
    This,
    #[serde(untagged)]
    Number(usize),
}

impl Default for Peer {
    fn default() -> Self {
        Self::Number(0)
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Mode {
    #[default]
    Standard,
    Synchronous,
    Buffered,
    Ready,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Form {
    #[default]
    Plain,
    V,
    W,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Op {
    Sum,
    Product,
    Min,
    Max,
    Minloc,
    Maxloc,
    Hypot,
    Affine,
}

/// What holds a message's numbers on their way.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Carrier {
    #[default]
    Flat,
    Elements,
    Structure,
    Content,
    Composite,
    Partitions,
}
