//! Finds an even layout that is near the present one. It is pure: no clock, chance or I/O.
//!
//! Every node leads the same number of groups, and every group gets the same weight of slots. So
//! once each node has the same number of replicas, what it leads and what it holds are both even.
//!
//! 1. [`choose_leaders`] settles which groups there are, and who leads each.
//! 2. `slots` evens out their weights.
//! 3. `replicas` gives them followers, across zones.

mod replicas;
mod slots;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use quorate_keyspace::Slot;
use quorate_replication::NodeId;
use quorate_storage::GroupId;

use crate::CATALOG;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Layout {
    /// The nodes of each group, the leader first. The catalog is one of them.
    pub groups: BTreeMap<GroupId, Vec<NodeId>>,
    /// The group of each slot.
    pub owners: Vec<GroupId>,
}

/// The nodes to use, with their zones. There is at least one.
pub(crate) type Zones = BTreeMap<NodeId, Option<String>>;

/// What a layout has to suit.
pub(crate) struct Terms {
    pub nodes: Zones,
    pub copies: usize,
    /// The number of slot groups to stay near, if that is more than one for each node.
    pub groups: usize,
    /// The first id that no group has ever had.
    pub next_group: GroupId,
    /// What each slot weighs, in any unit. If all are zero, slots are counted.
    pub weights: Vec<u64>,
}

impl Layout {
    pub fn evened(&self, terms: &Terms) -> Self {
        let weights = slots::weigh(&terms.weights);
        let leaders = choose_leaders(self, terms, &weights);
        let owners = slots::spread(&self.owners, &leaders, &weights);
        Self {
            groups: replicas::spread(&self.groups, &leaders, &terms.nodes, terms.copies),
            owners,
        }
    }

    /// For each slot group, the sum of `figure` over its slots.
    pub fn totals(&self, figure: impl Fn(usize) -> u64) -> BTreeMap<GroupId, u64> {
        let groups = self.groups.keys().filter(|group| **group != CATALOG);
        let mut totals: BTreeMap<_, _> = groups.map(|group| (*group, 0)).collect();
        for (slot, group) in self.owners.iter().enumerate() {
            *totals.entry(*group).or_default() += figure(slot);
        }
        totals
    }
}

/// The nodes of a new cluster's catalog and `count` slot groups: neighbours, where zones allow.
pub(crate) fn first_groups(
    count: usize,
    nodes: &Zones,
    copies: usize,
) -> BTreeMap<GroupId, Vec<NodeId>> {
    let ring = |group: u32| {
        let ring = nodes.keys().copied().cycle().skip(group.saturating_sub(1) as usize);
        (GroupId(group), Vec::from_iter(ring.take(copies.min(nodes.len()))))
    };
    let rings: BTreeMap<_, _> = (0..=count as u32).map(ring).collect();
    let leaders = rings.iter().skip(1).map(|(group, nodes)| (*group, nodes[0])).collect();
    replicas::spread(&rings, &leaders, nodes, copies)
}

/// Groups that get no leader are merged away, and nodes that are short of groups get new ones.
fn choose_leaders(layout: &Layout, terms: &Terms, weights: &[u64]) -> BTreeMap<GroupId, NodeId> {
    let count = terms.nodes.len();
    let each = ((terms.groups + count / 2) / count).min(Slot::COUNT / count).max(1);
    let mut room: BTreeMap<_, _> = terms.nodes.keys().map(|node| (*node, each)).collect();
    let mut open = Vec::from_iter(layout.totals(|slot| weights[slot]));
    open.sort_by_key(|(_, weight)| Reverse(*weight));

    // Keeping a leader costs nothing, promoting a follower a hand-over, and any other node a copy.
    let mut leaders = BTreeMap::new();
    for reach in [Some(1), Some(usize::MAX), None] {
        open.retain(|(group, _)| {
            let leader = match reach {
                Some(reach) => {
                    layout.groups[group].iter().take(reach).find(|it| room.contains_key(it))
                }
                None => room.keys().next(),
            };
            let Some(&leader) = leader else { return true };
            leaders.insert(*group, leader);
            let left = room.remove(&leader).expect("it has room") - 1;
            room.extend((left > 0).then_some((leader, left)));
            false
        });
    }
    let short = room.into_iter().flat_map(|(node, left)| std::iter::repeat_n(node, left));
    leaders.extend((terms.next_group.0..).map(GroupId).zip(short));
    leaders
}
