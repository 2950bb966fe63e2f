//! Makes a new cluster of the data directories that survive the loss of a majority.
//!
//! Each group continues from its most advanced surviving replica, as that one's only member, and
//! its other survivors copy it afresh. The catalog is founded again. The cluster gets a new id, so
//! that a lost node which does come back cannot take part.
//!
//! Replicas of different groups may have stopped at different steps of a move. So every slot's
//! owner is decided here, and written into the logs that disagree.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use quorate_keyspace::{Journal, Keyspace, Phase, Slot, SlotSet, Tenure};
use quorate_replication::{ClusterId, NodeId, ReplicaId, Salvage};
use quorate_storage::{Disk, Failure, GroupId, SnapshotStore, Wal, WalOptions, Workers};

use crate::node_file::{Membership, NodeFile};
use crate::{Blocks, CATALOG, Catalog, OperationState, Placement, Settings, SlotGroup, World};

/// What the surviving directories hold. Nothing is changed before [`Recovery::apply`].
pub struct Recovery {
    survivors: BTreeMap<NodeId, Survivor>,
    /// The newest that any of them has.
    catalog: Catalog,
    sources: BTreeMap<GroupId, Source>,
    /// Each slot's owner, and whether its keys survive.
    owners: Vec<(GroupId, bool)>,
}

/// What a recovery keeps of one group.
pub struct GroupOutlook {
    pub group: GroupId,
    /// The node whose replica is kept.
    pub node: NodeId,
    pub keys: u64,
    pub slots: SlotSet,
    /// Whether a majority survives, which has every acknowledged write.
    pub is_complete: bool,
}

struct Survivor {
    disk: Arc<dyn Disk>,
    incarnation: u32,
    membership: Membership,
    wal: Wal,
    snapshots: SnapshotStore,
}

/// The replica that a group continues from.
struct Source {
    id: ReplicaId,
    salvage: Salvage,
    tenures: Vec<Tenure>,
    settled_version: u64,
    keys: u64,
    is_complete: bool,
}

impl Survivor {
    fn open(disk: Arc<dyn Disk>, workers: &Arc<dyn Workers>) -> io::Result<Self> {
        let Some(NodeFile { incarnation, membership: Some(membership) }) = NodeFile::read(&*disk)?
        else {
            return Err(io::Error::other("it holds no member of a cluster"));
        };
        let options = WalOptions { segment_bytes: 1 << 20, max_spares: 0 };
        let wal = Wal::open(disk.clone(), workers.clone(), options)?;
        Ok(Self { snapshots: SnapshotStore::open(&*disk)?, disk, incarnation, membership, wal })
    }

    fn replica(&self, group: GroupId) -> Option<ReplicaId> {
        let Membership { node, seats, .. } = &self.membership;
        Some(ReplicaId { node: *node, incarnation: self.incarnation, seat: *seats.get(&group)? })
    }
}

