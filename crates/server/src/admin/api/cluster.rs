//! The state of a cluster.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Ranges;

/// Rates and latencies cover the last one to two seconds.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Cluster {
    pub id: String,
    /// The node whose view this is.
    pub answered_by: u32,
    pub health: Health,
    pub balancing_paused: bool,
    pub keys: u64,
    /// The size of one copy of the data.
    pub bytes: u64,
    pub requests_per_second: u64,
    pub latency: Option<Latency>,
    pub nodes: Vec<Node>,
    pub groups: Vec<Group>,
    /// All slots, in equal runs.
    pub ranges: Vec<Heat>,
}

/// `unavailable` if a group with slots has no leader. Otherwise `degraded` if a node is not ready,
/// or a replica is missing.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    Healthy,
    Degraded,
    Unavailable,
}

/// From the start of a request until its reply may be sent. `null` if there were no requests.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct Latency {
    pub p50_us: u64,
    pub p99_us: u64,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Node {
    pub id: u32,
    /// Its id in `CLUSTER NODES`.
    pub name: String,
    pub zone: Option<String>,
    pub address: String,
    pub admin_address: String,
    pub peer_address: String,
    pub reachable: bool,
    pub health: NodeHealth,
    pub led_slots: u64,
    pub usage: Option<Usage>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum NodeHealth {
    Ready,
    CatchingUp,
    DiskFull,
    Unreachable,
}

/// A node's own figures. `null` if it did not answer.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    /// In all its replicas.
    pub keys: u64,
    pub data_bytes: u64,
    /// The limit on `data_bytes`.
    pub limit_bytes: Option<u64>,
    pub resident_bytes: u64,
    pub clients: u64,
    pub uptime_s: u64,
    pub requests_per_second: u64,
    pub latency: Option<Latency>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Group {
    pub id: u32,
    pub slots: Ranges,
    /// It differs from `slots` while slots move.
    pub wanted_slots: Ranges,
    /// `null` during an election.
    pub leader: Option<u32>,
    pub term: u64,
    /// The nodes that should hold it.
    pub replicas: Vec<u32>,
    pub keys: u64,
    pub bytes: u64,
    pub requests_per_second: u64,
    /// For each node that holds it or should.
    pub copies: Vec<GroupCopy>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct GroupCopy {
    pub node: u32,
    pub role: Role,
    pub caught_up: bool,
    /// How many entries fewer it has applied than the replica that is furthest ahead.
    pub lag_entries: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Leader,
    Follower,
    Learner,
    Missing,
}

/// The size and load of a run of slots.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Heat {
    pub first: usize,
    pub last: usize,
    pub bytes: u64,
    pub requests_per_second: u64,
}
