//! The catalog: who belongs to the cluster, which nodes host which groups, and what all share.
//!
//! It is a Raft group of its own, off the data path. Every node also keeps the latest version that
//! it has heard of in its node file, so groups serve while the catalog has no leader.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use quorate_keyspace::{Slot, SlotSet};
use quorate_replication::{BatchNumber, ClusterId, Cut, Machine, NodeId, ReplicaId, Summary, wire};
use quorate_storage::{ChunkId, GroupId, Snapshot};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::sync::watch;

use crate::planner::first_groups;
use crate::{Operation, Placement, Settings, World};

/// The group that replicates the catalog. Slot groups count from one.
pub const CATALOG: GroupId = GroupId(0);

/// Where a node is reached, each as `host:port`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Addresses {
    pub client: String,
    pub admin: String,
    pub peer: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub addresses: Addresses,
    /// Nodes that may fail together share one.
    pub zone: Option<String>,
    /// The incarnation that founded the cluster, if this node was there.
    pub founder: Option<u32>,
}

/// Named values that commands keep for the whole cluster, such as settings.
pub type Entries = BTreeMap<String, Arc<[u8]>>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Catalog {
    pub cluster: ClusterId,
    /// Rises with every change.
    pub version: u64,
    /// The version at which the groups, or the slots that they should have, last changed.
    pub slots_version: u64,
    /// Keys the hash tables. All nodes share it, so chunks and `SCAN` cursors are valid on any.
    pub(crate) hash_seed: u64,
    pub members: BTreeMap<NodeId, Member>,
    pub groups: BTreeMap<GroupId, Placement>,
    pub entries: Entries,
    /// How many replicas each group has, if there are that many nodes.
    pub copies: usize,
    /// A rebalance stays near this many slot groups, if that is more than one for each node.
    pub(crate) wanted_groups: usize,
    /// No id is ever used twice.
    pub(crate) next_node: NodeId,
    pub(crate) next_group: GroupId,
    pub is_balancing_paused: bool,
    /// The latest ones, oldest first. Only the last can be running.
    pub(crate) operations: Vec<Operation>,
}

impl Catalog {
    /// Splits the slots evenly, and spreads each group across zones.
    pub(crate) fn found(founders: Vec<Member>, settings: &Settings, world: &dyn World) -> Self {
        let members: BTreeMap<_, _> = (1..).map(NodeId).zip(founders).collect();
        let count = settings.groups.map_or(members.len(), usize::from);
        let zones = members.iter().map(|(node, member)| (*node, member.zone.clone())).collect();
        let founder = |node| {
            let incarnation = members[&node].founder.expect("it is a founder");
            ReplicaId { node, incarnation, seat: 0 }
        };
        let slot = |index: usize| Slot::new(index as u16).expect("it is below the slot count");
        let place = |(group, nodes): (GroupId, Vec<NodeId>)| {
            let slots = (group.0 as usize).checked_sub(1).map(|index| {
                (slot(index * Slot::COUNT / count), slot((index + 1) * Slot::COUNT / count - 1))
            });
            (group, Placement::first(nodes.into_iter().map(founder).collect(), slots))
        };
        let groups =
            first_groups(count, &zones, settings.replicas).into_iter().map(place).collect();
        Self {
            cluster: ClusterId(world.random()),
            version: 1,
            slots_version: 1,
            hash_seed: world.random(),
            next_node: NodeId(members.len() as u32 + 1),
            next_group: GroupId(count as u32 + 1),
            members,
            groups,
            entries: Entries::new(),
            copies: settings.replicas,
            wanted_groups: settings.groups.map_or(1, usize::from),
            is_balancing_paused: false,
            operations: Vec::new(),
        }
    }

    /// The forty hexadecimal digits that clients know a node by.
    pub fn name(&self, node: NodeId) -> String {
        let digest = Sha256::digest(wire::encode(&(self.cluster, node)));
        format!("{digest:.40x}")
    }

    pub(crate) fn member_at(&self, client_address: &str) -> Option<NodeId> {
        let mut members = self.members.iter();
        members.find(|(_, member)| member.addresses.client == client_address).map(|(id, _)| *id)
    }

    pub(crate) fn was_removed(&self, node: NodeId) -> bool {
        node < self.next_node && !self.members.contains_key(&node)
    }

    /// Records a member's addresses and zone, and gives whether they are new. With no `node`, the
    /// member is found by address, or added.
    pub(crate) fn register(&mut self, node: Option<NodeId>, member: Member) -> bool {
        let node = node.or(self.member_at(&member.addresses.client)).unwrap_or(self.next_node);
        if self.was_removed(node) {
            return false;
        }
        self.next_node = self.next_node.max(NodeId(node.0 + 1));
        let member =
            Member { founder: self.members.get(&node).and_then(|it| it.founder), ..member };
        self.members.insert(node, member.clone()) != Some(member)
    }

