//! What an operator may ask for, and what becomes of it.

use quorate_cluster as model;
use quorate_replication::NodeId;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Ranges;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MoveSlots {
    pub slots: Ranges,
    pub to_group: u32,
    /// Only return the plan.
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rebalance {
    #[serde(default)]
    pub by: Weight,
    /// Only return the plan.
    #[serde(default)]
    pub dry_run: bool,
}

/// What a rebalance evens out. `load` is requests a second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Weight {
    #[default]
    Slots,
    Memory,
    Load,
}

#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RemoveNode {
    /// Go ahead even if fewer nodes than copies would be left.
    #[serde(default)]
    pub allow_fewer_copies: bool,
    /// Only return the plan.
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct HandOver {
    /// One of the group's replicas. The default is the best follower.
    pub node: Option<u32>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Leader {
    pub leader: u32,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Balancing {
    pub paused: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Operation {
    pub id: u64,
    pub goal: Goal,
    pub state: State,
    /// Why it failed, or while it runs, the trouble that it waits out.
    pub cause: Option<String>,
    /// Since the Unix epoch.
    pub started_ms: i64,
    pub ended_ms: Option<i64>,
    pub progress: Progress,
    pub plan: Plan,
}

/// The cluster starts a `repair` itself, for nodes that stay down.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Goal {
    MoveSlots { slots: Ranges, to_group: u32 },
    Rebalance { by: Weight },
    RemoveNode { node: u32, allow_fewer_copies: bool },
    Repair,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Running,
    Done,
    Failed,
    Cancelled,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Progress {
    pub slots_moved: usize,
    pub slots_total: usize,
    pub replicas_copied: usize,
    pub replicas_total: usize,
    /// From 0 to 1, which only an operation that is done reaches.
    pub fraction: f64,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Plan {
    pub groups: Vec<GroupChange>,
    pub moves: Vec<SlotMove>,
    pub nodes: Vec<NodeChange>,
}

/// A group's nodes, the leader first. A new group has none before, and a merged one none after.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct GroupChange {
    pub group: u32,
    pub before: Vec<u32>,
    pub after: Vec<u32>,
    /// The size of each replica that has to be copied.
    pub bytes: u64,
}

/// Slots that go from one group to another.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct SlotMove {
    pub from: u32,
    pub to: u32,
    pub slots: Ranges,
    pub bytes: u64,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct NodeChange {
    pub node: u32,
    pub before: Share,
    pub after: Share,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Share {
    pub led_slots: usize,
    pub replicas: usize,
    /// The data of those replicas.
    pub bytes: u64,
}

impl From<Weight> for model::Weight {
    fn from(weight: Weight) -> Self {
        match weight {
            Weight::Slots => Self::Slots,
            Weight::Memory => Self::Memory,
            Weight::Load => Self::Load,
        }
    }
}

impl From<model::Goal> for Goal {
    fn from(goal: model::Goal) -> Self {
        let rebalance = |by| Self::Rebalance { by };
        match goal {
            model::Goal::MoveSlots { slots, to } => {
                Self::MoveSlots { slots: Ranges(slots), to_group: to.0 }
            }
            model::Goal::Rebalance { by: model::Weight::Slots } => rebalance(Weight::Slots),
            model::Goal::Rebalance { by: model::Weight::Memory } => rebalance(Weight::Memory),
            model::Goal::Rebalance { by: model::Weight::Load } => rebalance(Weight::Load),
            model::Goal::RemoveNode { node, allow_fewer_copies } => {
                Self::RemoveNode { node: node.0, allow_fewer_copies }
            }
            model::Goal::Repair => Self::Repair,
        }
    }
}

impl From<model::Operation> for Operation {
    fn from(operation: model::Operation) -> Self {
        let model::Progress { slots_moved, slots_total, replicas_copied, replicas_total, fraction } =
            operation.progress;
        Self {
            id: operation.id.0,
            goal: operation.goal.into(),
            state: match operation.state {
                model::OperationState::Running => State::Running,
                model::OperationState::Done => State::Done,
                model::OperationState::Failed => State::Failed,
                model::OperationState::Cancelled => State::Cancelled,
            },
            cause: operation.cause,
            started_ms: operation.started_ms,
            ended_ms: operation.ended_ms,
            progress: Progress {
                slots_moved,
                slots_total,
                replicas_copied,
                replicas_total,
                fraction,
            },
            plan: operation.plan.into(),
        }
    }
}

impl From<model::Plan> for Plan {
    fn from(plan: model::Plan) -> Self {
        let ids = |nodes: Vec<NodeId>| nodes.into_iter().map(|node| node.0).collect();
        let share =
            |model::Share { led_slots, replicas, bytes }| Share { led_slots, replicas, bytes };
        let groups = plan.groups.into_iter().map(|it| GroupChange {
            group: it.group.0,
            before: ids(it.before),
            after: ids(it.after),
            bytes: it.bytes,
        });
        let moves = plan.moves.into_iter().map(|it| SlotMove {
            from: it.from.0,
            to: it.to.0,
            slots: Ranges::of(&it.slots),
            bytes: it.bytes,
        });
        let nodes = plan.nodes.into_iter().map(|it| NodeChange {
            node: it.node.0,
            before: share(it.before),
            after: share(it.after),
        });
        Self { groups: groups.collect(), moves: moves.collect(), nodes: nodes.collect() }
    }
}
