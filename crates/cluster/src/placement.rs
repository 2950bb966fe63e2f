//! What the catalog says of one group: the slots that it should have, and the nodes it should be on.
//!
//! A node hosts a replica for as long as it has a *seat* in the group. It gets one when it becomes
//! one of the group's nodes, and keeps it until the group's own log says that it is no member. A
//! seat's number is part of the replica's Raft id, so a node that comes back is a new replica.

use std::collections::BTreeMap;

use quorate_keyspace::{Slot, SlotSet};
use quorate_replication::{NodeId, ReplicaId};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    /// The slots that the group should have, as first and last. Its own log says which it has.
    pub slots: Vec<(Slot, Slot)>,
    /// Those that it began with, if it is as old as the cluster.
    pub first_slots: Option<(Slot, Slot)>,
    /// The first one leads when it can.
    pub nodes: Vec<NodeId>,
    /// Rises whenever a node enters or leaves `nodes`.
    pub(crate) members_version: u32,
    /// Whether the group's voters are known to be on just those nodes.
    pub(crate) has_its_members: bool,
    /// Each with the `members_version` that gave it.
    pub(crate) seats: BTreeMap<NodeId, u32>,
    /// The replicas that it began with.
    pub(crate) founders: Vec<ReplicaId>,
    /// Whether it is new, and has never been given a slot. Nothing depends on it then.
    pub(crate) is_unused: bool,
}

impl Placement {
    /// A group that an operation makes.
    pub(crate) fn new(founders: Vec<ReplicaId>) -> Self {
        Self { has_its_members: false, is_unused: true, ..Self::first(founders, None) }
    }

    /// A group that a cluster begins with.
    pub(crate) fn first(founders: Vec<ReplicaId>, first_slots: Option<(Slot, Slot)>) -> Self {
        Self {
            slots: Vec::from_iter(first_slots),
            first_slots,
            nodes: founders.iter().map(|founder| founder.node).collect(),
            members_version: founders.iter().map(|founder| founder.seat).max().unwrap_or(0),
            has_its_members: true,
            seats: founders.iter().map(|founder| (founder.node, founder.seat)).collect(),
            founders,
            is_unused: false,
        }
    }

    pub(crate) fn covers(&self, slot: Slot) -> bool {
        self.slots.iter().any(|(first, last)| (*first..=*last).contains(&slot))
    }

    pub fn slot_set(&self) -> SlotSet {
        SlotSet::try_from(self.slots.clone()).expect("a placement's ranges are in order")
    }

    pub(crate) fn place(&mut self, nodes: Vec<NodeId>) {
        if nodes.len() != self.nodes.len() || nodes.iter().any(|it| !self.nodes.contains(it)) {
            self.members_version += 1;
            self.has_its_members = false;
            for node in &nodes {
                self.seats.entry(*node).or_insert(self.members_version);
            }
        }
        self.nodes = nodes;
    }

    pub(crate) fn settle_members(&mut self, version: u32) {
        if version == self.members_version {
            self.has_its_members = true;
            self.seats.retain(|node, _| self.nodes.contains(node));
        }
    }

    /// Whether `node` has a new replica that may not vote yet.
    pub(crate) fn is_joining(&self, node: NodeId) -> bool {
        !self.has_its_members && self.seats.get(&node) == Some(&self.members_version)
    }
}
