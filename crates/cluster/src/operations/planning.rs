//! Checks a goal against the cluster as it is, and makes its plan.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::future::try_join_all;
use quorate_keyspace::{Slot, SlotSet};
use quorate_replication::{NodeId, timing};
use quorate_storage::GroupId;
use tokio::time::{Instant, sleep};

use super::{Goal, GroupChange, NodeChange, Plan, Refusal, Share, SlotMove, Weight};
use crate::message::Request;
use crate::planner::{Layout, Terms, Zones};
use crate::{CATALOG, Catalog, Node, SlotGroup};

const MEMBERS_WAIT: Duration = Duration::from_millis(700);

impl Node {
    pub(super) async fn make_plan(&self, goal: &Goal, catalog: &Catalog) -> Result<Plan, Refusal> {
        let before = catalog.layout();
        let mut after = before.clone();
        match goal {
            Goal::MoveSlots { slots, to } => {
                let slots = parse_ranges(slots)?;
                if *to == CATALOG || !catalog.groups.contains_key(to) {
                    return Err(Refusal::UnknownGroup(*to));
                }
                slots.iter().for_each(|slot| after.owners[slot.index()] = *to);
            }
            Goal::RemoveNode { node, .. } if !catalog.members.contains_key(node) => {
                return Err(Refusal::UnknownNode(*node));
            }
            _ => {}
        }
        if let Some(running) = catalog.running() {
            return Err(Refusal::Conflict(running.id));
        }
        self.wait_for_members(catalog).await;
        self.check_majorities(catalog)?;
        let nodes = self.nodes_for(goal, catalog)?;
        let bytes = self.bytes_by_slot(catalog).await?;
        if let Some(nodes) = nodes {
            let weights = match goal {
                Goal::Rebalance { by: Weight::Memory } => bytes.clone(),
                Goal::Rebalance { by: Weight::Load } => self.load_by_slot().await,
                _ => vec![0; Slot::COUNT],
            };
            let (copies, groups) = (catalog.copies, catalog.wanted_groups);
            let terms = Terms { nodes, copies, groups, next_group: catalog.next_group, weights };
            after = self.platform.workers.run(move || after.evened(&terms)).await;
        }
        let plan = Plan::between(&before, &after, catalog.members.keys().copied(), &bytes);
        plan.nodes.iter().try_for_each(|change| self.check_room(change))?;
        Ok(plan)
    }

    /// A node that has only just joined, or has missed a beat, should not be planned around.
    async fn wait_for_members(&self, catalog: &Catalog) {
        let deadline = Instant::now() + MEMBERS_WAIT;
        while Instant::now() < deadline && !catalog.members.keys().all(|node| self.is_up(*node)) {
            sleep(timing::HEARTBEAT).await;
        }
    }

    fn check_majorities(&self, catalog: &Catalog) -> Result<(), Refusal> {
        for (group, placement) in &catalog.groups {
            let up = placement.nodes.iter().filter(|node| self.is_up(**node)).count();
            if 2 * up <= placement.nodes.len() && self.live_leader(*group).is_none() {
                return Err(Refusal::Unsafe(format!("group {group} has no majority")));
            }
        }
        Ok(())
    }

    /// The nodes to spread the cluster over, or `None` if the goal needs no such thing.
    fn nodes_for(&self, goal: &Goal, catalog: &Catalog) -> Result<Option<Zones>, Refusal> {
        let up = catalog.members.iter().filter(|(node, _)| self.is_up(**node));
        let mut nodes: BTreeMap<_, _> = up.map(|(node, it)| (*node, it.zone.clone())).collect();
        let needed = match goal {
            Goal::MoveSlots { .. } => return Ok(None),
            Goal::RemoveNode { node, .. } if !catalog.is_in_use(*node) => return Ok(None),
            Goal::Rebalance { .. } => {
                let is_missed = |it: &&NodeId| !nodes.contains_key(it) && catalog.is_in_use(**it);
                if let Some(node) = catalog.members.keys().find(is_missed) {
                    let why = format!("node {node} is down; start it or remove it first");
                    return Err(Refusal::Unsafe(why));
                }
                1
            }
            Goal::RemoveNode { node, allow_fewer_copies } => {
                // A node that is down holds no copy that counts.
                let was_down = nodes.remove(node).is_none();
                let copies = catalog.groups.values().map(|placement| {
                    placement.nodes.iter().filter(|it| !was_down || *it != node).count()
                });
                copies.max().filter(|_| !allow_fewer_copies).unwrap_or(1)
            }
            Goal::Repair => catalog.copies,
        };
        match nodes.len() {
            0 => Err(Refusal::Unsafe("no node would be left to hold the data".into())),
            left if left < needed => Err(Refusal::Unsafe(format!(
                "the {needed} copies of the data would have only {left} running nodes; add a node \
                 first, or allow fewer copies"
            ))),
            _ => Ok(Some(nodes)),
        }
    }

    fn check_room(&self, NodeChange { node, before, after }: &NodeChange) -> Result<(), Refusal> {
        let Some(status) = self.status_of(*node).filter(|_| after.bytes > before.bytes) else {
            return Ok(());
        };
        if status.is_disk_full {
            return Err(Refusal::Unsafe(format!("the disk of node {node} is nearly full")));
        }
        match status.holdings.shared_limit_bytes.or(status.holdings.limit_bytes) {
            Some(limit_bytes) if after.bytes > limit_bytes => {
                Err(Refusal::NoRoom { node: *node, needed_bytes: after.bytes, limit_bytes })
            }
            _ => Ok(()),
        }
    }

