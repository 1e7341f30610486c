//! The steps of a rank.

use std::num::NonZeroUsize;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::{CommName, Transfer, is_default};

#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub(crate) enum Step {
    Local(Local),
    Transfer(Transfer),
    Control(Control),
    Epoch(Epoch),
    Create(Create),
    Boundary(Boundary),
}

// By hand, because a derived untagged enum would not say what is wrong with a step.
impl<'de> Deserialize<'de> for Step {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let step = Value::deserialize(deserializer)?;
        let parsed = match step["do"].as_str().ok_or_else(|| D::Error::missing_field("do"))? {
            "add" | "mul" | "sin" | "copy" | "const" | "pause" | "resume" | "delay" => {
                Local::deserialize(&step).map(Self::Local)
            }
            "start" | "wait" | "cancel" | "free" => Control::deserialize(&step).map(Self::Control),
            "duplicate" | "split" | "cartesian" | "graph" | "intercommunicator" | "merge" => {
                Create::deserialize(&step).map(Self::Create)
            }
            "mark" | "rewind" => Boundary::deserialize(&step).map(Self::Boundary),
            "epoch" => Epoch::deserialize(&step).map(Self::Epoch),
            _ => Transfer::deserialize(&step).map(Self::Transfer),
        };
        parsed.map_err(|cause| D::Error::custom(format!("{cause}, in the step {step}")))
    }
}

impl Step {
    /// The positions whose values the step uses.
    pub fn reads(&self) -> Vec<usize> {
        match self {
            Self::Local(Local::Add { from, .. } | Local::Mul { from, .. }) => from.to_vec(),
            Self::Local(Local::Sin { from, .. } | Local::Copy { from, .. }) => from.to_vec(),
            Self::Transfer(transfer) => transfer.send.positions(),
            Self::Epoch(epoch) => epoch.calls.iter().flat_map(|call| call.send.clone()).collect(),
            _ => Vec::new(),
        }
    }

    /// The positions that the step may change.
    pub fn writes(&self) -> Vec<usize> {
        match self {
            Self::Local(Local::Add { to, .. } | Local::Mul { to, .. } | Local::Const { to, .. }) => vec![*to],
            Self::Local(Local::Sin { to, .. } | Local::Copy { to, .. }) => vec![*to],
            Self::Transfer(Transfer { send, receive, in_place: true, .. }) => {
                [send.positions(), receive.positions()].concat()
            }
            Self::Transfer(transfer) => transfer.receive.positions(),
            Self::Epoch(epoch) => {
                epoch.calls.iter().flat_map(|call| &call.receive).chain(&epoch.buffer).copied().collect()
            }
            _ => Vec::new(),
        }
    }

    /// How many times each of the step's numbers travels, if the case asks for copies.
    pub fn copies(&self) -> Option<NonZeroUsize> {
        match self {
            Self::Transfer(Transfer { copies, .. }) | Self::Epoch(Epoch { copies, .. }) => *copies,
            _ => None,
        }
    }

    /// Whether MPI forbids this step while the other is open.
    pub fn clashes_with(&self, open: &Self) -> bool {
        let overlap = |one: Vec<usize>, other: Vec<usize>| one.iter().any(|position| other.contains(position));
        overlap(self.writes(), [open.reads(), open.writes()].concat()) || overlap(self.reads(), open.writes())
    }

    pub fn to_text(&self) -> String {
        serde_json::to_string(self).expect("a step has only string keys")
    }
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(tag = "do", rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Local {
    Add { to: usize, from: [usize; 2] },
    Mul { to: usize, from: [usize; 2] },
    Sin { to: usize, from: [usize; 1] },
    Copy { to: usize, from: [usize; 1] },
    Const { to: usize, value: f64 },
    Pause,
    Resume,
    Delay { microseconds: u64 },
}

/// A point that all ranks pass with no request open, and that no message crosses.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(tag = "do", rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Boundary {
    /// Ends one range of the recording and starts the next.
    Mark,
    /// Takes the memory and the recording back to the last mark, or else to the start.
    Rewind,
}

/// What is done with requests and communicators that exist.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(tag = "do", rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Control {
    Start {
        requests: Vec<String>,
    },
    Wait {
        requests: Vec<String>,
        #[serde(default, skip_serializing_if = "is_default")]
        how: How,
    },
    Cancel {
        request: String,
    },
    Free {
        #[serde(skip_serializing_if = "is_default")]
        request: Option<String>,
        #[serde(skip_serializing_if = "is_default")]
        comm: Option<CommName>,
    },
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum How {
    #[default]
    Wait,
    WaitAll,
    WaitAny,
    WaitSome,
    Test,
    TestAll,
    TestAny,
    TestSome,
}

/// The use of a window between two fences.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(tag = "do", rename = "epoch")]
pub(crate) struct Epoch {
    #[serde(default, skip_serializing_if = "is_default")]
    pub comm: CommName,
    #[serde(default)]
    pub buffer: Vec<usize>,
    #[serde(default)]
    pub calls: Vec<Access>,
    #[serde(skip_serializing_if = "is_default")]
    pub copies: Option<NonZeroUsize>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Access {
    #[serde(rename = "do")]
    pub kind: AccessKind,
    pub rank: usize,
    pub at: usize,
    #[serde(default, skip_serializing_if = "is_default")]
    pub send: Vec<usize>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub receive: Vec<usize>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum AccessKind {
    Put,
    Get,
    Accumulate,
}

/// Makes a communicator from `comm`.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Create {
    #[serde(flatten)]
    pub constructor: Constructor,
    #[serde(default, skip_serializing_if = "is_default")]
    pub comm: CommName,
    #[serde(rename = "as")]
    pub name: CommName,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub(crate) enum Constructor {
    Duplicate,
    Split {
        color: Option<usize>,
        #[serde(default)]
        key: i32,
    },
    Cartesian {
        dims: Vec<usize>,
        periodic: Vec<bool>,
    },
    Graph {
        #[serde(default)]
        sources: Vec<usize>,
        #[serde(default)]
        destinations: Vec<usize>,
    },
    Intercommunicator {
        remote_leader: usize,
    },
    Merge {
        high: bool,
    },
}