impl Recovery {
    /// Reads the directories, each with a name for errors. It blocks, and loads one group at a time.
    pub async fn read(
        disks: Vec<(String, Arc<dyn Disk>)>,
        workers: Arc<dyn Workers>,
    ) -> io::Result<Self> {
        let mut survivors = BTreeMap::<_, Survivor>::new();
        for (name, disk) in disks {
            let refuse = |why: &dyn std::fmt::Display| io::Error::other(format!("{name}: {why}"));
            let survivor = Survivor::open(disk, &workers).map_err(|error| refuse(&error))?;
            // The seed outlasts a recovery, which can so be run again if it is cut short.
            let seed = survivor.membership.catalog.hash_seed;
            if survivors.values().any(|other| other.membership.catalog.hash_seed != seed) {
                return Err(refuse(&"it belongs to another cluster than the one before it"));
            }
            if survivors.insert(survivor.membership.node, survivor).is_some() {
                return Err(refuse(&"another directory is of the same node"));
            }
        }
        let catalogs = survivors.values().map(|survivor| &survivor.membership.catalog);
        let catalog = catalogs.max_by_key(|catalog| catalog.version).cloned();
        let catalog = catalog.ok_or_else(|| io::Error::other("no directory is given"))?;
        if let Some(node) = survivors.keys().find(|node| catalog.was_removed(**node)) {
            return Err(io::Error::other(format!("node {node} was removed from the cluster")));
        }
        let mut recovery =
            Self { survivors, catalog, sources: BTreeMap::new(), owners: Vec::new() };
        for group in Vec::from_iter(recovery.catalog.groups.keys().copied()) {
            if group != CATALOG
                && let Some(source) = recovery.source(group, &workers).await?
            {
                recovery.sources.insert(group, source);
            }
        }
        let heir = recovery.sources.keys().next().copied();
        let heir = heir.ok_or_else(|| io::Error::other("no directory holds any slot group"))?;
        recovery.owners = Slot::all().map(|slot| recovery.owner(slot, heir)).collect();
        Ok(recovery)
    }

    async fn source(
        &self,
        group: GroupId,
        workers: &Arc<dyn Workers>,
    ) -> io::Result<Option<Source>> {
        let mut replicas = Vec::new();
        for survivor @ Survivor { wal, snapshots, .. } in self.survivors.values() {
            if let Some(id) = survivor.replica(group) {
                replicas.push((id, Salvage::open(group, wal, snapshots, workers.clone()).await?));
            }
        }
        let ids: Vec<_> = replicas.iter().map(|(id, _)| *id).collect();
        let best = replicas.into_iter().max_by_key(|(_, salvage)| salvage.reach());
        let Some((id, salvage)) = best.filter(|(_, salvage)| salvage.reach().is_some()) else {
            return Ok(None);
        };
        let blocks = Blocks::new(Settings::DEFAULT_STREAM_CACHE_BYTES, Failure::default());
        let seed = self.catalog.hash_seed;
        let mut state =
            SlotGroup::new(seed, SlotSet::default(), Arc::default(), blocks.open(group));
        let survives = |voters: &Vec<_>| {
            2 * voters.iter().filter(|id| ids.contains(id)).count() > voters.len()
        };
        let is_complete = salvage.load(&mut state)?.iter().all(survives);
        let data = state.keyspace();
        let tenures = Slot::all().map(|slot| data.tenure(slot)).collect();
        let (settled_version, keys) = (data.settled_version(), data.stats().keys);
        Ok(Some(Source { id, salvage, tenures, settled_version, keys, is_complete }))
    }

    /// The last group to have had all of the slot's keys, or else `heir`.
    fn owner(&self, slot: Slot, heir: GroupId) -> (GroupId, bool) {
        let holders = self.sources.iter().filter_map(|(group, source)| {
            let Tenure { phase, epoch } = source.tenures[slot.index()];
            matches!(phase, Phase::Owned | Phase::Fenced { .. }).then_some((epoch, *group))
        });
        holders.max().map_or((heir, false), |(_, group)| (group, true))
    }

    fn slots(&self, filter: impl Fn(GroupId, bool) -> bool) -> SlotSet {
        let slots = Slot::all().zip(&self.owners);
        slots.filter(|(_, (group, has_keys))| filter(*group, *has_keys)).map(|it| it.0).collect()
    }

    /// The members that are given up, with their client addresses.
    pub fn lost_nodes(&self) -> impl Iterator<Item = (NodeId, &str)> {
        let lost = self.catalog.members.iter().filter(|(id, _)| !self.survivors.contains_key(id));
        lost.map(|(id, member)| (*id, member.addresses.client.as_str()))
    }

    /// The slots that no survivor has, and that start again empty.
    pub fn lost_slots(&self) -> SlotSet {
        self.slots(|_, has_keys| !has_keys)
    }

