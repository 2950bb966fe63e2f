//! Where a slot's requests go, and the cluster as clients and operators are shown it.
//!
//! A client is sent only to a leader that says it serves. At any other time its request is held.

use quorate_keyspace::Slot;
use quorate_replication::{LeadershipId, NodeId, Replica};
use quorate_storage::GroupId;
use tokio::sync::watch;

use crate::gossip::Status;
use crate::{Addresses, CATALOG, Node, Placement};

pub enum Route {
    Here(Replica),
    /// The client address of the leader.
    Elsewhere(String),
    /// No leader is known to serve. Ask again after [`Node::news`].
    Unknown,
}

pub struct ClusterView {
    pub members: Vec<MemberView>,
    /// The slot groups.
    pub groups: Vec<GroupView>,
}

pub struct MemberView {
    pub id: NodeId,
    pub name: String,
    pub addresses: Addresses,
    pub zone: Option<String>,
    pub is_reachable: bool,
}

pub struct GroupView {
    pub id: GroupId,
    pub placement: Placement,
    /// The slots that it has now.
    pub slots: Vec<(Slot, Slot)>,
    /// The node that serves the group now.
    pub leader: Option<NodeId>,
    /// The same, or else the one that did last or should. Clients accept no slot without a node.
    pub shown_leader: NodeId,
    pub term: u64,
    /// Whether enough of its nodes are reachable to elect a leader.
    pub has_majority: bool,
}

impl Node {
    pub fn route(&self, slot: Slot) -> Route {
        self.group_of(slot).map_or(Route::Unknown, |group| self.route_group(group))
    }

    /// The slot groups that this node serves, or `None` while it may be about to lead another.
    pub fn led_groups(&self) -> Option<Vec<Replica>> {
        let mut led = Vec::new();
        let catalog = self.hosted.get().and(self.catalog.get())?;
        for replica in self.replicas().filter(|replica| replica.group() != CATALOG) {
            match self.route_group(replica.group()) {
                Route::Here(replica) => led.push(replica),
                Route::Elsewhere(_) => {}
                Route::Unknown if catalog.depends_on(replica.group()) => return None,
                Route::Unknown => {}
            }
        }
        Some(led)
    }

    /// Changes whenever a route may have.
    pub fn news(&self) -> watch::Receiver<()> {
        self.gossip.news.subscribe()
    }

    /// Whether this node and a majority of the group have the disk room for writes.
    pub fn has_room(&self, replica: &Replica) -> bool {
        !self.is_disk_full() && self.spares_a_majority(replica, |status| status.is_disk_full)
    }

    /// The same for writes that add no data, which may use the log's reserve.
    pub fn has_reserve(&self, replica: &Replica) -> bool {
        !self.is_reserve_spent()
            && self.spares_a_majority(replica, |status| status.is_reserve_spent)
    }

    fn spares_a_majority(&self, replica: &Replica, trouble: fn(&Status) -> bool) -> bool {
        let is_hit = |it: &Status| trouble(it) && it.replicas.contains_key(&replica.group());
        let hit = self.gossip.heard().values().filter(|heard| is_hit(&heard.status)).count();
        hit == 0 || 2 * hit < replica.voters().len()
    }

    /// Whether every group serves, and this node's replicas count towards their majorities,
    /// unless an operation is moving them.
    pub fn is_ready(&self) -> bool {
        let Some(catalog) = self.catalog.get().filter(|_| self.hosted.get().is_some()) else {
            return false;
        };
        let has_seat = |it: &Replica| {
            let (placement, me) = (catalog.groups.get(&it.group()), it.id().node);
            placement.is_some_and(|it| it.nodes.contains(&me) && !it.is_joining(me))
        };
        let mut statuses = self.replicas().filter(has_seat).map(|replica| replica.status());
        let mut groups = catalog.groups.keys().filter(|group| catalog.depends_on(**group));
        !self.is_leaving()
            && self.id().is_some_and(|me| !catalog.was_removed(me))
            && statuses.all(|status| status.is_voter && status.is_caught_up)
            && groups.all(|group| self.live_leader(*group).is_some())
    }

    /// `None` until the node belongs to a cluster.
    pub fn view(&self) -> Option<ClusterView> {
        let (catalog, me) = (self.catalog.get()?, self.id()?);
        let member = |(&id, member): (&NodeId, &crate::Member)| {
            let heard = self.gossip.live(id).map(|status| status.addresses);
            let live = heard.or_else(|| (id == me).then(|| self.settings.addresses.clone()));
            let is_reachable = live.is_some();
            let addresses = live.unwrap_or_else(|| member.addresses.clone());
            MemberView {
                id,
                name: catalog.name(id),
                addresses,
                zone: member.zone.clone(),
                is_reachable,
            }
        };
        // Clients expect a node to list itself, even in the moments after its removal.
        let removed = catalog.was_removed(me).then(|| self.settings.member());
        let members = catalog.members.iter().chain(removed.as_ref().map(|it| (&me, it)));
        let members: Vec<_> = members.map(member).collect();
        let owned = self.owned_slots(&catalog);
        let group = |(&id, placement): (&GroupId, &Placement)| {
            let latest = self.latest_leadership(id);
            let up =
                members.iter().filter(|it| it.is_reachable && placement.nodes.contains(&it.id));
            GroupView {
                id,
                placement: placement.clone(),
                slots: owned[&id].ranges(),
                leader: self.live_leader(id),
                shown_leader: latest.map_or(placement.nodes[0], |latest| latest.node_id.node),
                term: latest.map_or(0, |latest| latest.term),
                has_majority: 2 * up.count() > placement.nodes.len(),
            }
        };
        let groups = catalog.groups.iter().filter(|(id, _)| **id != CATALOG).map(group).collect();
        Some(ClusterView { members, groups })
    }

    fn route_group(&self, group: GroupId) -> Route {
        if let Some(replica) = self.replica(group).filter(|replica| replica.serving().is_some()) {
            return Route::Here(replica);
        }
        let leader = self.live_leader(group).and_then(|leader| self.gossip.live(leader));
        leader.map_or(Route::Unknown, |status| Route::Elsewhere(status.addresses.client))
    }

    pub(crate) fn live_leader(&self, group: GroupId) -> Option<NodeId> {
        let latest = self.latest_leadership(group)?;
        let node = latest.node_id.node;
        let status = if Some(node) == self.id() {
            self.replica(group)?.status()
        } else {
            *self
                .gossip
                .heard()
                .get(&node)
                .filter(|it| it.is_reachable())?
                .status
                .replicas
                .get(&group)?
        };
        (status.is_serving && status.leadership == Some(latest)).then_some(node)
    }

    fn latest_leadership(&self, group: GroupId) -> Option<LeadershipId> {
        let own = self.replica(group).and_then(|replica| replica.status().leadership);
        let heard = self.gossip.heard();
        let theirs =
            heard.values().filter_map(|heard| heard.status.replicas.get(&group)?.leadership);
        theirs.chain(own).max()
    }
}
