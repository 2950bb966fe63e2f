//! Gives each group its followers: across zones first, then the same number on every node.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use quorate_replication::NodeId;
use quorate_storage::GroupId;

use super::Zones;
use crate::CATALOG;

type Groups = BTreeMap<GroupId, Vec<NodeId>>;

/// Nodes go by their places in [`Zones`].
struct Seating {
    zones: Vec<usize>,
    copies: usize,
    /// The most replicas of one group that a zone may have.
    zone_limit: usize,
    groups: BTreeMap<GroupId, Vec<usize>>,
    /// Each node's slot groups. The last are new to it, and so cost nothing to place elsewhere.
    hosted: Vec<Vec<GroupId>>,
}

/// One replica going to another node.
#[derive(Clone, Copy)]
struct Shift {
    group: GroupId,
    from: usize,
}

pub(super) fn spread(
    old: &Groups,
    leaders: &BTreeMap<GroupId, NodeId>,
    zones: &Zones,
    copies: usize,
) -> Groups {
    let ids = Vec::from_iter(zones.keys().copied());
    let mut seating = Seating::new(zones, copies);
    let groups = leaders.iter().map(|(group, leader)| (*group, Some(leader)));
    for (group, leader) in groups.chain([(CATALOG, None)]) {
        seating.groups.insert(group, Vec::new());
        let nodes = leader.into_iter().chain(old.get(&group).into_iter().flatten());
        for node in nodes.filter_map(|node| ids.binary_search(node).ok()) {
            if seating.is_short(group) && seating.admits(group, node, None) {
                seating.add(group, node);
            }
        }
    }
    for group in leaders.keys().copied().chain([CATALOG]) {
        while seating.is_short(group) {
            let admitted = (0..ids.len()).filter(|node| seating.admits(group, *node, None));
            let node = admitted.min_by_key(|node| seating.hosted[*node].len());
            seating.add(group, node.expect("the zone limit leaves room for all copies"));
        }
    }
    seating.even_out();
    let name = |nodes: Vec<usize>| nodes.into_iter().map(|node| ids[node]).collect();
    seating.groups.into_iter().map(|(group, nodes)| (group, name(nodes))).collect()
}

impl Seating {
    fn new(nodes: &Zones, copies: usize) -> Self {
        // A zone goes by its first node. A node without one is a zone to itself.
        let mut firsts = BTreeMap::new();
        let zone = |(at, name): (usize, &Option<String>)| {
            name.clone().map_or(at, |name| *firsts.entry(name).or_insert(at))
        };
        let zones: Vec<_> = nodes.values().enumerate().map(zone).collect();
        let mut sizes = vec![0; zones.len()];
        zones.iter().for_each(|zone| sizes[*zone] += 1);
        let copies = copies.min(zones.len());
        let fits =
            |limit: &usize| sizes.iter().map(|size| limit.min(size)).sum::<usize>() >= copies;
        let zone_limit = (1..copies).find(fits).unwrap_or(copies);
        let hosted = vec![Vec::new(); zones.len()];
        Self { zones, copies, zone_limit, groups: BTreeMap::new(), hosted }
    }

    fn is_short(&self, group: GroupId) -> bool {
        self.groups[&group].len() < self.copies
    }

    /// Whether `node` may have a replica of `group`, once `leaving` has none.
    fn admits(&self, group: GroupId, node: usize, leaving: Option<usize>) -> bool {
        let nodes = &self.groups[&group];
        let is_near = |it: &&usize| Some(**it) != leaving && self.zones[**it] == self.zones[node];
        !nodes.contains(&node) && nodes.iter().filter(is_near).count() < self.zone_limit
    }

    fn add(&mut self, group: GroupId, node: usize) {
        self.groups.entry(group).or_default().push(node);
        self.hosted[node].extend((group != CATALOG).then_some(group));
    }

    fn even_out(&mut self) {
        let mut open: BTreeSet<_> = (0..self.hosted.len()).collect();
        while let Some(&fullest) = open.iter().min_by_key(|it| Reverse(self.hosted[**it].len())) {
            let mut reached = BTreeMap::new();
            let Some(mut to) = self.find_relief(fullest, &open, &mut reached) else {
                // No node that these can reach has two fewer than the fullest.
                open.retain(|node| *node != fullest && !reached.contains_key(node));
                continue;
            };
            while let Some(&Shift { group, from }) = reached.get(&to) {
                self.hosted[from].retain(|it| *it != group);
                self.groups.entry(group).or_default().retain(|it| *it != from);
                self.add(group, to);
                to = from;
            }
        }
    }

    /// Finds the shortest chain of shifts from `fullest` to a node with two replicas fewer, and
    /// gives that node. `reached` gets the shift that leads to each node.
    fn find_relief(
        &self,
        fullest: usize,
        open: &BTreeSet<usize>,
        reached: &mut BTreeMap<usize, Shift>,
    ) -> Option<usize> {
        let is_relief = |node: &usize| self.hosted[*node].len() + 2 <= self.hosted[fullest].len();
        let mut unseen: Vec<_> = open.iter().copied().filter(|node| *node != fullest).collect();
        unseen.sort_by_key(|node| self.hosted[*node].len());
        unseen.first().copied().filter(is_relief)?;
        let mut queue = VecDeque::from([fullest]);
        while let Some(from) = queue.pop_front() {
            for &group in self.hosted[from].iter().rev() {
                let mut chain =
                    std::iter::successors(reached.get(&from), |it| reached.get(&it.from));
                if self.groups[&group][0] == from || chain.any(|shift| shift.group == group) {
                    continue;
                }
                for to in unseen.extract_if(.., |to| self.admits(group, *to, Some(from))) {
                    reached.insert(to, Shift { group, from });
                    if is_relief(&to) {
                        return Some(to);
                    }
                    queue.push_back(to);
                }
            }
        }
        None
    }
}
