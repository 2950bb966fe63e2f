//! What an operator asks for, and what becomes of it.

use quorate_keyspace::Slot;
use quorate_replication::NodeId;
use quorate_storage::GroupId;
use serde::{Deserialize, Serialize};

/// Counts a cluster's operations from one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct OperationId(pub u64);

impl std::fmt::Display for OperationId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

/// What an operation is for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Goal {
    /// The ranges, each as first and last, are checked when they are submitted.
    MoveSlots {
        slots: Vec<(u64, u64)>,
        to: GroupId,
    },
    Rebalance {
        by: Weight,
    },
    RemoveNode {
        node: NodeId,
        allow_fewer_copies: bool,
    },
    /// Rebuilds the replicas of the nodes that are down. They stay members.
    Repair,
}

/// What a rebalance evens out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Weight {
    #[default]
    Slots,
    Memory,
    /// Requests a second.
    Load,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub groups: Vec<GroupChange>,
    pub moves: Vec<SlotMove>,
    /// Every member's share.
    pub nodes: Vec<NodeChange>,
}

/// A group's nodes, the leader first. A new group has none before, and a merged one none after.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GroupChange {
    pub group: GroupId,
    pub before: Vec<NodeId>,
    pub after: Vec<NodeId>,
    /// The size of each replica that has to be copied.
    pub bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SlotMove {
    pub from: GroupId,
    pub to: GroupId,
    pub slots: Vec<(Slot, Slot)>,
    pub bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeChange {
    pub node: NodeId,
    pub before: Share,
    pub after: Share,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Share {
    pub led_slots: usize,
    /// Of slot groups.
    pub replicas: usize,
    /// The data of those replicas.
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Running,
    Done,
    Failed,
    Cancelled,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub slots_moved: usize,
    pub slots_total: usize,
    pub replicas_copied: usize,
    pub replicas_total: usize,
    /// From 0 to 1, which only an operation that is done reaches.
    pub fraction: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Operation {
    pub id: OperationId,
    pub goal: Goal,
    pub state: State,
    /// Why it failed, or while it runs, the trouble that it waits out.
    pub cause: Option<String>,
    pub plan: Plan,
    pub progress: Progress,
    /// Since the Unix epoch.
    pub started_ms: i64,
    pub ended_ms: Option<i64>,
    /// Tells a call that arrives twice from a new one.
    pub(crate) token: u64,
}

/// Why a call was refused. Nothing has changed, unless it is [`Refusal::Unavailable`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    BadRange(String),
    #[error("there is no node {0}")]
    UnknownNode(NodeId),
    #[error("there is no slot group {0}")]
    UnknownGroup(GroupId),
    #[error("there is no operation {0}")]
    UnknownOperation(OperationId),
    #[error("operation {0} is running; wait for it, or cancel it")]
    Conflict(OperationId),
    #[error("operation {0} has already ended")]
    Ended(OperationId),
    /// It would lose a quorum or data, or needs a node that cannot take part.
    #[error("{0}")]
    Unsafe(String),
    #[error("node {node} would hold {needed_bytes} bytes, and its memory limit is {limit_bytes}")]
    NoRoom { node: NodeId, needed_bytes: u64, limit_bytes: u64 },
    /// A leader did not answer in time. The call may have taken effect.
    #[error("{0}")]
    Unavailable(String),
}
