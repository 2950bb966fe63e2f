//! Takes the running operation's next step at the catalog's leader, and starts repairs.
//!
//! No step is remembered. Each stage changes the catalog if that is not as the plan says, and is
//! over once the cluster is as the catalog says.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use quorate_replication::{NodeId, ReplicaId};
use quorate_storage::GroupId;
use tokio::time::{Instant, sleep};

use super::{Goal, GroupChange, Operation, Plan, State};
use crate::upkeep::TICK;
use crate::{Catalog, Node, Placement};

const STEP_INTERVAL: Duration = Duration::from_millis(20);
/// A repair that was refused is tried again after this long.
const REPAIR_INTERVAL: Duration = Duration::from_secs(2);

/// Gives whether it is over.
type Stage = fn(&Node, &mut Catalog, &Plan) -> bool;

impl Node {
    pub(crate) async fn drive_operations(self: Arc<Self>) {
        let (mut down_since, mut last_refusal) = (BTreeMap::new(), None);
        loop {
            sleep(TICK).await;
            while let Some(catalog) = self.catalog.get() {
                let lost = self.lost_nodes(&catalog, &mut down_since);
                if self.live_leader(crate::CATALOG) != self.id() {
                    break;
                }
                if catalog.running().is_some() {
                    let advance = |catalog: &mut Catalog| {
                        self.advance(catalog, &lost);
                        Ok(())
                    };
                    _ = self.amend(advance).await;
                    sleep(STEP_INTERVAL).await;
                    continue;
                }
                // A repair also leaves the other nodes that are down, so they must be lost too.
                if lost.is_empty() || lost.len() < down_since.len() {
                    break;
                }
                match self.start_operation(Goal::Repair, self.platform.world.random()).await {
                    // Cancelling it then puts the next one off.
                    Ok(()) => down_since.clear(),
                    Err(refusal) => {
                        if last_refusal.replace(refusal.clone()).as_ref() != Some(&refusal) {
                            tracing::warn!(?lost, %refusal, "lost replicas cannot be rebuilt");
                        }
                        sleep(REPAIR_INTERVAL).await;
                    }
                }
            }
        }
    }

    /// The nodes that should have replicas, and have been down for too long.
    fn lost_nodes(
        &self,
        catalog: &Catalog,
        down_since: &mut BTreeMap<NodeId, Instant>,
    ) -> BTreeSet<NodeId> {
        let down = catalog.members.keys().filter(|it| !self.is_up(**it) && catalog.is_in_use(**it));
        let since = |node| down_since.get(node).copied().unwrap_or_else(Instant::now);
        *down_since = down.map(|node| (*node, since(node))).collect();
        let is_lost =
            |since: &Instant| self.settings.rebuild_after.is_some_and(|it| since.elapsed() >= it);
        down_since.iter().filter(|(_, since)| is_lost(since)).map(|(node, _)| *node).collect()
    }

    fn advance(&self, catalog: &mut Catalog, lost: &BTreeSet<NodeId>) {
        let Some(operation) = catalog.running().cloned() else { return };
        let plan = &operation.plan;
        // Groups are copied while they are at their smallest.
        let stages: [Stage; 4] = if plan.groups.iter().any(GroupChange::is_new) {
            [Self::found_groups, Self::shift_slots, Self::merge_groups, Self::shift_replicas]
        } else {
            [Self::found_groups, Self::shift_replicas, Self::shift_slots, Self::merge_groups]
        };
        if stages.iter().all(|stage| stage(self, catalog, plan))
            && self.are_leaders_placed(catalog, &operation)
            && dismiss_node(catalog, &operation.goal)
        {
            return self.end_operation(catalog, State::Done, None);
        }
        let missed = plan.awaited_nodes(catalog).find(|node| lost.contains(node));
        if let Some(node) = missed {
            self.end_operation(catalog, State::Failed, Some(format!("node {node} stayed down")));
        }
    }