    async fn bytes_by_slot(&self, catalog: &Catalog) -> Result<Vec<u64>, Refusal> {
        let ask = async |group: GroupId| match self.live_leader(group)? {
            leader if Some(leader) == self.id() => self.weigh(group).await,
            leader => self.ask(leader, &Request::Weigh(group), timing::HOLD).await.ok()?,
        };
        let groups = catalog.groups.keys().copied().filter(|group| *group != CATALOG);
        let answers = groups.map(|group| async move {
            ask(group).await.ok_or(Refusal::Unavailable(format!("group {group} does not answer")))
        });
        let mut bytes = vec![0; Slot::COUNT];
        for (slot, size) in try_join_all(answers).await?.into_iter().flatten() {
            bytes[slot.index()] = size;
        }
        Ok(bytes)
    }

    async fn load_by_slot(&self) -> Vec<u64> {
        self.survey().await.slot_rates().into_iter().map(|rate| (rate * 1000.0) as u64).collect()
    }

    /// The size of each slot of a group that serves here.
    pub(crate) async fn weigh(&self, group: GroupId) -> Option<Vec<(Slot, u64)>> {
        let mut turn = self.replica(group)?.turn().await?;
        let data = turn.machine::<SlotGroup>().keyspace();
        Some(data.owned().iter().map(|slot| (slot, data.slot_bytes(slot))).collect())
    }
}

fn parse_ranges(ranges: &[(u64, u64)]) -> Result<SlotSet, Refusal> {
    let slot = |number: u64| {
        let last = Slot::COUNT - 1;
        let slot = u16::try_from(number).ok().and_then(Slot::new);
        slot.ok_or_else(|| Refusal::BadRange(format!("slot {number} is not from 0 to {last}")))
    };
    let parse = |&(first, last): &(u64, u64)| match (slot(first)?, slot(last)?) {
        (first, last) if first <= last => Ok((first, last)),
        _ => Err(Refusal::BadRange(format!("the range {first}-{last} ends before it starts"))),
    };
    let mut ranges = ranges.iter().map(parse).collect::<Result<Vec<_>, _>>()?;
    ranges.sort_unstable();
    if let Some([_, (slot, _)]) = ranges.windows(2).find(|pair| pair[1].0 <= pair[0].1) {
        return Err(Refusal::BadRange(format!("slot {slot} is in two ranges")));
    }
    let slots = SlotSet::try_from(ranges).ok().filter(|slots| !slots.is_empty());
    slots.ok_or_else(|| Refusal::BadRange("no slots are given".into()))
}

impl Catalog {
    fn layout(&self) -> Layout {
        let mut owners = vec![CATALOG; Slot::COUNT];
        for (group, placement) in &self.groups {
            for (first, last) in &placement.slots {
                owners[first.index()..=last.index()].fill(*group);
            }
        }
        let groups = self.groups.iter().map(|(group, it)| (*group, it.nodes.clone())).collect();
        Layout { groups, owners }
    }
}

impl Plan {
    fn between(
        before: &Layout,
        after: &Layout,
        members: impl Iterator<Item = NodeId>,
        bytes: &[u64],
    ) -> Self {
        let mut moved = BTreeMap::<_, SlotSet>::new();
        for (slot, (from, to)) in Slot::all().zip(before.owners.iter().zip(&after.owners)) {
            if from != to {
                moved.entry((*from, *to)).or_default().insert(slot);
            }
        }
        let moves = moved.into_iter().map(|((from, to), slots)| {
            let bytes = slots.iter().map(|slot| bytes[slot.index()]).sum();
            SlotMove { from, to, slots: slots.ranges(), bytes }
        });

        let [old_sizes, new_sizes] = [before, after].map(|it| it.totals(|slot| bytes[slot]));
        let ids: BTreeSet<_> = before.groups.keys().chain(after.groups.keys()).collect();
        let groups = ids.into_iter().map(|group| {
            let [before, after] =
                [before, after].map(|it| it.groups.get(group).cloned().unwrap_or_default());
            let bytes = old_sizes.get(group).min(new_sizes.get(group)).copied().unwrap_or(0);
            GroupChange { group: *group, before, after, bytes }
        });

        let [old, new] = [before, after].map(|layout| shares(layout, bytes));
        let nodes = members.map(|node| {
            let [before, after] = [&old, &new].map(|it| it.get(&node).copied().unwrap_or_default());
            NodeChange { node, before, after }
        });
        let groups = groups.filter(|change| change.before != change.after).collect();
        Self { groups, moves: moves.collect(), nodes: nodes.collect() }
    }
}

fn shares(layout: &Layout, bytes: &[u64]) -> BTreeMap<NodeId, Share> {
    let (mut shares, counts) = (BTreeMap::<_, Share>::new(), layout.totals(|_| 1));
    for (group, size) in layout.totals(|slot| bytes[slot]) {
        for (rank, node) in layout.groups[&group].iter().enumerate() {
            let share = shares.entry(*node).or_default();
            share.led_slots += if rank == 0 { counts[&group] as usize } else { 0 };
            share.replicas += 1;
            share.bytes += size;
        }
    }
    shares
}
