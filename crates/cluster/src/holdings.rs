//! How much data each node holds and may hold, so that a leader can spare its followers.

use std::collections::BTreeMap;

use quorate_keyspace::Stats;
use quorate_replication::{Replica, Summary};
use quorate_storage::GroupId;
use serde::{Deserialize, Serialize};

use crate::Node;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holdings {
    pub limit_bytes: Option<u64>,
    /// The limit that is set for all nodes, which then takes the place of their own.
    pub shared_limit_bytes: Option<u64>,
    /// The memory of each slot group that the node hosts.
    pub group_bytes: BTreeMap<GroupId, u64>,
}

impl Holdings {
    pub fn used_bytes(&self) -> u64 {
        self.group_bytes.values().sum()
    }
}

/// The memory that a replica's committed data takes.
pub fn memory_bytes(replica: &Replica) -> u64 {
    let Summary { keys, expiring_keys, bytes, .. } = replica.summary();
    Stats { keys, expiring_keys, bytes, ..Stats::default() }.memory_bytes()
}

impl Node {
    /// Sets what gossip says of this node.
    pub fn announce(&self, holdings: Holdings) {
        *self.gossip.holdings.lock() = holdings;
    }

    /// What the other nodes that are reachable have announced.
    pub fn heard_holdings(&self) -> Vec<Holdings> {
        let heard = self.gossip.heard();
        let reachable = heard.values().filter(|heard| heard.is_reachable());
        reachable.map(|heard| heard.status.holdings.clone()).collect()
    }
}