    fn slot_plan(&self) -> impl Iterator<Item = (GroupId, &[(Slot, Slot)])> {
        self.groups.iter().map(|(group, placement)| (*group, &placement.slots[..]))
    }

    /// Whether `group` should have all of `slots`.
    pub(crate) fn wants(&self, group: GroupId, slots: &SlotSet) -> bool {
        let wanted = self.groups.get(&group).map(Placement::slot_set);
        wanted.is_some_and(|wanted| slots.iter().all(|slot| wanted.contains(slot)))
    }

    /// Has `slots` go to `group`.
    pub(crate) fn assign(&mut self, group: GroupId, slots: &SlotSet) {
        for (id, placement) in &mut self.groups {
            let mut wanted = placement.slot_set();
            for slot in slots.iter() {
                _ = if *id == group { wanted.insert(slot) } else { wanted.remove(slot) };
            }
            placement.slots = wanted.ranges();
            placement.is_unused &= *id != group;
        }
    }

    /// The groups that `node` has a replica of, each with its seat.
    pub(crate) fn seats_of(&self, node: NodeId) -> impl Iterator<Item = (GroupId, u32)> {
        self.groups.iter().filter_map(move |(group, it)| Some((*group, *it.seats.get(&node)?)))
    }

    /// Whether any group should be on `node`.
    pub(crate) fn is_in_use(&self, node: NodeId) -> bool {
        self.groups.values().any(|placement| placement.nodes.contains(&node))
    }

    /// Whether `group` exists, and may have data.
    pub(crate) fn depends_on(&self, group: GroupId) -> bool {
        self.groups.get(&group).is_some_and(|placement| !placement.is_unused)
    }
}

/// The latest committed catalog that a node has heard of.
#[derive(Clone, Default)]
pub(crate) struct KnownCatalog(pub watch::Sender<Option<Arc<Catalog>>>);

impl KnownCatalog {
    pub fn get(&self) -> Option<Arc<Catalog>> {
        self.0.borrow().clone()
    }

    pub fn offer(&self, catalog: &Catalog) {
        self.0.send_if_modified(|known| {
            let is_newer = known.as_ref().is_none_or(|known| known.version < catalog.version);
            if is_newer {
                *known = Some(catalog.clone().into());
            }
            is_newer
        });
    }
}

/// The catalog group's state. Each batch is the whole catalog.
pub(crate) struct CatalogMachine {
    state: Option<Catalog>,
    batch: Vec<u8>,
    known: KnownCatalog,
}

impl CatalogMachine {
    pub fn new(known: KnownCatalog) -> Self {
        Self { state: None, batch: Vec::new(), known }
    }

    /// Logs a new version if `change` gives true. Gives that, and the catalog as it then is.
    pub fn change(&mut self, change: impl FnOnce(&mut Catalog) -> bool) -> (bool, Catalog) {
        let mut catalog = self.state.clone().expect("a leader begins by logging the catalog");
        let is_changed = change(&mut catalog);
        if is_changed {
            catalog.version += 1;
            if self.state.as_ref().is_some_and(|old| !old.slot_plan().eq(catalog.slot_plan())) {
                catalog.slots_version = catalog.version;
            }
            self.log(catalog.clone());
        }
        (is_changed, catalog)
    }

    fn log(&mut self, catalog: Catalog) {
        self.state = Some(catalog);
        self.batch = wire::encode(&self.state);
    }
}

impl Machine for CatalogMachine {
    fn begin_leadership(&mut self) {
        if self.state.is_none() {
            let founded = self.known.get().expect("a node with replicas has a catalog");
            self.log(Catalog::clone(&founded));
        }
    }

    fn open_batch(&mut self) -> &mut Vec<u8> {
        &mut self.batch
    }

    fn replay(&mut self, batch: &[u8]) -> io::Result<()> {
        self.state = wire::decode(batch)?;
        self.state.iter().for_each(|catalog| self.known.offer(catalog));
        Ok(())
    }

    fn rebuild(
        &mut self,
        _: Option<BatchNumber>,
        snapshot: Option<&Snapshot>,
        batches: &mut dyn Iterator<Item = io::Result<Bytes>>,
    ) -> io::Result<()> {
        self.state = None;
        let root = snapshot.map(|snapshot| Ok(snapshot.manifest().root.clone()));
        root.into_iter().chain(batches).try_for_each(|batch| self.replay(&batch?))
    }

    fn cut(&mut self, _: ChunkId, first_id: ChunkId) -> Cut {
        Cut::of_root(wire::encode(&self.state), first_id)
    }

    fn summary(&self) -> Summary {
        Summary::default()
    }

    fn digest(&self) -> u64 {
        let digest = Sha256::digest(wire::encode(&self.state));
        u64::from_le_bytes(*digest.first_chunk().expect("a digest has 32 bytes"))
    }
}