    pub fn groups(&self) -> impl Iterator<Item = GroupOutlook> {
        self.sources.iter().map(|(&group, source)| GroupOutlook {
            group,
            node: source.id.node,
            keys: source.keys,
            slots: self.slots(|owner, has_keys| owner == group && has_keys),
            is_complete: source.is_complete,
        })
    }

    /// Rewrites the directories. It blocks.
    pub async fn apply(mut self, world: &dyn World) -> io::Result<()> {
        let catalog = self.next_catalog(world);
        let batches: Vec<_> = self.sources.keys().map(|group| self.corrections(*group)).collect();
        for (source, batch) in std::mem::take(&mut self.sources).into_values().zip(batches) {
            let wal = &self.survivors[&source.id.node].wal;
            tokio::select! {
                taken = source.salvage.take_over(source.id, batch) => taken?,
                failure = wal.failure() => return Err(io::Error::other(failure)),
            }
        }
        for Survivor { disk, incarnation, mut membership, .. } in self.survivors.into_values() {
            membership.adopt(&catalog);
            NodeFile { incarnation, membership: Some(membership) }.write(&*disk)?;
        }
        Ok(())
    }

    /// The records that leave `group` with just the slots that it is to own.
    fn corrections(&self, group: GroupId) -> Vec<u8> {
        let tenures = self.sources.values().flat_map(|source| &source.tenures);
        let epoch = tenures.map(|tenure| tenure.epoch).max().unwrap_or(0);
        let (mut dropped, mut taken) = (SlotSet::default(), SlotSet::default());
        for (slot, &(owner, has_keys)) in Slot::all().zip(&self.owners) {
            let phase = self.sources[&group].tenures[slot.index()].phase;
            if phase != Phase::Absent && !(owner == group && has_keys) {
                dropped.insert(slot);
            }
            if owner == group && phase != Phase::Owned {
                taken.insert(slot);
            }
        }
        let (mut data, mut journal) = (Keyspace::new(self.catalog.hash_seed), Journal::default());
        data.set_tenure(&dropped, Tenure { phase: Phase::Absent, epoch }, &mut journal);
        data.set_tenure(&taken, Tenure { phase: Phase::Owned, epoch: epoch + 1 }, &mut journal);
        journal.batch
    }

    fn next_catalog(&self, world: &dyn World) -> Catalog {
        let mut catalog = self.catalog.clone();
        let settled = self.sources.values().map(|source| source.settled_version);
        catalog.version = settled.fold(catalog.version, u64::max) + 1;
        (catalog.cluster, catalog.slots_version) = (ClusterId(world.random()), catalog.version);
        catalog.members.retain(|node, _| self.survivors.contains_key(node));
        for operation in catalog.operations.iter_mut().filter(|it| it.ended_ms.is_none()) {
            (operation.state, operation.ended_ms) =
                (OperationState::Failed, Some(world.now_ms().0));
            operation.cause = Some("the cluster lost its majority".into());
        }

        let seat = catalog.groups[&CATALOG].members_version + 1;
        let founder = |(node, it): (&NodeId, &Survivor)| ReplicaId {
            node: *node,
            incarnation: it.incarnation,
            seat,
        };
        let founders = self.survivors.iter().take(catalog.copies).map(founder).collect();
        catalog.groups = BTreeMap::from([(CATALOG, Placement::first(founders, None))]);
        for (group, Source { id, .. }) in &self.sources {
            let old = &self.catalog.groups[group];
            let mut placement = Placement {
                slots: self.slots(|owner, _| owner == *group).ranges(),
                members_version: old.members_version,
                founders: Vec::new(),
                ..Placement::first(vec![*id], None)
            };
            let others =
                old.nodes.iter().filter(|it| **it != id.node && self.survivors.contains_key(it));
            placement.place(
                [&id.node].into_iter().chain(others).copied().take(catalog.copies).collect(),
            );
            catalog.groups.insert(*group, placement);
        }
        catalog
    }
}
