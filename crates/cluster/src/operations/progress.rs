//! Measures a running operation against what this node has heard.

use quorate_replication::NodeId;
use quorate_storage::GroupId;

use super::{GroupChange, Operation, Plan, Progress, SlotMove, State};
use crate::{Catalog, Node};

/// What an empty slot and an empty replica count as, in bytes of work.
const SLOT_BYTES: u64 = 256;
const REPLICA_BYTES: u64 = 256 << 10;
/// The hand-overs at the end are not measured.
const MAX_RUNNING_FRACTION: f64 = 0.99;

impl Node {
    pub(super) fn measured(&self, operation: &Operation, catalog: &Catalog) -> Operation {
        let mut operation = operation.clone();
        if operation.state == State::Running {
            operation.progress = self.progress(&operation, catalog);
            operation.cause = self.trouble(&operation.plan, catalog);
        }
        operation
    }

    pub(super) fn progress(&self, operation: &Operation, catalog: &Catalog) -> Progress {
        let (mut progress, mut done, mut work) = (Progress::default(), 0.0, 0.0);
        let owned = self.owned_slots(catalog);
        for planned in &operation.plan.moves {
            let (slots, there) = (planned.slot_set(), owned.get(&planned.to));
            let moved = slots.iter().filter(|it| there.is_some_and(|there| there.contains(*it)));
            let (moved, total) = (moved.count(), slots.len());
            progress.slots_moved += moved;
            progress.slots_total += total;
            let size = (planned.bytes + SLOT_BYTES * total as u64) as f64;
            (done, work) = (done + size * moved as f64 / total as f64, work + size);
        }
        for change in operation.plan.groups.iter().filter(|change| !change.is_new()) {
            let copied =
                change.newcomers().filter(|it| catalog.has_placed(change.group, *it)).count();
            let total = change.newcomers().count();
            progress.replicas_copied += copied;
            progress.replicas_total += total;
            let size = (change.bytes + REPLICA_BYTES) as f64;
            (done, work) = (done + size * copied as f64, work + size * total as f64);
        }
        Progress { fraction: (done / work.max(1.0)).min(MAX_RUNNING_FRACTION), ..progress }
    }

    fn trouble(&self, plan: &Plan, catalog: &Catalog) -> Option<String> {
        if let Some(node) = plan.awaited_nodes(catalog).find(|node| !self.is_up(*node)) {
            return Some(format!("waiting for node {node}, which is down"));
        }
        let mut groups = catalog.groups.keys().filter(|group| catalog.depends_on(**group));
        let group = groups.find(|group| self.live_leader(**group).is_none())?;
        Some(format!("waiting for group {group} to have a leader"))
    }
}

impl Catalog {
    fn has_placed(&self, group: GroupId, node: NodeId) -> bool {
        self.groups.get(&group).is_some_and(|it| it.nodes.contains(&node) && !it.is_joining(node))
    }
}

impl Plan {
    /// The nodes that have yet to get one of their replicas.
    pub(super) fn awaited_nodes(&self, catalog: &Catalog) -> impl Iterator<Item = NodeId> {
        self.groups.iter().flat_map(move |change| {
            change.newcomers().filter(move |node| !catalog.has_placed(change.group, *node))
        })
    }
}

impl SlotMove {
    pub(super) fn slot_set(&self) -> quorate_keyspace::SlotSet {
        self.slots.clone().try_into().expect("a plan's ranges are in order")
    }
}

impl GroupChange {
    pub fn is_new(&self) -> bool {
        self.before.is_empty()
    }

    pub fn is_merged(&self) -> bool {
        self.after.is_empty()
    }

    /// The nodes that get a replica.
    pub fn newcomers(&self) -> impl Iterator<Item = NodeId> {
        self.after.iter().copied().filter(|node| !self.before.contains(node))
    }
}