    /// The founders are fixed in the catalog, so a node that is wiped cannot found a group again.
    fn found_groups(&self, catalog: &mut Catalog, plan: &Plan) -> bool {
        let mut are_founded = true;
        for GroupChange { group, after, .. } in plan.groups.iter().filter(|it| it.is_new()) {
            let founder = |node: &NodeId| {
                let incarnation = self.status_of(*node)?.incarnation?;
                Some(ReplicaId { node: *node, incarnation, seat: 0 })
            };
            if !catalog.groups.contains_key(group)
                && let Some(founders) = after.iter().map(founder).collect()
            {
                catalog.groups.insert(*group, Placement::new(founders));
                catalog.next_group = catalog.next_group.max(GroupId(group.0 + 1));
            }
            are_founded &= catalog.groups.get(group).is_some_and(|it| it.has_its_members);
        }
        are_founded
    }

    fn shift_slots(&self, catalog: &mut Catalog, plan: &Plan) -> bool {
        let mut is_wanted = true;
        for planned in &plan.moves {
            let slots = planned.slot_set();
            if !catalog.wants(planned.to, &slots) {
                catalog.assign(planned.to, &slots);
                is_wanted = false;
            }
        }
        // An earlier operation may have been cancelled with slots under way.
        is_wanted && self.are_slots_settled(catalog)
    }

    fn merge_groups(&self, catalog: &mut Catalog, plan: &Plan) -> bool {
        let merged = plan.groups.iter().filter(|change| change.is_merged());
        merged.filter_map(|change| catalog.groups.remove(&change.group)).count() == 0
    }

    /// A group gets one new replica at a time, and so does a node.
    fn shift_replicas(&self, catalog: &mut Catalog, plan: &Plan) -> bool {
        let mut busy = BTreeSet::new();
        let mut are_placed = true;
        let changes = || plan.groups.iter().filter(|change| !change.is_merged());
        for change in changes() {
            let placement = &catalog.groups[&change.group];
            busy.extend(change.newcomers().filter(|node| placement.is_joining(*node)));
        }
        for change in changes() {
            let placement = catalog.groups.get_mut(&change.group).expect("it has been founded");
            // An earlier operation may have left a change that can never end.
            if placement.has_its_members || placement.nodes == change.before {
                let nodes = self.next_nodes(&placement.nodes, &change.after);
                let newcomer = nodes.iter().find(|node| !placement.nodes.contains(node));
                if newcomer.is_none_or(|node| busy.insert(*node)) {
                    placement.place(nodes);
                }
            }
            are_placed &= placement.has_its_members && placement.nodes == change.after;
        }
        are_placed
    }

    fn next_nodes(&self, now: &[NodeId], goal: &[NodeId]) -> Vec<NodeId> {
        let mut nodes = now.to_vec();
        nodes.retain(|node| goal.contains(node) || self.is_up(*node));
        nodes.extend(goal.iter().find(|node| !now.contains(node)));
        nodes.sort_by_key(|node| goal.iter().position(|it| it == node).unwrap_or(goal.len()));
        nodes.truncate(goal.len());
        nodes
    }

    fn are_leaders_placed(&self, catalog: &Catalog, operation: &Operation) -> bool {
        let mut placed = catalog.groups.iter().filter(|(group, _)| operation.places(**group));
        placed.all(|(group, placement)| {
            let first = placement.nodes[0];
            let may_lead = self.status_of(first).is_some_and(|status| status.may_lead());
            self.live_leader(*group).is_some_and(|leader| leader == first || !may_lead)
        })
    }

    pub(super) fn end_operation(&self, catalog: &mut Catalog, state: State, cause: Option<String>) {
        let mut operation = catalog.operations.pop().expect("an operation is running");
        operation.progress = self.progress(&operation, catalog);
        if state == State::Done {
            operation.progress.fraction = 1.0;
        } else {
            for (group, slots) in self.owned_slots(catalog) {
                catalog.groups.entry(group).and_modify(|it| it.slots = slots.ranges());
            }
        }
        catalog.groups.retain(|_, placement| !placement.is_unused);
        tracing::info!(operation = %operation.id, ?state, cause, "an operation has ended");
        let ended_ms = Some(self.platform.world.now_ms().0);
        catalog.operations.push(Operation { state, cause, ended_ms, ..operation });
    }
}

/// Gives whether the node that the goal removes, if any, is gone.
fn dismiss_node(catalog: &mut Catalog, goal: &Goal) -> bool {
    let Goal::RemoveNode { node, .. } = goal else { return true };
    let is_free = catalog.seats_of(*node).next().is_none();
    if is_free {
        catalog.members.remove(node);
    }
    is_free
}
